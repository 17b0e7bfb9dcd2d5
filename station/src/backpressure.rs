//! Decides which subscribers a station waits for: while it publishes a file, and when it lingers.
//!
//! A file stays at most half a ring ahead of each subscriber. That is checked once for each eighth of a ring, which
//! leaves room for the frame that is open and for a subscriber that comes between two checks.

use std::time::{Duration, Instant};

use tickcast_gapfill::{Demand, Need};
use tickcast_ring::RingReader;
use tickcast_wire::{Channel, Seq};

use crate::stalls::StallDetector;

/// A subscriber that was started first tries to connect at least every 250 ms.
const TIME_TO_CONNECT: Duration = Duration::from_millis(600);
/// A slow subscriber reports seldom by itself, and would seem to have stalled.
const LINGER_PROMPT_EVERY: Duration = Duration::from_millis(500);
const LONGEST_STRIDE_BYTES: u64 = 1 << 20;
/// Stands for all the clients that have no position. A subscriber's own id is random.
const OTHERS: u64 = 0;

pub(crate) struct Backpressure {
    rings: Vec<RingReader>,
    opened_at: Instant,
    stalls: StallDetector,
    /// The subscribers that the next check is to ask for a report, in order.
    pub(crate) to_prompt: Vec<u64>,
    prompted_at: Instant,
}

impl Backpressure {
    pub(crate) fn new(rings: Vec<RingReader>) -> Self {
        let now = Instant::now();
        Self { rings, opened_at: now, stalls: StallDetector::default(), to_prompt: Vec::new(), prompted_at: now }
    }

    /// How much may be published between two checks.
    pub(crate) fn stride_bytes(&self) -> u64 {
        self.rings.iter().map(|ring| ring.capacity_bytes() / 8).fold(LONGEST_STRIDE_BYTES, u64::min)
    }

    /// Whether publishing another stride might take from the ring what a subscriber needs.
    pub(crate) fn must_hold_back(&mut self, demand: &Demand) -> bool {
        let is_far_behind = |&(channel, at): &(Channel, Seq)| {
            let ring = self.rings.get(channel.index());
            ring.is_some_and(|ring| ring.head().0.saturating_sub(ring.seek(at).0) > ring.capacity_bytes() / 2)
        };
        // One that has not said where it starts may need the start of the run.
        let mut rings = Channel::all(self.rings.len()).zip(&self.rings);
        let is_start_at_risk = rings.any(|(channel, ring)| is_far_behind(&(channel, ring.run().0)));
        let lags = |it: &&Need| it.is_starting && is_start_at_risk || it.positions.iter().any(is_far_behind);
        let laggards = demand.needs.iter().filter(lags).map(|need| (need.client, progress(need))).collect();
        let has_newcomer = demand.has_newcomer || self.opened_at.elapsed() < TIME_TO_CONNECT;
        self.to_prompt = self.still_awaited(laggards, (has_newcomer && is_start_at_risk).then_some(0), demand);
        !self.to_prompt.is_empty()
    }

    /// Whether a client that is making progress has yet to finish.
    pub(crate) fn must_linger(&mut self, demand: &Demand) -> bool {
        let present = || demand.needs.iter().filter(|need| !need.has_left);
        // One that waits for its group, or for an answer, counts as making progress while any other does.
        let overall = present().map(progress).fold(demand.work_done, u64::wrapping_add);
        let progress_of = |need: &Need| if need.is_behind || need.is_starting { progress(need) } else { overall };
        let clients = present().map(|need| (need.client, progress_of(need)));
        let awaited = self.still_awaited(clients.collect(), demand.is_busy.then_some(overall), demand);
        self.to_prompt.clear();
        if self.prompted_at.elapsed() >= LINGER_PROMPT_EVERY {
            self.prompted_at = Instant::now();
            self.to_prompt.clone_from(&awaited);
        }
        !awaited.is_empty()
    }

    fn still_awaited(&mut self, clients: Vec<(u64, u64)>, others: Option<u64>, demand: &Demand) -> Vec<u64> {
        let clients = clients.into_iter().chain(others.map(|progress| (OTHERS, progress)));
        self.stalls.update(clients, self.opened_at.elapsed(), |client| {
            if let Some(need) = demand.needs.iter().find(|need| need.client == client) {
                tracing::warn!("subscriber {} has stalled, and is no longer waited for", need.name);
            }
        })
    }
}

fn progress(need: &Need) -> u64 {
    need.positions.iter().fold(0, |sum, (_, at)| sum.wrapping_add(at.0))
}
