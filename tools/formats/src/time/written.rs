//! Dates and times of day as people and programs write them, taken apart but not yet placed in a zone.

use std::{fmt, str::FromStr};

use jiff::civil;
use tickcast_wire::Timestamp;

use crate::digits::SCALES;
use crate::error::{OptionError, parse_by_name};

pub(crate) const SECOND_NS: i64 = 1_000_000_000;
pub(crate) const DAY_NS: i64 = 86_400 * SECOND_NS;

/// A calendar date, written like `2026-07-13` or `20260713`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub(crate) days_since_1970: i64,
}

impl Date {
    pub(crate) fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        day_number(year, month, day).ok().filter(|&day| day >= 0).map(|day| Self { days_since_1970: day })
    }
}

impl FromStr for Date {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        match parse(text.trim().as_bytes(), &mut None) {
            Ok(Written { day: Some(day @ 0..), since_midnight_ns: None, .. }) => Ok(Self { days_since_1970: day }),
            _ => Err(OptionError("write a date like 2026-07-13".into())),
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Timestamp((self.days_since_1970 * DAY_NS) as u64).to_string()[..10])
    }
}

/// Which comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DateOrder {
    /// `dmy`: 03/04/2026 is in April.
    DayFirst,
    /// `mdy`: 03/04/2026 is in March.
    MonthFirst,
}

parse_by_name!(DateOrder: "dmy" DayFirst, "mdy" MonthFirst);

/// What a time that is a bare number counts: since 1970, or since midnight if it is less than a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    /// Not a count: the digits of a clock, `HHMMSS` and 0, 3, 6 or 9 more.
    ClockDigits,
}

parse_by_name!(TimeUnit: "s" Seconds, "ms" Milliseconds, "us" Microseconds, "ns" Nanoseconds, "hhmmss" ClockDigits);

/// Why a text is not a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TimeError {
    #[error("not a time; write it like 2026-07-13T12:19:03.5Z")]
    Syntax,
    #[error("no such date or time of day")]
    Impossible,
    #[error("finer than a nanosecond, and a time is never rounded")]
    TooPrecise,
    #[error("outside the years 1970 to 2261")]
    OutOfRange,
    #[error("the day or the month could be first; say which with --date-order dmy or --date-order mdy")]
    DateOrder,
    #[error("a time of day with no date, and the file's name has none; give it like --date 2026-07-13")]
    NoDate,
    #[error("a number that could count several things; say which with --time-unit s, ms, us, ns or hhmmss")]
    Unit,
    #[error("not in the unit of the times before it")]
    UnitChanged,
    #[error("a spreadsheet has rounded this time; export it again with all its digits")]
    Rounded,
    #[error("the clocks changed then, so that local time came twice or never; add its offset, like -04:00")]
    ClockChange,
    #[error("its zone is unknown, or has several meanings; write an offset like -04:00")]
    UnknownZone,
    #[error(
        "the column's name has a zone that is unknown, or has several meanings; give one like --timezone Asia/Tokyo"
    )]
    ZoneOfColumn,
}

pub(crate) type Result<T, E = TimeError> = std::result::Result<T, E>;

impl TimeError {
    /// Whether an option settles it. Such a row is not bad, so it is never skipped.
    pub(crate) fn needs_option(self) -> bool {
        matches!(self, Self::DateOrder | Self::NoDate | Self::Unit | Self::ZoneOfColumn)
    }
}

/// The parts of a time that its text gave.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Written<'a> {
    /// Days since 1970.
    pub(crate) day: Option<i64>,
    pub(crate) since_midnight_ns: Option<i64>,
    /// Whatever follows the time of day.
    pub(crate) zone: &'a [u8],
}

pub(crate) fn day_number(year: i64, month: i64, day: i64) -> Result<i64> {
    let narrow = |part: i64| i8::try_from(part).map_err(|_| TimeError::Impossible);
    if !(1969..=2261).contains(&year) {
        return Err(TimeError::OutOfRange);
    }
    let date = civil::Date::new(year as i16, narrow(month)?, narrow(day)?).map_err(|_| TimeError::Impossible)?;
    Ok(date.duration_since(civil::date(1970, 1, 1)).as_hours() / 24)
}

