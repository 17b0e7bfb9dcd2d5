//! Many subscribers that all lose the same datagrams: what that costs the publisher, and gap-fill.

use fastrand::Rng;

use crate::world::World;
use crate::{MS, US, each_seed};

/// A full datagram holds this many of the simulated messages, in a frame of this size.
const FRAME_MESSAGES: usize = 25;
const FRAME_BYTES: usize = 32 + FRAME_MESSAGES * 56;

struct Cost {
    multicast_bytes: usize,
    lost_bytes: usize,
    /// The most that one subscriber was sent from the burst on, and how long the last waited.
    tcp_bytes: usize,
    wait_ns: u64,
}

/// All lose a burst of datagrams, while gap-fill is busy for a time, and must end exact.
fn shared_burst(seed: u64, subscribers: usize, busy_ns: u64) -> Cost {
    let (mut world, mut rng) = (World::new(seed, 1, 1, true), Rng::with_seed(seed));
    let (before, burst, after) = (rng.usize(1..20), rng.usize(4..=8), rng.usize(1..20));
    world.grain_ns = 50 * US;
    world.start_log();
    for _ in 0..subscribers {
        world.subscribe(|settings| settings.reorder_bytes = 64 << 10);
    }
    world.run(40 * MS);
    world.publish_and_run(before, MS);
    for client in &mut world.clients {
        client.path.dropping[0] = burst as u32;
        client.tcp_bytes = 0;
    }
    world.env.servers[0].silent_until_ns = world.now_ns + busy_ns;
    world.publish_and_run(burst * FRAME_MESSAGES + after, busy_ns + 10 * MS);
    world.finish();

    assert_eq!((world.faults("dropped"), world.faults("refusal")), ((burst * subscribers) as u64, 0));
    let repaired = burst * FRAME_MESSAGES;
    for stats in world.clients.iter().map(|client| client.engine.stats()) {
        let expected = [before + repaired + after, repaired, 0].map(|count| count as u64);
        assert_eq!([stats.delivered, stats.repaired, stats.lost], expected, "{stats:?}");
    }
    Cost {
        multicast_bytes: world.publisher.output.sent_bytes,
        lost_bytes: burst * FRAME_BYTES,
        tcp_bytes: world.clients.iter().map(|client| client.tcp_bytes).max().unwrap(),
        wait_ns: world.clients.iter().map(|client| client.worst_latency_ns).max().unwrap(),
    }
}

#[test]
fn a_thousand_subscribers_cost_the_multicast_of_one_and_a_copy_each_of_what_they_lost() {
    each_seed(1, |seed| {
        let [one, thousand] = [1, 1000].map(|subscribers| shared_burst(seed, subscribers, 0));
        assert_eq!(one.multicast_bytes, thousand.multicast_bytes);
        let Cost { lost_bytes, tcp_bytes, wait_ns, .. } = thousand;
        assert!((lost_bytes..lost_bytes + 512).contains(&tcp_bytes), "{tcp_bytes} bytes to repair {lost_bytes}");
        assert!(wait_ns < MS, "the last was repaired after {wait_ns} ns");
    });
}

/// Simulated servers take no time, but a real one keeps the last of a crowd waiting, and is asked again meanwhile.
#[test]
fn a_busy_server_is_asked_for_a_bounded_number_of_copies() {
    each_seed(3, |seed| {
        let Cost { lost_bytes, tcp_bytes, wait_ns, .. } = shared_burst(seed, 10, 100 * MS);
        assert!(tcp_bytes < 2 * lost_bytes + 512, "{tcp_bytes} bytes to repair {lost_bytes}");
        assert!((100 * MS..101 * MS).contains(&wait_ns), "the last was repaired after {wait_ns} ns");
    });
}
