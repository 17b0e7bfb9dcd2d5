//! Numbers too wide for a [`Decimal`], and the one place where a result is rounded.

use std::fmt;

use ethnum::I256;
use tickcast_wire::Decimal;

const ONE: u128 = 1_000_000_000;

/// An exact decimal with nine places and 128 bits: a day's volume can be more than a [`Decimal`] holds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(pub(crate) i128);

impl Amount {
    /// The value × 10^9.
    pub const fn billionths(self) -> i128 {
        self.0
    }

    /// The same value, if it fits.
    pub fn to_decimal(self) -> Option<Decimal> {
        Decimal::from_billionths(self.0.try_into().ok()?)
    }

    /// The nearest billionth to `sum / weight`, with a tie going to the even one. `None` without a positive weight.
    pub(crate) fn mean(sum: impl Into<I256>, weight: i128) -> Option<Self> {
        let (sum, weight): (I256, _) = (sum.into(), (weight > 0).then_some(weight)?);
        // A narrow division is many times quicker.
        let floor =
            i128::try_from(sum).map_or_else(|_| sum.div_euclid(weight.into()).as_i128(), |sum| sum.div_euclid(weight));
        let over = sum.as_i128().wrapping_sub(floor.wrapping_mul(weight));
        Some(Self(floor + i128::from(over > weight - over || over == weight - over && floor & 1 == 1)))
    }
}

impl From<Decimal> for Amount {
    fn from(value: Decimal) -> Self {
        Self(value.billionths().into())
    }
}

/// The shortest exact text. Takes a width, a sign and an alignment.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(narrow) = self.to_decimal() {
            return narrow.fmt(f);
        }
        let text = format!("{}.{:09}", self.0.unsigned_abs() / ONE, self.0.unsigned_abs() % ONE);
        f.pad_integral(self.0 >= 0, "", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl fmt::Debug for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
