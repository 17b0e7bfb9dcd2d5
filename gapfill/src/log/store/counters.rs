//! How a store tells of its work and its troubles: counters, and errors logged no more often than is useful.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What a store has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreCounters {
    /// Bytes of frames appended to the archive.
    pub archived_bytes: u64,
    /// Ranges that the archive should have had, and lacks. The jump to a new era is not one.
    pub holes: u64,
    /// Bytes of torn tails cut off at recovery.
    pub torn_bytes: u64,
    /// Appends and recoveries that failed, as on a full disk.
    pub write_failures: u64,
    /// Syncs that failed.
    pub sync_failures: u64,
    /// Times that a write or a sync was seen to hang.
    pub stalls: u64,
    /// Segments that retention removed.
    pub expired_segments: u64,
    /// Segments copied to the object store, and verified.
    pub offloaded_segments: u64,
    /// Segments that are due to be offloaded now. It is a level, not a total.
    pub waiting_segments: u64,
    /// Segments removed from the disk that are still served, from the object store.
    pub evicted_segments: u64,
    /// Attempts to offload that failed.
    pub offload_failures: u64,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub(crate) fn set(&self, level: u64) {
        self.0.store(level, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) archived_bytes: Counter,
    pub(crate) holes: Counter,
    pub(crate) torn_bytes: Counter,
    pub(crate) write_failures: Counter,
    pub(crate) sync_failures: Counter,
    pub(crate) stalls: Counter,
    pub(crate) expired_segments: Counter,
    pub(crate) offloaded_segments: Counter,
    pub(crate) waiting_segments: Counter,
    pub(crate) evicted_segments: Counter,
    pub(crate) offload_failures: Counter,
}

impl Counters {
    pub(crate) fn read(&self) -> StoreCounters {
        StoreCounters {
            archived_bytes: self.archived_bytes.0.load(Relaxed),
            holes: self.holes.0.load(Relaxed),
            torn_bytes: self.torn_bytes.0.load(Relaxed),
            write_failures: self.write_failures.0.load(Relaxed),
            sync_failures: self.sync_failures.0.load(Relaxed),
            stalls: self.stalls.0.load(Relaxed),
            expired_segments: self.expired_segments.0.load(Relaxed),
            offloaded_segments: self.offloaded_segments.0.load(Relaxed),
            waiting_segments: self.waiting_segments.0.load(Relaxed),
            evicted_segments: self.evicted_segments.0.load(Relaxed),
            offload_failures: self.offload_failures.0.load(Relaxed),
        }
    }
}

/// Logs an error at once, and then every five seconds for as long as it recurs.
#[derive(Default)]
pub(crate) struct Alarm {
    quiet_until: Option<Instant>,
    is_raised: bool,
}

impl Alarm {
    pub(crate) fn raise(&mut self, now: Instant, error: impl fmt::Display) {
        if self.quiet_until.is_none_or(|until| now >= until) {
            (self.quiet_until, self.is_raised) = (Some(now + Duration::from_secs(5)), true);
            tracing::error!("{error}");
        }
    }

    /// Whether it has logged anything since this was last asked.
    pub(crate) fn take_raised(&mut self) -> bool {
        std::mem::take(&mut self.is_raised)
    }
}
