//! Where a replay's frames come from: a directory that is only read, or a server.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tickcast_ring::{Directory, FeedInfo};
use tickcast_trust::Tls;
use tickcast_wire::{Channel, Feed, Seq, Timestamp};

use super::ReplayError;
use super::client::{Client, Download, Patience};
use crate::archive::Shelf;
use crate::store::ChannelLog;
use crate::{Cursor, Extent, Piece, StoreError, View};

pub(super) enum Place {
    Directory(PathBuf),
    Server(String),
}

pub(super) struct Origin {
    pub(super) info: FeedInfo,
    /// Each channel's, when it was opened.
    pub(super) extents: Vec<Extent>,
    reader: Reader,
}

enum Reader {
    Directory(View),
    Server(Client),
}

/// One channel's frames and holes, in order.
pub(super) enum Supply {
    Cursor(Cursor),
    Download(Download),
}

pub(super) enum Fetched {
    /// Consecutive data frames, at this place in the buffer.
    Frames(Range<usize>),
    Hole(Range<Seq>),
    Done,
}

impl Origin {
    pub(super) fn open(place: &Place, feed: &Feed, patience: &Patience) -> Result<Self, ReplayError> {
        match place {
            Place::Directory(path) => {
                let view = view_of(path)?.ok_or_else(|| ReplayError::NoFeed { path: path.clone() })?;
                view.logs.iter().for_each(ChannelLog::warn_if_end_is_unknown);
                let extents = view.logs.iter().map(ChannelLog::extent).collect();
                Ok(Self { info: view.info().clone(), extents, reader: Reader::Directory(view) })
            }
            Place::Server(address) => {
                let mut client = Client::new(address, Tls::load(feed)?, patience.clone());
                let status = client.status()?;
                let info = FeedInfo {
                    session: status.session,
                    routing_digest: status.routing_digest,
                    history: status.history,
                    multicast: status.channels.iter().map(|channel| channel.multicast.clone()).collect(),
                };
                let extents = status.channels.into_iter().map(|it| Extent { available: it.available, ended: it.ended });
                Ok(Self { info, extents: extents.collect(), reader: Reader::Server(client) })
            }
        }
    }

    /// A channel's archive, if this is a directory.
    pub(super) fn shelf(&self, channel: Channel) -> Option<&Shelf> {
        let Reader::Directory(view) = &self.reader else { return None };
        view.logs.get(channel.index())?.shelf.as_deref()
    }

    pub(super) fn locate(
        &mut self,
        channel: Channel,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Range<Seq>, ReplayError> {
        match &mut self.reader {
            Reader::Directory(view) => Ok(view.locate(channel, from, to)?),
            Reader::Server(client) => client.locate(self.info.session, channel, from, to),
        }
    }

    pub(super) fn supply(&self, channel: Channel, range: Range<Seq>) -> Result<Supply, ReplayError> {
        Ok(match &self.reader {
            Reader::Directory(view) => Supply::Cursor(view.cursor(channel, range)?),
            Reader::Server(client) => Supply::Download(Download::new(client, self.info.session, channel, range)),
        })
    }
}

pub(crate) fn view_of(path: &Path) -> Result<Option<View>, StoreError> {
    let directory = Directory::new(path);
    let Some(state) = path.is_dir().then(|| directory.state()).transpose()?.flatten() else { return Ok(None) };
    let mut logs = Vec::new();
    for channel in Channel::all(state.info.multicast.len()) {
        // The ring first: if it is removed meanwhile, all of it is in the archive by then.
        let ring = directory.ring(&state, channel)?;
        let shelf = Shelf::open(Shelf::files_in(&directory, state.info.session, channel), false)?;
        shelf.note_stop(&state, ring.is_some());
        logs.push(ChannelLog { stream: shelf.files.stream, ring, shelf: Some(Arc::new(shelf)) });
    }
    Ok(Some(View::of_logs(state.info, logs)))
}

impl Supply {
    /// If frames come next, they replace what `buffer` held.
    pub(super) fn fetch(&mut self, buffer: &mut Vec<u8>) -> Result<Fetched, ReplayError> {
        match self {
            Self::Download(download) => download.fetch(buffer),
            Self::Cursor(cursor) => Ok(match cursor.next_piece()? {
                Some(Piece::Frame(_)) => Fetched::Frames(cursor.take_run(buffer)),
                Some(Piece::Hole(hole)) => Fetched::Hole(hole),
                None => Fetched::Done,
            }),
        }
    }
}
