//! Ring files: their names, their fixed header, and how they are made, opened and cleared away.
//!
//! A file is complete before it has its name, and is never truncated.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::{Errno, retry_on_intr};
use tickcast_wire::{Channel, Session};

use crate::layout::{self, BLOCK_BYTES, Field, HEADER_BYTES, MAX_RING_BYTES, MIN_RING_BYTES, Memory};
use crate::{RingError, disk};

const MAGIC: u64 = u64::from_le_bytes(*b"tickring");
const VERSION: u64 = 1;
/// Two words for the file system that the owner is on: see [`mount_of`].
const MOUNT_AT: usize = 1008;
/// The path of the directory that the ring belongs to, up to a zero byte. Empty if there is none.
const OWNER_AT: usize = 1024;

/// The header's first words are the magic, the version, the capacity, the id and the session.
pub(crate) struct Header {
    capacity_bytes: u64,
    pub(crate) id: u64,
    /// As a [`RingReader`](crate::RingReader) gives them.
    pub(crate) activity: u64,
    pub(crate) mirror_lag: Duration,
    session: Session,
    mount: [u64; 2],
    owner: PathBuf,
}

pub(crate) fn folder() -> PathBuf {
    std::env::var_os("TICKCAST_RING_DIR").map_or_else(|| "/dev/shm".into(), PathBuf::from)
}

pub(crate) fn path_of(session: Session, channel: Channel) -> PathBuf {
    folder().join(format!("tickcast-{session}-{channel}.ring"))
}

/// A mirror's ring has its id in its name, so that any number of mirrors and a publisher can share a host.
pub(crate) fn mirror_path_of(session: Session, channel: Channel, id: u64) -> PathBuf {
    folder().join(format!("tickcast-{session}-{channel}-{id:016x}.mirror"))
}

/// The rings that mirrors, living or dead, have of a channel.
pub(crate) fn mirrors_of(session: Session, channel: Channel) -> impl Iterator<Item = PathBuf> {
    let prefix = format!("tickcast-{session}-{channel}-");
    let is_named = move |name: &str| name.starts_with(&prefix) && name.ends_with(".mirror");
    let entries = fs::read_dir(folder()).into_iter().flatten().flatten();
    let named = entries.filter(move |entry| entry.file_name().to_str().is_some_and(&is_named));
    named.map(|entry| entry.path()).filter(|path| path.is_file())
}

/// The header of the ring at `path`, without the cost of mapping it.
pub(crate) fn peek(path: &Path) -> Result<Header, RingError> {
    read_header(&File::open(path).map_err(RingError::io("open", path))?, path)
}

fn free_bytes() -> Option<u64> {
    // A tmpfs with no limit reports no blocks at all.
    let status = statvfs(folder()).ok().filter(|status| status.f_blocks > 0)?;
    Some(status.f_bavail.saturating_mul(status.f_frsize))
}

/// Reserves the file's pages, so that a full file system is an error now and not SIGBUS later.
fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    // Asked first, since a tmpfs fills itself, and the host's memory, before it refuses.
    if free_bytes().is_some_and(|free| free < bytes) {
        return Err(ErrorKind::StorageFull.into());
    }
    match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, bytes)) {
        // Such a file system reserves only what is written.
        Err(Errno::OPNOTSUPP) => io::copy(&mut io::repeat(0).take(bytes), &mut &*file).map(drop),
        allocated => Ok(allocated?),
    }
}

/// The device and inode of the mount point above a path. They tell a directory that has been deleted from one that is
/// in another container, or on a disk that is not mounted. A ring does not outlive a reboot, which may change them.
fn mount_of(path: &Path) -> Option<[u64; 2]> {
    fs::metadata(disk::mount_point(path)?).ok().map(|found| [found.dev(), found.ino()])
}

/// Records which directory the ring at `path` belongs to.
pub(crate) fn set_owner(path: &Path, owner: &Path) -> io::Result<()> {
    let mut bytes = mount_of(owner).unwrap_or_default().map(u64::to_le_bytes).concat();
    bytes.extend(owner.as_os_str().as_bytes());
    bytes.resize(HEADER_BYTES as usize - MOUNT_AT, 0);
    File::options().write(true).open(path)?.write_all_at(&bytes, MOUNT_AT as u64)
}

/// 64 MiB a channel where there is room. In a container's 64 MiB, a single channel gets 24 MiB.
pub(crate) fn default_capacity_bytes(channels: usize) -> u64 {
    let free = free_bytes().unwrap_or(u64::MAX);
    let share = free / 4 * 3 / channels.max(2) as u64;
    let floor = if channels == 1 && free > 25 << 20 { 24 << 20 } else { MIN_RING_BYTES };
    share.clamp(floor, 64 << 20)
}

