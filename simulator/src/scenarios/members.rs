//! Members that stall, die or fall behind.

use tickcast_subscriber::Start;
use tickcast_wire::{Channel, Mode, Notice};

use super::{served_by, started};
use crate::client::ClientState;
use crate::ledger::WATERMARK;
use crate::network::FaultRates;
use crate::publisher::Market;
use crate::world::World;
use crate::{MS, SECOND, US, each_seed};

/// Two members in a busy market. With a period, they commit by hand.
fn pair(mode: Mode, every_ns: Option<u64>) -> World {
    let mut world = started(0);
    world.commits_every_ns = every_ns;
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
        let mut world = pair(mode, None);
        let before = world.stats(1).delivered;
        world.clients[0].away_until_ns = world.now_ns + 6 * SECOND;
        world.clients[1].worst_latency_ns = 0;
        world.run(2 * SECOND);
        assert!(world.stats(1).delivered > before + 300 && world.clients[1].worst_latency_ns < MS);
        world.run(2 * SECOND);
        assert!(world.clients[1].worst_latency_ns > 2 * SECOND, "the stuck member's slots were not taken over");
        world.finish();
    }
}

#[test]
fn a_standby_takes_over_at_once_and_repeats_only_what_was_not_committed() {
    let mut world = pair(Mode::Failover, None);
    assert_eq!(world.stats(1).delivered, 0);
    world.clients[0].kill(world.now_ns);
    world.run(10 * MS);
    assert!(world.stats(1).delivered > 0);
    world.finish();
    assert!((1..200).contains(&world.env.group.unwrap().repeats));
}

#[test]
fn a_replaced_member_cannot_commit() {
    let mut world = pair(Mode::Failover, None);
    // Its commits are held in the network until long after its slots have gone to the standby.
    world.clients[0].partition(world.now_ns + 5 * SECOND);
    world.clients[0].path.deaf_until_ns = 0;
    world.run(500 * MS);
    world.clients[0].away_until_ns = world.now_ns + 5 * SECOND;
    world.run(6 * SECOND);
    world.finish();
    assert!(world.env.group.unwrap().fenced_commits > 0);
}

#[test]
fn a_slow_member_keeps_its_lease_through_a_long_replay() {
    let mut world = started(50_000);
    world.join(Mode::Exclusive, |_| {});
    world.clients[0].work_ns = 200 * US;
    world.finish();
    let stats = world.stats(0);
    assert_eq!((stats.replayed, stats.filtered), (50_000, 0));
}

#[test]
fn offsets_pass_a_loss_only_once_it_is_named() {
    for mode in [Mode::Failover, Mode::Shared, Mode::KeyShared] {
        let mut world = served_by(&[(64 << 10, 0)]);
        for _ in 0..2 {
            world.join(mode, |_| {});
            world.publish_and_run(100, 300 * MS);
        }
        world.clients.iter_mut().for_each(|client| client.path.dropping[0] = 100);
        world.publish(5000);
        world.finish();
        assert!(world.stats(0).lost > 1000);
    }
}

#[test]
fn each_active_member_gets_every_watermark_through_loss() {
    each_seed(2, |seed| {
        let mut world = pair([Mode::Shared, Mode::KeyShared][seed as usize % 2], None);
        world.env.network.rng.seed(seed);
        world.env.network.rates = FaultRates { loss: 0.2, bursts: 0.02, ..FaultRates::default() };
        world.publisher.watermarks = 0.2;
        world.run(SECOND);
        world.finish();
        let records = &world.env.ledger.history(world.publisher.session, Channel(0)).records;
        let sent: Vec<_> = records.iter().filter(|it| it.topic == WATERMARK).map(|it| it.seq).collect();
        assert!(sent.len() > 50 && world.faults("dropped") > 50);
        let given = world.env.group.unwrap().watermarks;
        assert_eq!([&given[&(0, Channel(0))], &given[&(1, Channel(0))]], [&sent; 2]);
    });
}

#[test]
fn what_a_member_never_committed_by_hand_goes_to_its_successor() {
    let mut world = started(0);
    world.commits_every_ns = Some(3600 * SECOND);
    world.join(Mode::Failover, |_| {});
    world.run(300 * MS);
    world.commits_every_ns = None;
    world.join(Mode::Failover, |_| {});
    world.publish_and_run(500, SECOND);
    world.clients[0].kill(world.now_ns);
    world.finish();
    assert_eq!(world.env.group.unwrap().repeats, 500);
}

