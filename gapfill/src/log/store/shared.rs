//! What a store's threads have in common.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use tickcast_host::monotonic_ns;
use tickcast_ring::ArchiveGate;

use super::options::ArchiveOptions;
use super::view::View;
use crate::log::Counters;

#[derive(Default)]
pub(super) struct StoreState {
    pub(super) options: ArchiveOptions,
    pub(super) gate: ArchiveGate,
    pub(super) counters: Arc<Counters>,
    /// Its readers never wait for each other, and one of them may be a pinned publisher.
    pub(super) view: RwLock<Option<Arc<View>>>,

    /// Asks the archiver to finish.
    pub(super) is_finishing: AtomicBool,
    /// The archiver has finished, and asks the same of the other threads.
    pub(super) is_closing: AtomicBool,
    /// They have finished too, but for the offloader, which may now make its last round. Holding it while it is
    /// `false` keeps the archiver from letting go of the directory.
    pub(super) is_closed: Mutex<bool>,
    /// Something has been appended since the last sync began.
    pub(super) is_dirty: AtomicBool,
    /// The next sync should not wait for its interval.
    pub(super) is_sync_urgent: AtomicBool,
    pub(super) appending: Stopwatch,
    pub(super) syncing: Stopwatch,
}

impl StoreState {
    pub(super) fn view(&self) -> Option<Arc<View>> {
        self.view.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn show(&self, view: Option<View>) {
        let view = view.map(Arc::new);
        // Dropped once the lock is free, since unmapping a ring takes a while.
        let _previous = std::mem::replace(&mut *self.view.write().unwrap_or_else(PoisonError::into_inner), view);
    }
}

/// Lets another thread see how long a piece of disk work has been going on.
#[derive(Default)]
pub(super) struct Stopwatch {
    /// 0 between pieces of work.
    pub(super) started_ns: AtomicU64,
}

impl Stopwatch {
    pub(super) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        self.started_ns.store(monotonic_ns(), SeqCst);
        let result = work();
        self.started_ns.store(0, SeqCst);
        result
    }
}
