//! Reads tickcast's own CSV and JSON Lines. Every message comes back as it was, and every loss is reported again:
//! in a copy as it was, and otherwise as a `source_gap`.

use tickcast_wire::internal::{Column, FlagSet, Kind, StateRule, Value, ValueType};
use tickcast_wire::{Body, Channel, Decimal, Notice, Seq, Side, SourceGap, SourceName, SourceStamp, Timestamp};

use super::names::is_among;
use super::own_books::{Origin, OwnBooks};
use super::row::{Problem, Read, Row};
use super::values::{ValueReader, aggressor};
use crate::batch::Batch;
use crate::digits::integer;
use crate::fields::Field;
use crate::notice_copies::NoticeCopy;
use crate::number::{is_no_value, whole};
use crate::parser::{Context, state_of};
use crate::{BookDepth, Summary, text, topic};

/// Reads one file's rows of our own.
#[derive(Default)]
pub(super) struct OwnReader {
    /// A depth row has had `last`. Some writers leave out what is false, so from then on that is what its absence means.
    saw_last: bool,
    /// What `--book` asks for, until the summary has said that it changes nothing.
    wanted: BookDepth,
    pub(super) books: OwnBooks,
}

impl OwnReader {
    pub(super) fn new(context: &Context) -> Self {
        Self { saw_last: false, wanted: context.options.book, books: OwnBooks::new(context) }
    }

    /// Another header follows, which may be another writer's.
    pub(super) fn restart(&mut self) {
        self.saw_last = false;
    }

    pub(super) fn state(&self) -> Option<u32> {
        Some(state_of((self.saw_last, self.books.state()?)))
    }

    /// Takes note of where a message of any kind stood in its feed.
    #[inline]
    pub(super) fn see(&mut self, row: Row<'_>) {
        origin(row).into_iter().for_each(|origin| self.books.see(origin));
    }

    pub(super) fn read(&mut self, values: &mut ValueReader, row: Row<'_>, out: &mut Batch) -> Read<()> {
        out.has_own_lines = true;
        let Some(kind) = kind_of(row) else { return notice(&mut self.books, row, out) };
        self.see(row);
        if kind.state_rule() == StateRule::Source {
            return self.read_about_a_source(values, row, kind, out);
        }
        let topic = if kind.has_topic() { topic_of(row)? } else { b"" };
        self.read_message(values, row, kind, topic, out)
    }

    /// Only its kind is needed. By default it is of this file, and follows the last event.
    #[cold]
    pub(super) fn read_about_a_source(
        &mut self,
        values: &mut ValueReader,
        row: Row<'_>,
        kind: Kind,
        out: &mut Batch,
    ) -> Read<()> {
        let has = |field| !is_no_value(row.get(field));
        let mut time = |field| has(field).then(|| values.time(row, field, &mut out.remarks)).transpose();
        let (since, until) = (time(Field::Time)?, time(Field::Until)?);
        let source = match text_of(row, Field::Source) {
            b"" => out.gaps.source,
            name => SourceName::new(&String::from_utf8_lossy(name)),
        };
        let body = match kind {
            Kind::SourceStale => Body::SourceStale(source),
            Kind::SourceLive => Body::SourceLive(source),
            _ => {
                let numbers = || Read::Ok(count(row, Field::First)?..=count(row, Field::Last)?);
                // Our Parquet leaves out a number that its signed column cannot hold, and the gap must still be told.
                let is_numbered = has(Field::Last) || (has(Field::First) && !has(Field::Seq));
                let numbers = is_numbered.then(numbers).transpose()?;
                let marks_books = if has(Field::MarksBooks) { truth(row.get(Field::MarksBooks)) } else { Some(false) };
                let marks_books = marks_books.ok_or_else(|| Problem::new(Field::MarksBooks, "not true or false"))?;
                Body::SourceGap(
                    SourceGap::new(source).with_numbers(numbers).with_until(until).with_marks_books(marks_books),
                )
            }
        };
        let channel = Channel(if has(Field::Channel) { byte(row, Field::Channel)? } else { 0 });
        self.books.notices += 1;
        match (self.books.copies.admit(channel, since.unwrap_or(Timestamp(0)), &body), body) {
            (NoticeCopy::First, Body::SourceGap(gap)) => {
                if !gap.marks_books() {
                    self.books.snapshots.note_loss();
                }
                out.gap_since(format!("a gap was recorded: {gap}"), since, gap)
            }
            (NoticeCopy::First, _) => out.push_notice(since, body),
            (NoticeCopy::Later(spoiled), _) => spoiled.iter().for_each(|topic| self.books.lose(topic, out)),
        }
        Ok(())
    }

