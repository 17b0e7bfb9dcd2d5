//! Long silences, and what a subscriber says about them.

use tickcast_subscriber::Start;
use tickcast_wire::internal::{FrameBuilder, FrameHeader, FrameKind};
use tickcast_wire::{Body, Channel, Notice, Seq, Session, Tick, Timestamp};

use super::{CALM, notices, served_by, settled, started};
use crate::world::{ARCHIVE_BYTES, World};
use crate::{MS, SECOND, US};

const CHANNEL: Channel = Channel(0);

#[test]
fn a_cut_is_stale_and_then_live_but_a_quiet_market_never_is() {
    let mut world = settled(0, true, |_| {});
    world.run(10 * SECOND);
    assert_eq!(notices(&world, 0), []);
    let cut_ns = world.now_ns;
    world.publisher.market = CALM;
    world.clients[0].path.deaf_until_ns = cut_ns + 5 * SECOND;
    world.run(6 * SECOND);
    let [(stale_ns, Notice::Stale { .. }), (live_ns, Notice::Live { .. })] = world.clients[0].notices[..] else {
        panic!("{:?}", notices(&world, 0));
    };
    assert!(stale_ns < cut_ns + 1100 * MS && (5000 * MS..5100 * MS).contains(&(live_ns - cut_ns)));
    world.finish();
}

#[test]
fn lost_first_and_last_datagrams_are_repaired_though_the_publisher_has_gone() {
    let mut world = World::new(0, 1, 1, true);
    world.subscribe(|_| {});
    world.run(300 * MS);
    world.start_log();
    for dropping in [4, 0, 1000] {
        world.clients[0].path.dropping[0] = dropping;
        world.publish_and_run(50, MS);
    }
    world.publisher.end(&mut world.env.ledger, world.now_ns);
    world.publisher.kill();
    world.await_end();
    let stats = world.stats(0);
    assert!(stats.delivered == 150 && stats.repaired == 100, "{stats:?}");
}

#[test]
fn a_gap_is_named_exactly_once_its_deadline_has_passed() {
    for refuses in [true, false] {
        let mut world = settled(0, false, |_| {});
        let (began_ns, server) = (world.now_ns, &mut world.env.servers[0]);
        match refuses {
            true => server.kill(began_ns, began_ns + 12 * SECOND),
            false => server.silent_until_ns = began_ns + 12 * SECOND,
        }
        world.clients[0].path.dropping[0] = 1;
        world.publish(7);
        world.publish_and_run(3, 11 * SECOND);
        assert_eq!(notices(&world, 0), [Notice::Lost { channel: CHANNEL, first: Seq(1), last: Seq(7) }]);
        assert!(world.clients[0].notices[0].0 >= began_ns + 10 * SECOND);
        world.finish();
    }
}

#[test]
fn a_slow_application_does_not_make_a_gap_overdue() {
    let mut world = settled(0, false, |settings| {
        settings.reorder_bytes = 2 << 20;
        settings.give_up_ns = SECOND;
    });
    world.clients[0].path.dropping[0] = 1;
    world.env.servers[0].silent_until_ns = world.now_ns + 200 * MS;
    for _ in 0..40 {
        world.publish_and_run(1000, MS);
    }
    world.clients[0].work_ns = 100 * US;
    world.finish();
    let stats = world.stats(0);
    assert!(stats.overflowed > 0 && stats.delivered == 40_000, "{stats:?}");
}

#[test]
fn a_slow_application_with_a_full_queue_still_reports_its_progress() {
    let mut world = started(55_000);
    world.subscribe(|settings| settings.start = Start::Earliest);
    world.clients[0].work_ns = 3 * MS;
    world.run(10 * SECOND);
    for _ in 0..10 {
        world.run(3 * SECOND);
        let (at_ns, position) = world.env.servers[0].last_report.unwrap();
        let delivered = world.stats(0).delivered;
        assert!(world.now_ns - at_ns < 2 * SECOND && delivered.abs_diff(position.0) < 700, "{position} of {delivered}");
    }
    world.clients[0].work_ns = 0;
    world.finish();
}

#[test]
fn a_start_is_refused_only_if_no_server_has_it() {
    let mut world = served_by(&[(64 << 10, 0), (ARCHIVE_BYTES, MS)]);
    world.publish_and_run(3000, 50 * MS);
    world.env.servers[1].silent_until_ns = world.now_ns + 300 * MS;
    world.subscribe(|settings| settings.start = Start::Seq(Seq(1)));
    world.subscribe(|settings| settings.start = Start::Earliest);
    world.finish();
    assert!(world.env.servers[0].earliest(Session(1), CHANNEL) > Some(Seq(1000)));
    assert!(world.clients.iter().all(|client| client.engine.stats().delivered == 3000));
}

#[test]
fn a_stray_that_is_the_first_or_the_last_frame_heard_moves_nothing() {
    for jump in [500, 1 << 40] {
        let stray = FrameHeader::new(FrameKind::Heartbeat, Session(1), CHANNEL, Seq(jump)).mark(Timestamp(0));
        let mut world = started(0);
        world.run(SECOND);
        world.subscribe(|_| {});
        world.multicast(CHANNEL, &stray, false);
        world.run(100 * MS);
        world.publish_and_run(10, MS);
        world.publisher.kill();
        world.multicast(CHANNEL, &stray, false);
        world.run(12 * SECOND);
        world.publisher.start(world.now_ns);
        world.publish(10);
        world.finish();
        let stats = world.stats(0);
        assert!(stats.gaps + stats.doubted > 0 && stats.delivered == 20 && stats.lost == 0, "{stats:?}");
    }
}

#[test]
fn a_stray_that_no_server_can_deny_is_not_delivered() {
    let mut world = settled(0, true, |_| {});
    world.publish_and_run(10, MS);
    world.env.ledger.has_strays = true;
    world.env.servers[0].kill(world.now_ns, u64::MAX);
    let (mut stray, mut bytes) = (FrameBuilder::new(Session(1), CHANNEL, Seq(400_000)), [0; 256]);
    assert!(stray.push(&mut bytes, &Tick::new("A/07", Timestamp(0), Body::Opaque(b"false")).unwrap(), 0));
    let length = stray.seal(&mut bytes, Timestamp(0));
    (0..2).for_each(|_| world.multicast(CHANNEL, &bytes[..length], false));
    world.run(11 * SECOND);
    assert_eq!(notices(&world, 0)[0], Notice::Lost { channel: CHANNEL, first: Seq(11), last: Seq(400_000) });
    assert_eq!(world.stats(0).delivered, 10);
}

#[test]
fn a_rival_is_reported_once_and_never_mixed_in() {
    let mut world = settled(0, true, |_| {});
    world.publisher.market = CALM;
    world.start_rival(9, 1, CALM);
    world.run(4 * SECOND);
    assert_eq!(notices(&world, 0), [Notice::Conflict { channel: CHANNEL, session: Session(9) }]);
    world.finish();
}
