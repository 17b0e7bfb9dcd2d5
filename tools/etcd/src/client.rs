//! Sends requests to whichever member answers. A request may arrive twice, or late, so each must be safe to repeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::Value;

use crate::{EtcdError, EtcdOptions};

/// For an answer that needs no disk. Short, since a member that hangs costs this much.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_millis(500);
/// For an answer that waits for the disks of a majority.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_millis(1500);
const MAX_ANSWER_BYTES: u64 = 64 << 20;

/// A client of one etcd cluster, for one feed. Clones share their connections.
///
/// ```
/// # use tickcast_etcd::{Etcd, EtcdOptions};
/// let etcd = Etcd::new(&EtcdOptions::new(["http://127.0.0.1:2379"], &tickcast_wire::Feed::default()))?;
/// # Ok::<(), tickcast_etcd::EtcdError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Etcd {
    agent: ureq::Agent,
    pub(crate) members: Arc<[String]>,
    /// The member to ask first: it stays until it fails.
    preferred: Arc<AtomicUsize>,
    prefix: Arc<str>,
    pub(crate) lease: Duration,
}

impl Etcd {
    /// Checks the options and reads their files. Nothing is sent yet.
    pub fn new(options: &EtcdOptions) -> Result<Self, EtcdError> {
        Ok(Self {
            members: options.check().map_err(EtcdError::Options)?.into(),
            agent: options.agent().map_err(EtcdError::Options)?,
            preferred: Arc::default(),
            prefix: options.prefix.trim_end_matches('/').into(),
            lease: options.lease,
        })
    }

    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    pub(crate) fn preferred(&self) -> usize {
        self.preferred.load(Relaxed)
    }

    /// Asks each member once, until one does it.
    pub(crate) fn call(&self, path: &str, request: &Value, timeout: Duration) -> Result<Value, EtcdError> {
        let (first, mut failures) = (self.preferred(), Vec::new());
        for member in (first..self.members.len()).chain(0..first) {
            match self.ask(member, path, request, timeout) {
                Ok(answer) => return Ok(answer),
                Err(why) => failures.push(format!("{}: {why}", self.members[member])),
            }
        }
        failures.sort();
        Err(EtcdError::Unavailable(failures.join("; ")))
    }

    pub(crate) fn ask(&self, member: usize, path: &str, request: &Value, timeout: Duration) -> Result<Value, String> {
        self.post(&format!("{}/v3/{path}", self.members[member]), request, timeout).inspect_err(|_| {
            let _ = self.preferred.compare_exchange(member, (member + 1) % self.members.len(), Relaxed, Relaxed);
        })
    }

    fn post(&self, url: &str, request: &Value, timeout: Duration) -> Result<Value, String> {
        let post = self.agent.post(url).config().timeout_global(Some(timeout)).build();
        // A member that is cut off from the rest then says so at once.
        let post = post.header("Grpc-Metadata-Hasleader", "true").content_type("application/json");
        let mut answer = post.send(request.to_string()).map_err(|cause| cause.to_string())?;
        let body = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let mut body: Value = serde_json::from_slice(&body.map_err(|cause| cause.to_string())?).unwrap_or_default();
        if let Some(result) = body.get_mut("result") {
            body = result.take();
        }
        if answer.status().is_success() && body["header"].is_object() {
            return Ok(body);
        }
        Err(match body["message"].as_str().or(body["error"]["message"].as_str()) {
            Some(message) if message.contains("database space exceeded") => {
                "its database is full; compact and defragment it, disarm its alarm, and give it \
                 --auto-compaction-retention"
                    .into()
            }
            Some(message) => message.chars().filter(|it| !it.is_control()).take(200).collect(),
            None => format!("HTTP status {}, with no answer of etcd's v3 gateway", answer.status().as_u16()),
        })
    }
}

/// The gateway writes a 64-bit number as a string, and leaves it out when it is 0.
pub(crate) fn number(value: &Value) -> i64 {
    value.as_str().and_then(|text| text.parse().ok()).or(value.as_i64()).unwrap_or(0)
}