    pub(super) fn read_message(
        &mut self,
        values: &mut ValueReader,
        row: Row<'_>,
        kind: Kind,
        topic: &[u8],
        out: &mut Batch,
    ) -> Read<()> {
        // First, since a file's first time settles the unit of the others.
        let time = values.time(row, Field::Time, &mut out.remarks)?;
        let mut has_last = false;
        let mut body: Body<'_> = kind.build(
            #[inline(always)]
            |column| match value(values, row, column, &mut out.remarks)? {
                last if column == Column::Last => {
                    has_last = last.is_some();
                    Read::Ok(last.or(Some(Value::Bool(kind == Kind::Clear || !self.saw_last))))
                }
                value => Ok(value),
            },
        )?;
        let mut payload;
        if body.payload().is_some() {
            payload = [0; Body::MAX_PAYLOAD_BYTES + 2];
            let bytes = decode(text_of(row, Field::Payload), &mut payload);
            let refusal = || Problem::new(Field::Payload, "not base64 of at most 1024 bytes");
            body = body.with_payload(bytes.ok_or_else(refusal)?);
        }
        check(&body)?;
        let stamp = stamp(values, row, &mut out.remarks)?;
        if is_depth(kind) {
            let origin = origin(row);
            self.books.is_of_data_set |= origin.is_some() && has_session(row);
            self.books.admit(topic, time, &mut body, origin, out).map_err(Problem::fatal)?;
            origin.inspect(|it| self.books.snapshots.hold((it.channel, it.is_snapshot), topic, time, &mut body, stamp));
            if matches!((self.wanted, kind), (BookDepth::Levels, Kind::Order) | (BookDepth::Orders, Kind::Level)) {
                self.wanted = BookDepth::Top;
                out.remarks.assume("--book is not meant for tickcast's own orders and levels, which pass as they are");
            }
        }
        out.stamp = stamp;
        out.push(topic, time, body);
        out.stamp = SourceStamp::NONE;
        self.saw_last |= has_last;
        Ok(())
    }
}

#[inline]
pub(super) fn topic_of(row: Row<'_>) -> Read<&[u8]> {
    let topic = text_of(row, Field::Topic);
    topic::check(topic).map(|()| topic).map_err(|cause| Problem::new(Field::Topic, cause))
}

fn is_depth(kind: Kind) -> bool {
    matches!(kind, Kind::Order | Kind::Level | Kind::Clear)
}

/// Whether a bad row may have changed a book, or told of a gap that did.
pub(super) fn may_be_depth(row: Row<'_>) -> bool {
    kind_of(row).is_none_or(|kind| is_depth(kind) || kind == Kind::SourceGap)
}

#[inline]
fn origin(row: Row<'_>) -> Option<Origin> {
    let seq = Seq(whole(row.get(Field::Seq))?);
    let channel = Channel(whole(row.get(Field::Channel)).unwrap_or(0) as u8);
    Some(Origin { channel, seq, is_snapshot: row.get(Field::Via) == b"snapshot" })
}

/// Only `tickcast record` names the session in a message's row, and the cell stays when another program saves it again.
#[inline]
fn has_session(row: Row<'_>) -> bool {
    let id = row.get(Field::Session);
    id.len() == 8 && id.iter().all(u8::is_ascii_hexdigit)
}

fn kind_of(row: Row<'_>) -> Option<Kind> {
    let name = row.get(Field::Kind);
    Kind::ALL.iter().copied().find(|kind| kind.name().as_bytes() == name)
}

