//! Numbers as people save them. A file has one decimal mark, which its first unambiguous number shows. Nothing is
//! rounded but a float's noise, which is counted, and nothing passes through a float.

use tickcast_wire::{Decimal, DecimalError};

use crate::digits::{SCALES, integer, short_decimal};
use crate::error::parse_by_name;
use crate::{Scale, Summary};

/// What comes before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DecimalMark {
    /// `point`: 1,234.5.
    Point,
    /// `comma`: 1.234,5.
    Comma,
}

parse_by_name!(DecimalMark: "point" Point, "comma" Comma);

/// Why a text is not a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NumberError {
    #[error("not a number; write it like 181.52")]
    Syntax,
    #[error("more than nine decimal places")]
    TooPrecise,
    #[error("beyond the limit of ±9,223,372,036.854775807")]
    TooLarge,
    #[error("the mark could be for decimals or for thousands; say which with --decimal point or --decimal comma")]
    Ambiguous,
    #[error("its decimal mark is not that of the numbers before it, or of --decimal")]
    OtherMark,
}

impl From<DecimalError> for NumberError {
    fn from(error: DecimalError) -> Self {
        match error {
            DecimalError::TooPrecise => Self::TooPrecise,
            DecimalError::TooLarge => Self::TooLarge,
            _ => Self::Syntax,
        }
    }
}

impl NumberError {
    /// With the cure, for a `price` or a `size` that was read with this scale.
    pub(crate) fn describe(self, what: &str, scale: Option<Scale>) -> String {
        let (cure, example) = match self {
            Self::TooPrecise => {
                (", and a value is never rounded; round it at its source, or use a smaller unit", "1e3")
            }
            Self::TooLarge => ("; use a larger unit", if what == "size" { "1e-6" } else { "1e-4" }),
            _ => return self.to_string(),
        };
        match scale {
            Some(scale) => format!("with --scale {what}={scale}, {self}{cure}"),
            None => format!("{self}{cure}, like --scale {what}={example}"),
        }
    }
}

/// What pandas, R, kdb+, SAS and databases write for no value.
const NO_VALUE: [&str; 10] = ["NA", "NaN", "null", "None", "N/A", "<NA>", "0N", "\\N", ".", "-"];
const CURRENCIES: [&str; 8] = ["$", "€", "£", "¥", "USD", "EUR", "GBP", "CHF"];
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Reads one file's numbers.
pub(crate) struct Numbers {
    mark: Option<DecimalMark>,
    /// In a file that commas do not separate, 1.234 may be a thousand and more.
    pub(crate) points_may_group: bool,
    plain: Vec<u8>,
    /// How many have had a float's noise, since that was last reported.
    pub(crate) noisy: u64,
}

impl Numbers {
    pub(crate) fn new(mark: Option<DecimalMark>) -> Self {
        Self { mark, points_may_group: false, plain: Vec::new(), noisy: 0 }
    }

    pub(crate) fn mark(&self) -> Option<DecimalMark> {
        self.mark
    }

    /// A plain number in the first `length` bytes of `text`, in a file of decimal points.
    /// Anything else is left to [`Numbers::read`].
    #[inline(always)]
    pub(crate) fn read_short(&self, text: [u8; 8], length: usize) -> Option<Decimal> {
        match self.mark {
            Some(DecimalMark::Point) => short_decimal(text, length, b'.'),
            _ => None,
        }
    }

    /// `None` for a cell that says that it has no value. With a scale, only the product need fit.
    #[inline]
    pub(crate) fn read(&mut self, text: &[u8], scale: Option<Scale>) -> Result<Option<Decimal>, NumberError> {
        if text.is_empty() {
            return Ok(None);
        }
        let mark = self.mark.map(|mark| if mark == DecimalMark::Point { b'.' } else { b',' });
        match (usual(text, mark), scale) {
            (Some(number), None) => Ok(Some(number)),
            (Some(number), Some(scale)) => Ok(Some(scale.times(number)?)),
            (None, _) => self.unusual(text, scale.unwrap_or(Scale::ONE)),
        }
    }

