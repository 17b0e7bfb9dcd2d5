//! Calendar dates.

use std::{fmt, str::FromStr};

use tickcast_wire::Timestamp;

use super::written::{self, DAY_NS};
use crate::OptionError;

/// A calendar date, written like `2026-07-13` or `20260713`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub(super) days_since_1970: i64,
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
