//! The JSON of etcd's reads and transactions. Both go through a majority of the members, so no answer is out of date.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::EtcdError;

/// The version of the JSON in values.
pub(crate) const VERSION: u64 = 1;

/// A key that exists.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) value: String,
    /// When it last changed.
    pub(crate) revision: i64,
    /// The lease that it ends with, or 0.
    pub(crate) lease: i64,
}

impl Entry {
    pub(crate) fn unusable(&self, problem: impl Into<String>) -> EtcdError {
        EtcdError::Content { key: self.key.clone(), problem: problem.into() }
    }
}

/// The entries in the answer to a read.
pub(crate) fn entries(answer: &Value) -> impl Iterator<Item = Entry> {
    let text = |value: &Value| {
        String::from_utf8_lossy(&STANDARD.decode(value.as_str().unwrap_or("")).unwrap_or_default()).into_owned()
    };
    answer["kvs"].as_array().into_iter().flatten().map(move |it| Entry {
        key: text(&it["key"]),
        value: text(&it["value"]),
        revision: number(&it["mod_revision"]),
        lease: number(&it["lease"]),
    })
}

pub(crate) fn named(key: &str) -> Value {
    json!({ "key": STANDARD.encode(key) })
}

/// Holds if the key last changed at this revision; with 0, if it does not exist.
pub(crate) fn unchanged(key: &str, revision: i64) -> Value {
    json!({ "key": STANDARD.encode(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision.to_string() })
}

pub(crate) fn get(key: &str) -> Value {
    json!({ "request_range": named(key) })
}

pub(crate) fn put(key: &str, value: &str, lease: i64) -> Value {
    let (key, value) = (STANDARD.encode(key), STANDARD.encode(value));
    json!({ "request_put": { "key": key, "value": value, "lease": lease.to_string() } })
}

pub(crate) fn delete(key: &str) -> Value {
    json!({ "request_delete_range": named(key) })
}

/// What a transaction did.
pub(crate) struct Outcome {
    /// Whether the conditions held. They may not on a repeat, just because they did the first time.
    pub(crate) applied: bool,
    pub(crate) found: Vec<Entry>,
}

impl Outcome {
    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.found.iter().find(|entry| entry.key == key)
    }
}

/// The gateway writes a 64-bit number as a string, and leaves it out when it is 0.
pub(crate) fn number(value: &Value) -> i64 {
    value.as_str().and_then(|text| text.parse().ok()).or(value.as_i64()).unwrap_or(0)
}
