//! Works on eight bytes of text at a time, as one little-endian word. Branches on the length of each number would
//! otherwise cost more than all the rest of reading a table.

use tickcast_wire::Decimal;

/// A one in each byte.
const EACH: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = EACH * b'0' as u64;

/// Billionths in a unit of the last place, by the number of decimal places.
pub(crate) const SCALES: [i64; 10] =
    [1_000_000_000, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];

/// The top bit of each byte of `word` that equals `byte`.
#[inline(always)]
fn matches(word: u64, byte: u8) -> u64 {
    const LOW: u64 = EACH * 0x7f;
    let differences = word ^ (EACH * u64::from(byte));
    !(((differences & LOW) + LOW) | differences | LOW)
}

/// In each byte, ten times its digit plus the next one, if all eight are from 0 to 9.
#[inline(always)]
fn pairs(digits: u64) -> Option<u64> {
    ((digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xf0) == 0).then(|| digits * 10 + (digits >> 8))
}

/// The value of eight bytes that are each from 0 to 9, if they are.
#[inline(always)]
fn value(digits: u64) -> Option<u64> {
    let fours = ((pairs(digits)? & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// The three numbers of a text like `09:30:00`.
#[inline(always)]
pub(crate) fn clock(text: [u8; 8]) -> Option<[i64; 3]> {
    const COLONS: u64 = u64::from_le_bytes([0, 0, 0xff, 0, 0, 0xff, 0, 0]);
    let digits = u64::from_le_bytes(text) ^ u64::from_le_bytes(*b"00:00:00");
    let [hour, _, _, minute, _, _, second, _] = pairs(digits).filter(|_| digits & COLONS == 0)?.to_le_bytes();
    Some([hour.into(), minute.into(), second.into()])
}

/// The first `length` bytes of `text`, if they are from one to eight digits, with at most one `mark` among them.
#[inline(always)]
pub(crate) fn short_decimal(text: [u8; 8], length: usize, mark: u8) -> Option<Decimal> {
    if !(1..=8).contains(&length) {
        return None;
    }
    // The number moves to the end of the word, with zeros before it.
    let digits = (u64::from_le_bytes(text) ^ ZEROS) << (64 - 8 * length);
    let marks = matches(digits, mark ^ b'0');
    // The bytes up to the first mark, or none. Those before it move up over it.
    let through = if marks == 0 { 0 } else { marks ^ (marks - 1) };
    let places = (through.leading_zeros() as usize / 8) % 8;
    let value = value((digits & !through) | ((digits << 8) & through))?;
    Decimal::from_billionths(value as i64 * SCALES[places]).filter(|_| (marks == 0) | (length > 1))
}

/// The value of a text of digits alone, if it fits.
#[inline(always)]
pub(crate) fn integer(text: &[u8]) -> Option<u64> {
    let (words, rest) = text.as_chunks();
    let mut sum = 0u64;
    for &word in words {
        sum = sum.checked_mul(100_000_000)?.checked_add(value(u64::from_le_bytes(word) ^ ZEROS)?)?;
    }
    for &byte in rest {
        sum = sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())?;
    }
    (!text.is_empty()).then_some(sum)
}

#[cfg(test)]
mod tests;
