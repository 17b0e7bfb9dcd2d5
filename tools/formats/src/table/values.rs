//! The times, prices and sizes of a row.

use tickcast_book::PriceLevel;
use tickcast_wire::internal::Unit;
use tickcast_wire::{Aggressor, Decimal, Quote, SourceStamp, Timestamp, Trade};

use super::codes::meaning;
use super::columns::Columns;
use super::layout::{Layout, Step, Times};
use super::names::zone_in;
use super::row::{Cell, Problem, Read, Row};
use crate::clock::Clock;
use crate::digits::integer;
use crate::fields::Field;
use crate::market::{self, Side};
use crate::number::{NumberError, Numbers, id, is_no_value, whole};
use crate::parser::{Context, state_of};
use crate::time::{DAY_NS, TimeError};
use crate::{Scale, Summary, TimeUnit};

/// The price and the size of a quote's bid, and of its ask.
pub(super) const SIDES: [[Field; 2]; 2] = [[Field::Bid, Field::BidSize], [Field::Ask, Field::AskSize]];

/// By [`Unit`], as `--scale` names them.
const UNIT_NAMES: [&str; 2] = ["price", "size"];

/// Reads one file's values, and remembers what they have shown about how it writes them.
pub(super) struct ValueReader {
    pub(super) numbers: Numbers,
    pub(super) clock: Clock,
    /// Receive times may be written in another way than event times. Nothing is reported of them.
    receive_clock: (Clock, Summary),
    /// Whether Databento's prices are in billionths, once one has shown it.
    raw_prices: Option<bool>,
    stamps_arrival: bool,
    /// By [`Unit`]: its scale, and whether any number has had it.
    scales: [Option<Scale>; 2],
    pub(super) has_scaled: [bool; 2],
}

impl ValueReader {
    pub(super) fn new(context: &Context) -> Self {
        let (clock, receive_clock) = (Clock::new(context), (Clock::new(context), Summary::default()));
        let (numbers, stamps_arrival) = (Numbers::new(context.options.decimal_mark), context.options.stamps_arrival);
        let scales = [context.options.price_scale, context.options.size_scale];
        Self { numbers, clock, receive_clock, raw_prices: None, stamps_arrival, scales, has_scaled: [false; 2] }
    }

    pub(super) fn adopt(&mut self, columns: &Columns) {
        if let Some(zone) = columns.names.get(columns.column(Field::Time)).and_then(|name| zone_in(name)) {
            self.clock.set_zone(zone);
        }
        self.clock.counts_are_local = columns.layout.times == Times::LocalCounts;
        if matches!(columns.layout.times, Times::NewYork | Times::NewYorkSeconds) {
            self.clock.set_us_exchange();
        }
        if columns.layout.times == Times::NewYorkSeconds {
            self.clock.set_unit(TimeUnit::Seconds);
        }
    }

    /// Says how numbers are scaled, or fails if the layout has settled that itself.
    pub(super) fn check_scales(&self, layout: &Layout, remarks: &mut Summary) -> Result<(), String> {
        for (what, scale) in UNIT_NAMES.into_iter().zip(self.scales) {
            let Some(scale) = scale else { continue };
            if matches!(layout.step, Step::Databento(_)) {
                return Err(format!(
                    "the layout is {}, which fixes the unit of a {what}; leave out --scale {what}",
                    layout.name
                ));
            }
            remarks.assume(&format!("each {what} is to be multiplied by {scale} (--scale)"));
        }
        Ok(())
    }

    /// At the end, says which scale has changed nothing.
    pub(super) fn report_idle_scales(&self, remarks: &mut Summary) {
        for (index, what) in UNIT_NAMES.into_iter().enumerate() {
            if self.scales[index].is_some() && !self.has_scaled[index] {
                remarks.assume(&format!("--scale {what} is meant to change nothing in a file that has no {what}s"));
            }
        }
    }

    pub(super) fn state(&self) -> u32 {
        state_of((self.numbers.mark(), self.clock.state(), self.receive_clock.0.state(), self.raw_prices))
    }

    #[inline(always)]
    pub(super) fn event_time(&mut self, row: Row<'_>, remarks: &mut Summary) -> Read<Timestamp> {
        let time = self.time(row, Field::Time, remarks)?;
        let time = if row.has(Field::Nanoseconds) { with_nanoseconds(time, row)? } else { time };
        if row.has(Field::UtcOffset) { without_offset(time, row) } else { Ok(time) }
    }

