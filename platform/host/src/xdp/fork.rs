//! Keeps descriptors from the child of a `fork`, which would otherwise hold the interface after this process has died.
//!
//! Linux has no flag for that, so a handler in the child puts a harmless descriptor in the place of each. Their numbers
//! stay taken, so that nothing there can close or use another's by mistake.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

static LISTED: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The list is locked across a fork, so that the child finds it whole.
    static HELD: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) };
}

/// A descriptor that a forked child does not keep.
pub(super) struct CloseOnFork(OwnedFd);

impl CloseOnFork {
    pub(super) fn new(descriptor: impl Into<OwnedFd>) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers cannot unwind, and the child's neither allocates nor waits.
        HANDLERS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
        let descriptor = descriptor.into();
        listed().push(descriptor.as_raw_fd());
        Self(descriptor)
    }
}

impl AsFd for CloseOnFork {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        listed().retain(|&number| number != self.0.as_raw_fd());
    }
}

fn listed() -> MutexGuard<'static, Vec<RawFd>> {
    LISTED.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before() {
    let _ = HELD.try_with(|held| held.set(Some(listed())));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    let Ok(Some(numbers)) = HELD.try_with(Cell::take) else { return };
    // SAFETY: these calls take no pointer, and each listed number is a `CloseOnFork`'s, which stays open. If the first
    // fails, so do the others, and nothing changes.
    unsafe {
        let harmless = libc::eventfd(0, libc::EFD_CLOEXEC);
        numbers.iter().for_each(|&number| _ = libc::dup3(harmless, number, libc::O_CLOEXEC));
        libc::close(harmless);
    }
}
