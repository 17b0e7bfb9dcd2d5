//! kill -9 at any moment. The next start needs no help, and no number ever has two contents.

use std::fs;
use std::time::Duration;

use crate::rig::*;

/// Ends the stream, and checks that every way of reading it gives the same, as does all that `ledger` holds.
fn assert_one_history(mut ledger: Ledger, mut readers: Vec<Process>, options: &str) -> u64 {
    let mut last_run = publisher(&format!("--dir state {options}"));
    last_run.publish(1..=10);
    last_run.close_input();
    readers.extend([reader(""), reader("--transport tcp")]);
    for reader in &mut readers {
        ledger.enter(reader.await_exit(0));
    }
    let total = ledger.0.len() as u64;
    assert!(ledger.0.keys().copied().eq(1..=total), "the numbers have no hole");
    let digest = readers[0].stats()["digest"].clone();
    for reader in &readers {
        assert_eq!((reader.counter("delivered"), &reader.stats()["digest"]), (total, &digest));
    }
    last_run.stop(0);
    eventually("the archive has it all", || {
        let mut verify = Process::start("verify state --json");
        verify.await_status().success() && verify.lines()[0].0.contains(&format!("\"digest\":{digest}"))
    });
    ledger.enter(run("replay state", 0).lines());
    assert_eq!(ledger.0.len() as u64, total);
    total
}

/// Each run has a market of its own, so a number that was used again would have another content.
fn market(run: u64, options: &str) -> Process {
    Process::start(&format!("publish --synthetic --seed {run} --rate 2000 --dir state --ring-size 4MiB {options}"))
}

/// Lets a process that was just started get to some point: of its start, or of its work.
fn let_it_run(random: &mut fastrand::Rng, progress: &mut Process) {
    if random.bool() {
        let seen = progress.lines().len();
        progress.await_that("gets more", |it| it.lines().len() > seen + 20);
    }
    std::thread::sleep(Duration::from_micros(random.u64(..25_000)));
}

#[test]
fn a_publisher_is_killed_again_and_again() {
    isolated(|| {
        let mut random = seeded();
        let (mut live, mut lossy) = (reader(""), reader("--socket-buffer 4KiB --give-up 1h"));
        for run in 1..=16 {
            let mut publisher = market(run, "--segment-size 64KiB");
            if run == 10 {
                lossy.pause();
                let seen = live.lines().len();
                live.await_that("gets more", |it| it.lines().len() > seen + 300);
                lossy.resume();
            }
            let_it_run(&mut random, &mut live);
            publisher.kill();
        }
        assert!(assert_one_history(Ledger::default(), vec![live, lossy], "") > 300);
    });
}

#[test]
fn publisher_gapfill_and_group_member_are_killed_in_any_order() {
    isolated(|| {
        let start = |role, run| match role {
            0 => market(run, "--no-gapfill"),
            1 => Process::start("gapfill --dir state --segment-size 64KiB"),
            _ => reader("--group desk --give-up 1h"),
        };
        let (mut random, mut ledger, mut live) = (seeded(), Ledger::default(), reader("--give-up 1h"));
        let mut roles = [0, 1, 2].map(|role| start(role, 0));
        let mut handled = Ledger::default();
        for run in 1..=30 {
            let_it_run(&mut random, &mut live);
            let role = if run <= 3 { run as usize - 1 } else { random.usize(..3) };
            let lines = roles[role].kill();
            ledger.enter(lines);
            handled.enter(lines);
            roles[role] = start(role, run);
        }
        let [mut publisher, mut server, mut member] = roles;
        publisher.kill();
        server.await_log("listens on");
        let total = assert_one_history(ledger, vec![live], "--no-gapfill");
        handled.enter(member.await_exit(0));
        assert!(handled.0.keys().copied().eq(1..=total), "the group has had every message");
        handled.enter(run("replay state", 0).lines());
    });
}

