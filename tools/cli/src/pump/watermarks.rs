//! When to send a watermark. Event time follows the events, and while the input is silent it follows the clock.

use std::time::Duration;

use tickcast_wire::{Tick, Timestamp};

/// More often would only crowd out the data.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct Watermarks {
    every_ns: u64,
    lag_ns: u64,
    latest_ns: Option<u64>,
    sent_ns: u64,
}

impl Watermarks {
    pub(crate) fn new(every: Duration, lag: Duration) -> Self {
        let every_ns = every.max(SHORTEST_INTERVAL).as_nanos() as u64;
        Self { every_ns, lag_ns: lag.as_nanos() as u64, latest_ns: None, sent_ns: 0 }
    }

    pub(super) fn after_event(&mut self, time: Timestamp) -> Option<Tick<'static>> {
        self.latest_ns = self.latest_ns.max(Some(time.0));
        self.after_quiet(0)
    }

    /// The input has had nothing for `quiet_ns` since the last event.
    pub(super) fn after_quiet(&mut self, quiet_ns: u64) -> Option<Tick<'static>> {
        let reached_ns =
            self.latest_ns?.saturating_add(quiet_ns).saturating_sub(self.lag_ns) / self.every_ns * self.every_ns;
        (reached_ns > self.sent_ns).then(|| {
            self.sent_ns = reached_ns;
            Tick::watermark(Timestamp(reached_ns))
        })
    }
}

#[cfg(test)]
mod tests;
