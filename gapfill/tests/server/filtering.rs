//! A connection with patterns: only what matches, and an account of all the rest.

use std::ops::Range;

use tickcast_gapfill::internal::ConnectionId;
use tickcast_wire::internal::control::{Refusal, Reply, Request};
use tickcast_wire::internal::{Frame, FrameKind};
use tickcast_wire::{Seq, Session};

use crate::rig::Received::{self, Data, End, Excerpt, Heartbeat};
use crate::rig::{Client, Site, Source, ZERO, done, missing, range, snapshot_of};
use crate::world::World;

/// Topics go round: `EQ/A` at multiples of 3, then `EQ/B`, then `FX/C`.
fn patterns(revision: u32, wanted: bool, patterns: &[&str]) -> Request {
    Request::Patterns { id: 9, revision, wanted, patterns: patterns.iter().map(|&text| text.into()).collect() }
}

fn connect(world: &mut World, wanted: &[&str]) -> ConnectionId {
    let connection = world.connect();
    assert_eq!(world.ask(connection, &patterns(1, true, wanted)), []);
    connection
}

fn follow(world: &mut World, wanted: &[&str]) -> ConnectionId {
    let follower = connect(world, wanted);
    let request = Request::Follow { id: 5, session: Session(1), channel: ZERO, from: None };
    assert_eq!(world.ask(follower, &request), [Heartbeat(world.source.next().0)]);
    follower
}

fn skipped(range: Range<u64>) -> Received {
    Excerpt(range.clone(), range.end..range.end, 1)
}

#[test]
fn a_range_has_each_run_of_matches_and_accounts_for_just_what_was_asked() {
    let mut world = World::new();
    let client = connect(&mut world, &["EQ/"]);
    let runs = [Excerpt(7..7, 7..8, 1), Excerpt(8..9, 9..11, 1), Excerpt(11..12, 12..14, 1)];
    assert_eq!(world.ask(client, &range(1, Session(1), 7..15)), [&runs[..], &[skipped(14..15), done(1, 15)]].concat());
    assert_eq!(world.server.stats().counters.filtered, 3);
}

#[test]
fn frames_pass_untouched_if_all_matches_or_the_patterns_are_incomplete() {
    let mut world = World::new();
    for (revision, wanted) in [(1, &["EQ/", "FX/"][..]), (1, &[">", "X"]), (0, &["X"])] {
        let client = world.connect();
        world.send(client, &patterns(revision, true, wanted));
        assert_eq!(world.ask(client, &range(1, Session(1), 1..101)), [Data(1..101), done(1, 101)]);
    }
}

#[test]
fn a_full_frame_that_has_no_room_for_a_count_follows_one() {
    let mut world = World::new();
    let follower = follow(&mut world, &["EQ/A"]);
    world.source.publish_on("FX/C", 1, 0);
    world.source.publish_on("EQ/A", 9, (Frame::MAX_BYTES - 32) / 9 - 20);
    assert_eq!(world.receive(follower), [skipped(101..102), Data(102..111)]);
}

#[test]
fn a_hole_is_never_counted_as_left_out() {
    let mut world = World::new();
    let next_era = Seq::first_of_era(1).0;
    world.source.start_at(Seq(next_era));
    world.source.publish(1, 5);
    let client = connect(&mut world, &["X"]);
    let expected = [skipped(1..101), missing(1, 101..next_era), skipped(next_era..next_era + 5), done(1, next_era + 5)];
    assert_eq!(world.ask(client, &range(1, Session(1), 1..u64::MAX)), expected);
}

