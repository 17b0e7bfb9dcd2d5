//! The thread that follows a directory from publisher to publisher, and copies their rings to the archive.
//!
//! An old ring is drained before the view moves to a new one. It syncs only once there is nothing left to append.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use tickcast_ring::{Directory, DirectoryLock, Position, RingReader, State};
use tickcast_wire::{Channel, Seq};

use super::poll_interval::PollInterval;
use super::shared::StoreState;
use super::view::View;
use super::{maintenance, offloader, syncer};
use crate::log::archive::{BATCH_BYTES, ChannelArchive, Copier, Files};
use crate::log::channel::ChannelLog;
use crate::log::snapshot::SnapshotState;
use crate::log::{Alarm, StoreError, lock, spawn};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long a removed ring stays in view: it tells subscribers that are slow to connect where the last run began.
const REMOVED_RING_GRACE: Duration = Duration::from_secs(3);
const SEGMENT_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A directory that is being wiped seems damaged for a moment.
const FAILURES_BEFORE_ALARM: u32 = 10;

struct ArchivedSession {
    state: State,
    copiers: Vec<Copier>,
    /// As in the view. After a clean stop the copiers have let go of them.
    rings: Vec<Option<RingReader>>,
    values: Arc<[Mutex<SnapshotState>]>,
    changed_at: Instant,
    /// Each channel's segments that had been deleted before it began.
    deleted: Vec<Vec<Seq>>,
    /// A publisher has been seen to run with a ring that cannot be found.
    lacks_ring: bool,
}

struct Archiver {
    directory: Directory,
    shared: Arc<StoreState>,
    lock: Option<DirectoryLock>,
    session: Option<ArchivedSession>,
    buffer: Vec<u8>,
    /// The other threads, of which the syncer is the first.
    helpers: Vec<JoinHandle<()>>,
    checked_at: Instant,
    failed_checks: u32,
    /// A directory has been taken away before its publisher had stopped cleanly.
    has_lost_directory: bool,
    alarm: Alarm,
}

pub(super) fn start(directory: Directory, shared: &Arc<StoreState>) -> Result<(Thread, Receiver<bool>), StoreError> {
    let mut archiver = Archiver {
        lock: Some(directory.lock_archiver()?),
        directory,
        shared: shared.clone(),
        session: None,
        buffer: vec![0; BATCH_BYTES],
        helpers: Vec::new(),
        checked_at: Instant::now(),
        failed_checks: 0,
        has_lost_directory: false,
        alarm: Alarm::default(),
    };
    match archiver.directory.state()? {
        Some(state) => {
            archiver.begin_session(state, Instant::now())?;
            shared.view().iter().flat_map(|view| &view.logs).for_each(ChannelLog::warn_if_end_is_unknown);
        }
        // So that a publisher which starts later, and is given the gate, does not lap the ring before it is noticed.
        None => Channel::all(Channel::LIMIT).for_each(|channel| shared.gate.hold(channel, Position(0))),
    }
    archiver.directory.sweep_rings();
    archiver.show_archived();
    let jobs: [(_, fn(&StoreState)); 3] = [
        ("archive-sync", syncer::sync_until_closed),
        ("archive-retain", maintenance::maintain_until_closed),
        ("archive-watch", syncer::watch_until_closed),
    ];
    for (name, job) in jobs {
        let shared = shared.clone();
        archiver.helpers.push(spawn(name, move || job(&shared))?);
    }
    if let Some(offload) = &shared.options.object_store {
        offloader::start(offload, archiver.directory.clone(), shared.clone())?;
    }
    let (sender, outcome) = mpsc::channel();
    let thread = spawn("archiver", move || {
        archiver.run();
        let _ = sender.send(archiver.finish());
        drop(archiver);
    })?;
    Ok((thread.thread().clone(), outcome))
}

impl Archiver {
    fn run(&mut self) {
        let (shared, mut interval) = (self.shared.clone(), PollInterval::up_to(POLL_INTERVAL));
        let (mut polled_at, mut filled) = (Instant::now(), 0.0);
        while !shared.is_finishing.load(SeqCst) {
            let now = Instant::now();
            if now.duration_since(polled_at) >= POLL_INTERVAL {
                polled_at = now;
                shared.appending.time(|| self.check_directory(now));
            }
            let (moved, is_behind) = shared.appending.time(|| self.copy(now));
            filled += moved;
            if !is_behind {
                thread::park_timeout(interval.after(std::mem::take(&mut filled)));
            }
        }
    }

    /// Archives a batch of each channel. Returns the largest part of a ring that this was, and whether enough is
    /// waiting to be worth another write at once.
    fn copy(&mut self, now: Instant) -> (f64, bool) {
        let (mut moved, mut is_behind, mut is_urgent) = (0.0, false, false);
        for copier in self.session.iter_mut().flat_map(|session| &mut session.copiers) {
            let capacity_bytes = copier.ring.as_ref().map_or(u64::MAX, RingReader::capacity_bytes);
            let bytes = copier.copy(&mut self.buffer, now);
            moved = f64::max(moved, bytes as f64 / capacity_bytes as f64);
            is_behind |= bytes > 0 && copier.backlog_bytes() > (BATCH_BYTES as u64).min(capacity_bytes) / 16;
            is_urgent |= std::mem::take(&mut copier.wants_sync);
        }
        if moved > 0.0 || is_urgent {
            self.ask_for_sync(is_urgent);
            self.show_archived();
        }
        (moved, is_behind)
    }

