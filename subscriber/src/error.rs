//! Why a subscriber cannot start or go on. Loss is not an error: it is a notice in the stream.

use std::{io, net::SocketAddr, ops::Range};

use tickcast_host::HostError;
use tickcast_trust::TrustError;
use tickcast_wire::{Channel, FeedError, Seq, Session};

/// Why a subscriber cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Feed(#[from] FeedError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// Options that cannot work together, or one past its limit.
    #[error("{0}")]
    Options(String),
    #[error("cannot join {group} on {interface}: {cause}; check the interface, and that nothing holds the port alone")]
    Join { group: SocketAddr, interface: String, cause: io::Error },
    #[error("cannot wait for the network: {0}")]
    Poll(io::Error),
    #[error(
        "the publisher routes topics to its {theirs} channel(s) otherwise than this subscriber to its {ours}, so \
         topics could be missed in silence; give both the same feed file"
    )]
    OtherRouting { theirs: usize, ours: usize },
    #[error(
        "{wanted} is not available on channel {channel}, which {}; start within that, or from the earliest",
        holds(available)
    )]
    Unavailable { wanted: String, channel: Channel, available: Range<Seq> },
    #[error("the offsets are of session {wanted}, and the feed is now session {found}; start from the earliest")]
    OtherSession { wanted: Session, found: Session },
    #[error("{needed_for} needs a gap-fill server, and none has answered; check its address, and that it runs")]
    NoServer { needed_for: &'static str },
    #[error("gap-fill refused {what}: {why}")]
    Refused { what: String, why: String },
    #[error("the offsets were not committed, so some messages will be delivered again: {0}")]
    NotCommitted(String),
    #[error("the application fell {0} messages behind the feed; read faster, or choose another policy for slowness")]
    TooSlow(usize),
    #[error("the order books of channel {0} take over 4 GiB in a snapshot; subscribe to fewer topics")]
    SnapshotTooLarge(Channel),
    #[error("the subscriber has stopped after a failure; open a new one")]
    Stopped,
}

impl Error {
    /// A transport may know the cure itself.
    pub(crate) fn of_join(group: SocketAddr, interface: String, cause: io::Error) -> Self {
        cause.downcast().map_or_else(|cause| Self::Join { group, interface, cause }, Self::Host)
    }
}

fn holds(available: &Range<Seq>) -> String {
    if available.is_empty() {
        format!("is empty and continues at {}", available.end)
    } else {
        format!("has {} to {}", available.start, available.end.previous())
    }
}
