//! Databento's records, and its binary encoding, DBN. Its CSV and JSON go through `table`, and then through [`Records`]
//! too, so that all its encodings give the same ticks.

use std::collections::HashMap;

use dbn::decode::dbn::fsm::{DbnFsm, ProcessResult};
use dbn::{BboMsg, CbboMsg, Cmbp1Msg, MboMsg, Mbp1Msg, Mbp10Msg, Record, StatusMsg, TradeMsg, TsSymbolMap};
use foldhash::fast::RandomState;
use tickcast_wire::{Aggressor, Body, Decimal, Quote, Status, Timestamp, Trade, TradingState};

use crate::InputOptions;
use crate::batch::Batch;
use crate::error::{Fault, Place};
use crate::market::{self, MAX_SYMBOLS, bytes_at};
use crate::parser::{Context, Parser};

pub(crate) const OTHER_RECORDS: &str = "Databento records that are no quote, trade or status, passed over";
/// Room for the symbols of several million instruments.
const MAX_METADATA_BYTES: u32 = 1 << 30;

/// A price in billionths, of which the highest means none.
#[inline]
pub(crate) fn price(billionths: i64) -> Option<Decimal> {
    Decimal::from_billionths(billionths).filter(|_| billionths != dbn::UNDEF_PRICE)
}

/// Whether records of this type sample the book at intervals. Their event time and price are of some earlier trade.
pub(crate) fn is_sampled(record_type: u64) -> bool {
    use dbn::rtype::{BBO_1M, BBO_1S, CBBO_1M, CBBO_1S};
    u8::try_from(record_type).is_ok_and(|code| [BBO_1S, BBO_1M, CBBO_1S, CBBO_1M].contains(&code))
}

/// Turns records into ticks.
#[derive(Default)]
pub(crate) struct Records {
    /// By topic.
    latest: HashMap<Vec<u8>, Quote, RandomState>,
    publisher: Option<u64>,
    venue_is_publisher: bool,
}

impl Records {
    pub(crate) fn new(options: &InputOptions) -> Self {
        let venue_is_publisher = options.mappings.iter().any(|mapping| mapping.is_venue_from_publisher());
        Self { venue_is_publisher, ..Self::default() }
    }

    /// A trade's record also has the quote before it. In most schemas that is a repeat, but in TBBO it is the only one.
    pub(crate) fn push(
        &mut self,
        topic: &[u8],
        time: Timestamp,
        publisher: Option<u64>,
        quote: Option<Quote>,
        trade: Option<Trade>,
        out: &mut Batch,
    ) {
        if let Some(quote) = quote {
            let previous = self.latest.get_mut(topic).map(|latest| std::mem::replace(latest, quote));
            if previous.is_none() && self.latest.len() < MAX_SYMBOLS {
                self.latest.insert(topic.into(), quote);
            }
            if trade.is_none() || previous != Some(quote) {
                out.push(topic, time, Body::Quote(quote));
            }
            let previous = std::mem::replace(&mut self.publisher, publisher);
            if previous.is_some() && previous != publisher && !self.venue_is_publisher {
                out.remarks
                    .assume("the quotes of several publishers share topics (--column venue=publisher_id parts them)");
            }
        }
        if let Some(trade) = trade {
            out.push(topic, time, Body::Trade(trade));
        }
    }
}

#[derive(Default)]
pub(crate) struct Dbn {
    options: InputOptions,
    decoder: DbnFsm,
    /// Gathered here, since the decoder would allocate whatever length a damaged file claims.
    metadata: Vec<u8>,
    count: u64,
    symbols: TsSymbolMap,
    records: Records,
    topic: Vec<u8>,
}

/// `Some` of the expression if the record has one of the layouts. It returns from the caller if the record is too short.
macro_rules! if_layout {
    ($record:ident is $($layout:ty),* => $value:expr) => {
        $(if $record.has::<$layout>() {
            let $record = $record.try_get::<$layout>().map_err(|_| "the record is too short for its type")?;
            Some($value)
        } else)* { None }
    };
}

impl Dbn {
    pub(crate) fn new(context: &Context) -> Result<Self, Fault> {
        // The records that are used have one layout in every version.
        let decoder = DbnFsm::builder().upgrade_policy(dbn::VersionUpgradePolicy::AsIs).build().map_err(damaged)?;
        Ok(Self {
            options: context.options.clone(),
            decoder,
            records: Records::new(&context.options),
            ..Self::default()
        })
    }

    /// Takes as much of `bytes` as is metadata, and returns that length.
    fn read_metadata(&mut self, bytes: &[u8]) -> Result<usize, Fault> {
        if self.decoder.has_decoded_metadata() {
            return Ok(0);
        }
        let length = u32::from_le_bytes(bytes_at(if self.metadata.is_empty() { bytes } else { &self.metadata }, 4));
        if length > MAX_METADATA_BYTES {
            return Err(Fault::in_file("its metadata is longer than the limit of 1 GiB; is the file damaged?"));
        }
        let missing = 8 + length as usize - self.metadata.len();
        self.metadata.extend_from_slice(&bytes[..missing.min(bytes.len())]);
        if missing > bytes.len() {
            return Ok(bytes.len());
        }
        self.decoder.write_all(&std::mem::take(&mut self.metadata));
        match self.decoder.process() {
            ProcessResult::Metadata(metadata) if metadata.mappings.is_empty() => {}
            ProcessResult::Metadata(metadata) => self.symbols = metadata.symbol_map().map_err(damaged)?,
            ProcessResult::Err(error) => return Err(damaged(error)),
            _ => return Err(Fault::in_file("its metadata cannot be decoded; is the file damaged?")),
        }
        Ok(missing)
    }

