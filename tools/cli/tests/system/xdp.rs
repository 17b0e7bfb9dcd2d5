//! AF_XDP between two hosts: the test's own, which publishes, and `far`, which subscribes.

use std::fs;

use crate::mirror_rings::remote_publisher;
use crate::network::drop_packets;
use crate::rig::*;

const NEAR: &str = "--interface eth0 --gapfill 198.18.0.1:7702";
const ON_FAR: &str = "ip netns exec far";
const NO_CAPABILITIES: &str = "setpriv --inh-caps=-all --bounding-set=-all";

fn two_hosts(queues: u32, test: impl FnOnce()) {
    isolated_as_root(|| {
        tool("ip netns add far");
        tool("ip -n far link set lo up");
        add_link(0, queues);
        test();
    });
}

fn add_link(number: u8, queues: u32) {
    let (name, queues) = (format!("eth{number}"), format!("numtxqueues {queues} numrxqueues {queues}"));
    tool(&format!("ip link add {name} {queues} type veth peer name {name} {queues} netns far"));
    for (ip, host) in [("ip", 1), ("ip -n far", 2)] {
        tool(&format!("{ip} address add 198.18.{number}.{host}/24 dev {name}"));
        tool(&format!("{ip} address add fd0{number}::{host}/64 dev {name} nodad"));
        tool(&format!("{ip} link set {name} up"));
    }
    eventually("the link is up", || {
        ["ip", "ip -n far"].iter().all(|ip| tool(&format!("{ip} link show {name}")).contains("state UP"))
    });
}

fn far(arguments: &str) -> Process {
    Process::start_through(ON_FAR, arguments)
}

fn far_reader(options: &str) -> Process {
    far(&format!("subscribe --from earliest --until-end {options}"))
}

fn has_program() -> bool {
    tool("ip -n far link show eth0").contains("xdp")
}

/// Publishes the events after `last` one by one, until one arrives by multicast. Returns the last.
fn publish_until_live(publisher: &mut Process, subscriber: &mut Process, mut last: u64) -> u64 {
    let before = last;
    subscriber.await_that("hears multicast", |it| {
        last += 1;
        publisher.publish([last]);
        messages(it.lines()).any(|line| line.event() > before && line.field("via").is_none())
    });
    // Or a publisher that is killed next might not have read it.
    subscriber.await_that("prints the last event", |it| messages(it.lines()).any(|line| line.event() == last));
    last
}

/// A burst, which is sent in batches, must arrive whole with no help from gap-fill.
fn assert_burst_arrives_live(publishing: &str, subscribing: &str) -> Process {
    let (mut publisher, mut subscriber) = (publisher(publishing), far_reader(subscribing));
    let first = publish_until_live(&mut publisher, &mut subscriber, 0);
    publisher.publish(first + 1..=first + 2000);
    subscriber.await_event(first + 2000);
    publisher.close_input();
    let lines = subscriber.await_exit(0);
    assert_exact(lines, 1..=first + 2000);
    assert!(messages(lines).all(|line| line.event() <= first || line.field("via").is_none()));
    assert_eq!(["corrupt", "rejected", "xdp_passed"].map(|name| subscriber.counter(name)), [0; 3]);
    publisher.stop(0);
    subscriber
}

#[test]
#[ignore = "needs root and ip"]
fn either_end_may_use_it_alone_in_either_family_and_with_a_key() {
    two_hosts(4, || {
        run("keygen keys", 0);
        let feeds = ["", "--multicast [ff15::77]:7701 --key-file keys/feed.key"];
        for (feed, (sending, receiving)) in feeds
            .iter()
            .flat_map(|feed| [("--xdp", "--xdp --wait spin"), ("--xdp", ""), ("", "--xdp")].map(|ends| (feed, ends)))
        {
            let subscriber =
                assert_burst_arrives_live(&format!("{NEAR} {feed} {sending}"), &format!("{NEAR} {feed} {receiving}"));
            let said = subscriber.log().contains("receiving by AF_XDP on eth0: native mode, copying, 4 queues");
            assert_eq!(said, !receiving.is_empty());
        }
    });
}

