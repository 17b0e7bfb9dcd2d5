//! Why a station cannot start or go on.

use std::{io, net::SocketAddr};

/// Why a station cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Publisher(#[from] tickcast_publisher::Error),
    #[error(transparent)]
    Ring(#[from] tickcast_ring::RingError),
    #[error(transparent)]
    Host(#[from] tickcast_host::HostError),
    #[error(transparent)]
    Trust(#[from] tickcast_trust::TrustError),
    #[error(transparent)]
    Store(#[from] tickcast_gapfill::StoreError),
    #[error(transparent)]
    Server(#[from] tickcast_gapfill::ServerError),
    #[error(transparent)]
    Mirror(#[from] tickcast_gapfill::MirrorError),
    #[cfg(feature = "etcd")]
    #[error(transparent)]
    Etcd(#[from] tickcast_etcd::EtcdError),
    #[error("a standby mirrors a live feed, so it needs a directory and a gap-fill server of its own")]
    StandbyOptions,
    #[error(
        "gap-fill cannot listen on {address}: {cause}; name a free port at one of this host's addresses (--gapfill), or \
         leave repairs to a server that already runs (--no-gapfill)"
    )]
    Listen { address: SocketAddr, cause: io::Error },
}
