//! What a message says: a quote, a trade, a trading status, a watermark or the user's own bytes.
//!
//! Each struct here is its own wire layout. Layouts grow only at the end, so a longer body still decodes.

use std::{fmt, ops};

use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Decimal;

/// The content of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// With a one-byte tag a quote would lie at an odd offset, and reading a field of a fresh copy would stall.
#[repr(u64)]
pub enum Body<'a> {
    /// The best bid and ask.
    Quote(Quote),
    /// A trade, or the cancellation of one.
    Trade(Trade),
    /// A halt or a resumption.
    Status(Status),
    /// The publisher's word that no later message on this channel has an earlier event time. It has no topic, and
    /// passes every filter.
    Watermark,
    /// The user's own bytes, at most [`Body::MAX_PAYLOAD_BYTES`].
    Opaque(&'a [u8]),
    /// A kind that this version does not know, passed on as it came.
    Unknown {
        /// The kind's code on the wire.
        kind: u8,
        /// The whole body.
        bytes: &'a [u8],
    },
}

const QUOTE: u8 = 1;
const TRADE: u8 = 2;
const STATUS: u8 = 3;
const WATERMARK: u8 = 4;
const OPAQUE: u8 = 5;

impl<'a> Body<'a> {
    /// The longest body. With the longest topic it still fits one datagram on an ordinary network.
    pub const MAX_PAYLOAD_BYTES: usize = 1024;

    /// The kind's code on the wire, and the body's bytes.
    #[inline]
    pub fn encoded(&self) -> (u8, &[u8]) {
        match self {
            Self::Quote(quote) => (QUOTE, quote.as_bytes()),
            Self::Trade(trade) => (TRADE, trade.as_bytes()),
            Self::Status(status) => (STATUS, status.as_bytes()),
            Self::Watermark => (WATERMARK, &[]),
            Self::Opaque(bytes) => (OPAQUE, bytes),
            Self::Unknown { kind, bytes } => (*kind, bytes),
        }
    }

    #[inline]
    pub(crate) fn decode(kind: u8, bytes: &'a [u8]) -> Self {
        fn read<T: FromBytes>(bytes: &[u8]) -> Option<T> {
            T::read_from_prefix(bytes).ok().map(|(value, _)| value)
        }
        let known = match kind {
            QUOTE => read(bytes).map(Self::Quote),
            TRADE => read(bytes).map(Self::Trade),
            STATUS => read(bytes).map(Self::Status),
            WATERMARK => Some(Self::Watermark),
            OPAQUE => Some(Self::Opaque(bytes)),
            _ => None,
        };
        known.unwrap_or(Self::Unknown { kind, bytes })
    }
}

impl From<Quote> for Body<'_> {
    #[inline]
    fn from(quote: Quote) -> Self {
        Self::Quote(quote)
    }
}

impl From<Trade> for Body<'_> {
    #[inline]
    fn from(trade: Trade) -> Self {
        Self::Trade(trade)
    }
}

impl From<Status> for Body<'_> {
    fn from(status: Status) -> Self {
        Self::Status(status)
    }
}

/// The best bid and ask. An empty side has no price and size 0; a source that gives no sizes leaves them absent.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Quote {
    bid: I64,
    ask: I64,
    bid_size: I64,
    ask_size: I64,
}

impl Quote {
    /// A quote with both sides empty.
    #[inline]
    pub fn new() -> Self {
        let (absent, zero) = (Decimal::encode(None).into(), 0.into());
        Self { bid: absent, ask: absent, bid_size: zero, ask_size: zero }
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

    /// The highest price at which someone will buy.
    #[inline]
    pub fn bid(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.bid.get())
    }

    /// The lowest price at which someone will sell.
    #[inline]
    pub fn ask(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.ask.get())
    }

    /// How much is bid, in the source's unit.
    #[inline]
    pub fn bid_size(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.bid_size.get())
    }

    /// How much is offered, in the source's unit.
    #[inline]
    pub fn ask_size(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.ask_size.get())
    }
}

impl Default for Quote {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Quote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Quote")
            .field("bid", &self.bid())
            .field("bid_size", &self.bid_size())
            .field("ask", &self.ask())
            .field("ask_size", &self.ask_size())
            .finish()
    }
}

/// A trade.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Trade {
    price: I64,
    size: I64,
    id: U64,
    flags: U32,
    aggressor: u8,
    reserved: [u8; 3],
}

/// The side whose order caused a trade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Aggressor {
    Buyer = 1,
    Seller = 2,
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
    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl ops::BitOr for TradeFlags {
    type Output = Self;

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
    #[must_use]
    pub fn with_id(self, id: u64) -> Self {
        Self { id: id.into(), ..self }
    }

    /// This trade with its aggressor.
    #[must_use]
    pub fn with_aggressor(self, aggressor: impl Into<Option<Aggressor>>) -> Self {
        Self { aggressor: aggressor.into().map_or(0, |side| side as u8), ..self }
    }

    /// This trade with its conditions.
    #[must_use]
    pub fn with_flags(self, flags: TradeFlags) -> Self {
        Self { flags: flags.0.into(), ..self }
    }

    /// The price. Absent only if another implementation sent it so.
    #[inline]
    pub fn price(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.price.get())
    }

    /// How much was traded, in the source's unit.
    #[inline]
    pub fn size(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.size.get())
    }

    /// The venue's id; 0 if it gave none.
    pub fn id(&self) -> u64 {
        self.id.get()
    }

    /// The aggressor, if the venue named one.
    pub fn aggressor(&self) -> Option<Aggressor> {
        [Aggressor::Buyer, Aggressor::Seller].into_iter().find(|&side| side as u8 == self.aggressor)
    }

    /// The conditions.
    pub fn flags(&self) -> TradeFlags {
        TradeFlags(self.flags.get())
    }
}

impl fmt::Debug for Trade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trade")
            .field("price", &self.price())
            .field("size", &self.size())
            .field("id", &self.id())
            .field("aggressor", &self.aggressor())
            .field("flags", &self.flags())
            .finish()
    }
}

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

/// A change of [`TradingState`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Status {
    state: u8,
    reserved: [u8; 3],
    reason: [u8; 4],
}

impl Status {
    /// A status with the venue's reason code, of which the first four visible ASCII characters are kept.
    pub fn new(state: TradingState, reason: &[u8]) -> Self {
        let mut status = Self { state: state as u8, reserved: [0; 3], reason: [0; 4] };
        for (kept, byte) in status.reason.iter_mut().zip(reason.iter().filter(|byte| byte.is_ascii_graphic())) {
            *kept = *byte;
        }
        status
    }

    /// The new state.
    pub fn state(&self) -> TradingState {
        use TradingState::{Halted, Paused, QuotesOnly, Trading, Unknown};
        [Trading, Halted, Paused, QuotesOnly].into_iter().find(|&state| state as u8 == self.state).unwrap_or(Unknown)
    }

    /// The venue's reason code, such as `T1`. It may be empty.
    pub fn reason(&self) -> &str {
        let length = self.reason.iter().take_while(|byte| byte.is_ascii_graphic()).count();
        str::from_utf8(&self.reason[..length]).unwrap_or_default()
    }
}

const _: () = assert!(size_of::<Quote>() == 32 && size_of::<Trade>() == 32 && size_of::<Status>() == 8);
