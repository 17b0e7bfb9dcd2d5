//! The columns of a plain table that are not read, but may have a row's true time, instrument, price or size. A row in
//! which one does stops the run, whatever its kind, until an option says which column is meant.

use super::layout::{CellOf, Layout, Times};
use super::names::{Names, has_stem, is_among, zone_in};
use crate::fields::{Field, bare, without_remark};
use crate::number::{is_no_value, is_zero, whole};
use crate::time::written;
use crate::{DateOrder, InputOptions};

/// A column with one of these in its name may have the time of day, as may one with a short name.
const CLOCK_STEMS: &str = "time stamp clock hour ofday milli micro nano second hhmm";
const CLOCKS: &str = "ms us ns sec secs msec usec nsec tod";
const UTC_TIMES: &str = "time_utc utc_time timestamp_utc date_time_utc gmt_time time_gmt utc";
const ZONES: &str = "timezone tz zone utc_offset gmt_offset";
/// What TAQ's letters are replaced with.
const US_VENUES: &str = "nyse nasdaq nsdq arca amex bats bzx byx edga edgx iex memx miax finra trf xnys xnas arcx";
/// Columns that tell the contracts on one underlying apart.
const TERMS: &str = "strike strike_price strike_px expiry expiry_date expiration expiration_date expire_date maturity \
    maturity_date contract contract_month delivery_month tenor";
/// A price or a size with one of these in its name is an execution's, so that a bare one beside it may be an order's.
const EXECUTION_STEMS: &str = "last trade fill exec";
/// With one of these, it is of something else.
const OTHER_STEMS: &str = "prev total cum unfilled bid ask tick lotsize contractsize";
const SIZE_ENDS: &str = "size sz qty quantity shares units contracts lots filled";

/// A column, and what it may have.
pub(super) type Rival = (usize, Claim);

#[derive(Clone, Copy, Debug)]
pub(super) enum Claim {
    /// The time of day, where the time is read from a column of dates. If not by its name, then by its cell.
    Clock {
        by_name: bool,
    },
    UtcTime,
    Zone,
    /// A venue whose times are not New York's, in a table that has names like TAQ's.
    Abroad,
    Term,
    Value(Field),
}

pub(super) fn find(
    layout: &Layout,
    (names, index): (&[String], &Names),
    column_of: impl Fn(Field) -> Option<usize>,
    unused: &[usize],
    options: &InputOptions,
) -> Vec<Rival> {
    let has = |field| column_of(field).is_some();
    let named = |names| index.all(names).filter(|column| unused.binary_search(column).is_ok());
    let is_given = |field| options.mappings.iter().any(|mapping| mapping.field == field);
    let is_read_from = |field, names| !is_given(field) && index.all(names).any(|it| Some(it) == column_of(field));
    let mut rivals = Vec::new();

    let time_has_zone = column_of(Field::Time).is_some_and(|column| zone_in(&names[column]).is_some());
    if options.timezone.is_none() && !time_has_zone {
        rivals.extend(named(UTC_TIMES).filter(|_| !is_given(Field::Time)).map(|column| (column, Claim::UtcTime)));
        rivals.extend(named(ZONES).map(|column| (column, Claim::Zone)));
        rivals.extend(column_of(Field::Venue).filter(|_| layout.times == Times::NewYork).map(|it| (it, Claim::Abroad)));
    }
    let is_one_contract = options.declines(Field::Suffix) || (options.symbol.is_some() && !has(Field::Symbol));
    if !(has(Field::Topic) || is_given(Field::Symbol) || is_one_contract) {
        rivals.extend(named(TERMS).map(|column| (column, Claim::Term)));
    }
    let (is_dated, is_amount) =
        (is_read_from(Field::Time, Field::Date.usual_names()), is_read_from(Field::Size, "amount"));
    let has_bare_price = is_read_from(Field::Price, "price px prc");
    let has_bare_size = has(Field::Price) && is_read_from(Field::Size, "size qty quantity shares volume vol amount");
    for &column in unused {
        let name = bare(without_remark(&names[column]));
        if is_dated {
            let by_name = is_among(CLOCKS, name.as_bytes()) || has_stem(CLOCK_STEMS, &name);
            rivals.push((column, Claim::Clock { by_name }));
        }
        let ends_in = |ends: &str| ends.split(' ').any(|end| name.ends_with(end)) && !has_stem(OTHER_STEMS, &name);
        let is_executed = has_stem(EXECUTION_STEMS, &name);
        if has_bare_price && is_executed && ends_in("price px") {
            rivals.push((column, Claim::Value(Field::Price)));
        } else if has_bare_size && (is_executed || is_amount) && ends_in(SIZE_ENDS) {
            rivals.push((column, Claim::Value(Field::Size)));
        }
    }
    rivals
}

