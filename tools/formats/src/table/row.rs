//! One row of a table, by field, and what can be wrong with it.

use super::cells::Cells;
use super::columns::{Columns, STAMP_ADVICE};
use super::layout::{Layout, RowKind};
use super::names::is_among;
use crate::error::quoted;
use crate::fields::Field;
use crate::number::is_no_value;

/// Which cell of a row.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cell {
    Field(Field),
    Column(usize),
}

impl Cell {
    #[inline(always)]
    pub(super) fn column(self, columns: &Columns) -> usize {
        match self {
            Self::Field(field) => columns.column(field),
            Self::Column(column) => column,
        }
    }
}

impl From<Field> for Cell {
    #[inline(always)]
    fn from(field: Field) -> Self {
        Self::Field(field)
    }
}

/// What is wrong with a row.
#[derive(Debug)]
pub(super) struct Problem {
    cell: Option<Cell>,
    /// Empty, with no cell, if it is the number of cells.
    cause: String,
    /// The row is ambiguous, not bad, so it is never skipped.
    pub(super) needs_option: bool,
}

pub(super) type Read<T> = Result<T, Box<Problem>>;

impl Problem {
    #[cold]
    pub(super) fn new(cell: impl Into<Cell>, cause: impl ToString) -> Box<Self> {
        Self::ambiguous_if(false, cell, cause)
    }

    #[cold]
    pub(super) fn ambiguous(cell: impl Into<Cell>, cause: impl ToString) -> Box<Self> {
        Self::ambiguous_if(true, cell, cause)
    }

    #[cold]
    pub(super) fn ambiguous_if(needs_option: bool, cell: impl Into<Cell>, cause: impl ToString) -> Box<Self> {
        Box::new(Self { cell: Some(cell.into()), cause: cause.to_string(), needs_option })
    }

    #[cold]
    pub(super) fn width() -> Box<Self> {
        Self::of_row(String::new())
    }

    #[cold]
    pub(super) fn of_row(cause: String) -> Box<Self> {
        Box::new(Self { cell: None, cause, needs_option: false })
    }

    /// It is not the fault of the row, so skipping that would not help.
    #[cold]
    pub(super) fn fatal(cause: String) -> Box<Self> {
        Box::new(Self { cell: None, cause, needs_option: true })
    }

    pub(super) fn is_about_a_size(&self) -> bool {
        matches!(self.cell, Some(Cell::Field(Field::Size | Field::BidSize | Field::AskSize)))
    }

    pub(super) fn describe(&self, columns: &Columns, cells: Cells<'_>) -> String {
        let Some(cell) = self.cell else {
            if !self.cause.is_empty() {
                return self.cause.clone();
            }
            let row = quoted(&cells.iter().collect::<Vec<_>>().join(&b' '));
            return format!("{row}: the header has {} cells, and this row {}", columns.names.len(), cells.len());
        };
        let column = cell.column(columns);
        match cell {
            _ if column < columns.names.len() => {
                format!("column {} has {}: {}", columns.name(column), quoted(cells.get(column)), self.cause)
            }
            Cell::Field(Field::Time) if holds_a_table(columns, cells) => {
                "it is a whole table, not a row; save an object for each row, as jq -c '.data[]' does with an array \
                 called data, and pandas with orient=\"records\""
                    .into()
            }
            Cell::Field(field) if !self.needs_option => {
                let listed = columns.layout.columns.iter().find(|&&(other, _)| other == field);
                let name = listed.and_then(|(_, names)| names.split(' ').next()).unwrap_or(field.name());
                let cure = format!("; if that has another name, give it with --column {}=NAME", field.name());
                let advice = if field == Field::Time { STAMP_ADVICE } else { "" };
                if field.is_mappable() {
                    format!("it has no {}{cure}{advice}", field.name())
                } else {
                    format!("it has no {name}")
                }
            }
            _ => self.cause.clone(),
        }
    }
}

/// Whether a JSON object has its rows in an array, or a member for each in every column, as pandas writes by default.
fn holds_a_table(columns: &Columns, cells: Cells<'_>) -> bool {
    let is_rows =
        |cell: &[u8]| matches!(cell, [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'[' | b'{', ..]));
    let is_numbered =
        |name: &String| name.rsplit_once('_').is_some_and(|(_, key)| key.starts_with(|c: char| c.is_ascii_digit()));
    let has_prices = columns.has_quotes() || columns.has(Field::Price);
    (!has_prices && cells.iter().any(is_rows)) || (!columns.names.is_empty() && columns.names.iter().all(is_numbered))
}

/// One row, by field.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) columns: &'a Columns,
    pub(super) cells: Cells<'a>,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub(super) fn get(self, cell: impl Into<Cell>) -> &'a [u8] {
        self.cells.get(cell.into().column(self.columns))
    }

    #[inline(always)]
    pub(super) fn has(self, field: Field) -> bool {
        self.columns.has(field)
    }

    #[inline(always)]
    pub(super) fn layout(self) -> &'static Layout {
        self.columns.layout
    }

    #[inline(always)]
    pub(super) fn kind_by_content(self) -> RowKind {
        let is_filled = |field| !is_no_value(self.get(field));
        let has_size = || self.get(Field::Size).iter().any(|digit| matches!(digit, b'1'..=b'9'));
        let repeats_a_price = || self.layout().rows_are_states && has_size();
        if !self.columns.has_quotes() {
            RowKind::Trade
        } else if !self.has(Field::Price) || !(is_filled(Field::Price) || repeats_a_price()) {
            RowKind::Quote
        } else if is_filled(Field::Bid) || is_filled(Field::Ask) {
            RowKind::Both
        } else {
            RowKind::Trade
        }
    }
}

/// A total that has a time, or needs none, reads like data. Only a row that has a time and a price can be of a symbol
/// called `TOTAL`.
#[inline(always)]
pub(super) fn is_total(row: Row<'_>) -> bool {
    let is_label = |text: &[u8]| matches!(text, [.., b'a' | b'A', b'l' | b'L'] | [.., b'l' | b'L', b's' | b'S']);
    (is_label(row.get(Field::Symbol)) || is_label(row.cells.get(0)) || !row.has(Field::Time)) && has_total_label(row)
}

fn has_total_label(row: Row<'_>) -> bool {
    let is_timed = !row.get(Field::Time).is_empty();
    let is_priced = [Field::Bid, Field::Ask, Field::Price].into_iter().any(|field| !is_no_value(row.get(field)));
    // Beside a time and a symbol, the first cell may be a company's name.
    let first = if is_timed && !row.get(Field::Symbol).is_empty() { b"" } else { row.cells.get(0) };
    [row.get(Field::Symbol), row.get(Field::Topic), first].into_iter().any(|label| match label {
        b"TOTAL" if is_timed && is_priced => false,
        b"Sum" | b"Average" | b"Mean" | b"Count" => !is_timed,
        _ => is_among("total totals subtotal", label.rsplit(|byte| b" -".contains(byte)).next().unwrap_or_default()),
    })
}
