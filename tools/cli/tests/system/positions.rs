//! A file on several channels, through every way of losing its publisher: the archive has each event once.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::metrics::sample;
use crate::network::drop_packets;
use crate::rig::*;

const EVENTS: u64 = 20_000;
const PUBLISH: &str = "publish day --feed feed.toml --ring-size 4MiB --linger 1s";

/// The same, for a publisher that must still be there after the file's end.
fn staying() -> String {
    PUBLISH.replace("1s", "forever")
}

fn write_inputs() {
    fs::write("feed.toml", THREE_CHANNELS).unwrap();
    fs::write("day", (1..=EVENTS).map(|number| event(number) + "\n").collect::<String>()).unwrap();
}

fn watcher(options: &str) -> Process {
    let mut watcher = Process::start(&format!("subscribe --feed feed.toml --give-up 1h {options}"));
    watcher.await_open();
    watcher
}

/// Waits until it is this many events further than it has been.
#[track_caller]
pub(crate) fn await_more(watcher: &mut Process, events: u64) {
    let seen = messages(watcher.lines()).map(Line::event).max().unwrap_or(0);
    watcher.await_event(seen + events);
}

#[track_caller]
fn assert_each_once(lines: &[Line]) {
    assert_eq!((count(lines, "lost"), count(lines, "source_gap")), (0, 0));
    for (channel, prefix) in [(0, "EQ/US/NYSE/"), (2, "EQ/US/IEX/")] {
        let lines: Vec<_> = messages(lines).filter(|it| it.number("channel") == channel).cloned().collect();
        assert_exact(&lines, (1..=EVENTS).filter(|&number| topic(number).starts_with(prefix)));
    }
}

