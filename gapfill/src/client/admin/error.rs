//! Why an operator's request about groups has failed.

use std::net::SocketAddr;
use std::path::PathBuf;

use tickcast_host::HostError;
use tickcast_trust::TrustError;

use crate::StoreError;

/// Why groups cannot be listed or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum GroupsError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("cannot reach gap-fill at {address}: {why}")]
    Unreachable { address: SocketAddr, why: String },
    #[error("there is no feed in {}; name the directory that its publisher was given", path.display())]
    NoFeed { path: PathBuf },
    #[error("a gap-fill server is using {}; name that server instead of the directory, or stop it", path.display())]
    InUse { path: PathBuf },
    /// The text gives the cause and the cure.
    #[error("{0}")]
    Refused(String),
}
