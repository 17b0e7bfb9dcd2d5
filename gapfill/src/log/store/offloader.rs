//! The thread that offloads segments, and removes those that retention has no room for.
//!
//! Nothing waits for it but [`Offload::finish`]. It outlives its store to copy the last segment. It then takes the
//! directory's lock only for a moment after each upload, so that a slow store keeps no successor waiting.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tickcast_ring::{Directory, RingError};
use tickcast_wire::{Channel, Seq, Session};

use super::shared::Shared;
use super::{Alarm, View, lock};
use crate::log::archive::objects::{Link, Secured, Uploader, record_location};
use crate::log::archive::{Shelf, surplus};
use crate::{ObjectStore, StoreError};

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Each failure in a row doubles the pause, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long [`Offload::finish`] waits for a store that does nothing, and in all once it is told to hurry.
const PATIENCE: Duration = Duration::from_secs(10);
const HURRIED_PATIENCE: Duration = Duration::from_secs(1);

/// An object store for one directory's archive. Its clones are the same offload.
///
/// ```no_run
/// # use tickcast_gapfill::{ArchiveOptions, Offload, Store};
/// # fn run(objects: std::sync::Arc<dyn tickcast_gapfill::ObjectStore>) -> Result<(), Box<dyn std::error::Error>> {
/// let (offload, mut options) = (Offload::to(objects), ArchiveOptions::default());
/// (options.object_store, options.retain_bytes) = (Some(offload.clone()), Some(10 << 30));
/// let store = Store::of_directory(tickcast_ring::Directory::new("state"), options, Default::default())?;
/// assert!(store.finish(), "the archive is not whole");
/// assert!(offload.finish(|| false), "some segments are only on this host");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Offload(Arc<Inner>);

struct Inner {
    store: Arc<dyn ObjectStore>,
    link: Arc<Link>,
    /// How many stores have used it. Only the thread of the latest goes on.
    started: AtomicU64,
    /// The latest thread that [`Offload::finish`] has waited for.
    awaited: AtomicU64,
    /// The latest thread that has ended, and whether it left nothing waiting.
    outcome: Mutex<(u64, bool)>,
    progress: AtomicU64,
}

impl Offload {
    /// It does not touch the store, which may be down.
    pub fn to(store: Arc<dyn ObjectStore>) -> Self {
        let (link, outcome) = (Link::to(store.clone()), Mutex::new((0, true)));
        Self(Arc::new(Inner { store, link, started: 0.into(), awaited: 0.into(), outcome, progress: 0.into() }))
    }

    /// Once the [`Store`](crate::Store) has finished, waits for what is still being offloaded: until the object store
    /// fails or does nothing for ten seconds, and at most a second after `hurry` says so.
    ///
    /// Returns whether every segment that was due is offloaded. If not, it has logged a warning.
    pub fn finish(&self, hurry: impl Fn() -> bool) -> bool {
        let (inner, mut moved, mut hurried_at) = (&*self.0, (0, Instant::now()), None);
        inner.awaited.store(inner.started.load(SeqCst), SeqCst);
        let is_done = loop {
            let ((ended, is_done), progress) = (*lock(&inner.outcome), inner.progress.load(SeqCst));
            if ended == inner.started.load(SeqCst) {
                break is_done;
            } else if progress != moved.0 {
                moved = (progress, Instant::now());
            }
            hurried_at = hurried_at.or_else(|| hurry().then(Instant::now));
            if moved.1.elapsed() > PATIENCE || hurried_at.is_some_and(|at| at.elapsed() > HURRIED_PATIENCE) {
                break false;
            }
            thread::sleep(Duration::from_millis(5));
        };
        if !is_done {
            tracing::warn!(
                "{} may lack the end of the archive, which is safe in the directory; the next publisher or gap-fill \
                 there offloads it",
                self.location()
            );
        }
        is_done
    }

    pub(super) fn location(&self) -> &str {
        self.0.store.location()
    }

    pub(super) fn link(&self) -> Arc<Link> {
        self.0.link.clone()
    }

    /// The work of a store's thread.
    pub(super) fn job(&self, directory: Directory, shared: Arc<Shared>) -> impl FnOnce() + use<> {
        let (inner, serial) = (self.0.clone(), self.0.started.fetch_add(1, SeqCst) + 1);
        move || {
            let is_done = Offloader {
                inner: &inner,
                directory,
                shared,
                serial,
                closed_at: OnceCell::new(),
                deleted: HashSet::new(),
                retracted: HashSet::new(),
                made_private: None,
            }
            .run();
            let mut outcome = lock(&inner.outcome);
            *outcome = (serial, is_done).max(*outcome);
        }
    }
}

impl fmt::Debug for Offload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Offload").field(&self.location()).finish()
    }
}

impl PartialEq for Offload {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Offload {}

enum Step {
    Worked,
    Idle,
    /// The directory has another archiver now.
    Relieved,
}

struct Offloader<'a> {
    inner: &'a Inner,
    directory: Directory,
    shared: Arc<Shared>,
    serial: u64,
    closed_at: OnceCell<Instant>,
    /// Segments that someone removed before they were copied.
    deleted: HashSet<(Session, Channel, Seq)>,
    /// End marks in the store of which it has been told that the stream went on.
    retracted: HashSet<(Session, Channel, Seq)>,
    /// The session whose earlier objects have been closed to other users.
    made_private: Option<Session>,
}

