//! Exact sums over some events of one topic. They can be merged, and are wide enough for 2^62 events of any size.

use std::slice;

use ethnum::I256;
use prefetch_index::prefetch_index;
use tickcast_wire::Decimal;

use crate::Amount;
use crate::sample::{Sample, TradeSample};

/// The figures of a window. Means are rounded when asked for, once, to the nearest billionth with ties to even.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[repr(C)] // In this order, a trade touches two cache lines.
pub struct Totals {
    volume: i128,
    notional: I256,
    trades: u64,
    sizeless: u64,
    has_prices: bool,
    /// Its events may be wrong, whatever its channel has lost.
    is_doubtful: bool,
    /// It has changed, though perhaps with no new event, since open windows were last reported at an end mark.
    pub(crate) is_amended: bool,
    /// The trade's rank in time, and its price. These four mean nothing without `has_prices`.
    open: (u64, Decimal),
    close: (u64, Decimal),
    high: Decimal,
    low: Decimal,
    broken: u64,
    cancelled: u64,
    partial_quotes: u64,
    bid_sum: i128,
    ask_sum: i128,
    two_sided: u64,
    /// How many of the events were here when open windows were last reported at an end mark.
    pub(crate) reported: u64,
}

/// A trade's size, and that times its price, unless it has no size or a negative one.
#[inline(always)]
fn volume_of(trade: &TradeSample) -> Option<(i128, I256)> {
    let size = i128::from(trade.body.size().filter(|&size| size >= Decimal::ZERO)?.billionths());
    Some((size, I256::from(size * i128::from(trade.price().billionths()))))
}

