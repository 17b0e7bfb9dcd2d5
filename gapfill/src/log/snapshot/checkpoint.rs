//! Checkpoints: the last values on disk, so that they outlive both the process and the segments that they came from.

use std::ops::Range;
use std::sync::Mutex;

use tickcast_wire::Seq;

use super::LastValues;
use crate::log::archive::format::Name;
use crate::log::archive::{ChannelArchive, frames_in};
use crate::log::channel::ChannelLog;
use crate::log::{StoreError, lock};

/// Snapshots do not wait while the file is written.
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
