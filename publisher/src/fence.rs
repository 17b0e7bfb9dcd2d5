//! Stops an elected publisher once another may have taken its place. From then on nothing is logged or sent.
//!
//! Each batch reads the wall clock anyway, to stamp its frames. The mandate is asked only when that clock has moved by
//! a millisecond, either way, as it has after any pause that matters; so a lone message costs no further reading.

use std::fmt::Debug;
use std::sync::Arc;

use tickcast_wire::{Session, Timestamp};

const ASK_EVERY_NS: u64 = 1_000_000;

/// A right to publish that an election has given, for as long as it lasts.
pub trait Mandate: Debug + Send + Sync {
    /// The session, and an era that is no other publisher's.
    fn session_and_era(&self) -> (Session, u64);
    /// Whether nobody else can have been elected. It must not block. Only the publishing thread asks, at least every
    /// 100 ms while it is healthy, so asking is also its sign of life.
    fn is_valid(&self) -> bool;
    /// Claims every era up to this one too. Returns whether it could.
    fn reserve_era(&self, era: u64) -> bool;
}

#[derive(Default)]
pub(crate) struct Fence {
    mandate: Option<Arc<dyn Mandate>>,
    asked_at: u64,
    /// The latest era that is known to be this publisher's.
    era: u64,
    pub(crate) is_shut: bool,
}

impl Fence {
    pub(crate) fn new(mandate: Option<Arc<dyn Mandate>>) -> Self {
        Self { era: mandate.as_ref().map_or(u64::MAX, |it| it.session_and_era().1), mandate, ..Self::default() }
    }

    /// Whether to ask, now that the wall clock has been read.
    #[inline]
    pub(crate) fn is_due(&mut self, now: Timestamp) -> bool {
        let is_due = self.mandate.is_some() && now.0.abs_diff(self.asked_at) >= ASK_EVERY_NS;
        if is_due {
            self.asked_at = now.0;
        }
        is_due
    }

    pub(crate) fn ask(&mut self) {
        self.is_shut |= self.mandate.as_ref().is_some_and(|mandate| !mandate.is_valid());
    }

    /// Call it before numbers run on into `era`.
    pub(crate) fn reserve_era(&mut self, era: u64) {
        if let Some(mandate) = self.mandate.as_ref().filter(|_| era > self.era && !self.is_shut) {
            (self.is_shut, self.era) = (!mandate.reserve_era(era), era);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    /// Valid for its first two askings, and for eras up to 4.
    #[derive(Debug, Default)]
    struct Brief(AtomicU64);

    impl Mandate for Brief {
        fn session_and_era(&self) -> (Session, u64) {
            (Session(1), 3)
        }

        fn is_valid(&self) -> bool {
            self.0.fetch_add(1, Relaxed) != 2
        }

        fn reserve_era(&self, era: u64) -> bool {
            era == 4
        }
    }

    fn fence() -> Fence {
        Fence::new(Some(Arc::new(Brief::default())))
    }

    #[test]
    fn it_asks_when_the_clock_has_moved_either_way_and_stays_shut() {
        let mut fence = fence();
        let due = [5_000_000, 5_000_100, 5_999_999, 6_000_000, 1_000].map(|now| fence.is_due(Timestamp(now)));
        assert_eq!(due, [true, false, false, true, true]);
        let shut = [(); 4].map(|()| {
            fence.ask();
            fence.is_shut
        });
        assert_eq!(shut, [false, false, true, true]);
    }

    #[test]
    fn it_shuts_before_an_era_that_it_cannot_have() {
        let mut fence = fence();
        let shut = [3, 4, 4, 5].map(|era| {
            fence.reserve_era(era);
            fence.is_shut
        });
        assert_eq!(shut, [false, false, false, true]);
    }
}
