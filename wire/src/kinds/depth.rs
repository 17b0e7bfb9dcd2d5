//! The layouts of the kinds that make up an order book. Each says what is now true of its key, never a difference.

use zerocopy::little_endian::{I64, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::getters::{getters, is_set, unless_zero};
use crate::Decimal;

/// A side of a book.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Those who would buy.
    Bid = 1,
    /// Those who would sell.
    Ask = 2,
}

#[inline]
pub(super) fn side_of(code: u8) -> Option<Side> {
    [Side::Bid, Side::Ask].into_iter().find(|&side| side as u8 == code)
}

/// One order as it now rests in the book. Size 0 removes it.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Order {
    pub(super) id: U64,
    pub(super) price: I64,
    pub(super) size: I64,
    pub(super) side: u8,
    pub(super) keeps_place: u8,
    pub(super) last: u8,
    pub(super) reserved: [u8; 5],
}

impl Order {
    /// An order that goes to the back of its price's queue, and ends its event.
    #[inline]
    pub fn new(id: u64, side: Side, price: Decimal, size: Decimal) -> Self {
        let (price, size) = (price.billionths().into(), size.billionths().into());
        Self { id: id.into(), price, size, side: side as u8, keeps_place: 0, last: 1, reserved: [0; 5] }
    }

    /// This order, keeping its place in the queue or not.
    #[inline]
    #[must_use]
    pub fn with_keeps_place(self, keeps_place: bool) -> Self {
        Self { keeps_place: keeps_place.into(), ..self }
    }

    /// This order, ending its event or not.
    #[inline]
    #[must_use]
    pub fn with_last(self, last: bool) -> Self {
        Self { last: last.into(), ..self }
    }
}

getters!(Order {
    /// The venue's id, which no other resting order of this topic has.
    id: u64 = std::convert::identity,
    /// Its side. Absent only if another implementation sent it so, as are the price and the size.
    side: Option<Side> = side_of,
    /// Its limit price.
    price: Option<Decimal> = Decimal::from_billionths,
    /// How much of it is left, in the source's unit.
    size: Option<Decimal> = Decimal::from_billionths,
    /// Whether it stays where it is in the queue, as after a partial fill. One that is new to its price cannot.
    keeps_place: bool = is_set,
    /// Whether it ends one of the venue's events for this topic. Only then is the book consistent.
    last: bool = is_set,
});

/// All that now rests at one price. Size 0 removes the level.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Level {
    pub(super) price: I64,
    pub(super) size: I64,
    pub(super) orders: U64,
    pub(super) side: u8,
    pub(super) last: u8,
    pub(super) reserved: [u8; 6],
}

impl Level {
    /// A level with no count of orders, which ends its event.
    #[inline]
    pub fn new(side: Side, price: Decimal, size: Decimal) -> Self {
        let (price, size) = (price.billionths().into(), size.billionths().into());
        Self { price, size, orders: 0.into(), side: side as u8, last: 1, reserved: [0; 6] }
    }

    /// This level with the number of its orders.
    #[inline]
    #[must_use]
    pub fn with_orders(self, orders: impl Into<Option<u64>>) -> Self {
        Self { orders: orders.into().unwrap_or(0).into(), ..self }
    }

    /// This level, ending its event or not.
    #[inline]
    #[must_use]
    pub fn with_last(self, last: bool) -> Self {
        Self { last: last.into(), ..self }
    }
}

getters!(Level {
    /// Its side. Absent only if another implementation sent it so, as are the price and the size.
    side: Option<Side> = side_of,
    /// Its price.
    price: Option<Decimal> = Decimal::from_billionths,
    /// How much rests there, in the source's unit.
    size: Option<Decimal> = Decimal::from_billionths,
    /// How many orders rest there, if the source says.
    orders: Option<u64> = unless_zero,
    /// Whether it ends one of the venue's events for this topic. Only then is the book consistent.
    last: bool = is_set,
});

/// Empties a book.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Clear {
    pub(super) partial: u8,
    pub(super) last: u8,
    pub(super) reserved: [u8; 6],
}

impl Clear {
    /// Says that the book is empty, and ends its event.
    #[inline]
    pub fn new() -> Self {
        Self { partial: 0, last: 1, reserved: [0; 6] }
    }

    /// This message, saying that what follows is only a part of the book, or not.
    #[inline]
    #[must_use]
    pub fn with_partial(self, partial: bool) -> Self {
        Self { partial: partial.into(), ..self }
    }

    /// This message, ending its event or not.
    #[inline]
    #[must_use]
    pub fn with_last(self, last: bool) -> Self {
        Self { last: last.into(), ..self }
    }
}

impl Default for Clear {
    fn default() -> Self {
        Self::new()
    }
}

getters!(Clear {
    /// The true book is not known, as when its source was joined late. It is not valid until a `Clear` without this.
    partial: bool = is_set,
    /// Whether it ends one of the venue's events for this topic. Only then is the book consistent.
    last: bool = is_set,
});

const _: () = assert!(size_of::<Order>() == 32 && size_of::<Level>() == 32 && size_of::<Clear>() == 8);
