//! A page of shared memory by which the processes of a run keep in step, apart from the system being measured. It has
//! no name, so nothing is left when they have gone.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};

const BYTES: usize = 4096;
/// Signals are two cache lines apart, so that writing one does not slow a reader of another.
const WORDS_APART: usize = 16;

/// In the order in which they are set. All start at 0.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Signal {
    /// The publisher is listening.
    Opened,
    /// Every process of a fan-out has been started.
    Started,
    /// How many subscribers hear its probes.
    Connected,
    /// The standby has reached gap-fill, or the neighbour is at work.
    ThirdReady,
    /// Any loss is in place, and the run may start.
    Go,
    /// The number of the latest message delivered.
    Progress,
    /// When the standby got its first message.
    TakeoverNs,
    /// One more than the last number, once all are sent.
    End,
    /// How many subscribers expect no more.
    Done,
}

#[derive(Clone, Copy)]
pub(crate) struct ControlPage(&'static [AtomicU64; BYTES / 8]);

impl ControlPage {
    /// A new page of zeros, and its file, which children inherit.
    pub(crate) fn create() -> io::Result<(Self, File)> {
        let file = File::from(memfd_create("tickcast-bench", MemfdFlags::empty())?);
        file.set_len(BYTES as u64)?;
        Ok((Self::inherit(file.as_raw_fd())?, file))
    }

    /// Maps the file for the rest of the process's life.
    #[allow(unsafe_code)]
    pub(super) fn inherit(descriptor: RawFd) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the parent left the descriptor open. The mapping is new, aligned, never unmapped, and seen only as
        // atomics, for which any bytes are valid.
        unsafe {
            let page = mmap(ptr::null_mut(), BYTES, access, MapFlags::SHARED, BorrowedFd::borrow_raw(descriptor), 0)?;
            Ok(Self(&*page.cast()))
        }
    }

    pub(crate) fn clear(self) {
        self.0.iter().for_each(|word| word.store(0, Ordering::Release));
    }

    #[inline]
    pub(crate) fn get(self, signal: Signal) -> u64 {
        self.0[signal as usize * WORDS_APART].load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn is_set(self, signal: Signal) -> bool {
        self.get(signal) != 0
    }

    #[inline]
    pub(crate) fn set(self, signal: Signal, value: u64) {
        self.0[signal as usize * WORDS_APART].store(value, Ordering::Release);
    }

    pub(super) fn increment(self, signal: Signal) {
        self.0[signal as usize * WORDS_APART].fetch_add(1, Ordering::AcqRel);
    }
}
