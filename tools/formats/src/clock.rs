//! Reads one file's times. What the first time shows, such as its unit, holds for all the rest, and whatever is assumed
//! is said once, when it is first relied on.

use tickcast_wire::Timestamp;

use crate::digits::{self, SCALES, integer};
use crate::parser::{Context, state_of};
use crate::time::written::{self, Result, Scanner, clock_digits_ns, clock_ns, fraction_ns, timestamp, value};
use crate::time::{DAY_NS, SECOND_NS, TimeError, in_written_zone};
use crate::{Date, DateOrder, Summary, TimeUnit, Zone, file_name};

pub(crate) struct Clock {
    zone: Zone,
    zone_is_given: bool,
    /// Bare numbers are the digits of a clock, as in TAQ.
    us_exchange: bool,
    /// A count is since the zone's own clocks read 1970.
    pub(crate) counts_are_local: bool,
    /// The header names a zone, but not one that can be looked up.
    zone_is_unknown: bool,
    date: Option<Date>,
    date_is_given: bool,
    reported_zone: bool,
    reported_date: bool,
    order: Option<DateOrder>,
    given_unit: Option<TimeUnit>,
    unit: Option<Unit>,
    /// The last date that began a time, and the last that stood alone, each with its day.
    leading_date: ([u8; 10], i64),
    lone_date: (Vec<u8>, i64),
}

#[derive(Clone, Copy, Hash)]
enum Unit {
    /// A count of this many nanoseconds.
    Count(i64),
    /// `HHMMSS` and this many more digits.
    Clock(usize),
    /// `YYYYMMDD`, and then perhaps the digits of a clock.
    Calendar,
}

/// 1973. A count since 1970 that is smaller is more likely in another unit.
const EARLIEST_COUNT_NS: i64 = 100_000_000 * SECOND_NS;

impl Clock {
    pub(crate) fn new(context: &Context) -> Self {
        let given = &context.options;
        Self {
            zone_is_given: given.timezone.is_some(),
            reported_zone: given.timezone.is_some(),
            zone: given.timezone.clone().unwrap_or_else(Zone::utc),
            us_exchange: false,
            counts_are_local: false,
            zone_is_unknown: false,
            date: given.date.or_else(|| file_name::date(&context.file_name)),
            date_is_given: given.date.is_some(),
            reported_date: given.date.is_some(),
            order: given.date_order,
            given_unit: given.time_unit,
            unit: None,
            leading_date: (*b"1970-01-01", 0),
            lone_date: (Vec::new(), 0),
        }
    }

    /// A digest of what a table's rows and headers have settled.
    pub(crate) fn state(&self) -> u32 {
        state_of((self.zone_is_given, self.us_exchange, self.order, self.unit))
    }

    /// For a format of the US exchanges, whose times are New York's.
    pub(crate) fn set_us_exchange(&mut self) {
        if !std::mem::replace(&mut self.us_exchange, true) && !self.zone_is_given {
            self.zone = Zone::new_york();
        }
    }

    /// For a format whose bare numbers have this unit. An option still wins.
    pub(crate) fn set_unit(&mut self, unit: TimeUnit) {
        self.given_unit.get_or_insert(unit);
    }

    /// For a file whose header names its zone, which may be an unknown one. An option still wins.
    pub(crate) fn set_zone(&mut self, zone: Option<Zone>) {
        if !std::mem::replace(&mut self.zone_is_given, true) {
            self.zone_is_unknown = zone.is_none();
            self.zone = zone.unwrap_or_else(Zone::utc);
            self.reported_zone = true;
        }
    }

    /// The zone of times that name none.
    #[inline]
    pub(crate) fn zone(&mut self, remarks: &mut Summary) -> &mut Zone {
        if !std::mem::replace(&mut self.reported_zone, true) {
            remarks.assume(&format!("times with no zone are in {} (--timezone changes it)", self.zone));
        }
        &mut self.zone
    }

    /// Whether a moment at which the data was received says more about its date than is known without it.
    pub(crate) fn is_dated_by(&self, received: Timestamp) -> bool {
        !self.date_is_given && received.0 >= EARLIEST_COUNT_NS as u64
    }

