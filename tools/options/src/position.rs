//! Places in a stream: a word, a sequence number or an event time. Bare digits are always a sequence number.

use tickcast_gapfill::Point;
use tickcast_subscriber::Start;
use tickcast_wire::{Channel, Seq, Timestamp};

use crate::spec::{Language, Value};

/// No feed gets this far, and every time since 2001 in nanoseconds does. As an end, such a number would cut nothing off,
/// and a backtest would see its future with no warning.
const LOOKS_LIKE_A_TIME: u64 = 1_000_000_000_000_000_000;

/// The [`TimeParser`](crate::TimeParser) of the command and of Python.
#[cfg(feature = "times")]
pub fn parse_time(text: &str, is_end: bool) -> Result<Timestamp, String> {
    let parse = if is_end { tickcast_formats::parse_end_time } else { tickcast_formats::parse_time };
    parse(text).map_err(|why| why.to_string())
}

/// Where a subscriber starts.
pub fn start(value: &Value<'_>) -> Result<Start, String> {
    Ok(match &**value {
        "live" | "latest" if !value.is_time_ns => Start::Live,
        "earliest" if !value.is_time_ns => Start::Earliest,
        "snapshot" if !value.is_time_ns => Start::Snapshot,
        _ => match point(value, false, "live, earliest, snapshot, ")? {
            Point::Seq(seq) => Start::Seq(from_one(seq)?),
            Point::Time(time) => Start::Time(time),
            other => return Err(format!("a subscriber cannot start at {other}")),
        },
    })
}

/// Where a replay starts. `None` is the earliest.
pub(crate) fn replay_start(value: &Value<'_>) -> Result<Option<Point>, String> {
    (&**value != "earliest" || value.is_time_ns).then(|| point(value, false, "earliest, ")).transpose()
}

/// Where a replay ends, inclusively.
pub fn end(value: &Value<'_>) -> Result<Point, String> {
    match point(value, true, "")? {
        Point::Seq(seq) => from_one(seq).map(Point::Seq),
        time => Ok(time),
    }
}

/// `CHANNEL:NEXT`.
pub(crate) fn offset(text: &str) -> Result<(Channel, Seq), String> {
    match text.split_once(':').map(|(channel, next)| (channel.parse(), next.parse())) {
        Some((Ok(channel), Ok(next @ 1..LOOKS_LIKE_A_TIME))) => Ok((Channel(channel), Seq(next))),
        _ => Err("give a channel, and a sequence number from 1".into()),
    }
}

fn from_one(seq: Seq) -> Result<Seq, String> {
    if seq < Seq::FIRST { Err("sequence numbers count from 1".into()) } else { Ok(seq) }
}

/// `words` are what else the option takes, for the error.
fn point(value: &Value<'_>, is_end: bool, words: &str) -> Result<Point, String> {
    let time_cure = match value.language {
        Language::Command => "write it like 2026-07-13T14:30:00Z",
        Language::C => "add _time_ns to the option's name",
        Language::Python => "give pandas.Timestamp(ns, tz='UTC')",
    };
    match (value.parse::<u64>(), value.parse_time) {
        (Ok(ns), _) if value.is_time_ns => Ok(Timestamp(ns).into()),
        _ if value.is_time_ns => Err("give nanoseconds since 1970, in digits".into()),
        (Ok(LOOKS_LIKE_A_TIME..), _) => Err(format!("too large for a sequence number; for a time, {time_cure}")),
        (Ok(_), _) if value.starts_with('+') => Err("a sequence number is not relative; leave out the +".into()),
        (Ok(seq), _) => Ok(Seq(seq).into()),
        (_, None) => Err(format!("give {words}a sequence number, or for a time {time_cure}")),
        (_, Some(parse_time)) => parse_time(value, is_end)
            .map(Point::from)
            .map_err(|why| format!("give {words}a sequence number or a time ({why})")),
    }
}
