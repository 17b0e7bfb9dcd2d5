//! The monotonic clock, as a plain count that processes can compare, and random ids.

use std::hash::{BuildHasher, RandomState};

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on the host's monotonic clock, which every process on it shares and which never steps.
#[inline]
pub fn monotonic_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A number that differs from call to call and from process to process. Not for secrets.
pub fn random() -> u64 {
    RandomState::new().hash_one(monotonic_ns())
}