impl Offloader<'_> {
    fn run(&mut self) -> bool {
        let (shared, mut alarm, mut pause) = (self.shared.clone(), Alarm::default(), LOOK_INTERVAL);
        loop {
            if self.inner.started.load(SeqCst) != self.serial {
                return false;
            }
            let is_last = *lock(&shared.is_closed);
            let stepped = shared.view().map_or(Ok(Step::Idle), |view| self.step(view));
            match stepped {
                Ok(Step::Relieved) => return false,
                Ok(Step::Worked) => {
                    if alarm.take_raised() {
                        tracing::info!("offloading to {} has resumed", self.inner.store.location());
                    }
                    pause = LOOK_INTERVAL;
                    continue;
                }
                Ok(Step::Idle) if is_last => return true,
                Ok(Step::Idle) => pause = LOOK_INTERVAL,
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
                thread::sleep(LOOK_INTERVAL);
            }
        }
    }

    /// A process that closes its store only to open another, as in a takeover, must not find the directory locked.
    /// Returns `false` if it has opened one.
    fn await_last_round(&self) -> bool {
        let (inner, since) = (self.inner, *self.closed_at.get_or_init(Instant::now));
        let is_latest = || inner.started.load(SeqCst) == self.serial;
        while is_latest() && inner.awaited.load(SeqCst) < self.serial && since.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(5));
        }
        is_latest()
    }

    /// Deals with one segment: first the one whose room is needed.
    fn step(&mut self, view: Arc<View>) -> Result<Step, StoreError> {
        // Not the view itself, which would keep its rings mapped for as long as the store hangs.
        let (info, shelves): (_, Vec<_>) =
            (view.info().clone(), view.logs.iter().filter_map(|log| log.shelf.clone()).collect());
        drop(view);
        let (shelves, counters) = (shelves.iter().map(|shelf| &**shelf).collect::<Vec<_>>(), &self.shared.counters);
        let key = |shelf: &Shelf, first| (info.session, shelf.files.stream.channel, first);
        let surplus = surplus(&shelves, &self.shared.options, SystemTime::now())?
            .map(|(place, oldest)| (shelves[place], oldest.first, Some(oldest.end)))
            .filter(|(shelf, _, end)| *end <= Some(shelf.files.remote.checkpointed()));
        let furthest_behind = || {
            let mut due: Vec<_> = shelves.iter().map(|&shelf| (shelf, shelf.waiting())).collect();
            due.iter_mut().for_each(|(shelf, due)| due.retain(|&first| !self.deleted.contains(&key(shelf, first))));
            let (shelf, due) = due.into_iter().max_by_key(|(_, due)| due.len())?;
            Some((shelf, *due.first()?, None))
        };
        let location = self.inner.store.location();
        let on_progress = &|| _ = self.inner.progress.fetch_add(1, SeqCst);
        let is_private = self.directory.is_private();
        let uploader = Uploader { store: &*self.inner.store, info: &info, shelves: &shelves, is_private, on_progress };
        if is_private && self.made_private.replace(info.session) != Some(info.session) {
            uploader.make_private()?;
        }
        let Some((shelf, first, evict_until)) = surplus.or_else(furthest_behind) else {
            let mut ends = shelves.iter().filter_map(|&shelf| Some((shelf, shelf.outdated_end()?)));
            if let Some((shelf, end)) = ends.find(|(shelf, end)| !self.retracted.contains(&key(shelf, end.next))) {
                uploader.retract_end(shelf, end)?;
                self.retracted.insert(key(shelf, end.next));
                return Ok(Step::Worked);
            }
            // Early, so that it is there before the disk can fill.
            let is_closed = lock(&self.shared.is_closed);
            return if *is_closed { Ok(()) } else { record_location(&self.directory, location) }.map(|()| Step::Idle);
        };
        let secured = uploader.secure(shelf, first)?;

        let mut is_closed = lock(&self.shared.is_closed);
        if *is_closed {
            drop(is_closed);
            if !self.await_last_round() {
                return Ok(Step::Relieved);
            }
            is_closed = lock(&self.shared.is_closed);
        }
        let _lock = match (*is_closed && self.directory.path().is_dir()).then(|| self.directory.lock_archiver()) {
            Some(Err(RingError::Locked { .. })) => return Ok(Step::Relieved),
            locked => locked.transpose()?,
        };
        record_location(&self.directory, location)?;
        match secured {
            Secured::Copied(copied) if shelf.accept(&copied)? => {
                counters.offloaded_segments.add(copied.is_new.into());
                counters.evicted_segments.add(evict_until.is_some().into());
            }
            // It has been set aside, or damaged, meanwhile.
            Secured::Copied(_) if *is_closed => return Ok(Step::Relieved),
            Secured::Copied(_) | Secured::Growing => return Ok(Step::Worked),
            Secured::Deleted => _ = self.deleted.insert(key(shelf, first)),
        }
        evict_until.map_or(Ok(()), |end| shelf.evict(first, end)).map(|()| Step::Worked)
    }
}
