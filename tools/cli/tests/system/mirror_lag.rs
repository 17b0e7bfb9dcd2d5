//! A mirror that is behind, since its link to the origin is slow.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::doctor::assert_verdicts;
use crate::mirror_rings::{MIRROR, mirror, remote_publisher};
use crate::network::{drop_packets, publish_until_live};
use crate::rig::*;

const BACKLOG: u64 = 30_000;
/// Each test is a process of its own.
static IS_SLOW: AtomicBool = AtomicBool::new(false);

fn mirror_on_a_link() -> Process {
    let link = relay("127.0.0.1:7720", GAPFILL, |mut client, mut server| {
        pass_on(&client, &server);
        thread::spawn(move || {
            let mut bytes = [0; 512];
            while let Ok(length @ 1..) = server.read(&mut bytes)
                && client.write_all(&bytes[..length]).is_ok()
            {
                thread::sleep(Duration::from_millis(if IS_SLOW.load(Relaxed) { 25 } else { 0 }));
            }
        });
    });
    mirror(&format!("--gapfill {link}"))
}

/// The notices, in order. No message may pass for live between `stale` and `live`.
fn notices(subscriber: &mut Process) -> Vec<&'static str> {
    let mut notices = Vec::new();
    for line in subscriber.lines() {
        assert!(notices.last() != Some(&"stale") || !line.is_message() || line.field("via").is_some(), "{line:?}");
        notices.extend(["stale", "live", "caught_up", "lost"].into_iter().filter(|kind| line.is(kind)));
    }
    notices
}

#[test]
fn subscribers_are_stale_until_their_mirror_has_caught_up_unless_they_have_the_origin() {
    isolated(|| {
        let mut publisher = remote_publisher("");
        publisher.publish(1..=BACKLOG);
        Process::start("subscribe --from earliest").await_event(BACKLOG);
        IS_SLOW.store(true, Relaxed);
        let _copy = mirror_on_a_link();
        let start = |options: &str| Process::start(&format!("subscribe --until-end --gapfill {MIRROR} {options}"));
        let mut alone = ["tcp", "shm", "tcp --from snapshot"].map(|how| start(&format!("--transport {how}")));
        for subscriber in &mut alone {
            subscriber.await_log("a mirror that is behind");
            subscriber.await_that("gets the past", |it| messages(it.lines()).next().is_some());
            assert_eq!(notices(subscriber), ["stale"]);
            assert!(subscriber.lines().iter().find(|it| it.field("via") != Some("snapshot")).unwrap().is("stale"));
        }
        assert_verdicts(&[(&format!("--transport tcp --gapfill {MIRROR}"), 1, "a mirror that is behind")]);
        // Each prefers one of the two at random.
        let mut both = [(); 4].map(|()| start(&format!("--transport tcp --gapfill {GAPFILL}")));
        let last = both.iter_mut().fold(BACKLOG, |last, it| publish_until_live(&mut publisher, it, last));
        assert!(both.iter_mut().all(|it| messages(it.lines()).all(|line| line.event() > BACKLOG)));
        assert!(alone.iter_mut().all(|it| notices(it) == ["stale"]));

        IS_SLOW.store(false, Relaxed);
        let last = alone.iter_mut().fold(last, |last, it| publish_until_live(&mut publisher, it, last));
        publisher.close_input();
        for subscriber in &mut alone {
            let lines = subscriber.await_exit(0);
            let stream: Vec<_> = lines.iter().filter(|it| it.field("via") != Some("snapshot")).cloned().collect();
            let first = messages(&stream).next().unwrap().event();
            assert_exact(&stream, first..=last);
            let current = lines.iter().position(|line| line.is("live") || line.is("caught_up")).unwrap();
            assert!(first < BACKLOG && messages(&lines[current..]).all(|line| line.event() > BACKLOG));
            assert!(count(lines, "live") > 0);
        }
        assert_eq!(count(alone[2].lines(), "caught_up"), 1);
    });
}

#[test]
#[ignore = "needs nft"]
fn a_mirror_with_no_multicast_is_current_until_it_falls_behind() {
    isolated(|| {
        drop_packets("prerouting", "ip daddr 239.0.0.0/8");
        let (mut publisher, _copy) = (remote_publisher(""), mirror_on_a_link());
        let mut subscriber = reader(&format!("--transport tcp --gapfill {MIRROR}"));
        let first = publish_until_live(&mut publisher, &mut subscriber, 0);
        IS_SLOW.store(true, Relaxed);
        publisher.publish(first + 1..=first + BACKLOG);
        subscriber.await_log("a mirror that is behind");
        subscriber.await_that("calls the feed stale", |it| notices(it).last() == Some(&"stale"));
        IS_SLOW.store(false, Relaxed);
        let last = publish_until_live(&mut publisher, &mut subscriber, first + BACKLOG);
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=last);
    });
}
