//! Turns what a file says about time into nanoseconds since 1970. Nothing is rounded, and nothing ambiguous is guessed.

pub(crate) mod written;
mod zone;

use std::ops::RangeInclusive;

use tickcast_wire::Timestamp;

use crate::OptionError;
use written::timestamp;
pub(crate) use written::{DAY_NS, SECOND_NS, TimeError};
pub use written::{Date, DateOrder, TimeUnit};
pub use zone::Zone;
pub(crate) use zone::in_written_zone;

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
