//! The threads that may block. Each kind of work has its own, so that a long scan or a stalled sync holds up only
//! its own kind. Their queues are bounded by the core's permits.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use mio::Waker;
use tickcast_wire::Channel;

use super::fetch::{Fetcher, MAX_PARKED_AGE};
use super::task::{Fetch, Outcome, Query, SnapshotQuery, Task};
use crate::groups::shared::{GroupStore, StoreWorker};
use crate::groups::{OffsetFolder, Stored};
use crate::log::{LogState, lock};
use crate::{Store, View};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pool {
    Repair,
    Replay,
    Objects,
    Scan,
    Past,
    Offsets,
}

/// In the order of `Pool`, with the name and the number of its threads.
const POOLS: [(Pool, &str, usize); 6] = [
    (Pool::Repair, "gapfill-repair", 1),
    (Pool::Replay, "gapfill-replay", 2),
    (Pool::Objects, "gapfill-objects", 4),
    (Pool::Scan, "gapfill-scan", 2),
    (Pool::Past, "gapfill-past", 1),
    (Pool::Offsets, "gapfill-offsets", 1),
];
/// How long stopping waits for a save that is under way.
const LAST_SAVE: Duration = Duration::from_millis(500);
/// How long a status waits for the store to notice a new publisher. It looks every 20 ms.
const VIEW_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Workers {
    context: Arc<WorkerContext>,
    pools: Vec<Sender<Task>>,
    pub(super) outcomes: Receiver<Outcome>,
    /// Nothing is sent on it. It is cut when the thread that saves offsets has ended.
    saver_alive: Receiver<()>,
}

struct WorkerContext {
    /// Weak, so that dropping the server finishes the store there and then.
    store: Weak<Store>,
    folder: Option<OffsetFolder>,
    /// It takes the folder's place, if groups are shared with other servers.
    store_worker: Mutex<Option<StoreWorker>>,
    fetcher: Fetcher,
    done: Sender<Outcome>,
    /// Of the thread that takes the outcomes.
    waker: Mutex<Arc<Waker>>,
    no_directory: Once,
}

impl Workers {
    pub(super) fn start(store: &Arc<Store>, folder: Option<OffsetFolder>, waker: Arc<Waker>) -> io::Result<Self> {
        let ((done, outcomes), (alive, saver_alive)) = (mpsc::channel(), mpsc::channel());
        let (store, store_worker, fetcher) = (Arc::downgrade(store), Mutex::default(), Fetcher::default());
        let waker = Mutex::new(waker);
        let context = WorkerContext { store, folder, store_worker, fetcher, done, waker, no_directory: Once::new() };
        let context = Arc::new(context);
        let mut pools = Vec::new();
        for (pool, name, threads) in POOLS {
            let (sender, tasks) = mpsc::channel();
            let tasks = Arc::new(Mutex::new(tasks));
            pools.push(sender);
            for _ in 0..threads {
                let (context, tasks) = (context.clone(), tasks.clone());
                let alive = (pool == Pool::Offsets).then(|| alive.clone());
                tickcast_host::spawn_background(name, move || {
                    context.work(pool, &tasks);
                    if let Some(_alive) = alive {
                        // The claims are released now, so that no other server has to wait for the claims to run out.
                        lock(&context.store_worker).take();
                    }
                })?;
            }
        }
        Ok(Self { context, pools, outcomes, saver_alive })
    }

    pub(super) fn share_groups(&self, store: Box<dyn GroupStore>) -> Result<(), String> {
        self.context.folder.iter().try_for_each(OffsetFolder::mark_shared)?;
        *lock(&self.context.store_worker) = Some(StoreWorker::new(store, self.context.folder.clone()));
        Ok(())
    }

    /// Another thread takes the outcomes from here on.
    pub(super) fn wake_instead(&self, waker: Arc<Waker>) {
        *lock(&self.context.waker) = waker;
    }

    pub(super) fn give(&self, task: Task) {
        let is_offloaded = |channel, seq| {
            self.context.store.upgrade().and_then(|it| it.view()).is_some_and(|view| view.is_offloaded(channel, seq))
        };
        let pool = match &task {
            Task::Fetch(Fetch { channel, query, .. }) => match query {
                Query::Read { range, .. } if is_offloaded(*channel, range.start) => Pool::Objects,
                Query::Read { is_repair: true, .. } | Query::Status => Pool::Repair,
                Query::Read { .. } | Query::SnapshotPiece { .. } => Pool::Replay,
                Query::Snapshot(SnapshotQuery { past: Some(_), .. }) => Pool::Past,
                Query::Locate { .. } | Query::Snapshot(_) => Pool::Scan,
            },
            Task::Save(_) | Task::Load | Task::StoreRequest(_) => Pool::Offsets,
        };
        let _ = self.pools[pool as usize].send(task);
    }

    /// A thread that is reading ends when its read does, and is not waited for.
    pub(super) fn stop(self) {
        drop((self.pools, self.outcomes));
        let _ = self.saver_alive.recv_timeout(LAST_SAVE);
    }
}

impl WorkerContext {
    fn work(&self, pool: Pool, tasks: &Mutex<Receiver<Task>>) {
        while let Ok(next) = tasks.lock().map(|tasks| tasks.recv_timeout(MAX_PARKED_AGE)) {
            self.fetcher.drop_old_cursors();
            if pool == Pool::Scan {
                self.fetcher.snapshots.free_unused();
            }
            match next.map(|task| self.done.send(self.perform(task)).is_ok()) {
                Ok(true) => drop(lock(&self.waker).wake()),
                Err(RecvTimeoutError::Timeout) => {}
                Ok(false) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn perform(&self, task: Task) -> Outcome {
        match task {
            Task::Fetch(fetch) => {
                let look = if matches!(fetch.query, Query::Status) { current_view } else { Store::view };
                let view = self.store.upgrade().and_then(|store| look(&store));
                self.fetcher.perform(view.as_ref(), fetch)
            }
            Task::Load => {
                let folder = self.folder.as_ref().filter(|_| lock(&self.store_worker).is_none());
                Outcome::Loaded(folder.map_or_else(|| Ok(Stored::new()), OffsetFolder::load))
            }
            Task::Save(batch) => Outcome::Saved(match (&mut *lock(&self.store_worker), &self.folder) {
                (Some(worker), _) => worker.save(&batch),
                (None, Some(folder)) => folder.save(&batch),
                (None, None) => {
                    let why = "gap-fill has no directory, so groups' offsets will be lost when it stops";
                    self.no_directory.call_once(|| tracing::warn!("{why}"));
                    Ok(())
                }
            }),
            Task::StoreRequest(request) => Outcome::StoreResponse(
                lock(&self.store_worker).as_mut().expect("only shared groups have a store").run(request),
            ),
        }
    }
}

/// The view, once it has caught up with a publisher that has already started. If it does not, there is none to give.
fn current_view(store: &Store) -> Option<Arc<View>> {
    let has_live_ring = || {
        let directory = store.directory()?;
        let state = directory.state().ok()??;
        directory.ring(&state, Channel(0)).ok()?.filter(|ring| !ring.state().ended)
    };
    let began = Instant::now();
    loop {
        let view = store.view();
        let is_followed = LogState::of(view.as_ref()).ring(Channel(0)).is_some_and(|ring| !ring.is_removed());
        if is_followed || has_live_ring().is_none() {
            return view;
        } else if began.elapsed() > VIEW_TIMEOUT {
            return None;
        }
        thread::sleep(Duration::from_millis(2));
    }
}
