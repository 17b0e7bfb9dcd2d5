//! The thread that keeps the last values up with the rings and, with a directory, applies retention.
//!
//! The two go together because a segment's last values must be in a checkpoint before the segment is removed.

use std::sync::Weak;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::nap::Nap;
use super::shared::Shared;
use super::{Alarm, View, lock};
use crate::StoreError;
use crate::log::archive::{expire, surplus};

/// The most that the first snapshot after a crash has to read, and after a clean stop.
const CHECKPOINT_INTERVAL_BYTES: u64 = 128 << 20;
const FINAL_CHECKPOINT_BYTES: u64 = 4 << 20;
/// Catching up pauses this often, so that no channel waits long for its turn.
const TURN: Duration = Duration::from_millis(100);

/// Starts a thread that lasts as long as the view.
pub(super) fn follow_rings(view: Weak<View>) {
    let follow = move || {
        let mut nap = Nap::up_to(Duration::from_millis(20));
        while let Some(filled) = view.upgrade().map(|view| catch_up(&view)) {
            thread::sleep(nap.after(filled.unwrap_or_default()));
        }
    };
    if let Err(cause) = thread::Builder::new().name("last-values".into()).spawn(follow) {
        tracing::error!("{}; snapshots will lack what has left the ring", StoreError::Thread(cause));
    }
}

pub(super) fn keep_until_closed(shared: &Shared) {
    // It can sleep longer than the archiver, since what it misses in the ring it finds on disk.
    let (mut nap, mut alarm) = (Nap::up_to(Duration::from_millis(250)), Alarm::default());
    loop {
        let (is_closing, mut filled) = (shared.is_closing.load(SeqCst), 0.0);
        if let Some(view) = shared.view() {
            let caught_up = catch_up(&view).map(|found| filled = found);
            let mended = tidy(&view, is_closing).map(|is_busy| filled += f64::from(u8::from(is_busy)));
            if let Err(error) = caught_up.and(mended).and(retain(shared, &view, is_closing)) {
                alarm.raise(Instant::now(), error);
            }
        }
        if is_closing {
            return;
        }
        thread::park_timeout(nap.after(filled).max(Duration::from_millis(2)));
    }
}

/// Returns the largest part of a ring that was new.
fn catch_up(view: &View) -> Result<f64, StoreError> {
    let mut filled = 0.0;
    for (log, values) in view.logs.iter().zip(&*view.values) {
        let began = Instant::now();
        let bytes = lock(values).catch_up(log, || began.elapsed() < TURN)?;
        let capacity_bytes = log.ring.as_ref().map_or(u64::MAX, |ring| ring.capacity_bytes());
        filled = f64::max(filled, if began.elapsed() < TURN { bytes as f64 / capacity_bytes as f64 } else { 1.0 });
    }
    Ok(filled)
}

/// Returns whether there is more to do.
fn tidy(view: &View, is_closing: bool) -> Result<bool, StoreError> {
    let mut is_busy = false;
    for (log, values) in view.logs.iter().zip(&*view.values) {
        let Some(shelf) = &log.shelf else { continue };
        is_busy |= shelf.mend_catalog()?;
        let interval_bytes = if is_closing { FINAL_CHECKPOINT_BYTES } else { CHECKPOINT_INTERVAL_BYTES };
        crate::log::snapshot::save_if(values, shelf, |values| values.is_worth_saving(interval_bytes))?;
    }
    Ok(is_busy)
}

fn retain(shared: &Shared, view: &View, is_closing: bool) -> Result<(), StoreError> {
    let shelves: Vec<_> = view.logs.iter().filter_map(|log| log.shelf.as_deref()).collect();
    let mut saved = Ok(());
    if shared.options.object_store.is_some() {
        shared.counters.waiting_segments.set(shelves.iter().map(|shelf| shelf.waiting().len() as u64).sum());
        let Some((due, oldest)) = surplus(&shelves, &shared.options, SystemTime::now())? else { return Ok(()) };
        // The offloader removes segments, but none that a snapshot would have to fetch again.
        for (place, shelf) in shelves.iter().enumerate() {
            if is_closing || place == due && oldest.end > shelf.files.remote.checkpointed() {
                let next = shelf.status().next;
                saved = saved.and(crate::log::snapshot::save_up_to(&view.values[place], &view.logs[place], next));
                shelf.files.remote.set_checkpointed(next);
            }
        }
        return saved;
    }
    let removed = expire(&shelves, &shared.options, SystemTime::now(), |place, earliest| {
        // If this fails the segment goes anyway, since it may be what fills the disk. Snapshots report what they lack.
        if let Err(error) = crate::log::snapshot::save_up_to(&view.values[place], &view.logs[place], earliest) {
            saved = Err(error);
        }
    })?;
    shared.counters.expired_segments.add(removed);
    saved
}
