//! `--transport shm` on a mirror's host. The publisher has a ring folder of its own, as it would on another host.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::doctor::assert_verdicts;
use crate::metrics::sample;
use crate::network::{drop_packets, publish_until_live};
use crate::rig::*;

pub(crate) const MIRROR: &str = "127.0.0.1:7712";

pub(crate) fn remote_publisher(options: &str) -> Process {
    fs::create_dir_all("far").unwrap();
    let ring = if options.contains("--ring-size") { "" } else { "--ring-size 4MiB" };
    let arguments = format!("publish - --linger forever {ring} {options}");
    let mut publisher = Process::start_with_only(&[("TICKCAST_RING_DIR", "far")], &arguments);
    publisher.await_log("publishing session");
    publisher
}

pub(crate) fn mirror(options: &str) -> Process {
    let place = if options.contains("--dir") { String::new() } else { format!("--dir copy --listen {MIRROR}") };
    let mut mirror = Process::start(&format!("gapfill --mirror {place} {options}"));
    mirror.await_log("listens on");
    mirror
}

/// Subscribers that repair from the mirror, from the origin, and from both.
fn subscribers(options: &str) -> [Process; 3] {
    [MIRROR, GAPFILL, &format!("{GAPFILL} --gapfill {MIRROR}")].map(|servers| {
        Process::start(&format!("subscribe --transport shm --from earliest --gapfill {servers} {options}"))
    })
}

/// Returns the last event, which each of them has had, as each has had one from a ring.
fn publish_until_all_are_live(publisher: &mut Process, subscribers: &mut [Process], last: u64) -> u64 {
    let last = subscribers.iter_mut().fold(last, |last, subscriber| publish_until_live(publisher, subscriber, last));
    subscribers.iter_mut().for_each(|subscriber| subscriber.await_event(last));
    last
}

fn await_stale(subscribers: &mut [Process]) {
    let is_stale = |it: &mut Process| {
        it.lines().iter().rfind(|line| line.is("stale") || line.is("live")).is_some_and(|line| line.is("stale"))
    };
    subscribers.iter_mut().for_each(|subscriber| subscriber.await_that("calls the feed stale", is_stale));
}

/// A running mirror may rename or remove one meanwhile.
fn rings() -> Vec<fs::Metadata> {
    fs::read_dir("/dev/shm").unwrap().filter_map(|entry| entry.unwrap().metadata().ok()).collect()
}

#[test]
#[ignore = "needs nft"]
fn what_the_mirror_repairs_reaches_its_subscribers_through_the_ring() {
    isolated(|| {
        let (mut publisher, _copy) =
            (remote_publisher("--no-echo --no-udp-offload"), mirror("--metrics 127.0.0.1:9001"));
        let mut subscribers = subscribers("--until-end");
        let first = publish_until_all_are_live(&mut publisher, &mut subscribers, 0);
        drop_packets("prerouting", "ip daddr 239.0.0.0/8 numgen inc mod 10 < 2");
        publisher.publish(first + 1..=first + 5000);
        publisher.close_input();
        for subscriber in &mut subscribers {
            assert_exact(subscriber.await_exit(0), 1..=first + 5000);
            // A fifth of them did not come by multicast.
            assert!(subscriber.counter("repaired") < first + 500, "{}", subscriber.stats());
        }
        eventually("the mirror shows its loss", || sample(9001, "subscriber_gaps_total") > Some(5.0));
    });
}

#[test]
fn a_dead_mirror_or_publisher_is_stale_and_subscribers_outlive_both() {
    isolated(|| {
        let (mut subscribers, mut copy) = (subscribers("--until-end --give-up 1h"), mirror(""));
        let mut publisher = remote_publisher("--dir state");
        let last = publish_until_all_are_live(&mut publisher, &mut subscribers, 0);

        copy.kill();
        publisher.publish(last + 1..=last + 500);
        await_stale(&mut subscribers);
        subscribers[1].await_event(last + 500);
        assert_verdicts(&[("--transport shm", 1, "the mirror on this host is stopped")]);
        let mut copy = mirror("");
        let last = publish_until_all_are_live(&mut publisher, &mut subscribers, last + 500);
        assert_eq!(rings().len(), 1, "the dead mirror's ring is removed");
        assert_verdicts(&[
            ("--transport shm", 0, "a mirror's ring"),
            (&format!("--transport shm --gapfill {MIRROR}"), 0, "a mirror's ring"),
        ]);

        // Without its ring, the next publisher starts an era.
        publisher.kill();
        fs::remove_dir_all("far").unwrap();
        await_stale(&mut subscribers);
        let mut publisher = remote_publisher("--dir state");
        let last = publish_until_all_are_live(&mut publisher, &mut subscribers, last);
        publisher.close_input();
        for subscriber in &mut subscribers {
            let lines = subscriber.await_exit(3);
            assert_exact(lines, 1..=last);
            assert_eq!((count(lines, "break"), count(lines, "conflict")), (1, 0));
            assert!(count(lines, "live") >= 2 && lines.last().unwrap().is("end"));
        }
        copy.stop(0);
        assert!(rings().is_empty());
        let _publisher = remote_publisher("--gapfill 127.0.0.1:7703");
        assert_verdicts(&[("--transport shm --gapfill 127.0.0.1:7703", 1, "gapfill --mirror")]);
    });
}