    /// The day that a date column gives, if it holds anything.
    #[inline(always)]
    pub(crate) fn day(&mut self, text: &[u8]) -> Result<Option<i64>> {
        if text.is_empty() {
            return Ok(None);
        }
        if text != self.lone_date.0 {
            self.read_lone_date(text)?;
        }
        Ok(Some(self.lone_date.1))
    }

    #[cold]
    fn read_lone_date(&mut self, text: &[u8]) -> Result<()> {
        // pandas writes `20260713.0` in a column that has gaps.
        let digits = text.strip_suffix(b".0").filter(|digits| integer(digits).is_some());
        self.lone_date.1 = match spreadsheet_day(text) {
            Some(day) => day,
            None => written::parse(digits.unwrap_or(text), &mut self.order)?.day.ok_or(TimeError::Syntax)?,
        };
        text.clone_into(&mut self.lone_date.0);
        Ok(())
    }

    /// Reads a time. `day` is used only if the text has no date of its own.
    #[inline(always)]
    pub(crate) fn read(&mut self, text: &[u8], day: Option<i64>, remarks: &mut Summary) -> Result<Timestamp> {
        let (day, clock) = match text.split_first_chunk() {
            Some((date, [b'T' | b' ' | b'D', clock @ ..])) if *date == self.leading_date.0 => {
                (Some(own_day(self.leading_date.1, day)), clock)
            }
            _ => (day, text),
        };
        match usual_clock(clock) {
            Some((ns, b"")) => self.local(day, ns, remarks),
            Some((ns, b"Z")) => timestamp(self.midnight_ns(day, remarks)? + ns),
            Some((ns, zone @ [b'+' | b'-', ..])) => self.zoned(day, ns, zone, remarks),
            _ => match integer(text) {
                Some(whole) => self.number(text, whole, b"", day, remarks),
                None => self.unusual(text, day, remarks),
            },
        }
    }

    /// Reads a time that has a date of its own.
    #[cold]
    pub(crate) fn read_complete(&mut self, text: &[u8], remarks: &mut Summary) -> Option<Timestamp> {
        let date = self.date.take();
        let time = self.read(text, None, remarks).ok();
        self.date = date;
        time
    }

    /// A time of day in the file's zone, on `day` or else the file's date.
    #[inline]
    pub(crate) fn local(&mut self, day: Option<i64>, ns: i64, remarks: &mut Summary) -> Result<Timestamp> {
        if self.zone_is_unknown {
            return Err(TimeError::ZoneOfColumn);
        }
        let local_ns = self.midnight_ns(day, remarks)? + ns;
        timestamp(self.zone(remarks).utc_ns(local_ns)?)
    }

    #[inline]
    fn zoned(&mut self, day: Option<i64>, ns: i64, zone: &[u8], remarks: &mut Summary) -> Result<Timestamp> {
        timestamp(in_written_zone(self.midnight_ns(day, remarks)? + ns, zone)?)
    }

    /// The start of `day`, or else of the file's date, as its clocks read it.
    #[inline]
    pub(crate) fn midnight_ns(&mut self, day: Option<i64>, remarks: &mut Summary) -> Result<i64> {
        if let Some(day) = day {
            return Ok(day * DAY_NS);
        }
        let date = self.date.ok_or(TimeError::NoDate)?;
        if !std::mem::replace(&mut self.reported_date, true) {
            remarks.assume(&format!("the date is {date}, from the file's name (--date changes it)"));
        }
        Ok(date.days_since_1970 * DAY_NS)
    }

    #[cold]
    fn unusual(&mut self, text: &[u8], day: Option<i64>, remarks: &mut Summary) -> Result<Timestamp> {
        if let Some(digits) = ungrouped(text) {
            return self.read(&digits, day, remarks);
        }
        let mut digits = [b'0'; 40];
        if let Some([whole, fraction]) = split_number(text, &mut digits)? {
            return self.number(whole, integer(whole).ok_or(TimeError::OutOfRange)?, fraction, day, remarks);
        }
        let written = written::parse(text, &mut self.order)?;
        if let (Some(day), Some((date, [_, _, _, b':', ..]))) = (written.day, text.split_first_chunk()) {
            self.leading_date = (*date, day);
        }
        let (day, ns) = (written.day.map(|own| own_day(own, day)).or(day), written.since_midnight_ns.unwrap_or(0));
        if written.zone.is_empty() { self.local(day, ns, remarks) } else { self.zoned(day, ns, written.zone, remarks) }
    }

