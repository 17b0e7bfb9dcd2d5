//! Order books that know whether they are valid. No I/O, and no input can cause a panic.
//!
//! A [`Book`] is one topic's depth, and applies each message at once. [`Books`] keeps one for each topic of a stream,
//! shows it only at the end of a venue's event, and marks it invalid when something is lost.
//!
//! ```
//! use tickcast_book::Book;
//! use tickcast_wire::{Order, Side};
//!
//! let mut book = Book::new();
//! book.apply(&Order::new(1, Side::Bid, "181.52".parse()?, 300.into()).into());
//! book.apply(&Order::new(2, Side::Bid, "181.52".parse()?, 100.into()).into());
//! assert_eq!(book.best(Side::Bid).map(|level| level.size), Some(400.into()));
//! assert_eq!(book.place(2).map(|place| place.size_ahead), Some(300.into()));
//! # Ok::<(), tickcast_wire::DecimalError>(())
//! ```
#![forbid(unsafe_code)]

mod book;
mod books;
mod by_level;
mod by_order;
mod changed;
mod channel;
mod day;
mod entry;
mod id_index;
mod kept_book;
mod ladder;
mod limits;
mod run;
mod stats;
#[cfg(test)]
mod tests;
mod top_book;
mod values;

pub use book::Book;
pub use books::Books;
pub use changed::Changed;
pub use stats::BookStats;
pub use values::{Applied, Invalid, Oddity, Place, PriceLevel, RestingOrder};

/// What other tickcast crates need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::day::Day;
    pub use crate::id_index::IdIndex;
    pub use crate::kept_book::KeptBook;
    pub use crate::top_book::TopBook;
}
