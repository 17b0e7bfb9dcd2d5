//! One row of a table, by field: what kind of event it is, and what can be wrong with it.

use super::cells::Cells;
use super::layout::{Dialect, Layout};
use crate::columns::{Field, OWN_ONLY, is_among};
use crate::error::quoted;
use crate::number::is_no_value;

/// What is wrong with a row.
#[derive(Debug)]
pub(super) struct Problem {
    /// None if it is the number of cells.
    field: Option<Field>,
    cause: String,
    /// The row is ambiguous, not bad, so it is never skipped.
    pub(super) needs_option: bool,
}

pub(super) type Read<T> = Result<T, Box<Problem>>;

impl Problem {
    #[cold]
    pub(super) fn new(field: Field, cause: impl ToString) -> Box<Self> {
        Self::ambiguous_if(false, field, cause)
    }

    #[cold]
    pub(super) fn ambiguous_if(needs_option: bool, field: Field, cause: impl ToString) -> Box<Self> {
        Box::new(Self { field: Some(field), cause: cause.to_string(), needs_option })
    }

    #[cold]
    pub(super) fn width() -> Box<Self> {
        Box::new(Self { field: None, cause: String::new(), needs_option: false })
    }

    pub(super) fn describe(&self, layout: &Layout, cells: Cells<'_>) -> String {
        let Some(field) = self.field else {
            let row = quoted(&cells.iter().collect::<Vec<_>>().join(&b' '));
            return format!("{row}: the header has {} cells, and this row {}", layout.names.len(), cells.len());
        };
        let column = layout.column(field);
        match layout.names.get(column) {
            Some(name) => {
                let name = if name.is_empty() { (column + 1).to_string() } else { quoted(name.as_bytes()) };
                format!("column {name} has {}: {}", quoted(cells.get(column)), self.cause)
            }
            None if self.needs_option => self.cause.clone(),
            None if field as usize >= OWN_ONLY => format!("it has no {}", field.name()),
            None => format!("it has no {0}; if that has another name, give it with --column {0}=NAME", field.name()),
        }
    }
}

/// One row, by field.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) layout: &'a Layout,
    pub(super) cells: Cells<'a>,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub(super) fn get(self, field: Field) -> &'a [u8] {
        self.cells.get(self.layout.column(field))
    }
}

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

/// By the row's kind column if it has one, else by which cells are filled.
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
