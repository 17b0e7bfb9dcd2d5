//! What the user says about the inputs: only what a file leaves out or leaves ambiguous.

use std::str::FromStr;

use crate::{ColumnMapping, Date, OptionError, TopicTemplate, Zone};

/// How to read. The default suits most files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// Makes a topic of a venue and a symbol. A `topic` column wins.
    pub topic: TopicTemplate,
    /// The symbol of rows that have none. Without it, the file's name is tried.
    pub symbol: Option<String>,
    /// The date of times that have none. Without it, the file's name is tried.
    pub date: Option<Date>,
    /// The zone of times that have none. Without it, New York for US exchange formats and UTC for the rest.
    pub timezone: Option<Zone>,
    /// Count a bad row and go on, instead of stopping.
    pub skip_bad_rows: bool,
    /// Columns whose names are not known.
    pub mappings: Vec<ColumnMapping>,
    /// The column names of a table that has no header.
    pub header: Vec<String>,
    /// Settles dates like 03/04/2026.
    pub date_order: Option<DateOrder>,
    /// Settles numbers like 1,234.
    pub decimal_mark: Option<DecimalMark>,
    /// Settles times that are bare numbers.
    pub time_unit: Option<TimeUnit>,
}

/// Which comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// `dmy`: 03/04/2026 is in April.
    DayFirst,
    /// `mdy`: 03/04/2026 is in March.
    MonthFirst,
}

/// What comes before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `point`: 1,234.5.
    Point,
    /// `comma`: 1.234,5.
    Comma,
}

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

/// The choice that `text` names.
pub(crate) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, OptionError> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        OptionError(format!("choose one of {}", names.join(", ")))
    })
}

impl FromStr for DateOrder {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        choose(text, &[("dmy", Self::DayFirst), ("mdy", Self::MonthFirst)])
    }
}

impl FromStr for DecimalMark {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        choose(text, &[("point", Self::Point), ("comma", Self::Comma)])
    }
}

impl FromStr for TimeUnit {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        use TimeUnit::{ClockDigits, Microseconds, Milliseconds, Nanoseconds, Seconds};
        let units =
            [("s", Seconds), ("ms", Milliseconds), ("us", Microseconds), ("ns", Nanoseconds), ("hhmmss", ClockDigits)];
        choose(text, &units)
    }
}
