//! Why a mirror cannot start, or cannot go on.

use tickcast_host::HostError;
use tickcast_ring::RingError;

use crate::{ServerError, StoreError};

/// Why a mirror cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum MirrorError {
    #[error(transparent)]
    Directory(#[from] RingError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error(transparent)]
    Subscriber(#[from] tickcast_subscriber::Error),
    #[error("a mirror needs a server to repair from, and the feed names only the mirror's own; name the publisher's")]
    NoOrigin,
    #[error("cannot archive what the last publisher left in its ring; repair the disk, and start again")]
    Unarchived,
}
