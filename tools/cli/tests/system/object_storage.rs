//! Offloading by real processes: to a directory, to an S3 that never answers, and to a real one that dies.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::rig::s3::{self, KEY, Relay, SECRET, Seaweed};
use crate::rig::*;

const SMALL: &str = "--segment-size 64KiB --retain-size 64KiB";

/// The files under `folder`, at any depth, with this extension.
fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_wanted = |path: &PathBuf| path.extension().is_some_and(|found| found == extension);
    let mut found: Vec<_> =
        paths.flat_map(|path| if is_wanted(&path) { vec![path] } else { files(path, extension) }).collect();
    found.sort();
    found
}

fn await_eviction(folder: &str) {
    eventually("segments leave the disk", || {
        files(folder, "offloaded").len() > 3 && files(folder, "segment").len() <= 2
    });
}

fn await_end() {
    let is_end = |index: &PathBuf| index.to_string_lossy().contains("-end-");
    eventually("the end is offloaded", || files("cold", "index").iter().any(is_end));
}

fn offload(events: std::ops::RangeInclusive<u64>, folder: &str) {
    let mut publisher = Process::start(&format!("publish - --linger 0s --dir {folder} --object-store cold {SMALL}"));
    publisher.publish(events);
    publisher.close_input();
    publisher.await_exit(0);
}

fn on_s3(arguments: &str, status: i32) -> Process {
    let mut process = s3::client(SECRET, arguments);
    process.await_exit(status);
    process
}

#[test]
fn a_day_is_whole_in_the_store_and_every_reader_finds_it_there() {
    isolated(|| {
        offload(1..=6000, "state");
        assert_eq!(files("state", "segment").len(), 1);
        let windows = |source| run(&format!("analyze --window tumbling:1s --replay {source}"), 0).lines().len();
        for source in ["state", "cold"] {
            assert_exact(run(&format!("replay {source}"), 0).lines(), 1..=6000);
            run(&format!("verify {source}"), 0);
        }
        assert!(windows("cold") > 0 && windows("cold") == windows("state"));
        for wrong in ["gapfill --dir state", "publish --synthetic --dir state --object-store other"] {
            run(wrong, 1).assert_said(&["offloaded to /", "cold"]);
        }
        run("publish --synthetic --dir state --object-store cold --no-gapfill", 2);
        run("gapfill --dir state --object-store gs://bucket", 2).assert_said(&["s3://BUCKET/PREFIX"]);

        let mut server = Process::start(&format!("gapfill --dir state --object-store cold {SMALL}"));
        server.await_log("listens on");
        assert_exact(reader("").await_exit(0), 1..=6000);
        assert_exact(run(&format!("subscribe --from {} --count 10", time(700)), 0).lines(), 700..=709);
        server.stop(0);

        let session = fs::read_dir("cold").unwrap().next().unwrap().unwrap().file_name().into_string().unwrap();
        offload(1..=10, "second");
        run("replay cold", 1).assert_said(&["2 sessions", &session]);
        let lost = files(format!("cold/{session}"), "segment").remove(1);
        fs::remove_file(&lost).unwrap();
        let mut replay = run(&format!("replay cold/{session}"), 3);
        assert!(assert_accounted(replay.lines(), 1..=6000) > 0);
        replay.assert_said(&[lost.to_str().unwrap(), "missing"]);
    });
}

#[test]
fn a_subscriber_waits_out_an_outage_and_loses_nothing() {
    isolated(|| {
        offload(1..=6000, "state");
        fs::rename("cold", "unmounted").unwrap();
        let mut server = Process::start(&format!("gapfill --dir state --object-store cold {SMALL}"));
        server.await_log("listens on");
        let mut subscriber = reader("--give-up 60s");
        server.await_log("is it mounted?");
        assert_exact(run("subscribe --from 5999 --count 2", 0).lines(), 5999..=6000);
        fs::rename("unmounted", "cold").unwrap();
        assert_exact(subscriber.await_exit(0), 1..=6000);
    });
}

#[test]
fn an_archiver_killed_again_and_again_leaves_the_store_whole() {
    isolated(|| {
        let (mut random, mut publisher) = (seeded(), publisher("--dir state --no-gapfill"));
        let start = || Process::start(&format!("gapfill --dir state --object-store cold {SMALL}"));
        for round in 0..8 {
            publisher.publish(round * 2500 + 1..=round * 2500 + 2500);
            let (before, mut server) = (files("cold", "segment").len(), start());
            while files("cold", "segment").len() == before {
                assert!(server.is_running());
                std::thread::sleep(std::time::Duration::from_micros(random.u64(200..3000)));
            }
            server.kill();
        }
        let mut server = start();
        publisher.close_input();
        await_end();
        await_eviction("state");
        publisher.stop(0);
        server.stop(0);
        for source in ["state", "cold"] {
            assert_exact(run(&format!("replay {source}"), 0).lines(), 1..=20_000);
        }
    });
}

#[test]
fn a_disk_that_filled_during_an_outage_is_freed_when_the_store_returns() {
    isolated(|| {
        mount_tmpfs("disk", "512k");
        fs::write("cold", "not a folder").unwrap();
        let mut publisher = publisher(&format!("--dir disk/state --object-store cold {SMALL}"));
        publisher.publish(1..=10_000);
        publisher.await_log("cannot offload");
        publisher.await_log("No space");
        fs::remove_file("cold").unwrap();
        publisher.close_input();
        await_end();
        publisher.stop(0);
        assert_exact(run("replay cold", 0).lines(), 1..=10_000);
    });
}

