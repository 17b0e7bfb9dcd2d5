//! Snapshots have each book whole, now and as of any point, or say that they do not.

use std::fs;
use std::sync::Arc;

use tickcast_gapfill::{ArchiveOptions, Replay, ReplayBuilder, Server, Store};
use tickcast_wire::{Body, Clear, Coverage, Event, Notice, Pattern, Quote, Seq, Source, Timestamp, Via};

use crate::depth::{Day, Given, TOPICS, bid, seeded};
use crate::objects::{self, LOCATION};
use crate::rig::{ERA, Scratch, ZERO, small_segments, until};

fn snapshot(store: &Store, prefix: &str) -> Given {
    Given::of(store.view().unwrap().snapshot(ZERO, prefix).unwrap())
}

fn earliest(store: &Store) -> Seq {
    store.view().unwrap().extent(ZERO).unwrap().available.start
}

fn retaining(bytes: u64) -> ArchiveOptions {
    let mut options = small_segments();
    options.retain_bytes = Some(bytes);
    options
}

/// That a replay opens with the snapshot as of `start`, of every topic and of one symbol.
fn check_past(day: &Day, replay: impl Fn() -> ReplayBuilder, start: Seq, earliest: Seq) {
    let given = Given::of_replay(replay().from(start), day.next());
    day.check(&given, &TOPICS);
    let calm = day.calm_before(start, &TOPICS);
    assert!(given.next == calm || calm < earliest, "{} in place of {calm}", given.next);
    let symbol = replay().from(start).patterns([Pattern::new("EQ/*/A").unwrap()]);
    day.check(&Given::of_replay(symbol, day.next()), &["EQ/X/A", "EQ/Y/A"]);
}

#[test]
fn a_snapshot_and_the_rest_of_the_stream_are_the_whole_stream_at_any_cut_with_no_directory() {
    let (scratch, mut day) = (Scratch::new(), Day::new(seeded()));
    let mut publisher = scratch.publisher();
    let store = Store::of_rings(publisher.log.info().clone(), vec![publisher.rings[0].2.reader()]);
    let (store, mut cuts, mut held_back) = (store.with_snapshot_values(100), Vec::new(), 0);
    day.ids = 100;
    for round in 0..400 {
        day.publish(&mut publisher, 1);
        // Some are read only after their books have changed.
        let cut = store.view().unwrap().snapshot(ZERO, "").unwrap();
        assert_eq!(cut.next_seq(), day.calm_before(day.next(), &TOPICS));
        held_back += u32::from(cut.next_seq() < day.next());
        cuts.extend((round % 8 == 0).then_some(cut));
    }
    let given: Vec<_> = cuts.into_iter().map(Given::of).collect();
    given.iter().for_each(|given| day.check(given, &TOPICS));
    day.check(&snapshot(&store, "EQ/X/A"), &TOPICS[..2]);
    assert!(held_back > 20 && given.iter().any(|it| it.messages.len() > 100), "books are not last values");
}

#[test]
fn snapshots_of_the_present_and_the_past_are_right_through_restarts_and_retention() {
    let (scratch, mut day) = (Scratch::new(), Day::new(seeded()));
    let (mut publisher, mut first) = (scratch.publisher(), Seq::FIRST);
    for _ in 0..6 {
        let store = scratch.store(retaining(200 << 10));
        for _ in 0..2 {
            day.publish(&mut publisher, 120);
            day.check(&snapshot(&store, ""), &TOPICS);
        }
        assert!(store.finish());
        first = earliest(&store);
        let service = Server::bind(([127, 0, 0, 1], 0).into(), store).unwrap().spawn();
        let anywhere = Seq(day.random.u64(first.0..day.next().0));
        for start in [first, anywhere, day.next()] {
            check_past(&day, || Replay::of_directory(scratch.path()), start, first);
            check_past(&day, || Replay::of_server(service.local_addr().to_string()), start, first);
        }
    }
    assert!(first > Seq(3000) && scratch.files("checkpoint").iter().map(|it| it.0).eq([first.0]));
}

#[test]
fn a_backtest_starts_at_a_time_and_reads_from_the_nearest_checkpoint() {
    let (scratch, mut day) = (Scratch::new(), Day::new(seeded()));
    let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
    day.publish(&mut publisher, 2600);
    day.settle(&mut publisher);
    until("a checkpoint", || !scratch.files("checkpoint").is_empty());
    publisher.end();
    assert!(store.finish());
    let (noon, replay) = (Seq(day.next().0 - 100), || Replay::of_directory(scratch.path()));
    assert!(scratch.files("checkpoint")[0].0 < noon.0);
    fs::remove_file(&scratch.files("segment")[1].1).unwrap();
    let given = Given::of_replay(replay().from(Timestamp(10 * noon.0 - 5)), day.next());
    day.check(&given, &TOPICS);
    assert_eq!(given.next, day.calm_before(noon, &TOPICS));
    assert_eq!(replay().from(noon).snapshot(true).open().unwrap().coverage(ZERO), Coverage::Whole);
    assert_eq!(replay().from(noon).open().unwrap().coverage(ZERO), Coverage::Late);
    day.check(&Given::of_replay(replay().from(Timestamp(u64::MAX - 1)), day.next()), &TOPICS);

    // With no checkpoint it does meet the segment that is gone.
    scratch.files("checkpoint").iter().for_each(|(_, path)| fs::remove_file(path).unwrap());
    assert_eq!(Given::of_replay(replay().from(noon), day.next()).holes.len(), 1);
}

