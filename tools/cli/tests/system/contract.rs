//! What every transport promises. Each case runs over multicast, shared memory and TCP.

use std::collections::BTreeMap;
use std::fs;

use crate::rig::*;

macro_rules! over_every_transport {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            fn multicast() {
                super::isolated(|| super::$case("--transport multicast"));
            }

            #[test]
            fn shm() {
                super::isolated(|| super::$case("--transport shm"));
            }

            #[test]
            fn tcp() {
                super::isolated(|| super::$case("--transport tcp"));
            }
        }
    )*};
}

over_every_transport!(
    every_start_joins_the_live_stream_with_no_seam,
    filters_give_each_match_once_across_channels,
    a_subscriber_outlives_a_kill_and_a_clean_stop,
    a_wiped_directory_is_a_new_session,
    a_hung_publisher_is_stale_and_then_live,
    a_lapped_reader_is_served_from_the_archive,
    a_lapped_reader_with_no_archive_is_told_what_it_lost,
);

fn every_start_joins_the_live_stream_with_no_seam(transport: &str) {
    let start = |from: &str| Process::start(&format!("subscribe --until-end {transport} --from {from}"));
    let mut early = start("live");
    early.await_open();
    let mut publisher = publisher("--dir state");
    publisher.publish(1..=300);
    early.await_event(300);

    let [mut snapshot, mut late] = ["snapshot", "live"].map(start);
    snapshot.await_kind("caught_up");
    let mut replays = [("earliest", 1), ("120", 120), (&time(250), 250)].map(|(from, first)| (start(from), first));
    // The market moves while they join, until every one of them has had a message live.
    let mut last = 300;
    eventually("all are live", || {
        publisher.publish(last + 1..=last + 3);
        last += 3;
        let mut all = replays.iter_mut().map(|(process, _)| process).chain([&mut snapshot, &mut late]);
        all.all(|process| messages(process.lines()).any(|line| line.field("via").is_none()))
    });
    publisher.close_input();

    let lines = early.await_exit(0);
    assert_exact(lines, 1..=last);
    assert!(lines.last().is_some_and(|line| line.is("end") && line.number("next") == last + 1));
    for (process, first) in &mut replays {
        assert_exact(process.await_exit(0), *first..=last);
        assert!(process.counter("replayed") > 300 - *first);
    }
    let first = messages(late.await_exit(0)).next().unwrap().event();
    assert!(first > 300);
    assert_exact(late.lines(), first..=last);
    let latest: BTreeMap<_, _> = (1..=300).map(|number| ((topic(number), is_trade(number)), number)).collect();
    assert_exact(snapshot.await_exit(0), (1..=last).filter(|n| *n > 300 || latest.values().any(|value| value == n)));
}

fn filters_give_each_match_once_across_channels(transport: &str) {
    type Wants = fn(&str) -> bool;
    let feed = "[[channel]]\nmulticast = ['239.255.77.1:7701']\ntopics = ['EQ/US/NYSE/']\n\
                [[channel]]\nmulticast = ['239.255.77.2:7701']\n";
    fs::write("feed.toml", feed).unwrap();
    let cases: [(&str, Wants); 4] = [
        ("EQ/US/NYSE/AA", |topic| topic == "EQ/US/NYSE/AA"),
        ("EQ/US/NYSE/AA* EQ/US/NYSE/AAL", |topic| topic.starts_with("EQ/US/NYSE/AA")),
        ("EQ/US/*/IBM --order topic", |topic| topic.ends_with("/IBM")),
        ("EQ/US/IEX/ EQ/US/IEX/> --queue 16", |topic| topic.contains("/IEX/")),
    ];
    let mut readers =
        cases.map(|(patterns, wants)| (reader(&format!("{transport} --feed feed.toml {patterns}")), wants));
    let mut publisher = publisher("--feed feed.toml");
    publisher.publish(1..=7);
    readers.iter_mut().for_each(|(reader, _)| reader.await_event(1));
    publisher.publish(8..=700);
    publisher.close_input();
    for (reader, wants) in &mut readers {
        let lines = reader.await_exit(0);
        for (channel, venue) in [(0, "/NYSE/"), (1, "/IEX/")] {
            let own: Vec<_> = lines.iter().filter(|line| line.number("channel") == channel).cloned().collect();
            assert_exact(&own, (1..=700).filter(|&n| wants(&topic(n)) && topic(n).contains(venue)));
        }
    }
}

