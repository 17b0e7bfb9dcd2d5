//! Many subscribers that all lose the same datagrams: what that costs the publisher, and what nobody can make it cost.

use std::collections::BTreeSet;

use fastrand::Rng;
use tickcast_subscriber::Stats;
use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::{Report, Request};
use tickcast_wire::{Channel, Notice, Seq};

use super::notices;
use crate::publisher::{DATAGRAM_BYTES, Market};
use crate::world::World;
use crate::{MS, SECOND, US, each_seed};

/// A full datagram holds this many of the simulated messages, in a frame of this size.
const FRAME_MESSAGES: usize = 25;
const FRAME_BYTES: usize = 32 + FRAME_MESSAGES * 56;
const BURST: usize = 6;
const LOST: u64 = (BURST * FRAME_MESSAGES) as u64;
const LOST_BYTES: usize = BURST * FRAME_BYTES;

/// Subscribers that have heard enough to earn the channel a repair.
fn crowd(seed: u64, subscribers: usize, lines: u8) -> World {
    let mut world = World::new(seed, 1, lines, true);
    world.grain_ns = 50 * US;
    world.start_log();
    for _ in 0..subscribers {
        world.subscribe(|settings| settings.reorder_bytes = 64 << 10);
    }
    world.run(40 * MS);
    world.publish_and_run(4 * BURST * FRAME_MESSAGES, MS);
    world
}

/// All lose a burst of datagrams, on every line. It runs until they have seen that, and before any request has arrived.
fn lose_a_burst(world: &mut World) {
    for client in &mut world.clients {
        client.path.dropping = [BURST as u32; 2];
        client.tcp_bytes = 0;
    }
    world.publish_and_run(BURST * FRAME_MESSAGES + 1, 50 * US);
}

/// How many copies of the burst went by TCP.
fn tcp_copies(world: &World) -> usize {
    world.clients.iter().map(|client| client.tcp_bytes / LOST_BYTES).sum()
}

fn total(world: &World, pick: fn(Stats) -> u64) -> u64 {
    world.clients.iter().map(|client| pick(client.engine.stats())).sum()
}

fn worst_latency_ns(world: &World) -> u64 {
    world.clients.iter().map(|client| client.worst_latency_ns).max().unwrap()
}

#[test]
fn a_lone_subscriber_is_repaired_by_tcp_in_one_round_trip() {
    let mut world = crowd(0, 1, 1);
    lose_a_burst(&mut world);
    world.run(MS);
    assert_eq!((world.stats(0).repaired, tcp_copies(&world), world.repairs.len()), (LOST, 1, 0));
    assert!(worst_latency_ns(&world) <= 150 * US);
    world.finish();
}

#[test]
fn a_crowd_costs_one_copy_by_tcp_one_by_multicast_and_a_short_answer_each() {
    for (subscribers, lines) in [(500, 1), (10, 2)] {
        let mut world = crowd(0, subscribers, lines);
        lose_a_burst(&mut world);
        world.run(10 * MS);
        let count = subscribers as u64;
        assert_eq!(world.faults("dropped"), BURST as u64 * count * u64::from(lines));
        assert_eq!((tcp_copies(&world), world.repairs.len()), (1, BURST));
        assert!(world.clients[1..].iter().all(|client| client.tcp_bytes == 48));
        assert_eq!((total(&world, |it| it.repaired), total(&world, |it| it.requests)), (count * LOST, count));
        assert_eq!(total(&world, |it| it.multicast_repairs), (count - 1) * LOST);
        assert_eq!(total(&world, |it| it.lines[0].losses), count * LOST);
        assert_eq!(total(&world, |it| it.echoed + it.foreign + it.doubted), 0);
        assert!(worst_latency_ns(&world) < MS);
        world.finish();
    }
}

#[test]
fn one_who_loses_the_multicast_repair_too_soon_gets_it_by_tcp() {
    each_seed(5, |seed| {
        let (mut world, lost) = (crowd(seed, 5, 1), Rng::with_seed(seed).u32(1..=BURST as u32));
        lose_a_burst(&mut world);
        world.clients[4].path.dropping[0] = lost;
        world.run(2 * MS);
        let stats = world.stats(4);
        let by_multicast = LOST - u64::from(lost) * FRAME_MESSAGES as u64;
        assert_eq!((stats.repaired, stats.multicast_repairs, stats.fallbacks), (LOST, by_multicast, 1));
        assert_eq!((total(&world, |it| it.fallbacks), world.repairs.len()), (1, BURST));
        world.finish();
    });
}

