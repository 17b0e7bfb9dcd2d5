//! How default topics start, and what a vendor's symbol shows of its market. `ALL` is a country that is not known.

use crate::table::names::is_among;
use crate::topic::US_STOCKS;

pub(super) const CRYPTO: &str = "CRYPTO/";
pub(super) const FX: &str = "FX/";
pub(super) const US_OPTIONS: &str = "OPT/US/";
pub(super) const OTHER: &str = "OTHER/";

const CURRENCIES: &str = "USD EUR JPY GBP CHF AUD CAD NZD CNH CNY HKD SGD SEK NOK DKK PLN CZK HUF TRY ZAR MXN BRL RUB INR \
                          ILS KRW THB XAU XAG XPT XPD";

const COINS: &str = "BTC XBT ETH LTC XRP BCH SOL ADA BNB DOGE";

/// The suffixes of RICs by the country of their exchanges.
const RIC_SUFFIXES: &[(&str, &str)] = &[
    ("N O OQ A P K Z ZY B C DG DY DF PH PK MW ITC", US_STOCKS),
    ("U", US_OPTIONS),
    ("L", "EQ/GB/"),
    ("DE F", "EQ/DE/"),
    ("PA", "EQ/FR/"),
    ("AS", "EQ/NL/"),
    ("MI", "EQ/IT/"),
    ("MC", "EQ/ES/"),
    ("S VX", "EQ/CH/"),
    ("ST", "EQ/SE/"),
    ("CO", "EQ/DK/"),
    ("TO V", "EQ/CA/"),
    ("SA", "EQ/BR/"),
    ("T", "EQ/JP/"),
    ("HK", "EQ/HK/"),
    ("SS SZ", "EQ/CN/"),
    ("KS KQ", "EQ/KR/"),
    ("NS BO", "EQ/IN/"),
    ("AX", "EQ/AU/"),
    ("J", "EQ/ZA/"),
];

/// No US stock has a symbol like `BTCUSDT`, `ETH-USD` or `EUR/JPY`.
pub(super) fn of_pair(symbol: &[u8]) -> Option<&'static str> {
    if symbol.len() < 6 {
        return None;
    } else if [b"USDT", b"USDC"].into_iter().any(|coin| symbol.ends_with(coin)) {
        return Some(CRYPTO);
    }
    let (base, quote) = symbol.split_at(symbol.len() - 3);
    // That spares a contract's name the lookups.
    if base.len() > 5 || !quote.iter().all(u8::is_ascii_alphabetic) {
        return None;
    }
    let base = base.strip_suffix(b"/").or(base.strip_suffix(b"-")).or(base.strip_suffix(b"_")).unwrap_or(base);
    let market = if is_among(COINS, base) { CRYPTO } else { is_among(CURRENCIES, base).then_some(FX)? };
    (is_among(CURRENCIES, quote) || (market == CRYPTO && is_among(COINS, quote))).then_some(market)
}

pub(super) fn of_polygon(ticker: &[u8]) -> Option<&'static str> {
    match ticker {
        [b'O', b':', ..] => Some(US_OPTIONS),
        [b'X', b':', ..] => Some(CRYPTO),
        [b'C', b':', ..] => Some(FX),
        [b'I', b':', ..] => Some("INDEX/US/"),
        _ => None,
    }
}

/// A pair is like `BTC/USD`, and an option like `IBM260717C00150000`.
pub(super) fn of_alpaca(symbol: &[u8]) -> Option<&'static str> {
    match symbol {
        [.., b'/', _, _, _] | [.., b'/', _, _, _, _] => Some(CRYPTO),
        [.., b'0'..=b'9', b'C' | b'P', _, _, _, _, _, _, _, b'0'..=b'9'] => Some(US_OPTIONS),
        _ => None,
    }
}

/// A broker may put anything after a pair, as in `EURUSD.m`.
pub(super) fn of_metatrader(symbol: &[u8]) -> Option<&'static str> {
    of_pair(symbol.get(..6)?)
}

pub(super) fn of_ric(ric: &[u8]) -> Option<&'static str> {
    // What follows a `^` says when it expired.
    let ric = ric.split(|&byte| byte == b'^').next()?;
    let digits = ric.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    if let Some(at) = ric.iter().position(|&byte| byte == b'=') {
        return is_among(CURRENCIES, ric.get(..3).filter(|_| matches!(at, 3 | 6))?).then_some(FX);
    }
    match (ric.iter().rposition(|&byte| byte == b'.'), &ric[..ric.len() - digits]) {
        (Some(0), _) => Some("INDEX/ALL/"),
        (Some(at), _) => {
            let known = RIC_SUFFIXES.iter().find(|(suffixes, _)| is_among(suffixes, &ric[at + 1..]));
            Some(known.map_or("EQ/ALL/", |&(_, market)| market))
        }
        (None, _) if digits == 0 => Some(US_STOCKS),
        // A continuation like `ESc1`, or a month like `ESZ6`. A strike before the month makes it an option.
        (None, [_, root @ .., month]) if b"cvFGHJKMNQUVXZ".contains(month) => {
            (!root.iter().any(u8::is_ascii_digit)).then_some("FUT/ALL/")
        }
        _ => None,
    }
}
