//! One row of a table, by field, and what can be wrong with it.

use super::layout::Layout;
use super::split::Cells;
use crate::columns::Field;
use crate::error::quoted;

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
            let row = cells.iter().collect::<Vec<_>>().join(&b' ');
            return format!(
                "{}: the header has {} cells, and this row {}",
                quoted(&row),
                layout.names.len(),
                cells.len()
            );
        };
        let column = layout.column(field);
        match layout.names.get(column) {
            Some(name) => {
                let name = if name.is_empty() { (column + 1).to_string() } else { quoted(name.as_bytes()) };
                format!("column {name} has {}: {}", quoted(cells.get(column)), self.cause)
            }
            None if self.needs_option => self.cause.clone(),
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
