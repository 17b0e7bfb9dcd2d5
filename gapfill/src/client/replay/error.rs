//! Why a replay cannot start, or cannot go on.

use std::ops::Range;
use std::path::PathBuf;

use tickcast_trust::TrustError;
use tickcast_wire::{Channel, Seq};

use super::point::Point;
use crate::StoreError;
use crate::client::blocking::{ClientError, WaitLimit};

/// Why a replay cannot start, or cannot go on. A hole is not an error: it is a notice in the stream.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ReplayError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(
        "there is no feed in {}; name the directory that its publisher was given, where it was offloaded, or HOST:PORT",
        path.display()
    )]
    NoFeed { path: PathBuf },
    #[error("{location} holds {count} sessions; name one, as {location}/SESSION:{described}")]
    SeveralSessions { location: String, count: usize, described: String },
    #[error("cannot replay from {address}: {why}")]
    Server { address: String, why: String },
    #[error("{asked} has expired: channel {channel} has {}", describe(available))]
    Expired { asked: Point, channel: Channel, available: Range<Seq> },
    #[error("{asked} is past the end: channel {channel} has {}", describe(available))]
    Future { asked: Point, channel: Channel, available: Range<Seq> },
    #[error("the range is reversed: {from} comes after {to}")]
    Reversed { from: Point, to: Point },
    /// [`ReplayBuilder::stop_when`](super::ReplayBuilder::stop_when) said so, before the work was done.
    #[error("stopped before the end")]
    Stopped,
}

impl From<ClientError> for ReplayError {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Trust(cause) => Self::Trust(cause),
            ClientError::Stopped => Self::Stopped,
            ClientError::Refused { address, why, .. } | ClientError::Failed { address, why } => {
                Self::Server { address, why }
            }
        }
    }
}

impl ReplayError {
    /// A read of an object store fails when it is told to stop, which is then the true cause.
    pub(super) fn or_stopped(self, limit: &WaitLimit) -> Self {
        let is_outage = matches!(&self, Self::Store(error) if error.is_outage());
        if is_outage && (limit.is_stopping)() { Self::Stopped } else { self }
    }
}

fn describe(available: &Range<Seq>) -> String {
    match available {
        Range { start, end } if start < end => format!("the numbers {start} to {}", end.previous()),
        Range { end, .. } => format!("no messages, and its next number is {end}"),
    }
}
