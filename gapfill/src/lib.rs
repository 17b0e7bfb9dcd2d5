//! Remembers a tickcast feed and serves it: repairs, archive, snapshots and offsets.
//!
//! | To | Use |
//! |---|---|
//! | Keep a feed's rings, archive and last values | [`Store`] |
//! | Answer subscribers from a store | [`Server`] on your thread, or [`Service`] on its own |
//! | Keep and serve a copy of a feed, on another host | [`Mirror`] |
//! | Read history, from a directory or a server | [`Replay`] |
//! | Keep the archive in object storage | [`Offload`] |
//! | List, reset and delete consumer groups | [`Groups`] |
//! | See how a server is doing | [`ServerMonitor`] |

mod client;
mod groups;
mod log;
mod mirror;
mod server;

pub use client::admin::{GroupOffset, GroupReport, Groups, GroupsError, ResetTo};
pub use client::replay::{ChannelReport, Damage, DamageKind, Point, Replay, ReplayBuilder, ReplayError, Verification};
#[doc(hidden)]
pub use groups::shared as shared_groups;
pub use log::archive::objects::ObjectStore;
pub use log::store::{ArchiveOptions, Offload, Store, StoreCounters, StoreError};
pub use mirror::{Mirror, MirrorError};
pub use server::Service;
#[doc(hidden)]
pub use server::sim;
pub use server::{Demand, Limits, Need, Server, ServerCounters, ServerError, ServerMonitor, ServerStats};

#[doc(hidden)]
pub use {
    client::inspect::{InspectError, Inspector},
    log::archive::ArchiveStatus,
    log::snapshot::Snapshot,
    log::store::{ArchiveWatch, Cursor, Extent, Piece, View},
    server::ClientStats,
};
