//! A publisher with `--core`: its other threads stay off that CPU, and they send its replays.

use std::fs;

use crate::rig::*;

const EVENTS: u64 = 50_000;

/// The CPUs in a status from `/proc`.
fn cpus_in(status: &str) -> Vec<usize> {
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t")).unwrap();
    let ranges = list.split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
    ranges.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
}

pub(crate) fn own_cpus() -> Vec<usize> {
    cpus_in(&fs::read_to_string("/proc/thread-self/status").unwrap())
}

#[test]
fn a_replay_over_tls_goes_on_while_the_pinned_thread_hangs() {
    isolated(|| {
        run("keygen keys", 0);
        let (cpus, client) = (own_cpus(), "--tls-dir keys/client");
        let options = "--dir state --ring-size 256KiB --tls-dir keys/server --metrics 127.0.0.1:9000";
        let mut publisher = publisher(&format!("{options} --core {}", cpus[0]));
        let mut follower = reader(&format!("{client} --transport tcp"));
        // Long topics, so that the replay is far more than the sockets and the pipe can hold.
        let prefix = format!("\"topic\":\"{}/", "X".repeat(200));
        let lines = (1..=EVENTS).map(|number| event(number).replace("\"topic\":\"", &prefix) + "\n");
        publisher.write(lines.collect::<String>().as_bytes()).unwrap();
        publisher.close_input();
        follower.await_exit(0);

        let spare = if cpus.len() > 1 { &cpus[1..] } else { &cpus };
        let (pinned, others): (Vec<_>, Vec<_>) =
            publisher.all_threads().into_iter().partition(|status| status.starts_with("Name:\ttickcast\n"));
        assert!(pinned.len() == 1 && cpus_in(&pinned[0]) == cpus[..1] && others.len() > 15, "{pinned:?}");
        others.iter().for_each(|status| assert_eq!(cpus_in(status), spare, "{status}"));

        let mut replay = Process::start_blocked(&format!("replay {GAPFILL} {client}"));
        replay.await_output();
        publisher.hang_main_thread(true);
        replay.unblock();
        let contents = |lines: &[Line]| messages(lines).map(|line| line.content().to_owned()).collect::<Vec<_>>();
        let replayed = contents(replay.await_exit(0));
        assert!(replayed.len() as u64 == EVENTS && replayed == contents(follower.lines()));
        publisher.hang_main_thread(false);
        publisher.stop(0);
    });
}

#[test]
fn a_publisher_that_has_only_its_pinned_cpu_still_replays() {
    isolated(|| {
        let cpu = own_cpus()[0];
        // The publisher inherits this thread's CPUs, as it would those of `taskset`.
        let start = move || {
            tickcast_host::pin_to_core(cpu).unwrap();
            let mut publisher = publisher(&format!("--dir state --ring-size 256KiB --core {cpu}"));
            publisher.publish(1..=5000);
            publisher.close_input();
            assert_exact(reader("--transport tcp").await_exit(0), 1..=5000);
            assert_exact(run(&format!("replay {GAPFILL}"), 0).lines(), 1..=5000);
            publisher.all_threads().iter().for_each(|status| assert_eq!(cpus_in(status), [cpu]));
            publisher.stop(0);
        };
        std::thread::spawn(start).join().unwrap();
    });
}
