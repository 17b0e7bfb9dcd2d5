//! CSV: one header for every kind of event, and every row as wide as the header.

use tickcast_wire::internal::{Column, Describe, Value, Visitor};

use super::value::push_value;
use crate::text::push_csv;

struct CsvRow<'a> {
    out: &'a mut Vec<u8>,
    column: usize,
}

pub(super) fn header() -> String {
    Column::ALL.map(Column::name).join(",") + "\n"
}

#[inline]
pub(super) fn push(out: &mut Vec<u8>, record: &impl Describe) {
    let mut row = CsvRow { out, column: 0 };
    record.describe(&mut row);
    row.move_to(Column::ALL.len() - 1);
    out.push(b'\n');
}

impl CsvRow<'_> {
    #[inline(always)]
    fn move_to(&mut self, column: usize) {
        self.out.extend(std::iter::repeat_n(b',', column - self.column));
        self.column = column;
    }
}

impl Visitor for CsvRow<'_> {
    #[inline(always)]
    fn field(&mut self, column: Column, value: Value<'_>) {
        self.move_to(column as usize);
        match value {
            Value::Text(text) => push_csv(self.out, text),
            // Base64 starts with `+` when the first six bits are 62, and that would begin a formula.
            Value::Bytes([0xf8..=0xfb, ..]) => {
                self.out.push(b'\'');
                push_value(self.out, value);
            }
            _ => push_value(self.out, value),
        }
    }
}
