//! The concurrency argument: a circular buffer of atomic words, which one writer overwrites while others read.
//!
//! ```text
//! writer                                    reader, of words below a head that it has loaded
//! store tail, past what will be replaced    load the words
//! fence(Release)                            fence(Acquire)
//! store the words                           load tail: is it past the first word?
//! store head, Release
//! ```
//!
//! If a reader loaded any word that the writer has replaced, the two fences synchronise, so it also sees the new tail
//! and discards its copy. Being lapped is thus a normal result, never a wrong one. Readers map the file read-only,
//! where only Relaxed loads are sound; hence fences in place of Acquire loads.
//!
//! It is generic over the atomic type so that loom can try every interleaving of this very code.

use std::sync::atomic::{self, AtomicU64, Ordering};

pub(crate) trait Word {
    fn get(&self) -> u64;
    fn set(&self, value: u64, order: Ordering);
    fn fence(order: Ordering);
}

impl Word for AtomicU64 {
    #[inline]
    fn get(&self) -> u64 {
        self.load(Ordering::Relaxed)
    }

    #[inline]
    fn set(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    #[inline]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

/// Positions count bytes ever written, and are multiples of 8.
pub(crate) struct Words<'a, W> {
    pub(crate) head: &'a W,
    pub(crate) tail: &'a W,
    pub(crate) data: &'a [W],
}

impl<W: Word> Words<'_, W> {
    /// Gives up everything below `tail`, before it is overwritten.
    #[inline]
    pub(crate) fn retire(&self, tail: u64) {
        self.tail.set(tail, Ordering::Relaxed);
        W::fence(Ordering::Release);
    }

    #[inline]
    pub(crate) fn write(&self, position: u64, bytes: &[u8]) {
        let (chunks, _) = bytes.as_chunks::<8>();
        let (before, after) = self.span(position, chunks.len());
        let (first, second) = chunks.split_at(before.len());
        for (words, chunks) in [(before, first), (after, second)] {
            for (word, chunk) in words.iter().zip(chunks) {
                word.set(u64::from_ne_bytes(*chunk), Ordering::Relaxed);
            }
        }
    }

    #[inline]
    pub(crate) fn publish(&self, head: u64) {
        self.head.set(head, Ordering::Release);
    }

    #[inline]
    pub(crate) fn head(&self) -> u64 {
        let head = self.head.get();
        W::fence(Ordering::Acquire);
        head
    }

    /// Copies words that lie below a head already loaded. Returns whether the copy can be trusted.
    #[inline]
    #[must_use]
    pub(crate) fn read(&self, position: u64, bytes: &mut [u8]) -> bool {
        let (chunks, _) = bytes.as_chunks_mut::<8>();
        let (before, after) = self.span(position, chunks.len());
        let (first, second) = chunks.split_at_mut(before.len());
        for (words, chunks) in [(before, first), (after, second)] {
            for (word, chunk) in words.iter().zip(chunks) {
                *chunk = word.get().to_ne_bytes();
            }
        }
        W::fence(Ordering::Acquire);
        self.tail.get() <= position
    }

    /// `count` words from `position`: those before the buffer's end, and those after it wraps.
    #[inline]
    pub(crate) fn span(&self, position: u64, count: usize) -> (&[W], &[W]) {
        let (after, before) = self.data.split_at((position / 8 % self.data.len() as u64) as usize);
        let before = &before[..count.min(before.len())];
        (before, &after[..(count - before.len()).min(after.len())])
    }
}

#[cfg(test)]
mod tests;
