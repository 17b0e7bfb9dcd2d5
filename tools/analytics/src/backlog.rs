//! A few events, kept so that their topics' state can be fetched from memory all at once.

use tickcast_wire::{Seq, Timestamp};

use crate::topics::Key;
use crate::totals::Sample;

/// Enough to keep the memory busy, and few enough that what was fetched is still near when it is used.
pub(crate) const BACKLOG_EVENTS: usize = 64;

/// All that windows and alerts need of a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) key: Key,
    pub(crate) sample: Sample,
    pub(crate) time: Timestamp,
    pub(crate) seq: Seq,
}

/// It is never left full.
#[derive(Clone, Debug)]
pub(crate) struct Backlog {
    entries: [Entry; BACKLOG_EVENTS],
    /// The place of each one's channel among the lanes.
    places: [u8; BACKLOG_EVENTS],
    length: usize,
}

impl Backlog {
    pub(crate) fn new() -> Self {
        let blank = Entry { key: Key::NONE, sample: Sample::Broken, time: Timestamp(0), seq: Seq(0) };
        Self { entries: [blank; BACKLOG_EVENTS], places: [0; BACKLOG_EVENTS], length: 0 }
    }

    /// Returns whether it is now full.
    #[inline(always)]
    pub(crate) fn push(&mut self, place: usize, entry: Entry) -> bool {
        (self.places[self.length], self.entries[self.length]) = (place as u8, entry);
        self.length += 1;
        self.length == BACKLOG_EVENTS
    }

    /// Empties it, and lends what it held.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> impl Iterator<Item = (usize, &Entry)> + Clone {
        self.places.iter().map(|&place| place.into()).zip(&self.entries[..std::mem::take(&mut self.length)])
    }
}