    #[inline(always)]
    pub(super) fn time(&mut self, row: Row<'_>, cell: impl Into<Cell>, remarks: &mut Summary) -> Read<Timestamp> {
        let field = cell.into();
        let problem = |field: Cell, error: TimeError| Problem::ambiguous_if(error.needs_option(), field, error);
        let day = match self.clock.day(row.get(Field::Date)) {
            Ok(None) if row.has(Field::Date) => Err(TimeError::Syntax),
            day => day,
        };
        match (day, row.get(field)) {
            // In a table that has times, a row with none is more likely a total, or damaged.
            (_, b"")
                if self.stamps_arrival
                    && matches!(field, Cell::Field(Field::Time))
                    && (row.columns.is_json || !row.has(Field::Time)) =>
            {
                remarks.count("rows with no time, stamped on arrival", 1);
                Ok(Timestamp::now())
            }
            (Ok(day), text) => self.clock.read(text, day, remarks).map_err(|error| problem(field, error)),
            // A time that has its own date needs no other.
            (Err(error), text) => {
                self.clock.read_complete(text, remarks).ok_or_else(|| problem(Field::Date.into(), error))
            }
        }
    }

    #[inline(always)]
    pub(super) fn number(&mut self, row: Row<'_>, field: impl Into<Cell> + Copy, unit: Unit) -> Read<Option<Decimal>> {
        if self.scales[unit as usize].is_none()
            && let Some((text, length)) = row.cells.word(field.into().column(row.columns))
            && let Some(number) = self.numbers.read_short(text, length)
        {
            return Ok(Some(number));
        }
        self.number_in(row.get(field), field.into(), unit)
    }

    /// Reads `text`, which is the cell or a part of it.
    #[inline(never)]
    pub(super) fn number_in(&mut self, text: &[u8], cell: Cell, unit: Unit) -> Read<Option<Decimal>> {
        let scale = self.scales[unit as usize];
        let number = self.numbers.read(text, scale).map_err(|error| {
            Problem::ambiguous_if(
                error == NumberError::Ambiguous,
                cell,
                error.describe(UNIT_NAMES[unit as usize], scale),
            )
        })?;
        self.has_scaled[unit as usize] |= number.is_some();
        Ok(number)
    }

    /// A contract's multiplier, which is neither a price nor a size.
    pub(super) fn unscaled(&mut self, row: Row<'_>, field: Field) -> Read<Option<Decimal>> {
        let number = self.numbers.read(row.get(field), None);
        number.map_err(|error| Problem::ambiguous_if(error == NumberError::Ambiguous, field, error))
    }

    #[inline(always)]
    pub(super) fn size(&mut self, row: Row<'_>, field: impl Into<Cell> + Copy) -> Read<Option<Decimal>> {
        match self.number(row, field, Unit::Size)? {
            Some(size) if size < Decimal::ZERO => Err(Problem::new(field, "a size cannot be negative")),
            size => Ok(size),
        }
    }

    #[inline(always)]
    pub(super) fn price(&mut self, row: Row<'_>, field: impl Into<Cell> + Copy) -> Read<Option<Decimal>> {
        match row.layout() {
            layout if matches!(layout.step, Step::Databento(_)) && self.raw_prices != Some(false) => {
                self.databento_price(row, field.into())
            }
            layout if layout.price_places > 0 && self.scales[Unit::Price as usize].is_none() => {
                self.whole_price(row, field.into())
            }
            _ => self.number(row, field, Unit::Price),
        }
    }

    fn whole_price(&mut self, row: Row<'_>, cell: Cell) -> Read<Option<Decimal>> {
        let (places, text) = (row.layout().price_places, row.get(cell));
        let count = self.numbers.whole(text).and_then(|count| i64::try_from(count).ok());
        match count.and_then(|count| Decimal::new(count, places as _).ok()) {
            None if !is_no_value(text) => {
                let cure = "if the prices have been divided already, add --scale price=1";
                Err(Problem::new(cell, format_args!("not a whole number of 1/{}; {cure}", 10u64.pow(places))))
            }
            price => Ok(price),
        }
    }

    /// The same header is used for decimals and for billionths, so the first price that is not zero settles which.
    fn databento_price(&mut self, row: Row<'_>, field: Cell) -> Read<Option<Decimal>> {
        let text = row.get(field);
        let (negative, unsigned) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
        let billionths = whole(unsigned).and_then(|n| i64::try_from(n).ok());
        if self.raw_prices.is_none() && billionths != Some(0) && !is_no_value(text) {
            // A spreadsheet writes 502.000000000 as 502, but it cannot keep a time that is an integer.
            let least_raw = match (integer(unsigned).is_none(), integer(row.get(Field::Time))) {
                (false, Some(_)) => 0,
                (false, None) => 1_000_000,
                (true, _) => 100_000_000,
            };
            let raw = billionths.is_some_and(|billionths| billionths >= least_raw);
            if !raw {
                self.number(row, field, Unit::Price)?;
            }
            self.raw_prices = Some(raw);
        }
        match billionths {
            _ if self.raw_prices != Some(true) || is_no_value(text) => self.number(row, field, Unit::Price),
            Some(billionths) => Ok(crate::databento::price(if negative { -billionths } else { billionths })),
            None => Err(Problem::new(field, "not a whole number of billionths, as the prices before it are")),
        }
    }

