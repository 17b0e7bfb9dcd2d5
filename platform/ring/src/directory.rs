//! A publisher's directory: its durable state, and the two locks that give it one publisher and one archiver.
//!
//! Only the holder of the publisher's lock writes the state, and always by a synced rename.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tickcast_wire::{Channel, Feed, Seq, Session};

use crate::state::Role;
use crate::{ArchiveEnd, RingError, RingReader, State, disk, file};

/// An archiver holds the publisher's lock for a moment, and a killed process takes a moment to drop its own.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);
/// Holds room on the disk for the next state, so that a publisher can start when the disk is full.
const RESERVE: &str = "state.reserve";
/// All that tickcast keeps in a directory.
const ENTRIES: [&str; 10] = [
    disk::PRIVATE,
    "archive",
    "groups",
    "set-aside",
    "state",
    "state.draft",
    RESERVE,
    "object-store",
    "publisher.lock",
    "archiver.lock",
];

/// The path of a directory, which need not exist yet.
#[derive(Clone, Debug)]
pub struct Directory {
    path: PathBuf,
    mapped: Vec<RingReader>,
}

/// Held until it is dropped, or its process dies.
#[derive(Debug)]
pub struct DirectoryLock {
    file: File,
}

impl DirectoryLock {
    /// Shows other processes how far the archive has got on each channel. It is only a hint, and is not synced.
    pub fn show_archived(&self, session: Session, nexts: impl Iterator<Item = Seq>) {
        let words = [session.0.into()].into_iter().chain(nexts.map(|next| next.0));
        let _ = self.file.write_all_at(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), 0);
    }

    /// Whether it has been deleted, as a rule with its directory.
    pub fn is_removed(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

impl Directory {
    /// Names a directory, without touching it.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), mapped: Vec::new() }
    }

    /// Has [`ring`](Self::ring) reuse these rings of a publisher in this process. Mapped again, they would count twice
    /// in its resident size.
    #[must_use]
    pub fn with_rings(self, mapped: Vec<RingReader>) -> Self {
        Self { mapped, ..self }
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder for the archive's files.
    pub fn archive_path(&self) -> PathBuf {
        self.path.join("archive")
    }

    /// Its state; `None` if no publisher has started on it.
    pub fn state(&self) -> Result<Option<State>, RingError> {
        let path = self.path.join("state");
        // Looked at first: an archive is begun only after the state is stored.
        let has_history = fs::read_dir(self.archive_path()).is_ok_and(|mut entries| entries.next().is_some());
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|mut file| file.read_to_end(&mut bytes).and(file.metadata())) {
            Ok(file) => State::decode(&String::from_utf8_lossy(&bytes), &path, &file).map(Some),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(RingError::io("read", &path)(error)),
            Err(_) if has_history => Err(RingError::Damaged { path }),
            Err(_) => Ok(None),
        }
    }

    /// The ring that `state` names for a channel; `None` if it is gone, as after a clean stop or a power loss.
    pub fn ring(&self, state: &State, channel: Channel) -> Result<Option<RingReader>, RingError> {
        let is_named = |ring: &RingReader| state.names(channel, ring);
        // One that is mapped can be read even if someone has deleted its file.
        if let Some(ring) = self.mapped.iter().find(|ring| is_named(ring) && state.stopped.is_none()) {
            return Ok(Some(ring.clone()));
        }
        if state.role == Role::Mirror {
            return Ok(None);
        }
        match RingReader::open(state.info.session, channel) {
            Ok(ring) => Ok(Some(ring).filter(is_named)),
            Err(error) if error.is_missing_or_damaged() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes the caller the directory's one archiver, creating the directory if need be.
    pub fn lock_archiver(&self) -> Result<DirectoryLock, RingError> {
        self.lock("archiver", LOCK_TIMEOUT)
    }

    /// Records that every channel is archived and synced up to its end mark, and removes the rings. Returns `false`,
    /// and does nothing, while a publisher holds the directory, if a ring does not end as `ends` say, or in a copy,
    /// whose rings are its original's.
    pub fn record_clean_stop(&self, ends: &[ArchiveEnd]) -> Result<bool, RingError> {
        let _lock = match self.lock("publisher", Duration::ZERO) {
            Err(RingError::Locked { .. }) => return Ok(false),
            other => other?,
        };
        let is_publishers = |it: &State| it.ring_ids.len() == ends.len() && it.role != Role::Mirror && !it.is_copy;
        let Some(mut state) = self.state()?.filter(is_publishers) else { return Ok(false) };
        for (channel, end) in Channel::all(ends.len()).zip(ends) {
            let ring = self.ring(&state, channel)?.map(|ring| ring.state());
            if !ring.is_some_and(|ring| ring.ended && ring.available.end == end.next) {
                return Ok(false);
            }
        }
        state.stopped = Some(ends.to_vec());
        self.store(&state)?;
        state.remove_rings();
        Ok(true)
    }

    /// Stores a feed's routing, if that differs from the stored one and `check` finds that no history moves.
    pub fn reroute<E: From<RingError>>(&self, feed: &Feed, check: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let _lock = self.lock_publisher()?;
        let differs =
            |it: &State| it.ring_ids.len() == feed.channels.len() && it.info.routing_digest != feed.routing_digest();
        let Some(mut state) = self.state()?.filter(differs) else { return Ok(()) };
        check()?;
        state.info.routing_digest = feed.routing_digest();
        Ok(self.store(&state)?)
    }

    /// If the feed has a key or TLS, closes the directory and its rings to users outside their group, for good.
    pub fn protect(&self, feed: &Feed) -> Result<(), RingError> {
        if !is_protected(feed) {
            return Ok(());
        }
        let mark = self.path.join(disk::PRIVATE);
        fs::create_dir_all(&self.path).map_err(RingError::io("create", &self.path))?;
        // One that is there may be another user's.
        if !mark.exists() {
            disk::creating(&mark).open(&mark).map_err(RingError::io("create", &mark))?;
        }
        // The directory itself may serve other ends too, or be another user's.
        let mut entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        if entries.all(|entry| ENTRIES.iter().any(|name| entry.file_name() == *name)) {
            let _ = disk::close(&self.path);
        }
        let rings = self.state()?.map(|state| state.ring_files()).unwrap_or_default();
        let mut paths = ENTRIES.iter().map(|name| self.path.join(name)).chain(rings);
        paths.try_for_each(|path| disk::close_all(&path).map_err(RingError::io("keep other users out of", &path)))
    }

    /// Whether it has been [protected](Self::protect).
    pub fn is_private(&self) -> bool {
        self.path.join(disk::PRIVATE).is_file()
    }

    /// Removes the rings that dead publishers and mirrors have left on this host, if no directory can resume them.
    pub fn sweep_rings(&self) {
        file::sweep(None, self.state().ok().flatten().map(|state| state.info.session), false, is_wiped);
    }

    /// Gives [`RingError::Locked`] if a publisher holds the directory.
    pub fn check_no_publisher(&self) -> Result<(), RingError> {
        self.lock_publisher().map(drop)
    }

    /// Whether a publisher holds the directory just now. Unlike the check, it neither waits nor writes.
    pub fn has_publisher(&self) -> bool {
        self.held_lock("publisher").is_some()
    }

    /// How far its archiver has got on each channel of a session, if one is running; empty until it has begun on that.
    pub fn archived(&self, session: Session) -> Option<Vec<Seq>> {
        let mut bytes = Vec::new();
        self.held_lock("archiver")?.read_to_end(&mut bytes).ok()?;
        let mut words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let is_current = words.next()? == u64::from(session.0);
        Some(words.filter(|_| is_current).map(Seq).collect())
    }

    fn held_lock(&self, role: &str) -> Option<File> {
        let file = File::open(self.path.join(format!("{role}.lock"))).ok();
        file.filter(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn lock_publisher(&self) -> Result<DirectoryLock, RingError> {
        self.lock("publisher", LOCK_TIMEOUT)
    }

    fn lock(&self, role: &'static str, timeout: Duration) -> Result<DirectoryLock, RingError> {
        fs::create_dir_all(&self.path).map_err(RingError::io("create", &self.path))?;
        let path = self.path.join(format!("{role}.lock"));
        let file = disk::creating(&path).open(&path).map_err(RingError::io("create", &path))?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(DirectoryLock { file }),
                Err(TryLockError::Error(cause)) => return Err(RingError::io("lock", &path)(cause)),
                Err(_) if began.elapsed() >= timeout => {
                    return Err(RingError::Locked { role, path: self.path.clone() });
                }
                Err(_) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    pub(crate) fn store(&self, state: &State) -> Result<(), RingError> {
        let [path, draft, reserve] = ["state", "state.draft", RESERVE].map(|name| self.path.join(name));
        let replace = || disk::replace(&path, &draft, |file| Ok(state.encode(&file.metadata()?)));
        let write = || {
            let mut spare = std::iter::once(reserve.clone()).chain(self.indexes());
            while let Err(cause) = replace() {
                let is_full = matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
                if !is_full || !spare.any(|path| fs::remove_file(path).is_ok()) {
                    return Err(cause);
                }
            }
            // The state that was replaced has left room for it.
            let _ = disk::creating(&reserve)
                .open(&reserve)
                .and_then(|mut file| io::copy(&mut io::repeat(b'\n').take(fs::metadata(&path)?.len()), &mut file));
            File::open(&self.path)?.sync_all()?;
            // The directory's own name must last too. Its parent need not be readable.
            File::open(self.path.join("..")).map_or(Ok(()), |parent| parent.sync_all().or(Ok(())))
        };
        write().map_err(RingError::io("write", &path))
    }

    /// The files of every channel's archive.
    pub fn archived_files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = |path| fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        entries(self.archive_path()).flat_map(entries)
    }

    /// Those that can be rebuilt from a segment on the disk.
    fn indexes(&self) -> impl Iterator<Item = PathBuf> {
        let is_index = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "index");
        self.archived_files().filter(is_index).filter(|path| path.with_extension("segment").exists())
    }
}

pub(crate) fn is_protected(feed: &Feed) -> bool {
    !feed.key_files.is_empty() || feed.tls_dir.is_some()
}

/// Whether the directory at `path` is known not to hold this session.
pub(crate) fn is_wiped(path: &Path, session: Session) -> bool {
    Directory::new(path).state().is_ok_and(|state| state.is_none_or(|state| state.info.session != session))
}
