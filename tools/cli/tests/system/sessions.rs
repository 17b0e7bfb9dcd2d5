//! Sessions that end badly or come back, as a subscriber sees them.

use crate::rig::*;

/// Publishes these events, and stops once the subscriber has had its end mark.
fn publish_run(options: &str, events: std::ops::RangeInclusive<u64>, subscriber: &mut Process) {
    let (mut publisher, ends) = (publisher(options), count(subscriber.lines(), "end"));
    publisher.publish(events);
    publisher.close_input();
    subscriber.await_that("has the end", |it| count(it.lines(), "end") > ends);
    publisher.stop(0);
}

#[test]
fn a_run_without_the_directory_does_not_make_a_subscriber_deaf() {
    isolated(|| {
        for transport in ["multicast", "shm", "tcp"] {
            let mut subscriber = Process::start(&format!("subscribe --from earliest --transport {transport}"));
            publish_run(&format!("--dir {transport}"), 1..=100, &mut subscriber);
            publish_run("", 101..=105, &mut subscriber);
            publish_run(&format!("--dir {transport}"), 106..=300, &mut subscriber);
            assert_exact(subscriber.stop(0), 1..=300);
            assert_eq!(count(subscriber.lines(), "session"), 2);
        }
    });
}

#[test]
fn a_session_that_is_left_before_its_end_is_a_break() {
    isolated(|| {
        let (mut first, mut subscriber) = (publisher(""), reader(""));
        first.publish(1..=100);
        subscriber.await_event(100);
        first.kill();
        let mut second = publisher("");
        second.publish(101..=110);
        second.close_input();
        let lines = subscriber.await_exit(3);
        assert_exact(lines, 1..=110);
        let at = lines.iter().position(|line| line.is("break")).unwrap();
        assert!(lines[at].number("after") == 100 && lines[at + 1].is("session"));
    });
}

#[test]
fn waiting_for_the_end_of_a_feed_that_has_gone_stops_with_a_break() {
    isolated(|| {
        let mut publisher = publisher("");
        let mut subscribers = ["", "--slow conflate", "--transport tcp", "--transport shm"]
            .map(|options| reader(&format!("--give-up 1s {options}")));
        publisher.publish(1..=100);
        subscribers.iter_mut().for_each(|subscriber| subscriber.await_event(100));
        publisher.kill();
        for subscriber in &mut subscribers {
            let last = subscriber.await_exit(3).last().unwrap();
            assert!(last.is("break") && last.number("after") == 100, "{last:?}");
        }
    });
}

#[test]
fn a_signal_before_the_end_or_the_count_is_no_success() {
    isolated(|| {
        let mut publisher = publisher("");
        publisher.publish(1..=10);
        for (options, status) in [("--until-end", 1), ("--count 11", 1), ("--until-end --group desk", 0), ("", 0)] {
            let mut subscriber = Process::start(&format!("subscribe --from earliest {options}"));
            subscriber.await_event(10);
            assert_exact(subscriber.stop(status), 1..=10);
        }
    });
}