/// The value of at most 18 digits.
#[inline]
pub(crate) fn value(digits: &[u8]) -> i64 {
    digits.iter().take(18).fold(0, |sum, digit| sum * 10 + i64::from(digit & 15))
}

/// The digits after a second's decimal mark.
#[inline]
pub(crate) fn fraction_ns(digits: &[u8]) -> Result<i64> {
    let (kept, rest) = digits.split_at(digits.len().min(9));
    rest.iter().all(|&digit| digit == b'0').then(|| value(kept) * SCALES[kept.len()]).ok_or(TimeError::TooPrecise)
}

#[inline]
pub(crate) fn clock_ns(hour: i64, minute: i64, second: i64, fraction_ns: i64) -> Result<i64> {
    let possible = hour < 24 && minute < 60 && second < 60;
    possible.then(|| ((hour * 60 + minute) * 60 + second) * SECOND_NS + fraction_ns).ok_or(TimeError::Impossible)
}

/// `HHMMSS` and 0, 3, 6 or 9 more digits. Zeros in front may have been lost, as they are in a column of integers.
pub(crate) fn clock_digits_ns(digits: &[u8]) -> Result<i64> {
    if digits.len() > 15 {
        return Err(TimeError::Impossible);
    }
    let (whole, fraction) = digits.split_at(digits.len() - (digits.len().next_multiple_of(3).max(6) - 6));
    let whole = value(whole);
    clock_ns(whole / 10_000, whole / 100 % 100, whole % 100, fraction_ns(fraction)?)
}

/// The text that is left to read.
#[derive(Clone, Copy)]
pub(crate) struct Scanner<'a>(pub(crate) &'a [u8]);

impl<'a> Scanner<'a> {
    #[inline]
    pub(crate) fn run(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (run, rest) = self.0.split_at(self.0.iter().position(|byte| !wanted(byte)).unwrap_or(self.0.len()));
        self.0 = rest;
        run
    }

