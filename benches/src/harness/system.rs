//! What a system supplies to be measured.

use anyhow::Result;
use tickcast_host::monotonic_ns;

use super::{Record, Seen};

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
