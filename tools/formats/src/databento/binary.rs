//! DBN, Databento's binary encoding, in its versions 1 to 3.

use dbn::decode::dbn::fsm::{DbnFsm, ProcessResult};
use dbn::{ImbalanceMsg, MboMsg, Mbp10Msg, Record as _, RecordRef, StatusMsg, rtype, v1, v2, v3};
use tickcast_book::PriceLevel;
use tickcast_wire::{Aggressor, Decimal, Side, SourceStamp, Timestamp, Topic, Trade};

use super::fields::{self, DefinitionFields, ImbalanceFields, StatisticFields, is_sampled, passed_over, price};
use super::instruments::{Instruments, Mention, Naming};
use super::records::{Content, OrderRecord, Record, Records};
use super::top::Top;
use crate::batch::Batch;
use crate::error::{Fault, Place};
use crate::market::bytes_at;
use crate::output::OWN_DATASET;
use crate::parser::{Context, Parser, Silence};

/// Room for the symbols of several million instruments.
const MAX_METADATA_BYTES: u32 = 1 << 30;
const NO_TIME: &str = "the record has no time";
const TOO_SHORT: &str = "the record is too short for its type";

#[derive(Default)]
pub(crate) struct Dbn {
    decoder: DbnFsm,
    /// Gathered here, since the decoder would allocate whatever length a damaged file claims.
    metadata: Vec<u8>,
    count: u64,
    /// Some record was of a type that is read.
    has_content: bool,
    has_bars: bool,
    naming: Naming,
    instruments: Instruments,
    records: Records,
}

/// The outer error is of a bad record, and the inner ends the file.
type Outcome = Result<Result<(), String>, String>;

/// `Some` of the expression if the record has one of the layouts. It returns from the caller if the record is too short.
macro_rules! if_layout {
    ($record:ident is $($layout:ty),* => $value:expr) => {
        $(if $record.has::<$layout>() {
            let $record = $record.try_get::<$layout>().map_err(|_| TOO_SHORT)?;
            Some($value)
        } else)* { None }
    };
}