    /// For a publisher in another process, which holds a file back for the archive.
    fn show_archived(&self) {
        let Some(lock) = &self.lock else { return };
        let session = self.session.as_ref().map_or(tickcast_wire::Session(0), |session| session.state.info.session);
        let copiers = self.session.iter().flat_map(|session| &session.copiers);
        lock.show_archived(session, copiers.map(|copier| copier.archive().status().next));
    }

    fn ask_for_sync(&self, is_urgent: bool) {
        self.shared.is_sync_urgent.fetch_or(is_urgent, SeqCst);
        if (!self.shared.is_dirty.swap(true, SeqCst) || is_urgent)
            && let Some(syncer) = self.helpers.first()
        {
            syncer.thread().unpark();
        }
    }

    fn check_directory(&mut self, now: Instant) {
        match self.follow_state(now) {
            Ok(()) => self.failed_checks = 0,
            Err(_) if self.failed_checks < FAILURES_BEFORE_ALARM => self.failed_checks += 1,
            Err(error) => self.alarm.raise(now, error),
        }
    }

    fn follow_state(&mut self, now: Instant) -> Result<(), StoreError> {
        let state = self.directory.state()?;
        match (state, &mut self.session) {
            (None, None) => {}
            (None, Some(session)) => {
                // A publisher may still be running, and its ring can still repair.
                let is_over = session.rings.iter().flatten().all(|ring| ring.state().ended);
                session.check_segments(now);
                self.note_lost_directory(now);
                if is_over {
                    self.end_session();
                }
                if is_over || now.duration_since(self.checked_at) >= SEGMENT_CHECK_INTERVAL {
                    self.checked_at = now;
                    self.directory.sweep_rings();
                }
            }
            // A backup that has taken the directory's place is opened afresh.
            (Some(state), Some(session))
                if state.info.session == session.state.info.session && (session.state.is_copy || !state.is_copy) =>
            {
                if state != session.state {
                    self.change_rings(state, now)?;
                }
                self.maintain_session(now)?;
            }
            (Some(state), _) => {
                self.note_lost_directory(now);
                self.end_session();
                // Wiping the directory took the lock's file with it.
                self.lock = None;
                self.lock = Some(self.directory.lock_archiver()?);
                self.begin_session(state, now)?;
            }
        }
        Ok(())
    }

    fn note_lost_directory(&mut self, now: Instant) {
        if self.session.as_ref().is_some_and(|session| session.state.stopped.is_none()) {
            self.has_lost_directory = true;
            let path = self.directory.path().display();
            self.alarm.raise(now, format_args!("{path} has been deleted, moved or replaced, and its archive with it"));
        }
    }

    fn end_session(&mut self) {
        if self.session.take().is_some() {
            self.shared.show(None);
        }
    }

    fn begin_session(&mut self, state: State, now: Instant) -> Result<(), StoreError> {
        let (StoreState { options, gate, counters, .. }, channels) = (&*self.shared, state.info.multicast.len());
        let mut copiers = Vec::new();
        for channel in Channel::all(channels) {
            let files = Files::in_directory(&self.directory, state.info.session, channel);
            let archive = Arc::new(ChannelArchive::open(Files { remote: options.remote(), ..files }, true)?);
            copiers.push(Copier::new(archive, options.roll(channels), gate.clone(), counters.clone(), now));
        }
        copiers.iter_mut().for_each(|copier| copier.recover(now));
        let empty_state = |_| Mutex::new(SnapshotState::up_to(options.snapshot_values).kept_up(counters));
        self.session = Some(ArchivedSession {
            state: state.clone(),
            rings: vec![None; channels],
            values: copiers.iter().map(empty_state).collect(),
            changed_at: now,
            deleted: copiers.iter().map(|copier| copier.archive().deleted()).collect::<Result<_, _>>()?,
            lacks_ring: false,
            copiers,
        });
        self.change_rings(state, now).inspect_err(|_| self.session = None)
    }

    fn change_rings(&mut self, state: State, now: Instant) -> Result<(), StoreError> {
        let Some(session) = &mut self.session else { return Ok(()) };
        for (channel, copier) in Channel::all(session.copiers.len()).zip(&mut session.copiers) {
            if let Some(ring) = self.directory.ring(&state, channel)? {
                copier.check_segment(now);
                copier.drain(&mut self.buffer, now);
                copier.follow(Some(ring.clone()));
                session.rings[channel.index()] = Some(ring);
            } else if copier.ring.is_none() {
                self.shared.gate.release(channel);
            }
            copier.archive().note_stop(&state, copier.ring.is_some());
        }
        session.state = state;
        session.changed_at = now;
        session.lacks_ring = false;
        self.shared.show(Some(session.view()));
        self.ask_for_sync(true);
        Ok(())
    }

