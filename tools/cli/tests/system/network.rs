//! Links that fail, vanish and refuse; two lines; IPv6; source-specific groups.

mod names;
mod offload;

use std::fs;

use crate::rig::*;

/// Publishes the events after `last` one by one, until one arrives live. Returns the last.
pub(crate) fn publish_until_live(publisher: &mut Process, subscriber: &mut Process, mut last: u64) -> u64 {
    let before = last;
    subscriber.await_that("gets a live message", |it| {
        last += 1;
        publisher.publish([last]);
        messages(it.lines()).next_back().is_some_and(|line| line.event() > before && line.field("via").is_none())
    });
    last
}

/// Publishes through an outage, which must make the publisher's sends fail and must cost the subscriber nothing.
fn survives(options: &str, cut: impl FnOnce(), mend: impl FnOnce()) {
    let (mut publisher, mut subscriber) = (publisher(options), reader(options));
    let last = publish_until_live(&mut publisher, &mut subscriber, 0);
    cut();
    publisher.publish(last + 1..=last + 500);
    publisher.await_log("cannot send to");
    subscriber.await_kind("stale");
    mend();
    let last = publish_until_live(&mut publisher, &mut subscriber, last + 500);
    subscriber.await_kind("live");
    publisher.close_input();
    assert_exact(subscriber.await_exit(0), 1..=last);
    assert!(subscriber.counter("repaired") > 0);
    publisher.await_log("sends failed");
}

pub(crate) fn add_link() {
    add_link_with("");
}

fn add_link_with(options: &str) {
    tool(&format!("ip link add near {options} type veth peer name far"));
    tool("ip address add 198.18.0.1/24 dev near");
    tool("ip address add fd00::1/64 dev near nodad");
    tool("ip link set far up");
    tool("ip link set near up");
}

pub(crate) fn drop_packets(hook: &str, rule: &str) {
    tool("nft add table inet faults");
    tool(&format!("nft add chain inet faults {hook} {{ type filter hook {hook} priority 0 ; }}"));
    tool(&format!("nft add rule inet faults {hook} {rule} drop"));
}

#[test]
fn a_link_goes_down_and_comes_up() {
    isolated(|| survives("", || set_loopback(false), || set_loopback(true)));
}

#[test]
#[ignore = "needs ip"]
fn an_interface_is_deleted_and_made_again() {
    isolated(|| {
        add_link();
        for group in [GROUP, "[ff15::77]:7701", "[ff12::77]:7701 --gapfill [::1]:7702"] {
            survives(&format!("--interface near --multicast {group}"), || drop(tool("ip link delete near")), add_link);
        }
    });
}

#[test]
#[ignore = "needs ip"]
fn an_interface_is_made_again_with_its_old_index() {
    isolated(|| {
        let add = || add_link_with("index 77");
        add();
        for group in [GROUP, "[ff35::77]:7701 --source fd00::1"] {
            survives(&format!("--interface near --multicast {group}"), || drop(tool("ip link delete near")), add);
        }
    });
}

#[test]
#[ignore = "needs ip and strace"]
fn a_silent_line_stays_in_its_group() {
    isolated(|| {
        add_link();
        let lines = format!("--interface near --multicast {GROUP} --multicast [ff15::77]:7701");
        let _subscriber = Process::start_under_strace("-e trace=setsockopt,openat", &format!("subscribe {lines}"));
        let count = |words| fs::read_to_string("strace.log").unwrap_or_default().matches(words).count();
        eventually("both lines were checked twice", || count("/net/igmp6") >= 2);
        assert_eq!((count("MCAST_JOIN_GROUP"), count("MCAST_LEAVE_GROUP")), (2, 0));
    });
}

#[test]
fn a_source_specific_group_is_joined_for_its_sources_alone() {
    isolated(|| {
        let group = "--multicast 232.1.1.1:7701";
        fs::write("feed.toml", "multicast = '232.1.1.1:7701'\nsource = ['127.0.0.8', '127.0.0.1']").unwrap();
        let mut publisher = publisher(&format!("{group} --source 127.0.0.9"));
        publisher.assert_said(&["sent from 127.0.0.1, which is not among the feed's sources"]);
        let options =
            ["--feed feed.toml", "--feed feed.toml --source 127.0.0.9", &format!("{group} --transport tcp"), group];
        let mut subscribers = options.map(reader);
        let last = publish_until_live(&mut publisher, &mut subscribers[0], 0);
        subscribers.iter_mut().for_each(|subscriber| subscriber.await_event(last));
        // With no source named, it is the address that gap-fill gives: a second user of the filter for 127.0.0.1.
        eventually("the last has joined for the publisher", || {
            let filters = fs::read_to_string("/proc/net/mcfilter").unwrap();
            let own = filters.lines().find(|row| row.contains("0xe8010101 0x7f000001"));
            filters.matches("0xe8010101").count() == 3
                && own.is_some_and(|row| row.split_whitespace().nth(4) == Some("2"))
        });
        let last = publish_until_live(&mut publisher, &mut subscribers[3], last);
        crate::doctor::assert_verdicts(&[
            (options[0], 0, "from 127.0.0.1"),
            (options[1], 1, "give --source 127.0.0.1"),
            (group, 0, "from 127.0.0.1"),
        ]);
        publisher.close_input();
        subscribers.iter_mut().for_each(|subscriber| assert_exact(subscriber.await_exit(0), 1..=last));
        assert_eq!(subscribers[1].counter("datagrams"), 0);
    });
}

