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
//! | `keys` | The JSON of reads and transactions |
//! | `lease` | Renews a lease, and says until when its holder may act |
//! | `election` | The leader, the session and the eras |
//! | `groups` | Offsets, and which server has each group |
#![forbid(unsafe_code)]

mod client;
mod election;
mod error;
mod groups;
mod keys;
mod lease;
mod login;
mod options;

pub use client::Etcd;
pub use election::Leader;
pub use error::EtcdError;
use error::Result;
pub use groups::keep_groups;
pub use options::EtcdOptions;

/// What other tickcast crates need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::election::{Campaign, Candidate, Election, Term};
    pub use crate::lease::Permit;
}