#[test]
fn a_follower_gets_a_match_at_once_and_marks_at_a_bounded_rate() {
    let mut world = World::new();
    let follower = follow(&mut world, &["EQ/A"]);
    world.source.publish(1, 4);
    world.source.ring.pulse();
    assert_eq!(world.receive(follower), [Excerpt(101..102, 102..103, 1)]);
    world.pass(150);
    assert_eq!(world.receive(follower), []);
    world.pass(50);
    assert_eq!(world.receive(follower), [skipped(103..105)]);
    world.pass(2000);
    assert_eq!(world.receive(follower), [], "a hung publisher is silent");
    world.source.ring.pulse();
    assert_eq!(world.receive(follower), [Heartbeat(105)]);
    world.source.publish(1, 2);
    world.source.mark(FrameKind::End);
    assert_eq!(world.receive(follower), [Excerpt(105..105, 105..106, 1), skipped(106..107), End(107)]);
}

#[test]
fn a_follower_hears_of_its_progress_long_before_a_publisher_would_wait_for_it() {
    let mut world = World::new();
    let follower = follow(&mut world, &["X"]);
    world.source.publish(15, 100);
    assert!(matches!(&world.receive(follower)[..], [Excerpt(left_out, ..)] if left_out.end > 1200));
}

#[test]
fn a_count_keeps_the_revision_that_it_was_made_under() {
    let mut world = World::new();
    let follower = follow(&mut world, &["X"]);
    world.source.publish(1, 3);
    assert_eq!(world.receive(follower), []);
    assert_eq!(world.ask(follower, &patterns(2, true, &["EQ/A"])), [skipped(101..104)]);
    world.source.publish(1, 2);
    assert_eq!(world.receive(follower), [Excerpt(104..105, 105..106, 2)]);
    world.send(follower, &patterns(2, false, &["EQ/A"]));
    world.source.publish(1, 30);
    assert_eq!(world.ask(follower, &Request::Unfollow { id: 6, channel: ZERO }), [done(6, 106)]);
    world.source.mark(FrameKind::End);
    assert_eq!(world.receive(follower), []);
}

#[test]
fn after_a_refusal_everything_is_sent() {
    let mut world = World::new();
    let client = connect(&mut world, &["X"]);
    let refused = world.ask(client, &patterns(2, true, &["A//B"]));
    assert!(matches!(refused[0].refusal(), (9, Refusal::BadRequest, why) if why.contains("empty level")));
    assert_eq!(world.ask(client, &patterns(3, true, &["Y"])), []);
    assert_eq!(world.ask(client, &range(1, Session(1), 1..11)), [Data(1..11), done(1, 11)]);
    assert_eq!(world.server.stats().counters.unfiltered, 1);
}

#[test]
fn a_turn_ends_though_nothing_matches() {
    let mut world = World::new();
    world.source = Source::in_memory(1, 16 << 20);
    world.source.publish(1000, 100);
    world.show();
    let client = connect(&mut world, &["X"]);
    (0..500).for_each(|id| world.send(client, &range(id, Session(1), 1..4000)));
    world.server.take_turn(client, 32 << 10);
    let filtered = world.server.stats().counters.filtered;
    assert!((1..2000).contains(&filtered), "{filtered} messages in one turn");
}

#[test]
fn the_archive_and_snapshots_are_filtered_too() {
    let mut site = Site::new();
    let mut source = site.publisher();
    let service = site.serve();
    source.publish(500, 21);
    let mut client = Client::connect(service.local_addr());
    client.send(&patterns(1, true, &["*/B"]));
    assert!(messages_of(client.range(source.session(), 1..10_501)).into_iter().eq((1..10_501).step_by(3)));
    assert!(service.stats().counters.archive_bytes > 0);

    client.send(&snapshot_of(2, source.session(), ""));
    assert_eq!(client.answer(), [Data(10_498..10_499), done(2, 10_501)]);
}

/// The messages of an answer that accounts for every sequence number, wherever its counts were cut.
fn messages_of(answer: Vec<Received>) -> Vec<u64> {
    let (mut next, mut messages) = (1, Vec::new());
    for received in answer {
        match received {
            Excerpt(left_out, run, 1) => {
                assert_eq!(std::mem::replace(&mut next, run.end), left_out.start);
                messages.extend(run);
            }
            other => assert_eq!(other, Received::Reply(Reply::Done { id: 1, channel: ZERO, next: Seq(next) })),
        }
    }
    messages
}
