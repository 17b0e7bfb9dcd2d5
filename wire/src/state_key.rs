//! What a message is the latest value of. Snapshots and conflation both tell messages apart by this key.

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::Message;
use crate::kinds::columns::Column;
use crate::kinds::table::Kind;

/// A topic, a kind's code, and the values of the fields that the kind's [`StateRule`](crate::internal::StateRule)
/// names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateKey<'a> {
    code: u8,
    fields: u128,
    topic: &'a [u8],
}

impl<'a> StateKey<'a> {
    /// The key of a message whose rule names these `columns`.
    #[inline(always)]
    pub fn new(message: &Message<'a>, columns: &[Column]) -> Self {
        let fields = if columns.is_empty() { 0 } else { pack_fields(message, columns) };
        Self { code: message.kind_code(), fields, topic: message.topic_bytes() }
    }

    /// A hash for a table that also compares keys.
    #[inline]
    pub fn hash(&self) -> u64 {
        let fields = self.fields as u64 ^ ((self.fields >> 64) as u64).rotate_left(32);
        xxh3_64_with_seed(self.topic, fields.rotate_left(8) ^ u64::from(self.code))
    }

    /// A hash that is wide enough to stand for the key.
    #[inline]
    pub fn fingerprint(&self) -> u128 {
        xxh3_128_with_seed(self.topic, self.code.into()) ^ self.fields
    }
}

fn pack_fields(message: &Message<'_>, columns: &[Column]) -> u128 {
    let body = message.body();
    let fields = Kind::of(&body).fields().iter().filter(|field| columns.contains(&field.column));
    let bytes = fields.flat_map(|field| &body.encoded().1[field.offset..][..field.bytes]);
    bytes.fold(0, |packed, &byte| packed << 8 | u128::from(byte))
}
