//! Makes ticks of one row's cells. A row is read whole before anything of it is added, so a bad one leaves no trace.

use tickcast_wire::{Body, SourceStamp, Status, TradeFlags};

use super::cells::Cells;
use super::layout::{Dialect, Layout};
use super::own::{self, OwnReader};
use super::row::{Problem, Read, Row, RowKind, kind};
use super::values::ValueReader;
use crate::batch::Batch;
use crate::columns::Field;
use crate::databento::{self, Records};
use crate::number::{is_no_value, whole};
use crate::parser::Context;
use crate::{InputOptions, Summary, file_name, market, topic};

/// Reads one file's rows, and remembers what they have shown about it.
pub(super) struct RowReader {
    pub(super) values: ValueReader,
    records: Records,
    own: OwnReader,
    options: InputOptions,
    symbol_in_name: Option<String>,
    reported_symbol: bool,
    /// Some layout of the file has had symbols, so a JSON object without one is damaged.
    saw_symbols: bool,
    symbol: Vec<u8>,
    topic: Vec<u8>,
}

impl RowReader {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            values: ValueReader::new(context),
            records: Records::new(&context.options),
            own: OwnReader::default(),
            options: context.options.clone(),
            symbol_in_name: file_name::symbol(&context.file_name),
            reported_symbol: false,
            saw_symbols: false,
            symbol: Vec::new(),
            topic: Vec::new(),
        }
    }

    /// Prepares for rows of this layout.
    pub(super) fn adopt(&mut self, layout: &Layout) -> Result<(), String> {
        if let Some(zone) = &layout.zone {
            self.values.clock.set_zone(zone);
        }
        if layout.dialect == Dialect::Taq {
            self.values.clock.set_us_exchange();
        }
        self.saw_symbols |= layout.has(Field::Symbol) || layout.has(Field::Topic);
        layout.conflict.clone().map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub(super) fn read(&mut self, layout: &Layout, cells: Cells<'_>, out: &mut Batch) -> Read<()> {
        let row = Row { layout, cells };
        let kind = match layout.dialect {
            Dialect::Own => return self.own.read(&mut self.values, row, out),
            _ if layout.has_own_kind => return self.read_by_hand(row, out),
            Dialect::Databento => return self.read_databento(row, out),
            _ => kind(row)?,
        };
        self.read_plain(row, kind, out)
    }

    /// A row that may have been written after the pattern of our own, with no channel or sequence number.
    #[inline(never)]
    fn read_by_hand(&mut self, row: Row<'_>, out: &mut Batch) -> Read<()> {
        if let Some(kind) = own::kind_beyond_plain(row) {
            self.set_topic(row, &mut out.remarks)?;
            return self.own.read_message(&mut self.values, row, kind, &self.topic, out);
        }
        let kind = kind(row)?;
        // Only beside our `topic` too is a quote's or a trade's `receive_time` surely ours.
        if kind != RowKind::Other && row.layout.has(Field::Topic) {
            out.stamp = own::stamp(&mut self.values, row, &mut out.remarks)?;
        }
        let read = self.read_plain(row, kind, out);
        out.stamp = SourceStamp::NONE;
        read
    }

    #[inline(always)]
    fn read_plain(&mut self, row: Row<'_>, kind: RowKind, out: &mut Batch) -> Read<()> {
        if kind == RowKind::Other {
            out.count("messages that are no quote, trade or status, passed over");
            return Ok(());
        }
        let time = self.values.time(row, Field::Time, &mut out.remarks)?;
        self.set_topic(row, &mut out.remarks)?;
        let body = match kind {
            RowKind::Quote => self.values.quote(row, &mut out.remarks)?.into(),
            RowKind::Status => {
                let state = market::trading_state(if let &[letter] = row.get(Field::State) { letter } else { 0 });
                Status::new(state, row.get(Field::Reason)).into()
            }
            _ => {
                let quote = (kind == RowKind::Both).then(|| self.values.quote(row, &mut out.remarks)).transpose()?;
                let (trade, correction) = (self.values.trade(row)?, whole(row.get(Field::Correction)));
                // The tape's codes: 10 and 11 take a trade back, and 12 repeats what it said before it was corrected.
                if correction == Some(12) {
                    out.count("correction records, whose trades are already correct, passed over");
                    return Ok(());
                }
                if let Some(quote) = quote {
                    out.push(&self.topic, time, Body::Quote(quote));
                }
                let is_broken = matches!(correction, Some(10 | 11)) || kind == RowKind::Cancellation;
                Body::Trade(if is_broken { trade.with_flags(trade.flags() | TradeFlags::BROKEN) } else { trade })
            }
        };
        out.push(&self.topic, time, body);
        Ok(())
    }

    fn read_databento(&mut self, row: Row<'_>, out: &mut Batch) -> Read<()> {
        let sampled = whole(row.get(Field::RecordType)).is_some_and(databento::is_sampled);
        let is_trade = match row.get(Field::Kind) {
            b"T" => true,
            b"" => !row.layout.has_quotes() && row.layout.has(Field::Price),
            [b'A'..=b'Z'] | [b'0'..=b'9', ..] => false,
            _ => return Err(Problem::new(Field::Kind, "not one of Databento's actions")),
        };
        if !is_trade && !row.layout.has_quotes() {
            out.count(databento::OTHER_RECORDS);
            return Ok(());
        }
        let clock = if sampled && row.layout.has(Field::ReceiveTime) { Field::ReceiveTime } else { Field::Time };
        let time = self.values.time(row, clock, &mut out.remarks)?;
        self.set_topic(row, &mut out.remarks)?;
        let quote = row.layout.has_quotes().then(|| self.values.quote(row, &mut out.remarks)).transpose()?;
        let trade = is_trade.then(|| self.values.trade(row)).transpose()?;
        self.records.push(&self.topic, time, whole(row.get(Field::PublisherId)), quote, trade, out);
        Ok(())
    }

    /// Reads a later row for nothing but what it shows about the file's numbers and dates.
    pub(super) fn learn(&mut self, layout: &Layout, cells: Cells<'_>) {
        let row = Row { layout, cells };
        for field in [Field::Bid, Field::Ask, Field::Price, Field::BidSize, Field::AskSize, Field::Size] {
            let _ = self.values.numbers.read(row.get(field));
        }
        for field in [Field::Date, Field::Time] {
            let _ = self.values.clock.day(row.get(field));
        }
    }

    #[inline(always)]
    fn set_topic(&mut self, row: Row<'_>, remarks: &mut Summary) -> Read<()> {
        let given = row.get(Field::Topic);
        if !given.is_empty() || (row.layout.has(Field::Topic) && !row.layout.has(Field::Symbol)) {
            given.clone_into(&mut self.topic);
            return topic::check(given).map_err(|cause| Problem::new(Field::Topic, cause));
        }
        let mut symbol = row.get(Field::Symbol);
        if symbol.is_empty() && self.options.topic.needs_symbol() {
            let id = Some(row.get(Field::InstrumentId)).filter(|id| !id.is_empty());
            symbol = match (self.options.symbol.as_ref().map(String::as_bytes).or(id), &self.symbol_in_name) {
                (Some(symbol), _) => symbol,
                _ if self.saw_symbols => return Err(Problem::new(Field::Symbol, "no symbol")),
                (None, Some(symbol)) => {
                    if !std::mem::replace(&mut self.reported_symbol, true) {
                        remarks.assume(&format!("the symbol is {symbol}, from the file's name (--symbol changes it)"));
                    }
                    symbol.as_bytes()
                }
                (None, None) => {
                    let cure = "it has no symbol column; give one like --symbol IBM, or --column symbol=NAME";
                    return Err(Problem::ambiguous_if(true, Field::Symbol, cure));
                }
            };
        }
        let suffix = row.get(Field::Suffix);
        // R writes a missing suffix as NA, which as a symbol is real.
        if !suffix.is_empty() && !is_no_value(suffix) {
            self.symbol.clear();
            self.symbol.extend(symbol.iter().chain(b".").chain(suffix));
            symbol = &self.symbol;
        }
        let venue = Some(row.get(Field::Venue)).filter(|venue| !venue.is_empty()).unwrap_or(b"ALL");
        self.options.topic.render(venue, symbol, &mut self.topic).map_err(|cause| {
            let venue_is_bad = self.options.topic.render(venue, b"A", &mut Vec::new()).is_err();
            Problem::new(if venue_is_bad { Field::Venue } else { Field::Symbol }, cause)
        })
    }
}
