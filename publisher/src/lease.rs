//! Fences an elected publisher: once another may have taken its place, nothing more is logged or sent.
//!
//! Each batch reads the wall clock anyway, to stamp its frames. The lease is checked only when that clock has moved by
//! a millisecond, either way, as it has after any pause that matters; so a lone message costs no further reading.

use std::fmt::Debug;
use std::sync::Arc;

use tickcast_wire::{Session, Timestamp};

const CHECK_EVERY_NS: u64 = 1_000_000;

/// A right to publish that an election has given, for as long as it lasts.
pub trait LeaderLease: Debug + Send + Sync {
    /// The session, and an era that is no other publisher's.
    fn session_and_era(&self) -> (Session, u64);
    /// Whether nobody else can have been elected. It must not block. Only the publishing thread calls it, at least
    /// every 100 ms while it is healthy, so a call also shows that the thread is alive.
    fn is_valid(&self) -> bool;
    /// Claims every era up to this one too. Returns whether it could.
    fn reserve_era(&self, era: u64) -> bool;
}

#[derive(Default)]
pub(crate) struct LeaseGuard {
    lease: Option<Arc<dyn LeaderLease>>,
    checked_at: u64,
    /// The latest era that is known to be this publisher's.
    era: u64,
    pub(crate) is_deposed: bool,
}

impl LeaseGuard {
    pub(crate) fn new(lease: Option<Arc<dyn LeaderLease>>) -> Self {
        Self { era: lease.as_ref().map_or(u64::MAX, |it| it.session_and_era().1), lease, ..Self::default() }
    }

    /// Whether the lease should be checked, given a fresh reading of the wall clock.
    #[inline]
    pub(crate) fn is_due(&mut self, now: Timestamp) -> bool {
        let is_due = self.lease.is_some() && now.0.abs_diff(self.checked_at) >= CHECK_EVERY_NS;
        if is_due {
            self.checked_at = now.0;
        }
        is_due
    }

    pub(crate) fn check(&mut self) {
        self.is_deposed |= self.lease.as_ref().is_some_and(|lease| !lease.is_valid());
    }

    /// Call it before sequence numbers run on into `era`.
    pub(crate) fn reserve_era(&mut self, era: u64) {
        if let Some(lease) = self.lease.as_ref().filter(|_| era > self.era && !self.is_deposed) {
            self.is_deposed = !lease.reserve_era(era);
            self.era = era;
        }
    }
}

#[cfg(test)]
mod tests;
