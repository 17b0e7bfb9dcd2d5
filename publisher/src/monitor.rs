//! A publisher's counters, and a view of them from other threads. It posts them now and then, and never waits to.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tickcast_host::monotonic_ns;

/// What a publisher has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Events that were given a sequence number.
    pub published: u64,
    /// Bytes handed to the kernel, on all lines.
    pub sent_bytes: u64,
    /// Datagrams that the kernel refused, or dropped at a full transmit queue. Their frames are logged all the same.
    pub send_errors: u64,
    /// Times that a full ring waited for the archiver.
    pub archive_waits: u64,
    /// System calls made to wake a ring's readers. There are none while no reader sleeps.
    pub wake_calls: u64,
}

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
        let mut posted = self.lock();
        posted.stats = stats;
        posted.is_open = false;
    }

    fn lock(&self) -> MutexGuard<'_, Posted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The counters, as they were [`unattended`](Self::unattended) ago.
    pub fn stats(&self) -> Stats {
        self.lock().stats
    }

    /// How long ago the publisher last did its maintenance: up to 100 ms if it is polled as it should be. `None` once it
    /// has been dropped.
    pub fn unattended(&self) -> Option<Duration> {
        let posted = *self.lock();
        posted.is_open.then(|| Duration::from_nanos(monotonic_ns().saturating_sub(posted.at_ns)))
    }
}
