//! Slow readers and group members behind a queue, against a real station.

mod common;

use std::time::{Duration, Instant};

use tickcast_station::Station;
use tickcast_subscriber::{Error, Group, Receiver, Slow, Transport};
use tickcast_wire::internal::control::Mode;
use tickcast_wire::{Body, Event, Notice, Quote, Timestamp};

const PATIENCE: Duration = Duration::from_secs(20);
const EVENTS: u64 = 10_000;
/// Topic lengths and queue sizes: the queue fills first, or the pool of buffers for long messages does.
const SHAPES: [(usize, usize); 2] = [(1, 16), (100, 65_536)];

fn is_kept(seq: u64) -> bool {
    seq.is_multiple_of(100) || seq > EVENTS - 7
}

/// Quotes on seven topics, but for a payload at every hundredth number.
fn fill(mut station: Station, topic_bytes: usize) -> Station {
    for seq in 1..=EVENTS {
        let body = if seq.is_multiple_of(100) { Body::Opaque(b"payload") } else { Quote::new().into() };
        station.publish(&format!("{:0topic_bytes$}", seq % 7), Timestamp(seq), body).unwrap();
    }
    station.end();
    station
}

fn until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// For each shape, a receiver whose application has taken nothing until `overran`.
fn stalled(slow: Slow, overran: impl Fn(&Receiver) -> bool, check: impl Fn(Receiver)) {
    for (topic_bytes, queue) in SHAPES {
        let station = fill(common::station(None), topic_bytes);
        let receiver = common::subscriber(&station, Transport::Tcp).until_end(true).hand_off(slow, queue).unwrap();
        until(|| overran(&receiver));
        check(receiver);
    }
}

/// Takes up to `count` messages. Gives each number, in the order told, and whether it came or was named as lost.
fn take(receiver: &mut Receiver, count: u64) -> Vec<(u64, bool)> {
    let mut told = Vec::new();
    while (told.len() as u64) < count {
        match receiver.next_timeout(PATIENCE).unwrap() {
            Some(Event::Message(message)) => {
                assert_eq!(message.time().0, message.seq().0);
                told.push((message.seq().0, true));
            }
            Some(Event::Notice(Notice::Lost { first, last, .. })) => {
                told.extend((first.0..=last.0).map(|seq| (seq, false)))
            }
            Some(_) => {}
            None => break,
        }
    }
    told
}

fn all(numbers: std::ops::RangeInclusive<u64>) -> Vec<(u64, bool)> {
    numbers.map(|seq| (seq, true)).collect()
}

#[test]
fn catching_up_loses_nothing() {
    let overran = |receiver: &Receiver| [16, 8192].map(|full| receiver.monitor().queued() / full).contains(&1);
    stalled(Slow::CatchUp, overran, |mut receiver| {
        assert_eq!(take(&mut receiver, u64::MAX), all(1..=EVENTS));
        assert!(receiver.is_finished() && receiver.session().is_some());
    });
}

#[test]
fn conflation_keeps_the_newest_quotes_and_all_else() {
    stalled(
        Slow::Conflate,
        |receiver| receiver.stats().conflated > 0,
        |mut receiver| {
            let told = take(&mut receiver, u64::MAX);
            assert!(told.is_sorted_by(|a, b| a.0 < b.0) && told.iter().all(|(_, came)| *came));
            assert!((1..=EVENTS).filter(|&seq| is_kept(seq)).all(|seq| told.contains(&(seq, true))));
            assert_eq!(told.len() as u64 + receiver.stats().conflated, EVENTS);
        },
    );
}

#[test]
fn dropping_names_exactly_what_it_drops() {
    stalled(
        Slow::Drop,
        |receiver| receiver.stats().dropped > 0,
        |mut receiver| {
            let told = take(&mut receiver, u64::MAX);
            assert!(told.iter().map(|(seq, _)| *seq).eq(1..=EVENTS));
            assert_eq!(told.iter().filter(|(_, came)| !came).count() as u64, receiver.stats().dropped);
        },
    );
}

#[test]
fn failing_gives_the_queue_and_then_the_error() {
    stalled(
        Slow::Fail,
        |receiver| receiver.monitor().has_failed(),
        |mut receiver| {
            assert_eq!(take(&mut receiver, 8), all(1..=8));
            while receiver.monitor().queued() > 0 {
                receiver.try_next().unwrap();
            }
            assert!(matches!(receiver.next_timeout(PATIENCE), Err(Error::TooSlow(_))) && !receiver.is_finished());
        },
    );
}

#[test]
fn a_successor_starts_after_what_was_taken_not_what_was_queued() {
    let directory = tempfile::tempdir().unwrap();
    let station = fill(common::station(Some(directory.path())), 1);
    let member = || {
        let group = Group::new("desk".parse().unwrap(), Mode::Failover).manual_commit();
        common::subscriber(&station, Transport::Tcp).group(group).hand_off(Slow::CatchUp, 1024).unwrap()
    };
    let mut first = member();
    assert_eq!(take(&mut first, 500), all(1..=500));
    until(|| first.monitor().queued() > 100);
    first.commit_and_wait(PATIENCE).unwrap();
    let mut second = member();
    drop(first);
    assert_eq!(take(&mut second, EVENTS - 500), all(501..=EVENTS));
    drop(second);
    station.close().unwrap();
}

#[test]
fn a_hand_over_behind_the_queue_repeats_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let mut station = common::station(Some(directory.path()));
    let member = |station: &Station| {
        let group = Group::new("desk".parse().unwrap(), Mode::Shared);
        common::subscriber(station, Transport::Tcp).group(group).hand_off(Slow::CatchUp, 64).unwrap()
    };
    let (mut members, mut taken, mut published) = (vec![member(&station)], [Vec::new(), Vec::new()], 0);
    until(|| {
        if taken[1].len() < 100 {
            (0..50).for_each(|_| published = station.publish("A", Timestamp(1), Quote::new()).unwrap().0);
            station.flush();
        }
        if members.len() == 1 && taken[0].len() >= 100 {
            members.push(member(&station));
        }
        for (member, taken) in members.iter_mut().zip(&mut taken) {
            while let Some(event) = member.try_next().unwrap() {
                if let Event::Message(message) = event {
                    taken.push(message.seq().0);
                }
            }
        }
        taken[1].len() >= 100 && (taken[0].len() + taken[1].len()) as u64 >= published
    });
    let mut taken = taken.concat();
    taken.sort_unstable();
    assert!(taken.into_iter().eq(1..=published));
    drop(members);
    station.finish(tickcast_station::Linger::For(Duration::ZERO)).unwrap();
}
