//! CSV: one header for every kind of event, and every row as wide as the header.

use std::iter::repeat_n;
use std::mem::replace;

use tickcast_wire::internal::{Column, Describe, Value};

use crate::text::{push_csv, push_value};

pub(super) fn header() -> String {
    Column::ALL.map(Column::name).join(",") + "\n"
}

#[inline]
pub(super) fn push(out: &mut Vec<u8>, record: &impl Describe) {
    let mut at = 0;
    record.describe(
        #[inline(always)]
        |column, value| {
            out.extend(repeat_n(b',', column as usize - replace(&mut at, column as usize)));
            // Base64 starts with `+` when the first six bits are 62, and that would begin a formula.
            if let Value::Bytes([0xf8..=0xfb, ..]) = value {
                out.push(b'\'');
            }
            if let Value::Text(text) = value { push_csv(out, text) } else { push_value(out, value) }
        },
    );
    out.extend(repeat_n(b',', Column::ALL.len() - 1 - at));
    out.push(b'\n');
}
