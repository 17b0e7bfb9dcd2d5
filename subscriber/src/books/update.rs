//! What a strategy that reads books is given, live or replayed.

use tickcast_book::{Books, Changed};
use tickcast_wire::Event;

/// The next event, and what it did to the books.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// `None` if books changed for another reason: a snapshot repaired them, or their topics no longer come.
    pub event: Option<Event<'a>>,
    /// The books that became visible, changed, or became invalid. Check [`is_valid`](tickcast_book::Book::is_valid).
    pub changed: Changed<'a>,
    /// All the books, as of this event.
    pub books: &'a Books,
}

impl<'a> Update<'a> {
    pub(super) fn new(event: Option<Event<'a>>, books: &'a Books) -> Self {
        Self { event, changed: books.changes(), books }
    }
}

/// Events with their books. A strategy written against this runs unchanged as a backtest.
///
/// ```
/// use tickcast_subscriber::{BookSource, Side};
///
/// fn print_bids<S: BookSource>(mut source: S) -> Result<(), S::Error> {
///     while let Some(update) = source.next_update()? {
///         for book in update.changed.filter(|book| book.is_valid()) {
///             println!("{} {:?}", book.topic(), book.best(Side::Bid));
///         }
///     }
///     Ok(())
/// }
/// ```
pub trait BookSource {
    /// Why the stream cannot go on.
    type Error: std::error::Error + Send + Sync + 'static;

    /// Waits for the next update, which is valid until the next call. `None` means that the stream is over.
    fn next_update(&mut self) -> Result<Option<Update<'_>>, Self::Error>;

    /// All the books, as of the last update.
    fn books(&self) -> &Books;
}
