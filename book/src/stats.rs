//! The counters of a stream's books.

use crate::values::Oddity;

/// What [`Books`](crate::Books) has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BookStats {
    /// Books that have been visible.
    pub books: u64,
    /// Depth messages that it was given.
    pub messages: u64,
    /// Messages that now wait for the end of their event.
    pub held: u64,
    /// Messages for an order that was not there. A book that was joined late has many.
    pub unknown_orders: u64,
    /// Orders whose id rested on the other side.
    pub duplicate_ids: u64,
    /// Messages with a negative size, or without a side, a price or a size.
    pub malformed: u64,
    /// Messages that passed a limit.
    pub over_limit: u64,
    /// How often a valid book became crossed at the end of an event.
    pub crossed: u64,
    /// How often a valid book became invalid.
    pub invalidated: u64,
}

impl BookStats {
    #[inline]
    pub(crate) fn count(&mut self, oddity: Oddity) {
        *match oddity {
            Oddity::UnknownOrder => &mut self.unknown_orders,
            Oddity::DuplicateId => &mut self.duplicate_ids,
            Oddity::Malformed => &mut self.malformed,
            Oddity::TooLarge => &mut self.over_limit,
        } += 1;
    }
}
