//! Protects a feed: encrypted datagrams, and TLS. `docs/guides/security.md` says what is and is not protected.
//!
//! An application only names files in its [`Feed`](tickcast_wire::Feed), and turns on the features `key` and `tls` of
//! `tickcast-subscriber` or `tickcast-station`. A build that lacks a feature refuses a feed that asks for it, and never
//! goes on unprotected. Apart from those features, [`Tls::load`] and [`TrustError`], this crate is internal.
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

#[cfg_attr(not(feature = "key"), path = "no_cipher.rs")]
mod cipher;
mod decryptor;
mod encryptor;
mod file;
mod header;
mod keys;
#[cfg_attr(not(feature = "tls"), path = "no_session.rs")]
mod session;
mod stream;
#[cfg(feature = "tls")]
mod tls_errors;

use std::io;

pub use decryptor::{Decryptor, Rejection};
pub use encryptor::{Encryptor, EncryptorBatch};
pub use header::{ENCRYPTION_BYTES, is_encrypted};
pub use keys::Keys;
pub use stream::{Stream, Tls};

/// What is wrong with a key, a certificate or a TLS connection, and what to do about it. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TrustError(String);

impl TrustError {
    /// The one inside an error of a [`Stream`]. Unlike other failures of a connection, it will recur until someone acts.
    pub fn within(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    fn not_built(what: &str, feature: &str) -> Self {
        Self(format!(
            "the feed asks for {what}, which this program was built without; build it with the feature \"{feature}\" \
             of tickcast-subscriber or tickcast-station"
        ))
    }
}

impl From<TrustError> for io::Error {
    fn from(error: TrustError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}
