//! The rows of Databento's CSV and JSON, as the records that they stand for.

use tickcast_wire::Decimal;

use super::layout::{Schema, Step};
use super::row::{Problem, Read, Row};
use super::topics::Topics;
use super::values::{ValueReader, quote};
use crate::batch::Batch;
use crate::databento::{
    self, Content, DefinitionFields, ImbalanceFields, OrderRecord, Record, Records, StatisticFields,
};
use crate::depth::BookId;
use crate::fields::Field;
use crate::number::{is_no_value, whole};

pub(super) fn read(
    schema: Schema,
    records: &mut Records,
    values: &mut ValueReader,
    topics: &mut Topics,
    row: Row<'_>,
    out: &mut Batch,
) -> Read<()> {
    let record_type = whole(row.get(Field::RecordType));
    // A header can be trimmed too far to show its schema, which each row still does.
    let needs = match record_type.filter(|_| schema == Schema::Ticks).and_then(|code| u8::try_from(code).ok()) {
        Some(dbn::rtype::MBO) => Some("MBO, which needs the columns ts_event, action, side, price, size and order_id"),
        Some(dbn::rtype::STATISTICS) => Some("statistics, which need the columns ts_event and stat_type"),
        _ => None,
    };
    if let Some(needs) = needs {
        return Err(Problem::fatal(format!("its rtype is that of Databento's {needs}; export it with them")));
    }
    let is_trade = match row.get(Field::Kind) {
        _ if !matches!(schema, Schema::Ticks | Schema::Orders | Schema::Levels) => false,
        // DuckDB takes a column of nothing but `T` for one of booleans.
        b"T" | b"true" => true,
        b"" => schema == Schema::Ticks && !row.columns.has_quotes() && row.has(Field::Price),
        [b'A'..=b'Z'] | [b'0'..=b'9', ..] => false,
        _ => return Err(Problem::new(Field::Kind, "not one of Databento's actions")),
    };
    if schema == Schema::Error && databento::reports_skipping(whole(row.get(Field::Code)), row.get(Field::Reason)) {
        records.skipped_by_gateway(out);
        return Ok(());
    } else if matches!(schema, Schema::Ticks | Schema::Error) && !is_trade && !row.columns.has_quotes() {
        out.count(databento::passed_over(record_type));
        return Ok(());
    }
    let is_untimed =
        !is_trade && !row.columns.has_quotes() && schema != Schema::Orders && is_undefined(row.get(Field::Time));
    let by_receipt = is_untimed || record_type.is_some_and(databento::is_sampled);
    let clock = if by_receipt && row.has(Field::ReceiveTime) { Field::ReceiveTime } else { Field::Time };
    let time = values.time(row, clock, &mut out.remarks)?;
    let publisher = set_topic(topics, row, out)?;
    let content = content(schema, records, values, row, out)?;
    let is_trade = is_trade && !matched_nothing(values, row)?;
    let trade = is_trade.then(|| values.trade(row)).transpose()?;
    let flags = match row.get(Field::Flags) {
        text if is_no_value(text) => dbn::flags::LAST,
        text => match whole(text).and_then(|flags| u8::try_from(flags).ok()) {
            Some(flags) => flags,
            None if matches!(content, Content::Order(_) | Content::Levels) => {
                return Err(Problem::new(Field::Flags, "not a number up to 255"));
            }
            None => 0,
        },
    };
    let channel = whole(row.get(Field::Channel)).unwrap_or(0) as u8;
    let record = Record { topic: &topics.topic, symbol: symbol(row), time, publisher, channel, flags, content, trade };
    out.stamp = values.stamp(row);
    records.push(&record, out).map_err(Problem::fatal)
}

/// An auction is announced even then.
#[inline]
fn matched_nothing(values: &mut ValueReader, row: Row<'_>) -> Read<bool> {
    Ok(values.numbers.whole(row.get(Field::Size)) == Some(0) && values.price(row, Field::Price)?.is_none())
}

/// The book that a bad row is about, if that can be told.
pub(super) fn book_of(records: &mut Records, topics: &mut Topics, row: Row<'_>, out: &mut Batch) -> Option<BookId> {
    let publisher = set_topic(topics, row, out).ok()?;
    records.find(&topics.topic, symbol(row), publisher, row.layout().step == Step::Databento(Schema::Orders))
}

/// Returns the publisher.
fn set_topic(topics: &mut Topics, row: Row<'_>, out: &mut Batch) -> Read<Option<u64>> {
    let publisher = whole(row.get(Field::PublisherId));
    topics.set_for(row, databento::market(publisher), &mut out.remarks).map(|()| publisher)
}

fn symbol(row: Row<'_>) -> &[u8] {
    Some(row.get(Field::Symbol)).filter(|symbol| !symbol.is_empty()).unwrap_or(row.get(Field::InstrumentId))
}

