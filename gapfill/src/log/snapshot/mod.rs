//! Snapshots: a channel's last values, as of one sequence number.
//!
//! The values are those of the log up to `next`, and are read under the same lock as they are changed, so a snapshot is
//! consistent. Every hole met on the way is reported, since any may hide a topic's last value, until retention removes
//! it. The values from before it then expire, as the oldest do when there are too many.
//!
//! A checkpoint has the values on disk, so that they outlive both the process and the segments that they came from.

mod table;

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;

use table::Table;
use tickcast_wire::internal::{Frame, FrameHeader, FrameKind};
use tickcast_wire::{Message, Seq, Via};

use super::archive::format::{Name, take_words, to_bytes};
use super::archive::{ChannelArchive, StreamId, frames_in};
use super::channel::{ChannelLog, Cursor, Piece};
use super::{StoreError, lock};

/// How many last values a channel keeps in memory: by default, and whatever is asked for.
pub(crate) const DEFAULT_LIMIT: usize = 8_000_000;
pub(crate) const LIMITS: RangeInclusive<usize> = 100..=100_000_000;
/// Past this limit the two oldest holes become one, which then covers some sequence numbers that are not missing.
const MAX_HOLES: usize = 1024;
/// How far back a snapshot reads for values that have expired. It reports what lies before as a hole.
const MAX_REREAD_MESSAGES: u64 = 50_000_000;
const FRAMES_PER_TURN: u32 = 256;

pub(crate) struct LastValues {
    /// Every last value from `floor` on, and none from before.
    table: Table,
    floor: Seq,
    limit: usize,
    pub(super) holes: VecDeque<Range<Seq>>,
    next: Seq,
    /// Retention has removed all below it from the disk. It is 0 until the checkpoint has been loaded.
    retained_from: Seq,
    /// How far the checkpoint goes, and how much has been read since.
    saved_next: Seq,
    unsaved_bytes: u64,
}

/// A watermark has no topic, so it is not a last value.
fn values_in<'a>(frame: &Frame<'a>) -> impl Iterator<Item = Message<'a>> {
    frame.messages(Via::Snapshot).filter(|message| !message.topic_bytes().is_empty())
}

impl LastValues {
    pub(crate) fn up_to(limit: usize) -> Self {
        Self {
            table: Table::default(),
            floor: Seq::FIRST,
            limit: limit.clamp(*LIMITS.start(), *LIMITS.end()),
            holes: VecDeque::new(),
            next: Seq::FIRST,
            retained_from: Seq(0),
            saved_next: Seq::FIRST,
            unsaved_bytes: 0,
        }
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.limit = limit.clamp(*LIMITS.start(), *LIMITS.end());
    }

    /// Reads what has been published since the last call, for as long as `may_go_on`. Returns how many bytes it read.
    pub(crate) fn catch_up(
        &mut self,
        log: &ChannelLog,
        mut may_go_on: impl FnMut() -> bool,
    ) -> Result<u64, StoreError> {
        if let Some(archive) = &log.archive {
            if self.retained_from == Seq(0) {
                self.load(archive)?;
            }
            self.follow_retention(archive.retained_from());
        }
        let (mut cursor, mut frames, before) = (Cursor::new(log.clone(), self.next..Seq::MAX), 0, self.unsaved_bytes);
        let floor = self.floor;
        // A checkpoint is ahead of the archive if a power loss took frames that it had seen.
        while let Some(piece) = cursor.next_piece()? {
            match piece {
                Piece::Hole(hole) => self.add_hole(hole),
                Piece::Frame(frame) => self.add_frame(&frame),
            }
            self.next = cursor.next_seq();
            frames = (frames + 1) % FRAMES_PER_TURN;
            if frames == 0 && !may_go_on() {
                break;
            }
        }
        if floor == Seq::FIRST && self.floor > floor {
            let (channel, limit) = (log.stream.channel, self.limit);
            tracing::warn!(
                "channel {channel} has more last values than --snapshot-values ({limit}) has room for, so the oldest \
                 expire; snapshots find only those that are still retained"
            );
        }
        Ok(self.unsaved_bytes - before)
    }

    fn add_frame(&mut self, frame: &Frame<'_>) {
        self.unsaved_bytes += frame.length() as u64;
        values_in(frame).for_each(|message| self.put(&message));
    }

    #[inline]
    fn put(&mut self, message: &Message<'_>) {
        while message.seq() >= self.floor && self.table.put(message, self.limit).is_err() {
            self.expire(self.table.oldest_end());
        }
    }

