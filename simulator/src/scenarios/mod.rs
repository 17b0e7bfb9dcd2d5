//! The tests. The checkers watch every event of every one; a scenario adds what it expects beyond the promise.

mod costs;
mod fanout;
mod members;
mod mirrors;
mod nonsense;
mod outages;
mod sessions;
mod swarm;

use tickcast_subscriber::internal::Settings;
use tickcast_wire::{Notice, Session};

use crate::MS;
use crate::publisher::{Market, Publisher};
use crate::world::World;

const CALM: Option<Market> = Some(Market { pause_ns: 10 * MS, burst: 3 });

/// One channel on one line, whose publisher has just started and published this many messages.
fn started(messages: usize) -> World {
    let mut world = World::new(0, 1, 1, true);
    world.start_log();
    if messages > 0 {
        world.publish(messages);
        world.run(MS);
    }
    world
}

/// Starts a publisher of session 9, which no server knows.
fn start_rival(world: &mut World) {
    let rival = world.rival.insert(Publisher::new(&world.feed, Session(9), true, 1));
    rival.start(world.now_ns);
    rival.market = CALM;
}

/// One channel on one line, with subscriber 0 connected and nothing published.
fn settled(seed: u64, echo: bool, choose: impl FnOnce(&mut Settings)) -> World {
    let mut world = World::new(seed, 1, 1, echo);
    world.start_log();
    world.subscribe(choose);
    world.run(100 * MS);
    world
}

/// The notices that a subscriber has taken.
fn notices(world: &World, client: usize) -> Vec<Notice> {
    world.clients[client].notices.iter().map(|(_, notice)| *notice).collect()
}