fn a_subscriber_outlives_a_kill_and_a_clean_stop(transport: &str) {
    let mut subscriber = Process::start(&format!("subscribe --from earliest {transport}"));
    for (run, first) in [1, 101, 201].into_iter().enumerate() {
        let mut publisher = publisher("--dir state");
        publisher.assert_said(&[&format!("from number {first} ")]);
        publisher.publish(first..first + 100);
        subscriber.await_event(first + 99);
        if run == 0 {
            publisher.kill();
            subscriber.await_kind("stale");
        } else {
            publisher.close_input();
            subscriber.await_that("prints the end", |it| count(it.lines(), "end") == run);
            publisher.stop(0);
            assert_eq!(fs::read_dir("/dev/shm").unwrap().count(), 0, "a clean stop leaves no ring");
        }
    }
    let lines = subscriber.stop(0);
    assert_exact(lines, 1..=300);
    assert_eq!((count(lines, "session"), count(lines, "break")), (0, 0));
}

fn a_wiped_directory_is_a_new_session(transport: &str) {
    let mut subscriber = reader(transport);
    let mut first = publisher("--dir state");
    first.publish(1..=100);
    subscriber.await_event(100);
    first.kill();
    fs::remove_dir_all("state").unwrap();

    let mut second = publisher("--dir state");
    second.publish(101..=150);
    subscriber.await_event(150);
    second.close_input();
    let lines = subscriber.await_exit(3);
    assert_exact(lines, 1..=150);
    let sessions: Vec<_> = lines.split(|line| line.is("session")).collect();
    assert_eq!(sessions.len(), 2);
    assert!(messages(sessions[1]).map(|line| line.number("seq")).eq(1..=50));
}

fn a_hung_publisher_is_stale_and_then_live(transport: &str) {
    let (_server, mut subscriber) = (gapfill(), reader(transport));
    let mut publisher = publisher("--dir state --no-gapfill");
    publisher.publish(1..=50);
    subscriber.await_event(50);
    let state = |it: &mut Process| {
        it.lines().iter().rfind(|line| line.is("stale") || line.is("live")).map(|line| line.is("live"))
    };
    publisher.pause();
    subscriber.await_that("is stale, though gap-fill answers", |it| state(it) == Some(false));
    publisher.resume();
    subscriber.await_that("is live with no new event", |it| state(it) == Some(true));
    publisher.publish(51..=100);
    publisher.close_input();
    assert_exact(subscriber.await_exit(0), 1..=100);
}

const LAPS: u64 = 12_000;

/// A subscriber that was stopped while ten ringfuls went by, and its publisher.
fn lapped(transport: &str, options: &str) -> (Process, Process) {
    // Otherwise the kernel would hold all of it for a TCP subscriber.
    for buffer in ["tcp_rmem", "tcp_wmem"] {
        fs::write(format!("/proc/sys/net/ipv4/{buffer}"), "4096 65536 65536").unwrap();
    }
    let mut subscriber = reader(&format!("{transport} --socket-buffer 8KiB"));
    let mut publisher = publisher(&format!("--ring-size 64KiB {options}"));
    publisher.publish(1..=10);
    subscriber.await_event(10);
    subscriber.pause();
    publisher.publish(11..=LAPS);
    publisher.close_input();
    publisher.await_log(&format!("published {LAPS} events"));
    subscriber.resume();
    (subscriber, publisher)
}

fn a_lapped_reader_is_served_from_the_archive(transport: &str) {
    let (mut subscriber, _publisher) = lapped(transport, "--dir state");
    assert_exact(subscriber.await_exit(0), 1..=LAPS);
    assert_eq!(subscriber.counter("kernel_drops") > 0, transport.ends_with("multicast"));
    // Over TCP, the archive's frames come as part of the one stream.
    assert!(transport.ends_with("tcp") || subscriber.counter("repaired") + subscriber.counter("replayed") > LAPS / 2);
}

fn a_lapped_reader_with_no_archive_is_told_what_it_lost(transport: &str) {
    let (mut subscriber, _publisher) = lapped(transport, "");
    let lost = assert_accounted(subscriber.await_exit(3), 1..=LAPS);
    assert!(lost > 0);
    assert_eq!((subscriber.counter("lost"), subscriber.counter("delivered")), (lost, LAPS - lost));
    assert_eq!(messages(subscriber.lines()).next_back().unwrap().event(), LAPS, "what the ring has is delivered");
}
