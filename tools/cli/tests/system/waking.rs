//! Readers of a ring sleep until it changes, and cost its writer nothing while they spin.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use tickcast_subscriber::{Subscriber, Transport};
use tickcast_wire::{Event, Feed};

use crate::metrics::sample;
use crate::mirror_rings::{MIRROR, mirror, remote_publisher};
use crate::network::publish_until_live;
use crate::rig::*;

/// How often a second the threads of this name go to sleep. Their timers alone make that 40 to 60.
fn sleeps_a_second(process: &Process, thread: &str, mut meanwhile: impl FnMut()) -> f64 {
    let count = || -> u64 {
        let statuses = process.threads(thread).concat();
        let counts = statuses.lines().filter_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        counts.map(|count| count.trim().parse::<u64>().unwrap()).sum()
    };
    let (began, before) = (Instant::now(), count());
    while began.elapsed() < Duration::from_millis(300) {
        meanwhile();
        std::thread::sleep(Duration::from_millis(1));
    }
    (count() - before) as f64 / began.elapsed().as_secs_f64()
}

/// The thread hardly wakes on a quiet feed. So when it wakes often on a busy
/// one, it is the messages that wake it. A busy machine only makes this take more tries.
fn assert_is_woken(publisher: &mut Process, sleeper: &Process, thread: &str, last: &mut u64) {
    eventually("it hardly wakes", || (1.0..100.0).contains(&sleeps_a_second(sleeper, thread, || ())));
    let mut publish = || {
        *last += 1;
        publisher.publish([*last]);
    };
    eventually("messages wake it", || sleeps_a_second(sleeper, thread, &mut publish) > 200.0);
}

#[test]
fn a_subscriber_and_a_server_sleep_until_the_publisher_wakes_them() {
    isolated(|| {
        let (server, mut subscribers) = (gapfill(), ["--transport shm", "--transport tcp"].map(reader));
        let mut last = 0;
        // The second publisher goes on in the ring of the first.
        for is_last in [false, true] {
            let mut publisher = publisher("--dir state --no-gapfill");
            for subscriber in &mut subscribers {
                last = publish_until_live(&mut publisher, subscriber, last);
            }
            assert_is_woken(&mut publisher, &subscribers[0], "tickcast", &mut last);
            assert_is_woken(&mut publisher, &server, "tickcast", &mut last);
            subscribers[0].await_event(last);
            if is_last {
                publisher.close_input();
                subscribers.iter_mut().for_each(|subscriber| assert_exact(subscriber.await_exit(0), 1..=last));
            }
        }
    });
}

#[test]
fn a_mirror_wakes_its_subscribers_and_its_server() {
    isolated(|| {
        let (mut publisher, copy) = (remote_publisher(""), mirror(""));
        let mut subscribers = ["shm", "tcp"].map(|it| reader(&format!("--transport {it} --gapfill {MIRROR}")));
        let mut last = 0;
        for subscriber in &mut subscribers {
            last = publish_until_live(&mut publisher, subscriber, last);
        }
        assert_is_woken(&mut publisher, &subscribers[0], "tickcast", &mut last);
        assert_is_woken(&mut publisher, &copy, "gapfill", &mut last);
    });
}

#[test]
fn the_descriptor_of_a_ring_becomes_readable_for_a_message() {
    isolated(|| {
        let mut publisher = publisher("--metrics 127.0.0.1:9001");
        let mut subscriber = Subscriber::builder(Feed::default()).transport(Transport::SharedMemory).open().unwrap();
        let drain = |subscriber: &mut Subscriber| {
            std::iter::from_fn(|| Some(matches!(subscriber.try_next().unwrap()?, Event::Message(_))))
                .filter(|it| *it)
                .count()
        };
        eventually("the publisher wakes it", || drain(&mut subscriber) == 0 && wake_calls() > 0);
        for number in 1..=50 {
            publisher.publish([number]);
            while drain(&mut subscriber) == 0 {
                assert!(wait_readable(subscriber.as_raw_fd(), PATIENCE));
            }
        }
    });
}

fn wake_calls() -> u64 {
    sample(9001, "publisher_wake_calls_total").unwrap() as u64
}

#[test]
fn a_publisher_makes_no_wake_call_for_readers_that_spin_are_stopped_or_are_gone() {
    isolated(|| {
        let (mut publisher, mut spinner) =
            (publisher("--metrics 127.0.0.1:9001"), reader("--transport shm --wait spin"));
        let mut last = publish_until_live(&mut publisher, &mut spinner, 0);
        let mut calls_for_a_message = || {
            let before = wake_calls();
            last += 1;
            publisher.publish([last]);
            eventually("it is counted", || sample(9001, "publisher_published_total") == Some(last as f64));
            wake_calls() - before
        };
        assert_eq!(([(); 3].map(|()| calls_for_a_message()), wake_calls()), ([0; 3], 0));
        drop(spinner);
        let mut sleeper = reader("--transport shm");
        eventually("it wakes the sleeper", || calls_for_a_message() > 0);
        sleeper.pause();
        eventually("the lease has run out", || calls_for_a_message() == 0);
        sleeper.resume();
        eventually("it wakes the sleeper again", || calls_for_a_message() > 0);
        sleeper.kill();
        eventually("the lease is gone", || calls_for_a_message() == 0);
    });
}

#[test]
fn a_subscriber_that_can_have_no_inotify_instance_says_so_and_still_receives() {
    isolated(|| {
        // The limit is that of the test's own user namespace.
        std::fs::write("/proc/sys/user/max_inotify_instances", "0").unwrap();
        let (mut publisher, mut subscriber) = (publisher(""), reader("--transport shm"));
        publish_until_live(&mut publisher, &mut subscriber, 0);
        subscriber.assert_said(&["every millisecond", "fs.inotify.max_user_instances"]);
    });
}
