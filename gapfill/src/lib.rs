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

mod archive;
mod groups;
mod inspector;
mod mirror;
mod replay;
mod server;
mod service;
mod snapshot;
mod store;

pub use archive::objects::ObjectStore;
#[doc(hidden)]
pub use groups::shared as shared_groups;
pub use groups::{GroupOffset, GroupReport, Groups, GroupsError, ResetTo};
pub use mirror::{Mirror, MirrorError};
pub use replay::{ChannelReport, Damage, DamageKind, Point, Replay, ReplayBuilder, ReplayError, Verification};
#[doc(hidden)]
pub use server::sim;
pub use server::{Demand, Limits, Need, Server, ServerCounters, ServerError, ServerMonitor, ServerStats};
pub use service::Service;
pub use store::{ArchiveOptions, Offload, Store, StoreCounters, StoreError};

#[doc(hidden)]
pub use {
    archive::ArchiveStatus,
    inspector::{InspectError, Inspector},
    server::ClientStats,
    snapshot::Snapshot,
    store::{ArchiveWatch, Cursor, Extent, Piece, View},
};
