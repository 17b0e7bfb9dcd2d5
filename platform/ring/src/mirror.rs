//! A mirror's claim on a directory. It holds the publisher's lock, so nobody else writes there.
//!
//! Its rings are in shared memory for the host's subscribers, but are never resumed: what a crash takes from them can be
//! fetched again. Its state is stored before anything of a session or an era is logged.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tickcast_host::random;
use tickcast_wire::{Channel, Feed, Seq, Session};

use crate::state::Role;
use crate::{Directory, DirectoryLock, FeedInfo, RingError, RingWriter, State, disk, file};

/// Shared among the channels. The archive is close behind, so it need not be as large as a publisher's.
const RING_BYTES: u64 = 32 << 20;
const MIN_CHANNEL_BYTES: u64 = 2 << 20;
/// Where shared memory is short, a ring may be this small.
const SMALLEST_SHARED_BYTES: u64 = 256 << 10;

/// A directory that a mirror writes. Dropping it removes its rings.
#[derive(Debug)]
pub struct MirrorLog {
    /// The directory.
    pub directory: Directory,
    /// What is stored; `None` until it has a session.
    pub state: Option<State>,
    ring_files: Vec<PathBuf>,
    _lock: DirectoryLock,
}

impl MirrorLog {
    /// Takes the directory, and changes nothing in it. Only a standby may take one that a lone publisher has used.
    pub fn open(path: &Path, channels: usize, is_standby: bool) -> Result<Self, RingError> {
        let directory = Directory::new(path);
        let _lock = directory.lock_publisher()?;
        let (state, path) = (directory.state()?, path.into());
        match &state {
            Some(state) if state.role == Role::Publisher && !is_standby => Err(RingError::NotMirror { path }),
            Some(state) if state.info.history => Err(RingError::OtherKind { path }),
            Some(state) if state.ring_ids.len() != channels => {
                Err(RingError::OtherChannels { path, stored: state.ring_ids.len(), wanted: channels })
            }
            _ => Ok(Self { directory, state, ring_files: Vec::new(), _lock }),
        }
    }

    /// Stores the session, and removes any rings that there were, which must have been archived.
    pub fn renew(&mut self, session: Session, feed: &Feed) -> Result<(), RingError> {
        let mut state = State::new(FeedInfo::of(feed, session, false), 0, Role::Mirror);
        state.ring_ids = feed.channels.iter().map(|_| random()).collect();
        if let Some(before) = &self.state {
            state.era = before.era;
            before.remove_rings();
        }
        self.remove_rings();
        self.directory.store(&state)?;
        self.state = Some(state);
        Ok(())
    }

    /// Gives the empty rings of the state that was just [renewed](Self::renew). Serving gap-fill matters more than the
    /// host's subscribers, so if shared memory cannot be had it warns, and keeps them in its own.
    pub fn make_rings(&mut self) -> Vec<RingWriter> {
        let Some(state) = self.state.clone() else { return Vec::new() };
        let bytes = (RING_BYTES / state.ring_ids.len() as u64).max(MIN_CHANNEL_BYTES);
        self.make_shared_rings(&state, bytes).unwrap_or_else(|error| {
            self.remove_rings();
            let why = match error {
                // Its size is no option, and has already shrunk to fit.
                RingError::NoSpace { bytes, .. } => format!(
                    "{} has no room for {} KiB for each channel; free or enlarge it",
                    file::folder().display(),
                    bytes >> 10
                ),
                error => error.to_string(),
            };
            tracing::warn!("--transport shm cannot read from this mirror until it is started again: {why}");
            state.ring_ids.iter().map(|&id| RingWriter::in_memory(bytes).into_copy(id)).collect()
        })
    }

    fn make_shared_rings(&mut self, state: &State, bytes: u64) -> Result<Vec<RingWriter>, RingError> {
        let (session, channels, is_private) = (state.info.session, state.ring_ids.len(), self.directory.is_private());
        self.directory.sweep_rings();
        let bytes = bytes.min(file::default_capacity_bytes(channels)).max(SMALLEST_SHARED_BYTES);
        let make = |(channel, &id)| {
            let path = file::mirror_path_of(session, channel, id);
            self.ring_files.push(path.clone());
            let start = |memory, lock| RingWriter::over(memory, lock).into_copy(id);
            file::create(path, session, id, bytes, None, is_private, start)
        };
        Channel::all(channels).zip(&state.ring_ids).map(make).collect()
    }

    fn remove_rings(&mut self) {
        self.ring_files.drain(..).for_each(|path| drop(fs::remove_file(path)));
    }

    /// Call it before logging `seq`, so that this host is never elected to an era that it has seen.
    pub fn reserve(&mut self, seq: Seq) -> Result<(), RingError> {
        if let Some(state) = self.state.as_mut().filter(|state| seq.era() > state.era) {
            self.directory.store(&State { era: seq.era(), ..state.clone() })?;
            state.era = seq.era();
        }
        Ok(())
    }

    /// Makes an empty directory of the same session within this one, for history that is no longer part of the feed's.
    /// It can be replayed.
    pub fn make_side(&self) -> Result<Option<Directory>, RingError> {
        let Some(state) = &self.state else { return Ok(None) };
        let parent = self.directory.path().join("set-aside");
        let named = |number| parent.join(format!("{}-{number}", state.info.session));
        let path = (1_u64..).map(named).find(|path| !path.exists()).expect("numbers do not run out");
        disk::make_folder(&parent).and_then(|()| disk::make_folder(&path)).map_err(RingError::io("create", &path))?;
        let side = Directory::new(path);
        side.store(&State { role: Role::Mirror, run_firsts: Vec::new(), ..state.clone() }).map(|()| Some(side))
    }

    /// Moves the session's archive out of the way, and leaves the directory with no state. Returns where it is now.
    pub fn set_aside(&mut self) -> Result<Option<Directory>, RingError> {
        let side = self.make_side();
        self.state = None;
        self.remove_rings();
        let Some(side) = side? else { return Ok(None) };
        let (archive, path) = (self.directory.archive_path(), self.directory.path().join("state"));
        if archive.exists() {
            let moved = fs::rename(&archive, side.archive_path()).and_then(|()| File::open(side.path())?.sync_all());
            moved
                .and_then(|()| File::open(self.directory.path())?.sync_all())
                .map_err(RingError::io("move", &archive))?;
        }
        fs::remove_file(&path).map_err(RingError::io("remove", &path)).map(|()| Some(side))
    }
}

impl Drop for MirrorLog {
    fn drop(&mut self) {
        self.remove_rings();
    }
}