/// The kind of a row with no sequence number, if it is one that no plain table has. A row with a bid or an ask is a
/// quote, whatever its writer calls it.
pub(super) fn kind_beyond_plain(row: Row<'_>) -> Option<Kind> {
    kind_of(row).filter(|kind| match kind {
        Kind::Order | Kind::Level | Kind::Clear | Kind::Imbalance | Kind::Statistic | Kind::Definition => {
            is_no_value(row.get(Field::Bid)) && is_no_value(row.get(Field::Ask))
        }
        // A trade's flags may say that it sets no price, or is taken back. Another writer's are other words, or numbers.
        Kind::Trade => matches!(Column::Flags.body_type(), ValueType::Flags { names, .. } if flags(names, row.get(Field::Flags)) > Some(0)),
        // With no state of ours, it is a vendor's word about its connection.
        Kind::Status => is_among("trading halted paused quotes_only unknown", row.get(Field::State)),
        Kind::Quote | Kind::Watermark | Kind::Opaque | Kind::Unknown => false,
        // Beside an order's id or side, it takes back an order.
        Kind::Cancel => is_no_value(row.get(Field::OrderId)) && !is_among("bid ask", row.get(Field::Side)),
        Kind::SourceGap | Kind::SourceStale | Kind::SourceLive => true,
    })
}

#[inline]
pub(super) fn stamp(values: &mut ValueReader, row: Row<'_>, remarks: &mut Summary) -> Read<SourceStamp> {
    let has = |field| !is_no_value(row.get(field));
    let time = has(Field::ReceiveTime).then(|| values.time(row, Field::ReceiveTime, remarks)).transpose()?;
    Ok(SourceStamp::new(time, has(Field::VenueSeq).then(|| count(row, Field::VenueSeq)).transpose()?))
}

/// Refuses a message that lacks what gives it a meaning.
#[inline]
fn check(body: &Body<'_>) -> Read<()> {
    match body {
        Body::Trade(trade) if trade.price().is_none() => Err(Problem::new(Field::Price, "a trade needs a price")),
        Body::Cancel(cancel) if cancel.id() == 0 && cancel.price().is_none() => {
            Err(Problem::new(Field::TradeId, "a cancel needs its trade's id, or else its price and size"))
        }
        // Its id is its whole key.
        Body::Order(order) if order.size() == Some(Decimal::ZERO) => Ok(()),
        Body::Order(order) => check_depth(order.side(), order.price(), order.size()),
        Body::Level(level) => check_depth(level.side(), level.price(), level.size()),
        _ => Ok(()),
    }
}

fn check_depth(side: Option<Side>, price: Option<Decimal>, size: Option<Decimal>) -> Read<()> {
    match (side, price, size) {
        (.., None) => Err(Problem::new(Field::Size, "an order or a level needs a size, which is 0 to remove it")),
        (.., Some(size)) if size < Decimal::ZERO => Err(Problem::new(Field::Size, "a size cannot be negative")),
        (None, ..) => Err(Problem::new(Field::Side, "an order or a level needs a side: bid or ask")),
        (_, None, _) => Err(Problem::new(Field::Price, "an order or a level needs a price")),
        _ => Ok(()),
    }
}

