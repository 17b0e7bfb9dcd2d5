//! Sends requests to whichever member answers. A request may arrive twice, or late, so each must be safe to repeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::keys::{Outcome, delete, entries, get, unchanged};
use crate::login::Login;
use crate::{EtcdError, EtcdOptions, Result};

/// The timeout for an answer that needs no disk. Short, since a member that hangs costs this much.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_millis(500);
/// The timeout for an answer that waits for the disks of a majority.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_millis(1500);
/// A password is slow to check, by design.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 64 << 20;

/// Phrases with which etcd refuses access, each with its cure. Its numeric codes do not tell these from other faults.
const DENIALS: [(&str, &str); 7] = [
    ("user name is empty", "it has authentication on, so give --etcd-user and --etcd-password-file"),
    ("authentication failed", "check --etcd-user and --etcd-password-file"),
    ("user name not found", "check --etcd-user"),
    ("permission denied", "give --etcd-user a role that may read and write every key under the feed's prefix"),
    ("invalid auth token", "give etcd's tokens a longer life"),
    ("revision of auth store is old", "try again once its users and roles have stopped changing"),
    ("CommonName", "give a client certificate with no common name, and --etcd-user"),
];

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
    pub(crate) preferred: Arc<AtomicUsize>,
    prefix: Arc<str>,
    login: Option<Arc<Login>>,
    pub(crate) lease: Duration,
}

impl Etcd {
    /// Checks the options and reads their files. Nothing is sent yet.
    pub fn new(options: &EtcdOptions) -> Result<Self> {
        let login = options.user.as_ref().map(|(user, file)| Login::new(user, file, options.endpoints.len()));
        Ok(Self {
            members: options.check().map_err(EtcdError::Options)?.into(),
            agent: options.agent().map_err(EtcdError::Options)?,
            preferred: Arc::default(),
            prefix: options.prefix.trim_end_matches('/').into(),
            login: login.transpose().map_err(EtcdError::Options)?.map(Arc::new),
            lease: options.lease,
        })
    }

    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// In one step, makes the changes if all the conditions hold, and in any case then reads some keys.
    pub(crate) fn transact(&self, conditions: &[Value], changes: &[Value], read: &[&str]) -> Result<Outcome> {
        let reads: Vec<_> = read.iter().map(|key| get(key)).collect();
        let request = json!({ "compare": conditions, "success": ([changes, &reads].concat()), "failure": reads });
        let answer = self.call("kv/txn", &request, if changes.is_empty() { READ_TIMEOUT } else { WRITE_TIMEOUT })?;
        let responses = answer["responses"].as_array().into_iter().flatten();
        let found = responses.flat_map(|response| entries(&response["response_range"])).collect();
        Ok(Outcome { applied: answer["succeeded"] == true, found })
    }

    /// Reads the feed's keys in a folder like `claims/` whose names are after `after`. `request` has any other fields.
    pub(crate) fn list(&self, folder: &str, after: &str, mut request: Value) -> Result<Value> {
        request["key"] = STANDARD.encode(self.key(&format!("{folder}{after}\0"))).into();
        // The character after the slash.
        request["range_end"] = STANDARD.encode(self.key(&folder.replace('/', "0"))).into();
        self.call("kv/range", &request, READ_TIMEOUT)
    }

    /// Fails with [`EtcdError::Denied`] unless the feed's keys may be read and written. It changes nothing: etcd checks
    /// the permissions of a transaction even if its condition cannot hold.
    pub fn check_access(&self) -> Result<()> {
        let keys = ["feed", "leader"].map(|name| self.key(name));
        self.transact(&[unchanged(&keys[0], -1)], &[delete(&keys[0]), delete(&keys[1])], &[]).map(drop)
    }

    pub(crate) fn read(&self, keys: &[&str]) -> Result<Outcome> {
        self.transact(&[], &[], keys)
    }

