//! The thread that offloads segments, and removes those that retention has no room for.
//!
//! Nothing waits for it but [`Offload::finish`]. It outlives its store to copy the last segment. It then takes the
//! directory's lock only for a moment after each upload, so that a slow store keeps no successor waiting.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tickcast_ring::{Directory, RingError};
use tickcast_wire::{Channel, Seq, Session};

use super::offload::{IDLE_TIMEOUT, Offload, OffloadState};
use super::shared::StoreState;
use super::view::View;
use crate::log::archive::objects::record_location;
use crate::log::archive::upload::{Upload, Uploader, accept, evict, outdated_end, waiting};
use crate::log::archive::{ChannelArchive, surplus};
use crate::log::{Alarm, StoreError, lock, spawn};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Each failure in a row doubles the pause, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

enum Progress {
    Worked,
    Idle,
    /// Another archiver has the directory now.
    Superseded,
}

struct Offloader {
    state: Arc<OffloadState>,
    directory: Directory,
    shared: Arc<StoreState>,
    serial: u64,
    closed_at: OnceCell<Instant>,
    /// Segments that someone removed before they were copied.
    deleted: HashSet<(Session, Channel, Seq)>,
    /// End marks in the store that have been retracted, because the stream went on.
    retracted: HashSet<(Session, Channel, Seq)>,
    /// The session whose earlier objects have been closed to other users.
    made_private: Option<Session>,
}

/// Starts a store's thread. That of any earlier store with the same `offload` gives up.
pub(super) fn start(offload: &Offload, directory: Directory, shared: Arc<StoreState>) -> Result<(), StoreError> {
    let mut offloader = Offloader {
        state: offload.0.clone(),
        directory,
        shared,
        serial: offload.0.started.fetch_add(1, SeqCst) + 1,
        closed_at: OnceCell::new(),
        deleted: HashSet::new(),
        retracted: HashSet::new(),
        made_private: None,
    };
    let run = move || {
        let is_done = offloader.run();
        let (state, serial) = (offloader.state.clone(), offloader.serial);
        // Whoever waits for the outcome may then expect the rings to be unmapped.
        drop(offloader);
        let mut outcome = lock(&state.outcome);
        *outcome = (serial, is_done).max(*outcome);
    };
    spawn("archive-offload", run).map(drop)
}

impl Offloader {
    fn run(&mut self) -> bool {
        let (shared, mut alarm, mut pause) = (self.shared.clone(), Alarm::default(), POLL_INTERVAL);
        loop {
            if self.state.started.load(SeqCst) != self.serial {
                return false;
            }
            let is_last = *lock(&shared.is_closed);
            match shared.view().map_or(Ok(Progress::Idle), |view| self.step(view)) {
                Ok(Progress::Superseded) => return false,
                Ok(Progress::Worked) => {
                    if alarm.take_raised() {
                        tracing::info!("offloading to {} has resumed", self.state.store.location());
                    }
                    pause = POLL_INTERVAL;
                    continue;
                }
                Ok(Progress::Idle) if is_last => return true,
                Ok(Progress::Idle) => pause = POLL_INTERVAL,
                Err(error) => {
                    shared.counters.offload_failures.add(1);
                    let meanwhile = "the feed goes on, and segments stay on the disk, whatever the retention";
                    alarm.raise(Instant::now(), format_args!("{error}; {meanwhile}"));
                    if is_last {
                        return false;
                    }
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
            let began = Instant::now();
            while began.elapsed() < pause && !*lock(&shared.is_closed) {
                thread::sleep(POLL_INTERVAL);
            }
        }
    }

    /// A process that closes its store only to open another, as in a takeover, must not find the directory locked.
    /// Returns `false` if it has opened one.
    fn await_last_round(&self) -> bool {
        let (state, since) = (&self.state, *self.closed_at.get_or_init(Instant::now));
        let is_latest = || state.started.load(SeqCst) == self.serial;
        while is_latest() && state.awaited.load(SeqCst) < self.serial && since.elapsed() < IDLE_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
        is_latest()
    }

    /// Deals with one segment: first the one whose room is needed.
    fn step(&mut self, view: Arc<View>) -> Result<Progress, StoreError> {
        let (info, archives) = (view.info().clone(), view.archives());
        drop(view);
        let archives: Vec<_> = archives.iter().map(|archive| &**archive).collect();
        let key = |archive: &ChannelArchive, first| (info.session, archive.files.stream.channel, first);
        let surplus = surplus(&archives, self.shared.options.retention(), SystemTime::now())?
            .map(|(index, oldest)| (archives[index], oldest.first, Some(oldest.end)))
            .filter(|(archive, _, end)| *end <= Some(*lock(&archive.files.remote.checkpointed)));
        let furthest_behind = || {
            let mut due: Vec<_> = archives.iter().map(|&archive| (archive, waiting(archive))).collect();
            due.iter_mut().for_each(|(archive, due)| due.retain(|&first| !self.deleted.contains(&key(archive, first))));
            let (archive, due) = due.into_iter().max_by_key(|(_, due)| due.len())?;
            Some((archive, *due.first()?, None))
        };
        let location = self.state.store.location();
        let on_progress = &|| _ = self.state.progress.fetch_add(1, SeqCst);
        let is_private = self.directory.is_private();
        let uploader =
            Uploader { store: &*self.state.store, info: &info, archives: &archives, is_private, on_progress };
        if is_private && self.made_private.replace(info.session) != Some(info.session) {
            uploader.make_private()?;
        }
        let Some((archive, first, evict_until)) = surplus.or_else(furthest_behind) else {
            let mut ends = archives.iter().filter_map(|&archive| Some((archive, outdated_end(archive)?)));
            if let Some((archive, end)) = ends.find(|(archive, end)| !self.retracted.contains(&key(archive, end.next)))
            {
                uploader.retract_end(archive, end)?;
                self.retracted.insert(key(archive, end.next));
                return Ok(Progress::Worked);
            }
            // The location is recorded early, before the disk can fill.
            let is_closed = lock(&self.shared.is_closed);
            return if *is_closed { Ok(()) } else { record_location(&self.directory, location) }
                .map(|()| Progress::Idle);
        };
        let uploaded = uploader.upload(archive, first)?;

        let mut is_closed = lock(&self.shared.is_closed);
        if *is_closed {
            drop(is_closed);
            if !self.await_last_round() {
                return Ok(Progress::Superseded);
            }
            is_closed = lock(&self.shared.is_closed);
        }
        let _lock = match (*is_closed && self.directory.path().is_dir()).then(|| self.directory.lock_archiver()) {
            Some(Err(RingError::Locked { .. })) => return Ok(Progress::Superseded),
            locked => locked.transpose()?,
        };
        record_location(&self.directory, location)?;
        match uploaded {
            Upload::Copied(copied) if accept(archive, &copied)? => {
                self.shared.counters.offloaded_segments.add(copied.is_new.into());
                self.shared.counters.evicted_segments.add(evict_until.is_some().into());
            }
            // It has been set aside, or damaged, meanwhile.
            Upload::Copied(_) if *is_closed => return Ok(Progress::Superseded),
            Upload::Copied(_) | Upload::Growing => return Ok(Progress::Worked),
            Upload::Deleted => _ = self.deleted.insert(key(archive, first)),
        }
        evict_until.map_or(Ok(()), |end| evict(archive, first, end)).map(|()| Progress::Worked)
    }
}
