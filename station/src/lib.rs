//! A publisher together with its gap-fill server and its archive: all that the sending side of a feed needs.
//! `tickcast publish` and the benchmark both run on it.
//!
//! ```no_run
//! use tickcast_station::{Linger, Options, Station};
//! use tickcast_wire::{Decimal, Feed, Quote, Timestamp};
//!
//! let mut station = Station::open(Feed::default(), &Options::default())?;
//! let quote = Quote::new().with_bid(Decimal::new(18152, 2)?, Decimal::from(100));
//! station.publish("EQ/US/NYSE/IBM", Timestamp::now(), quote)?;
//! station.finish(Linger::UntilSettled)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod options;
mod stalls;
#[cfg(feature = "etcd")]
mod standby;
mod station;
mod waiting;

use std::{io, net::SocketAddr};

pub use options::{Linger, Options};
#[cfg(feature = "etcd")]
pub use standby::Standby;
pub use station::Station;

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