fn read_header(file: &File, path: &Path) -> Result<Header, RingError> {
    let damaged = || RingError::Damaged { path: path.into() };
    let mut page = [0; HEADER_BYTES as usize];
    file.read_exact_at(&mut page, 0).map_err(|_| damaged())?;
    let word = |at: usize| u64::from_le_bytes(page.as_chunks().0[at]);
    let [magic, version, capacity_bytes, id, session] = std::array::from_fn(word);
    if magic == MAGIC && version > VERSION {
        return Err(RingError::Newer { path: path.into(), found: version });
    }
    let sound = magic == MAGIC
        && (MIN_RING_BYTES..=MAX_RING_BYTES).contains(&capacity_bytes)
        && capacity_bytes.is_multiple_of(BLOCK_BYTES)
        && file.metadata().is_ok_and(|metadata| metadata.len() >= layout::total_bytes(capacity_bytes));
    let owner = OsStr::from_bytes(page[OWNER_AT..].split(|&byte| byte == 0).next().unwrap_or_default()).into();
    let mount = std::array::from_fn(|at| u64::from_le_bytes(page[MOUNT_AT..].as_chunks().0[at]));
    let [head, pulse, fresh_at] = [Field::Head, Field::Pulse, Field::FreshAt].map(|field| word(field as usize));
    let (session, activity, mirror_lag) = (Session(session as u32), head.wrapping_add(pulse), layout::age_of(fresh_at));
    sound.then_some(Header { capacity_bytes, id, activity, mirror_lag, session, mount, owner }).ok_or_else(damaged)
}

/// Maps an existing ring. To write, it takes the ring's lock, which is returned.
pub(crate) fn open(path: &Path, writable: bool) -> Result<(Memory, Option<File>), RingError> {
    let file = File::options().read(true).write(writable).open(path).map_err(RingError::io("open", path))?;
    let header = read_header(&file, path)?;
    let lock = writable.then(|| lock(path)).transpose()?;
    Ok((Memory::map(Some(file), header.capacity_bytes, writable).map_err(RingError::io("map", path))?, lock))
}

/// On a descriptor of its own, since a mapping would keep the lock for as long as any reader in this process.
fn lock(path: &Path) -> Result<File, RingError> {
    let file = File::open(path).map_err(RingError::io("open", path))?;
    file.try_lock().map_err(|_| RingError::Locked { role: "publisher", path: path.into() })?;
    Ok(file)
}

/// Makes a ring in place of any of that name. `start` is given its memory and its lock before anyone can open it.
pub(crate) fn create<T>(
    path: PathBuf,
    session: Session,
    id: u64,
    capacity_bytes: u64,
    owner: Option<&Path>,
    is_private: bool,
    start: impl FnOnce(Memory, Option<File>) -> T,
) -> Result<T, RingError> {
    let draft = path.with_extension("draft");
    let capacity_bytes = capacity_bytes / BLOCK_BYTES * BLOCK_BYTES;
    let page = [MAGIC, VERSION, capacity_bytes, id, session.0.into()].map(u64::to_le_bytes).concat();
    let _ = fs::remove_file(&draft);
    let _ = fs::remove_file(&path);
    let build = || {
        let mode = if is_private { 0o660 } else { 0o666 };
        let file = File::options().write(true).create_new(true).mode(mode).open(&draft);
        let file = file.map_err(RingError::io("create", &path))?;
        // A draft that nobody holds is swept away, so that a crash here cannot take the next start's room.
        file.lock().map_err(RingError::io("lock", &path))?;
        let written = allocate(&file, layout::total_bytes(capacity_bytes)).and_then(|()| file.write_all_at(&page, 0));
        let written = written.and_then(|()| owner.map_or(Ok(()), |owner| set_owner(&draft, owner)));
        written.map_err(|cause| match cause.kind() {
            ErrorKind::StorageFull => RingError::NoSpace { path: path.clone(), bytes: capacity_bytes },
            _ => RingError::io("allocate", &path)(cause),
        })?;
        drop(file);
        let (memory, lock) = open(&draft, true)?;
        let writer = start(memory, lock);
        fs::rename(&draft, &path).map_err(RingError::io("create", &path))?;
        Ok(writer)
    };
    build().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Removes the rings of dead writers that nothing can resume: drafts, mirrors', those with no directory, and those whose
/// directory has been wiped. One on a file system that cannot be seen from here is taken for wiped only if it is `own`,
/// or space is `short`. The rings of the session that is `kept` stay, since its directory may have been moved.
pub(crate) fn sweep(own: Option<&Path>, kept: Option<Session>, short: bool, is_wiped: impl Fn(&Path, Session) -> bool) {
    for path in fs::read_dir(folder()).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let ours = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"tickcast-")) && path.is_file();
        let Some(file) = ours.then(|| File::open(&path).ok()).flatten() else { continue };
        let orphan = match path.extension().map(OsStr::as_bytes) {
            Some(b"draft" | b"mirror") => true,
            Some(b"ring") => read_header(&file, &path).is_ok_and(|Header { owner, session, mount, .. }| {
                // An empty folder may be a mount point, whose own file system cannot be told from its parent's.
                let is_empty = || fs::read_dir(&owner).is_ok_and(|mut entries| entries.next().is_none());
                let is_in_sight = || short || own == Some(&owner) || mount_of(&owner) == Some(mount) && !is_empty();
                owner.as_os_str().is_empty() || kept != Some(session) && is_in_sight() && is_wiped(&owner, session)
            }),
            _ => false,
        };
        if orphan && file.try_lock().is_ok() {
            let _ = fs::remove_file(&path);
        }
    }
}
