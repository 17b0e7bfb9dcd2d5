//! The rows of Databento's CSV and JSON, as the records that they stand for.

use tickcast_wire::Decimal;

use super::row::{Problem, Read, Row};
use super::topics::Topics;
use super::values::ValueReader;
use super::vendor::{Extra, Shape};
use crate::batch::Batch;
use crate::columns::Field;
use crate::databento::{
    self, Content, DefinitionFields, ImbalanceFields, OrderRecord, Record, Records, StatisticFields,
};
use crate::depth::BookId;
use crate::number::{is_no_value, whole};

pub(super) fn read(
    records: &mut Records,
    values: &mut ValueReader,
    topics: &mut Topics,
    row: Row<'_>,
    out: &mut Batch,
) -> Read<()> {
    let (shape, record_type) = (row.layout.vendor.shape, whole(row.get(Field::RecordType)));
    // A header can be trimmed too far to show its schema, which each row still does.
    let needs = match record_type.filter(|_| shape == Shape::Ticks).and_then(|code| u8::try_from(code).ok()) {
        Some(dbn::rtype::MBO) => Some("MBO, which needs the columns ts_event, action, side, price, size and order_id"),
        Some(dbn::rtype::STATISTICS) => Some("statistics, which need the columns ts_event and stat_type"),
        _ => None,
    };
    if let Some(needs) = needs {
        return Err(Problem::fatal(format!("its rtype is that of Databento's {needs}; export it with them")));
    }
    let is_trade = match row.get(Field::Kind) {
        _ if !matches!(shape, Shape::Ticks | Shape::DatabentoOrders | Shape::DatabentoLevels) => false,
        b"T" => true,
        b"" => shape == Shape::Ticks && !row.layout.has_quotes() && row.layout.has(Field::Price),
        [b'A'..=b'Z'] | [b'0'..=b'9', ..] => false,
        _ => return Err(Problem::new(Field::Kind, "not one of Databento's actions")),
    };
    if shape == Shape::DatabentoError && databento::reports_skipping(whole(row.get(Field::Code)), row.get(Extra::Error))
    {
        records.skipped_by_gateway(out);
        return Ok(());
    } else if matches!(shape, Shape::Ticks | Shape::DatabentoError) && !is_trade && !row.layout.has_quotes() {
        out.count(databento::passed_over(record_type));
        return Ok(());
    }
    let is_untimed =
        !is_trade && !row.layout.has_quotes() && shape != Shape::DatabentoOrders && is_undefined(row.get(Field::Time));
    let by_receipt = is_untimed || record_type.is_some_and(databento::is_sampled);
    let clock = if by_receipt && row.layout.has(Field::ReceiveTime) { Field::ReceiveTime } else { Field::Time };
    let time = values.time(row, clock, &mut out.remarks)?;
    let publisher = set_topic(topics, row, out)?;
    let content = content(records, values, row, out)?;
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
    let channel = whole(row.get(Extra::Channel)).unwrap_or(0) as u8;
    let record = Record { topic: &topics.topic, symbol: symbol(row), time, publisher, channel, flags, content, trade };
    out.stamp = values.stamp(row);
    records.push(&record, out).map_err(Problem::fatal)
}

/// The book that a bad row is about, if that can be told.
pub(super) fn book_of(records: &mut Records, topics: &mut Topics, row: Row<'_>, out: &mut Batch) -> Option<BookId> {
    let publisher = set_topic(topics, row, out).ok()?;
    records.find(&topics.topic, symbol(row), publisher, row.layout.vendor.shape == Shape::DatabentoOrders)
}

/// Returns the publisher.
fn set_topic(topics: &mut Topics, row: Row<'_>, out: &mut Batch) -> Read<Option<u64>> {
    let publisher = whole(row.get(Field::PublisherId));
    topics.set_for(row, databento::market(publisher), row.get(Field::Symbol), &mut out.remarks).map(|()| publisher)
}

