//! Exit status 0 means that the job was done whole: a file reaches its subscribers, and what is cut short says so.

use std::fs;
use std::time::Duration;

use crate::rig::*;

/// Many times what the smallest ring, a small socket buffer and a pipe hold together.
const EVENTS: u64 = 10_000;

fn save_events() {
    fs::write("day.jsonl", (1..=EVENTS).map(|number| event(number) + "\n").collect::<String>()).unwrap();
}

#[test]
fn a_file_is_held_back_for_a_slow_subscriber_that_was_started_first() {
    isolated(|| {
        save_events();
        run("publish day.jsonl --dir past --linger 0s", 0);
        let cpus = fs::read_to_string("/sys/devices/system/cpu/online").unwrap();
        let pinned = format!("publish day.jsonl --core {}", cpus.split(['-', ',', '\n']).next().unwrap());
        for (sender, transport) in [
            ("publish day.jsonl", "multicast"),
            (&pinned, "shm"),
            ("publish day.jsonl --dir state", "tcp"),
            ("replay past --send", "multicast --accept-history"),
        ] {
            let options = format!("subscribe --until-end --socket-buffer 4KiB --transport {transport}");
            let mut subscriber = Process::start_blocked(&options);
            subscriber.await_open();
            let mut publisher = Process::start(&format!("{sender} --ring-size 64KiB"));
            subscriber.await_output();
            // Long enough for the whole file to go by, if only the wait for newcomers held it.
            std::thread::sleep(Duration::from_millis(if transport == "multicast" { 3000 } else { 1200 }));
            subscriber.unblock();
            assert_exact(subscriber.await_exit(0), 1..=EVENTS);
            publisher.await_exit(0);
        }
    });
}

#[test]
fn stdin_and_a_file_with_a_rate_wait_for_nobody() {
    isolated(|| {
        save_events();
        for source in ["-", "day.jsonl --rate 20000"] {
            let mut subscriber = Process::start_blocked("subscribe --until-end --socket-buffer 4KiB");
            subscriber.await_open();
            let mut publisher = Process::start(&format!("publish {source} --ring-size 64KiB"));
            if source == "-" {
                publisher.publish([1]);
                subscriber.await_output();
                publisher.publish(2..=EVENTS);
                publisher.close_input();
            }
            publisher.await_log("published 10000");
            assert!(!publisher.log().contains("stalled"));
            subscriber.unblock();
            assert!(count(subscriber.await_exit(3), "lost") > 0);
            publisher.await_exit(0);
        }
    });
}

#[test]
fn a_line_cut_short_on_a_pipe_is_not_published() {
    isolated(|| {
        let mut publisher = publisher("--dir state --skip-bad-rows");
        publisher.write(b"time,symbol,price,size\n1783944000,A,1,1500\n1783944001,A,1,15").unwrap();
        publisher.close_input();
        publisher.await_exit(1);
        publisher.assert_said(&["line 3", "held back"]);
        let mut replay = run("replay state", 0);
        assert!(replay.lines().iter().map(Line::event).eq([1500]), "one trade, and no end mark");
    });
}

#[test]
fn a_signal_that_cuts_a_finite_job_short_is_a_failure_and_marks_no_end() {
    isolated(|| {
        save_events();
        let mut whole = Process::start("publish day.jsonl --dir past --linger forever");
        whole.await_log("published");
        whole.stop(0);
        for sender in [
            "publish day.jsonl --rate 10",
            "publish --synthetic --count 1000000",
            "replay past --send --speed 0.000001",
        ] {
            let mut subscriber = reader("--accept-history");
            let mut publisher = Process::start(&format!("{sender} --ring-size 1MiB"));
            subscriber.await_that("prints", |it| messages(it.lines()).next().is_some());
            publisher.stop(1);
            publisher.assert_said(&["stopped by a signal"]);
            subscriber.await_kind("stale");
            assert_eq!(count(subscriber.lines(), "end"), 0);
        }
        for reader in ["convert day.jsonl", "replay past", "analyze --replay past --window sliding:1s"] {
            let mut blocked = Process::start_blocked(reader);
            blocked.await_output();
            blocked.stop(1);
            blocked.assert_said(&["stopped by a signal"]);
        }
    });
}

#[test]
fn a_server_tells_a_replay_of_a_lost_ring() {
    isolated(|| {
        let (mut server, mut publisher, mut witness) = (gapfill(), publisher("--dir state --no-gapfill"), reader(""));
        publisher.publish(1..=100);
        witness.await_event(100);
        publisher.kill();
        assert_exact(run(&format!("replay {GAPFILL}"), 0).lines(), 1..=100);
        fs::read_dir("/dev/shm").unwrap().for_each(|ring| fs::remove_file(ring.unwrap().path()).unwrap());
        let replays_to_a_break = || assert_eq!(count(run(&format!("replay {GAPFILL}"), 3).lines(), "break"), 1);
        replays_to_a_break();
        server.kill();
        let _server = gapfill();
        replays_to_a_break();
    });
}

#[test]
fn gapfill_that_leaves_a_hole_in_the_archive_does_not_exit_with_0() {
    isolated(|| {
        save_events();
        run("publish day.jsonl --dir state --no-gapfill --ring-size 64KiB --linger 0s", 0);
        let mut server = gapfill();
        server.stop(3);
        server.assert_said(&["the archive is not whole"]);
    });
}

#[test]
fn a_file_is_held_back_for_a_separate_gapfill() {
    isolated(|| {
        save_events();
        let mut server = gapfill();
        server.pause();
        let mut publisher = Process::start("publish day.jsonl --dir state --no-gapfill --ring-size 64KiB --linger 0s");
        publisher.await_log("publishing session");
        // Long enough for the whole file to go by.
        std::thread::sleep(Duration::from_secs(2));
        server.resume();
        publisher.await_exit(0);
        server.stop(0);
        assert_exact(run("replay state", 0).lines(), 1..=EVENTS);
    });
}

#[test]
fn gapfill_does_not_exit_with_0_after_a_run_has_lost_its_ring() {
    isolated(|| {
        publisher("--dir state --no-gapfill").kill();
        tool("find /dev/shm -name *.ring -delete");
        gapfill().stop(3);
    });
}

#[test]
fn a_date_is_its_whole_day() {
    isolated(|| {
        let times = ["13T23:59:59.999999999", "14T00:00:00", "14T23:59:59.999999999", "15T00:00:00"];
        let rows = times.iter().zip(1..).map(|(time, size)| format!("2026-07-{time}Z,A,1,{size}\n"));
        fs::write("days.csv", "time,symbol,price,size\n".to_owned() + &rows.collect::<String>()).unwrap();
        run("publish days.csv --dir state --linger 0s", 0);
        let day = "--from 2026-07-14 --to 2026-07-14";
        assert!(messages(run(&format!("replay state {day}"), 0).lines()).map(Line::event).eq([2, 3]));
        assert_eq!(count(run(&format!("analyze --replay state {day}"), 0).lines(), "window"), 2);
    });
}

#[test]
fn topics_and_top_do_not_show_another_feeds_server() {
    isolated(|| {
        let mut other = publisher("--multicast 239.255.77.9:7701");
        other.publish(1..=10);
        for command in ["topics", "top --once"] {
            let mut shown = run(command, 1);
            shown.assert_said(&["another feed, on 239.255.77.9:7701"]);
            assert!(shown.lines().is_empty());
        }
        eventually("its own are listed", || run("topics --multicast 239.255.77.9:7701", 0).lines().len() == 7);
    });
}
