//! The workload that every system carries, and the loops that time it.
//!
//! A system supplies a [`Sender`] and a [`Receiver`]. The loops are generic over them, so they cost every system the
//! same, and no system sees a clock or a histogram. A peer's program hands its one argument to [`Worker::start`].

mod board;
mod job;
mod market;
mod memory;
mod receive;
mod send;
mod worker;

use anyhow::Result;
use tickcast_host::monotonic_ns;

#[cfg(feature = "runner")]
pub(crate) use board::{Board, Slot};
pub use job::{Job, Pace, Role, Transport, Workload};
#[cfg(feature = "runner")]
pub(crate) use market::Market;
pub use market::{Record, Seen};
pub use worker::Worker;
#[cfg(feature = "runner")]
pub(crate) use worker::{Tally, histogram, peak_rss_bytes, recorded};

/// A system's publishing side.
pub trait Sender {
    /// Whether it refuses messages while its subscriber is behind. If not, the harness holds back an unpaced run.
    const PUSHES_BACK: bool = false;

    /// Queues a message. `false` means that there is no room: flush, and try again.
    fn send(&mut self, record: &Record) -> Result<bool>;

    /// Sends all that is queued.
    fn flush(&mut self) -> Result<()>;

    /// Flushes, and does one turn of its background work.
    fn idle(&mut self) -> Result<()> {
        self.flush()
    }

    /// Does its background work until a time on the monotonic clock, and returns the time then.
    fn wait_until(&mut self, deadline_ns: u64) -> Result<u64> {
        loop {
            match monotonic_ns() {
                now_ns if now_ns >= deadline_ns => return Ok(now_ns),
                _ => self.idle()?,
            }
        }
    }
}

/// A system's subscribing side.
pub trait Receiver {
    /// Whether what is missing may yet come, so that it is worth waiting for.
    const REPAIRS: bool = true;

    /// Gives `take` the messages that are ready, or a batch of them.
    fn poll(&mut self, take: impl FnMut(Seen<'_>)) -> Result<()>;

    /// Its own counters, by name, which are summed over the rounds.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}
