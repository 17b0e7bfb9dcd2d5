//! Servers that filter: what crosses the network, and where a pattern that is added begins.

use tickcast_subscriber::internal::Settings;
use tickcast_subscriber::{Order, Start, Transport};
use tickcast_wire::{Channel, Notice, Seq, Session};

use super::{notices, served_by, settled, started};
use crate::ledger::topics_of;
use crate::publisher::Market;
use crate::world::World;
use crate::{MS, SECOND, US, each_seed};

const BUSY: Option<Market> = Some(Market { pause_ns: MS, burst: 20 });
/// A header, a payload of 32 bytes and a topic of 4, padded.
const MESSAGE_BYTES: usize = 56;
/// A second's statuses and marks.
const UPKEEP_BYTES: usize = 600;

fn over_tcp(pattern: &str) -> impl FnOnce(&mut Settings) {
    move |settings| {
        settings.transport = Transport::Tcp;
        settings.patterns = vec![pattern.parse().unwrap()];
    }
}

/// The bytes that subscriber 0 is sent in a second, and the messages that it takes.
fn traffic(world: &mut World) -> (usize, usize) {
    let before = (world.clients[0].tcp_bytes, world.stats(0).delivered);
    world.run(SECOND);
    (world.clients[0].tcp_bytes - before.0, (world.stats(0).delivered - before.1) as usize)
}

#[test]
fn one_topic_costs_less_than_twice_its_bytes_and_comes_no_later() {
    let mut world = settled(0, true, over_tcp("A/07"));
    world.subscribe(over_tcp(">"));
    world.run(100 * MS);
    world.publisher.market = BUSY;
    let (bytes, messages) = traffic(&mut world);
    assert!(messages > 100 && bytes < 2 * MESSAGE_BYTES * messages, "{bytes} bytes for {messages}");
    assert!(world.clients[0].worst_latency_ns <= world.clients[1].worst_latency_ns);
    world.finish();
    let (one, all) = (world.stats(0), world.stats(1));
    assert_eq!((one.delivered + one.skipped, one.filtered, all.skipped), (all.delivered, one.skipped, 0));
    assert_eq!((one.gaps, one.requests, one.lines[0].losses), (0, 0, 0));
}

#[test]
fn a_subscriber_to_which_nothing_comes_is_neither_stale_nor_lagging() {
    let mut world = settled(0, true, over_tcp("A/none"));
    world.publisher.market = BUSY;
    for _ in 0..3 {
        let (bytes, messages) = traffic(&mut world);
        assert!(messages == 0 && bytes < UPKEEP_BYTES, "{bytes}");
        assert!(world.env.servers[0].core.stats().subscribers[0].lag <= 20);
    }
    world.finish();
    assert_eq!(notices(&world, 0), [Notice::End { channel: Channel(0), next: world.publisher.next[0] }]);
}

#[test]
fn removing_a_pattern_stops_its_traffic_and_that_of_a_channel_that_is_left() {
    for removed in [">", "A/>", "B/>"] {
        let mut world = World::new(0, 2, 1, true);
        world.start_log();
        world.subscribe(over_tcp("A/none"));
        world.clients[0].toggle_pattern(removed, world.now_ns);
        world.publisher.market = BUSY;
        assert!(traffic(&mut world).1 > 2000);
        world.clients[0].toggle_pattern(removed, world.now_ns);
        world.run(MS);
        let (bytes, _) = traffic(&mut world);
        assert!(bytes < UPKEEP_BYTES, "{bytes} bytes without {removed}");
        assert_eq!(world.env.servers[0].core.stats().counters.connections, 3, "none was made again");
        world.finish();
    }
}