    /// Asks each member once, until one does it.
    pub(crate) fn call(&self, path: &str, request: &Value, timeout: Duration) -> Result<Value> {
        let (first, mut failures) = (self.preferred.load(Relaxed), Vec::new());
        for member in (first..self.members.len()).chain(0..first) {
            match self.ask(member, path, request, timeout) {
                Err(EtcdError::Unavailable(why)) => failures.push(format!("{}: {why}", self.members[member])),
                // Even a denial: users and roles are the cluster's, so another member would say the same.
                answer => return answer,
            }
        }
        failures.sort();
        Err(EtcdError::Unavailable(failures.join("; ")))
    }

    pub(crate) fn ask(&self, member: usize, path: &str, request: &Value, timeout: Duration) -> Result<Value> {
        let post = |token: &str| self.post(member, path, token, request, timeout);
        let answer = match &self.login {
            None => post(""),
            Some(login) => {
                let token = login.tokens()[member].clone();
                match token.map(|token| post(&token)) {
                    // A token expires, and is void once users or roles change. A denied request has done nothing.
                    None | Some(Err(EtcdError::Denied(_))) => self.log_in(login, member).and_then(|token| post(&token)),
                    Some(answer) => answer,
                }
            }
        };
        if let Err(EtcdError::Unavailable(_)) = answer {
            let _ = self.preferred.compare_exchange(member, (member + 1) % self.members.len(), Relaxed, Relaxed);
        }
        answer
    }

    fn log_in(&self, login: &Login, member: usize) -> Result<String> {
        let token = match self.post(member, "auth/authenticate", "", &login.request(), LOGIN_TIMEOUT) {
            // So that users can be given out before authentication is switched on.
            Err(EtcdError::Unavailable(why)) if why.contains("authentication is not enabled") => String::new(),
            answer => answer?["token"].as_str().unwrap_or("").into(),
        };
        login.tokens()[member] = Some(token.clone());
        Ok(token)
    }

    fn post(&self, member: usize, path: &str, token: &str, request: &Value, timeout: Duration) -> Result<Value> {
        let url = format!("{}/v3/{path}", self.members[member]);
        let post = self.agent.post(url).config().timeout_global(Some(timeout)).build();
        // A member that is cut off from the rest then says so at once.
        let mut post = post.header("Grpc-Metadata-Hasleader", "true").content_type("application/json");
        if !token.is_empty() {
            post = post.header("Authorization", token);
        }
        let failed = |cause: ureq::Error| EtcdError::Unavailable(cause.to_string());
        let mut answer = post.send(request.to_string()).map_err(failed)?;
        let bytes = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(failed)?;
        let mut body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if let Some(result) = body.get_mut("result") {
            body = result.take();
        }
        let status = answer.status();
        if status.is_success() && body["header"].is_object() {
            return Ok(body);
        }
        Err(self.explain(&match body["message"].as_str().or(body["error"]["message"].as_str()) {
            Some(message) => message.into(),
            // What stands in front of the gateway refuses in plain text.
            None if !status.is_success() && body.is_null() && !bytes.is_empty() => {
                format!("HTTP status {}: {}", status.as_u16(), String::from_utf8_lossy(&bytes).trim())
            }
            None => format!("HTTP status {}, with no answer of etcd's v3 gateway", status.as_u16()),
        }))
    }

    fn explain(&self, message: &str) -> EtcdError {
        let message: String = message.chars().filter(|it| !it.is_control()).take(200).collect();
        if let Some((_, cure)) = DENIALS.iter().find(|(words, _)| message.contains(words)) {
            let user = self.login.as_ref().map_or("no user".into(), |login| format!("user {}", login.user));
            EtcdError::Denied(format!("{message} ({user}, prefix {}/); {cure}", self.prefix))
        } else if message.contains("database space exceeded") {
            let cure = "compact and defragment it, disarm its alarm, and give it --auto-compaction-retention";
            EtcdError::Unavailable(format!("its database is full; {cure}"))
        } else {
            EtcdError::Unavailable(message)
        }
    }
}
