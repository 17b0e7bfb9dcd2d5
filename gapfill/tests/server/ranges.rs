//! Ranges, status, time search and snapshots, over real sockets.

use std::time::Duration;

use tickcast_gapfill::{Server, ServerError, Store};
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Refusal, Reply, Request};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use crate::rig::{Client, Received, Received::Data, Site, Source, ZERO, done, eventually, missing, range, snapshot_of};

#[test]
fn a_range_is_the_data_frames_that_overlap_it_and_no_marks() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(5, 10);
    source.mark(FrameKind::End);
    source.start_at(Seq(51));
    source.publish(5, 10);
    source.mark(FrameKind::End);
    let service = source.server().spawn();
    let (mut client, session) = (Client::connect(service.local_addr()), source.session());
    assert_eq!(client.range(session, 15..16), [Data(11..21), done(1, 16)]);
    assert_eq!(client.range(session, 45..61), [Data(41..61), done(1, 61)]);
    assert_eq!(client.range(session, 0..u64::MAX), [Data(1..101), done(1, 101)]);
    assert_eq!(client.range(session, 500..600), [done(1, 101)]);
    assert_eq!(client.range(session, 7..7), [done(1, 7)]);
    let status = client.status().unwrap();
    assert!(status.origin && status.run_age_ns.is_some() && status.routing_digest == 9);
    let channel = &status.channels[0];
    assert_eq!((channel.available.clone(), channel.run_first, channel.ended), (Seq(1)..Seq(101), Seq(51), true));
    service.finish().unwrap();
}

#[test]
fn what_has_expired_or_was_jumped_is_missing_up_to_the_next_number() {
    let (mut source, era) = (Source::in_memory(1, 64 << 10), Seq::first_of_era(1).0);
    source.publish(300, 10);
    source.start_at(Seq(era));
    let service = source.server().spawn();
    let (mut client, session) = (Client::connect(service.local_addr()), source.session());
    let oldest = source.ring.reader().state().available.start.0;
    assert!(oldest > 1000);
    assert_eq!(client.range(session, 5..9), [missing(1, 5..oldest), done(1, 9)]);
    assert_eq!(client.range(session, 2991..3005), [Data(2991..3001), missing(1, 3001..era), done(1, 3005)]);
    source.publish(1, 10);
    assert_eq!(client.range(session, 4000..era + 1), [missing(1, 4000..era), Data(era..era + 10), done(1, era + 1)]);
    assert_eq!(client.range(session, 2991..3001), [Data(2991..3001), done(1, 3001)]);
}

#[test]
fn bad_requests_are_refused_by_type_and_the_connection_goes_on() {
    let source = Source::in_memory(1, 1 << 20);
    let service = source.server().spawn();
    let (mut client, session) = (Client::connect(service.local_addr()), source.session());
    let (from, to) = (Timestamp(9), Timestamp(3));
    for (request, refusal, word) in [
        (range(4, session, from.0..to.0), Refusal::BadRequest, "reversed"),
        (range(4, Session(2), 1..2), Refusal::WrongSession, "00000001"),
        (Request::Follow { id: 4, session, channel: Channel(200), from: None }, Refusal::BadRequest, "channel 200"),
        (Request::Locate { id: 4, session, channel: ZERO, from, to }, Refusal::BadRequest, "reversed"),
        (Request::Renew { id: 4, generation: 1, working: false }, Refusal::Replaced, "not a member"),
    ] {
        let received = client.ask(&request);
        assert!(
            matches!(received.refusal(), (4, found, why) if found == refusal && why.contains(word)),
            "{received:?}"
        );
    }
    assert!(client.status().is_some());
}

#[test]
fn a_short_repair_is_read_and_answered_in_one_poll() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(100, 1);
    let mut server = source.server();
    let mut client = Client::connect(server.local_addr());
    eventually("it is accepted", || !server.poll(Duration::ZERO).unwrap() && server.stats().clients.len() == 1);
    client.send(&range(1, source.session(), 50..53));
    eventually("it is read", || server.poll(Duration::ZERO).unwrap());
    assert_eq!(client.answer(), [Data(50..53), done(1, 53)]);
    assert!(!server.poll(Duration::ZERO).unwrap(), "nothing is left to do");
}

