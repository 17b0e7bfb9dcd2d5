//! The handle by which a program gives a store its object store, and waits for the last upload.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::log::archive::objects::{ObjectClient, ObjectStore};
use crate::log::lock;

/// How long [`Offload::finish`] waits for a store that does nothing, and in all once it is told to hurry.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const HURRIED_TIMEOUT: Duration = Duration::from_secs(1);

/// An object store for one directory's archive. Its clones are the same offload.
///
/// ```no_run
/// # use tickcast_gapfill::{ArchiveOptions, Directory, Offload, Store};
/// # fn run(objects: std::sync::Arc<dyn tickcast_gapfill::ObjectStore>) -> Result<(), Box<dyn std::error::Error>> {
/// let (offload, mut options) = (Offload::to(objects), ArchiveOptions::default());
/// options.object_store = Some(offload.clone());
/// options.retain_bytes = Some(10 << 30);
/// let store = Store::of_directory(Directory::new("state"), options, Default::default())?;
/// assert!(store.finish(), "the archive is not whole");
/// assert!(offload.finish(|| false), "some segments are only on this host");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Offload(pub(super) Arc<OffloadState>);

pub(super) struct OffloadState {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) client: Arc<ObjectClient>,
    /// How many stores have used it. Only the thread of the latest goes on.
    pub(super) started: AtomicU64,
    /// The latest thread that [`Offload::finish`] has waited for.
    pub(super) awaited: AtomicU64,
    /// The latest thread that has ended, and whether it left nothing waiting.
    pub(super) outcome: Mutex<(u64, bool)>,
    pub(super) progress: AtomicU64,
}

impl Offload {
    /// It does not touch the store, which may be down.
    pub fn to(store: Arc<dyn ObjectStore>) -> Self {
        let (client, outcome) = (ObjectClient::to(store.clone()), Mutex::new((0, true)));
        let [started, awaited, progress] = Default::default();
        Self(Arc::new(OffloadState { store, client, started, awaited, outcome, progress }))
    }

    /// Once the [`Store`](crate::Store) has finished, waits for what is still being offloaded: until the object store
    /// fails or does nothing for ten seconds, and at most a second after `hurry` says so.
    ///
    /// Returns whether every segment that was due is offloaded. If not, it has logged a warning.
    pub fn finish(&self, hurry: impl Fn() -> bool) -> bool {
        let (state, mut moved, mut hurried_at) = (&*self.0, (0, Instant::now()), None);
        state.awaited.store(state.started.load(SeqCst), SeqCst);
        let is_done = loop {
            let ((ended, is_done), progress) = (*lock(&state.outcome), state.progress.load(SeqCst));
            if ended == state.started.load(SeqCst) {
                break is_done;
            } else if progress != moved.0 {
                moved = (progress, Instant::now());
            }
            hurried_at = hurried_at.or_else(|| hurry().then(Instant::now));
            if moved.1.elapsed() > IDLE_TIMEOUT || hurried_at.is_some_and(|at| at.elapsed() > HURRIED_TIMEOUT) {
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
