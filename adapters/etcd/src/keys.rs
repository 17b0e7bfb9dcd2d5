//! Reads and transactions. Both go through a majority of the members, so no answer is out of date.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::client::{READ_TIMEOUT, WRITE_TIMEOUT, number};
use crate::{Etcd, EtcdError};

/// Of the JSON in values.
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

fn get(key: &str) -> Value {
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
    found: Vec<Entry>,
}

impl Outcome {
    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.found.iter().find(|entry| entry.key == key)
    }
}

impl Etcd {
    /// In one step: makes the changes if all the conditions hold, and in any case then reads some keys.
    pub(crate) fn transact(
        &self,
        conditions: &[Value],
        changes: &[Value],
        read: &[&str],
    ) -> Result<Outcome, EtcdError> {
        let reads: Vec<_> = read.iter().map(|key| get(key)).collect();
        let request = json!({ "compare": conditions, "success": ([changes, &reads].concat()), "failure": reads });
        let answer = self.call("kv/txn", &request, if changes.is_empty() { READ_TIMEOUT } else { WRITE_TIMEOUT })?;
        let responses = answer["responses"].as_array().into_iter().flatten();
        let found = responses.flat_map(|response| entries(&response["response_range"])).collect();
        Ok(Outcome { applied: answer["succeeded"] == true, found })
    }

    /// Reads the feed's keys in a folder like `claims/` whose names are after `after`. `request` has any other fields.
    pub(crate) fn list(&self, folder: &str, after: &str, mut request: Value) -> Result<Value, EtcdError> {
        request["key"] = STANDARD.encode(self.key(&format!("{folder}{after}\0"))).into();
        // The character after the slash.
        request["range_end"] = STANDARD.encode(self.key(&folder.replace('/', "0"))).into();
        self.call("kv/range", &request, READ_TIMEOUT)
    }

    /// Fails with [`EtcdError::Denied`] unless the feed's keys may be read and written. It changes nothing: etcd checks
    /// the permissions of a transaction even if its condition cannot hold.
    pub fn check_access(&self) -> Result<(), EtcdError> {
        let keys = ["feed", "leader"].map(|name| self.key(name));
        self.transact(&[unchanged(&keys[0], -1)], &[delete(&keys[0]), delete(&keys[1])], &[]).map(drop)
    }

    pub(crate) fn read(&self, keys: &[&str]) -> Result<Outcome, EtcdError> {
        self.transact(&[], &[], keys)
    }
}
