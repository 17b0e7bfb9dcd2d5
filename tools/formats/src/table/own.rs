//! Reads tickcast's own CSV and JSON Lines. Every message comes back as it was, and every loss is reported again.

use tickcast_wire::internal::{Column, FlagSet, Kind, Value, ValueType};
use tickcast_wire::{Body, Channel, Notice, Seq, TradeFlags};

use super::row::{Problem, Read, Row};
use super::values::{ValueReader, aggressor};
use crate::batch::Batch;
use crate::columns::Field;
use crate::digits::integer;
use crate::number::{is_no_value, whole};
use crate::{Summary, text, topic};

pub(super) fn read(values: &mut ValueReader, row: Row<'_>, out: &mut Batch) -> Read<()> {
    let name = row.get(Field::Kind);
    let Some(&kind) = Kind::ALL.iter().find(|kind| kind.name().as_bytes() == name) else { return notice(row, out) };
    let mut payload;
    let mut body: Body<'_> = kind.build(
        #[inline(always)]
        |column| value(values, row, column, &mut out.remarks),
    )?;
    if body.payload().is_some() {
        payload = [0; Body::MAX_PAYLOAD_BYTES + 2];
        let bytes = decode(text_of(row, Field::Payload), &mut payload);
        body =
            body.with_payload(bytes.ok_or_else(|| Problem::new(Field::Payload, "not base64 of at most 1024 bytes"))?);
    } else if matches!(body, Body::Trade(trade) if trade.price().is_none() && !trade.flags().contains(TradeFlags::BROKEN))
    {
        return Err(Problem::new(Field::Price, "a trade needs a price"));
    }
    let time = values.time(row, Field::Time, &mut out.remarks)?;
    let topic = if kind.has_topic() { text_of(row, Field::Topic) } else { b"" };
    if kind.has_topic() {
        topic::check(topic).map_err(|cause| Problem::new(Field::Topic, cause))?;
    }
    out.push(topic, time, body);
    Ok(())
}

#[inline(always)]
fn value<'a>(values: &mut ValueReader, row: Row<'a>, column: Column, remarks: &mut Summary) -> Read<Option<Value<'a>>> {
    let Some(field) = Field::of(column) else { return Ok(None) };
    let refuse = |what| Problem::new(field, format_args!("not {what}"));
    Ok(Some(match column.value_type() {
        _ if column == Column::Code => Value::Count(byte(row, field)?.into()),
        // Any spelling that a vendor's file may have.
        _ if column == Column::Aggressor => Value::Count(aggressor(row).map_or(0, |side| side as u64)),
        ValueType::Decimal(_) => Value::Decimal(values.number(row, field)?),
        ValueType::Id if is_no_value(row.get(field)) => return Ok(None),
        ValueType::Id | ValueType::Key | ValueType::Bool | ValueType::Count => Value::Count(count(row, field)?),
        ValueType::Time => Value::Time(values.time(row, field, remarks)?),
        ValueType::Text | ValueType::Bytes => Value::Bytes(text_of(row, field)),
        ValueType::Choice { what, names } => {
            let code = position(names, row.get(field)).ok_or_else(|| refuse(what))?;
            Value::Choice { code: code as u8, name: names[code] }
        }
        ValueType::Flags { what, names } => {
            Value::Flags(FlagSet { bits: flags(names, row.get(field)).ok_or_else(|| refuse(what))?, names })
        }
    }))
}

#[cold]
fn notice(row: Row<'_>, out: &mut Batch) -> Read<()> {
    let seq = |field| count(row, field).map(|number| Seq(number).min(Seq::MAX));
    match row.get(Field::Kind) {
        b"lost" => {
            let (channel, first, last) = (Channel(byte(row, Field::Channel)?), seq(Field::First)?, seq(Field::Last)?);
            let problem = format!("messages {first} to {last} of channel {channel} were lost when this was recorded");
            out.gap(problem, Some(Notice::Lost { channel, first, last }));
        }
        b"break" => {
            let (channel, after, next) = (Channel(byte(row, Field::Channel)?), seq(Field::After)?, seq(Field::Next)?);
            let problem = format!("a break was recorded: messages may be missing after {after} of channel {channel}");
            out.gap(problem, Some(Notice::Break { channel, after, next }));
        }
        // Named one by one, so that a new kind of loss is refused and not passed over.
        b"stale" | b"live" | b"caught_up" | b"end" | b"session" | b"conflict" | b"notice" => {
            out.count("notices that report no loss, passed over");
        }
        _ => return Err(Problem::new(Field::Kind, "not a kind of message or notice")),
    }
    Ok(())
}

/// With any spaces at its end, and without the apostrophe that keeps a CSV cell from being a formula.
fn text_of(row: Row<'_>, field: Field) -> &[u8] {
    let cell = row.cells.raw(row.layout.column(field));
    if row.layout.is_json { cell } else { text::unguarded(cell.trim_ascii_start()) }
}

fn count(row: Row<'_>, field: Field) -> Read<u64> {
    whole(row.get(field)).ok_or_else(|| Problem::new(field, "not a whole number"))
}

fn byte(row: Row<'_>, field: Field) -> Read<u8> {
    count(row, field)?.try_into().map_err(|_| Problem::new(field, "more than 255"))
}

fn position(names: &[&str], name: &[u8]) -> Option<usize> {
    names.iter().position(|known| known.as_bytes() == name)
}

fn flags(names: &[&str], text: &[u8]) -> Option<u32> {
    let text = if is_no_value(text) { &[] } else { text };
    let mut words = text.split(|byte| b" [],\"\r\n\t".contains(byte)).filter(|word| !word.is_empty());
    words.try_fold(0, |flags, word| {
        let bit = position(names, word).map(|bit| bit as u64).or_else(|| integer(word.strip_prefix(b"bit")?))?;
        (bit < 32).then(|| flags | 1 << bit)
    })
}

fn decode<'a>(base64: &[u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
    let room = room.get_mut(..data_encoding::BASE64.decode_len(base64.len()).ok()?)?;
    let length = data_encoding::BASE64.decode_mut(base64, room).ok()?;
    (length <= Body::MAX_PAYLOAD_BYTES).then_some(&room[..length])
}
