//! A publisher's directory: its durable state, and the two locks that give it one publisher and one archiver.
//!
//! Only the holder of the publisher's lock writes the state, and always by a synced rename.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tickcast_wire::Channel;

use crate::state::Role;
use crate::{ArchiveEnd, RingError, RingReader, State, file, host};

/// An archiver holds the publisher's lock for a moment, and a killed process takes a moment to drop its own.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// The path of a directory, which need not exist yet.
#[derive(Clone, Debug)]
pub struct Directory {
    path: PathBuf,
    mapped: Vec<RingReader>,
}

/// Held until it is dropped, or its process dies.
#[derive(Debug)]
pub struct DirectoryLock {
    _file: File,
}

impl Directory {
    /// Names a directory, without touching it.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), mapped: Vec::new() }
    }

    /// Has [`ring`](Self::ring) reuse these rings of a publisher in this process. Mapped again, they would count twice
    /// in its resident size.
    #[must_use]
    #[doc(hidden)]
    pub fn with_rings(self, mapped: Vec<RingReader>) -> Self {
        Self { mapped, ..self }
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder for the archive's files.
    #[doc(hidden)]
    pub fn archive_path(&self) -> PathBuf {
        self.path.join("archive")
    }

    /// Its state; `None` if no publisher has started on it.
    #[doc(hidden)]
    pub fn state(&self) -> Result<Option<State>, RingError> {
        let path = self.path.join("state");
        // Looked at first: an archive is begun only after the state is stored.
        let has_history = fs::read_dir(self.archive_path()).is_ok_and(|mut entries| entries.next().is_some());
        match fs::read(&path) {
            Ok(bytes) => State::decode(&String::from_utf8_lossy(&bytes), &path).map(Some),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(RingError::io("read", &path)(error)),
            Err(_) if has_history => Err(RingError::Damaged { path }),
            Err(_) => Ok(None),
        }
    }

    /// The ring that `state` names for a channel; `None` if it is gone, as after a clean stop or a power loss.
    #[doc(hidden)]
    pub fn ring(&self, state: &State, channel: Channel) -> Result<Option<RingReader>, RingError> {
        let is_named = |ring: &RingReader| state.ring_ids.get(channel.index()) == Some(&ring.id());
        if let Some(ring) = self.mapped.iter().find(|ring| is_named(ring) && !ring.is_removed()) {
            return Ok(Some(ring.clone()));
        }
        if state.is_mirror() {
            return Ok(None);
        }
        match RingReader::open(state.info.session, channel) {
            Ok(ring) => Ok(Some(ring).filter(is_named)),
            Err(error) if error.is_not_found() || matches!(error, RingError::Damaged { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes the caller the directory's one archiver, creating the directory if need be.
    #[doc(hidden)]
    pub fn lock_archiver(&self) -> Result<DirectoryLock, RingError> {
        self.lock("archiver", LOCK_PATIENCE)
    }

    /// Records that every channel is archived and synced up to its end mark, and removes the rings. Returns `false`,
    /// and does nothing, while a publisher holds the directory or if a ring does not end as `ends` say.
    #[doc(hidden)]
    pub fn record_clean_stop(&self, ends: &[ArchiveEnd]) -> Result<bool, RingError> {
        let _lock = match self.lock("publisher", Duration::ZERO) {
            Err(RingError::Locked { .. }) => return Ok(false),
            other => other?,
        };
        let Some(mut state) = self.state()?.filter(|state| state.ring_ids.len() == ends.len() && !state.is_mirror())
        else {
            return Ok(false);
        };
        for (channel, end) in Channel::all(ends.len()).zip(ends) {
            let ring = self.ring(&state, channel)?.map(|ring| ring.state());
            if !ring.is_some_and(|ring| ring.ended && ring.available.end == end.next) {
                return Ok(false);
            }
        }
        state.stopped = Some(ends.to_vec());
        self.store(&state)?;
        for channel in Channel::all(ends.len()) {
            let _ = fs::remove_file(file::path_of(state.info.session, channel));
        }
        Ok(true)
    }

    /// Gives [`RingError::Locked`] if a publisher holds the directory.
    #[doc(hidden)]
    pub fn check_no_publisher(&self) -> Result<(), RingError> {
        self.lock_publisher().map(drop)
    }

    /// Whether a publisher holds the directory just now. Unlike the check, it neither waits nor writes.
    pub fn has_publisher(&self) -> bool {
        let file = File::open(self.path.join("publisher.lock"));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn lock_publisher(&self) -> Result<DirectoryLock, RingError> {
        self.lock("publisher", LOCK_PATIENCE)
    }

    fn lock(&self, role: &'static str, patience: Duration) -> Result<DirectoryLock, RingError> {
        fs::create_dir_all(&self.path).map_err(RingError::io("create", &self.path))?;
        let path = self.path.join(format!("{role}.lock"));
        let file = File::options().create(true).append(true).open(&path).map_err(RingError::io("create", &path))?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(DirectoryLock { _file: file }),
                Err(TryLockError::Error(cause)) => return Err(RingError::io("lock", &path)(cause)),
                Err(_) if began.elapsed() >= patience => {
                    return Err(RingError::Locked { role, path: self.path.clone() });
                }
                Err(_) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// Makes a directory within this one, for history that is no longer part of the feed's. It can be replayed.
    pub(crate) fn make_side(&self, state: &State) -> Result<Self, RingError> {
        let named = |number| self.path.join(format!("set-aside/{}-{number}", state.info.session));
        let side = Self::new((1_u64..).map(named).find(|path| !path.exists()).expect("numbers do not run out"));
        fs::create_dir_all(&side.path).map_err(RingError::io("create", &side.path))?;
        side.store(&State { role: Role::Mirror, run_firsts: Vec::new(), ..state.clone() }).map(|()| side)
    }

    /// Moves a session's archive out of the way, and leaves the directory with no state.
    pub(crate) fn set_aside(&self, state: &State) -> Result<PathBuf, RingError> {
        let (side, archive, path) = (self.make_side(state)?, self.archive_path(), self.path.join("state"));
        if archive.exists() {
            let moved = fs::rename(&archive, side.archive_path()).and_then(|()| File::open(&side.path)?.sync_all());
            moved.and_then(|()| File::open(&self.path)?.sync_all()).map_err(RingError::io("move", &archive))?;
        }
        fs::remove_file(&path).map_err(RingError::io("remove", &path)).map(|()| side.path)
    }

    pub(crate) fn store(&self, state: &State) -> Result<(), RingError> {
        let (path, draft) = (self.path.join("state"), self.path.join("state.draft"));
        let write = || {
            host::replace_file(&path, &draft, &state.encode())?;
            File::open(&self.path)?.sync_all()?;
            // The directory's own name must last too. Its parent need not be readable.
            File::open(self.path.join("..")).map_or(Ok(()), |parent| parent.sync_all().or(Ok(())))
        };
        write().map_err(RingError::io("write", &path))
    }
}
