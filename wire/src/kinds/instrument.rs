//! The layouts of what a venue says about an instrument, apart from its book and its trades.

use std::fmt;

use zerocopy::little_endian::{I64, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::columns::{visible_bytes, visible_prefix};
use super::depth::{Side, side_of};
use super::getters::{getters, unless_zero};
use crate::{Decimal, Timestamp};

const ABSENT: I64 = I64::new(i64::MIN);

#[inline]
fn encode(number: impl Into<Option<Decimal>>) -> I64 {
    Decimal::encode(number.into()).into()
}

/// Which auction an imbalance is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auction {
    /// One that this version does not know.
    Unknown = 0,
    /// The opening auction.
    Open = 1,
    /// The closing auction.
    Close = 2,
    /// A reopening, after a halt or a pause.
    Halt = 3,
    /// The first auction of a new listing.
    Ipo = 4,
    /// The close of extended hours.
    ExtendedClose = 5,
}

impl Auction {
    /// Every auction, in the order of their codes.
    pub const ALL: &[Self] = &[Self::Unknown, Self::Open, Self::Close, Self::Halt, Self::Ipo, Self::ExtendedClose];
}

/// The state of an auction that has yet to run.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Imbalance {
    pub(super) reference_price: I64,
    pub(super) indicative_price: I64,
    pub(super) auction_only_price: I64,
    pub(super) paired_size: I64,
    pub(super) excess_size: I64,
    pub(super) auction: u8,
    pub(super) side: u8,
    pub(super) reserved: [u8; 6],
}

impl Imbalance {
    /// An imbalance with no prices and no excess.
    #[inline]
    pub fn new(auction: Auction, paired_size: impl Into<Option<Decimal>>) -> Self {
        Self {
            reference_price: ABSENT,
            indicative_price: ABSENT,
            auction_only_price: ABSENT,
            paired_size: encode(paired_size),
            excess_size: I64::ZERO,
            auction: auction as u8,
            side: 0,
            reserved: [0; 6],
        }
    }

    /// This imbalance with what would be left over, and on which side.
    #[inline]
    #[must_use]
    pub fn with_excess(self, side: impl Into<Option<Side>>, size: impl Into<Option<Decimal>>) -> Self {
        Self { side: side.into().map_or(0, |side| side as u8), excess_size: encode(size), ..self }
    }

    /// This imbalance with its reference price.
    #[inline]
    #[must_use]
    pub fn with_reference_price(self, price: impl Into<Option<Decimal>>) -> Self {
        Self { reference_price: encode(price), ..self }
    }

    /// This imbalance with its indicative price.
    #[inline]
    #[must_use]
    pub fn with_indicative_price(self, price: impl Into<Option<Decimal>>) -> Self {
        Self { indicative_price: encode(price), ..self }
    }

    /// This imbalance with the price of the auction's own orders.
    #[inline]
    #[must_use]
    pub fn with_auction_only_price(self, price: impl Into<Option<Decimal>>) -> Self {
        Self { auction_only_price: encode(price), ..self }
    }
}

getters!(Imbalance {
    /// Which auction.
    auction: Auction = |code: u8| Auction::ALL.get(usize::from(code)).copied().unwrap_or(Auction::Unknown),
    /// How much would trade at the reference price.
    paired_size: Option<Decimal> = Decimal::from_billionths,
    /// How much would be left over at that price.
    excess_size: Option<Decimal> = Decimal::from_billionths,
    /// The side that has the excess, if either does.
    side: Option<Side> = side_of,
    /// The price at which the sizes are worked out.
    reference_price: Option<Decimal> = Decimal::from_billionths,
    /// Where the auction would clear now, with the continuous book. Nasdaq calls it the near price.
    indicative_price: Option<Decimal> = Decimal::from_billionths,
    /// Where the auction's own orders would clear. Nasdaq calls it the far price.
    auction_only_price: Option<Decimal> = Decimal::from_billionths,
});

/// What a statistic measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// Something that this version does not know.
    Unknown = 0,
    /// The official opening price.
    Open = 1,
    /// The official closing price.
    Close = 2,
    /// The settlement price.
    Settlement = 3,
    /// The number of open contracts, as a size.
    OpenInterest = 4,
    /// The highest price that is allowed.
    UpperLimit = 5,
    /// The lowest price that is allowed.
    LowerLimit = 6,
    /// The session's highest trade.
    High = 7,
    /// The session's lowest trade.
    Low = 8,
    /// The session's volume, as a size.
    Volume = 9,
}