#[test]
fn the_past_comes_from_an_object_store_with_or_without_the_directory() {
    let (scratch, mut day, memory) = (Scratch::new(), Day::new(seeded()), Arc::default());
    let options = objects::offloading(&memory);
    let (mut publisher, store) = (scratch.publisher(), scratch.store(options.clone()));
    day.publish(&mut publisher, 3000);
    publisher.end();
    assert!(store.finish() && options.object_store.unwrap().finish(|| false));
    let replays: [&dyn Fn() -> ReplayBuilder; 2] =
        [&|| objects::replay(scratch.path(), &memory), &|| objects::replay(LOCATION, &memory)];
    replays.iter().for_each(|replay| check_past(&day, replay, Seq(2000), Seq::FIRST));
    assert_eq!(memory.names(".checkpoint").len(), 1);
    let first_segment = memory.names(".segment").remove(0);
    memory.objects().remove(&first_segment);
    replays.iter().for_each(|replay| check_past(&day, replay, Seq(day.next().0 - 100), Seq::FIRST));
}

#[test]
fn a_book_that_spans_a_break_is_not_whole_even_once_the_break_is_forgotten() {
    let (scratch, mut day) = (Scratch::new(), Day::new(seeded()));
    let (mut publisher, store) = (scratch.publisher(), scratch.store(retaining(200 << 10)));
    day.send(&mut publisher, &[("OLD", Clear::new().into()), ("OLD", bid(1, 5).into()), ("CLEARED", bid(2, 5).into())]);
    drop((store, publisher));
    scratch.lose_rings();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(retaining(200 << 10)));
    let (clear, order) = (Clear::new().into(), |id| Body::from(bid(id, 5)));
    day.send(&mut publisher, &[("OLD", order(3)), ("CLEARED", clear), ("CLEARED", order(4)), ("NEW", order(5))]);
    assert_eq!(snapshot(&store, "").holes, [Seq(4)..Seq(ERA + 1)]);
    for _ in 0..2 {
        let before = earliest(&store).max(Seq(ERA + 9));
        publisher.publish(5000);
        until("retention", || earliest(&store) > before);
    }
    day.send(&mut publisher, &[("LATER", order(6))]);
    let end = publisher.rings[0].1.next_seq();
    let check = |given: Given| {
        let books = ["OLD", "CLEARED", "NEW", "LATER"].map(|topic| given.book(topic));
        assert_eq!((books, given.holes), (["partial", "clear 4", "partial", "partial"].map(String::from), vec![]));
    };
    check(snapshot(&store, ""));
    drop(store);
    let replay = || Replay::of_directory(scratch.path()).from(end);
    check(Given::of_replay(replay(), end));
    assert_eq!(replay().snapshot(true).open().unwrap().coverage(ZERO), Coverage::Cleared);
    let store = scratch.store(retaining(200 << 10));
    check(snapshot(&store, ""));
    day.send(&mut publisher, &[("OLD", clear), ("OLD", order(7))]);
    assert_eq!(snapshot(&store, "").book("OLD"), "clear 7");
}

#[test]
fn an_event_that_never_ends_holds_back_neither_snapshots_nor_retention_and_is_never_half_given() {
    let (scratch, mut day) = (Scratch::new(), Day::new(seeded()));
    let (mut publisher, store) = (scratch.publisher(), scratch.store(retaining(200 << 10)));
    day.send(
        &mut publisher,
        &[("A", bid(1, 5).into()), ("B", bid(2, 5).into()), ("A", bid(1, 0).with_last(false).into())],
    );
    let given = snapshot(&store, "");
    assert_eq!((given.book("A"), given.next), ("1".into(), Seq(3)));
    publisher.publish(5000);
    until("retention", || earliest(&store) > Seq(3));
    drop(store);
    let store = scratch.store(retaining(200 << 10));
    let given = snapshot(&store, "");
    assert_eq!((given.book("A"), given.book("B"), given.next), ("partial".into(), "2".into(), Seq(5004)));
    day.send(&mut publisher, &[("A", bid(3, 5).into())]);
    assert_eq!(snapshot(&store, "").book("A"), "3");
}

#[test]
fn every_channels_snapshot_comes_before_any_stream_even_that_of_one_which_has_stopped() {
    let mut scratch = Scratch::new();
    scratch.channels = 2;
    let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
    publisher.publish(1);
    Day::new(seeded()).send(&mut publisher, &[("Q", Quote::new().into()); 3]);
    assert!(store.finish());
    let (mut replay, mut events) = (Replay::of(scratch.path()).from(Seq(4)).snapshot(true).open().unwrap(), Vec::new());
    while let Some(event) = replay.next_event().unwrap() {
        match event {
            Event::Message(it) => events.push(format!(
                "{}/{}{}",
                it.channel(),
                it.seq(),
                ["", "s"][usize::from(it.via() == Via::Snapshot)]
            )),
            Event::Notice(Notice::CaughtUp { channel }) => events.push(format!("{channel} caught up")),
            Event::Notice(other) => panic!("{other:?}"),
        }
    }
    assert_eq!(events, ["0/1s", "0/3s", "0 caught up", "1/1s", "1 caught up", "0/4"]);
}