    #[cold]
    fn expire(&mut self, floor: Seq) {
        if floor > self.floor {
            self.table = self.table.select(|value| value.seq() >= floor);
            self.floor = floor;
        }
    }

    /// Forgets the holes that retention has removed, with the values that they may have superseded.
    ///
    /// A hole that was made by retention, before its frames were read, is reported until retention moves on.
    fn follow_retention(&mut self, retained_from: Seq) {
        if std::mem::replace(&mut self.retained_from, retained_from) != retained_from {
            let is_removed = |hole: &&Range<Seq>| **hole != (Seq::FIRST..retained_from) && hole.end <= retained_from;
            let removed = self.holes.iter().take_while(is_removed).count();
            let last = self.holes.drain(..removed).next_back();
            last.into_iter().for_each(|hole| self.expire(hole.end));
        }
    }

    /// The values that start with `prefix`, if some that expired may still be retained.
    pub(crate) fn select_if_incomplete(&self, prefix: &str) -> Option<Self> {
        (self.floor > self.retained_from.max(Seq::FIRST)).then(|| Self {
            table: self.table.select(|value| value.topic_bytes().starts_with(prefix.as_bytes())),
            holes: self.holes.clone(),
            ..*self
        })
    }

    /// Completes a selection with the values that have expired from memory, and that the log still has.
    pub(crate) fn complete_from_log(&mut self, log: &ChannelLog, prefix: &str) -> Result<(), StoreError> {
        let retained_from = self.retained_from.max(Seq::FIRST);
        let start = Seq(self.floor.0.saturating_sub(MAX_REREAD_MESSAGES)).max(retained_from);
        if start > retained_from {
            self.add_hole(retained_from..start);
        }
        let mut cursor = Cursor::new(log.clone(), start..self.floor);
        while let Some(piece) = cursor.next_piece()? {
            match piece {
                Piece::Hole(hole) => self.add_hole(hole.start..hole.end.min(self.floor)),
                Piece::Frame(frame) => values_in(&frame)
                    .filter(|value| value.topic_bytes().starts_with(prefix.as_bytes()))
                    .try_for_each(|value| self.table.put(&value, self.limit))
                    .map_err(|_| StoreError::TooManyTopics { channel: log.stream.channel })?,
            }
        }
        Ok(())
    }