#[test]
#[ignore = "needs ip and tc"]
fn what_a_full_transmit_queue_drops_is_counted() {
    isolated(|| {
        tool("ip -6 route add local ff00::/8 dev lo table local");
        let (fill, drain) = ("tc qdisc add dev lo root pfifo limit 0", "tc qdisc delete dev lo root");
        for group in [GROUP, "[ff15::77]:7701"] {
            survives(&format!("--multicast {group}"), || drop(tool(fill)), || drop(tool(drain)));
        }
    });
}

#[test]
#[ignore = "needs nft"]
fn a_firewall_refuses_sends() {
    isolated(|| survives("", || drop_packets("output", "udp dport 7701"), || drop(tool("nft flush ruleset"))));
}

#[test]
#[ignore = "needs ip and nft"]
fn ipv6_is_exact_through_loss() {
    isolated(|| {
        tool("ip -6 route add local ff00::/8 dev lo table local");
        tool("ip link set lo gso_max_segs 1");
        let options = "--multicast [ff15::77]:7701";
        let (mut publisher, mut subscriber) = (publisher(options), reader(options));
        publisher.assert_said(&["[::1]:7702"]);
        let last = publish_until_live(&mut publisher, &mut subscriber, 0);
        drop_packets("prerouting", "udp dport 7701 numgen inc mod 10 < 2");
        publisher.publish(last + 1..=3000);
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=3000);
        assert!((1..2000).contains(&subscriber.counter("repaired")), "{}", subscriber.stats());
    });
}

const LINES: &str = "--multicast 239.255.77.1:7701 --multicast 239.255.77.2:7701";

fn line_counters(subscriber: &Process, name: &str) -> [u64; 2] {
    [0, 1].map(|line| subscriber.stats()["lines"][line][name].as_u64().unwrap())
}

#[test]
fn two_lines_give_each_message_once_and_one_is_enough() {
    isolated(|| {
        let (mut publisher, mut both) = (publisher(LINES), reader(LINES));
        let mut last = publish_until_live(&mut publisher, &mut both, 0);
        publisher.publish(last + 1..=last + 500);
        publisher.close_input();
        assert_exact(both.await_exit(0), 1..=last + 500);
        assert!(both.counter("duplicates") > 0 && line_counters(&both, "wins").iter().sum::<u64>() >= 500);
        publisher.stop(0);

        let (mut only_b, mut subscriber) = (crate::rig::publisher("--multicast 239.255.77.2:7701"), reader(LINES));
        last = publish_until_live(&mut only_b, &mut subscriber, 0);
        only_b.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last);
        assert!(matches!(line_counters(&subscriber, "wins"), [0, (1..)]));
    });
}

#[test]
#[ignore = "needs ip and nft"]
fn each_line_covers_the_losses_of_the_other() {
    isolated(|| {
        tool("ip link set lo gso_max_segs 1");
        let (mut publisher, mut subscriber) = (publisher(&format!("{LINES} --no-echo")), reader(LINES));
        let mut last = publish_until_live(&mut publisher, &mut subscriber, 0);
        for group in ["239.255.77.1", "239.255.77.2"] {
            drop_packets("prerouting", &format!("ip daddr {group} numgen inc mod 3 0"));
            publisher.publish(last + 1..=last + 1000);
            subscriber.await_event(last + 1000);
            tool("nft flush ruleset");
            last = publish_until_live(&mut publisher, &mut subscriber, last + 1000);
        }
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last);
        for name in ["wins", "losses"] {
            assert!(matches!(line_counters(&subscriber, name), [(100..), (100..)]), "{}", subscriber.stats());
        }
    });
}

#[test]
#[ignore = "needs strace"]
fn a_refused_offload_falls_back_to_single_datagrams() {
    isolated(|| {
        let mut subscriber = reader("");
        // Only a batch of several datagrams goes by sendmsg.
        let refuse = "-e trace=sendmsg -e inject=sendmsg:error=EIO:when=1";
        let mut publisher = Process::start_under_strace(refuse, "publish - --linger forever");
        let mut last = publish_until_live(&mut publisher, &mut subscriber, 0);
        publisher.await_that("gives up offload", |it| {
            it.publish(last + 1..=last + 100);
            last += 100;
            it.log().contains("was refused")
        });
        publisher.publish(last + 1..=last + 1000);
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last + 1000);
        assert_eq!(subscriber.counter("corrupt"), 0);
        assert!(subscriber.counter("datagrams") >= 1000 * 64 / 1472);
        assert!(fs::read_to_string("strace.log").unwrap().contains("INJECTED"));
    });
}
