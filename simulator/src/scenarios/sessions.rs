//! Sessions that are left unfinished or come back, publishers that are rolled back, and feeds that never end.

use tickcast_subscriber::{Start, Transport};
use tickcast_wire::{Channel, Mode, Notice, Seq, Session};

use super::{CALM, notices, served_by, settled};
use crate::publisher::Publisher;
use crate::server::Server;
use crate::world::{ARCHIVE_BYTES, World};
use crate::{MS, SECOND};

fn broken(after: u64, next: u64) -> Notice {
    Notice::Break { channel: Channel(0), after: Seq(after), next: Seq(next) }
}

fn change(previous: u32, current: u32) -> Notice {
    Notice::Session { previous: Session(previous), current: Session(current) }
}

/// The losses and the changes of session that a subscriber was told of.
fn disruptions(world: &World, client: usize) -> Vec<Notice> {
    notices(world, client).into_iter().filter(|it| it.is_loss() || matches!(it, Notice::Session { .. })).collect()
}

fn stop_cleanly(world: &mut World) {
    world.end_and_run(500 * MS);
    world.publisher.kill();
}

/// Subscriber 0 reads from the first message. A server that lags is a mirror.
fn subscribed(transport: Transport, lag_ns: u64) -> World {
    let mut world = served_by(&[(ARCHIVE_BYTES, lag_ns)]);
    world.subscribe(|settings| {
        settings.transport = transport;
        settings.start = Start::Earliest;
    });
    world
}

#[test]
fn a_session_that_comes_back_is_resumed_where_it_was_left() {
    for (transport, lag_ns) in [Transport::Multicast, Transport::Tcp].into_iter().flat_map(|it| [(it, 0), (it, MS)]) {
        let mut world = subscribed(transport, lag_ns);
        world.publish_and_run(100, 500 * MS);
        stop_cleanly(&mut world);
        let first = world.replace_publisher(2, true, 7);
        world.publish_and_run(5, 500 * MS);
        stop_cleanly(&mut world);
        world.publisher = first;
        world.start_log();
        world.publish_and_run(300, 500 * MS);
        world.finish();
        assert_eq!(disruptions(&world, 0), [change(1, 2), change(2, 1)]);
        assert_eq!(world.stats(0).delivered, 405);
    }
}

#[test]
fn the_origin_overrules_a_stray_that_was_followed_during_its_restart() {
    for session in [1, 2] {
        let mut world = settled(0, true, |_| {});
        world.publish_and_run(100, 500 * MS);
        stop_cleanly(&mut world);
        world.env.servers[0].kill(world.now_ns, world.now_ns + 3 * SECOND);
        world.start_rival(9, 1, CALM);
        world.run(3 * SECOND);
        assert_eq!(world.clients[0].engine.session(), Some(Session(9)));
        if session == 1 {
            world.start_log();
        } else {
            world.replace_publisher(session, true, 7);
        }
        world.publish_and_run(50, 500 * MS);
        world.run(3 * SECOND);
        let told = disruptions(&world, 0);
        assert!(matches!(told[..], [_, Notice::Break { .. }, last] if last == change(9, session)), "{told:?}");
        world.finish();
    }
}

#[test]
fn two_live_sessions_with_a_server_each_do_not_take_turns() {
    let mut world = served_by(&[(ARCHIVE_BYTES, 0), (ARCHIVE_BYTES, 0)]);
    world.subscribe(|_| {});
    world.publish_and_run(10, 500 * MS);
    world.publisher.kill();
    world.run(SECOND);
    let other = Publisher::new(&world.feed, Session(2), true, 7);
    let mut first = std::mem::replace(&mut world.publisher, other);
    world.publisher.start(world.now_ns);
    world.publisher.market = CALM;
    // The first server takes no more frames, since the world's publisher is the second's.
    world.env.servers[0].copied = usize::MAX;
    world.env.servers[1].show(&world.feed, Session(2));
    world.run(SECOND);
    first.start(world.now_ns);
    world.rival = Some(first);
    world.run(10 * SECOND);
    assert_eq!(disruptions(&world, 0), [broken(10, 11), change(1, 2)]);
    assert!(notices(&world, 0).contains(&Notice::Conflict { channel: Channel(0), session: Session(1) }));
}

#[test]
fn leaving_a_session_that_had_not_ended_is_a_break_for_a_member_too() {
    let mut world = settled(0, true, |_| {});
    world.join(Mode::Exclusive, |_| {});
    world.publish_and_run(100, 500 * MS);
    world.clients[1].unchecked = Some(Vec::new());
    world.clients.iter_mut().for_each(|client| client.partition(world.now_ns + 2 * SECOND));
    world.publish_and_run(500, 500 * MS);
    world.publisher.kill();
    world.env.servers[0] = Server::new(ARCHIVE_BYTES, 0);
    world.replace_publisher(2, true, 7);
    world.run(10 * SECOND);
    for client in 0..2 {
        assert_eq!(disruptions(&world, client), [broken(100, 101), change(1, 2)]);
    }
}

