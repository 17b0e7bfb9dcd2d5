//! Where a replay's frames come from: a directory or an object store, which is only read, or a server.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tickcast_ring::{Directory, FeedInfo};
use tickcast_trust::Tls;
use tickcast_wire::internal::control::{FeedStatus, Overview};
use tickcast_wire::{Channel, Feed, Notice, Seq, Timestamp};

use super::ReplayError;
use super::client::{Client, Download, Patience};
use crate::log::archive::Shelf;
use crate::log::archive::objects::{Opener, Remote, no_opener, view_of_objects};
use crate::log::store::ChannelLog;
use crate::{Cursor, Extent, Piece, StoreError, View};

const OUTAGE_PAUSE: Duration = Duration::from_millis(100);

pub(super) enum Place {
    Directory(PathBuf),
    Server(String),
}

pub(super) struct Origin {
    pub(super) info: FeedInfo,
    /// Each channel's, when it was opened.
    pub(super) extents: Vec<Extent>,
    /// The break that the next publisher will make, on each channel whose ring was lost.
    pub(super) breaks_to_come: Vec<Notice>,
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
    pub(super) fn open(
        place: &Place,
        feed: &Feed,
        patience: &Patience,
        opener: Option<&Opener>,
    ) -> Result<Self, ReplayError> {
        match place {
            Place::Directory(path) => {
                let view = match view_with(path, opener)? {
                    Some(view) => {
                        view.logs.iter().for_each(ChannelLog::warn_if_end_is_unknown);
                        view
                    }
                    None => offloaded_view(path, opener)?.ok_or_else(|| ReplayError::NoFeed { path: path.clone() })?,
                };
                let extents = view.logs.iter().map(ChannelLog::extent).collect();
                let breaks_to_come = breaks_to_come(&Directory::new(path), &view)?;
                Ok(Self { info: view.info().clone(), extents, breaks_to_come, reader: Reader::Directory(view) })
            }
            Place::Server(address) => {
                let mut client = Client::new(address, Tls::load(feed)?, patience.clone());
                let status = client.status()?;
                let info = FeedInfo::new(
                    status.session,
                    status.routing_digest,
                    status.history,
                    status.channels.iter().map(|channel| channel.multicast.clone()).collect(),
                );
                let is_whole = status.origin || status.channels.iter().all(|channel| channel.ended);
                let breaks_to_come = if is_whole { Vec::new() } else { breaks_at_server(&status, &client.overview()?) };
                let extents = status.channels.into_iter().map(|it| Extent { available: it.available, ended: it.ended });
                Ok(Self { info, extents: extents.collect(), breaks_to_come, reader: Reader::Server(client) })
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

/// A publisher that still runs has lost nothing, even if its ring cannot be seen from here.
fn breaks_to_come(directory: &Directory, view: &View) -> Result<Vec<Notice>, StoreError> {
    let Some(state) = directory.path().is_dir().then(|| directory.state()).transpose()?.flatten() else {
        return Ok(Vec::new());
    };
    let breaks = view.logs.iter().filter(|log| log.ring.is_none()).filter_map(|log| {
        let (channel, Extent { available, ended }) = (log.stream.channel, log.extent());
        let is_lost = !ended && state.unfinished_run(channel).is_some() && !directory.has_publisher();
        is_lost.then(|| Notice::Break {
            channel,
            after: available.end.previous(),
            next: Seq::first_of_era(state.era + 1),
        })
    });
    Ok(breaks.collect())
}

/// A stream with no end mark goes on in a ring. A server that is not the origin may have none, or a publisher's that has
/// been removed; then the rest of the stream is unknown. A mirror's ring has no sender.
fn breaks_at_server(status: &FeedStatus, overview: &Overview) -> Vec<Notice> {
    let has_ring = |channel| overview.rings.iter().any(|ring| ring.channel == channel);
    let is_lost = |channel| overview.sender.is_some() || !has_ring(channel);
    let open = Channel::all(status.channels.len()).zip(&status.channels).filter(|(_, it)| !it.ended);
    let breaks = open.filter(|&(channel, _)| is_lost(channel)).map(|(channel, it)| Notice::Break {
        channel,
        after: it.available.end.previous(),
        next: Seq::first_of_era(it.available.end.era() + 1),
    });
    breaks.collect()
}

fn offloaded_view(path: &Path, opener: Option<&Opener>) -> Result<Option<View>, ReplayError> {
    let (location, opener) = match (path.to_str(), opener) {
        (Some(location), Some(opener)) => (location, opener),
        (Some(location), None) if location.contains("://") => {
            return Err(StoreError::Io { action: "read", path: path.into(), cause: no_opener(location) }.into());
        }
        _ => return Ok(None),
    };
    let view = view_of_objects(location, opener)?;
    for log in view.iter().flat_map(|view| &view.logs).filter(|log| !log.extent().ended) {
        let (channel, next) = (log.stream.channel, log.extent().available.end);
        tracing::warn!("channel {channel} has no end mark in {location}: anything from number {next} on is not there");
    }
    Ok(view)
}

pub(crate) fn view_of(path: &Path) -> Result<Option<View>, StoreError> {
    view_with(path, None)
}

fn view_with(path: &Path, opener: Option<&Opener>) -> Result<Option<View>, StoreError> {
    let directory = Directory::new(path);
    let Some(state) = path.is_dir().then(|| directory.state()).transpose()?.flatten() else { return Ok(None) };
    let (link, mut logs) = (Remote::link_of(&directory, opener)?, Vec::new());
    for channel in Channel::all(state.info.multicast.len()) {
        // The ring first: if it is removed meanwhile, all of it is in the archive by then.
        let ring = directory.ring(&state, channel)?;
        let mut files = Shelf::files_in(&directory, state.info.session, channel);
        files.remote = Remote::new(link.clone());
        let shelf = Shelf::open(files, false)?;
        shelf.note_stop(&state, ring.is_some());
        logs.push(ChannelLog { stream: shelf.files.stream, ring, shelf: Some(Arc::new(shelf)) });
    }
    Ok(Some(View::of_logs(state.info, logs)))
}

impl Supply {
    /// If frames come next, they replace what `buffer` held.
    pub(super) fn fetch(&mut self, buffer: &mut Vec<u8>, patience: &Patience) -> Result<Fetched, ReplayError> {
        let (cursor, mut failed_at) = match self {
            Self::Download(download) => return download.fetch(buffer),
            Self::Cursor(cursor) => (cursor, None),
        };
        loop {
            match cursor.next_piece() {
                Ok(Some(Piece::Frame(_))) => return Ok(Fetched::Frames(cursor.take_run(buffer))),
                Ok(Some(Piece::Hole(hole))) => return Ok(Fetched::Hole(hole)),
                Ok(None) => return Ok(Fetched::Done),
                Err(error) => {
                    let has_time = failed_at.get_or_insert_with(Instant::now).elapsed() < patience.timeout;
                    if !error.is_outage() || !has_time || (patience.is_stopping)() {
                        return Err(patience.explain(error.into()));
                    }
                    std::thread::sleep(OUTAGE_PAUSE);
                }
            }
        }
    }
}

impl Patience {
    /// A read of an object store fails when it is told to stop.
    pub(super) fn explain(&self, error: ReplayError) -> ReplayError {
        let is_outage = matches!(&error, ReplayError::Store(error) if error.is_outage());
        if is_outage && (self.is_stopping)() { ReplayError::Stopped } else { error }
    }
}
