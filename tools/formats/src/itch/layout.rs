//! The types of ITCH 5.0 message, and how their numbers are written.

use tickcast_wire::Decimal;

use crate::market::bytes_at;

/// The length of each type of message, with its type byte.
#[inline]
pub(super) fn known_length(kind: u8) -> Option<usize> {
    #[rustfmt::skip]
    const LENGTHS: [u8; 256] = {
        let known = [
            (b'S', 12), (b'R', 39), (b'H', 25), (b'Y', 20), (b'L', 26), (b'V', 35), (b'W', 12), (b'K', 28), (b'J', 35),
            (b'h', 21), (b'A', 36), (b'F', 40), (b'E', 31), (b'C', 36), (b'X', 23), (b'D', 19), (b'U', 35), (b'P', 44),
            (b'Q', 40), (b'B', 19), (b'I', 50), (b'N', 20), (b'O', 48),
        ];
        let (mut lengths, mut at) = ([0; 256], 0);
        while at < known.len() {
            lengths[known[at].0 as usize] = known[at].1;
            at += 1;
        }
        lengths
    };
    Some(LENGTHS[usize::from(kind)].into()).filter(|&length| length > 0)
}

/// The summary's words for a message that gives nothing.
pub(super) fn passed_over(kind: u8) -> &'static str {
    match kind {
        b'S' => "ITCH system events (S), passed over",
        b'Y' => "ITCH short sale restrictions (Y), passed over",
        b'L' => "ITCH market participant positions (L), passed over",
        b'V' => "ITCH circuit breaker levels (V), passed over",
        b'W' => "ITCH circuit breaker breaches (W), passed over",
        b'K' => "ITCH IPO quoting periods (K), passed over",
        b'J' => "ITCH auction collars (J), passed over",
        b'Q' => "ITCH crosses that matched nothing (Q), passed over",
        b'N' => "ITCH retail interest indicators (N), passed over",
        b'O' => "ITCH direct listing price discoveries (O), passed over",
        _ => "ITCH messages of an unknown type",
    }
}

#[inline(always)]
pub(super) fn u32_at(message: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(bytes_at(message, offset))
}

#[inline(always)]
pub(super) fn u64_at(message: &[u8], offset: usize) -> u64 {
    u64::from_be_bytes(bytes_at(message, offset))
}

#[inline(always)]
pub(super) fn price_at(message: &[u8], offset: usize) -> Decimal {
    Decimal::from_billionths(i64::from(u32_at(message, offset)) * 100_000).unwrap_or_default()
}

#[inline(always)]
pub(super) fn shares_at(message: &[u8], offset: usize) -> Decimal {
    u32_at(message, offset).into()
}

/// An auction's sizes have eight bytes.
pub(super) fn long_shares_at(message: &[u8], offset: usize) -> Result<Decimal, String> {
    let shares = u64_at(message, offset);
    let size = i64::try_from(shares).ok().and_then(|shares| Decimal::new(shares, 0).ok());
    size.ok_or_else(|| format!("{shares} shares are too many for a size"))
}