impl Dbn {
    pub(crate) fn new(context: &Context) -> Result<Self, Fault> {
        let decoder = DbnFsm::builder().upgrade_policy(dbn::VersionUpgradePolicy::AsIs).build().map_err(damaged)?;
        let (options, records) = (context.options.clone(), Records::new(context));
        let naming = Naming { options, venue_is_publisher: records.venue_is_publisher, ..Naming::default() };
        Ok(Self { decoder, naming, records, ..Self::default() })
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
            ProcessResult::Metadata(metadata) => {
                self.naming.symbols = metadata.symbol_map().map_err(damaged)?;
                if metadata.dataset == OWN_DATASET && metadata.symbols.iter().all(|it| Topic::new(it).is_ok()) {
                    self.naming.own_topics = metadata.symbols;
                }
            }
            ProcessResult::Err(error) => return Err(damaged(error)),
            _ => return Err(Fault::in_file("its metadata cannot be decoded; is the file damaged?")),
        }
        Ok(missing)
    }

    /// It is inlined for each common type, so that what depends on the type is settled once.
    #[inline(always)]
    fn read_top(&mut self, rtype: u8, bytes: &[u8], out: &mut Batch) -> Outcome {
        let top = Top::new(rtype, bytes).ok_or(TOO_SHORT)?;
        self.has_content = true;
        let (received, flags) = (time(top.receive_ns()), top.flags());
        let time = if is_sampled(rtype.into()) { received } else { event_time(top.event_ns()) }.ok_or(NO_TIME)?;
        let (instrument, publisher, named_at) = (top.instrument(), top.publisher(), received.unwrap_or(time));
        let mention = Mention { instrument, publisher, time: named_at, is_definition: false, raw_symbol: None };
        let names = self.instruments.names(&self.naming, mention)?;
        check_trade(top.event())?;
        let (trade, quote) = (trade(top.event()), top.quote());
        if quote.is_some() && names.quote_slot.is_none() {
            names.quote_slot = self.records.quote_slot(names.topic_and_symbol().0);
        }
        let stamp = stamp(&self.naming, received, flags, top.sequence());
        out.stamp = stamp;
        let ((topic, symbol), publisher) = (names.topic_and_symbol(), Some(publisher.into()));
        let content = quote.map_or(Content::Trade, Content::Quote);
        let record = Record { topic, symbol, time, publisher, channel: 0, flags, content, trade };
        self.records.push_top(&record, names.quote_slot, stamp, out);
        Ok(Ok(()))
    }

    /// Reads what the decoder has just decoded.
    fn read_decoded(&mut self, out: &mut Batch) -> Outcome {
        let Some(record) = self.decoder.last_record() else { return Ok(Ok(())) };
        let (header, version) = (record.header(), self.decoder.input_dbn_version().unwrap_or(dbn::DBN_VERSION));
        let Some(content) = content(record, version, &mut self.records.levels)? else {
            self.has_bars |= (rtype::OHLCV_1S..=rtype::OHLCV_EOD).contains(&header.rtype);
            self.naming.has_mapping_records |= header.rtype == rtype::SYMBOL_MAPPING;
            match header.rtype {
                rtype::SYMBOL_MAPPING => {
                    self.naming.symbols.on_record(record).map_err(|error| damaged(error).problem)?
                }
                rtype::ERROR if reports_skipping(record, version) => self.records.skipped_by_gateway(out),
                other => out.count(passed_over(Some(other.into()))),
            }
            return Ok(Ok(()));
        };
        self.has_content = true;
        let received = received(record, version);
        let is_untimed = matches!(content, Content::Other(_)) && time(header.ts_event).is_none();
        let time = if is_untimed { received } else { event_time(header.ts_event) }.ok_or(NO_TIME)?;
        let mention = Mention {
            instrument: header.instrument_id,
            publisher: header.publisher_id,
            time: received.unwrap_or(time),
            is_definition: header.rtype == rtype::INSTRUMENT_DEF,
            raw_symbol: raw_symbol(record, version),
        };
        let (topic, symbol) = self.instruments.names(&self.naming, mention)?.topic_and_symbol();
        let publisher = Some(header.publisher_id.into());
        let flags = if_layout!(record is MboMsg, Mbp10Msg => record.flags.raw()).unwrap_or(0);
        let channel = if_layout!(record is MboMsg => record.channel_id).unwrap_or(0);
        let event = if_layout!(record is MboMsg, Mbp10Msg => (record.price, record.size, record.action as u8, record.side as u8));
        check_trade(event)?;
        let trade = trade(event);
        out.stamp = stamp(&self.naming, received, flags, sequence(record, version)?);
        Ok(self.records.push(&Record { topic, symbol, time, publisher, channel, flags, content, trade }, out))
    }
}

#[inline(always)]
fn stamp(naming: &Naming, received: Option<Timestamp>, flags: u8, sequence: Option<u32>) -> SourceStamp {
    let is_made_up = !naming.own_topics.is_empty() && flags & dbn::flags::BAD_TS_RECV != 0;
    SourceStamp::new(received.filter(|_| !is_made_up), sequence.map(u64::from))
}

fn event_time(ns: u64) -> Option<Timestamp> {
    i64::try_from(ns).is_ok().then_some(Timestamp(ns))
}

fn time(ns: u64) -> Option<Timestamp> {
    (1..=i64::MAX as u64).contains(&ns).then_some(Timestamp(ns))
}

fn received(record: RecordRef<'_>, version: u8) -> Option<Timestamp> {
    // These two differ between versions, but start alike.
    match record.header().rtype {
        rtype::INSTRUMENT_DEF | rtype::STATISTICS if version < 3 => {
            time(u64::from_le_bytes(bytes_at(record.as_ref(), 16)))
        }
        _ => time(record.raw_index_ts()),
    }
}

