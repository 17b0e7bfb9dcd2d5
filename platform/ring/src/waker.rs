//! How a ring's writer wakes readers that sleep, and why no wake-up is lost. `sleeper.rs` is the other side.
//!
//! A **wake call** rewrites a spare byte of the ring's file. The kernel then makes the inotify descriptor of every
//! sleeper readable: one call for any number of them, which never waits, and which none can take from another.
//!
//! The writer makes such calls only while a sleeper has a **lease**. It counts rounds in the header, about ten a second,
//! and in each it asks the kernel whether anyone has locked the file's byte of that number. A sleeper keeps the next few
//! locked. So it needs no right to write, and its lease ends when it dies, is stopped, or no longer sleeps.
//!
//! ```text
//! writer                                 sleeper, which already watches the file
//! store Waking = 1, Release              empty the inotify descriptor
//! append; wake call                      load Waking; fence(Acquire)
//! append; wake call ...                  look at the ring: is there news?
//! store Waking = 0; wake call            if not, sleep: for long if Waking was 1, and else for a moment
//! ```
//!
//! A sleeper that loaded 1 sees all that was appended before that was stored. Every later append, and the store of 0, is
//! followed by a wake call. If that call came before the descriptor was emptied, the kernel's lock on the descriptor
//! makes the change visible to the look. If it came after, the descriptor is readable. The writer never reads what a
//! sleeper has written, so it needs no fence, and between rounds it only tests a flag of its own.
//!
//! A writer that is killed between an append and its call, or whose successor makes no calls, leaves `Waking` at 1 in
//! vain. That is why even a long sleep is bounded.

use std::os::unix::fs::FileExt;
use std::sync::atomic::{Ordering::Release, fence};

use crate::layout::{Field, Memory, WAKE_BYTE_AT};
use crate::locks;

pub(crate) struct Waker {
    is_waking: bool,
}

impl Waker {
    /// It keeps the word of a writer before it, since sleepers may be relying on that.
    pub(crate) fn new(memory: &Memory) -> Self {
        Self { is_waking: memory.get(Field::Waking) != 0 }
    }

    /// Returns whether it made a wake call.
    #[inline]
    pub(crate) fn wake(&self, memory: &Memory) -> bool {
        if self.is_waking {
            call(memory);
        }
        self.is_waking
    }

    /// Starts a round.
    pub(crate) fn check_sleepers(&mut self, memory: &Memory) {
        let Some(file) = memory.mapping.file() else { return };
        let round = memory.round() + 1;
        memory.set(Field::Round, round);
        if locks::is_held(file, round) != self.is_waking {
            self.is_waking = !self.is_waking;
            fence(Release);
            memory.set(Field::Waking, self.is_waking.into());
            call(memory);
        }
    }
}

/// The page is allocated, so this has no reason to fail. If it does, sleepers are only late.
#[inline(never)]
fn call(memory: &Memory) {
    let _ = memory.mapping.file().map(|file| file.write_at(&[0], WAKE_BYTE_AT));
}
