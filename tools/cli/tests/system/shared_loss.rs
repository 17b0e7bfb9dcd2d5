//! A loss that subscribers share is repaired by multicast, wherever gap-fill runs, and only as the publisher would send.

use crate::metrics::sample;
use crate::network::{add_link, drop_packets};
use crate::rig::*;

const METRICS: &str = "--metrics 127.0.0.1:9001";
const KEY: &str = "--key-file keys/feed.key";

fn counter(name: &str) -> u64 {
    sample(9001, &format!("gapfill_{name}_total")).unwrap_or(0.0) as u64
}

/// Three subscribers lose the same datagrams until one of the server's counters has reached six. They must end exact.
/// Returns how many messages came to them by multicast repair.
fn share_losses(mut publisher: Process, feed: &str, until: &str) -> u64 {
    let mut subscribers = [(); 3].map(|()| reader(feed));
    publisher.publish(1..=100);
    subscribers.iter_mut().for_each(|subscriber| subscriber.await_event(100));
    drop_packets("prerouting", "udp dport 7701 numgen inc mod 20 0-2 counter");
    let mut last = 100;
    eventually("losses have been repaired", || {
        publisher.publish(last + 1..=last + 5);
        last += 5;
        counter(until) >= 6
    });
    assert!(!tool("nft list table inet faults").contains("packets 0 "));
    tool("nft delete table inet faults");
    publisher.close_input();
    let repaired = subscribers.map(|mut subscriber| {
        let lines = subscriber.await_exit(0).to_vec();
        assert_exact(&lines, 1..=last);
        let said_repair = messages(&lines).filter(|line| line.field("via") == Some("repair")).count() as u64;
        assert_eq!(said_repair, subscriber.counter("repaired"));
        assert!(said_repair > 0 && said_repair >= subscriber.counter("multicast_repairs"));
        assert_eq!(["foreign", "rejected", "corrupt"].map(|name| subscriber.counter(name)), [0; 3]);
        subscriber.counter("multicast_repairs")
    });
    publisher.stop(0);
    repaired.iter().sum()
}

#[test]
#[ignore = "needs ip and nft"]
fn the_publisher_s_own_gapfill_multicasts_a_shared_loss() {
    isolated(|| {
        add_link();
        run("keygen keys", 0);
        let pinned = format!("--core {}", tickcast_host::allowed_cpus()[0]);
        let cases = [
            ("", &pinned[..]),
            (KEY, ""),
            ("--interface near --multicast 232.1.1.1:7701", ""),
            ("--interface near --multicast [ff15::77]:7701", ""),
        ];
        for (feed, options) in cases {
            let publisher = publisher(&format!("{feed} {options} {METRICS}"));
            assert!(share_losses(publisher, feed, "multicast_answers") > 0, "{feed} {options}");
        }
    });
}

#[test]
#[ignore = "needs nft"]
fn a_separate_gapfill_multicasts_only_with_the_publisher_s_key() {
    isolated(|| {
        run("keygen keys", 0);
        run("keygen others", 0);
        for (at, key) in [KEY, "", "--key-file others/feed.key"].into_iter().enumerate() {
            let mut server = Process::start(&format!("gapfill --dir state{at} {key} {METRICS}"));
            let publisher = publisher(&format!("--dir state{at} --no-gapfill {KEY}"));
            if key == KEY {
                assert!(share_losses(publisher, KEY, "multicast_answers") > 0);
            } else {
                server.await_log("start it with the publisher's key");
                assert_eq!((share_losses(publisher, KEY, "repairs"), counter("multicast_bytes")), (0, 0));
            }
            server.stop(0);
        }
    });
}