fn sequence(record: RecordRef<'_>, version: u8) -> Result<Option<u32>, &'static str> {
    let of_statistic = match version {
        ..3 => if_layout!(record is v1::StatMsg => record.sequence),
        _ => if_layout!(record is v3::StatMsg => record.sequence),
    };
    Ok(of_statistic.or(if_layout!(record is MboMsg, Mbp10Msg => record.sequence)))
}

fn raw_symbol(record: RecordRef<'_>, version: u8) -> Option<&str> {
    let symbol = match version {
        _ if record.header().rtype != rtype::INSTRUMENT_DEF => return None,
        1 => record.try_get::<v1::InstrumentDefMsg>().ok()?.raw_symbol(),
        2 => record.try_get::<v2::InstrumentDefMsg>().ok()?.raw_symbol(),
        _ => record.try_get::<v3::InstrumentDefMsg>().ok()?.raw_symbol(),
    };
    symbol.ok().filter(|symbol| !symbol.is_empty())
}

fn reports_skipping(record: RecordRef<'_>, version: u8) -> bool {
    let code = record.try_get::<v3::ErrorMsg>().ok().filter(|_| version > 1).map(|error| error.code.into());
    fields::reports_skipping(code, record.as_ref())
}

/// From a record's price, size, action and side. An auction that matched nothing is announced too, and gives none.
#[inline(always)]
fn trade(event: Option<(i64, u32, u8, u8)>) -> Option<Trade> {
    let Some((billionths, size, b'T', side)) = event else { return None };
    let aggressor = fields::side(side).map(|side| if side == Side::Bid { Aggressor::Buyer } else { Aggressor::Seller });
    Some(Trade::new(price(billionths)?, Decimal::from(size)).with_aggressor(aggressor))
}

/// It is apart from [`trade`], since a trade that lay in a `Result` would be copied in odd pieces, which are slow to read.
#[inline(always)]
fn check_trade(event: Option<(i64, u32, u8, u8)>) -> Result<(), &'static str> {
    match event {
        Some((billionths, 1.., b'T', _)) if price(billionths).is_none() => Err("a trade needs a price"),
        _ => Ok(()),
    }
}

/// `None` for a record that is not of an instrument, or gives nothing.
fn content(record: RecordRef<'_>, version: u8, levels: &mut [Vec<PriceLevel>; 2]) -> Result<Option<Content>, String> {
    Ok(match record.header().rtype {
        rtype::MBO => if_layout!(record is MboMsg => Content::Order(order(record)?)),
        rtype::MBP_10 => if_layout!(record is Mbp10Msg => {
            let level = |billionths, size: u32, orders: u32| {
                Some(PriceLevel { price: price(billionths)?, size: size.into(), orders: (orders > 0).then_some(orders.into()) })
            };
            levels.iter_mut().for_each(Vec::clear);
            levels[0].extend(record.levels.iter().filter_map(|at| level(at.bid_px, at.bid_sz, at.bid_ct)));
            levels[1].extend(record.levels.iter().filter_map(|at| level(at.ask_px, at.ask_sz, at.ask_ct)));
            Content::Levels
        }),
        rtype::STATUS => if_layout!(record is StatusMsg => {
            Content::Other(fields::status(record.action.into(), record.is_trading(), record.is_quoting()))
        }),
        rtype::IMBALANCE | rtype::STATISTICS | rtype::INSTRUMENT_DEF => about_instrument(record, version)?,
        _ => None,
    })
}

fn order(record: &MboMsg) -> Result<OrderRecord, &'static str> {
    let (action, side) = (record.action as u8, record.side as u8);
    if !b"ACMRTFN".contains(&action) || (b"ACM".contains(&action) && !b"ABN".contains(&side)) {
        return Err("its action or its side is not one of Databento's");
    }
    let (id, side, price, size) = (record.order_id, fields::side(side), price(record.price), record.size.into());
    Ok(OrderRecord { action, id, side, price, size })
}