    /// The bid and the ask, as they are written.
    #[inline(always)]
    pub(super) fn sides(&mut self, row: Row<'_>) -> Read<[Side; 2]> {
        if !row.columns.has_quotes() {
            return Err(Problem::new(Field::Bid, ""));
        }
        let bid = (self.price(row, Field::Bid)?, self.size(row, Field::BidSize)?);
        Ok([bid, (self.price(row, Field::Ask)?, self.size(row, Field::AskSize)?)])
    }

    /// Replaces `sides` with the row's best few levels.
    pub(super) fn ladder(&mut self, row: Row<'_>, sides: &mut [Vec<PriceLevel>; 2]) -> Read<()> {
        for (columns, levels) in row.columns.ladder.iter().zip(sides) {
            levels.clear();
            for &[price, size, orders] in columns {
                let (price, cell) = (self.price(row, Cell::Column(price))?, Cell::Column(size));
                let Some(price) = price else { continue };
                let size = self.size(row, cell)?.ok_or_else(|| Problem::new(cell, "a level needs a size"))?;
                levels.push(PriceLevel {
                    price,
                    size,
                    orders: whole(row.cells.get(orders)).filter(|&count| count > 0),
                });
            }
        }
        Ok(())
    }

    /// A receive time or a sequence number that cannot be read is left out, as it costs no price.
    #[inline]
    pub(super) fn stamp(&mut self, row: Row<'_>) -> SourceStamp {
        let ((clock, remarks), text) = (&mut self.receive_clock, row.get(Field::ReceiveTime));
        let received = if text.is_empty() { None } else { clock.read(text, None, remarks).ok() };
        SourceStamp::new(received, id(row.get(Field::VenueSeq)))
    }

    pub(super) fn trade(&mut self, row: Row<'_>) -> Read<Trade> {
        trade_of((self.price(row, Field::Price)?, self.size(row, Field::Size)?), row)
    }
}

#[inline(always)]
pub(super) fn trade_of((price, size): Side, row: Row<'_>) -> Read<Trade> {
    let price = price.ok_or_else(|| Problem::new(Field::Price, "a trade needs a price"))?;
    Ok(Trade::new(price, size).with_id(id(row.get(Field::TradeId)).unwrap_or(0)).with_aggressor(aggressor(row)))
}

#[inline(always)]
pub(super) fn quote([bid, ask]: [Side; 2], remarks: &mut Summary) -> Quote {
    for (price, size) in [bid, ask] {
        if price.is_none() && size > Some(Decimal::ZERO) {
            remarks.count("sides of a quote with a size but no price, read as empty", 1);
        }
    }
    market::quote(market::side(bid.0, bid.1), market::side(ask.0, ask.1))
}

#[inline]
pub(super) fn aggressor(row: Row<'_>) -> Option<Aggressor> {
    row.has(Field::Aggressor).then(|| meaning(row.layout().sides, row.get(Field::Aggressor)))?
}

/// A time that has its own nanoseconds keeps them.
fn with_nanoseconds(time: Timestamp, row: Row<'_>) -> Read<Timestamp> {
    let text = row.get(Field::Nanoseconds);
    if is_no_value(text) || !time.0.is_multiple_of(1000) {
        return Ok(time);
    }
    let ns = whole(text).filter(|&ns| ns < 1000);
    ns.map(|ns| Timestamp(time.0 + ns)).ok_or_else(|| Problem::new(Field::Nanoseconds, "not a number from 0 to 999"))
}

/// The true time of a local one that was read as UTC.
fn without_offset(time: Timestamp, row: Row<'_>) -> Read<Timestamp> {
    let text = row.get(Field::UtcOffset);
    let hours = Decimal::from_ascii(text.strip_prefix(b"+").unwrap_or(text)).ok();
    let ns =
        hours.and_then(|hours| hours.billionths().checked_mul(-3600)).filter(|ns| ns.unsigned_abs() < DAY_NS as u64);
    let time = ns.and_then(|ns| time.0.checked_add_signed(ns));
    time.map(Timestamp).ok_or_else(|| Problem::new(Field::UtcOffset, "not hours ahead of UTC, like -4 or +5.5"))
}
