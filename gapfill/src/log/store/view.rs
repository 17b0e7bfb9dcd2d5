//! What a store has: one session's rings and archives. A view is replaced, never changed, when its rings are.

use std::ops::Range;
use std::sync::{Arc, Mutex, Once};

use tickcast_ring::{FeedInfo, RingReader};
use tickcast_wire::{Channel, Seq, Timestamp};

use super::cursor::Cursor;
use super::{keeper, locate, lock};
use crate::log::archive::Shelf;
use crate::log::archive::record::Stream;
use crate::log::snapshot::LastValues;
use crate::{ArchiveStatus, Snapshot, StoreError};

/// What can be asked for on one channel, from the ring and the archive together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The earliest number that has not been discarded, and the next to be published.
    pub available: Range<Seq>,
    /// The last thing logged is an end mark.
    pub ended: bool,
}

/// Everywhere that one channel's frames are.
#[derive(Clone)]
pub(crate) struct ChannelLog {
    pub(crate) stream: Stream,
    pub(crate) ring: Option<RingReader>,
    pub(crate) shelf: Option<Arc<Shelf>>,
}

impl ChannelLog {
    /// Warns if the channel's last messages may be missing with no other sign of it.
    pub(crate) fn warn_if_end_is_unknown(&self) {
        if self.ring.is_none() && self.shelf.as_ref().is_some_and(|shelf| !shelf.status().ended) {
            let channel = self.stream.channel;
            tracing::warn!(
                "channel {channel} had no clean stop and its ring is not on this host, so its last messages may be \
                 missing"
            );
        }
    }

    pub(crate) fn extent(&self) -> Extent {
        let archive = self.shelf.as_ref().map(|shelf| shelf.status());
        let archive = archive.map(|it| Extent { available: it.earliest..it.next, ended: it.ended });
        let ring = self.ring.as_ref().map(RingReader::state).filter(|ring| ring.available.end >= Seq::FIRST);
        match (ring.map(|it| Extent { available: it.available, ended: it.ended }), archive) {
            (Some(ring), Some(archive)) if ring.available.end >= archive.available.end => {
                Extent { available: ring.available.start.min(archive.available.start)..ring.available.end, ..ring }
            }
            (ring, archive) => archive.or(ring).unwrap_or(Extent { available: Seq::FIRST..Seq::FIRST, ended: false }),
        }
    }
}

/// One session of a feed, as a [`Store`](crate::Store) has it.
///
/// [`View::locate`], [`View::snapshot`] and [`Cursor::next_piece`] may wait for the disk or an object store. Nothing
/// else does.
pub struct View {
    pub(super) info: FeedInfo,
    pub(crate) logs: Vec<ChannelLog>,
    pub(super) values: Arc<[Mutex<LastValues>]>,
    /// Starts the thread that keeps the last values, if that is left to the first snapshot.
    pub(super) follower: Option<Once>,
}

impl View {
    /// A view of rings alone, one for each channel, with no thread: the last values are brought up to date only when
    /// a snapshot is asked for.
    pub fn of_rings(info: FeedInfo, rings: Vec<RingReader>) -> Self {
        let stream = |channel| Stream { session: info.session, channel };
        let logs = Channel::all(rings.len()).zip(rings);
        let logs = logs.map(|(channel, ring)| ChannelLog { stream: stream(channel), ring: Some(ring), shelf: None });
        let logs = logs.collect();
        Self::of_logs(info, logs)
    }

    pub(crate) fn of_logs(info: FeedInfo, logs: Vec<ChannelLog>) -> Self {
        Self { info, values: logs.iter().map(|_| Mutex::default()).collect(), logs, follower: None }
    }

    /// The feed, as its latest publisher had it.
    pub fn info(&self) -> &FeedInfo {
        &self.info
    }

    /// How many channels the feed has.
    pub fn channels(&self) -> usize {
        self.logs.len()
    }

    /// A channel's ring; `None` once it is gone, as after a clean stop or a power loss.
    #[inline]
    pub fn ring(&self, channel: Channel) -> Option<&RingReader> {
        self.logs.get(channel.index())?.ring.as_ref()
    }

    /// What the archive has of a channel at this moment; `None` if there is no archive.
    pub fn archive(&self, channel: Channel) -> Option<ArchiveStatus> {
        Some(self.logs.get(channel.index())?.shelf.as_ref()?.status())
    }

    /// What the ring and the archive have of a channel at this moment; `None` if there is no such channel.
    pub fn extent(&self, channel: Channel) -> Option<Extent> {
        self.logs.get(channel.index()).map(ChannelLog::extent)
    }

    /// Whether reading from this number may wait for an object store.
    pub(crate) fn is_offloaded(&self, channel: Channel, seq: Seq) -> bool {
        let shelf = self.logs.get(channel.index()).and_then(|log| log.shelf.as_ref());
        shelf.is_some_and(|shelf| seq < shelf.files.remote.local_from())
    }

    /// Reads the part of `range` that has been published by now, from the archive and the ring alike.
    pub fn cursor(&self, channel: Channel, range: Range<Seq>) -> Result<Cursor, StoreError> {
        Ok(Cursor::new(self.log(channel)?.clone(), range))
    }

    /// A range that holds every message whose event time lies from `from` to `to`, inclusive.
    ///
    /// It starts at the first message whose time is not before `from`; with none, it is empty at the next number. A
    /// hole that touches either end is taken in, since it may have held such messages.
    pub fn locate(&self, channel: Channel, from: Timestamp, to: Timestamp) -> Result<Range<Seq>, StoreError> {
        locate(self.log(channel)?, from, to)
    }

    /// The last message of each topic and kind, among topics that start with `prefix`, as of the latest number.
    pub fn snapshot(self: &Arc<Self>, channel: Channel, prefix: &str) -> Result<Snapshot, StoreError> {
        let log = self.log(channel)?;
        self.start_follower();
        let mut values = lock(&self.values[channel.index()]);
        values.catch_up(log, || true)?;
        let Some(mut selection) = values.select_if_incomplete(prefix) else {
            return Ok(values.snapshot(log.stream, self.info.history, prefix));
        };
        drop(values);
        selection.recall(log, prefix)?;
        Ok(selection.snapshot(log.stream, self.info.history, prefix))
    }

    /// The holes that are known among the numbers on the disk. It does not wait for last values that are in use.
    pub(crate) fn holes(&self, channel: Channel) -> Vec<Range<Seq>> {
        let Some(shelf) = &self.logs[channel.index()].shelf else { return Vec::new() };
        let folded = self.values[channel.index()].try_lock().map(|values| values.holes()).unwrap_or_default();
        let holes = folded.into_iter().chain(lock(&shelf.new_holes).clone());
        holes.map(|hole| hole.start.max(shelf.retained_from())..hole.end).filter(|hole| !hole.is_empty()).collect()
    }

    pub(super) fn start_follower(self: &Arc<Self>) {
        if let Some(follower) = &self.follower {
            follower.call_once(|| keeper::follow_rings(Arc::downgrade(self)));
        }
    }

    fn log(&self, channel: Channel) -> Result<&ChannelLog, StoreError> {
        self.logs.get(channel.index()).ok_or(StoreError::NoChannel { channel, channels: self.logs.len() })
    }
}