#[test]
#[ignore = "needs root and ip"]
fn lines_on_two_interfaces_cover_for_each_other_and_one_that_is_made_again_returns() {
    two_hosts(2, || {
        add_link(1, 1);
        let feed = "interface = ['eth0', 'eth1']\ngapfill = '198.18.0.1:7702'\n\
                    [[channel]]\nmulticast = ['239.255.77.1:7701', '239.255.78.1:7701']\ntopics = ['EQ/US/NYSE/']\n\
                    [[channel]]\nmulticast = ['239.255.77.2:7701', '239.255.78.2:7701']\n";
        fs::write("feed.toml", feed).unwrap();
        let (mut publisher, mut subscriber) =
            (publisher("--feed feed.toml --xdp"), far_reader("--feed feed.toml --xdp"));
        let last = publish_until_live(&mut publisher, &mut subscriber, 0);
        tool("ip link delete eth1");
        let last = publish_until_live(&mut publisher, &mut subscriber, last);
        publisher.await_log("cannot send to 239.255.78.");
        add_link(1, 2);
        subscriber.await_log("receiving by AF_XDP on eth1: native mode, copying, 2 queues");
        tool("ip link set eth0 down");
        let last = publish_until_live(&mut publisher, &mut subscriber, last);
        tool("ip link set eth0 up");
        publisher.close_input();
        let lines = subscriber.await_exit(0);
        for (channel, venue) in [(0, "/NYSE/"), (1, "/IEX/")] {
            let own: Vec<_> = lines.iter().filter(|line| line.number("channel") == channel).cloned().collect();
            assert_exact(&own, (1..=last).filter(|&number| topic(number).contains(venue)));
        }
        assert_eq!(subscriber.counter("xdp_passed"), 0);
    });
}

#[test]
#[ignore = "needs root and ip"]
fn what_a_stopped_subscriber_drops_is_counted_and_repaired_over_the_same_interface() {
    two_hosts(1, || {
        let mut publisher = publisher(&format!("{NEAR} --xdp"));
        let mut subscriber = far_reader(&format!("{NEAR} --xdp --socket-buffer 8KiB"));
        let last = publish_until_live(&mut publisher, &mut subscriber, 0) + 12_000;
        subscriber.pause();
        publisher.publish(last - 11_999..=last);
        publisher.close_input();
        publisher.await_log(&format!("published {last} events"));
        subscriber.resume();
        assert_exact(subscriber.await_exit(0), 1..=last);
        assert!(subscriber.counter("kernel_drops") > 0 && subscriber.counter("repaired") > 0);
    });
}

#[test]
#[ignore = "needs root, ip and nft"]
fn what_the_network_loses_is_repaired() {
    two_hosts(1, || {
        // The receiver's firewall does not see what AF_XDP takes, so the loss is the sender's.
        crate::network::drop_packets("output", "ip daddr 239.0.0.0/8 numgen inc mod 10 7-9");
        let (mut publisher, mut subscriber) =
            (publisher(&format!("{NEAR} --no-udp-offload")), far_reader(&format!("{NEAR} --xdp")));
        let last = publish_until_live(&mut publisher, &mut subscriber, 0) + 2000;
        publisher.publish(last - 1999..=last);
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last);
        assert!(subscriber.counter("repaired") > 0);
        assert_eq!(["kernel_drops", "xdp_passed"].map(|name| subscriber.counter(name)), [0; 2]);
    });
}

#[test]
#[ignore = "needs root and ip"]
fn another_feed_is_untouched_and_kill_9_leaves_nothing() {
    two_hosts(1, || {
        let other = "--interface eth0 --gapfill 198.18.0.1:7703 --multicast 239.255.77.2:7701";
        let (mut publisher, mut subscriber) =
            (publisher(&format!("{NEAR} --xdp --dir state")), far_reader(&format!("{NEAR} --xdp")));
        let mut last = publish_until_live(&mut publisher, &mut subscriber, 0);
        assert!(has_program());
        assert_burst_arrives_live(other, other);

        // Each starts again at once, while the kernel still holds its queue.
        for options in ["--xdp", ""] {
            publisher.kill();
            subscriber.kill();
            assert!(!has_program());
            subscriber = far_reader(&format!("{NEAR} {options}"));
            publisher = crate::rig::publisher(&format!("{NEAR} --xdp --dir state"));
            last = publish_until_live(&mut publisher, &mut subscriber, last);
        }
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last);
    });
}

