//! A view of a publisher from other threads. The publisher posts its counters now and then, and never waits for them.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tickcast_host::monotonic_ns;

use crate::Stats;

/// Watches a [`Publisher`](crate::Publisher) from any thread.
///
/// ```no_run
/// # use {tickcast_publisher::Publisher, tickcast_wire::Feed};
/// let publisher = Publisher::builder(Feed::default()).open()?;
/// let monitor = publisher.monitor();
/// std::thread::spawn(move || println!("{} published", monitor.stats().published));
/// # Ok::<(), tickcast_publisher::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Mutex<Posted>>);

#[derive(Clone, Copy, Debug)]
struct Posted {
    stats: Stats,
    at_ns: u64,
    is_open: bool,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Posted { stats: Stats::default(), at_ns: monotonic_ns(), is_open: true })))
    }

    pub(crate) fn post(&self, stats: Stats, now_ns: u64) {
        if let Ok(mut posted) = self.0.try_lock() {
            posted.stats = stats;
            posted.at_ns = now_ns;
        }
    }

    pub(crate) fn close(&self, stats: Stats) {
        let mut posted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        posted.stats = stats;
        posted.is_open = false;
    }

    fn read(&self) -> Posted {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The counters, as they were [`unattended`](Self::unattended) ago.
    pub fn stats(&self) -> Stats {
        self.read().stats
    }

    /// How long ago the publisher last did its maintenance: up to 100 ms if it is polled as it should be. `None` once it
    /// has been dropped.
    pub fn unattended(&self) -> Option<Duration> {
        let posted = self.read();
        posted.is_open.then(|| Duration::from_nanos(monotonic_ns().saturating_sub(posted.at_ns)))
    }
}
