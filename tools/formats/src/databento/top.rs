//! DBN's trades and tops of books, which are most of what people read. Their fields are taken from where they lie, since
//! the library's decoder would first copy each record. All these types have one layout in every version.

use std::mem::offset_of;

use dbn::{BboMsg, BidAskPair, CbboMsg, Cmbp1Msg, ConsolidatedBidAskPair, Mbp1Msg, RecordHeader, TradeMsg, rtype};
use tickcast_wire::{Decimal, Quote};

use super::fields::{is_sampled, price};
use crate::market::{self, bytes_at};

macro_rules! assert_alike {
    ($other:ty, $model:ty: $($field:ident)*) => {
        const _: () = assert!($(offset_of!($other, $field) == offset_of!($model, $field))&&*);
    };
}
assert_alike!(TradeMsg, Mbp1Msg: price size action side flags ts_recv sequence);
assert_alike!(Cmbp1Msg, Mbp1Msg: price size action side flags ts_recv levels);
assert_alike!(BboMsg, Mbp1Msg: flags ts_recv sequence levels);
assert_alike!(CbboMsg, Mbp1Msg: flags ts_recv levels);
assert_alike!(ConsolidatedBidAskPair, BidAskPair: bid_px ask_px bid_sz ask_sz);

/// A record of one of these types, which is long enough for it.
#[derive(Clone, Copy)]
pub(super) struct Top<'a> {
    rtype: u8,
    bytes: &'a [u8],
}

macro_rules! field {
    ($top:ident.$field:ident of $layout:ty as $value:ty $(, after $start:expr)?) => {
        <$value>::from_le_bytes(bytes_at($top.bytes, $($start +)? offset_of!($layout, $field)))
    };
}

impl<'a> Top<'a> {
    #[inline(always)]
    pub(super) fn has_type(rtype: u8) -> bool {
        matches!(rtype, rtype::MBP_0 | rtype::MBP_1 | rtype::CMBP_1 | rtype::TCBBO) || is_sampled(rtype.into())
    }

    /// `None` if it is too short.
    #[inline(always)]
    pub(super) fn new(rtype: u8, bytes: &'a [u8]) -> Option<Self> {
        let length = if rtype == rtype::MBP_0 { size_of::<TradeMsg>() } else { size_of::<Mbp1Msg>() };
        Some(Self { rtype, bytes: bytes.get(..length)? })
    }

    #[inline(always)]
    pub(super) fn publisher(self) -> u16 {
        field!(self.publisher_id of RecordHeader as u16)
    }

    #[inline(always)]
    pub(super) fn instrument(self) -> u32 {
        field!(self.instrument_id of RecordHeader as u32)
    }

    #[inline(always)]
    pub(super) fn event_ns(self) -> u64 {
        field!(self.ts_event of RecordHeader as u64)
    }

    #[inline(always)]
    pub(super) fn receive_ns(self) -> u64 {
        field!(self.ts_recv of Mbp1Msg as u64)
    }

    #[inline(always)]
    pub(super) fn flags(self) -> u8 {
        field!(self.flags of Mbp1Msg as u8)
    }

    /// Those that consolidate venues have none.
    #[inline(always)]
    pub(super) fn sequence(self) -> Option<u32> {
        matches!(self.rtype, rtype::MBP_0 | rtype::MBP_1 | rtype::BBO_1S | rtype::BBO_1M)
            .then(|| field!(self.sequence of Mbp1Msg as u32))
    }

    /// Its price, size, action and side. Those of a sample are of some earlier trade.
    #[inline(always)]
    pub(super) fn event(self) -> Option<(i64, u32, u8, u8)> {
        let (action, side) = (field!(self.action of Mbp1Msg as u8), field!(self.side of Mbp1Msg as u8));
        (!is_sampled(self.rtype.into()))
            .then(|| (field!(self.price of Mbp1Msg as i64), field!(self.size of Mbp1Msg as u32), action, side))
    }

    #[inline(always)]
    pub(super) fn quote(self) -> Option<Quote> {
        if self.rtype == rtype::MBP_0 {
            return None;
        }
        const LEVEL: usize = offset_of!(Mbp1Msg, levels);
        let bid = (
            field!(self.bid_px of BidAskPair as i64, after LEVEL),
            field!(self.bid_sz of BidAskPair as u32, after LEVEL),
        );
        let ask = (
            field!(self.ask_px of BidAskPair as i64, after LEVEL),
            field!(self.ask_sz of BidAskPair as u32, after LEVEL),
        );
        Some(market::quote(side(bid), side(ask)))
    }
}

#[inline(always)]
fn side((billionths, size): (i64, u32)) -> market::Side {
    market::side(price(billionths), Some(Decimal::from(size)))
}