#[test]
#[ignore = "needs root and ip"]
fn a_standby_takes_the_queue_of_the_publisher_that_it_replaces() {
    two_hosts(1, || {
        let options = format!("{NEAR} --xdp --dir state");
        let (mut first, mut subscriber) = (publisher(&options), far_reader(NEAR));
        let last = publish_until_live(&mut first, &mut subscriber, 0);
        let mut standby = Process::start(&format!("publish - --standby --linger forever --ring-size 4MiB {options}"));
        standby.await_log("standing by");
        first.kill();
        standby.await_log("sending by AF_XDP on eth0");
        let last = publish_until_live(&mut standby, &mut subscriber, last);
        standby.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last);
    });
}

#[test]
#[ignore = "needs root and ip"]
fn a_mirror_serves_its_host_through_a_new_session_and_others_are_told_that_it_has_the_interface() {
    two_hosts(1, || {
        let mut first = publisher(&format!("{NEAR} --xdp"));
        // The hosts share /dev/shm, so the far one keeps its rings apart.
        fs::create_dir("/dev/shm/far").unwrap();
        let far =
            |arguments: &str| Process::start_through(&format!("TICKCAST_RING_DIR=/dev/shm/far {ON_FAR}"), arguments);
        let mut mirror = far(&format!("gapfill --mirror --xdp --dir copy {NEAR}"));
        mirror.await_log("listens on");
        let mut subscriber = far("subscribe --from earliest --transport shm --interface eth0");
        first.publish(1..=100);
        subscriber.await_event(100);
        first.kill();
        let mut second = publisher(&format!("{NEAR} --xdp"));
        publish_until_live(&mut second, &mut subscriber, 100);
        assert!(has_program());

        let mut refused = far_reader(&format!("{NEAR} --xdp"));
        refused.await_exit(1);
        refused.assert_said(&["it is busy, since tickcast[", "] receives by AF_XDP", "--transport shm"]);
        let cases = [
            (ON_FAR, "--xdp", "it is busy"),
            (ON_FAR, "", "takes its groups from every other subscriber"),
            ("", "", "is not looped back"),
        ];
        let doctors =
            cases.map(|(on, options, words)| (Process::start_through(on, &format!("doctor {NEAR} {options}")), words));
        for (mut doctor, words) in doctors {
            let lines = doctor.await_exit(1);
            assert!(lines.iter().any(|line| line.0.starts_with("FAIL") && line.0.contains(words)), "{lines:?}");
        }
        mirror.stop(0);
        let mut doctor = far(&format!("doctor {NEAR} --xdp"));
        assert!(doctor.await_exit(0).iter().any(|line| line.0.contains("AF_XDP on eth0: native mode")));
        assert!(!has_program());
    });
}

#[test]
#[ignore = "needs root and ip"]
fn what_is_missing_is_named_and_three_capabilities_are_enough() {
    two_hosts(1, || {
        let three = "+net_raw,+net_admin,+bpf";
        let with = |capabilities: &str, limit: u32| {
            format!("{ON_FAR} prlimit --memlock={limit} {NO_CAPABILITIES},{capabilities}")
        };
        let cases = [
            (with("+net_raw,+net_admin", 8 << 20), "subscribe", "lacks CAP_BPF; run `sudo setcap"),
            (with("+net_raw,+bpf", 8 << 20), "gapfill --mirror --dir copy", "lacks CAP_NET_ADMIN;"),
            (with("+net_admin,+bpf", 8 << 20), "publish --synthetic --no-gapfill", "lacks CAP_NET_RAW;"),
            (with(three, 64 << 10), "subscribe", "may lock 64 KiB together; raise that with `ulimit -l`"),
            (format!("{ON_FAR} unshare --user --map-root-user"), "subscribe", "outside a user namespace"),
        ];
        for (programs, command, words) in cases {
            let mut refused = Process::start_through(&programs, &format!("{command} {NEAR} --xdp"));
            refused.await_exit(1);
            refused.assert_said(&["cannot use AF_XDP on eth0", words]);
        }
        let mut publisher = publisher(NEAR);
        let mut doctor = Process::start_through(&with("+net_raw,+net_admin", 8 << 20), &format!("doctor {NEAR} --xdp"));
        assert!(doctor.await_exit(1).iter().any(|line| line.0.contains("lacks CAP_BPF")));
        let mut subscriber = Process::start_through(&with(three, 8 << 20), &format!("subscribe {NEAR} --xdp"));
        publish_until_live(&mut publisher, &mut subscriber, 0);
        subscriber.assert_said(&["caps each AF_XDP queue of eth0 at 1024 datagrams"]);
    });
}