    /// Shows `visit` a message of each topic that the log or a snapshot has.
    pub(crate) fn visit_every_topic(
        mut self,
        log: &ChannelLog,
        mut visit: impl FnMut(&Message<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.catch_up(log, || true)?;
        self.table.values().try_for_each(|value| visit(&value))?;
        let mut cursor = Cursor::new(log.clone(), log.extent().available.start..self.floor);
        while let Some(piece) = cursor.next_piece()? {
            if let Piece::Frame(frame) = piece {
                values_in(&frame).try_for_each(|value| visit(&value))?;
            }
        }
        Ok(())
    }

    /// Holes may come in any order, and overlap.
    fn add_hole(&mut self, mut hole: Range<Seq>) {
        let place = self.holes.partition_point(|known| known.end < hole.start);
        while let Some(known) = self.holes.get(place).filter(|known| known.start <= hole.end) {
            hole = hole.start.min(known.start)..hole.end.max(known.end);
            self.holes.remove(place);
        }
        self.holes.insert(place, hole);
        if self.holes.len() > MAX_HOLES {
            self.holes[1].start = self.holes[0].start;
            self.holes.pop_front();
        }
    }

    /// Takes up the checkpoint, unless it is missing or damaged.
    fn load(&mut self, archive: &ChannelArchive) -> Result<(), StoreError> {
        if let Some(loaded) = archive.files.load(Name::Checkpoint)?.and_then(|body| Self::decode(&body, self.limit)) {
            *self = loaded;
        }
        Ok(())
    }

    fn decode(mut body: &[u8], limit: usize) -> Option<Self> {
        let [next, holes] = take_words(&mut body)?;
        let holes = (0..holes).map(|_| take_words(&mut body).map(|[start, end]| Seq(start)..Seq(end)));
        let holes = holes.collect::<Option<_>>()?;
        let mut values = Self { holes, next: Seq(next), saved_next: Seq(next), ..Self::up_to(limit) };
        if values.holes.front().is_some_and(|hole| hole.start == Seq(0)) {
            values.floor = values.holes.pop_front()?.end;
        }
        while !body.is_empty() {
            let value = table::decode(body)?;
            values.put(&value);
            body = body.get(table::encoded_bytes(&value)..)?;
        }
        Some(values)
    }

    /// The floor is stored as a hole from 0, which is no message's sequence number.
    fn encode(&self) -> Vec<u8> {
        let floor = (self.floor > Seq::FIRST).then_some(Seq(0)..self.floor);
        let holes: Vec<_> = floor.iter().chain(&self.holes).flat_map(|hole| [hole.start.0, hole.end.0]).collect();
        let mut body = to_bytes([self.next.0, holes.len() as u64 / 2].into_iter().chain(holes));
        for value in self.table.values() {
            let at = body.len();
            body.resize(at + table::encoded_bytes(&value), 0);
            table::encode(&value, &mut body[at..]);
        }
        body
    }

    /// Whether a checkpoint would spare reading `interval_bytes`, and several times its own size.
    pub(crate) fn is_worth_saving(&self, interval_bytes: u64) -> bool {
        self.unsaved_bytes >= interval_bytes.max(4 * self.table.bytes() as u64)
    }

    pub(crate) fn snapshot(&self, stream: StreamId, history: bool, prefix: &str) -> Snapshot {
        let mut values: Vec<_> =
            self.table.values().filter(|it| it.topic_bytes().starts_with(prefix.as_bytes())).collect();
        values.sort_unstable_by_key(|value| value.seq());
        let mut frames = Vec::with_capacity(values.iter().map(|value| FrameHeader::BYTES + value.stride()).sum());
        for value in values {
            let start = frames.len();
            frames.resize(start + FrameHeader::BYTES, 0);
            frames.extend_from_slice(value.as_bytes());
            frames.resize(start + FrameHeader::BYTES + value.stride(), 0);
            let header = FrameHeader::new(FrameKind::Data, stream.session, stream.channel, value.seq());
            header.with_history(history).seal(&mut frames[start..], 1, value.send_time());
        }
        Snapshot { frames, at: 0, holes: self.holes.clone(), next: self.next }
    }
}

/// Stores a checkpoint if it is due. Snapshots do not wait while the file is written.
pub(crate) fn save_if(
    values: &Mutex<LastValues>,
    archive: &ChannelArchive,
    is_due: impl FnOnce(&LastValues) -> bool,
) -> Result<(), StoreError> {
    let mut held = lock(values);
    let Some(body) = is_due(&held).then(|| held.encode()) else { return Ok(()) };
    let next = held.next;
    held.unsaved_bytes = 0;
    drop(held);
    archive.files.store(Name::Checkpoint, &body)?;
    lock(values).saved_next = next;
    Ok(())
}

/// Makes sure that the checkpoint covers every sequence number below `end`.
pub(crate) fn save_up_to(values: &Mutex<LastValues>, log: &ChannelLog, end: Seq) -> Result<(), StoreError> {
    let Some(archive) = &log.archive else { return Ok(()) };
    while lock(values).next < end {
        let mut turns = 0..16;
        lock(values).catch_up(log, || turns.next().is_some())?;
    }
    save_if(values, archive, |values| values.saved_next < end)
}

/// Adds to the checkpoint the frames that have been put in a hole of the archive, which no store has open.
pub(crate) fn save_filled(
    archive: &ChannelArchive,
    limit: usize,
    filled: Range<Seq>,
    frames: &[u8],
) -> Result<(), StoreError> {
    let mut values = LastValues::up_to(limit);
    values.load(archive)?;
    let next = values.next;
    frames_in(frames).filter(|frame| frame.first() < next).for_each(|frame| values.add_frame(&frame));
    let around = |hole: &Range<Seq>| [hole.start..hole.end.min(filled.start), hole.start.max(filled.end)..hole.end];
    values.holes = values.holes.iter().flat_map(around).filter(|hole| !hole.is_empty()).collect();
    archive.files.store(Name::Checkpoint, &values.encode())
}

/// Last values, each in a data frame of its own, and the holes that may hide others, in the order of their sequence
/// numbers. See [`View::snapshot`](crate::View::snapshot).
pub struct Snapshot {
    frames: Vec<u8>,
    at: usize,
    holes: VecDeque<Range<Seq>>,
    next: Seq,
}

impl Snapshot {
    /// Where the stream continues: the snapshot is of everything below this sequence number.
    pub fn next_seq(&self) -> Seq {
        self.next
    }

    /// The next value or hole. It never waits.
    pub fn next_piece(&mut self) -> Option<Piece<'_>> {
        let frame = Frame::already_checked(&self.frames[self.at..]).ok();
        match frame.filter(|frame| self.holes.front().is_none_or(|hole| frame.first() < hole.start)) {
            Some(frame) => {
                self.at += frame.length();
                Some(Piece::Frame(frame))
            }
            None => self.holes.pop_front().map(Piece::Hole),
        }
    }
}
