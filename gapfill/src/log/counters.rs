//! What a store has done, counted by its threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a store has done since it was opened.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct StoreCounters {
            $($(#[$doc])* pub $name: u64,)*
        }

        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub(crate) $name: Counter,)*
        }

        impl Counters {
            pub(crate) fn read(&self) -> StoreCounters {
                StoreCounters { $($name: self.$name.0.load(Relaxed),)* }
            }
        }
    };
}

counters! {
    /// Bytes of frames appended to the archive.
    archived_bytes,
    /// Ranges that the archive should have had, and lacks. The jump to a new era is not one.
    holes,
    /// Bytes of torn tails cut off at recovery.
    torn_bytes,
    /// Appends and recoveries that failed, as on a full disk.
    write_failures,
    /// Syncs that failed.
    sync_failures,
    /// Times that a write or a sync was seen to hang.
    stalls,
    /// Segments that retention removed.
    expired_segments,
    /// Segments copied to the object store, and verified.
    offloaded_segments,
    /// Segments that are due to be offloaded now. It is a level, not a total.
    waiting_segments,
    /// Segments removed from the disk that are still served, from the object store.
    evicted_segments,
    /// Attempts to offload that failed.
    offload_failures,
    /// Times that a book passed a limit, so that snapshots cannot give it whole until it is cleared.
    refused_books,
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
