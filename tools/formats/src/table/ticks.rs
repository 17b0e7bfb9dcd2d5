//! Makes the quotes, trades, cancellations, statistics and statuses of a row, as its layout describes them. A row is
//! read whole before anything of it is added, so a bad one leaves no trace.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tickcast_wire::{Body, Cancel, Decimal, Statistic, Status, Timestamp, TradeFlags, TradingState};

use super::codes::{Conditions, Correction, meaning};
use super::layout::{CellOf, RowKind, Step};
use super::names::is_among;
use super::row::{Problem, Read, Row};
use super::topics::Topics;
use super::trade_times::TradeTimes;
use super::values::{SIDES, ValueReader, trade_of};
use crate::Blank;
use crate::batch::Batch;
use crate::fields::Field;
use crate::market::{self, MAX_SYMBOLS, Side};
use crate::number::{self, is_no_value, whole};
use crate::parser::Context;

/// What a file's rows have left for the blank cells and the corrections of later ones.
pub(super) struct Ticks {
    given_blank: Option<Blank>,
    /// Whether some bid, and some ask, has had a price. Until then a blank one is empty whatever blanks mean.
    has_priced: [bool; 2],
    /// By topic, where a blank means unchanged.
    latest: HashMap<Box<[u8]>, [Side; 2], RandomState>,
    /// There too, the topic of the latest trade, and its price and size.
    last_trade: (Vec<u8>, Side),
    /// Only where a correction may come.
    trade_times: TradeTimes,
    /// What the latest row that gave nothing was.
    pub(super) passed_over: &'static str,
}

/// What a row of a known layout is.
#[inline]
pub(super) fn kind(row: Row<'_>) -> Read<RowKind> {
    match meaning(row.layout().kinds, row.get(Field::Kind)) {
        Some(RowKind::ByContent) => Ok(row.kind_by_content()),
        Some(RowKind::Bad(cause)) => Err(Problem::new(Field::Kind, cause)),
        Some(kind) => Ok(kind),
        None => Err(Problem::new(Field::Kind, format_args!("no kind of row in {}", row.layout().name))),
    }
}