    #[inline]
    pub(crate) fn report_noise(&mut self, remarks: &mut Summary) {
        if self.noisy > 0 {
            remarks.count(
                "numbers with a float's noise, such as 0.30000000000000004 for 0.3",
                std::mem::take(&mut self.noisy),
            );
        }
    }

    /// As [`whole`], and the file's decimal mark settles one like `1,234`.
    #[inline]
    pub(crate) fn whole(&self, text: &[u8]) -> Option<u64> {
        whole(text).or_else(|| grouped(text, if self.mark? == DecimalMark::Point { ',' } else { '.' }))
    }

    #[cold]
    fn unusual(&mut self, text: &[u8], scale: Scale) -> Result<Option<Decimal>, NumberError> {
        if is_no_value(text) {
            return Ok(None);
        }
        let text = str::from_utf8(text).map_err(|_| DecimalError::Syntax)?.trim();
        let (negative, text) = text.strip_prefix(['-', '−']).map_or((false, text), |rest| (true, rest));
        let bare = CURRENCIES.iter().find_map(|sign| text.strip_prefix(sign).or_else(|| text.strip_suffix(sign)));
        let text = bare.unwrap_or(text).trim();
        let mark = self.mark.map_or_else(|| self.shown_mark(text), |mark| Ok(Some(mark)))?;
        let mut with_mark = |mark| scale.times_text(self.plain(negative, text, mark)?);
        let other = if mark == Some(DecimalMark::Comma) { DecimalMark::Point } else { DecimalMark::Comma };
        match with_mark(mark.unwrap_or(DecimalMark::Point)) {
            Ok((number, was_noisy)) => {
                self.mark = mark;
                self.noisy += u64::from(was_noisy);
                Ok(Some(number))
            }
            Err(DecimalError::Syntax) if with_mark(other).is_ok() => Err(NumberError::OtherMark),
            Err(error) => Err(error.into()),
        }
    }

    fn shown_mark(&self, text: &str) -> Result<Option<DecimalMark>, NumberError> {
        let Some(at) = text.rfind(['.', ',']) else { return Ok(None) };
        let (before, last, after) = (&text[..at], char::from(text.as_bytes()[at]), &text[at + 1..]);
        let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let first_group = before.trim_start_matches(['-', '+']);
        let like_thousands = after.len() == 3 && matches!(first_group.len(), 1..=3) && !first_group.starts_with('0');
        if like_thousands && digits(first_group) && digits(after) && (last == ',' || self.points_may_group) {
            return Err(NumberError::Ambiguous);
        }
        // A mark that is repeated separates thousands.
        Ok(Some(if (last == '.') != before.contains(last) { DecimalMark::Point } else { DecimalMark::Comma }))
    }

    /// With a decimal point, and no mark for thousands.
    fn plain(&mut self, negative: bool, text: &str, mark: DecimalMark) -> Result<&[u8], DecimalError> {
        let (point, thousands) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = text.split_once(point).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
        let groups = || whole.split(|c| c == thousands || GROUP_MARKS.contains(&c));
        let in_threes = groups().enumerate().all(|(index, group)| match index {
            0 => group.len() == whole.len() || (matches!(group.len(), 1..=3) && !group.starts_with('0')),
            _ => group.len() == 3,
        });
        if !in_threes {
            return Err(DecimalError::Syntax);
        }
        self.plain.clear();
        self.plain.extend(negative.then_some(b'-'));
        self.plain.extend(groups().flat_map(str::bytes));
        self.plain.extend(fraction.into_iter().flat_map(|fraction| [b'.'].into_iter().chain(fraction.bytes())));
        Ok(&self.plain)
    }
}

#[inline]
pub(crate) fn is_no_value(text: &[u8]) -> bool {
    let is_a_word = || NO_VALUE.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text));
    text.last().is_none_or(|last| !last.is_ascii_digit() && is_a_word())
}

