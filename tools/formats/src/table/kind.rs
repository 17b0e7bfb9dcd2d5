//! Whether a row is a quote or a trade: by its kind column if it has one, else by which cells are filled.

use super::layout::Dialect;
use super::row::{Problem, Read, Row};
use crate::columns::{Field, is_among};
use crate::number::is_no_value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Quote,
    Trade,
    /// A trade, with the quote that stood at its time.
    Both,
    Cancellation,
    Status,
    Other,
}

#[inline(always)]
pub(super) fn kind(row: Row<'_>) -> Read<Kind> {
    match row.get(Field::Kind) {
        b"" if !row.layout.has(Field::Price) && row.layout.has_quotes() => Ok(Kind::Quote),
        b"quote" | b"q" | b"Q" => Ok(Kind::Quote),
        b"trade" | b"t" | b"T" => Ok(Kind::Trade),
        b"" => kind_by_content(row),
        other => unusual_kind(row, other),
    }
}

#[inline]
fn kind_by_content(row: Row<'_>) -> Read<Kind> {
    let filled = |field| !is_no_value(row.get(field));
    if !row.layout.has_quotes() {
        let is_order = row.get(Field::Aggressor).len() >= 3 && is_among("bid ask offer", row.get(Field::Aggressor));
        let cure = "the rows look like orders, not trades; if they are trades, add --column aggressor=";
        if is_order { Err(Problem::ambiguous_if(true, Field::Aggressor, cure)) } else { Ok(Kind::Trade) }
    } else if !filled(Field::Price) {
        Ok(Kind::Quote)
    } else if filled(Field::Bid) || filled(Field::Ask) {
        Ok(Kind::Both)
    } else {
        Ok(Kind::Trade)
    }
}

fn unusual_kind(row: Row<'_>, text: &[u8]) -> Read<Kind> {
    let is = |words: &str| is_among(words, text);
    match row.layout.dialect {
        Dialect::Stream if text == b"x" => Ok(Kind::Cancellation),
        Dialect::Stream if text == b"s" => Ok(Kind::Status),
        Dialect::Stream if text == b"error" => Err(Problem::new(Field::Kind, "the stream reports an error")),
        Dialect::Stream => Ok(Kind::Other),
        _ if is("quote quotes bbo nbbo") => Ok(Kind::Quote),
        _ if is("trade trades last print fill buy sell") => Ok(Kind::Trade),
        _ if is("heartbeat status") => Ok(Kind::Other),
        // A column called `type` often says something else, which matters only where it could deny a trade.
        _ if (row.layout.has_quotes() && !row.layout.has(Field::Price))
            || is("stock equity etf regular market limit") =>
        {
            kind_by_content(row)
        }
        _ => Err(Problem::new(Field::Kind, "neither quote nor trade; to ignore the column, add --column kind=")),
    }
}
