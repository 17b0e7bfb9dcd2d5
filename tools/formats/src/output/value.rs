//! The text of a value, which every format shares.

use tickcast_wire::internal::{FlagSet, Value};

/// Appends the value as text, with nothing quoted or escaped.
#[inline(always)]
pub(super) fn push_value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Choice { name: text, .. } | Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        Value::Count(count) => out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes()),
        Value::Decimal(Some(number)) => out.extend_from_slice(&number.to_ascii()),
        Value::Decimal(None) => {}
        Value::Time(time) => out.extend_from_slice(&time.to_ascii()),
        Value::Flags(flags) => push_flags(out, flags, b" "),
        Value::Bytes(bytes) => {
            let start = out.len();
            out.resize(start + data_encoding::BASE64.encode_len(bytes.len()), 0);
            data_encoding::BASE64.encode_mut(bytes, &mut out[start..]);
        }
        Value::Session(session) => out.extend_from_slice(session.to_string().as_bytes()),
    }
}

pub(super) fn push_flags(out: &mut Vec<u8>, flags: FlagSet, separator: &[u8]) {
    for (index, name) in flags.iter().enumerate() {
        out.extend_from_slice(if index > 0 { separator } else { b"" });
        out.extend_from_slice(name.as_bytes());
    }
}