#[test]
fn the_past_that_a_mirror_fetches_is_not_live_and_its_holes_are_lost() {
    isolated(|| {
        let (mut publisher, mut copy) = (remote_publisher("--ring-size 64KiB"), mirror(""));
        let mut subscriber = reader(&format!("--transport shm --gapfill {MIRROR} --give-up 1h"));
        let first = publish_until_live(&mut publisher, &mut subscriber, 0);
        let mut witness = Process::start("subscribe --from earliest");
        subscriber.await_event(first);
        witness.await_event(first);
        copy.stop(0);
        publisher.publish(first + 1..=first + 5000);
        witness.await_event(first + 5000);
        let _copy = mirror("");
        let last = publish_until_live(&mut publisher, &mut subscriber, first + 5000);
        publisher.close_input();
        let lines = subscriber.await_exit(3);
        assert!((1..5000).contains(&assert_accounted(lines, 1..=last)));
        let mut fetched = messages(lines).filter(|line| (first + 1..=first + 5000).contains(&line.event()));
        assert!(fetched.all(|line| line.field("via").is_some()));
    });
}

#[test]
fn subscribers_follow_a_mirror_into_a_new_session() {
    isolated(|| {
        let (mut subscribers, _copy, mut publisher) = (subscribers(""), mirror(""), remote_publisher(""));
        let last = publish_until_all_are_live(&mut publisher, &mut subscribers, 0);
        publisher.close_input();
        subscribers.iter_mut().for_each(|subscriber| subscriber.await_kind("end"));
        publisher.stop(0);
        let last = publish_until_all_are_live(&mut remote_publisher(""), &mut subscribers, last);
        for subscriber in &mut subscribers {
            assert_exact(subscriber.lines(), 1..=last);
            assert_eq!(count(subscriber.lines(), "session"), 1);
        }
        assert_eq!(rings().len(), 1);
    });
}

#[test]
fn a_member_moves_between_two_mirrors_whose_rings_are_private() {
    isolated(|| {
        fs::write("feed.key", "5a".repeat(32)).unwrap();
        let (mut publisher, mut one) = (remote_publisher("--key-file feed.key"), mirror("--key-file feed.key"));
        let mut member = reader("--transport shm --key-file feed.key --group risk");
        let last = publish_until_live(&mut publisher, &mut member, 0);
        let _other = mirror("--key-file feed.key --dir other --listen 127.0.0.1:7713");
        eventually("both have a ring", || rings().len() == 2);
        assert!(rings().iter().all(|ring| ring.mode() & 0o007 == 0));
        one.pause();
        let last = publish_until_live(&mut publisher, &mut member, last);
        publisher.close_input();
        assert_exact(member.await_exit(0), 1..=last);
    });
}

#[test]
fn a_ring_that_is_deleted_is_made_again_and_its_sleepers_are_woken() {
    isolated(|| {
        let (mut publisher, mut copy) = (remote_publisher(""), mirror("--metrics 127.0.0.1:9001"));
        let mut subscribers = subscribers("--until-end");
        let last = publish_until_all_are_live(&mut publisher, &mut subscribers, 0);
        fs::read_dir("/dev/shm").unwrap().for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
        publisher.publish(last + 1..=last + 500);
        copy.await_log("ring was deleted");
        let last = publish_until_all_are_live(&mut publisher, &mut subscribers, last + 500);
        eventually("it wakes them", || sample(9001, "mirror_wake_calls_total") > Some(0.0));
        publisher.close_input();
        subscribers.iter_mut().for_each(|subscriber| assert_exact(subscriber.await_exit(0), 1..=last));
        copy.stop(0);
    });
}

#[test]
#[ignore = "needs setpriv"]
fn a_reader_that_may_not_open_the_ring_is_told_so() {
    isolated(|| {
        let _publisher = publisher("");
        let ring = fs::read_dir("/dev/shm").unwrap().next().unwrap().unwrap().path();
        fs::set_permissions(ring, fs::Permissions::from_mode(0o000)).unwrap();
        let mut reader =
            Process::start_through("setpriv --inh-caps=-all --bounding-set=-all", "subscribe --transport shm");
        reader.await_log("Permission denied");
        reader.assert_said(&["in the group of its ring"]);
    });
}

#[test]
fn a_pinned_mirror_keeps_its_other_threads_off_its_core() {
    isolated(|| {
        let cpus = tickcast_host::allowed_cpus();
        let core = format!("Cpus_allowed_list:\t{}\n", cpus[0]);
        let (copy, mut publisher) = (mirror(&format!("--core {}", cpus[0])), remote_publisher(""));
        publish_until_live(&mut publisher, &mut reader("--transport shm"), 0);
        assert!(copy.threads("tickcast")[0].contains(&core));
        assert!(cpus.len() == 1 || !copy.threads("gapfill")[0].contains(&core));
        run("gapfill --dir state --wait spin", 2).assert_said(&["--mirror"]);
    });
}

#[test]
fn a_mirror_with_no_room_in_shared_memory_says_so_and_still_serves() {
    isolated(|| {
        resize_tmpfs("/dev/shm", "64k");
        let (mut publisher, mut copy) = (remote_publisher(""), mirror(""));
        publisher.publish(1..=100);
        publisher.close_input();
        copy.await_log("--transport shm cannot read from this mirror");
        copy.assert_said(&["/dev/shm has no room for 256 KiB for each channel; free or enlarge it"]);
        assert_exact(reader(&format!("--transport tcp --gapfill {MIRROR}")).await_exit(0), 1..=100);
        assert!(rings().is_empty());
    });
}
