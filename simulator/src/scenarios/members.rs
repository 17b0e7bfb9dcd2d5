//! Members that stall, die or fall behind.

use tickcast_wire::{Channel, Mode};

use crate::ledger::WATERMARK;
use crate::network::Weather;
use crate::publisher::Market;
use crate::world::World;
use crate::{MS, SECOND, US, each_seed};

fn pair(mode: Mode) -> World {
    let mut world = World::new(0, 1, 1, true);
    world.start_log();
    world.publisher.market = Some(Market { pause_ns: 5 * MS, burst: 5 });
    for _ in 0..2 {
        world.join(mode, |_| {});
        world.run(300 * MS);
    }
    world
}

#[test]
fn a_stuck_member_holds_up_only_its_own_slots() {
    for mode in [Mode::Shared, Mode::KeyShared] {
        let mut world = pair(mode);
        let before = world.clients[1].engine.stats().delivered;
        (world.clients[0].away_until_ns, world.clients[1].worst_latency_ns) = (world.now_ns + 6 * SECOND, 0);
        world.run(2 * SECOND);
        assert!(world.clients[1].engine.stats().delivered > before + 300 && world.clients[1].worst_latency_ns < MS);
        world.run(2 * SECOND);
        assert!(world.clients[1].worst_latency_ns > 2 * SECOND, "the stuck member's slots were not taken over");
        world.finish();
    }
}

#[test]
fn a_standby_takes_over_at_once_and_repeats_only_what_was_not_committed() {
    let mut world = pair(Mode::Failover);
    assert_eq!(world.clients[1].engine.stats().delivered, 0);
    world.clients[0].kill(world.now_ns);
    world.run(10 * MS);
    assert!(world.clients[1].engine.stats().delivered > 0);
    world.finish();
    assert!((1..200).contains(&world.around.group.unwrap().repeats));
}

#[test]
fn a_replaced_member_cannot_commit() {
    let mut world = pair(Mode::Failover);
    // Its commits are held in the network until long after its slots have gone to the standby.
    world.clients[0].partition(world.now_ns + 5 * SECOND);
    world.clients[0].path.deaf_until_ns = 0;
    world.run(500 * MS);
    world.clients[0].away_until_ns = world.now_ns + 5 * SECOND;
    world.run(6 * SECOND);
    world.finish();
    assert!(world.around.group.unwrap().fenced_commits > 0);
}

#[test]
fn a_slow_member_keeps_its_lease_through_a_long_replay() {
    let mut world = World::new(0, 1, 1, true);
    world.start_log();
    world.publish(50_000);
    world.run(MS);
    world.join(Mode::Exclusive, |_| {});
    world.clients[0].work_ns = 200 * US;
    world.finish();
    let stats = world.clients[0].engine.stats();
    assert_eq!((stats.replayed, stats.filtered), (50_000, 0));
}

#[test]
fn offsets_pass_a_loss_only_once_it_is_named() {
    for mode in [Mode::Failover, Mode::Shared, Mode::KeyShared] {
        let mut world = World::new(0, 1, 1, true);
        world.around.servers[0].ring_bytes = 64 << 10;
        world.start_log();
        for _ in 0..2 {
            world.join(mode, |_| {});
            world.publish(100);
            world.run(300 * MS);
        }
        world.clients.iter_mut().for_each(|client| client.path.dropping[0] = 100);
        world.publish(5000);
        world.finish();
        assert!(world.clients[0].engine.stats().lost > 1000);
    }
}

#[test]
fn each_active_member_gets_every_watermark_through_loss() {
    each_seed(2, |seed| {
        let mut world = pair([Mode::Shared, Mode::KeyShared][seed as usize % 2]);
        world.around.network.rng.seed(seed);
        world.around.network.weather = Weather { loss: 0.2, bursts: 0.02, ..Weather::default() };
        world.publisher.watermarks = 0.2;
        world.run(SECOND);
        world.finish();
        let records = &world.around.ledger.history(world.publisher.settings.session, Channel(0)).records;
        let sent: Vec<_> = records.iter().filter(|it| it.topic == WATERMARK).map(|it| it.seq).collect();
        assert!(sent.len() > 50 && world.faults("dropped") > 50);
        let given = world.around.group.unwrap().watermarks;
        assert_eq!([&given[&(0, Channel(0))], &given[&(1, Channel(0))]], [&sent; 2]);
    });
}

#[test]
fn what_a_member_never_committed_by_hand_goes_to_its_successor() {
    let mut world = World::new(0, 1, 1, true);
    world.start_log();
    world.commits_every_ns = Some(3600 * SECOND);
    world.join(Mode::Failover, |_| {});
    world.run(300 * MS);
    world.commits_every_ns = None;
    world.join(Mode::Failover, |_| {});
    world.publish(500);
    world.run(SECOND);
    world.clients[0].kill(world.now_ns);
    world.finish();
    assert_eq!(world.around.group.unwrap().repeats, 500);
}