#[test]
fn subscribers_that_are_slow_to_be_scheduled_get_no_copy_by_tcp() {
    each_seed(5, |seed| {
        let (mut world, mut rng) = (crowd(seed, 30, 1), Rng::with_seed(seed));
        lose_a_burst(&mut world);
        // Each stops again and again: before it asks, before its answer, and before it has read the repair.
        for _ in 0..400 {
            for client in world.clients[2..].iter_mut().filter(|it| it.away_until_ns <= world.now_ns) {
                client.away_until_ns = world.now_ns + if rng.bool() { rng.u64(..10 * MS) } else { 0 };
            }
            world.run(50 * US);
        }
        world.run(20 * MS);
        assert!(worst_latency_ns(&world) > 5 * MS);
        assert_eq!((total(&world, |it| it.repaired), tcp_copies(&world)), (30 * LOST, 1));
        world.finish();
    });
}

/// Simulated servers take no time, but a real one keeps the last of a crowd waiting, and is asked again meanwhile.
#[test]
fn a_busy_server_is_asked_for_a_bounded_number_of_copies() {
    let mut world = crowd(0, 10, 1);
    world.env.servers[0].silent_until_ns = world.now_ns + 100 * MS;
    lose_a_burst(&mut world);
    world.run(110 * MS);
    assert!(total(&world, |it| it.retries) >= 10 && tcp_copies(&world) <= 2 && world.repairs.len() == BURST);
    assert!((100 * MS..101 * MS).contains(&worst_latency_ns(&world)));
    world.finish();
}

#[test]
fn a_mirror_logs_a_multicast_repair_as_the_publisher_s_frame() {
    let mut world = World::new(0, 1, 1, true);
    world.start_log();
    world.add_mirrors(3);
    world.run(3 * SECOND);
    // So that all ask the origin.
    world.env.servers[1..].iter_mut().for_each(|server| server.kill(world.now_ns, world.now_ns + SECOND));
    world.publish_and_run(4 * BURST * FRAME_MESSAGES, 10 * MS);
    lose_a_burst(&mut world);
    world.run(10 * MS);
    assert_eq!(total(&world, |it| it.multicast_repairs), 2 * LOST);
    world.finish();
}

#[test]
fn repairs_neither_start_a_late_joiner_nor_keep_a_dead_feed_live() {
    let mut world = crowd(0, 2, 1);
    lose_a_burst(&mut world);
    world.run(MS);
    world.publisher.kill();
    let (late, repairs) = (world.subscribe(|_| {}), world.repairs.clone());
    for repair in repairs.iter().cycle().take(150) {
        world.multicast(Channel(0), repair, false);
        world.run(10 * MS);
    }
    let Stats { datagrams, delivered, gaps, lost, .. } = world.stats(late);
    assert_eq!((datagrams, delivered, gaps, lost), (150, 0, 0, 0));
    assert_eq!(notices(&world, 0), [Notice::Stale { channel: Channel(0) }]);
}

#[test]
fn no_pattern_of_requests_floods_the_group() {
    each_seed(3, |seed| {
        let (mut world, mut rng) = (crowd(seed, 1, 1), Rng::with_seed(seed));
        world.publisher.market = Some(Market { pause_ns: MS, burst: 60 });
        let connections = [(); 4].map(|()| world.env.servers[0].core.connect().unwrap());
        for _ in 0..300 {
            let before = world.publisher.next[0].0;
            world.run(2 * MS);
            let (session, next, core) =
                (world.publisher.session, world.publisher.next[0].0, &mut world.env.servers[0].core);
            // Mostly all that is new, which is the most that could be multicast.
            let start = Seq(if rng.u8(..4) == 0 { rng.u64(1..next) } else { before });
            let end = Seq(next).min(start + 120);
            for connection in connections {
                let (mut bytes, report) = (Vec::new(), Report { client: rng.u64(..), ..Report::default() });
                Request::Status { id: 1, report: Some(report) }.encode(&mut bytes);
                let range = (start + rng.u64(..3)).min(end)..end;
                Request::Range { id: 2, session, channel: Channel(0), range, hears_multicast: true }.encode(&mut bytes);
                core.receive(connection, &bytes);
                core.transmit(connection, usize::MAX);
            }
        }
        let counters = world.env.servers[0].core.stats().counters;
        assert!(counters.multicasts > 30 && counters.multicasts_capped > 30, "{counters:?}");
        let published: usize = world.publisher.output.log.iter().map(|(_, frame)| frame.len()).sum();
        assert!(world.repairs.iter().map(Vec::len).sum::<usize>() <= published / 4);
        let mut firsts = BTreeSet::new();
        for mut rest in world.repairs.iter().map(|datagram| &datagram[..]) {
            assert!(rest.len() <= DATAGRAM_BYTES);
            while let Ok(frame) = Frame::parse(rest) {
                assert!(firsts.insert(frame.first()), "{} was multicast twice", frame.first());
                rest = &rest[frame.length()..];
            }
        }
        let Stats { requests, duplicates, multicast_repairs, .. } = world.stats(0);
        assert_eq!((requests, duplicates, multicast_repairs), (0, 0, 0));
        world.finish();
    });
}
