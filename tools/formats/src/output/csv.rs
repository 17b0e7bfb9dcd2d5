//! CSV: one header for every kind of event, and every row as wide as the header.

use tickcast_wire::internal::{Column, Describe, Value};

use crate::text::{push_csv, push_value};

pub(super) fn header() -> String {
    Column::ALL.map(Column::name).join(",") + "\n"
}

/// Fields come in any order, so their cells are written first, and then copied to their places.
#[inline]
pub(super) fn push(out: &mut Vec<u8>, record: &impl Describe) {
    let start = out.len();
    let mut cells = [[0u16; 2]; Column::ALL.len()];
    record.describe(
        #[inline(always)]
        |column, value| {
            let from = out.len() - start;
            // Base64 starts with `+` when the first six bits are 62, and that would begin a formula.
            if let Value::Bytes([0xf8..=0xfb, ..]) = value {
                out.push(b'\'');
            }
            if let Value::Text(text) = value {
                push_csv(out, text)
            } else {
                push_value(out, value)
            }
            cells[column as usize] = [from as u16, (out.len() - start) as u16];
        },
    );
    let written = out.len() - start;
    out.resize(out.len() + written + cells.len(), b',');
    let (texts, row) = out[start..].split_at_mut(written);
    let mut at = 0;
    for [from, to] in cells.map(|cell| cell.map(usize::from)) {
        if from != to {
            row[at..at + to - from].copy_from_slice(&texts[from..to]);
        }
        at += to - from + 1;
    }
    row[at - 1] = b'\n';
    out.drain(start..start + written);
}
