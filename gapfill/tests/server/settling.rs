//! When a publisher that has ended may stop lingering.

use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Reply, Report, Request};
use tickcast_wire::{Seq, Session};

use crate::rig::{Client, Received, Source, ZERO, eventually, range};
use crate::world::World;

fn report(satisfied: bool, position: u64) -> Request {
    Request::Status {
        id: 1,
        report: Some(Report { client: 8, satisfied, positions: vec![(ZERO, Seq(position))], ..Report::default() }),
    }
}

#[test]
fn a_subscriber_counts_until_it_is_satisfied_at_the_present_end() {
    let mut world = World::new();
    let [first, second] = [(); 2].map(|()| world.connect());
    world.ask(first, &report(false, 61));
    world.ask(second, &report(false, 61));
    world.pass(2000);
    assert!(!world.server.is_settled());
    assert_eq!(world.server.stats().subscribers[0].lag, 40);
    world.ask(second, &report(true, 101));
    assert!(world.server.is_settled(), "the latest report speaks for both connections");
    world.source.publish(1, 1);
    assert!(!world.server.is_settled());
    world.server.close(first);
    assert!(!world.server.is_settled());
    world.server.close(second);
    assert!(world.server.is_settled());
}

#[test]
fn one_that_was_closed_at_a_deadline_is_awaited_for_thirty_seconds_or_until_it_returns() {
    for returns in [false, true] {
        let mut world = World::new();
        let stopped = world.connect();
        world.send(stopped, &report(false, 1));
        world.pass(10_200);
        assert!(!world.server.is_open(stopped));
        world.server.close(stopped);
        world.pass(29_000);
        assert!(!world.server.is_settled());
        if returns {
            let again = world.connect();
            world.ask(again, &report(false, 1));
            world.server.close(again);
        } else {
            world.pass(1000);
        }
        assert!(world.server.is_settled());
    }
}

#[test]
fn a_client_that_never_reports_counts_while_it_is_answered_and_a_second_more() {
    let mut world = World::new();
    let replay = world.connect();
    world.send(replay, &range(1, Session(1), 1..101));
    world.pass(3000);
    assert!(!world.server.is_settled());
    world.ask(replay, &Request::Follow { id: 2, session: Session(1), channel: ZERO, from: None });
    world.source.mark(FrameKind::End);
    for tenths in 1..=15 {
        world.pass(100);
        world.source.ring.pulse();
        assert_eq!(world.receive(replay).len(), 1);
        assert_eq!(world.server.is_settled(), tenths >= 10, "repeated end marks are not activity");
    }
}

#[test]
fn a_service_answers_as_of_the_moment_that_it_is_asked() {
    let mut source = Source::in_memory(1, 1 << 20);
    let service = source.server().spawn();
    let mut client = Client::connect(service.local_addr());
    client.ask(&report(true, 1));
    eventually("it is settled", || service.is_settled());
    source.publish(1, 5);
    assert!(!service.is_settled());
    let stats = service.stats();
    let only = &stats.clients[0];
    assert_eq!((only.address, only.requests), (client.stream.local_addr().unwrap(), 1));
    assert!(stats.counters.named().any(|counter| counter == ("connections", 1)));
}

#[test]
fn a_subscriber_that_is_waited_for_is_prompted_and_its_report_is_passed_on() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(1, 5);
    let service = source.server().spawn();
    let mut client = Client::connect(service.local_addr());
    client.ask(&report(false, 1));
    assert!(service.demand(&[8]).needs[0].is_behind);
    assert!(matches!(client.receive(), Received::Reply(Reply::Status { id: 0, .. })));
    client.ask(&report(false, 6));
    let demand = service.demand(&[]);
    assert_eq!((&demand.needs[0].positions[..], demand.needs[0].is_behind), (&[(ZERO, Seq(6))][..], false));
}
