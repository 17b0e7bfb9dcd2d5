//! Trades, and their cancellations.
//!
//! On the wire a cancel is a trade with the flag `broken`. No body that is decoded, built or converted shows it as one.

use std::ops;

use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::getters::getters;
use crate::Decimal;

const BROKEN: u32 = 1;

/// A trade.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Trade {
    pub(super) price: I64,
    pub(super) size: I64,
    pub(super) id: U64,
    pub(super) flags: U32,
    pub(super) aggressor: u8,
    pub(super) reserved: [u8; 3],
}

/// The side whose order caused a trade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Aggressor {
    Buyer = 1,
    Seller = 2,
}

#[inline]
fn aggressor_of(code: u8) -> Option<Aggressor> {
    [Aggressor::Buyer, Aggressor::Seller].into_iter().find(|&side| side as u8 == code)
}

/// A trade's conditions. Combine them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TradeFlags(pub u32);

impl TradeFlags {
    /// Less than a round lot.
    pub const ODD_LOT: Self = Self(2);
    /// Outside regular hours.
    pub const EXTENDED_HOURS: Self = Self(4);
    /// From an intermarket sweep order.
    pub const SWEEP: Self = Self(8);
    /// From an auction at a single price.
    pub const CROSS: Self = Self(16);
    /// It adds volume, but sets no open, high, low, close or last: an average price, for one.
    pub const NO_PRICE: Self = Self(32);
    /// The source knows that it was later cancelled. It sets no price and adds no volume, so the [`Cancel`] that
    /// follows has nothing to take back.
    pub const VOIDED: Self = Self(64);

    /// Whether all of `flags` are set.
    #[inline]
    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl ops::BitOr for TradeFlags {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Trade {
    /// A trade with no id, aggressor or flag.
    #[inline]
    pub fn new(price: Decimal, size: impl Into<Option<Decimal>>) -> Self {
        let (price, size) = (price.billionths().into(), Decimal::encode(size.into()).into());
        Self { price, size, id: 0.into(), flags: 0.into(), aggressor: 0, reserved: [0; 3] }
    }

    /// This trade with the venue's id for it.
    #[inline]
    #[must_use]
    pub fn with_id(self, id: u64) -> Self {
        Self { id: id.into(), ..self }
    }

    /// This trade with its aggressor.
    #[inline]
    #[must_use]
    pub fn with_aggressor(self, aggressor: impl Into<Option<Aggressor>>) -> Self {
        Self { aggressor: aggressor.into().map_or(0, |side| side as u8), ..self }
    }

    /// This trade with its conditions.
    #[inline]
    #[must_use]
    pub fn with_flags(self, flags: TradeFlags) -> Self {
        Self { flags: flags.0.into(), ..self }
    }

    /// Whether its price counts for an open, a high, a low, a close or a last price.
    #[inline]
    pub fn sets_price(&self) -> bool {
        self.flags.get() & (TradeFlags::NO_PRICE.0 | TradeFlags::VOIDED.0) == 0 && self.price().is_some()
    }

    /// Whether these are the bytes of a cancel.
    #[inline(always)]
    pub(crate) fn is_broken(&self) -> bool {
        self.flags.get() & BROKEN != 0
    }

    /// Whether its size counts as volume.
    #[inline]
    pub fn adds_volume(&self) -> bool {
        !self.flags().contains(TradeFlags::VOIDED)
    }
}

getters!(Trade {
    /// The price. Absent only if another implementation sent it so.
    price: Option<Decimal> = Decimal::from_billionths,
    /// How much was traded, in the source's unit.
    size: Option<Decimal> = Decimal::from_billionths,
    /// The venue's id; 0 if it gave none.
    id: u64 = std::convert::identity,
    /// The aggressor, if the venue named one.
    aggressor: Option<Aggressor> = aggressor_of,
    /// The conditions.
    flags: TradeFlags = TradeFlags,
});

/// Takes back an earlier [`Trade`] of its topic: the latest that it [`matches`](Self::matches) and that no other cancel
/// has taken. Among several, one with its price and size comes first, and then one that is voided. A correction is a
/// cancel, and then the right trade.
///
/// ```
/// use tickcast_wire::{Cancel, Decimal, Trade};
///
/// let trade = Trade::new(Decimal::from(100u32), Decimal::from(5u32)).with_id(7);
/// assert!(Cancel::new(7).matches(&trade) && Cancel::of(trade).matches(&trade));
/// assert!(!Cancel::of(trade.with_id(8)).matches(&trade));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Cancel {
    pub(super) price: I64,
    pub(super) size: I64,
    pub(super) id: U64,
    pub(super) flags: U32,
    pub(super) aggressor: u8,
    pub(super) reserved: [u8; 3],
}

impl Cancel {
    /// A cancel that has only the venue's id of the trade.
    #[inline]
    pub fn new(id: u64) -> Self {
        Self::of(Trade::new(Decimal::ZERO, None).with_id(id)).with_price(None, None)
    }

    /// A cancel that repeats all that its trade said.
    #[inline]
    pub fn of(trade: Trade) -> Self {
        let Trade { price, size, id, flags, aggressor, reserved } = trade;
        Self { price, size, id, flags: flags | BROKEN, aggressor, reserved }
    }

    /// This cancel with its trade's price and size.
    #[inline]
    #[must_use]
    pub fn with_price(self, price: impl Into<Option<Decimal>>, size: impl Into<Option<Decimal>>) -> Self {
        Self { price: Decimal::encode(price.into()).into(), size: Decimal::encode(size.into()).into(), ..self }
    }

    /// This cancel with its trade's conditions.
    #[inline]
    #[must_use]
    pub fn with_flags(self, flags: TradeFlags) -> Self {
        Self { flags: (flags.0 | BROKEN).into(), ..self }
    }

    /// Whether it names this trade: by its id or, if the cancel has none, by its price and size.
    #[inline]
    pub fn matches(&self, trade: &Trade) -> bool {
        if self.id == 0 { (self.price, self.size) == (trade.price, trade.size) } else { self.id == trade.id }
    }
}

/// How well a cancel fits a trade that it names. It takes the greatest, and the latest of equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// The trade has the price and the size that the cancel gives. Venues that share a topic may share ids.
    pub agrees: bool,
    /// Such a trade is known to have a cancel coming.
    pub is_voided: bool,
}

impl Fit {
    /// `None` unless the cancel [`matches`](Cancel::matches) the trade.
    #[inline]
    pub fn of(cancel: &Cancel, trade: &Trade) -> Option<Self> {
        let agrees = |said: Option<Decimal>, own| said.is_none() || said == own;
        cancel.matches(trade).then(|| Self {
            agrees: agrees(cancel.price(), trade.price()) && agrees(cancel.size(), trade.size()),
            is_voided: !trade.adds_volume(),
        })
    }
}

getters!(Cancel {
    /// The trade's price, if the venue repeats it.
    price: Option<Decimal> = Decimal::from_billionths,
    /// The trade's size, if the venue repeats it.
    size: Option<Decimal> = Decimal::from_billionths,
    /// The venue's id of the trade; 0 if it gave none.
    id: u64 = std::convert::identity,
    /// The trade's aggressor, if the venue repeats it.
    aggressor: Option<Aggressor> = aggressor_of,
    /// The trade's conditions, if the venue repeats them.
    flags: TradeFlags = |bits: u32| TradeFlags(bits & !BROKEN),
});

const _: () = assert!(size_of::<Trade>() == 32 && size_of::<Cancel>() == 32);
