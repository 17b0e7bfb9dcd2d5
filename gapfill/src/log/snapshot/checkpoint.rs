//! Checkpoints: the last values on disk, so that they outlive both the process and the segments that they came from.

use std::ops::Range;
use std::sync::Mutex;

use tickcast_wire::Seq;

use super::LastValues;
use super::table;
use crate::StoreError;
use crate::log::archive::record::{Name, take_words, to_bytes};
use crate::log::archive::{Shelf, frames_in};
use crate::log::store::{ChannelLog, lock};

impl LastValues {
    /// Takes up the checkpoint, unless it is missing or damaged.
    pub(super) fn load(&mut self, shelf: &Shelf) -> Result<(), StoreError> {
        if let Some(loaded) = shelf.files.load(Name::Checkpoint)?.and_then(|body| Self::decode(&body, self.limit)) {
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

    /// The floor is stored as a hole from 0, which is no message's number.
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
}

/// Snapshots do not wait while the file is written.
pub(crate) fn save_if(
    values: &Mutex<LastValues>,
    shelf: &Shelf,
    is_due: impl FnOnce(&LastValues) -> bool,
) -> Result<(), StoreError> {
    let mut held = lock(values);
    let Some(body) = is_due(&held).then(|| held.encode()) else { return Ok(()) };
    let next = held.next;
    held.unsaved_bytes = 0;
    drop(held);
    shelf.files.store(Name::Checkpoint, &body)?;
    lock(values).saved_next = next;
    Ok(())
}

/// Makes sure that the checkpoint covers every number below `end`.
pub(crate) fn save_up_to(values: &Mutex<LastValues>, log: &ChannelLog, end: Seq) -> Result<(), StoreError> {
    let Some(shelf) = &log.shelf else { return Ok(()) };
    while lock(values).next < end {
        let mut turns = 0..16;
        lock(values).catch_up(log, || turns.next().is_some())?;
    }
    save_if(values, shelf, |values| values.saved_next < end)
}

/// Has the checkpoint take in frames that have been put in a hole of the archive, which no store has open.
pub(crate) fn save_filled(shelf: &Shelf, limit: usize, filled: Range<Seq>, frames: &[u8]) -> Result<(), StoreError> {
    let mut values = LastValues::up_to(limit);
    values.load(shelf)?;
    let next = values.next;
    frames_in(frames).filter(|frame| frame.first() < next).for_each(|frame| values.add_frame(&frame));
    let around = |hole: &Range<Seq>| [hole.start..hole.end.min(filled.start), hole.start.max(filled.end)..hole.end];
    values.holes = values.holes.iter().flat_map(around).filter(|hole| !hole.is_empty()).collect();
    shelf.files.store(Name::Checkpoint, &values.encode())
}
