//! How the sending of a lent connection is going. The borrower writes it, and the core reads it to keep deadlines.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Progress {
    has_sent: AtomicBool,
    unsent_bytes: AtomicUsize,
}

impl Progress {
    pub(super) fn note(&self, has_sent: bool, unsent_bytes: usize) {
        self.has_sent.fetch_or(has_sent, Relaxed);
        self.unsent_bytes.store(unsent_bytes, Relaxed);
    }

    /// Whether the socket has taken anything since the last call.
    pub(super) fn take_has_sent(&self) -> bool {
        self.has_sent.swap(false, Relaxed)
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent_bytes.load(Relaxed)
    }
}