#[test]
fn a_port_that_is_taken_is_named() {
    let source = Source::in_memory(1, 1 << 20);
    let first = source.server();
    let error = Server::bind(first.local_addr(), Store::of_rings(source.info, vec![])).err().unwrap();
    assert!(matches!(error, ServerError::PortTaken(_)) && error.to_string().contains(&first.local_addr().to_string()));
}

#[test]
fn a_range_is_whole_across_the_archive_and_the_ring_while_the_ring_laps() {
    let mut site = Site::new();
    let service = site.serve();
    let mut client = Client::connect(service.local_addr());
    assert_eq!(client.status(), None);
    assert_eq!(client.ask(&range(1, Session(1), 1..2)).refusal().1, Refusal::Busy);
    let mut source = site.publisher();
    let session = source.session();
    eventually("the publisher is noticed", || client.status().is_some());
    std::thread::scope(|scope| {
        scope.spawn(|| source.publish(3000, 20));
        let mut next = 1;
        while next < 60_001 {
            match &client.range(session, next..u64::MAX)[..] {
                [Data(got), last] if got.start == next && *last == done(1, got.end) => next = got.end,
                other => assert_eq!(other, [done(1, next)]),
            }
        }
    });
    assert_eq!(client.range(session, 1..60_001), [Data(1..60_001), done(1, 60_001)]);
    assert_eq!(client.range(session, 30..45), [Data(21..61), done(1, 45)]);
    let counters = service.stats().counters;
    assert!(counters.archive_bytes > 1 << 20 && counters.ring_bytes > 0 && counters.missing == 0, "{counters:?}");
}

#[test]
fn after_a_lost_ring_the_old_era_is_served_and_the_jump_is_missing() {
    let (mut site, era) = (Site::new(), Seq::first_of_era(1).0);
    let mut source = site.publisher();
    let service = site.serve();
    source.publish(10, 10);
    service.finish().unwrap();
    drop(source);
    site.lose_rings();
    let service = site.serve();
    let mut client = Client::connect(service.local_addr());
    let status = client.status().unwrap();
    assert!(!status.origin && !status.channels[0].ended && status.channels[0].available.end == Seq(101));
    let mut source = site.publisher();
    eventually("the publisher is noticed", || client.status().unwrap().origin);
    assert_eq!(client.range(status.session, 91..200), [Data(91..101), missing(1, 101..era), done(1, 200)]);
    source.publish(1, 10);
    let all = [Data(1..101), missing(1, 101..era), Data(era..era + 10), done(1, era + 10)];
    assert_eq!(client.range(status.session, 1..u64::MAX), all);
}

#[test]
fn ended_is_false_from_the_moment_that_a_new_publisher_has_started() {
    let mut site = Site::new();
    drop(site.publisher());
    let service = site.serve();
    let mut client = Client::connect(service.local_addr());
    for _ in 0..3 {
        let mut source = site.publisher();
        assert!(client.status().is_none_or(|status| status.origin && !status.channels[0].ended));
        source.publish(1, 10);
        source.mark(FrameKind::End);
        drop(source);
        eventually("a clean stop", || client.status().is_some_and(|it| !it.origin && it.channels[0].ended));
    }
}

#[test]
fn times_are_located_and_a_snapshot_has_each_topics_last_value() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(10, 10);
    let service = source.server().spawn();
    let (mut client, session) = (Client::connect(service.local_addr()), source.session());
    let located =
        client.ask(&Request::Locate { id: 2, session, channel: ZERO, from: Timestamp(25), to: Timestamp(40) });
    assert!(
        matches!(located, Received::Reply(Reply::Located { id: 2, range, .. }) if range.start == Seq(25) && range.end > Seq(40))
    );
    client.send(&snapshot_of(3, session, "EQ/"));
    assert_eq!(client.answer(), [Data(99..101), done(3, 101)]);
}