    #[inline]
    pub(crate) fn digits(&mut self) -> &'a [u8] {
        self.run(u8::is_ascii_digit)
    }

    #[inline]
    pub(crate) fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn small_number(&mut self) -> Result<i64> {
        Some(self.digits()).filter(|digits| matches!(digits.len(), 1 | 2)).map(value).ok_or(TimeError::Syntax)
    }

    fn year(&mut self) -> Result<i64> {
        match self.digits() {
            digits @ [_, _, _, _] => Ok(value(digits)),
            digits @ [_, _] => Ok(1970 + (value(digits) + 30) % 100),
            _ => Err(TimeError::Syntax),
        }
    }

    fn punctuation(&mut self) -> &'a [u8] {
        self.run(|byte| b" -/.,".contains(byte))
    }

    /// The index of the name that the next word spells or abbreviates.
    fn name(&mut self, names: &str) -> Option<i64> {
        let mut after = *self;
        let word = Some(after.run(u8::is_ascii_alphabetic)).filter(|word| word.len() >= 3)?;
        let spells = |name: &str| name.as_bytes().get(..word.len()).is_some_and(|name| name.eq_ignore_ascii_case(word));
        let index = names.split(' ').position(spells)?;
        after.punctuation();
        *self = after;
        Some(index as i64)
    }

    fn month_name(&mut self) -> Option<i64> {
        self.name("january february march april may june july august september october november december")
            .map(|i| i + 1)
    }

    /// A date that shows the order of day and month settles `order`.
    fn date(&mut self, order: &mut Option<DateOrder>) -> Result<i64> {
        self.name("monday tuesday wednesday thursday friday saturday sunday");
        if let Some(month) = self.month_name() {
            let (day, _) = (self.small_number()?, self.punctuation());
            return day_number(self.year()?, month, day);
        }
        let first = self.digits();
        if first.len() == 8 {
            return day_number(value(&first[..4]), value(&first[4..6]), value(&first[6..]));
        }
        let dotted = self.punctuation().starts_with(b".");
        let named = self.month_name();
        let second = named.map_or_else(|| self.small_number(), Ok)?;
        self.punctuation();
        let (first, year) = match first.len() {
            4 => return day_number(value(first), second, self.small_number()?),
            1 | 2 => (value(first), self.year()?),
            _ => return Err(TimeError::Syntax),
        };
        let (day_first, month_first) = (day_number(year, second, first), day_number(year, first, second));
        let (day, shown) = match (*order, day_first, month_first) {
            _ if named.is_some() || first == second => return day_first,
            (Some(DateOrder::DayFirst), ..) => return day_first,
            (Some(DateOrder::MonthFirst), ..) => return month_first,
            // No country writes the month first with dots.
            (None, Ok(day), other) if dotted || other.is_err() => (day, DateOrder::DayFirst),
            (None, Err(_), Ok(day)) => (day, DateOrder::MonthFirst),
            (None, Ok(_), _) => return Err(TimeError::DateOrder),
            (None, Err(error), _) => return Err(error),
        };
        *order = Some(shown);
        Ok(day)
    }

    fn time_of_day(&mut self) -> Result<i64> {
        let first = self.digits();
        if self.one_of(b":").is_none() {
            return match first.len() {
                4 => clock_ns(value(&first[..2]), value(&first[2..]), 0, 0),
                6 if self.one_of(b".,").is_some() => Ok(clock_digits_ns(first)? + fraction_ns(self.digits())?),
                // NinjaTrader's fraction has seven digits, after a space.
                6 if matches!(self.0, [b' ', b'0'..=b'9', _, _, _, _, _, b'0'..=b'9']) => {
                    self.one_of(b" ");
                    Ok(clock_digits_ns(first)? + fraction_ns(self.digits())?)
                }
                6 | 9 | 12 | 15 => clock_digits_ns(first),
                _ => Err(TimeError::Syntax),
            };
        }
        let (mut hour, minute) = (Scanner(first).small_number()?, self.small_number()?);
        let (mut second, mut fraction) = (0, 0);
        if self.one_of(b":").is_some() {
            second = self.small_number()?;
            if self.one_of(b".,:").is_some() {
                fraction = fraction_ns(self.digits())?;
            }
        } else if matches!(self.0, [b'.' | b',', ..]) {
            // A spreadsheet shows 12:19:03.5 as 19:03.5, and saves what it shows.
            return Err(TimeError::Rounded);
        }
        // Some systems put a narrow no-break space before AM.
        self.run(|&byte| byte == b' ' || !byte.is_ascii());
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0
            && matches!(rest, [] | [b' ', ..])
        {
            if hour > 12 {
                return Err(TimeError::Impossible);
            }
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest;
        }
        clock_ns(hour, minute, second, fraction)
    }
}

/// Reads a date, a time of day, or both.
pub(crate) fn parse<'a>(text: &'a [u8], order: &mut Option<DateOrder>) -> Result<Written<'a>> {
    // kdb+ and pandas write a time of day as a span from midnight.
    let span = text.strip_prefix(b"0D").or_else(|| text.strip_prefix(b"0 days "));
    let mut scanner = Scanner(span.unwrap_or(text));
    let mut written = Written::default();
    if !matches!(scanner.0, [_, b':', ..] | [_, _, b':', ..]) {
        written.day = Some(scanner.date(order)?);
        if scanner.0.is_empty() {
            return Ok(written);
        }
        if scanner.run(|byte| b"TtD _-:,;".contains(byte)).is_empty() {
            return Err(TimeError::Syntax);
        }
    }
    written.since_midnight_ns = Some(scanner.time_of_day()?);
    written.zone = scanner.0.trim_ascii();
    Ok(written)
}

#[inline]
pub(crate) fn timestamp(since_1970_ns: i64) -> Result<Timestamp> {
    since_1970_ns.try_into().map(Timestamp).map_err(|_| TimeError::OutOfRange)
}
