//! What an operator is told of a server's subscribers and rings.

use tickcast_gapfill::internal::BlockingClient;
use tickcast_wire::internal::control::{Losses, Report, Request};
use tickcast_wire::{Channel, Seq};

use crate::rig::*;

fn report(client: u64, position: u64) -> Request {
    let (positions, losses) = (vec![(Channel(0), Seq(position))], Losses { gaps: client, ..Losses::default() });
    Request::Status {
        id: 1,
        report: Some(Report { client, satisfied: false, positions, name: "株".repeat(300), losses }),
    }
}

#[test]
fn every_subscriber_is_listed_once_however_many_pages_that_takes() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(1, 50);
    let service = source.server().spawn();
    let names: Vec<u64> = (0..120).chain([u64::MAX]).collect();
    let connect = |&name: &u64| {
        let mut client = Client::connect(service.local_addr());
        client.ask(&report(name, 41));
        client
    };
    let _connections: Vec<_> = names.iter().chain(&names[..3]).map(connect).collect();

    let mut inspector = BlockingClient::connect(&tickcast_wire::Feed::default(), service.local_addr()).unwrap();
    let listed = inspector.subscribers().unwrap();
    assert_eq!(listed.iter().map(|it| it.client).collect::<Vec<_>>(), names);
    assert!(listed.iter().all(|it| (it.lag, it.losses.gaps, &*it.name) == (10, it.client, &*"株".repeat(21))));
    assert_eq!(service.stats().subscribers.len(), names.len());
    assert_eq!(inspector.overview().unwrap().connections, 125);
}

#[test]
fn requests_are_counted_over_all_of_a_subscribers_connections() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(1, 50);
    let service = source.server().spawn();
    let mut inspector = BlockingClient::connect(&tickcast_wire::Feed::default(), service.local_addr()).unwrap();
    let session = inspector.feed().unwrap().unwrap().session;
    let _connections = [7, 7, 8].map(|name| {
        let mut client = Client::connect(service.local_addr());
        client.ask(&report(name, 51));
        client.ask(&Request::Range {
            id: 2,
            session,
            channel: Channel(0),
            range: Seq(5)..Seq(6),
            hears_multicast: false,
        });
        client
    });
    inspector.try_repair(session, Channel(0), Seq(50)).unwrap();
    assert!(inspector.try_repair(session, Channel(9), Seq(50)).unwrap_err().to_string().contains("no channel 9"));
    assert_eq!(inspector.subscribers().unwrap().iter().map(|it| it.requests).collect::<Vec<_>>(), [2, 1]);

    let before = inspector.overview().unwrap().rings[0];
    source.publish(1, 5);
    let after = inspector.overview().unwrap().rings[0];
    assert!(after.used_bytes > before.used_bytes && after.activity != before.activity && after.span_ns > 0);
}