#[inline(always)]
fn value<'a>(values: &mut ValueReader, row: Row<'a>, column: Column, remarks: &mut Summary) -> Read<Option<Value<'a>>> {
    let Some(field) = Field::of(column) else { return Ok(None) };
    let refuse = |what| Problem::new(field, format_args!("not {what}"));
    let is_absent = || is_no_value(row.get(field));
    Ok(Some(match column.body_type() {
        _ if column == Column::Code => Value::Count(byte(row, field)?.into()),
        // Any spelling that a vendor's file may have.
        _ if column == Column::Aggressor => Value::Count(aggressor(row).map_or(0, |side| side as u64)),
        // A plain table with no `price` takes `last` for it, which in these rows it is not.
        _ if column == Column::Price && row.columns.column(field) == row.columns.column(Field::Last) => {
            Value::Decimal(None)
        }
        _ if column == Column::Currency => match text_of(row, field).trim_ascii() {
            code if code.len() <= 7 && code.iter().all(u8::is_ascii_graphic) => Value::Bytes(code),
            _ => return Err(refuse("a code of at most 7 ASCII characters, like USD")),
        },
        _ if column == Column::Multiplier => Value::Decimal(values.unscaled(row, field)?),
        ValueType::Decimal(unit) => Value::Decimal(values.number(row, field, unit)?),
        ValueType::Id | ValueType::Bool | ValueType::Time if is_absent() => return Ok(None),
        ValueType::Id | ValueType::Key | ValueType::Count => Value::Count(count(row, field)?),
        ValueType::Bool => Value::Bool(truth(row.get(field)).ok_or_else(|| refuse("true or false"))?),
        ValueType::Time => Value::Time(values.time(row, field, remarks)?),
        ValueType::Text | ValueType::Bytes => Value::Bytes(text_of(row, field)),
        ValueType::Choice { what, names } => match position(names, row.get(field)) {
            Some(code) => Value::Choice { code: code as u8, name: names[code] },
            None if is_absent() && (names[0].is_empty() || column == Column::Auction) => return Ok(None),
            None => return Err(not_among(field, what, names)),
        },
        ValueType::Flags { what, names } => {
            Value::Flags(FlagSet { bits: flags(names, row.get(field)).ok_or_else(|| refuse(what))?, names })
        }
    }))
}

#[cold]
fn not_among(field: Field, what: &str, names: &[&str]) -> Box<Problem> {
    Problem::new(field, format_args!("not {what}; write {}", names.join(" ").trim().replace(' ', " or ")))
}

/// Also as pandas and spreadsheets write it back.
fn truth(text: &[u8]) -> Option<bool> {
    match text {
        b"true" => Some(true),
        b"false" => Some(false),
        _ if is_among("true 1 1.0", text) => Some(true),
        _ => is_among("false 0 0.0", text).then_some(false),
    }
}

#[cold]
fn notice(books: &mut OwnBooks, row: Row<'_>, out: &mut Batch) -> Read<()> {
    let seq = |field| count(row, field).map(|number| Seq(number).min(Seq::MAX));
    match row.get(Field::Kind) {
        b"lost" => {
            let (channel, first, last) = (Channel(byte(row, Field::Channel)?), seq(Field::First)?, seq(Field::Last)?);
            let problem = format!("messages {first} to {last} of channel {channel} were lost when this was recorded");
            match books.is_copy {
                true => out.copy_loss(problem, Notice::Lost { channel, first, last }),
                false => out.gap(problem, Some(first.0..=last.0)),
            }
            books.recorded_loss(channel, last, out);
        }
        b"break" => {
            let (channel, after, next) = (Channel(byte(row, Field::Channel)?), seq(Field::After)?, seq(Field::Next)?);
            let problem = format!("a break was recorded: messages may be missing after {after} of channel {channel}");
            match books.is_copy {
                true => out.copy_loss(problem, Notice::Break { channel, after, next }),
                false => out.gap(problem, None),
            }
            books.recorded_loss(channel, Seq(next.0.saturating_sub(1)), out);
        }
        // Named one by one, so that a new kind of loss is refused and not passed over.
        b"stale" | b"live" | b"caught_up" | b"end" | b"session" | b"conflict" | b"notice" => {
            match (row.get(Field::Kind), byte(row, Field::Channel)) {
                (b"session", _) => books.new_session(),
                (b"caught_up", Ok(channel)) => books.snapshots.caught_up(Channel(channel), out),
                _ => {}
            }
            out.count("notices that report no loss, passed over");
        }
        _ => return Err(Problem::new(Field::Kind, "not a kind of message or notice")),
    }
    Ok(())
}

/// With any spaces at its end, and without the apostrophe that keeps a CSV cell from being a formula.
fn text_of(row: Row<'_>, field: Field) -> &[u8] {
    let cell = row.cells.raw(row.columns.column(field));
    if row.columns.is_json { cell } else { text::unguarded(cell.trim_ascii_start()) }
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
