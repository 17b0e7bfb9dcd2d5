//! A disk in memory that fails in every way that a real one may.
//!
//! A power loss keeps any prefix of a file's unsynced bytes, perhaps with a stretch of zeros, and any subset of the
//! unsynced changes of name. A failed sync forgets which bytes were dirty, as Linux does.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use rustix::io::Errno;

use crate::log::archive::disk::{Access, File, Folder, Readable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// Writes stop part way, and fail.
    Full,
    /// One operation in four fails.
    Flaky,
    SyncFails,
    /// The process dies in the middle of an operation, after this many more.
    KilledAfter(u32),
}

#[derive(Default)]
struct Inode {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

pub(super) struct Medium {
    random: fastrand::Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    pub(super) fault: Option<Fault>,
    /// The faults that have made an operation fail.
    pub(super) hit: BTreeSet<Fault>,
    pub(super) dropped_bytes: usize,
}

#[derive(Clone)]
pub(super) struct SimDisk(Arc<Mutex<Medium>>);

struct SimFile(SimDisk, usize);

#[derive(PartialEq)]
enum Operation {
    Write,
    Sync,
    Other,
}

impl SimDisk {
    pub(super) fn new(random: fastrand::Rng) -> Self {
        let (inodes, names, durable_names, hit) = Default::default();
        Self(Arc::new(Mutex::new(Medium { random, inodes, names, durable_names, fault: None, hit, dropped_bytes: 0 })))
    }

    pub(super) fn medium(&self) -> MutexGuard<'_, Medium> {
        self.0.lock().unwrap()
    }

    fn begin(&self, operation: Operation) -> io::Result<MutexGuard<'_, Medium>> {
        let mut medium = self.medium();
        let fault = medium.fault;
        let error = match fault {
            Some(Fault::Full) if operation == Operation::Write => ErrorKind::StorageFull.into(),
            Some(Fault::Flaky) if medium.random.u8(..4) == 0 => io::Error::from_raw_os_error(Errno::IO.raw_os_error()),
            Some(Fault::SyncFails) if operation == Operation::Sync => {
                io::Error::from_raw_os_error(Errno::IO.raw_os_error())
            }
            Some(Fault::KilledAfter(0)) => io::Error::other("the process is dead"),
            Some(Fault::KilledAfter(left)) => {
                medium.fault = Some(Fault::KilledAfter(left - 1));
                return Ok(medium);
            }
            _ => return Ok(medium),
        };
        medium.hit.extend(fault);
        Err(error)
    }
}

impl Medium {
    pub(super) fn lose_power(&mut self) {
        for name in self.names.keys().chain(self.durable_names.keys()).cloned().collect::<BTreeSet<_>>() {
            if self.random.bool() {
                self.durable_names.remove(&name);
                self.durable_names.extend(self.names.get(&name).map(|&inode| (name, inode)));
            }
        }
        self.names = self.durable_names.clone();
        for inode in &mut self.inodes {
            for range in std::mem::take(&mut inode.dirty) {
                let kept = range.start..self.random.usize(range.start..=range.end);
                self.dropped_bytes += range.end - kept.end;
                inode.persist(kept.clone());
                if kept.end < range.end && self.random.u8(..4) > 0 {
                    break;
                }
            }
            inode.bytes = inode.durable.clone();
        }
    }

    pub(super) fn bytes_mut(&mut self, name: &str) -> &mut Vec<u8> {
        &mut self.inodes[self.names[name]].bytes
    }
}

impl Inode {
    fn persist(&mut self, range: Range<usize>) {
        let range = range.start.min(self.bytes.len())..range.end.min(self.bytes.len());
        self.durable.resize(self.durable.len().max(range.end), 0);
        self.durable[range.clone()].copy_from_slice(&self.bytes[range]);
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.bytes.resize(self.bytes.len().max(at + bytes.len()), 0);
        self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
        self.dirty.push(at..at + bytes.len());
    }
}

impl Folder for SimDisk {
    fn path(&self) -> &Path {
        Path::new("archive/simulated")
    }

    fn make(&self) -> io::Result<()> {
        self.begin(Operation::Other).map(drop)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.begin(Operation::Other)?.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let medium = &mut *self.begin(Operation::Other)?;
        if access == Access::Create {
            medium.names.insert(name.into(), medium.inodes.len());
            medium.inodes.push(Inode::default());
        }
        Ok(Box::new(SimFile(self.clone(), *medium.names.get(name).ok_or(ErrorKind::NotFound)?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut medium = self.begin(Operation::Other)?;
        let inode = medium.names.remove(from).ok_or(ErrorKind::NotFound)?;
        medium.names.insert(to.into(), inode);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.begin(Operation::Other)?.names.remove(name);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut medium = self.begin(Operation::Sync)?;
        medium.durable_names = medium.names.clone();
        Ok(())
    }
}

impl Readable for SimFile {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let medium = self.0.begin(Operation::Other)?;
        io::Read::read(&mut medium.inodes[self.1].bytes.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.0.begin(Operation::Other)?.inodes[self.1].bytes.len() as u64)
    }
}

impl File for SimFile {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let was_dead = self.0.medium().fault == Some(Fault::KilledAfter(0));
        let (result, mut medium) = (self.0.begin(Operation::Write).map(drop), self.0.medium());
        let is_cut_short = result.is_err() || medium.fault == Some(Fault::KilledAfter(0));
        let length = if is_cut_short { medium.random.usize(..bytes.len().max(1)) } else { bytes.len() };
        if !was_dead {
            medium.inodes[self.1].put(offset as usize, &bytes[..length]);
        }
        if is_cut_short { result.and(Err(io::Error::other("the process died in a write"))) } else { Ok(()) }
    }

    fn modified(&self) -> io::Result<SystemTime> {
        self.0.begin(Operation::Other).map(|_| SystemTime::UNIX_EPOCH)
    }

    fn cut(&self, length: u64) -> io::Result<()> {
        self.0.begin(Operation::Other)?.inodes[self.1].bytes.truncate(length as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (result, mut medium) = (self.0.begin(Operation::Sync).map(drop), self.0.medium());
        let inode = &mut medium.inodes[self.1];
        let dirty = std::mem::take(&mut inode.dirty);
        result?;
        dirty.into_iter().for_each(|range| inode.persist(range));
        inode.durable.resize(inode.bytes.len(), 0);
        Ok(())
    }
}
