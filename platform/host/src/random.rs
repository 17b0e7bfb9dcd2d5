//! Random ids.

use std::hash::{BuildHasher, RandomState};

/// A number that differs from call to call and from process to process. Not for secrets.
pub fn random() -> u64 {
    RandomState::new().hash_one(crate::monotonic_ns())
}
