//! The messages from the first that left a book in mid-event on. They wait until no book is, so that what has been
//! applied is always the state at the end of an event.
//!
//! An event may never end, so the wait is bounded. A book whose event has been applied in part is not waited for again
//! until that event ends, and snapshots have a stand-in for it meanwhile.

use std::collections::HashSet;
use std::mem;
use std::time::{Duration, Instant};

use tickcast_wire::{Message, Seq, Timestamp};

use super::books::Books;
use super::entry::ends_event;
use super::table::{append, decode, encoded_bytes, messages_in};

pub(super) const MAX_HELD_BYTES: usize = 32 << 20;
/// By send times, so that the same log gives the same snapshots; and by the clock, for a channel that has gone silent.
const MAX_HELD_NS: u64 = 5_000_000_000;
/// The memory that is kept between events.
const IDLE_BYTES: usize = 64 << 10;

pub(super) struct Held {
    bytes: Vec<u8>,
    pub(super) max_bytes: usize,
    since: Timestamp,
    /// The first message that was held when the clock was last looked at, and when that was first so.
    seen: Option<(Seq, Instant)>,
    /// How many books are awaited, and those whose held messages begin or end an event.
    awaited: usize,
    books: Vec<u32>,
}

impl Held {
    pub(super) fn new() -> Self {
        Self {
            bytes: Vec::new(),
            max_bytes: MAX_HELD_BYTES,
            since: Timestamp(0),
            seen: None,
            awaited: 0,
            books: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn first(&self) -> Option<Seq> {
        decode(&self.bytes).map(|message| message.seq())
    }

    /// Notes the next message of a book.
    #[inline]
    pub(super) fn note(&mut self, books: &mut Books, id: u32, is_last: bool) {
        let book = books.get(id);
        match (book.is_awaited, is_last) {
            (Some(was), _) => self.awaited -= usize::from(was),
            // It ends no event, or goes on with one that is no longer waited for.
            (None, _) if is_last == book.open.is_none() => return,
            // With nothing held, it is applied at once.
            (None, true) if self.bytes.is_empty() => return,
            (None, _) => self.books.push(id),
        }
        book.is_awaited = Some(!is_last);
        self.awaited += usize::from(!is_last);
    }

    /// Whether a book is in mid-event after the last message that was noted.
    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        self.awaited > 0
    }

    /// Holds a message. If that passes a limit, returns the sequence number before which all must be applied.
    #[inline]
    pub(super) fn push(&mut self, message: &Message<'_>) -> Option<Seq> {
        if self.is_empty() {
            self.since = message.send_time();
        }
        append(message, &mut self.bytes);
        let is_over =
            self.bytes.len() > self.max_bytes || message.send_time().0.saturating_sub(self.since.0) > MAX_HELD_NS;
        is_over.then(|| self.newer_half(message))
    }

    /// Half, so that a young event is still waited for, and this does not come again at once.
    #[cold]
    fn newer_half(&self, newest: &Message<'_>) -> Seq {
        let mut left = self.bytes.len();
        let older = messages_in(&self.bytes).take_while(|message| {
            let is_old = newest.send_time().0.saturating_sub(message.send_time().0) > MAX_HELD_NS / 2;
            let is_older = is_old || left > self.max_bytes / 2;
            left -= encoded_bytes(message);
            is_older
        });
        older.last().map_or(newest.seq(), |message| message.seq()) + 1
    }

    /// Whether the same message has been the first for too long.
    pub(super) fn is_overdue(&mut self, now: Instant) -> bool {
        self.seen = self.first().map(|first| self.seen.filter(|(seen, _)| *seen == first).unwrap_or((first, now)));
        self.seen.is_some_and(|(_, since)| now - since > Duration::from_nanos(MAX_HELD_NS))
    }

    /// Takes all the messages, and waits for no book. Give the buffer back.
    #[inline]
    pub(super) fn take(&mut self, books: &mut Books) -> Vec<u8> {
        self.books.drain(..).for_each(|id| books.get(id).is_awaited = None);
        self.awaited = 0;
        mem::take(&mut self.bytes)
    }

    #[inline]
    pub(super) fn give_back(&mut self, mut buffer: Vec<u8>) {
        if self.bytes.capacity() == 0 && buffer.capacity() <= IDLE_BYTES {
            buffer.clear();
            self.bytes = buffer;
        }
    }

    /// Where the fewest of the `selected` books are in mid-event, if that is fewer than are `open` now.
    pub(super) fn calmest(&self, mut open: HashSet<Box<[u8]>>, mut selected: impl FnMut(&[u8]) -> bool) -> Option<Seq> {
        let (mut fewest, mut calmest) = (open.len(), None);
        for message in messages_in(&self.bytes).filter(|message| selected(message.topic_bytes())) {
            match ends_event(&message) {
                Some(true) => _ = open.remove(message.topic_bytes()),
                Some(false) => _ = open.insert(message.topic_bytes().into()),
                None => {}
            }
            if open.len() < fewest {
                fewest = open.len();
                calmest = Some(message.seq() + 1);
            }
        }
        calmest
    }
}
