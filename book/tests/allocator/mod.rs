//! The global allocator of the tests that count allocations. Other crates' tests have a symbolic link to this file, which
//! packaging turns into a copy.
#![allow(unsafe_code)]
#![allow(dead_code, reason = "no test needs every count")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static IN_PROCESS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static ON_THREAD: Cell<u64> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

/// How many allocations this thread has made.
pub(crate) fn on_thread() -> u64 {
    ON_THREAD.get()
}

/// The same for all threads. It is never exact, since the test harness allocates when it likes.
pub(crate) fn in_process() -> u64 {
    IN_PROCESS.load(Relaxed)
}

/// What this thread has allocated, less what it has freed.
pub(crate) fn bytes_held() -> isize {
    BYTES.get()
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_PROCESS.fetch_add(1, Relaxed);
        ON_THREAD.set(ON_THREAD.get() + 1);
        BYTES.set(BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