#[test]
fn a_snapshot_is_finished_by_whoever_gets_its_slots() {
    let modes = [Mode::Failover, Mode::Shared, Mode::KeyShared];
    for (mode, is_killed) in modes.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
        let mut world = started(2000);
        world.join(mode, |settings| settings.start = Start::Snapshot);
        world.clients[0].work_ns = 100 * MS;
        world.run(500 * MS);
        world.join(mode, |settings| settings.start = Start::Snapshot);
        world.run(500 * MS);
        world.publish(20);
        assert!((1..20).contains(&world.stats(0).delivered));
        match is_killed {
            true => world.clients[0].kill(world.now_ns),
            false => world.clients[0].leave(&mut world.env),
        }
        world.finish();
        let delivered: u64 = world.clients.iter().map(|client| client.engine.stats().delivered).sum();
        let repeats = world.env.group.unwrap().repeats;
        let most_repeats = if is_killed { 3 } else { 0 };
        assert!(delivered - repeats <= 80 && repeats <= most_repeats, "{mode}: {delivered}, {repeats}");
    }
}

#[test]
fn a_shared_group_keeps_up_with_one_member_a_hundred_times_slower() {
    for backlog in [0, 20_000] {
        let mut world = started(0);
        world.publish_and_run(backlog, MS);
        for work_ns in [20 * MS, 200 * US, 200 * US] {
            let member = world.join(Mode::Shared, |_| {});
            world.clients[member].work_ns = work_ns;
        }
        world.publisher.market = Some(Market { pause_ns: 5 * MS, burst: 19 });
        world.run(8 * SECOND);
        world.clients.iter_mut().for_each(|client| client.worst_latency_ns = 0);
        world.run(8 * SECOND);
        assert!(world.clients.iter().all(|client| client.worst_latency_ns < 3 * SECOND));

        // It gets its share back once it has recovered.
        world.publisher.market = Some(Market { pause_ns: 5 * MS, burst: 3 });
        world.clients[0].work_ns = 200 * US;
        world.run(15 * SECOND);
        let before = world.stats(0).delivered;
        world.run(SECOND);
        assert!(world.stats(0).delivered > before + 100);
        world.finish();
        assert_eq!(world.env.group.unwrap().repeats, 0);
    }
}

#[test]
fn a_member_that_goes_back_for_a_slot_gets_no_watermark_twice() {
    let mut world = pair(Mode::Shared, None);
    world.publisher.watermarks = 0.2;
    // The second is slow, so it loses all its slots to the first, and is later given some of them again.
    for member in [1, 0] {
        world.clients[member].work_ns = 400 * MS;
        world.run(4 * SECOND);
        world.clients[member].work_ns = 0;
    }
    world.finish();
    let group = world.env.group.unwrap();
    assert!(group.hand_overs > 64 && group.watermarks.len() == 2);
}

#[test]
fn a_member_past_the_limit_is_told_at_once() {
    let mut world = started(0);
    for _ in 0..257 {
        world.join(Mode::Failover, |settings| settings.reorder_bytes = 64 << 10);
    }
    world.run(500 * MS);
    let errors: Vec<_> = world.clients.iter().filter_map(|client| Some(client.error.as_ref()?.to_string())).collect();
    assert!(matches!(&errors[..], [error] if error.contains("limit of 256 members")), "{errors:?}");
}

#[test]
fn a_slot_that_comes_during_the_last_commit_does_not_keep_it_pending() {
    let mut world = pair(Mode::KeyShared, Some(MS));
    world.env.servers[0].core.disk.stalled = true;
    world.clients[1].leave(&mut world.env);
    world.run(10 * MS);
    world.clients[0].kill(world.now_ns);
    world.run(100 * MS);
    assert_eq!(world.clients[1].state, ClientState::Leaving);
    world.env.servers[0].core.disk.stalled = false;
    world.run(100 * MS);
    assert_eq!(world.clients[1].state, ClientState::Gone);
}

#[test]
fn a_new_groups_start_is_stored_before_anything_is_committed() {
    for start in [Start::Earliest, Start::Live] {
        let mut world = started(0);
        world.run(SECOND);
        world.commits_every_ns = Some(3600 * SECOND);
        world.join(Mode::Failover, |settings| settings.start = start);
        world.run(300 * MS);
        world.publish_and_run(500, SECOND);
        world.clients[0].kill(world.now_ns);
        world.run(MS);
        world.commits_every_ns = None;
        world.join(Mode::Failover, |settings| settings.start = Start::Live);
        world.finish();
        assert_eq!(world.stats(1).delivered, 500);
    }
}

#[test]
fn a_slow_application_is_not_told_that_the_feed_is_stale() {
    let mut world = pair(Mode::Failover, None);
    world.clients[0].work_ns = 20 * MS;
    world.publisher.market = None;
    world.publish_and_run(300, 10 * SECOND);
    assert!(world.clients[0].worst_latency_ns > 5 * SECOND);
    assert!(!world.clients[0].notices.iter().any(|(_, notice)| matches!(notice, Notice::Stale { .. })));
}
