//! Snapshots of books, from origins, mirrors and directories.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::mirror_rings::{MIRROR, mirror};
use crate::rig::*;

const OF_MIRROR: &str = "subscribe --from snapshot --until-end --gapfill 127.0.0.1:7712";

/// Each round adds an order, and removes the one of three rounds before unless that is the first.
fn publish_rounds(publisher: &mut Process, rounds: RangeInclusive<u64>) {
    let order = |round, id, size, last| {
        let fields =
            format!(r#""order_id":{id},"side":"bid","price":9,"size":{size},"keeps_place":false,"last":{last}"#);
        format!(r#"{{"kind":"order","topic":"A/B","time":"{}",{fields}}}"#, time(round)) + "\n"
    };
    let round = |round| order(round, if round > 4 { round - 3 } else { 0 }, 0, false) + &order(round, round, 5, true);
    publisher.write(rounds.map(round).collect::<String>().as_bytes()).unwrap();
}

fn await_seq(place: &str, seq: u64) {
    eventually("it has them", || {
        let mut replay = Process::start(&format!("replay {place}"));
        replay.await_status();
        replay.lines().iter().rfind(|line| line.is("order")).is_some_and(|line| line.number("seq") == seq)
    });
}

/// The ids of the orders in the snapshot that a command gives.
#[track_caller]
fn snapshot(command: &str, status: i32) -> Vec<u64> {
    let mut process = run(command, status);
    let opening = process.lines().iter().take_while(|line| !line.is("caught_up"));
    opening.filter(|line| line.is("order")).map(|line| line.number("order_id")).collect()
}

/// An address that leads to gap-fill, and how many bytes gap-fill has sent through it. It passes on no more than `limit` to
/// each client.
fn counting_relay(limit: u64) -> (SocketAddr, Arc<AtomicUsize>) {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let address = relay("127.0.0.1:0", GAPFILL, move |mut client, server| {
        pass_on(&client, &server);
        let (mut server, counter, mut buffer) = (server.take(limit), counter.clone(), [0; 4096]);
        thread::spawn(move || {
            while let Ok(count @ 1..) = server.read(&mut buffer) {
                counter.fetch_add(count, Relaxed);
                let _ = client.write_all(&buffer[..count]);
            }
        });
    });
    (address, sent)
}

#[test]
fn a_book_outlives_retention_and_a_kill_now_and_as_of_a_time_and_a_late_mirror_has_it_too() {
    isolated(|| {
        let options = "--dir state --retain-size 200KiB --ring-size 64KiB";
        let mut origin = publisher(options);
        publish_rounds(&mut origin, 1..=4000);
        await_seq("state", 8000);
        eventually("retention", || Process::start("replay state --from 2000").await_status().code() == Some(1));
        origin.kill();
        let mut origin = publisher(options);
        origin.close_input();
        assert_eq!(snapshot("subscribe --from snapshot --until-end", 0), [1, 3998, 3999, 4000]);
        assert_eq!(snapshot("subscribe --from snapshot --until-end --group g", 0), [1, 3998, 3999, 4000]);
        for place in ["state", GAPFILL] {
            let command = format!("replay {place} --snapshot --from");
            assert_eq!(snapshot(&format!("{command} {}", time(3900)), 0), [1, 3897, 3898, 3899]);
            assert_eq!(snapshot(&format!("{command} 7800"), 0), [1, 3897, 3898, 3899], "that is in mid-event");
        }
        run("replay state --snapshot --send", 2).assert_said(&["--snapshot"]);

        let _copy = mirror("");
        await_seq("copy", 8000);
        origin.stop(0);
        assert_eq!(snapshot(OF_MIRROR, 0), [1, 3998, 3999, 4000]);
        assert_eq!(snapshot("replay copy --snapshot --from 7800", 0), [1, 3897, 3898, 3899]);
    });
}

#[test]
fn a_mirror_takes_the_state_of_what_expired_before_it_started_and_while_it_was_away() {
    isolated(|| {
        for options in ["--dir state --retain-size 200KiB --ring-size 64KiB", "--ring-size 64KiB"] {
            let mut origin = publisher(options);
            for (first, last) in [(1, 4000), (4001, 8000)] {
                // Its topic has nothing else, so only a state can bring it.
                origin.publish([first]);
                publish_rounds(&mut origin, first..=last);
                let end = 2 * last + last / 4000;
                await_seq(GAPFILL, end);
                let from = format!("replay {GAPFILL} --from {}", end - 6000);
                eventually("it has expired", || Process::start(&from).await_status().code() == Some(1));
                let mut copy = mirror("");
                copy.await_log("took a server's snapshot");
                await_seq("copy", end);
                copy.stop(0);
            }
            origin.stop(0);
            let mut server = Process::start(&format!("gapfill --dir copy --listen {MIRROR}"));
            server.await_log("listens on");
            let mut late = run(&format!("subscribe --from snapshot --count 6 --gapfill {MIRROR}"), 0);
            assert_eq!(messages(late.lines()).map(Line::event).collect::<Vec<_>>(), [1, 4001]);
            let orders = late.lines().iter().filter(|line| line.is("order")).map(|line| line.number("order_id"));
            assert_eq!(orders.collect::<Vec<_>>(), [1, 7998, 7999, 8000]);
            drop(server);
            std::fs::remove_dir_all("copy").unwrap();
        }
    });
}

#[test]
fn a_topic_that_has_only_depth_is_listed_without_its_orders() {
    isolated(|| {
        let order = |topic: &str, id, size| {
            let fields = format!(r#""order_id":{id},"side":"bid","price":9,"size":{size}"#);
            format!(r#"{{"kind":"order","topic":"{topic}","time":"{}",{fields}}}"#, time(id)) + "\n"
        };
        let mut origin = publisher("");
        let deep: String = (1..=5000).map(|id| order("DEEP", id, 1)).collect();
        origin.write((order("EMPTIED", 1, 1) + &order("EMPTIED", 1, 0) + &deep).as_bytes()).unwrap();
        await_seq(GAPFILL, 5002);
        let (relay, sent) = counting_relay(u64::MAX);
        let mut topics = run(&format!("topics --gapfill {relay}"), 0);
        let listed: Vec<_> = topics.lines().iter().map(|it| (it.field("topic").unwrap(), it.number("seq"))).collect();
        assert_eq!(listed, [("DEEP", 5002), ("EMPTIED", 1)]);
        assert!(topics.lines().iter().all(|line| line.0.contains(r#"["order"]"#)));
        assert!(run(&format!("top --once --gapfill {relay}"), 0).lines().iter().any(|line| line.0.contains("DEEP")));
        let mut doctor = Process::start(&format!("doctor DEEP --gapfill {relay}"));
        doctor.await_exit(0);
        assert!((1..50_000).contains(&sent.load(Relaxed)), "{sent:?} bytes, where the orders take 480,000");

        origin.write((1..=500).map(|id| order(&format!("MORE/{id}"), id, 1)).collect::<String>().as_bytes()).unwrap();
        await_seq(GAPFILL, 5502);
        run(&format!("top --once --gapfill {}", counting_relay(5000).0), 3).assert_said(&["may be more topics"]);
    });
}

#[test]
fn a_mirror_has_whole_books_once_it_has_filled_its_hole() {
    isolated(|| {
        let (mut copy, mut origin) = (mirror(""), publisher("--dir state --no-gapfill"));
        publish_rounds(&mut origin, 1..=50);
        await_seq("copy", 100);
        copy.kill();
        publish_rounds(&mut origin, 51..=100);
        await_seq("state", 200);
        let mut copy = mirror("");
        publish_rounds(&mut origin, 101..=150);
        origin.close_input();
        origin.await_log("published 300");
        origin.stop(0);
        copy.await_log("messages as lost");
        await_seq("copy", 300);
        assert!(snapshot(OF_MIRROR, 3).contains(&50), "its removal is in the hole");

        let mut server = gapfill();
        copy.await_log("filled 101 to");
        server.stop(0);
        assert_eq!(snapshot(OF_MIRROR, 0), [1, 148, 149, 150]);
    });
}

#[test]
fn a_pinned_publisher_with_no_directory_keeps_books_far_beyond_its_ring_before_anyone_asks() {
    isolated(|| {
        let mut origin = publisher(&format!("--core {} --ring-size 64KiB", crate::pinning::own_cpus()[0]));
        publish_rounds(&mut origin, 1..=5000);
        origin.close_input();
        origin.await_log("published 10");
        assert_eq!(snapshot("subscribe --from snapshot --until-end", 0), [1, 4998, 4999, 5000]);
    });
}

#[test]
fn history_that_is_sent_from_part_way_or_over_a_hole_has_no_valid_book() {
    isolated(|| {
        let mut origin = Process::start("publish - --dir state --segment-size 64KiB --ring-size 64KiB --linger 0s");
        publish_rounds(&mut origin, 1..=2000);
        origin.close_input();
        origin.await_exit(0);
        let is_partial = |options: &str, status| {
            let mut subscriber = Process::start("subscribe --until-end --accept-history");
            subscriber.await_open();
            run(&format!("replay state --send {options}"), status);
            assert_eq!(count(subscriber.await_exit(status), "source_gap"), usize::from(status == 3));
            subscriber.lines().iter().any(|line| line.is("clear"))
        };
        assert!(!is_partial("", 0) && is_partial("--from 3000", 0));
        let channel = std::fs::read_dir("state/archive").unwrap().next().unwrap().unwrap().path();
        let files = std::fs::read_dir(channel).unwrap().map(|file| file.unwrap().path());
        let mut segments: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "segment")).collect();
        segments.sort();
        std::fs::remove_file(&segments[1]).unwrap();
        assert!(is_partial("", 3));
    });
}
