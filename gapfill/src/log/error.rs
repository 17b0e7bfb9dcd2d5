//! What can go wrong with a store.

use std::io;
use std::path::PathBuf;

use tickcast_ring::RingError;
use tickcast_wire::Channel;

/// Why a store cannot be opened, or cannot answer. Damage is not an error: it is a hole in the answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum StoreError {
    #[error(transparent)]
    Directory(#[from] RingError),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} has format version {found}, which is later than this program reads; upgrade tickcast", path.display())]
    Newer { path: PathBuf, found: u32 },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("there is no channel {channel}: the feed has {channels}, numbered from 0")]
    NoChannel { channel: Channel, channels: usize },
    #[error(
        "channel {channel} has more last values than a snapshot holds for those topics; ask for fewer, start from a \
         number or a time, or raise the server's --snapshot-values"
    )]
    TooManyTopics { channel: Channel },
    #[error(
        "{} has history of {topic} on channel {from}, which this feed's routing would hide by moving it to channel \
         {to}; leave its prefix where it was, or use a new directory",
        path.display()
    )]
    Rerouted { path: PathBuf, topic: String, from: Channel, to: Channel },
    #[error(
        "the directory's segments are offloaded to {location}, so give that as --object-store; if they have been \
         moved, put their new place in {}",
        path.display()
    )]
    OffloadedElsewhere { location: String, path: PathBuf },
    /// This is temporary: the same call may be made again.
    #[error("the archiver has yet to write what was asked for; ask again")]
    Busy,
}

impl StoreError {
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    /// Whether an object store failed to answer, so that a retry may succeed.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::HostUnreachable)
    }
}
