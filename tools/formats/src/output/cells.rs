//! Events as the typed cells of the Parquet output, for the Python binding, whose columns must be the same.

use tickcast_wire::{Decimal, Event, Timestamp};

pub use super::parquet::Storage;
use super::record::{COLUMN_NAMES, Fields, Numbered, Record, Value};
pub use super::record::{Column, FLAG_NAMES, STATES};

/// A value that is present.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Text(&'a str),
    Bytes(&'a [u8]),
    Count(u64),
    Decimal(Decimal),
    Time(Timestamp),
}

impl Column {
    pub fn name(self) -> &'static str {
        COLUMN_NAMES[self as usize]
    }
}

/// Every column's name and type, in order.
pub fn columns() -> impl Iterator<Item = (&'static str, Storage)> {
    COLUMN_NAMES.into_iter().enumerate().map(|(index, name)| (name, super::parquet::storage(index)))
}

/// Gives `take` the cells that an event has, in the order of their columns.
#[inline]
pub fn describe(event: &Event<'_>, take: impl FnMut(Column, Cell<'_>)) {
    match event {
        Event::Message(message) => Numbered::of(message).describe(&mut Taker(take)),
        Event::Notice(notice) => notice.describe(&mut Taker(take)),
    }
}

struct Taker<F>(F);

impl<F: FnMut(Column, Cell<'_>)> Fields for Taker<F> {
    #[inline(always)]
    fn field(&mut self, column: Column, value: Value<'_>) {
        match value {
            Value::Word(text) | Value::Text(text) => self.0(column, Cell::Text(text)),
            Value::Count(count) => self.0(column, Cell::Count(count)),
            Value::Number(Some(number)) => self.0(column, Cell::Decimal(number)),
            Value::Number(None) => {}
            Value::Time(time) => self.0(column, Cell::Time(time)),
            Value::Bytes(bytes) => self.0(column, Cell::Bytes(bytes)),
            Value::Flags(_) | Value::Session(_) => {
                let mut text = Vec::new();
                value.push_to(&mut text);
                self.0(column, Cell::Text(&String::from_utf8_lossy(&text)));
            }
        }
    }
}
