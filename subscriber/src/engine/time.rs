//! The engine's two clocks, as types that cannot be mixed up. A span of time is a `u64` of nanoseconds.

use std::ops::{Add, Sub};

pub(crate) const MILLISECOND: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1000 * MILLISECOND;

/// The most that [`EngineTime`] moves between two turns.
const LONGEST_STEP_NS: u64 = 200 * MILLISECOND;
/// How often an owner checks its timeouts. When it has news, its deadline is [`Time::ZERO`] instead.
pub(crate) const CHECK_EVERY_NS: u64 = 25 * MILLISECOND;

/// Nanoseconds on one of the two clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time<const IS_MONOTONIC: bool>(pub(crate) u64);

/// The clock for timeouts, which leaves out long pauses. A process that was stopped or blocked has neither listened
/// nor given gap-fill a chance to answer, so no deadline may pass meanwhile.
pub(crate) type EngineTime = Time<false>;

/// The host's monotonic clock, for what runs on while this process is stopped: a lease, or the age of a publisher.
pub(crate) type MonotonicTime = Time<true>;

impl<const IS_MONOTONIC: bool> Time<IS_MONOTONIC> {
    /// As a deadline, one that has always passed.
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

impl<const IS_MONOTONIC: bool> Add<u64> for Time<IS_MONOTONIC> {
    type Output = Self;

    fn add(self, span_ns: u64) -> Self {
        Self(self.0.saturating_add(span_ns))
    }
}

impl<const IS_MONOTONIC: bool> Sub for Time<IS_MONOTONIC> {
    type Output = u64;

    fn sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// The present, on both clocks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    pub(crate) now: EngineTime,
    pub(crate) monotonic: MonotonicTime,
}

impl Clock {
    pub(crate) fn move_to(&mut self, monotonic: MonotonicTime) {
        self.now = self.now + (monotonic - self.monotonic).min(LONGEST_STEP_NS);
        self.monotonic = self.monotonic.max(monotonic);
    }
}
