//! Whether a row is a quote or a trade: by its kind column if it has one, else by which cells are filled.

use super::layout::Dialect;
use super::row::{Problem, Read, Row};
use crate::columns::{Field, is_among};
use crate::number::is_no_value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowKind {
    Quote,
    Trade,
    /// A trade, with the quote that stood at its time.
    Both,
    Cancellation,
    Status,
    Other,
}

#[inline(always)]
pub(super) fn kind(row: Row<'_>) -> Read<RowKind> {
    match row.get(Field::Kind) {
        b"" if !row.layout.has(Field::Price) && row.layout.has_quotes() => Ok(RowKind::Quote),
        b"quote" | b"q" | b"Q" => Ok(RowKind::Quote),
        b"trade" | b"t" | b"T" => Ok(RowKind::Trade),
        b"" => kind_by_content(row),
        other => unusual_kind(row, other),
    }
}

#[inline]
fn kind_by_content(row: Row<'_>) -> Read<RowKind> {
    let filled = |field| !is_no_value(row.get(field));
    if !row.layout.has_quotes() {
        let is_order = row.get(Field::Aggressor).len() >= 3 && is_among("bid ask offer", row.get(Field::Aggressor));
        let cure = "the rows look like orders, not trades; if they are trades, add --column aggressor=";
        if is_order { Err(Problem::ambiguous_if(true, Field::Aggressor, cure)) } else { Ok(RowKind::Trade) }
    } else if !filled(Field::Price) {
        Ok(RowKind::Quote)
    } else if filled(Field::Bid) || filled(Field::Ask) {
        Ok(RowKind::Both)
    } else {
        Ok(RowKind::Trade)
    }
}

fn unusual_kind(row: Row<'_>, text: &[u8]) -> Read<RowKind> {
    let is = |words: &str| is_among(words, text);
    match row.layout.dialect {
        Dialect::Stream if text == b"x" => Ok(RowKind::Cancellation),
        Dialect::Stream if text == b"s" => Ok(RowKind::Status),
        Dialect::Stream if text == b"error" => Err(Problem::new(Field::Kind, "the stream reports an error")),
        Dialect::Stream => Ok(RowKind::Other),
        _ if is("quote quotes bbo nbbo") => Ok(RowKind::Quote),
        _ if is("trade trades last print fill buy sell") => Ok(RowKind::Trade),
        _ if is("heartbeat status") => Ok(RowKind::Other),
        // A column called `type` often says something else, which matters only where it could deny a trade.
        _ if (row.layout.has_quotes() && !row.layout.has(Field::Price))
            || is("stock equity etf regular market limit") =>
        {
            kind_by_content(row)
        }
        _ => Err(Problem::new(Field::Kind, "neither quote nor trade; to ignore the column, add --column kind=")),
    }
}
