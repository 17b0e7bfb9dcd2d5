//! Reads tickcast's own CSV and JSON Lines. Every message comes back as it was, and every loss is reported again.

use tickcast_wire::{Body, Channel, Notice, Seq, Status, TradeFlags};

use super::row::{Problem, Read, Row, Rows};
use super::values::aggressor;
use crate::batch::Batch;
use crate::columns::Field;
use crate::digits::integer;
use crate::number::{is_no_value, whole};
use crate::output::{FLAG_NAMES, STATES};
use crate::{market, text, topic};

impl Rows {
    pub(super) fn read_own(&mut self, row: Row<'_>, out: &mut Batch) -> Read<()> {
        let mut payload;
        let body = match row.get(Field::Kind) {
            b"quote" => Body::Quote(market::quote(
                (self.number(row, Field::Bid)?, self.number(row, Field::BidSize)?),
                (self.number(row, Field::Ask)?, self.number(row, Field::AskSize)?),
            )),
            b"trade" => {
                let flags = flags(row)?;
                let price = self.number(row, Field::Price)?;
                if price.is_none() && !flags.contains(TradeFlags::BROKEN) {
                    return Err(Problem::new(Field::Price, "a trade needs a price"));
                }
                let id = if is_no_value(row.get(Field::TradeId)) { 0 } else { count(row, Field::TradeId)? };
                let trade = market::trade(price, self.number(row, Field::Size)?);
                Body::Trade(trade.with_id(id).with_aggressor(aggressor(row)).with_flags(flags))
            }
            b"status" => {
                let state = STATES.iter().find(|(name, _)| name.as_bytes() == row.get(Field::State));
                let &(_, state) = state.ok_or_else(|| Problem::new(Field::State, "not a trading state"))?;
                Body::Status(Status::new(state, text_of(row, Field::Reason)))
            }
            b"watermark" => Body::Watermark,
            kind @ (b"opaque" | b"unknown") => {
                payload = [0; Body::MAX_PAYLOAD_BYTES + 2];
                let bytes = decode(text_of(row, Field::Payload), &mut payload)
                    .ok_or_else(|| Problem::new(Field::Payload, "not base64 of at most 1024 bytes"))?;
                match kind {
                    b"opaque" => Body::Opaque(bytes),
                    _ => Body::Unknown { kind: byte(row, Field::Code)?, bytes },
                }
            }
            _ => return notice(row, out),
        };
        let time = self.time(row, Field::Time, &mut out.remarks)?;
        let topic = text_of(row, Field::Topic);
        if !matches!(body, Body::Watermark) {
            topic::check(topic).map_err(|cause| Problem::new(Field::Topic, cause))?;
        }
        out.push(if matches!(body, Body::Watermark) { b"" } else { topic }, time, body);
        Ok(())
    }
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
        b"stale" | b"live" | b"caught_up" | b"end" | b"session" | b"conflict" | b"notice" => {
            out.count("notices that tell of no loss, passed over");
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

fn flags(row: Row<'_>) -> Read<TradeFlags> {
    let text = Some(row.get(Field::Flags)).filter(|text| !is_no_value(text)).unwrap_or_default();
    let mut names = text.split(|byte| b" [],\"\r\n\t".contains(byte)).filter(|name| !name.is_empty());
    names.try_fold(TradeFlags::default(), |flags, name| {
        let known = FLAG_NAMES.iter().position(|known| known.as_bytes() == name).map(|bit| bit as u64);
        let bit = known.or_else(|| integer(name.strip_prefix(b"bit")?)).filter(|&bit| bit < 32);
        bit.map(|bit| flags | TradeFlags(1 << bit)).ok_or_else(|| Problem::new(Field::Flags, "not a trade's flags"))
    })
}

fn decode<'a>(base64: &[u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
    let room = room.get_mut(..data_encoding::BASE64.decode_len(base64.len()).ok()?)?;
    let length = data_encoding::BASE64.decode_mut(base64, room).ok()?;
    (length <= Body::MAX_PAYLOAD_BYTES).then_some(&room[..length])
}