fn about_instrument(record: RecordRef<'_>, version: u8) -> Result<Option<Content>, String> {
    macro_rules! in_version {
        ($statistic:ty, $definition:ty) => {
            if_layout!(record is $statistic => StatisticFields {
                stat_type: Some(record.stat_type.into()),
                update_action: Some(record.update_action.into()),
                price: price(record.price),
                quantity: Some(record.quantity.into()),
            }.meaning()?)
            .or(if_layout!(record is $definition => DefinitionFields {
                update_action: record.security_update_action as u8,
                class: record.instrument_class as u8,
                tick_size: price(record.min_price_increment),
                round_lot: Some(record.min_lot_size_round_lot.into()),
                currency: &record.currency.map(|letter| letter as u8),
                units: price(record.unit_of_measure_qty),
                multiplier: Some(record.contract_multiplier.into()),
                expiry: time(record.expiration),
                strike: price(record.strike_price),
            }.meaning()?))
        };
    }
    let imbalance = if_layout!(record is ImbalanceMsg => ImbalanceFields {
        auction_type: record.auction_type as u8,
        side: record.side as u8,
        paired: Some(record.paired_qty.into()),
        excess: Some(record.total_imbalance_qty.into()),
        reference_price: price(record.ref_price),
        continuous_price: price(record.cont_book_clr_price),
        auction_only_price: price(record.auct_interest_clr_price),
        match_price: price(record.ind_match_price),
    }.meaning()?);
    let other = match version {
        1 => in_version!(v1::StatMsg, v1::InstrumentDefMsg),
        2 => in_version!(v2::StatMsg, v2::InstrumentDefMsg),
        _ => in_version!(v3::StatMsg, v3::InstrumentDefMsg),
    };
    Ok(imbalance.or(other).map(Content::Other))
}

/// Only the library's errors about decoding are in words. The others hold the insides of its types.
fn damaged(error: dbn::Error) -> Fault {
    let cause = match error {
        dbn::Error::Decode(cause) if !cause.contains(['{', '[']) => cause.replace(char::is_control, "?"),
        dbn::Error::Utf8 { .. } => "a name in it is not UTF-8".into(),
        _ => "a field has a value that it cannot have".into(),
    };
    Fault::in_file(format!("not DBN that can be read: {cause}; is the file damaged?"))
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
            let read = match record[1] {
                rtype::MBP_0 => self.read_top(rtype::MBP_0, record, out),
                rtype::MBP_1 => self.read_top(rtype::MBP_1, record, out),
                other if Top::has_type(other) => self.read_top(other, record, out),
                _ => {
                    self.decoder.write_all(record);
                    match self.decoder.process() {
                        ProcessResult::Record(()) => self.read_decoded(out),
                        ProcessResult::Err(error) => return Err(Fault { place: out.place, ..damaged(error) }),
                        _ => Err("the record cannot be decoded".into()),
                    }
                }
            };
            match read {
                Ok(pushed) => pushed.map_err(|problem| out.fault(problem))?,
                Err(problem) => {
                    out.bad_row(self.naming.options.skip_bad_rows, problem)?;
                    if matches!(record[1], rtype::MBO | rtype::MBP_10) {
                        self.records.depth.gap(None, out);
                    }
                }
            }
        }
        if last && !self.decoder.has_decoded_metadata() {
            return Err(Fault::in_file("it is cut short in its metadata; copy the file again"));
        }
        if last && !rest.is_empty() {
            out.gap("the file is cut short in this record".into(), None);
            self.records.depth.cut_short(out);
        }
        Ok(bytes.len() - rest.len())
    }

    fn finish(&self) -> Result<(), Fault> {
        let problem = "nothing was read from its records, since they are bars; export a schema such as trades or mbp-1";
        if self.has_bars && !self.has_content { Err(Fault::in_file(problem)) } else { Ok(()) }
    }

    fn awaits_quiet(&self) -> bool {
        self.records.awaits_quiet()
    }

    fn end_events(&mut self, silence: Silence, out: &mut Batch) {
        match silence {
            Silence::Quiet => self.records.depth.end_all(out),
            Silence::End => self.records.finish(out),
        }
    }
}