    #[inline]
    fn number(
        &mut self,
        digits: &[u8],
        whole: u64,
        fraction: &[u8],
        day: Option<i64>,
        remarks: &mut Summary,
    ) -> Result<Timestamp> {
        let unit = self.unit.map_or_else(|| self.infer_unit(digits, day.is_some()), Ok)?;
        let fraction_ns = |unit_ns: i64| match fraction_ns(fraction)? * unit_ns {
            scaled if scaled % SECOND_NS == 0 => Ok(scaled / SECOND_NS),
            _ => Err(TimeError::TooPrecise),
        };
        let time = match unit {
            Unit::Count(unit_ns) => {
                let part_ns = match fraction {
                    [] => 0,
                    // Seconds after midnight that went through a float have 17 digits, of which the last is noise.
                    [ns @ .., tenth, hundredth, _]
                        if (digits.len(), ns.len(), unit_ns) == (5, 9, SECOND_NS)
                            && matches!(&[*tenth, *hundredth], b"00" | b"99") =>
                    {
                        remarks.count("times with a float's noise, read to the nanosecond", 1);
                        value(ns) + i64::from(*tenth == b'9')
                    }
                    _ => fraction_ns(unit_ns)?,
                };
                match i64::try_from(whole).ok().and_then(|whole| whole.checked_mul(unit_ns)?.checked_add(part_ns)) {
                    Some(ns @ EARLIEST_COUNT_NS..) if self.counts_are_local => self.local(Some(0), ns, remarks),
                    Some(ns @ EARLIEST_COUNT_NS..) => timestamp(ns),
                    Some(ns @ ..DAY_NS) if self.given_unit.is_some() && (day.is_some() || self.date.is_some()) => {
                        self.local(day, ns, remarks)
                    }
                    Some(..DAY_NS) if self.given_unit.is_some() => Err(TimeError::NoDate),
                    _ if self.unit.is_some() => Err(TimeError::UnitChanged),
                    _ => Err(TimeError::OutOfRange),
                }
            }
            Unit::Clock(places) if digits.len() <= 6 + places => {
                let unit_ns = SCALES[places];
                let (clock, part_ns) = (whole as i64 * unit_ns / SECOND_NS, whole as i64 * unit_ns % SECOND_NS);
                let ns = clock_ns(clock / 10_000, clock / 100 % 100, clock % 100, part_ns)? + fraction_ns(unit_ns)?;
                self.local(day, ns, remarks)
            }
            Unit::Calendar if matches!(digits.len(), 8 | 14 | 17) => {
                let ns = clock_digits_ns(&digits[8..])? + fraction_ns(if digits.len() == 14 { SECOND_NS } else { 1 })?;
                self.local(Some(calendar_day(digits)?), ns, remarks)
            }
            _ => Err(TimeError::UnitChanged),
        }?;
        self.unit = Some(unit);
        Ok(time)
    }

    /// Since 2001 each unit has its own number of digits, and none of those is the length of a clock's.
    #[cold]
    fn infer_unit(&mut self, digits: &[u8], dated: bool) -> Result<Unit> {
        let clock = Unit::Clock(digits.len().next_multiple_of(3).clamp(6, 15) - 6);
        let is_clock = clock_digits_ns(digits).is_ok();
        Ok(match (self.given_unit, digits.len()) {
            (Some(TimeUnit::ClockDigits), _) => clock,
            (Some(TimeUnit::Seconds), _) | (None, 10) => Unit::Count(SECOND_NS),
            (Some(TimeUnit::Milliseconds), _) | (None, 13) => Unit::Count(1_000_000),
            (Some(TimeUnit::Microseconds), _) | (None, 16) => Unit::Count(1000),
            (Some(TimeUnit::Nanoseconds), _) | (None, 18 | 19) => Unit::Count(1),
            // SAS keeps a time as seconds after midnight, which have five digits all through the trading day.
            (None, 6..=15) if self.us_exchange => clock,
            (None, 8 | 14 | 17) if !dated && calendar_day(digits).is_ok() => Unit::Calendar,
            (None, 15) if is_clock => {
                self.set_us_exchange();
                clock
            }
            (None, 6 | 9 | 12) if is_clock => clock,
            (None, 9 | 12 | 15) if !dated => Unit::Count(10i64.pow(18 - digits.len() as u32)),
            // From 09:00 on, a clock that has lost its first zero is too large to be a count since midnight.
            (None, 5 | 8 | 11 | 14) if is_clock && digits[0] == b'9' => clock,
            _ => return Err(TimeError::Unit),
        })
    }
}