#[test]
fn what_expired_unread_is_lost_and_never_taken_for_left_out() {
    let mut world = served_by(&[(64 << 10, 0)]);
    world.subscribe(over_tcp("A/none"));
    world.run(100 * MS);
    world.publish_and_run(100, MS);
    world.env.servers[0].silent_until_ns = world.now_ns + 10 * MS;
    world.publish_and_run(5000, SECOND);
    let kept = world.env.servers[0].earliest(Session(1), Channel(0)).unwrap();
    assert_eq!(notices(&world, 0), [Notice::Lost { channel: Channel(0), first: Seq(101), last: kept.previous() }]);
    assert_eq!(world.stats(0).skipped + world.stats(0).lost, 5100);
}

/// The application is in the middle of a replay, or behind the live feed, with much in its queue.
#[test]
fn an_added_pattern_applies_from_the_very_next_event() {
    each_seed(8, |seed| {
        let mut world = started(if seed % 2 == 0 { 6000 } else { 0 });
        world.subscribe(|settings| {
            over_tcp("A/0*")(settings);
            settings.start = Start::Earliest;
        });
        world.clients[0].unchecked = Some(Vec::new());
        world.clients[0].work_ns = 100 * US;
        world.run(10 * MS);
        world.publish_and_run(6000, (5 + 7 * seed) * MS);
        let taken =
            |world: &World| world.clients[0].unchecked.iter().flatten().map(|(seq, _)| *seq).collect::<Vec<_>>();
        let last = *taken(&world).last().unwrap();
        assert!(!world.clients[0].engine.is_drained());
        world.clients[0].toggle_pattern("B/13", world.now_ns);
        world.end_and_run(SECOND);

        let wanted = |seq: Seq| topics_of("A/0*") | if seq > last { topics_of("B/13") } else { 0 };
        let records = world.env.ledger.history(Session(1), Channel(0)).records.iter();
        let expected: Vec<_> = records.filter(|it| wanted(it.seq) >> it.topic & 1 == 1).map(|it| it.seq).collect();
        assert_eq!(taken(&world), expected);
        let end = Notice::End { channel: Channel(0), next: world.publisher.next[0] };
        let caught_up = (seed % 2 == 0).then_some(Notice::CaughtUp { channel: Channel(0) });
        assert_eq!(notices(&world, 0), caught_up.into_iter().chain([end]).collect::<Vec<_>>());
    });
}

#[test]
fn nothing_goes_ahead_of_the_gap_that_an_added_pattern_opens() {
    each_seed(8, |seed| {
        let mut world = settled(seed, true, |settings| {
            over_tcp("A/>")(settings);
            settings.order = Order::Topic;
        });
        world.env.network.delay_ns = 3 * MS;
        world.publisher.market = Some(Market { pause_ns: 100 * US, burst: 2 });
        world.run(50 * MS);
        // Each addition opens a gap for a round trip, which messages could overtake, and the next comes before it has closed.
        for pattern in ["B/13", "C/1*", "B/0*", "C/03", "B/17"] {
            world.clients[0].toggle_pattern(pattern, world.now_ns);
            world.run((7 + seed % 4) * MS);
        }
        world.finish();
        assert!(world.stats(0).requests >= 5 && world.clients[0].checker.overtakings == 0);
    });
}

#[test]
fn a_channel_that_is_joined_while_the_server_is_silent_misses_nothing_after_the_call() {
    let mut world = World::new(0, 2, 1, true);
    world.start_log();
    world.subscribe(over_tcp("A/>"));
    world.clients[0].unchecked = Some(Vec::new());
    world.publisher.market = BUSY;
    world.run(2500 * MS);
    let (channels, at_call) = (world.clients[0].engine.channels(), world.publisher.next[1]);
    world.env.servers[0].silent_until_ns = world.now_ns + 700 * MS;
    world.clients[0].toggle_pattern("B/>", world.now_ns);
    assert_ne!(world.clients[0].engine.channels(), channels);
    world.run(SECOND);
    let first = world.clients[0].engine.view().summary(Channel(1)).unwrap().first;
    assert!(first <= at_call && at_call - first < 20_000, "it started at {first}, for {at_call}");
    assert!(world.stats(0).repaired > 1000 && world.stats(0).lost == 0);
}