    /// Call it just after reading the state, so that nothing is created in a directory that has been wiped.
    fn maintain_session(&mut self, now: Instant) -> Result<(), StoreError> {
        let Some(session) = &mut self.session else { return Ok(()) };
        if now.duration_since(self.checked_at) >= SEGMENT_CHECK_INTERVAL {
            self.checked_at = now;
            session.check_segments(now);
            if !session.has_every_ring() && self.directory.has_publisher() {
                session.lacks_ring = true;
                let path = self.directory.path().display();
                let cure = "if it has been deleted, start the publisher again; else give both one TICKCAST_RING_DIR";
                self.alarm.raise(now, format_args!("nothing is archived: a ring of {path} is not to be found; {cure}"));
            }
        }
        session.copiers.iter_mut().for_each(|copier| copier.recover(now));
        let is_over = session.state.stopped.is_some() && now.duration_since(session.changed_at) >= REMOVED_RING_GRACE;
        if is_over && session.rings.iter().any(Option::is_some) && session.copiers.iter().all(|it| it.ring.is_none()) {
            session.rings.fill(None);
            self.shared.show(Some(session.view()));
        }
        session.record_stop(&self.directory)
    }

    /// Returns whether the archive is whole.
    fn finish(&mut self) -> bool {
        // A time late enough that any pending recovery is due.
        let now = Instant::now() + SEGMENT_CHECK_INTERVAL;
        let looked = self.follow_state(now).inspect_err(|error| tracing::error!("{error}"));
        // A disk with no room for the clean stop may still have every frame.
        let is_in_place =
            !self.has_lost_directory && (looked.is_ok() || self.session.is_some() && self.directory.state().is_ok());
        let Some(session) = &mut self.session else { return is_in_place };
        let behind = session.copiers.iter_mut().map(|it| it.drain(&mut self.buffer, now)).filter(|done| !done).count();
        if behind > 0 {
            let path = self.directory.path().display();
            tracing::error!("the end of the feed is only in its ring; repair the disk, then run gap-fill on {path}");
        }
        let is_synced = syncer::sync_all(&self.shared, &mut Alarm::default());
        if let Err(error) = session.record_stop(&self.directory) {
            tracing::error!("{error}");
        }
        let has_lost_run = !session.has_every_ring() && session.copiers.iter().any(|it| !it.archive().status().ended);
        if has_lost_run {
            tracing::error!("the last run has no end mark and its ring is gone, so the archive may lack its end");
        }
        let is_kept = is_in_place && !has_lost_run && !session.lacks_ring && session.has_kept_its_segments();
        behind == 0 && is_synced && is_kept && self.shared.counters.read().holes == 0
    }
}

impl Drop for Archiver {
    fn drop(&mut self) {
        self.session = None;
        Channel::all(Channel::LIMIT).for_each(|channel| self.shared.gate.release(channel));
        self.shared.is_closing.store(true, SeqCst);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
        *lock(&self.shared.is_closed) = true;
    }
}

impl ArchivedSession {
    fn view(&self) -> View {
        let logs = self.copiers.iter().zip(&self.rings);
        let logs = logs.map(|(copier, ring)| ChannelLog::new(ring.clone(), copier.archive().clone()));
        View {
            info: self.state.info.clone(),
            logs: logs.collect(),
            values: self.values.clone(),
            follower: None,
            gate: Default::default(),
        }
    }

    /// After a clean stop the directory may be wiped, which loses nothing that is being archived.
    fn check_segments(&mut self, now: Instant) {
        if self.state.stopped.is_none() {
            self.copiers.iter_mut().for_each(|copier| copier.check_segment(now));
        }
    }

    fn has_every_ring(&self) -> bool {
        let mut rings = Channel::all(self.rings.len()).zip(&self.rings);
        self.state.stopped.is_some()
            || rings.all(|(channel, ring)| ring.as_ref().is_some_and(|ring| self.state.names(channel, ring)))
    }

    fn has_kept_its_segments(&self) -> bool {
        self.copiers.iter().map(Copier::archive).zip(&self.deleted).all(|(archive, before)| {
            let is_kept = archive.deleted().is_ok_and(|deleted| deleted.iter().all(|first| before.contains(first)));
            if !is_kept {
                tracing::error!("a segment has been deleted from {}", archive.files.folder.path().display());
            }
            is_kept
        })
    }

    fn record_stop(&mut self, directory: &Directory) -> Result<(), StoreError> {
        // It goes by the rings as they are mapped, since someone may have deleted their files.
        if let Some(ends) = self.copiers.iter().map(Copier::synced_end).collect::<Option<Vec<_>>>()
            && directory.clone().with_rings(self.rings.iter().flatten().cloned().collect()).record_clean_stop(&ends)?
        {
            // The segments must now keep their lengths until the next publisher starts.
            self.copiers.iter_mut().for_each(|copier| copier.follow(None));
        }
        Ok(())
    }
}
