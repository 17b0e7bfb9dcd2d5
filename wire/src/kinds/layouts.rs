//! The layouts of quotes, trades and statuses.

use std::ops;

use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::columns::{visible_bytes, visible_prefix};
use super::getters::getters;
use crate::Decimal;

/// The best bid and ask. An empty side has no price and size 0; a source that gives no sizes leaves them absent.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Quote {
    pub(super) bid: I64,
    pub(super) ask: I64,
    pub(super) bid_size: I64,
    pub(super) ask_size: I64,
    pub(super) reserved: [u8; 0],
}

impl Quote {
    /// A quote with both sides empty.
    #[inline]
    pub fn new() -> Self {
        let (absent, zero) = (Decimal::encode(None).into(), 0.into());
        Self { bid: absent, ask: absent, bid_size: zero, ask_size: zero, reserved: [] }
    }

    /// This quote with another bid.
    #[inline]
    #[must_use]
    pub fn with_bid(self, price: impl Into<Option<Decimal>>, size: impl Into<Option<Decimal>>) -> Self {
        Self { bid: Decimal::encode(price.into()).into(), bid_size: Decimal::encode(size.into()).into(), ..self }
    }

    /// This quote with another ask.
    #[inline]
    #[must_use]
    pub fn with_ask(self, price: impl Into<Option<Decimal>>, size: impl Into<Option<Decimal>>) -> Self {
        Self { ask: Decimal::encode(price.into()).into(), ask_size: Decimal::encode(size.into()).into(), ..self }
    }
}

getters!(Quote {
    /// The highest price at which someone will buy.
    bid: Option<Decimal> = Decimal::from_billionths,
    /// How much is bid, in the source's unit.
    bid_size: Option<Decimal> = Decimal::from_billionths,
    /// The lowest price at which someone will sell.
    ask: Option<Decimal> = Decimal::from_billionths,
    /// How much is offered, in the source's unit.
    ask_size: Option<Decimal> = Decimal::from_billionths,
});

impl Default for Quote {
    fn default() -> Self {
        Self::new()
    }
}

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
    /// Not a new trade: it voids the topic's earlier trade that has this id.
    pub const BROKEN: Self = Self(1);
    /// Less than a round lot.
    pub const ODD_LOT: Self = Self(2);
    /// Outside regular hours.
    pub const EXTENDED_HOURS: Self = Self(4);
    /// From an intermarket sweep order.
    pub const SWEEP: Self = Self(8);
    /// From an auction at a single price.
    pub const CROSS: Self = Self(16);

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

/// Whether a symbol can be traded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TradingState {
    /// A state that this version does not know.
    Unknown = 0,
    /// Trading as usual.
    Trading = 1,
    /// Halted.
    Halted = 2,
    /// Paused, as for volatility.
    Paused = 3,
    /// Orders and quotes are accepted, but nothing trades.
    QuotesOnly = 4,
}

impl TradingState {
    /// Every state, in the order of their codes.
    pub const ALL: &[Self] = &[Self::Unknown, Self::Trading, Self::Halted, Self::Paused, Self::QuotesOnly];
}

/// A change of [`TradingState`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Status {
    pub(super) state: u8,
    pub(super) reserved: [u8; 3],
    pub(super) reason: [u8; 4],
}

impl Status {
    /// A status with the venue's reason code, of which the first four visible ASCII characters are kept.
    #[inline]
    pub fn new(state: TradingState, reason: &[u8]) -> Self {
        Self { state: state as u8, reserved: [0; 3], reason: visible_bytes(reason) }
    }

    /// The new state.
    #[inline]
    pub fn state(&self) -> TradingState {
        TradingState::ALL.get(usize::from(self.state)).copied().unwrap_or(TradingState::Unknown)
    }

    /// The venue's reason code, such as `T1`. It may be empty.
    #[inline]
    pub fn reason(&self) -> &str {
        visible_prefix(&self.reason)
    }
}

const _: () = assert!(size_of::<Quote>() == 32 && size_of::<Trade>() == 32 && size_of::<Status>() == 8);