/// In any spelling, like `0`, `0.00` or `0,0`.
#[inline]
pub(crate) fn is_zero(number: &[u8]) -> bool {
    number.starts_with(b"0") && number.iter().all(|byte| b"0.,".contains(byte))
}

/// A cell of text, or nothing if it says that it has none. `NA` and `NAN` are real symbols, and `-` a real code.
#[inline(always)]
pub(crate) fn text_value(text: &[u8]) -> &[u8] {
    match text {
        b"None" | b"null" | b"NULL" | b"NaN" | b"nan" | b"<NA>" | b"\\N" => b"",
        _ => code(text),
    }
}

/// A code, without the `.0` that pandas gives a whole number in a column that has gaps.
#[inline(always)]
pub(crate) fn code(text: &[u8]) -> &[u8] {
    match text {
        [whole @ .., b'.' | b',', b'0'] if integer(whole.strip_prefix(b"-").unwrap_or(whole)).is_some() => whole,
        _ => text,
    }
}

/// At most nine digits on each side of the mark, which can neither overflow nor need rounding.
#[inline(always)]
fn usual(text: &[u8], mark: Option<u8>) -> Option<Decimal> {
    let (mut digits, mut whole_digits) = (0i64, text.len());
    for (at, &byte) in text.iter().enumerate() {
        if byte.is_ascii_digit() {
            digits = digits.wrapping_mul(10).wrapping_add((byte - b'0').into());
        } else if Some(byte) == mark && whole_digits == text.len() && text.len() > 1 {
            whole_digits = at;
        } else {
            return None;
        }
    }
    let scale = SCALES.get(text.len().saturating_sub(whole_digits + 1)).filter(|_| whole_digits <= 9)?;
    Decimal::from_billionths(digits * scale)
}

/// A count or a code, which may be too large for a size. pandas writes those with `.0` in a column that has gaps.
#[inline]
pub(crate) fn whole(text: &[u8]) -> Option<u64> {
    integer(text.strip_suffix(b".0").unwrap_or(text)).or_else(|| if text.len() < 3 { None } else { respelled(text) })
}

/// An id has no fraction, so in `1,234` and `1.234` the mark is for thousands.
#[inline(always)]
pub(crate) fn id(text: &[u8]) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    whole(text).or_else(|| ['.', ','].into_iter().find_map(|mark| grouped(text, mark)))
}

/// A whole number as a spreadsheet may save it, unless it could have a fraction or has lost digits.
#[inline(never)]
fn respelled(text: &[u8]) -> Option<u64> {
    // With an exponent, a spreadsheet shows six digits.
    const EXACT_BELOW: i64 = 1_000_000;
    if text.iter().any(|byte| b"eE".contains(byte)) {
        let billionths = Decimal::from_ascii(text).ok()?.billionths();
        let (number, fraction) = (billionths / SCALES[0], billionths % SCALES[0]);
        return (fraction == 0 && (0..EXACT_BELOW).contains(&number)).then_some(number as u64);
    }
    let is_repeated = |&mark: &u8| text.iter().filter(|&&byte| byte == mark).count() > 1;
    let thousands = b".,".iter().copied().find(is_repeated).unwrap_or(b' ');
    text.strip_suffix(b",0").map_or_else(|| grouped(text, thousands.into()), integer)
}

/// Digits in groups of three, between spaces, apostrophes or this mark.
fn grouped(text: &[u8], thousands: char) -> Option<u64> {
    let mut groups = str::from_utf8(text).ok()?.split(|c| c == thousands || GROUP_MARKS.contains(&c));
    let first = integer(groups.next().filter(|first| first.len() <= 3)?.as_bytes())?;
    groups.try_fold(first, |number, group| {
        number.checked_mul(1000)?.checked_add(integer(group.as_bytes()).filter(|_| group.len() == 3)?)
    })
}