#[test]
#[ignore = "needs strace"]
fn a_publisher_is_killed_at_each_step_of_creation_and_recovery() {
    isolated(|| {
        let steps = [("flock", 3), ("fallocate", 1), ("/^rename", 1), ("/^rename", 2), ("fsync", 1), ("fsync", 2)];
        for (call, nth) in steps {
            let crash = |call: &str, nth: u32| {
                let kill = format!("-e trace={call} -e inject={call}:signal=KILL:when={nth}");
                let mut victim = Process::start_under_strace(&kill, "publish --synthetic --dir state --ring-size 4MiB");
                assert_eq!(victim.await_status().code(), None);
            };
            let mut live = reader("");
            crash(call, nth);
            let mut publisher = publisher("--dir state");
            publisher.publish(101..=150);
            live.await_event(150);
            publisher.kill();
            crash("fsync", 1 + nth % 2);
            assert_eq!(assert_one_history(Ledger::default(), vec![live], ""), 60);
            assert_eq!(fs::read_dir("/dev/shm").unwrap().count(), 0, "killed at {call} {nth}, it leaked a ring");
            fs::remove_dir_all("state").unwrap();
        }
    });
}

#[test]
fn a_lost_ring_starts_a_new_era_and_reuses_no_number() {
    isolated(|| {
        let (mut server, mut first) = (gapfill(), publisher("--dir state --no-gapfill"));
        let mut live = ["multicast", "shm"].map(|transport| reader(&format!("--transport {transport}")));
        first.publish(1..=100);
        live.iter_mut().for_each(|it| it.await_event(100));
        eventually("they are archived", || {
            let mut replay = Process::start("replay state");
            replay.await_status().success() && messages(replay.lines()).count() == 100
        });
        // Subscribers see more than the disk ever has.
        server.kill();
        first.publish(101..=120);
        live.iter_mut().for_each(|it| it.await_event(120));
        first.kill();
        fs::read_dir("/dev/shm").unwrap().for_each(|ring| fs::remove_file(ring.unwrap().path()).unwrap());

        let mut second = publisher("--dir state");
        second.await_log("new era");
        second.assert_said(&["new era", "from number 1000000000001"]);
        second.publish(121..=150);
        second.close_input();
        let (mut ledger, mut late) = (Ledger::default(), reader(""));
        let archived = messages(late.await_exit(3)).filter(|line| line.event() <= 120).count() as u64;
        assert!(archived <= 100);
        for (subscriber, seen) in live.iter_mut().map(|it| (it, 120)).chain([(&mut late, archived)]) {
            let lines = subscriber.await_exit(3);
            assert_exact(lines, (1..=seen).chain(121..=150));
            let breaks = lines.iter().filter(|line| line.is("break"));
            assert!(breaks.map(|line| (line.number("after"), line.number("next"))).eq([(seen, 1_000_000_000_001)]));
            ledger.enter(lines);
        }
    });
}

#[test]
fn a_second_publisher_is_refused_and_a_standby_takes_over() {
    isolated(|| {
        let (mut active, mut subscriber) = (publisher("--dir state"), reader(""));
        active.publish(1..=100);
        subscriber.await_event(100);
        run("publish --synthetic --dir state", 1).assert_said(&["another publisher", "state"]);
        let mut standby = Process::start("publish - --dir state --standby --linger forever");
        standby.publish(101..=200);
        standby.await_log("standing by");
        active.kill();
        standby.await_log("from number 101 ");
        standby.close_input();
        assert_exact(subscriber.await_exit(0), 1..=200);
    });
}

#[test]
fn a_run_that_was_lost_whole_takes_back_the_end_before_it() {
    isolated(|| {
        run("publish --synthetic --count 10 --dir state --linger 0s --ring-size 4MiB", 0);
        assert_eq!(count(run("replay state", 0).lines(), "end"), 1);
        publisher("--dir state --no-gapfill").kill();
        fs::read_dir("/dev/shm").unwrap().for_each(|ring| fs::remove_file(ring.unwrap().path()).unwrap());
        let _server = gapfill();
        for place in ["state", GAPFILL] {
            let mut replay = run(&format!("replay {place}"), 3);
            assert_eq!((messages(replay.lines()).count(), count(replay.lines(), "end")), (10, 0));
        }
        let mut subscriber = reader("");
        subscriber.await_kind("stale");
        assert_eq!(count(subscriber.lines(), "end"), 0);
    });
}
