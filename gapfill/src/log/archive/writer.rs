//! Appends frames to a channel's last segment, and starts the next when that is full. It never syncs a segment.
//!
//! Readers learn of frames only once they are written whole. Whatever a failed write or a crash left beyond that
//! point is cut off before the next append.

use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tickcast_ring::ArchiveEnd;
use tickcast_wire::Seq;
use tickcast_wire::internal::{Frame, FrameKind};

use super::channel::ChannelArchive;
use super::contents::Segment;
use super::disk::{Access, File};
use super::format::{HEADER_BYTES, Name, Times, frames_in};
use super::index::Index;
use crate::log::{StoreError, lock};

/// When a segment ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RollPolicy {
    pub(crate) bytes: u64,
    pub(crate) age: Duration,
    /// A segment also ends at a hole, so that an object's name says which sequence numbers it has; and after an end
    /// mark, so that what has been offloaded does not grow.
    pub(crate) at_breaks: bool,
}

struct OpenSegment {
    file: Box<dyn File>,
    first: Seq,
    bytes: u64,
    since: Instant,
}

pub(super) struct Writer {
    pub(super) archive: Arc<ChannelArchive>,
    roll: RollPolicy,
    open: Option<OpenSegment>,
}

impl Writer {
    pub(super) fn new(archive: Arc<ChannelArchive>, roll: RollPolicy) -> Self {
        Self { archive, roll, open: None }
    }

    /// Makes the files agree with what readers have been told. Call it first, and after any error. Returns how many
    /// bytes it cut off.
    pub(super) fn recover(&mut self, now: Instant) -> Result<u64, StoreError> {
        self.open = None;
        let files = &self.archive.files;
        files.folder.make().map_err(files.folder_failed("create"))?;
        self.remove_stale_files()?;
        let contents = self.archive.contents();
        let Some((&first, Segment { index: Some(index), .. })) = contents.segments.last_key_value() else {
            return Ok(0);
        };
        let bytes = index.bytes;
        drop(contents);
        let name = Name::Segment(first);
        let Some(file) = files.open(name, Access::Write)? else { return Ok(0) };
        let length = file.length().map_err(files.failed("read", name))?;
        if length < bytes && bytes > HEADER_BYTES {
            return Ok(0);
        } else if length > bytes {
            file.cut(bytes).map_err(files.failed("cut", name))?;
        }
        if bytes == HEADER_BYTES {
            file.write(0, &files.encode(name, &[])).map_err(files.failed("write", name))?;
        }
        self.open = Some(OpenSegment { file, first, bytes, since: now });
        Ok(length.saturating_sub(bytes))
    }

    fn remove_stale_files(&self) -> Result<(), StoreError> {
        let (stale_files, files) = (self.archive.contents().stale_files.clone(), &self.archive.files);
        if stale_files.is_empty() {
            return Ok(());
        }
        // A stale index may be the only sign of how far the archive went.
        let _maintenance = lock(&self.archive.maintenance);
        self.archive.contents().catalog_is_stale = true;
        self.archive.store_catalog()?;
        stale_files.into_iter().try_for_each(|name| files.remove(name))?;
        files.folder.sync().map_err(files.folder_failed("sync"))?;
        self.archive.contents().stale_files.clear();
        Ok(())
    }

    /// Whether someone has deleted the segment that is being written, cut it, or put a copy in its place.
    pub(super) fn is_orphaned(&self) -> bool {
        let is_gone = |open: &OpenSegment| {
            let named = self.archive.files.open(Name::Segment(open.first), Access::Read);
            named.is_ok_and(|file| file.is_none_or(|file| file.length().is_ok_and(|length| length < open.bytes)))
        };
        self.open.as_ref().is_some_and(is_gone)
    }

    /// Appends checked frames that continue the stream, given the times of each. Returns whether it started a segment.
    pub(super) fn append(&mut self, mut bytes: &[u8], times: &[Times], now: Instant) -> Result<bool, StoreError> {
        let (mut rolled, mut times) = (false, times.iter());
        while let Ok(frame) = Frame::already_checked(bytes) {
            let follows_on = !self.roll.at_breaks || {
                let contents = self.archive.contents();
                frame.first() == contents.next && !contents.ended
            };
            // A segment that holds only marks is continued, since the next would have the same name.
            let has_room = |open: &OpenSegment| {
                follows_on && open.bytes < self.roll.bytes && now.duration_since(open.since) < self.roll.age
                    || open.first == frame.first()
            };
            let mut open = match self.open.take().filter(has_room) {
                Some(open) => open,
                None => self.start_segment(frame.first(), now).inspect(|_| rolled = true)?,
            };
            let (room, mut length) = (self.roll.bytes.saturating_sub(open.bytes).max(1), 0);
            let mut next = Some(frame.first());
            for frame in frames_in(bytes) {
                if self.roll.at_breaks && next != Some(frame.first()) {
                    break;
                }
                next = (frame.kind() != FrameKind::End).then_some(frame.end());
                length += frame.length();
                if length as u64 >= room {
                    break;
                }
            }
            let (run, rest) = bytes.split_at(length);
            open.file.write(open.bytes, run).map_err(self.archive.files.failed("write", Name::Segment(open.first)))?;
            self.show(&open, run, &mut times);
            open.bytes += length as u64;
            self.open = Some(open);
            bytes = rest;
        }
        Ok(rolled)
    }

    fn show(&self, open: &OpenSegment, run: &[u8], times: &mut slice::Iter<'_, Times>) {
        self.archive.change(|contents| {
            let segment = contents.segments.get_mut(&open.first);
            let index = segment.and_then(|it| it.index.as_mut()).expect("the last segment is never sealed or expired");
            frames_in(run).zip(times).for_each(|(frame, times)| index.add(index.bytes, &frame, *times));
            (contents.next, contents.ended) = (index.next, index.ended);
        });
    }

    fn start_segment(&self, first: Seq, now: Instant) -> Result<OpenSegment, StoreError> {
        let (files, name) = (&self.archive.files, Name::Segment(first));
        let file = files.folder.open(&name.text(), Access::Create).map_err(files.failed("create", name))?;
        let segment = Segment { index: Some(Index::new(first)), is_suspect: false, ..Segment::unknown() };
        // It counts even if the disk has no room for its header, so that retention can remove the one before it.
        self.archive.change(|contents| {
            contents.segments.insert(first, segment);
            (contents.next, contents.ended) = (first, false);
        });
        file.write(0, &files.encode(name, &[])).map_err(files.failed("write", name))?;
        Ok(OpenSegment { file, first, bytes: HEADER_BYTES, since: now })
    }

    /// Where the archive ends, if that is with an end mark. The path is relative to the directory.
    pub(super) fn end(&self) -> Option<ArchiveEnd> {
        let (open, contents) = (self.open.as_ref()?, self.archive.contents());
        let path = self.archive.files.path(Name::Segment(open.first));
        let file = path.iter().skip(path.iter().count().saturating_sub(3)).collect();
        contents.ended.then_some(ArchiveEnd { next: contents.next, file, bytes: open.bytes })
    }
}