#[test]
#[ignore = "needs root and ip"]
fn the_locked_memory_of_a_deleted_interface_is_waited_for_with_no_error() {
    two_hosts(4, || {
        // The limit is a user's, and other tests run as root.
        let (granted, user) = ("+net_raw,+net_admin,+bpf,+dac_override", "--reuid 65533 --regid 65533 --clear-groups");
        let limited = format!("prlimit --memlock=3145728 setpriv {user} --inh-caps {granted} --ambient-caps {granted}");
        let mut subscriber = Process::start_through(&format!("{ON_FAR} {limited}"), &format!("subscribe {NEAR} --xdp"));
        subscriber.await_log("receiving by AF_XDP");
        tool("ip link delete eth0");
        add_link(0, 4);
        subscriber.await_that("attaches again", |it| it.log().matches("receiving by AF_XDP").count() == 2);
        assert!(!subscriber.log().contains("cannot use AF_XDP"));
    });
}

#[test]
#[ignore = "needs root and ip"]
fn a_publisher_on_the_same_machine_is_heard_through_the_kernel() {
    two_hosts(1, || {
        // On loopback its batches come uncut. On a card, all that it loops back goes round the program.
        for feed in ["", NEAR] {
            let mut publisher = publisher(feed);
            let mut subscriber = reader(&format!("{feed} --xdp --wait spin"));
            let last = publish_until_live(&mut publisher, &mut subscriber, 0) + 2000;
            publisher.publish(last - 1999..=last);
            publisher.close_input();
            assert_exact(subscriber.await_exit(0), 1..=last);
            assert!(subscriber.counter("xdp_passed") > 0);
            subscriber.assert_said(&["come through the kernel"]);
        }
    });
}

#[test]
fn options_that_cannot_go_with_it_are_refused() {
    isolated(|| {
        for (arguments, status, words) in [
            ("subscribe --xdp --transport shm", 2, "--xdp is a way to receive multicast"),
            ("doctor --xdp --transport tcp", 2, "--xdp is a way to receive multicast"),
            ("top --xdp --transport tcp", 2, "--xdp is a way to receive multicast"),
            ("subscribe --xdp --busy-poll 50us", 2, "give only one of the two"),
            ("publish - --xdp --no-multicast", 2, "--xdp is a way to send multicast"),
            ("gapfill --dir state --xdp", 2, "--mirror"),
            ("replay state --xdp", 2, "are for sending"),
            ("publish - --xdp", 1, "name a network card with --interface"),
        ] {
            run(arguments, status).assert_said(&[words]);
        }
    });
}

#[test]
#[ignore = "needs root, ip and nft"]
fn one_mirror_receives_and_repairs_for_every_subscriber_on_its_host() {
    two_hosts(2, || {
        let mut publisher = remote_publisher(&format!("{NEAR} --no-echo --no-udp-offload"));
        let _mirror = far(&format!("gapfill --mirror --xdp --dir copy {NEAR}"));
        // The first repairs from the mirror, whose address is the default.
        let mut subscribers = ["--interface eth0", NEAR].map(|feed| far_reader(&format!("--transport shm {feed}")));
        let first = subscribers.iter_mut().fold(0, |last, it| publish_until_live(&mut publisher, it, last));
        drop_packets("output", "udp dport 7701 numgen inc mod 10 < 2");
        publisher.publish(first + 1..=first + 5000);
        publisher.await_log("cannot send to");
        publisher.close_input();
        for subscriber in &mut subscribers {
            assert_exact(subscriber.await_exit(0), 1..=first + 5000);
            assert!(subscriber.counter("repaired") < first + 500, "{}", subscriber.stats());
        }
        assert!(has_program());
    });
}
