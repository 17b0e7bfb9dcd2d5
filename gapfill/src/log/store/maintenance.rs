//! The thread that keeps the last values and the books up with the log, and applies retention.
//!
//! The two go together because what a segment did to them must be in a checkpoint before the segment is removed.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tickcast_wire::Seq;

use super::poll_interval::PollInterval;
use super::shared::StoreState;
use super::view::View;
use crate::log::archive::{ChannelArchive, expiries, repair_catalog, surplus, upload};
use crate::log::snapshot::remove_outdated;
use crate::log::{Alarm, StoreError, lock};

/// After rebuilding a checkpoint, retention may wait this many times as long as that took.
const REST_PER_REBUILD: u32 = 10;

struct Maintenance<'a> {
    shared: &'a StoreState,
    is_closing: bool,
    rest_until: Instant,
    /// Where each channel's disk began when its outdated checkpoints were last removed.
    tidied: Vec<Seq>,
}

pub(super) fn maintain_until_closed(shared: &StoreState) {
    // It can sleep longer than the archiver, since what it misses in the ring it finds on disk.
    let (mut interval, mut alarm) = (PollInterval::up_to(Duration::from_millis(250)), Alarm::default());
    let mut maintenance = Maintenance { shared, is_closing: false, rest_until: Instant::now(), tidied: Vec::new() };
    while !maintenance.is_closing {
        maintenance.is_closing = shared.is_closing.load(SeqCst);
        let mut filled = 0.0;
        if let Some(view) = shared.view() {
            let caught_up = view.catch_up().map(|found| filled = found);
            let stored = maintenance.save_metadata(&view).map(|is_busy| filled += f64::from(u8::from(is_busy)));
            if let Err(error) = caught_up.and(stored).and(maintenance.retain(&view)) {
                alarm.raise(Instant::now(), error);
            }
        }
        if !maintenance.is_closing {
            thread::park_timeout(interval.after(filled).max(Duration::from_millis(2)));
        }
    }
}

impl Maintenance<'_> {
    /// Returns whether there is more to do.
    fn save_metadata(&self, view: &View) -> Result<bool, StoreError> {
        let mut is_busy = false;
        for (index, log) in view.logs.iter().enumerate() {
            let Some(archive) = &log.archive else { continue };
            is_busy |= repair_catalog(archive)?;
            if self.is_closing {
                view.keeper(index).save_at_stop()?;
            }
        }
        Ok(is_busy)
    }

    fn retain(&mut self, view: &View) -> Result<(), StoreError> {
        let archives: Vec<_> = view.logs.iter().filter_map(|log| log.archive.as_deref()).collect();
        let retained = match self.shared.options.object_store {
            Some(_) => self.prepare_eviction(view, &archives),
            None => self.expire(view, &archives),
        };
        self.tidied.resize(archives.len(), Seq(0));
        for (archive, tidied) in archives.iter().zip(&mut self.tidied) {
            let retained_from = archive.retained_from();
            if *tidied != retained_from {
                remove_outdated(archive)?;
                *tidied = retained_from;
            }
        }
        retained
    }

    /// The offloader removes segments, but none that a restart would have to fetch again.
    fn prepare_eviction(&self, view: &View, archives: &[&ChannelArchive]) -> Result<(), StoreError> {
        let waiting = archives.iter().map(|archive| upload::waiting(archive).len() as u64);
        self.shared.counters.waiting_segments.set(waiting.sum());
        let Some((due, oldest)) = surplus(archives, self.shared.options.retention(), SystemTime::now())? else {
            return Ok(());
        };
        let mut saved = Ok(());
        for (index, archive) in archives.iter().enumerate() {
            if self.is_closing || index == due && oldest.end > *lock(&archive.files.remote.checkpointed) {
                let next = archive.status().next;
                saved = saved.and(view.keeper(index).save_up_to(next));
                *lock(&archive.files.remote.checkpointed) = next;
            }
        }
        saved
    }

    fn expire(&mut self, view: &View, archives: &[&ChannelArchive]) -> Result<(), StoreError> {
        let (is_resting, mut saved) = (!self.is_closing && Instant::now() < self.rest_until, Ok(()));
        for (index, expiry) in
            expiries(archives, self.shared.options.retention(), SystemTime::now())?.into_iter().enumerate()
        {
            let (Some(earliest), keeper) = (expiry.end(), view.keeper(index)) else { continue };
            // Rebuilding a large state for each small segment would keep the disk busy for ever.
            if is_resting && expiry.bytes < keeper.cost_of_saving_at(earliest) {
                continue;
            }
            let began = Instant::now();
            // If this fails the segments go anyway, since they may be what fills the disk. Snapshots report what they lack.
            saved = saved.and(keeper.save_at(earliest));
            self.rest_until = self.rest_until.max(began + began.elapsed() * REST_PER_REBUILD);
            self.shared.counters.expired_segments.add(expiry.remove(archives[index])?);
        }
        saved
    }
}