#[test]
fn a_publisher_that_uses_numbers_again_is_a_break_and_is_followed() {
    let faults = ["none", "deaf", "stopped", "only a mirror", "only a mirror, by TCP"];
    for (count, fault) in faults.into_iter().flat_map(|fault| [(30, fault), (300, fault)]) {
        let transport = if fault.contains("TCP") { Transport::Tcp } else { Transport::Multicast };
        let mut world = subscribed(transport, if fault.contains("mirror") { MS } else { 0 });
        world.run(100 * MS);
        world.clients[0].unchecked = Some(Vec::new());
        world.publish_and_run(100, 500 * MS);
        let image = world.publisher.output.log.len();
        if fault == "stopped" {
            world.clients[0].away_until_ns = world.now_ns + 2 * SECOND;
        }
        world.publish_and_run(100, 500 * MS);
        world.publisher.roll_back(image, &mut world.env.ledger);
        world.env.servers[0].kill(world.now_ns, world.now_ns + 200 * MS);
        world.run(200 * MS);
        if fault == "deaf" {
            world.clients[0].path.deaf_until_ns = u64::MAX;
        }
        world.start_log();
        let restarted_ns = world.now_ns;
        world.publish_and_run(count, 500 * MS);
        world.run(3 * SECOND);
        let told = disruptions(&world, 0);
        assert!(matches!(told[..], [Notice::Break { next: Seq(101), .. }]), "{fault}: {told:?}");
        let taken = world.clients[0].unchecked.as_ref().unwrap();
        let last = &taken[taken.len() - count..];
        assert!(last.iter().all(|(_, time)| time.0 >= restarted_ns), "{fault}");
        assert!(last.iter().map(|(seq, _)| seq.0).eq(101..101 + count as u64), "{fault}");
    }
}

#[test]
fn waiting_for_the_end_stops_with_a_break_once_the_feed_and_its_server_are_gone() {
    for is_member in [false, true] {
        let mut world = World::new(0, 1, 1, true);
        world.env.servers[0].dead_until_ns = if is_member { 0 } else { world.now_ns + 30 * SECOND };
        if is_member {
            world.join(Mode::Exclusive, |settings| settings.until_end = true);
        } else {
            world.subscribe(|settings| settings.until_end = true);
        }
        world.run(30 * SECOND);
        assert!(!world.clients[0].engine.is_finished(), "it gave up before its first contact");
        world.start_log();
        world.publish_and_run(100, 500 * MS);
        world.publisher.kill();
        world.run(30 * SECOND);
        assert!(!world.clients[0].engine.is_finished(), "it gave up while a server had the feed");
        world.env.servers[0].kill(world.now_ns, u64::MAX);
        world.run(9 * SECOND);
        assert!(!world.clients[0].engine.is_finished());
        world.run(2 * SECOND);
        assert!(world.clients[0].engine.is_finished());
        assert_eq!(disruptions(&world, 0), [broken(100, 101)]);
    }
}

#[test]
fn a_rollback_is_told_before_anything_more_is_delivered_even_with_no_server() {
    let mut world = settled(0, true, |settings| settings.until_end = true);
    world.clients[0].unchecked = Some(Vec::new());
    world.publish_and_run(100, 500 * MS);
    let image = world.publisher.output.log.len();
    world.publish_and_run(100, 500 * MS);
    world.publisher.roll_back(image, &mut world.env.ledger);
    world.env.servers[0].kill(world.now_ns, world.now_ns + SECOND);
    world.start_log();
    world.publish(300);
    world.end_and_run(100 * MS);
    assert_eq!(disruptions(&world, 0), [broken(200, 101)]);
    assert!(!world.clients[0].engine.is_finished());
    world.run(2 * SECOND);
    assert!(world.clients[0].engine.is_finished() && world.stats(0).delivered == 500);
}

#[test]
fn a_member_names_the_run_that_it_heard_and_could_not_take() {
    for leaves_session in [true, false] {
        let mut world = served_by(&[(ARCHIVE_BYTES, 0), (ARCHIVE_BYTES, MS)]);
        world.join(Mode::Exclusive, |settings| settings.until_end = !leaves_session);
        world.clients[0].unchecked = Some(Vec::new());
        world.env.group = None;
        world.publish_and_run(100, 500 * MS);
        if leaves_session {
            world.end_and_run(SECOND);
        }
        // Only the mirror is left, which keeps no groups.
        world.env.servers[0].kill(world.now_ns, u64::MAX);
        world.publisher.start(world.now_ns);
        world.publish_and_run(100, 500 * MS);
        stop_cleanly(&mut world);
        if leaves_session {
            world.replace_publisher(2, true, 7);
        }
        world.run(15 * SECOND);
        assert_eq!(disruptions(&world, 0).first(), Some(&broken(100, 101)));
        assert!(!notices(&world, 0).contains(&Notice::End { channel: Channel(0), next: Seq(201) }));
        assert!(leaves_session || world.clients[0].engine.is_finished());
    }
}