impl Measure {
    /// Every measure, in the order of their codes.
    pub const ALL: &[Self] = &[
        Self::Unknown,
        Self::Open,
        Self::Close,
        Self::Settlement,
        Self::OpenInterest,
        Self::UpperLimit,
        Self::LowerLimit,
        Self::High,
        Self::Low,
        Self::Volume,
    ];
}

/// An official figure of the venue's. With neither a price nor a size, it withdraws the earlier one.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Statistic {
    pub(super) price: I64,
    pub(super) size: I64,
    pub(super) measure: u8,
    pub(super) reserved: [u8; 7],
}

impl Statistic {
    /// A figure that is a price, a size or both.
    #[inline]
    pub fn new(measure: Measure, price: impl Into<Option<Decimal>>, size: impl Into<Option<Decimal>>) -> Self {
        Self { price: encode(price), size: encode(size), measure: measure as u8, reserved: [0; 7] }
    }
}

getters!(Statistic {
    /// What it measures.
    measure: Measure = |code: u8| Measure::ALL.get(usize::from(code)).copied().unwrap_or(Measure::Unknown),
    /// The price, if it has one.
    price: Option<Decimal> = Decimal::from_billionths,
    /// The size, if it has one.
    size: Option<Decimal> = Decimal::from_billionths,
});

/// What an option allows its holder to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// To buy.
    Call = 1,
    /// To sell.
    Put = 2,
}

/// An instrument's terms, as far as the source gives them.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Definition {
    pub(super) tick_size: I64,
    pub(super) lot_size: I64,
    pub(super) multiplier: I64,
    pub(super) strike: I64,
    pub(super) expiry: U64,
    pub(super) currency: [u8; 7],
    pub(super) right: u8,
    pub(super) reserved: [u8; 0],
}

impl Definition {
    /// A definition that says nothing yet.
    #[inline]
    pub fn new() -> Self {
        Self {
            tick_size: ABSENT,
            lot_size: ABSENT,
            multiplier: ABSENT,
            strike: ABSENT,
            expiry: U64::ZERO,
            currency: [0; 7],
            right: 0,
            reserved: [],
        }
    }

    /// This definition with the least step of a price.
    #[must_use]
    pub fn with_tick_size(self, step: impl Into<Option<Decimal>>) -> Self {
        Self { tick_size: encode(step), ..self }
    }

    /// This definition with the size of a round lot.
    #[must_use]
    pub fn with_lot_size(self, size: impl Into<Option<Decimal>>) -> Self {
        Self { lot_size: encode(size), ..self }
    }

    /// This definition with the units of the underlying in one contract.
    #[must_use]
    pub fn with_multiplier(self, units: impl Into<Option<Decimal>>) -> Self {
        Self { multiplier: encode(units), ..self }
    }

    /// This definition with its currency, of which the first seven visible ASCII characters are kept.
    #[must_use]
    pub fn with_currency(self, code: &[u8]) -> Self {
        Self { currency: visible_bytes(code), ..self }
    }

    /// This definition with its expiry.
    #[must_use]
    pub fn with_expiry(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { expiry: time.into().map_or(0, |time| time.0).into(), ..self }
    }

    /// This definition as that of an option.
    #[must_use]
    pub fn with_option(self, right: impl Into<Option<Right>>, strike: impl Into<Option<Decimal>>) -> Self {
        Self { right: right.into().map_or(0, |right| right as u8), strike: encode(strike), ..self }
    }

    /// The least step of a price.
    pub fn tick_size(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.tick_size.get())
    }

    /// The size of a round lot.
    pub fn lot_size(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.lot_size.get())
    }

    /// The units of the underlying in one contract.
    pub fn multiplier(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.multiplier.get())
    }

    /// The currency of its prices, such as `USD`. It may be empty.
    pub fn currency(&self) -> &str {
        visible_prefix(&self.currency)
    }

    /// When it stops trading.
    pub fn expiry(&self) -> Option<Timestamp> {
        unless_zero(self.expiry.get()).map(Timestamp)
    }

    /// An option's strike price.
    pub fn strike(&self) -> Option<Decimal> {
        Decimal::from_billionths(self.strike.get())
    }

    /// An option's right.
    pub fn right(&self) -> Option<Right> {
        [Right::Call, Right::Put].into_iter().find(|&right| right as u8 == self.right)
    }
}

impl Default for Definition {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition")
            .field("tick_size", &self.tick_size())
            .field("lot_size", &self.lot_size())
            .field("multiplier", &self.multiplier())
            .field("currency", &self.currency())
            .field("expiry", &self.expiry())
            .field("strike", &self.strike())
            .field("right", &self.right())
            .finish()
    }
}

const _: () = assert!(size_of::<Imbalance>() == 48 && size_of::<Statistic>() == 24 && size_of::<Definition>() == 48);
