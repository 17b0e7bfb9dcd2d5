//! What a feed keeps in etcd, so that it outlives a host: who publishes, in which session and era; and its groups.
//!
//! Every call blocks, for a bounded time, so none belongs on a thread that moves messages. That thread needs only a
//! `Permit`. The client speaks to the JSON gateway that etcd 3.4 and later serve on their client port.
//!
//! | File | Job |
//! |---|---|
//! | `options` | The settings, and the HTTP agent that they make |
//! | `client` | Requests, and the choice of a member |
//! | `login` | A user's password, and the tokens that it gets |
//! | `keys` | Reads and transactions |
//! | `lease` | Renews a lease, and says until when its holder may act |
//! | `election` | The leader, the session and the eras |
//! | `groups` | Offsets, and which server has each group |
#![forbid(unsafe_code)]

mod client;
mod election;
mod groups;
mod keys;
mod lease;
mod login;
mod options;

pub use client::Etcd;
pub use election::Leader;
pub use options::EtcdOptions;

#[doc(hidden)]
pub use {
    election::{Campaign, Candidate, Election, Term},
    lease::Permit,
};

/// Why etcd could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EtcdError {
    /// A setting cannot be used.
    #[error("{0}")]
    Options(String),
    /// No member did what was asked in time. That may pass; and a write may have happened, or may yet.
    #[error("etcd is unavailable: {0}")]
    Unavailable(String),
    /// etcd does not accept the user, or does not let it do this. The text has etcd's own reason, and the cure.
    #[error("etcd refuses access: {0}")]
    Denied(String),
    /// A key holds what this program cannot use. Asking again will not help.
    #[error("the etcd key {key} {problem}")]
    Content {
        /// The whole key.
        key: String,
        /// What is wrong, and the cure.
        problem: String,
    },
    /// The lease is over, and another may have its holder's place.
    #[error("this host's lease in etcd has ended")]
    Deposed,
    /// The system refused a thread.
    #[error("cannot start a thread for etcd: {0}")]
    Thread(String),
}
