//! SIGINT and SIGTERM end every command cleanly. One that takes over two seconds ends itself with status 1.

use std::fs;

use crate::rig::*;

#[test]
fn every_long_running_command_stops_cleanly() {
    isolated(|| {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            let stop = |process: &mut Process| {
                process.signal(signal);
                process.await_exit(0);
            };
            let mut waiting = Process::start("subscribe --group early");
            waiting.await_open();
            stop(&mut waiting);
            stop(&mut gapfill());
            stop(&mut publisher(""));

            let (mut server, mut witness) = (gapfill(), Process::start("subscribe"));
            let mut market = Process::start("publish --synthetic --dir state --no-gapfill");
            market.await_log("publishing");
            let mut standby = Process::start("publish --synthetic --dir state --no-gapfill --standby");
            for options in ["--wait spin", "--transport shm", "--transport tcp", "--slow conflate", "--group desk"] {
                let mut subscriber = Process::start(&format!("subscribe {options}"));
                subscriber.await_kind("quote");
                stop(&mut subscriber);
                assert_eq!(subscriber.counter("delivered"), messages(subscriber.lines()).count() as u64);
            }
            let mut replay = Process::start("replay state --speed 0.000001");
            replay.await_that("prints", |it| !it.lines().is_empty());
            replay.signal(signal);
            replay.await_exit(1);
            standby.await_log("standing by");
            stop(&mut standby);
            stop(&mut market);
            witness.await_kind("end");
            stop(&mut server);
            assert_eq!(fs::read_dir("/dev/shm").unwrap().count(), 0, "no ring is left");
            run("verify state", 0);
        }
    });
}

#[test]
fn a_blocked_output_does_not_stop_a_signal_and_only_what_was_written_is_committed() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        publisher.publish(1..=3000);
        publisher.close_input();
        publisher.await_log("published 3000");
        let mut written = 0;
        for command in ["replay state", "subscribe --from 1 --queue 16", "subscribe --from 1 --group desk"] {
            let mut blocked = Process::start_blocked(command);
            blocked.await_output();
            let status = i32::from(command.starts_with("replay"));
            blocked.stop(status);
            blocked.unblock();
            written = messages(blocked.await_exit(status)).count() as u64;
            assert!(written < 3000);
            assert_exact(blocked.lines(), 1..=written);
        }
        let mut next = reader("--group desk");
        let first = messages(next.await_exit(0)).next().unwrap().event();
        assert!(first <= written + 1);
        assert_exact(next.lines(), first..=3000);
    });
}

#[test]
#[ignore = "needs strace"]
fn an_interrupted_poll_of_the_output_is_no_failure() {
    isolated(|| {
        let mut publisher = publisher("");
        publisher.publish(1..=100);
        publisher.close_input();
        // Every other poll ends as one that a signal has interrupted. A member polls its output before each commit.
        let faults = "-e trace=ppoll -e inject=ppoll:error=EINTR:when=1+2";
        let mut member = Process::start_under_strace(faults, "subscribe --group desk --from earliest --until-end");
        assert_exact(member.await_exit(0), 1..=100);
        eventually("the trace shows the fault", || {
            let trace = fs::read_to_string("strace.log").unwrap();
            trace.lines().any(|call| call.contains("events=0}") && call.contains("INJECTED"))
        });
    });
}