fn symbol(row: Row<'_>) -> &[u8] {
    Some(row.get(Field::Symbol)).filter(|symbol| !symbol.is_empty()).unwrap_or(row.get(Field::InstrumentId))
}

fn is_undefined(time: &[u8]) -> bool {
    is_no_value(time) || matches!(time, b"0" | b"18446744073709551615" | b"NaT")
}

fn letter(row: Row<'_>, extra: Extra) -> u8 {
    if let &[letter] = row.get(extra) { letter } else { 0 }
}

fn integer(values: &ValueReader, row: Row<'_>, extra: Extra) -> Read<Option<i64>> {
    let text = row.get(extra);
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    match values.numbers.whole(digits).and_then(|count| i64::try_from(count).ok()) {
        None if !is_no_value(text) => Err(Problem::new(extra, "not a whole number")),
        count => Ok(count.map(|count| sign * count)),
    }
}

fn content(records: &mut Records, values: &mut ValueReader, row: Row<'_>, out: &mut Batch) -> Read<Content> {
    let meaning = match row.layout.vendor.shape {
        Shape::DatabentoOrders => return order(values, row).map(Content::Order),
        Shape::DatabentoLevels => return values.ladder(row, &mut records.levels).map(|()| Content::Levels),
        Shape::DatabentoImbalance => ImbalanceFields {
            auction_type: letter(row, Extra::AuctionType),
            side: letter(row, Extra::Side),
            paired: integer(values, row, Extra::Paired)?,
            excess: integer(values, row, Extra::Excess)?,
            reference_price: values.price(row, Extra::ReferencePrice)?,
            continuous_price: values.price(row, Extra::ContinuousPrice)?,
            auction_only_price: values.price(row, Extra::AuctionOnlyPrice)?,
            match_price: values.price(row, Extra::MatchPrice)?,
        }
        .meaning(),
        Shape::DatabentoStatistic => StatisticFields {
            stat_type: integer(values, row, Extra::StatType)?,
            update_action: integer(values, row, Extra::StatAction)?,
            price: values.price(row, Field::Price)?,
            quantity: integer(values, row, Extra::Quantity)?,
        }
        .meaning(),
        Shape::DatabentoDefinition => definition(values, row, out)?.meaning(),
        _ if row.layout.has_quotes() => return values.quote(row, &mut out.remarks).map(Content::Quote),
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
    let id = values.numbers.whole(row.get(Extra::OrderId));
    if matches!(action, b'A' | b'C' | b'M') {
        id.ok_or_else(|| Problem::new(Extra::OrderId, "not a whole number"))?;
        size.ok_or_else(|| Problem::new(Field::Size, "an order needs a size"))?;
        if !matches!(letter(row, Extra::Side), b'A' | b'B' | b'N') {
            return Err(Problem::new(Extra::Side, "not A, B or N"));
        }
    }
    let side = databento::side(letter(row, Extra::Side));
    Ok(OrderRecord { action, id: id.unwrap_or(0), side, price, size: size.unwrap_or(Decimal::ZERO) })
}

fn definition<'a>(values: &mut ValueReader, row: Row<'a>, out: &mut Batch) -> Read<DefinitionFields<'a>> {
    // A tick is too small to show whether prices are in billionths.
    values.price(row, Extra::DisplayFactor)?;
    let has_expiry = !is_undefined(row.get(Extra::Expiry));
    Ok(DefinitionFields {
        update_action: letter(row, Extra::DefinitionAction),
        class: letter(row, Extra::Class),
        tick_size: values.price(row, Extra::TickSize)?,
        round_lot: integer(values, row, Extra::RoundLot)?,
        currency: row.get(Extra::Currency),
        units: values.price(row, Extra::Units)?,
        multiplier: integer(values, row, Extra::Multiplier)?,
        expiry: has_expiry.then(|| values.time(row, Extra::Expiry, &mut out.remarks)).transpose()?,
        strike: values.price(row, Extra::Strike)?,
    })
}
