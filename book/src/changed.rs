//! The iterator over the books that an event changed.

use std::fmt;

use crate::book::Book;
use crate::entry::Entry;

/// The books that an event changed, each once.
#[derive(Clone)]
pub struct Changed<'a> {
    pub(crate) entries: &'a [Entry],
    pub(crate) places: std::slice::Iter<'a, u32>,
}

impl<'a> Iterator for Changed<'a> {
    type Item = &'a Book;

    #[inline]
    fn next(&mut self) -> Option<&'a Book> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<&'a Book> {
        self.places.nth(skipped).map(|&at| &self.entries[at as usize].book)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.places.size_hint()
    }
}

impl ExactSizeIterator for Changed<'_> {}

impl fmt::Debug for Changed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
