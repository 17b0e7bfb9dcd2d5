//! Disks that are full, failing or stalled. The live feed goes on, and nothing is acknowledged that is not safe.

use std::fs;

use crate::rig::*;

#[test]
fn a_full_disk_at_the_start_is_an_error_that_leaves_nothing_behind() {
    isolated(|| {
        let too_big = "publish --synthetic --dir state --ring-size 128MiB";
        run(too_big, 1).assert_said(&["/dev/shm", "134217728"]);
        mount_tmpfs("disk", "64k");
        assert!(fs::write("disk/ballast", [0; 1 << 17]).is_err());
        run("publish --synthetic --dir disk/state", 1).assert_said(&["disk/state", "No space"]);
        assert_eq!(fs::read_dir("/dev/shm").unwrap().count(), 0);

        fs::remove_file("disk/ballast").unwrap();
        run("publish --synthetic --dir disk/state --count 5 --linger 0s", 0).assert_said(&["from number 1 "]);
    });
}

#[test]
fn shared_memory_that_fills_later_harms_nobody() {
    isolated(|| {
        let (mut publisher, mut subscriber) = (publisher("--ring-size 1MiB"), reader("--transport shm"));
        resize_tmpfs("/dev/shm", "2m");
        assert!(fs::write("/dev/shm/ballast", vec![0; 2 << 20]).is_err());
        publisher.publish(1..=3000);
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=3000);
        publisher.stop(0);
    });
}

/// A publisher whose disk filled up during events 1 to 6000 and then got room, and which has gone on to 6500.
fn through_a_full_disk(ring_size: &str) -> Process {
    mount_tmpfs("disk", "128k");
    let (mut publisher, mut live) = (publisher(&format!("--dir disk/state --ring-size {ring_size}")), reader(""));
    for first in (1..6000).step_by(500) {
        publisher.publish(first..first + 500);
        live.await_event(first + 499);
    }
    publisher.await_log("No space");
    assert_exact(run("subscribe --from 5900 --count 101", 0).lines(), 5900..=6000);
    resize_tmpfs("disk", "8m");
    publisher.publish(6001..=6500);
    publisher.close_input();
    assert_exact(live.await_exit(0), 1..=6500);
    publisher
}

#[test]
fn a_disk_that_fills_for_less_than_a_ring_loses_nothing() {
    isolated(|| {
        through_a_full_disk("4MiB").stop(0);
        assert_exact(run("replay disk/state", 0).lines(), 1..=6500);
    });
}

#[test]
fn a_disk_that_fills_for_longer_leaves_a_named_hole() {
    isolated(|| {
        through_a_full_disk("64KiB").stop(3);
        let mut replay = run("replay disk/state", 3);
        assert!(assert_accounted(replay.lines(), 1..=6500) > 0);
        assert_eq!(messages(replay.lines()).next_back().unwrap().event(), 6500, "archiving resumed");
        run("verify disk/state", 3);
    });
}

/// Gap-fill's syncs meet this fault, of which it must complain in these words.
fn with_bad_syncs(fault: &str, complaint: &str) {
    let options = format!("-f -e trace=fdatasync -e inject=fdatasync:{fault}");
    let mut server = Process::start_under_strace(&options, "gapfill --dir state --sync-interval 50ms");
    let (mut publisher, mut live) = (publisher("--dir state --no-gapfill"), reader(""));
    publisher.publish(1..=100);
    server.await_log(complaint);
    let mut member = Process::start("subscribe --group desk --from earliest");
    publisher.publish(101..=200);
    publisher.close_input();
    assert_exact(live.await_exit(0), 1..=200);
    assert_exact(reader("").await_exit(0), 1..=200);
    member.await_event(200);
    member.stop(1);
    member.assert_said(&["not committed"]);
}

#[test]
#[ignore = "needs strace"]
fn a_failing_sync_is_reported_and_acknowledges_nothing() {
    isolated(|| with_bad_syncs("error=EIO", "Input/output error"));
}

#[test]
#[ignore = "needs strace"]
fn a_stalled_sync_is_reported_and_holds_up_no_reader() {
    isolated(|| with_bad_syncs("delay_enter=15s", "stalled"));
}

#[test]
fn retention_starts_on_a_full_disk_and_makes_room() {
    isolated(|| {
        // With one segment, and with several but no reserve, as in a directory of version 1.
        for (segment_size, has_reserve) in [("128MiB", true), ("64KiB", false)] {
            mount_tmpfs("disk", "1m");
            let first =
                format!("publish - --dir disk/state --ring-size 4MiB --linger 0s --segment-size {segment_size}");
            let mut first = Process::start(&first);
            first.publish(1..=6000);
            first.close_input();
            first.await_exit(0);
            if !has_reserve {
                fs::remove_file("disk/state/state.reserve").unwrap();
            }
            assert!(fs::write("disk/ballast", vec![0; 1 << 20]).is_err());

            let mut second = publisher("--dir disk/state --retain-size 128KiB");
            second.publish(6001..=7000);
            second.close_input();
            eventually("it is archived", || {
                let mut replay = Process::start("replay disk/state");
                replay.await_status();
                let has_room = fs::write("disk/probe", [0; 8192]).is_ok();
                has_room && count(replay.lines(), "end") == 1 && messages(replay.lines()).any(|it| it.event() == 7000)
            });
            second.stop(0);
            assert_exact(run("replay disk/state --from 6001", 0).lines(), 6001..=7000);
        }
    });
}
