//! What a mirror records, what it waits for, and what it can do for others.

use tickcast_subscriber::Start;
use tickcast_wire::{Channel, Notice, Seq, Session};

use super::{CALM, notices};
use crate::server::Server;
use crate::world::{ARCHIVE_BYTES, World};
use crate::{MS, SECOND};

const SMALL_RING_BYTES: u64 = 64 << 10;

/// Mirrors that repair from all the other servers, and have copied 100 messages. They are the first clients.
fn mirrored(servers: Vec<Server>, mirrors: usize) -> World {
    let mut world = World::new(0, 1, 1, false);
    world.env.servers = servers;
    world.add_mirrors(mirrors);
    world.start_log();
    world.publish_and_run(100, 500 * MS);
    assert!((0..mirrors).all(|mirror| copied(&world, mirror) == 100));
    world
}

fn copied(world: &World, client: usize) -> usize {
    world.clients[client].mirror.as_ref().unwrap().verify(&world.env.ledger)
}

fn losses(world: &World, client: usize) -> Vec<Notice> {
    notices(world, client).into_iter().filter(Notice::is_loss).collect()
}

/// Publishes more than a small ring holds, and no client hears any of it.
fn flood_unheard(world: &mut World) {
    world.clients.iter_mut().for_each(|client| client.path.deaf_until_ns = world.now_ns + MS);
    world.publish_and_run(3000, MS);
    assert!(world.faults("dropped") >= 100);
}

#[test]
fn a_mirror_waits_at_a_gap_long_after_a_subscriber_has_given_it_up() {
    let mut world = mirrored(vec![Server::new(ARCHIVE_BYTES, 0)], 1);
    world.subscribe(|_| {});
    world.run(100 * MS);
    world.env.servers[0].kill(world.now_ns, world.now_ns + 20 * SECOND);
    flood_unheard(&mut world);
    world.run(19 * SECOND);
    assert_eq!(losses(&world, 1), [Notice::Lost { channel: Channel(0), first: Seq(101), last: Seq(3100) }]);
    assert_eq!(copied(&world, 0), 100);
    world.finish();
    assert_eq!((copied(&world, 0), losses(&world, 0)), (3100, vec![]));
}

#[test]
fn a_mirror_waits_for_the_origin_though_another_server_lacks_the_range() {
    let mut world = mirrored(vec![Server::new(ARCHIVE_BYTES, 0), Server::new(SMALL_RING_BYTES, MS)], 1);
    world.env.servers[0].kill(world.now_ns, world.now_ns + 5 * SECOND);
    flood_unheard(&mut world);
    world.run(4 * SECOND);
    assert!(world.env.servers[1].earliest(Session(1), Channel(0)) > Some(Seq(1000)));
    assert_eq!(copied(&world, 0), 100);
    world.finish();
    assert_eq!((copied(&world, 0), losses(&world, 0)), (3100, vec![]));
}

#[test]
fn a_mirror_takes_from_another_server_what_the_origin_has_lost() {
    let mut world = mirrored(vec![Server::new(SMALL_RING_BYTES, 0), Server::new(ARCHIVE_BYTES, MS)], 1);
    flood_unheard(&mut world);
    world.finish();
    assert!(world.env.servers[0].earliest(Session(1), Channel(0)) > Some(Seq(1000)));
    assert_eq!((copied(&world, 0), losses(&world, 0)), (3100, vec![]));
}

#[test]
fn two_mirrors_record_what_the_origin_lacks_and_do_not_wait_for_each_other() {
    let mut world = mirrored(vec![Server::new(SMALL_RING_BYTES, 0)], 2);
    flood_unheard(&mut world);
    world.run(SECOND);
    let earliest = world.env.servers[0].earliest(Session(1), Channel(0)).unwrap();
    for mirror in 0..2 {
        let lost = Notice::Lost { channel: Channel(0), first: Seq(101), last: earliest.previous() };
        assert_eq!(losses(&world, mirror), [lost]);
        assert_eq!(copied(&world, mirror) as u64, 100 + (Seq(3101) - earliest));
    }
    world.finish();
}

#[test]
fn a_restarted_mirror_continues_its_copy_and_serves_it_when_the_origin_is_gone() {
    let mut world = mirrored(vec![Server::new(ARCHIVE_BYTES, 0)], 1);
    world.clients[0].restart_mirror(&mut world.env, world.now_ns, world.now_ns + SECOND);
    flood_unheard(&mut world);
    world.finish();
    assert_eq!(copied(&world, 0), 3100);
    world.env.servers[0].kill(world.now_ns, u64::MAX);
    let late = world.subscribe(|settings| settings.start = Start::Earliest);
    world.await_end();
    assert_eq!(world.stats(late).replayed, 3100);
}

#[test]
fn a_mirror_keeps_its_session_when_a_subscriber_follows_a_publisher_that_no_server_knows() {
    let mut world = mirrored(vec![Server::new(ARCHIVE_BYTES, 0)], 1);
    world.subscribe(|_| {});
    world.run(100 * MS);
    world.publisher.kill();
    world.env.servers[0].kill(world.now_ns, u64::MAX);
    world.start_rival(9, 1, CALM);
    world.run(5 * SECOND);
    assert_eq!([0, 1].map(|client| world.clients[client].engine.session()), [Some(Session(1)), Some(Session(9))]);
    assert_eq!(copied(&world, 0), 100);
}

#[test]
fn a_mirror_sets_aside_what_a_rolled_back_publisher_numbers_again() {
    for is_down in [false, true] {
        let mut world = mirrored(vec![Server::new(ARCHIVE_BYTES, 0)], 1);
        let image = world.publisher.output.log.len();
        world.publish_and_run(100, 500 * MS);
        assert_eq!(copied(&world, 0), 200);
        if is_down {
            world.clients[0].restart_mirror(&mut world.env, world.now_ns, world.now_ns + SECOND);
        }
        world.publisher.roll_back(image, &mut world.env.ledger);
        world.env.servers[0].kill(world.now_ns, world.now_ns + 200 * MS);
        world.run(200 * MS);
        world.start_log();
        world.publish(30);
        world.finish();
        assert_eq!(copied(&world, 0), 130);
    }
}