impl Ticks {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            given_blank: context.options.blank,
            has_priced: [false; 2],
            latest: HashMap::default(),
            last_trade: (Vec::new(), (None, None)),
            trade_times: TradeTimes::default(),
            passed_over: "",
        }
    }

    pub(super) fn state(&self) -> Option<[bool; 2]> {
        (self.latest.is_empty() && self.last_trade.1 == (None, None) && self.trade_times.is_empty())
            .then_some(self.has_priced)
    }

    /// A row was skipped that may have changed any side, and an empty side is safer than an old price.
    pub(super) fn forget(&mut self) {
        self.latest = HashMap::default();
        self.last_trade.1 = (None, None);
    }

    #[inline(always)]
    pub(super) fn read(
        &mut self,
        values: &mut ValueReader,
        topics: &mut Topics,
        row: Row<'_>,
        kind: RowKind,
        out: &mut Batch,
    ) -> Read<()> {
        if let RowKind::Other(what) = kind {
            self.pass_over(what, out);
            return Ok(());
        }
        let time = values.event_time(row, &mut out.remarks)?;
        topics.set(row, &mut out.remarks)?;
        if kind != RowKind::Quote {
            return self.read_other(values, (&topics.topic, time), row, kind, out);
        }
        match self.sides(values, &topics.topic, row, out)? {
            Some(sides) => push_quote(&topics.topic, time, sides, out),
            None => self.pass_over("quote rows that change no bid or ask, passed over", out),
        }
        Ok(())
    }

    fn pass_over(&mut self, what: &'static str, out: &mut Batch) {
        self.passed_over = what;
        out.count(what);
    }

    fn read_other(
        &mut self,
        values: &mut ValueReader,
        (topic, mut time): (&[u8], Timestamp),
        row: Row<'_>,
        kind: RowKind,
        out: &mut Batch,
    ) -> Read<()> {
        let mut body = match kind {
            RowKind::Status => status(row),
            RowKind::Cancel => Ok(cancel(values, row, [Field::TradeId, Field::Price, Field::Size])?.into()),
            RowKind::Correction if [Field::OldId, Field::OldPrice].into_iter().all(|old| is_no_value(row.get(old))) => {
                check_corrects_no_trade(values, row)?;
                self.pass_over("corrections that are of no trade, passed over", out);
                return Ok(());
            }
            _ => self.trade(values, topic, row, out)?,
        };
        match kind {
            RowKind::Both => {
                if let Some(sides) = self.sides(values, topic, row, out)? {
                    push_quote(topic, time, sides, out);
                }
            }
            RowKind::Trade if row.layout().rows_are_states => {
                self.sides(values, topic, row, out)?;
            }
            RowKind::Correction => {
                let cancel = cancel(values, row, [Field::OldId, Field::OldPrice, Field::OldSize])?;
                out.push(topic, time, cancel.into());
                match (self.trade_times.find(topic, cancel), &mut body) {
                    (Some(original), _) => time = original,
                    (None, Ok(Body::Trade(trade))) => {
                        out.count("corrected trades whose first time is not known, flagged no_price");
                        *trade = trade.with_flags(trade.flags() | TradeFlags::NO_PRICE);
                    }
                    (None, _) => {}
                }
            }
            _ => {}
        }
        if (row.layout().has_corrections_apart || row.has(Field::OldId) || row.has(Field::OldPrice))
            && let Ok(Body::Trade(trade)) = body
        {
            self.trade_times.add(topic, Cancel::of(trade), time);
        }
        match body {
            Ok(body) => out.push(topic, time, body),
            Err(passed_over) => self.pass_over(passed_over, out),
        }
        Ok(())
    }

    /// Not a `Quote`, which is unaligned inside an `Option`, and so slow to move.
    #[inline(always)]
    fn sides(
        &mut self,
        values: &mut ValueReader,
        topic: &[u8],
        row: Row<'_>,
        out: &mut Batch,
    ) -> Read<Option<[Side; 2]>> {
        let conditions = conditions(row.layout().quote_conditions, row);
        if conditions.has(Conditions::NOTICE) {
            return Ok(None);
        }
        let (mut sides, blank) = (values.sides(row)?, self.given_blank.or(row.layout().blank));
        if conditions.has(Conditions::NOT_FIRM) {
            withdraw(&mut sides, conditions, out);
        }
        if blank == Some(Blank::Unchanged) {
            sides = self.carry_over(topic, sides)?;
        } else if blank.is_none() && (sides[0].0.is_none() || sides[1].0.is_none()) {
            self.check_blanks(row, sides)?;
        }
        self.has_priced[0] |= sides[0].0.is_some();
        self.has_priced[1] |= sides[1].0.is_some();
        Ok(Some(sides))
    }

    #[inline(always)]
    fn trade(&mut self, values: &mut ValueReader, topic: &[u8], row: Row<'_>, out: &mut Batch) -> Read<Meaning> {
        let conditions = conditions(row.layout().conditions, row);
        if conditions.has(Conditions::NOTICE) {
            return Ok(Err("trade rows that report no new trade with a price, passed over"));
        }
        let mut trade = (values.price(row, Field::Price)?, values.size(row, Field::Size)?);
        if row.has(Field::OldPrice) {
            let old = (values.price(row, Field::OldPrice)?, values.size(row, Field::OldSize)?);
            trade = (trade.0.or(old.0), trade.1.or(old.1));
        } else if row.layout().rows_are_states {
            let (price, size) = if self.last_trade.0 == topic { self.last_trade.1 } else { (None, None) };
            trade = (trade.0.or(price), trade.1.or(size));
            topic.clone_into(&mut self.last_trade.0);
            self.last_trade.1 = trade;
        }
        let trade = trade_of(trade, row)?.with_flags(conditions.flags());
        let trade = trade.with_aggressor(conditions.aggressor().or(trade.aggressor()));
        let correction = match correction(row)? {
            Correction::Stands if conditions.has(Conditions::CANCEL) => Correction::Cancel,
            correction => correction,
        };
        if conditions.has(Conditions::UNKNOWN) {
            out.count("trades with a condition that is not known, flagged no_price");
        }
        Ok(match (correction, conditions.statistic()) {
            (Correction::Repeat, _) => Err("correction records, whose trades are already correct, passed over"),
            (Correction::Stands, None) => Ok(trade.into()),
            (Correction::Voided, None) => Ok(trade.with_flags(trade.flags() | TradeFlags::VOIDED).into()),
            (Correction::Cancel, None) => Ok(Cancel::of(trade).into()),
            (Correction::Stands, Some(measure)) => Ok(Statistic::new(measure, trade.price(), None).into()),
            (_, Some(_)) => Err("official prices that were taken back, passed over"),
        })
    }

    fn carry_over(&mut self, topic: &[u8], mut sides: [Side; 2]) -> Read<[Side; 2]> {
        let is_full = self.latest.len() >= MAX_SYMBOLS;
        match self.latest.get_mut(topic) {
            Some(latest) => {
                for (side, old) in sides.iter_mut().zip(*latest) {
                    let is_emptied = matches!(*side, (None, Some(Decimal::ZERO)) | (Some(Decimal::ZERO), None));
                    if !is_emptied && market::side(old.0, old.1).0.is_some() {
                        *side = (side.0.or(old.0), side.1.or(old.1));
                    }
                }
                *latest = sides;
            }
            None if is_full => {
                return Err(Problem::fatal(format!("it has more than the limit of {MAX_SYMBOLS} topics; split it")));
            }
            None => drop(self.latest.insert(topic.into(), sides)),
        }
        Ok(sides)
    }

    /// A size of 0, a word such as `NA` and JSON's `null` say that a side is empty, as does leaving it out of our own JSON.
    fn check_blanks(&self, row: Row<'_>, sides: [Side; 2]) -> Read<()> {
        for (at, [price, _]) in SIDES.into_iter().enumerate() {
            let is_said = row.columns.is_json && (row.has(price) || row.layout().step == Step::ByHand);
            if self.has_priced[at] && row.get(price).is_empty() && sides[at].1 != Some(Decimal::ZERO) && !is_said {
                let cure = "say which with --blank empty or --blank unchanged";
                let may_be_trade = !row.has(Field::Price) && sides.iter().all(|side| side.0.is_none());
                let more = if may_be_trade { ", or if the row is a trade, give --column price=NAME" } else { "" };
                let name = price.name();
                return Err(Problem::ambiguous(
                    price,
                    format_args!("there may be no {name}, or it may be unchanged; {cure}{more}"),
                ));
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn push_quote(topic: &[u8], time: Timestamp, sides: [Side; 2], out: &mut Batch) {
    let quote = super::values::quote(sides, &mut out.remarks);
    out.push(topic, time, Body::Quote(quote));
}

/// A message, or else the summary's words for passing its row over.
type Meaning = Result<Body<'static>, &'static str>;

fn status(row: Row<'_>) -> Meaning {
    let state = meaning(row.layout().states, row.get(Field::State)).unwrap_or(Some(TradingState::Unknown));
    let state = state.ok_or("notices that change no trading state, passed over")?;
    Ok(Status::new(state, row.get(Field::Reason)).into())
}

/// A correction with no original is of a day's totals, say, if it has no trade of its own and had room to name one.
/// Any other would leave a wrong trade standing.
#[cold]
fn check_corrects_no_trade(values: &mut ValueReader, row: Row<'_>) -> Read<()> {
    let numbers = [values.price(row, Field::Price)?, values.size(row, Field::Size)?];
    let cure = match row.has(Field::OldId) || row.has(Field::OldPrice) {
        true if numbers.into_iter().flatten().all(|number| number == Decimal::ZERO) => return Ok(()),
        true => "fill in its Original Price and Original Volume, or correct that trade and remove this row",
        false => "export the report with Original Price and Original Volume",
    };
    Err(Problem::new(Field::Kind, format_args!("it does not say which trade it corrects; {cure}")))
}

fn cancel(values: &mut ValueReader, row: Row<'_>, [id, price, size]: [Field; 3]) -> Read<Cancel> {
    let cancel = Cancel::new(number::id(row.get(id)).unwrap_or(0));
    Ok(cancel.with_price(values.price(row, price)?, values.size(row, size)?))
}

#[inline(always)]
fn conditions(look_up: Option<fn(CellOf<'_, '_>) -> Conditions>, row: Row<'_>) -> Conditions {
    look_up.map_or(Conditions::REGULAR, |look_up| look_up(&|field| row.get(field)))
}

/// Passing over a quote that is not firm would leave the one before it standing, so it is given with no prices.
#[cold]
fn withdraw(sides: &mut [Side; 2], conditions: Conditions, out: &mut Batch) {
    if conditions.has(Conditions::UNKNOWN) {
        out.count("quotes with a condition that is not known, read as empty");
    } else if sides.iter().any(|side| market::side(side.0, side.1).0.is_some()) {
        out.count("quotes that are closed, cancelled or not firm, read as empty");
    }
    *sides = [(None, Some(Decimal::ZERO)); 2];
}

#[inline]
fn correction(row: Row<'_>) -> Read<Correction> {
    let text = row.get(Field::Correction);
    if matches!(text, b"" | b"0" | b"00") {
        return Ok(Correction::Stands);
    }
    let mut digits = itoa::Buffer::new();
    let code = whole(text).map_or(text, |code| if code == 0 { b"" } else { digits.format(code).as_bytes() });
    match meaning(row.layout().corrections, code) {
        Some(correction) => Ok(correction),
        None if is_no_value(text) || is_among("false n no", text) => Ok(Correction::Stands),
        None => {
            let cause =
                "not a known code of a correction; if every row is a trade that stands, add --column correction=";
            Err(Problem::ambiguous(Field::Correction, cause))
        }
    }
}
