//! Following a channel: data as it is logged, and only the marks that the publisher made.

use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Refusal, Request};
use tickcast_wire::{Seq, Session};

use crate::rig::Received::{Data, End, Heartbeat};
use crate::rig::{Client, Site, Source, ZERO, missing, note};
use crate::world::World;

fn follow(session: Session, from: Option<u64>) -> Request {
    Request::Follow { id: 5, session, channel: ZERO, from: from.map(Seq) }
}

#[test]
fn a_follower_gets_a_heartbeat_for_each_pulse_and_none_from_a_silent_publisher() {
    let mut world = World::new();
    let follower = world.connect();
    assert_eq!(world.ask(follower, &follow(Session(1), None)), [Heartbeat(101)]);
    world.pass(2000);
    assert_eq!(world.receive(follower), []);
    world.source.publish(2, 5);
    assert_eq!(world.receive(follower), [Data(101..111)]);
    world.source.ring.pulse();
    assert_eq!(world.receive(follower), [Heartbeat(111)]);
    world.source.mark(FrameKind::End);
    assert_eq!(world.receive(follower), [End(111)]);
    assert_eq!(world.receive(follower), []);
    world.source.ring.pulse();
    assert_eq!(world.receive(follower), [End(111)]);
    world.source.start_at(Seq(111));
    assert_eq!(world.receive(follower), [Heartbeat(111)], "the end is taken back");
}

#[test]
fn an_end_mark_that_was_superseded_is_never_sent() {
    let mut world = World::new();
    world.source.mark(FrameKind::End);
    world.source.start_at(Seq(101));
    let follower = world.connect();
    assert_eq!(world.ask(follower, &follow(Session(1), Some(95))), [Data(91..101)]);
    world.source.mark(FrameKind::End);
    world.source.start_at(Seq(101));
    world.source.publish(1, 10);
    world.source.mark(FrameKind::End);
    assert_eq!(world.receive(follower), [Data(101..111), End(111)]);
}

#[test]
fn a_lapped_follower_is_told_what_it_missed() {
    let mut world = World::new();
    let follower = world.connect();
    world.ask(follower, &follow(Session(1), Some(101)));
    world.source.publish(300, 100);
    let oldest = world.source.ring.reader().state().available.start.0;
    assert_eq!(world.receive(follower), [missing(5, 101..oldest), Data(oldest..30_101)]);
}

#[test]
fn a_new_session_ends_what_is_running() {
    let mut world = World::new();
    let follower = world.connect();
    world.ask(follower, &follow(Session(1), None));
    world.source = Source::in_memory(2, 1 << 20);
    world.show();
    assert!(matches!(&world.receive(follower)[..], [only] if matches!(only.refusal(), (5, Refusal::WrongSession, _))));
    assert_eq!(world.ask(follower, &follow(Session(2), None)), [Heartbeat(1)]);
}

#[test]
fn a_follower_on_a_socket_goes_from_the_archive_to_live_and_on_to_the_next_publisher() {
    let mut site = Site::new();
    let mut source = site.publisher();
    let service = site.serve();
    source.publish(500, 20);
    let (mut client, mut received) = (Client::connect(service.local_addr()), Vec::new());
    client.send(&follow(source.session(), Some(1)));
    for end in [15_001, 20_001] {
        source.publish(250, 20);
        source.mark(FrameKind::End);
        while received.last() != Some(&End(end)) {
            note(&mut received, client.receive());
        }
        drop(source);
        source = site.publisher();
        crate::rig::eventually("it is noticed", || {
            Client::connect(service.local_addr()).status().is_some_and(|it| it.origin)
        });
    }
    received.retain(|received| *received != Heartbeat(15_001));
    assert_eq!(received, [Data(1..15_001), End(15_001), Data(15_001..20_001), End(20_001)]);
    assert!(service.stats().counters.archive_bytes > 0);
}