fn entries(path: impl Into<PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(path.into()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn kills_while_the_archiver_is_stopped_dead_or_absent() {
    isolated(|| {
        write_inputs();
        let (mut watcher, mut random) = (watcher(""), seeded());
        let start_archiver = || Process::start("gapfill --feed feed.toml --dir state --segment-size 64KiB");
        let mut archiver = None;
        for round in 1..=6 {
            let options = "--dir state --no-gapfill --rate 1500 --metrics 127.0.0.1:9001";
            let mut publisher = Process::start(&format!("{PUBLISH} {options}"));
            match round % 3 {
                1 => drop(archiver.take().map(|mut it: Process| it.kill().len())),
                2 => archiver.insert(start_archiver()).await_log("listens on"),
                _ => archiver.as_mut().unwrap().pause(),
            }
            publisher.await_log(if round == 1 { "publishing session" } else { "in the log already" });
            // Not by the watcher, which stops at a gap while no server answers.
            let events = f64::from(random.u32(300..600));
            eventually("it has published more", || sample(9001, "publisher_published_total") > Some(events));
            publisher.kill();
        }
        archiver.unwrap().kill();
        let last = run(&format!("{PUBLISH} --dir state"), 0);
        assert!(!last.log().contains(&format!("published {EVENTS}")) && !last.log().contains("published 0"));
        assert_each_once(run("replay state", 0).lines());
        run("verify state", 0);
        watcher.stop(0);
        assert_eq!((watcher.counter("foreign"), watcher.counter("corrupt")), (0, 0));
    });
}

#[test]
fn power_losses_that_tear_each_channel_elsewhere_and_a_restored_backup() {
    isolated(|| {
        write_inputs();
        let mut random = seeded();
        for round in 1..=5 {
            let mut publisher = Process::start(&format!("{PUBLISH} --dir state --rate 5000"));
            let length =
                |folder: &PathBuf| entries(folder).iter().flat_map(fs::metadata).map(|it| it.len()).sum::<u64>();
            publisher.await_log("publishing session");
            let folders = entries("state/archive");
            let before = length(&folders[2]);
            eventually("more is archived", || length(&folders[2]) > before + 60_000);
            publisher.kill();
            entries("/dev/shm").into_iter().for_each(|ring| fs::remove_file(ring).unwrap());
            for folder in folders {
                let last = entries(folder).into_iter().rfind(|path| path.extension().is_some_and(|it| it == "segment"));
                let file = File::options().write(true).open(last.unwrap()).unwrap();
                file.set_len(file.metadata().unwrap().len().saturating_sub(random.u64(1..30_000))).unwrap();
            }
            match round {
                2 => drop(tool("cp -r state backup")),
                4 => fs::remove_dir_all("state").and_then(|()| fs::rename("backup", "state")).unwrap(),
                _ => {}
            }
        }
        run(&format!("{PUBLISH} --dir state"), 0).assert_said(&["in the log already"]);
        let mut replay = run("replay state", 3);
        assert!(count(replay.lines(), "break") >= 6);
        assert_each_once(replay.lines());
    });
}

#[test]
fn positions_outlast_offloading_and_need_no_object() {
    isolated(|| {
        write_inputs();
        let command = format!("{PUBLISH} --dir state --object-store cold --retain-size 256KiB");
        run(&format!("{command} --count 15000"), 0);
        let first = entries("state/archive")[0].join("00000000000000000001.segment");
        let mut server =
            Process::start("gapfill --feed feed.toml --dir state --object-store cold --retain-size 256KiB");
        server.await_log("listens on");
        eventually("the start has left the disk", || !first.exists());
        server.stop(0);
        let session = entries("cold").into_iter().find(|path| path.is_dir()).unwrap();
        tool(&format!("mv {} away", session.display()));
        run(&command, 0).assert_said(&["published 5000 events"]);
        tool(&format!("cp -r away/. {}", session.display()));
        assert_each_once(run("replay state", 0).lines());
    });
}

#[test]
fn a_standby_on_the_same_directory() {
    isolated(|| {
        write_inputs();
        let mut subscriber = reader("--feed feed.toml --give-up 1h");
        let start = |rate| Process::start(&format!("{} --dir state --standby --rate {rate}", staying()));
        let mut publisher = start(1000);
        // Only the last is fast, so that none gets to the end before it is killed.
        for rate in [1000, 1000, 20_000] {
            publisher.await_log("publishing session");
            let mut standby = start(rate);
            standby.await_log("standing by");
            await_more(&mut subscriber, 500);
            std::mem::replace(&mut publisher, standby).kill();
        }
        assert_each_once(subscriber.await_exit(0));
        publisher.stop(0);
        assert_each_once(run("replay state", 0).lines());
    });
}

#[test]
#[ignore = "needs etcd and nft"]
fn standbys_on_other_hosts_that_lose_multicast_and_their_leaders_server() {
    isolated(|| {
        write_inputs();
        let etcd = Cluster::start(1);
        let candidate = |command: &str, name: &str, port: u16| {
            let options = format!("--dir {name} --gapfill 127.0.0.1:{port} --standby --etcd {}", etcd.urls());
            let mut process = Process::start(&format!("{command} --rate 1500 {options}"));
            process.await_log("listens on");
            process
        };
        let lose = || drop_packets("input", "udp dport 7701 numgen random mod 10 == 0");
        let mut watcher = watcher("--transport tcp --gapfill 127.0.0.1:7702 --gapfill 127.0.0.1:7712");
        let mut a = candidate(PUBLISH, "a", 7702);
        a.await_log("publishing session");
        lose();
        let mut b = candidate(&staying(), "b", 7712);
        b.await_log("leads in era 0");
        await_more(&mut watcher, 1000);

        // From here `b` hears multicast with gaps that nobody repairs, so `a` has a tail to set aside.
        drop_packets("input", "tcp dport 7702");
        drop_packets("input", "ip daddr 239.255.77.1 numgen random mod 2 == 0 counter");
        eventually("b has missed many", || {
            let rules = tool("nft list table inet faults");
            rules.split_once("packets ").unwrap().1.split(' ').next().unwrap().parse::<u64>().unwrap() >= 100
        });
        a.kill();
        b.await_log("in the log already");
        tool("nft flush ruleset");
        lose();
        let mut a = candidate(PUBLISH, "a", 7702);
        a.await_log("set aside");
        watcher.await_event(15_000);
        b.kill();
        a.await_exit(0);
        a.assert_said(&["in the log already"]);
        assert_each_once(run("replay a", 3).lines());
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_standby_that_started_after_retention_knows_a_finished_file() {
    isolated(|| {
        write_inputs();
        let etcd = Cluster::start(1);
        let options = format!("--standby --etcd {} --retain-size 512KiB", etcd.urls());
        let command = staying().replace("4MiB", "256KiB");
        let mut a = Process::start(&format!("{command} --dir a --gapfill 127.0.0.1:7702 {options}"));
        a.await_log(&format!("published {EVENTS}"));
        let has_first = |folder: &PathBuf| folder.join("00000000000000000001.segment").exists();
        eventually("the start has expired", || !has_first(&entries("a/archive")[0]));
        let mut b = Process::start(&format!("{command} --dir b --gapfill 127.0.0.1:7712 {options}"));
        b.await_log("leads in era 0");
        eventually("b has the end", || {
            let mut verify = Process::start("verify b --json");
            verify.await_status();
            verify.lines().first().is_some_and(|line| line.0.matches(r#""ended":true"#).count() == 3)
        });
        a.kill();
        b.await_log("published 0 events");
    });
}

#[test]
fn a_key_and_the_smallest_mtu_carry_positions_to_a_mirror_and_to_every_transport() {
    isolated(|| {
        write_inputs();
        run("keygen keys", 0);
        fs::write("feed.toml", format!("mtu = 576\n{THREE_CHANNELS}")).unwrap();
        let feed = "--feed feed.toml --key-file keys/feed.key";
        let readers = ["multicast", "tcp", "shm"].map(|it| reader(&format!("{feed} --transport {it}")));
        let mut mirror = Process::start(&format!("gapfill --mirror --dir m --listen 127.0.0.1:7722 {feed}"));
        mirror.await_log("listens on");
        let mut publisher = Process::start(&format!("publish day {feed} --dir state --rate 20000 --linger forever"));
        let verified = |name| {
            let mut verify = Process::start(&format!("verify {name} --json"));
            if verify.await_status().success() { verify.lines()[0].0.clone() } else { String::new() }
        };
        for mut reader in readers {
            assert_each_once(reader.await_exit(0));
            assert_eq!((reader.counter("foreign"), reader.counter("corrupt")), (0, 0));
            let digest = format!("\"digest\":{}", reader.stats()["digest"]);
            eventually("both archives have it all", || ["state", "m"].iter().all(|it| verified(*it).contains(&digest)));
        }
        publisher.stop(0);
        mirror.stop(0);
    });
}
