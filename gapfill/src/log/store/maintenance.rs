//! The thread that keeps the last values up with the rings and, with a directory, applies retention.
//!
//! The two go together because a segment's last values must be in a checkpoint before the segment is removed.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::poll_interval::PollInterval;
use super::shared::StoreState;
use super::view::View;
use crate::log::archive::{expire, repair_catalog, surplus, upload};
use crate::log::snapshot::{save_if, save_up_to};
use crate::log::{Alarm, StoreError, lock};

/// The most that the first snapshot after a crash has to read, and after a clean stop.
const CHECKPOINT_INTERVAL_BYTES: u64 = 128 << 20;
const FINAL_CHECKPOINT_BYTES: u64 = 4 << 20;

pub(super) fn maintain_until_closed(shared: &StoreState) {
    // It can sleep longer than the archiver, since what it misses in the ring it finds on disk.
    let (mut interval, mut alarm) = (PollInterval::up_to(Duration::from_millis(250)), Alarm::default());
    loop {
        let (is_closing, mut filled) = (shared.is_closing.load(SeqCst), 0.0);
        if let Some(view) = shared.view() {
            let caught_up = view.catch_up().map(|found| filled = found);
            let stored = save_metadata(&view, is_closing).map(|is_busy| filled += f64::from(u8::from(is_busy)));
            if let Err(error) = caught_up.and(stored).and(retain(shared, &view, is_closing)) {
                alarm.raise(Instant::now(), error);
            }
        }
        if is_closing {
            return;
        }
        thread::park_timeout(interval.after(filled).max(Duration::from_millis(2)));
    }
}

/// Returns whether there is more to do.
fn save_metadata(view: &View, is_closing: bool) -> Result<bool, StoreError> {
    let mut is_busy = false;
    for (log, values) in view.logs.iter().zip(&*view.values) {
        let Some(archive) = &log.archive else { continue };
        is_busy |= repair_catalog(archive)?;
        let interval_bytes = if is_closing { FINAL_CHECKPOINT_BYTES } else { CHECKPOINT_INTERVAL_BYTES };
        save_if(values, archive, |values| values.is_worth_saving(interval_bytes))?;
    }
    Ok(is_busy)
}

fn retain(shared: &StoreState, view: &View, is_closing: bool) -> Result<(), StoreError> {
    let archives: Vec<_> = view.logs.iter().filter_map(|log| log.archive.as_deref()).collect();
    let mut saved = Ok(());
    if shared.options.object_store.is_some() {
        let waiting = archives.iter().map(|archive| upload::waiting(archive).len() as u64);
        shared.counters.waiting_segments.set(waiting.sum());
        let Some((due, oldest)) = surplus(&archives, shared.options.retention(), SystemTime::now())? else {
            return Ok(());
        };
        // The offloader removes segments, but none that a snapshot would have to fetch again.
        for (index, archive) in archives.iter().enumerate() {
            if is_closing || index == due && oldest.end > *lock(&archive.files.remote.checkpointed) {
                let next = archive.status().next;
                saved = saved.and(save_up_to(&view.values[index], &view.logs[index], next));
                *lock(&archive.files.remote.checkpointed) = next;
            }
        }
        return saved;
    }
    let removed = expire(&archives, shared.options.retention(), SystemTime::now(), |index, earliest| {
        // If this fails the segment goes anyway, since it may be what fills the disk. Snapshots report what they lack.
        if let Err(error) = save_up_to(&view.values[index], &view.logs[index], earliest) {
            saved = Err(error);
        }
    })?;
    shared.counters.expired_segments.add(removed);
    saved
}
