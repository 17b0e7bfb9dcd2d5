//! Turns what a file says about time into nanoseconds since 1970. Nothing is rounded, and nothing ambiguous is guessed.

mod clock;
mod written;
mod zone;

use std::{fmt, ops::RangeInclusive, str::FromStr};

use tickcast_wire::Timestamp;

use crate::OptionError;
pub(crate) use clock::Clock;
use written::SECOND_NS;
pub(crate) use written::{DAY_NS, TimeError};
pub use zone::Zone;

/// A calendar date, written like `2026-07-13` or `20260713`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    days_since_1970: i64,
}

impl Date {
    pub(crate) fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        written::day_number(year, month, day).ok().filter(|&day| day >= 0).map(|day| Self { days_since_1970: day })
    }
}

impl FromStr for Date {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        match written::parse(text.trim().as_bytes(), &mut None) {
            Ok(written::Written { day: Some(day @ 0..), since_midnight_ns: None, .. }) => {
                Ok(Self { days_since_1970: day })
            }
            _ => Err(OptionError("write a date like 2026-07-13".into())),
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Timestamp((self.days_since_1970 * DAY_NS) as u64).to_string()[..10])
    }
}

/// Reads a time that a person typed: a date, optionally a time of day, and optionally a zone. With no zone it is UTC,
/// and a date alone is its first instant. Bare digits are refused, so that they can mean a sequence number.
///
/// ```
/// use tickcast_formats::parse_time;
///
/// assert_eq!(parse_time("2026-07-13 08:19 America/New_York")?, parse_time("2026-07-13T12:19:00.000000000Z")?);
/// assert_eq!(parse_time("1970-01-02")?.0, 86_400_000_000_000);
/// # Ok::<(), tickcast_formats::OptionError>(())
/// ```
pub fn parse_time(text: &str) -> Result<Timestamp, OptionError> {
    parse_span(text).map(|span| *span.start())
}

/// As [`parse_time`], for the inclusive end of a range: a date is its whole day.
///
/// ```
/// use tickcast_formats::{parse_end_time, parse_time};
///
/// assert_eq!(parse_end_time("2026-07-14")?, parse_time("2026-07-14T23:59:59.999999999Z")?);
/// # Ok::<(), tickcast_formats::OptionError>(())
/// ```
pub fn parse_end_time(text: &str) -> Result<Timestamp, OptionError> {
    parse_span(text).map(|span| *span.end())
}

fn parse_span(text: &str) -> Result<RangeInclusive<Timestamp>, OptionError> {
    let read = |text: &[u8]| {
        let written = written::parse(text, &mut None)?;
        let day = written.day.filter(|_| !text.iter().all(u8::is_ascii_digit)).ok_or(TimeError::Syntax)?;
        let local_ns = day * DAY_NS + written.since_midnight_ns.unwrap_or(0);
        let first_ns = if written.zone.is_empty() { local_ns } else { in_written_zone(local_ns, written.zone)? };
        let length_ns = if written.since_midnight_ns.is_none() { DAY_NS } else { 1 };
        Ok(timestamp(first_ns)?..=timestamp(first_ns + length_ns - 1)?)
    };
    read(text.trim().as_bytes()).map_err(|error: TimeError| {
        OptionError(if error.needs_option() { TimeError::Syntax } else { error }.to_string())
    })
}

#[inline]
fn in_written_zone(local_ns: i64, zone: &[u8]) -> Result<i64, TimeError> {
    if let Some(seconds) = zone::fixed_offset(zone) {
        return Ok(local_ns - seconds * SECOND_NS);
    }
    let name = str::from_utf8(zone).unwrap_or_default().trim_matches(['[', ']']);
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return Err(TimeError::Syntax);
    }
    name.parse::<Zone>().map_err(|_| TimeError::UnknownZone)?.utc_ns(local_ns)
}

#[inline]
fn timestamp(since_1970_ns: i64) -> Result<Timestamp, TimeError> {
    since_1970_ns.try_into().map(Timestamp).map_err(|_| TimeError::OutOfRange)
}
