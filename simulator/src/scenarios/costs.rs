//! What repair may cost, in requests, bytes and virtual time.

use tickcast_subscriber::Order;

use super::settled;
use crate::network::FaultRates;
use crate::publisher::Market;
use crate::world::World;
use crate::{MS, SECOND, US, each_seed};

const BUSY: Option<Market> = Some(Market { pause_ns: 200 * US, burst: 4 });

/// Loses a hundred datagrams, each of one message and between others.
fn lose_a_hundred(world: &mut World) {
    for _ in 0..100 {
        world.clients[0].path.dropping[0] = 1;
        world.publish_and_run(1, 20 * US);
        world.publish_and_run(1, MS);
    }
}

#[test]
fn no_loss_means_no_request() {
    each_seed(1, |seed| {
        let mut world = settled(seed, true, |_| {});
        world.publisher.market = BUSY;
        world.run(300 * MS);
        world.finish();
        let stats = world.stats(0);
        assert!(stats.delivered > 1500 && stats.requests == 0 && stats.gaps == 0, "{stats:?}");
    });
}

#[test]
fn the_echo_repairs_a_single_loss_with_no_request() {
    let mut world = settled(0, true, |_| {});
    lose_a_hundred(&mut world);
    let stats = world.stats(0);
    assert_eq!((world.faults("dropped"), stats.echoed, stats.delivered, stats.requests), (100, 100, 200, 0));
}

#[test]
fn the_other_line_repairs_any_loss_with_no_request() {
    let mut world = World::new(0, 1, 2, false);
    world.start_log();
    world.subscribe(|_| {});
    world.run(100 * MS);
    lose_a_hundred(&mut world);
    let stats = world.stats(0);
    assert_eq!((stats.lines[0].losses, stats.lines[1].wins, stats.delivered, stats.requests), (100, 100, 200, 0));
}

#[test]
fn a_thousand_gaps_take_a_request_each_and_the_last_is_as_quick_as_the_first() {
    let mut world = settled(0, false, |_| {});
    let [first_ns, .., last_ns] = [(); 10].map(|()| {
        lose_a_hundred(&mut world);
        std::mem::take(&mut world.clients[0].worst_latency_ns)
    });
    let stats = world.stats(0);
    assert!(stats.gaps == 1000 && stats.repaired == 1000 && stats.requests <= 1010, "{stats:?}");
    assert!(last_ns <= first_ns && first_ns < 300 * US, "{first_ns} ns at first, and {last_ns} ns at last");
}

#[test]
fn steady_reordering_is_learned_and_then_costs_no_request() {
    each_seed(3, |seed| {
        let mut world = settled(seed, false, |_| {});
        world.env.network.rates = FaultRates { reordering: 0.2, lateness_ns: 600 * US, ..FaultRates::default() };
        world.publisher.market = BUSY;
        world.run(200 * MS);
        let learned = world.stats(0);
        world.run(500 * MS);
        let stats = world.stats(0);
        assert!(stats.gaps > learned.gaps + 100 && stats.requests == learned.requests, "{learned:?}, then {stats:?}");
        world.finish();
    });
}

#[test]
fn in_topic_order_a_gap_holds_up_only_the_topics_that_it_touched() {
    each_seed(3, |seed| {
        let mut world = settled(seed, false, |settings| settings.order = Order::Topic);
        world.subscribe(|_| {});
        world.run(100 * MS);
        world.publish_and_run(1000, 10 * MS);
        world.env.servers[0].silent_until_ns = world.now_ns + SECOND;
        world.clients.iter_mut().for_each(|client| client.path.dropping[0] = 1);
        world.publish(1);
        world.publish_and_run(600, 500 * MS);
        let [by_topic, by_channel] = [0, 1].map(|index| world.stats(index).delivered - 1000);
        let records = &world.env.ledger.history(world.publisher.session, Default::default()).records;
        let untouched = records[1001..].iter().filter(|record| record.topic != records[1000].topic).count();
        assert_eq!((by_topic, by_channel), (untouched as u64, 0));
        world.finish();
    });
}