#[test]
fn a_mirror_shares_the_store_and_sets_aside_a_tail_that_has_left_its_disk() {
    isolated(|| {
        let mut server = Process::start("gapfill --dir state --object-store cold --segment-size 100KiB");
        let mut origin = publisher("--dir state --no-gapfill");
        let mut mirror =
            Process::start(&format!("gapfill --mirror --dir copy --listen 127.0.0.1:7712 --object-store cold {SMALL}"));
        for last in (500..=7000).step_by(500) {
            origin.publish(last - 499..=last);
            reader(&format!("--transport tcp --gapfill 127.0.0.1:7712 --give-up 1h --count {last}")).await_exit(0);
            if last == 2500 {
                server.stop(0);
            }
        }
        await_eviction("copy");
        origin.kill();
        fs::read_dir("/dev/shm").unwrap().for_each(|ring| fs::remove_file(ring.unwrap().path()).unwrap());

        let mut origin = publisher("--dir state --object-store cold");
        origin.publish(9001..=9100);
        origin.close_input();
        mirror.await_log("from number 2501 on");
        assert_exact(reader("--gapfill 127.0.0.1:7712").await_exit(3), (1..=2500).chain(9001..=9100));
        let side = fs::read_dir("copy/set-aside").unwrap().next().unwrap().unwrap().path();
        assert!(!files(&side, "offloaded").is_empty());
        assert_exact(run(&format!("replay {}", side.display()), 0).lines(), 2501..=7000);
        await_end();
        let mut replay = run("replay cold", 3);
        let published = messages(replay.lines()).count() as u64 - 100;
        assert!(published > 2500);
        assert_exact(replay.lines(), (1..=published).chain(9001..=9100));
    });
}

#[test]
fn a_store_that_never_answers_holds_up_neither_the_feed_nor_a_signal() {
    isolated(|| {
        let silent = TcpListener::bind(s3::ADDRESS).unwrap();
        let arguments =
            format!("publish - --linger forever --ring-size 64KiB --dir state --object-store s3://feeds/a {SMALL}");
        let mut publisher = s3::client(SECRET, &arguments);
        publisher.publish(1..=3000);
        let _asked = silent.accept().unwrap();
        publisher.publish(3001..=6000);
        publisher.close_input();
        assert_exact(reader("").await_exit(0), 1..=6000);
        // An upload may take two minutes, which is more than the rig waits for an exit.
        publisher.stop(0);
        publisher.assert_said(&["s3://feeds/a may lack the end"]);
        assert_exact(run("replay state", 0).lines(), 1..=6000);

        let mut replay = s3::client(SECRET, "replay s3://feeds/a");
        replay.await_exit(1);
        replay.assert_said(&["cannot list s3://feeds/a"]);
    });
}

#[test]
#[ignore = "needs SeaweedFS"]
fn an_s3_server_killed_in_mid_upload_only_delays_offloading() {
    isolated(|| {
        // The first segment takes two parts, and the relay stops within its upload.
        let (server, relay) = (Seaweed::start(), Relay::allowing(5 << 20));
        let archive = "--dir state --object-store s3://feeds/quotes --segment-size 9MiB";
        // Long topics, since the time goes by the message.
        let rows = format!("trade,A/{},{},1,1\n", "B".repeat(241), time(1)).repeat(34_000);
        fs::write("large.csv", format!("kind,topic,time,price,size\n{rows}")).unwrap();
        let mut publisher = s3::client(SECRET, &format!("publish large.csv --linger forever {archive}"));
        eventually("an upload is half way", || relay.is_holding());
        publisher.await_log("published 34000");
        drop(server);
        relay.allow(u64::MAX);
        publisher.await_log("cannot offload to s3://feeds/quotes");
        assert!(publisher.log().contains(".segment: ") && files("state", "offloaded").is_empty());
        let verified =
            |source: &str| on_s3(&format!("verify {source} --json"), 0).lines()[0].field("digest").map(String::from);
        let digest = verified("state");
        on_s3("replay s3://feeds/quotes", 1).assert_said(&["cannot list"]);

        let _server = Seaweed::start();
        publisher.await_log("has resumed");
        eventually("all is offloaded", || files("state", "offloaded").len() == files("state", "segment").len());
        publisher.stop(0);
        let mut gapfill = s3::client(SECRET, &format!("gapfill {archive} --retain-size 1MiB"));
        eventually("segments leave the disk", || files("state", "segment").len() == 1);
        assert!(digest.is_some() && files("state", "offloaded").len() > 1);
        for source in ["state", GAPFILL, "s3://feeds/quotes"] {
            assert_eq!(verified(source), digest, "{source}");
        }
        gapfill.stop(0);

        on_s3("replay s3://feeds/other", 1).assert_said(&["there is no feed"]);
        let mut stranger = s3::client("wrong-secret", "replay s3://feeds/quotes");
        stranger.await_exit(1);
        stranger.assert_said(&["403", "SignatureDoesNotMatch"]);
        let said = [publisher, gapfill, stranger].map(|process| process.log()).concat();
        assert!(!said.contains("-secret") && !said.contains(KEY), "{said}");
    });
}