/// What a rival's cell leaves open, with the cure.
pub(super) fn doubt(cell: CellOf<'_, '_>, text: &[u8], claim: Claim) -> Option<&'static str> {
    let time = cell(Field::Time);
    let lacks_zone = || {
        let written = written::parse(time, &mut Some(DateOrder::DayFirst));
        let written = written.or_else(|_| written::parse(time, &mut Some(DateOrder::MonthFirst)));
        written.is_ok_and(|it| it.since_midnight_ns.is_some() && it.zone.is_empty())
    };
    match claim {
        Claim::Clock { by_name } => {
            let is_a_clock = by_name || matches!(text, [b'0'..=b'9', b':', ..] | [_, b'0'..=b'9', b':', ..]);
            (is_a_clock && is_only_a_date(time)).then_some(
                "the row's time would be its date alone; if that is its time of day, give --column time=NAME; for \
                 midnight, name the column of dates there",
            )
        }
        Claim::UtcTime => (text != time && lacks_zone())
            .then_some("the time that is read may be local; give --column time=NAME for this one, or else --timezone"),
        Claim::Zone => (!is_among("utc gmt z etc/utc 0 +00:00", text) && lacks_zone())
            .then_some("that may be the zone of the row's time; say which is, like --timezone America/New_York"),
        Claim::Abroad => (text.len() > 2 && !is_among(US_VENUES, text) && lacks_zone())
            .then_some("the columns are like TAQ's, but the venue is not; give the times' zone, like --timezone UTC"),
        // A contract's own name has its month or its strike in it.
        Claim::Term => (!is_zero(text) && !cell(Field::Symbol).iter().any(u8::is_ascii_digit)).then_some(
            "several contracts may share the row's symbol; give a column that names each with --column symbol=NAME, or \
             one to join to it with --column suffix=NAME; or if the symbol is enough, add --column suffix=",
        ),
        // Beside a quote, a last price repeats an old trade.
        Claim::Value(field) if is_no_value(cell(Field::Price)) || digits(text) == digits(cell(field)) => None,
        Claim::Value(Field::Price) => Some("that may be the trade's price; say which is with --column price=NAME"),
        // `Filled` may hold a word, and `Units` the unit's name.
        Claim::Value(_) => text
            .iter()
            .any(u8::is_ascii_digit)
            .then_some("that may be the trade's size; say which is with --column size=NAME"),
    }
}

/// A date has at most eight digits, and pandas writes zeros after it. A longer bare number is a count since 1970.
fn is_only_a_date(text: &[u8]) -> bool {
    let mut clock = text.iter().filter(|byte| byte.is_ascii_digit()).skip(8);
    clock.all(|&digit| digit == b'0') && whole(text).is_none_or(|number| number < 100_000_000)
}

/// A number without the zeros that end its fraction.
fn digits(mut number: &[u8]) -> &[u8] {
    while let (true, [rest @ .., b'0' | b'.']) = (number.contains(&b'.'), number) {
        number = rest;
    }
    number
}
