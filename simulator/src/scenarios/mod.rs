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
use tickcast_wire::Notice;

use crate::MS;
use crate::world::World;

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