/// A program that has no type for a time of day puts it on the first day of 1970, and the date in another column.
#[inline(always)]
fn own_day(own: i64, of_column: Option<i64>) -> i64 {
    of_column.filter(|_| own == 0).unwrap_or(own)
}

fn calendar_day(digits: &[u8]) -> Result<i64> {
    written::day_number(value(&digits[..4]), value(&digits[4..6]), value(&digits[6..8]))
}

/// A spreadsheet's number for a day from 2000 to 2063. Days since 1960 or 1970 are smaller, so none is mistaken for it.
fn spreadsheet_day(text: &[u8]) -> Option<i64> {
    const SERIAL_OF_1970: i64 = 25_569;
    integer(text).filter(|serial| (36_526..60_000).contains(serial)).map(|serial| serial as i64 - SERIAL_OF_1970)
}

/// `HH:MM:SS` with any fraction, and what follows it.
#[inline(always)]
fn usual_clock(text: &[u8]) -> Option<(i64, &[u8])> {
    let (&clock, rest) = text.split_first_chunk()?;
    let [hour, minute, second] = digits::clock(clock)?;
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => match rest.split_at_checked(9).map(|(nine, rest)| (integer(nine), rest)) {
            Some((Some(ns), rest)) => (ns as i64, rest),
            _ => {
                let mut scanner = Scanner(rest);
                (fraction_ns(scanner.digits()).ok()?, scanner.0)
            }
        },
        _ => (0, rest),
    };
    Some((clock_ns(hour, minute, second, fraction).ok()?, rest))
}

/// The digits of a count like `1,783,944,000` or `34,200.25`, as a spreadsheet may show it.
fn ungrouped(text: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok()?;
    let mark = text.chars().find(|c| !c.is_ascii_digit()).filter(|mark| ",. \u{a0}\u{202f}".contains(*mark))?;
    let (whole, fraction) = text.split_at(text.find(|c| c != mark && ".,".contains(c)).unwrap_or(text.len()));
    let groups = || whole.split(mark);
    let in_threes = groups().enumerate().all(|(index, group)| group.len() == 3 || (index == 0 && group.len() < 3));
    let is_long =
        groups().count() >= 4 || fraction.bytes().skip(1).all(|byte| byte.is_ascii_digit()) && fraction.len() > 1;
    let grouped = in_threes && is_long && groups().all(|group| integer(group.as_bytes()).is_some());
    grouped.then(|| groups().chain([fraction]).flat_map(str::bytes).collect())
}

/// The digits before and after the point of a number like `1783944000.25` or `1.78394400025e9`.
fn split_number<'a>(text: &[u8], digits: &'a mut [u8; 40]) -> Result<Option<[&'a [u8]; 2]>> {
    let mut scanner = Scanner(text);
    let (whole, _, fraction) = (scanner.digits(), scanner.one_of(b".,"), scanner.digits());
    let exponent = scanner.one_of(b"eE").map(|_| (scanner.one_of(b"+"), scanner.digits()).1);
    let count = whole.len() + fraction.len();
    if whole.is_empty() || !scanner.0.is_empty() || exponent.is_some_and(<[u8]>::is_empty) {
        return Ok(None);
    }
    // Fewer digits than that do not even give the second.
    if exponent.is_some() && count < 10 {
        return Err(TimeError::Rounded);
    }
    let point = whole.len() + exponent.map_or(0, |exponent| value(exponent) as usize);
    let digits = digits.get_mut(..count.max(point)).ok_or(TimeError::OutOfRange)?;
    digits.iter_mut().zip(whole.iter().chain(fraction)).for_each(|(kept, &digit)| *kept = digit);
    Ok(Some(digits.split_at(point).into()))
}
