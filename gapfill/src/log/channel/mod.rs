//! One channel's ring and archive, read as one log.

mod cursor;
mod extent;
mod time_search;

use std::sync::Arc;

pub use cursor::{Cursor, Piece};
pub use extent::Extent;
pub(crate) use extent::{ChannelExtent, Location};
use tickcast_ring::{Directory, RingReader, State};
use tickcast_wire::Channel;
pub(crate) use time_search::locate;

use super::StoreError;
use super::archive::objects::Remote;
use super::archive::{ChannelArchive, Files, StreamId};

/// Everywhere that one channel's frames are.
#[derive(Clone)]
pub(crate) struct ChannelLog {
    pub(crate) stream: StreamId,
    pub(crate) ring: Option<RingReader>,
    pub(crate) archive: Option<Arc<ChannelArchive>>,
}

impl ChannelLog {
    pub(crate) fn new(ring: Option<RingReader>, archive: Arc<ChannelArchive>) -> Self {
        Self { stream: archive.files.stream, ring, archive: Some(archive) }
    }

    /// Opens a channel of a directory only to read it, so another process may be archiving it.
    pub(crate) fn of_directory(
        directory: &Directory,
        state: &State,
        channel: Channel,
        remote: Remote,
    ) -> Result<Self, StoreError> {
        // The ring first: if it is removed meanwhile, all of it is in the archive by then.
        let ring = directory.ring(state, channel)?;
        let files = Files { remote, ..Files::in_directory(directory, state.info.session, channel) };
        let archive = ChannelArchive::open(files, false)?;
        archive.note_stop(state, ring.is_some());
        Ok(Self::new(ring, Arc::new(archive)))
    }

    /// Warns if the channel's last messages may be missing with no other sign of it.
    pub(crate) fn warn_if_end_is_unknown(&self) {
        if self.ring.is_none() && self.archive.as_ref().is_some_and(|archive| !archive.status().ended) {
            let channel = self.stream.channel;
            tracing::warn!(
                "channel {channel} had no clean stop and its ring is not on this host, so its last messages may be \
                 missing"
            );
        }
    }

    fn read_extent(&self) -> ChannelExtent {
        ChannelExtent::read(self.ring.as_ref(), || self.archive.as_ref().map(|archive| archive.status()))
    }

    pub(crate) fn extent(&self) -> Extent {
        self.read_extent().whole()
    }
}