fn is_undefined(time: &[u8]) -> bool {
    is_no_value(time) || matches!(time, b"0" | b"18446744073709551615" | b"NaT")
}

fn letter(row: Row<'_>, field: Field) -> u8 {
    if let &[letter] = row.get(field) { letter } else { 0 }
}

fn tristate(row: Row<'_>, field: Field) -> Read<Option<bool>> {
    match row.get(field) {
        b"Y" | b"true" | b"True" | b"TRUE" => Ok(Some(true)),
        b"N" | b"false" | b"False" | b"FALSE" => Ok(Some(false)),
        text if text == b"~" || is_no_value(text) => Ok(None),
        _ => Err(Problem::new(field, "not Y, N or ~")),
    }
}

fn integer(values: &ValueReader, row: Row<'_>, field: Field) -> Read<Option<i64>> {
    let text = row.get(field);
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    match values.numbers.whole(digits).and_then(|count| i64::try_from(count).ok()) {
        None if !is_no_value(text) => Err(Problem::new(field, "not a whole number")),
        count => Ok(count.map(|count| sign * count)),
    }
}

fn content(
    schema: Schema,
    records: &mut Records,
    values: &mut ValueReader,
    row: Row<'_>,
    out: &mut Batch,
) -> Read<Content> {
    let meaning = match schema {
        Schema::Orders => return order(values, row).map(Content::Order),
        Schema::Levels => return values.ladder(row, &mut records.levels).map(|()| Content::Levels),
        Schema::Imbalance => ImbalanceFields {
            auction_type: letter(row, Field::Auction),
            side: letter(row, Field::Side),
            paired: integer(values, row, Field::PairedSize)?,
            excess: integer(values, row, Field::ExcessSize)?,
            reference_price: values.price(row, Field::ReferencePrice)?,
            continuous_price: values.price(row, Field::IndicativePrice)?,
            auction_only_price: values.price(row, Field::AuctionOnlyPrice)?,
            match_price: values.price(row, Field::MatchPrice)?,
        }
        .meaning(),
        Schema::Statistic => StatisticFields {
            stat_type: integer(values, row, Field::Measure)?,
            update_action: integer(values, row, Field::UpdateAction)?,
            price: values.price(row, Field::Price)?,
            quantity: integer(values, row, Field::Size)?,
        }
        .meaning(),
        Schema::Definition => definition(values, row, out)?.meaning(),
        Schema::Status => {
            let action = whole(row.get(Field::Kind)).ok_or_else(|| Problem::new(Field::Kind, "not a whole number"))?;
            Ok(databento::status(action, tristate(row, Field::IsTrading)?, tristate(row, Field::IsQuoting)?))
        }
        _ if row.columns.has_quotes() => return Ok(Content::Quote(quote(values.sides(row)?, &mut out.remarks))),
        _ => return Ok(Content::Trade),
    };
    meaning.map(Content::Other).map_err(Problem::of_row)
}

fn order(values: &mut ValueReader, row: Row<'_>) -> Read<OrderRecord> {
    let action = match *row.get(Field::Kind) {
        [action @ (b'A' | b'C' | b'M' | b'R' | b'T' | b'F' | b'N')] => action,
        _ => return Err(Problem::new(Field::Kind, "not one of Databento's actions")),
    };
    let (price, size) = (values.price(row, Field::Price)?, values.size(row, Field::Size)?);
    let id = values.numbers.whole(row.get(Field::OrderId));
    if matches!(action, b'A' | b'C' | b'M') {
        id.ok_or_else(|| Problem::new(Field::OrderId, "not a whole number"))?;
        size.ok_or_else(|| Problem::new(Field::Size, "an order needs a size"))?;
        if !matches!(letter(row, Field::Side), b'A' | b'B' | b'N') {
            return Err(Problem::new(Field::Side, "not A, B or N"));
        }
    }
    let side = databento::side(letter(row, Field::Side));
    Ok(OrderRecord { action, id: id.unwrap_or(0), side, price, size: size.unwrap_or(Decimal::ZERO) })
}

fn definition<'a>(values: &mut ValueReader, row: Row<'a>, out: &mut Batch) -> Read<DefinitionFields<'a>> {
    // A tick is too small to show whether prices are in billionths.
    values.price(row, Field::DisplayFactor)?;
    let has_expiry = !is_undefined(row.get(Field::Expiry));
    Ok(DefinitionFields {
        update_action: letter(row, Field::UpdateAction),
        class: letter(row, Field::Right),
        tick_size: values.price(row, Field::TickSize)?,
        round_lot: integer(values, row, Field::LotSize)?,
        currency: row.get(Field::Currency),
        units: values.price(row, Field::Units)?,
        multiplier: integer(values, row, Field::Multiplier)?,
        expiry: has_expiry.then(|| values.time(row, Field::Expiry, &mut out.remarks)).transpose()?,
        strike: values.price(row, Field::Strike)?,
    })
}
