//! Keeps strangers out of a feed. `docs/guides/security.md` says what is and is not protected.
//!
//! An application only names files in its [`Feed`](tickcast_wire::Feed), and turns on this crate's features `key` and
//! `tls`; the publisher, the subscriber and gap-fill do the rest. A build that lacks a feature refuses a feed that asks
//! for it, and never goes on unprotected.
//!
//! ```
//! use tickcast_trust::Tls;
//!
//! let mut feed = tickcast_wire::Feed::default();
//! assert!(!Tls::load(&feed)?.is_on());
//! feed.tls_dir = Some("no-such-directory".into());
//! assert!(Tls::load(&feed).is_err());
//! # Ok::<(), tickcast_trust::TrustError>(())
//! ```
#![forbid(unsafe_code)]

mod file;
mod keys;
#[cfg_attr(not(feature = "tls"), path = "no_session.rs")]
mod session;
mod stream;
#[cfg(feature = "tls")]
mod wording;

use std::io;

pub use stream::Tls;

#[doc(hidden)]
pub use {
    keys::{Keys, Rejection, Tags},
    stream::Stream,
};

/// What is wrong with a key, a certificate or a TLS connection, and how to mend it. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TrustError(String);

impl TrustError {
    /// The one inside an error of a [`Stream`]. Unlike other failures of a connection, it will recur until someone acts.
    #[doc(hidden)]
    pub fn within(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    fn not_built(what: &str, feature: &str) -> Self {
        Self(format!(
            "the feed asks for {what}, which this program was built without; build it with the feature \"{feature}\" \
             of tickcast-trust"
        ))
    }
}

impl From<TrustError> for io::Error {
    fn from(error: TrustError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}
