//! How the processes of a run keep in step, apart from the system being measured.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use super::memory;

/// Slots are two cache lines apart, so that writing one does not slow a reader of another.
const WORDS_APART: usize = 16;

/// In the order in which they are set. All start at 0.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Slot {
    /// The publisher is listening.
    Opened,
    /// Every process of a fan-out has been started.
    Started,
    /// How many subscribers hear its probes.
    Connected,
    /// The standby has reached gap-fill.
    Standing,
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
pub(crate) struct Board(&'static [AtomicU64]);

impl Board {
    /// A new board, and the file by which children find it.
    pub(crate) fn create() -> io::Result<(Self, File)> {
        let file = memory::create()?;
        Ok((Self::inherit(std::os::fd::AsRawFd::as_raw_fd(&file))?, file))
    }

    pub(super) fn inherit(descriptor: RawFd) -> io::Result<Self> {
        memory::map(descriptor).map(|words| Self(words))
    }

    pub(crate) fn clear(self) {
        self.0.iter().for_each(|word| word.store(0, Ordering::Release));
    }

    #[inline]
    pub(crate) fn get(self, slot: Slot) -> u64 {
        self.0[slot as usize * WORDS_APART].load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn is_set(self, slot: Slot) -> bool {
        self.get(slot) != 0
    }

    #[inline]
    pub(crate) fn set(self, slot: Slot, value: u64) {
        self.0[slot as usize * WORDS_APART].store(value, Ordering::Release);
    }

    pub(super) fn count(self, slot: Slot) {
        self.0[slot as usize * WORDS_APART].fetch_add(1, Ordering::AcqRel);
    }
}
