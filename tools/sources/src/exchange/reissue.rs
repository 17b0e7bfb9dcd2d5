//! Gives readers every book again, after a snapshot's definitions and statuses. It does so in turns, so that a whole
//! market's books keep no socket waiting.

use tickcast_formats::internal::LiveDecoder;

use super::cursor::Cursor;
use super::glimpse::Reference;
use super::seams::Sink;

/// About how many ticks are given before the sockets are read again.
const TICKS_PER_TURN: usize = 1024;

#[derive(Default)]
pub(super) struct Reissue {
    /// The first is last.
    references: Vec<Reference>,
    /// While it is under way: the next book's index.
    next_book: Option<usize>,
}

impl Reissue {
    /// They go before the books, once it has started.
    pub(super) fn set_references(&mut self, references: Vec<Reference>) {
        self.references = references;
        self.references.reverse();
    }

    pub(super) fn start(&mut self) {
        self.next_book = Some(0);
    }

    #[inline]
    pub(super) fn is_under_way(&self) -> bool {
        self.next_book.is_some()
    }

    /// Takes a turn, if it is under way. Returns whether it is done.
    pub(super) fn give(&mut self, decoder: &mut LiveDecoder, cursor: &mut Cursor, sink: &mut impl Sink) -> bool {
        let Some(index) = &mut self.next_book else { return true };
        cursor.again(sink);
        let mut given = 0;
        while given < TICKS_PER_TURN {
            given += 1;
            if let Some(reference) = self.references.pop() {
                reference.tick().iter().for_each(|tick| sink.publish(tick));
            } else if decoder.give_again(*index, cursor.detail.latest_time) {
                *index += 1;
                decoder.take_ticks(|tick| {
                    given += 1;
                    sink.publish(tick);
                });
            } else {
                *self = Self::default();
                return true;
            }
        }
        false
    }
}