impl Totals {
    /// Prefetches the two cache lines that a trade needs.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        prefetch_index(slice::from_ref(&self.volume), 0);
        prefetch_index(slice::from_ref(&self.low), 0);
    }

    /// Adds two-sided quotes.
    #[inline(always)]
    pub(crate) fn add_quotes(&mut self, count: u64, bid_sum: i64, ask_sum: i64) {
        self.two_sided += count;
        self.bid_sum += i128::from(bid_sum);
        self.ask_sum += i128::from(ask_sum);
    }

    /// Samples of one time must come in the order of their sequence numbers.
    #[inline(always)]
    pub(crate) fn add(&mut self, time: u64, sample: &Sample) {
        match *sample {
            Sample::Quote { bid, ask } => self.add_quotes(1, bid.billionths(), ask.billionths()),
            Sample::PartialQuote => self.partial_quotes += 1,
            Sample::Cancel { is_unmatched } => {
                self.broken += 1;
                self.is_doubtful |= is_unmatched;
            }
            Sample::Trade(ref trade) if trade.stands() => {
                self.trades += 1;
                self.is_doubtful |= trade.is_doubtful | trade.is_misplaced;
                self.add_price(time, trade);
                let volume = volume_of(trade);
                let (size, notional) = volume.unwrap_or_default();
                self.sizeless += u64::from(volume.is_none());
                self.volume += size;
                self.notional += notional;
            }
            Sample::Trade(ref trade) => {
                self.cancelled += 1;
                self.is_doubtful |= trade.is_misplaced;
            }
        }
    }

    #[inline(always)]
    fn add_price(&mut self, time: u64, trade: &TradeSample) {
        if trade.body.sets_price() {
            let point = (time << 1 | u64::from(trade.is_moved), trade.price());
            self.add_prices(point, point, trade.price(), trade.price());
        }
    }

    #[inline(always)]
    fn add_prices(&mut self, open: (u64, Decimal), close: (u64, Decimal), high: Decimal, low: Decimal) {
        if std::mem::replace(&mut self.has_prices, true) {
            self.open = if open.0 < self.open.0 { open } else { self.open };
            self.close = if close.0 >= self.close.0 { close } else { self.close };
            self.high = self.high.max(high);
            self.low = self.low.min(low);
        } else {
            (self.open, self.close, self.high, self.low) = (open, close, high, low);
        }
    }

    /// Takes out a trade that was added. `others` are those that still stand, with their times, the last in sequence
    /// first. Returns `false`, and is doubtful, if the prices need more of them than there are.
    pub(crate) fn take_back(&mut self, trade: &TradeSample, others: impl Iterator<Item = (u64, TradeSample)>) -> bool {
        let (size, notional) = volume_of(trade).unwrap_or_default();
        self.trades -= 1;
        self.cancelled += 1;
        self.sizeless -= u64::from(volume_of(trade).is_none());
        self.volume -= size;
        self.notional -= notional;
        if !trade.body.sets_price() || ![self.open.1, self.close.1, self.high, self.low].contains(&trade.price()) {
            return true;
        }
        let others: Vec<_> = others.take(self.trades as usize).collect();
        if others.len() as u64 != self.trades {
            self.doubt();
            return false;
        }
        self.has_prices = false;
        others.iter().rev().for_each(|(time, other)| self.add_price(*time, other));
        true
    }

    pub(crate) fn of_a_cancelled_trade() -> Self {
        Self { cancelled: 1, ..Self::default() }
    }

    pub(crate) fn doubt(&mut self) {
        self.is_doubtful = true;
    }

    pub(crate) fn is_doubtful(&self) -> bool {
        self.is_doubtful
    }

    /// At any event time that the two have in common, `other`'s events must be the later in sequence.
    pub(crate) fn merge(&mut self, other: &Self) {
        if other.has_prices {
            self.add_prices(other.open, other.close, other.high, other.low);
        }
        self.trades += other.trades;
        self.cancelled += other.cancelled;
        self.is_doubtful |= other.is_doubtful;
        self.is_amended |= other.is_amended;
        self.bid_sum += other.bid_sum;
        self.ask_sum += other.ask_sum;
        self.two_sided += other.two_sided;
        self.partial_quotes += other.partial_quotes;
        self.volume += other.volume;
        self.notional += other.notional;
        self.sizeless += other.sizeless;
        self.broken += other.broken;
        self.reported += other.reported;
    }

    pub(crate) fn mark_reported(&mut self) {
        self.reported = self.messages();
        self.is_amended = false;
    }

    pub(crate) fn messages(&self) -> u64 {
        self.quotes() + self.trades + self.cancelled + self.broken
    }

    /// How many trades stand, including those that set no price.
    pub fn trades(&self) -> u64 {
        self.trades
    }

    /// The price of the earliest trade; of several at that time, the first in sequence.
    pub fn open(&self) -> Option<Decimal> {
        self.has_prices.then_some(self.open.1)
    }

    /// The highest price of a trade.
    pub fn high(&self) -> Option<Decimal> {
        self.has_prices.then_some(self.high)
    }

    /// The lowest price of a trade.
    pub fn low(&self) -> Option<Decimal> {
        self.has_prices.then_some(self.low)
    }

    /// The price of the latest trade; of several at that time, the last in sequence.
    pub fn close(&self) -> Option<Decimal> {
        self.has_prices.then_some(self.close.1)
    }

    /// The sum of the trades' sizes.
    pub fn volume(&self) -> Amount {
        Amount(self.volume)
    }

    /// The mean price of the trades, weighted by size. `None` with no volume.
    pub fn vwap(&self) -> Option<Decimal> {
        Amount::mean(self.notional, self.volume)?.to_decimal()
    }

    /// How many of the trades had no size, or a negative one. They are in the prices, but not in volume or VWAP.
    pub fn sizeless(&self) -> u64 {
        self.sizeless
    }

    /// How many of its trades were cancelled or voided. They are in no other figure.
    pub fn cancelled(&self) -> u64 {
        self.cancelled
    }

    /// How many cancels are timed in it. Their trades may be in earlier windows.
    pub fn broken(&self) -> u64 {
        self.broken
    }

    /// How many quotes there were.
    pub fn quotes(&self) -> u64 {
        self.two_sided + self.partial_quotes
    }

    /// How many of the quotes had both a bid and an ask.
    pub fn two_sided(&self) -> u64 {
        self.two_sided
    }

    /// The mean of (bid + ask) / 2 over the two-sided quotes.
    pub fn mid(&self) -> Option<Decimal> {
        Amount::mean(self.bid_sum + self.ask_sum, 2 * i128::from(self.two_sided))?.to_decimal()
    }

    /// The mean of ask − bid over the two-sided quotes.
    pub fn spread(&self) -> Option<Amount> {
        Amount::mean(self.ask_sum - self.bid_sum, self.two_sided.into())
    }
}
