//! Hands events from a receiving thread to the application's, through a bounded crossbeam queue.
//!
//! `feeder.rs` runs the subscriber and fills the queue; `receiver.rs` is the application's end. What happens when the
//! queue is full is the [`Slow`] policy, and it never affects the publisher or any other subscriber.

mod conflation;
mod dropped;
mod entry;
mod feeder;
mod receiver;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, mpsc};
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
pub use receiver::Receiver;
use tickcast_wire::{Pattern, Session};

use crate::engine::Progress;
use crate::monitor::{QueueState, lock};
use crate::{Error, Stats};

/// What to do when the application falls a whole queue behind. A replay waits for an application that is making
/// progress, whatever the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slow {
    /// Stop receiving, and fetch what was missed from gap-fill later. Nothing is lost that the log still has.
    #[default]
    CatchUp,
    /// Keep only the newest quote of each topic. Trades, statuses and notices are all kept, in order; if 131,072 of
    /// those and of distinct topics pile up, it catches up instead.
    Conflate,
    /// Discard the oldest messages, and name them in `lost` notices.
    Drop,
    /// Stop with [`Error::TooSlow`].
    Fail,
}

/// The usual size of the queue, in events.
pub const DEFAULT_QUEUE_EVENTS: usize = 65_536;

enum Command {
    Commit(Progress),
    KeepLease,
    Report(mpsc::Sender<Result<(), Error>>),
    AwaitCommit(Duration, mpsc::Sender<Result<(), Error>>),
    Pattern(Pattern, bool, mpsc::Sender<Result<bool, Error>>),
}

#[derive(Default)]
struct ThreadStatus {
    stats: Stats,
    first_session: Option<Session>,
    error: Option<Error>,
}

struct SharedQueue {
    /// Each entry has its ordinal, so that the receiver sees where some were dropped.
    queue: ArrayQueue<(u64, entry::Entry)>,
    /// Buffers for long messages, on their way back to be used again.
    spare_buffers: ArrayQueue<Vec<u8>>,
    dropped: Mutex<dropped::DropLog>,
    status: Mutex<ThreadStatus>,
    /// Messages that the application has taken.
    delivered: AtomicU64,
    /// The feeder has stopped, and pushes no more.
    done: AtomicBool,
    failed: AtomicBool,
    /// The receiver is asleep, or about to be. The feeder takes the lock only then.
    sleeping: AtomicBool,
    wakeup: (Mutex<()>, Condvar),
}

impl QueueState for SharedQueue {
    fn stats(&self) -> Stats {
        Stats { delivered: self.delivered.load(Relaxed), ..lock(&self.status).stats }
    }

    fn queued(&self) -> usize {
        self.queue.len()
    }

    fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }
}

impl SharedQueue {
    #[inline]
    fn wake(&self) {
        if self.sleeping.load(SeqCst) && self.sleeping.swap(false, SeqCst) {
            let _held = lock(&self.wakeup.0);
            self.wakeup.1.notify_one();
        }
    }
}