    fn read_record(&mut self, out: &mut Batch) -> Result<(), String> {
        let Some(record) = self.decoder.last_record() else { return Ok(()) };
        let header = record.header();
        let quote = if_layout!(record is Mbp1Msg, Mbp10Msg, Cmbp1Msg, BboMsg, CbboMsg => {
            let top = &record.levels[0];
            let side = |billionths, size| market::side(price(billionths), Some(Decimal::from(size)));
            market::quote(side(top.bid_px, top.bid_sz), side(top.ask_px, top.ask_sz))
        });
        let event = if_layout!(record is Mbp1Msg, Mbp10Msg, Cmbp1Msg, TradeMsg, MboMsg =>
            (record.price, record.size, record.action as u8, record.side as u8));
        let status = if_layout!(record is StatusMsg => status(record));
        if quote.is_none() && event.is_none() && status.is_none() {
            if header.rtype == dbn::rtype::SYMBOL_MAPPING {
                return self.symbols.on_record(record).map_err(|error| damaged(error).problem);
            }
            out.count(OTHER_RECORDS);
            return Ok(());
        }
        let time = if is_sampled(header.rtype.into()) { record.raw_index_ts() } else { header.ts_event };
        if time > i64::MAX as u64 {
            return Err("the record has no time".into());
        }
        let trade = match event {
            Some((billionths, size, b'T', side)) => {
                let aggressor =
                    [(b'B', Aggressor::Buyer), (b'A', Aggressor::Seller)].into_iter().find(|&(code, _)| code == side);
                let trade = Trade::new(price(billionths).ok_or("a trade needs a price")?, Decimal::from(size));
                Some(trade.with_aggressor(aggressor.map(|(_, aggressor)| aggressor)))
            }
            _ => None,
        };
        let (mut id, mut publisher) = (itoa::Buffer::new(), itoa::Buffer::new());
        let symbol =
            self.symbols.get_for_ts(record.raw_index_ts(), header.instrument_id).or(self.options.symbol.as_ref());
        let symbol = symbol.map_or_else(|| id.format(header.instrument_id), String::as_str);
        let venue = if self.records.venue_is_publisher { publisher.format(header.publisher_id) } else { "ALL" };
        (self.options.topic.render(venue.as_bytes(), symbol.as_bytes(), &mut self.topic))
            .map_err(|cause| format!("symbol {symbol:?}: {cause}"))?;
        match (status.flatten(), quote, trade) {
            (Some(status), ..) => out.push(&self.topic, Timestamp(time), Body::Status(status)),
            (None, None, None) => out.count(OTHER_RECORDS),
            (None, quote, trade) => {
                self.records.push(&self.topic, Timestamp(time), Some(header.publisher_id.into()), quote, trade, out);
            }
        }
        Ok(())
    }
}

fn status(record: &StatusMsg) -> Option<Status> {
    use dbn::StatusAction as Action;
    let state = match record.action().ok()? {
        Action::Trading => TradingState::Trading,
        Action::Halt | Action::Suspend | Action::NotAvailableForTrading => TradingState::Halted,
        Action::Pause => TradingState::Paused,
        Action::Quoting | Action::PreOpen => TradingState::QuotesOnly,
        _ => return None,
    };
    Some(Status::new(state, b""))
}

fn damaged(error: dbn::Error) -> Fault {
    Fault::in_file(format!("not DBN that can be read: {}", error.to_string().escape_debug()))
}

impl Parser for Dbn {
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        let mut rest = &bytes[self.read_metadata(bytes)?..];
        while let Some(&words) = rest.first() {
            out.place = Place::Message(self.count + 1);
            // The decoder trusts that every record starts at a multiple of 8.
            if words < 4 || words % 2 == 1 {
                return Err(out.fault("no DBN record starts here, so the file is damaged; copy it again"));
            }
            let Some((record, after)) = rest.split_at_checked(4 * usize::from(words)) else { break };
            self.count += 1;
            rest = after;
            self.decoder.write_all(record);
            match self.decoder.process() {
                ProcessResult::Record(()) => self.read_record(out),
                ProcessResult::Err(error) => return Err(Fault { place: out.place, ..damaged(error) }),
                _ => Err("the record cannot be decoded".into()),
            }
            .or_else(|problem| out.bad_row(self.options.skip_bad_rows, problem))?;
        }
        if last && !self.decoder.has_decoded_metadata() {
            return Err(Fault::in_file("it is cut short in its metadata; copy the file again"));
        }
        if last && !rest.is_empty() {
            out.gap("the file is cut short in this record".into(), None);
        }
        Ok(bytes.len() - rest.len())
    }
}
