//! The clocks, as plain counts that processes can compare, and random ids.

use std::hash::{BuildHasher, RandomState};

use rustix::time::{ClockId, Timespec, clock_gettime};

/// Nanoseconds on the host's monotonic clock, which every process on it shares and which never steps.
#[inline]
pub fn monotonic_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds since 1970. It is quicker than the standard library's way, by what a quote in shared memory would notice.
#[inline]
pub fn wall_clock_ns() -> u64 {
    let time = clock_gettime(ClockId::Realtime);
    u64::try_from(time.tv_sec).map_or(0, |seconds| seconds * 1_000_000_000 + time.tv_nsec as u64)
}

/// A clock that moves every few milliseconds, and costs a few nanoseconds to read.
#[inline]
pub(crate) fn kernel_tick() -> Timespec {
    clock_gettime(ClockId::MonotonicCoarse)
}

/// A number that differs from call to call and from process to process. Not for secrets.
pub fn random() -> u64 {
    RandomState::new().hash_one(monotonic_ns())
}
