//! The readers' client of an object store, which presents an object as a file.
//!
//! A failure is never taken for an end or an absence. While the store is failing one thread at a time tries it and
//! the others fail at once, so that a store which hangs does not use up a server's threads.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::ObjectStore;
use crate::log::archive::disk::Readable;
use crate::log::{Alarm, lock};

/// A seek fetches the least, and each fetch that follows on fetches four times more.
const MIN_FETCH_BYTES: u64 = 256 << 10;
pub(crate) const MAX_FETCH_BYTES: u64 = 4 << 20;

/// Opens the store at a location.
pub(crate) type Opener = Arc<dyn Fn(&str) -> io::Result<Arc<dyn ObjectStore>> + Send + Sync>;

pub(crate) struct ObjectClient {
    pub(crate) location: String,
    /// Called at the first read, so that what is local can be read without credentials.
    opener: Opener,
    store: Mutex<Option<Arc<dyn ObjectStore>>>,
    last_failure: Mutex<Option<String>>,
    probing: Mutex<()>,
    alarm: Mutex<Alarm>,
}

impl ObjectClient {
    pub(crate) fn new(location: &str, opener: Opener) -> Arc<Self> {
        let (store, last_failure, probing, alarm) = Default::default();
        Arc::new(Self { location: location.into(), opener, store, last_failure, probing, alarm })
    }

    pub(crate) fn to(store: Arc<dyn ObjectStore>) -> Arc<Self> {
        let opened = store.clone();
        Self::new(store.location(), Arc::new(move |_| Ok(opened.clone())))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.location).trim_end_matches('/').into()
    }

    /// A failure of the store has the kind that `StoreError::is_outage` looks for.
    pub(crate) fn ask<T>(&self, question: impl FnOnce(&dyn ObjectStore) -> io::Result<T>) -> io::Result<T> {
        let mut opened = lock(&self.store);
        let store = opened.clone().map_or_else(|| (self.opener)(&self.location), Ok)?;
        *opened = Some(store.clone());
        drop(opened);
        let outage = |why| io::Error::new(ErrorKind::HostUnreachable, why);
        let failure = lock(&self.last_failure).clone();
        let _probing = failure.map(|why| self.probing.try_lock().map_err(|_| outage(why))).transpose()?;
        let answer = question(&*store).map_err(|cause| cause.to_string());
        *lock(&self.last_failure) = answer.as_ref().err().cloned();
        answer.map_err(outage)
    }

    /// `None` if the store lacks the object, and `check_absent` finds that the store is in working order.
    pub(crate) fn open(
        self: &Arc<Self>,
        name: &str,
        check_absent: impl FnOnce(&dyn ObjectStore) -> io::Result<()>,
    ) -> io::Result<Option<Box<dyn Readable>>> {
        let length = self.ask(|store| match store.length(name)? {
            // The store may have been mounted between the first answer and the check, so it is asked again.
            None => check_absent(store).and_then(|()| store.length(name)),
            length => Ok(length),
        })?;
        let object = |length| Object { client: self.clone(), name: name.into(), length, fetched: RefCell::default() };
        Ok(length.map(object).map(|object| Box::new(object) as _))
    }

    pub(crate) fn report(&self, name: &str, state: &str) {
        let error = format!("the object {} is {state}", self.path(name).display());
        lock(&self.alarm).raise(Instant::now(), error);
    }
}

pub(crate) fn no_opener(location: &str) -> io::Error {
    io::Error::other(format!(
        "it is offloaded to {location}, and this reader opens no object store; ask a gap-fill server at HOST:PORT, or \
         in Rust use ReplayBuilder::object_stores"
    ))
}

struct Object {
    client: Arc<ObjectClient>,
    name: String,
    length: u64,
    /// An offset, and the bytes from there on.
    fetched: RefCell<(u64, Vec<u8>)>,
}

impl Readable for Object {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.length.saturating_sub(offset).min(buffer.len() as u64);
        if count == 0 {
            return Ok(0);
        }
        let (start, bytes) = &mut *self.fetched.borrow_mut();
        let end = *start + bytes.len() as u64;
        if offset < *start || offset + count > end {
            let ahead = if (*start..=end).contains(&offset) { (end - *start) * 4 } else { 0 };
            let wanted = ahead.clamp(MIN_FETCH_BYTES, MAX_FETCH_BYTES).max(count).min(self.length - offset);
            *bytes = Vec::new();
            *bytes = self.client.ask(|store| read_exactly(store, &self.name, offset, wanted))?;
            *start = offset;
        }
        buffer[..count as usize].copy_from_slice(&bytes[(offset - *start) as usize..][..count as usize]);
        Ok(count as usize)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.length)
    }

    fn report_damage(&self) {
        self.client.report(&self.name, "damaged");
    }
}

pub(crate) fn read_exactly(store: &dyn ObjectStore, name: &str, offset: u64, count: u64) -> io::Result<Vec<u8>> {
    let bytes = store.read(name, offset..offset + count)?;
    if bytes.len() as u64 == count {
        Ok(bytes)
    } else {
        Err(io::Error::other(format!("the store gave {} bytes where {count} were asked for", bytes.len())))
    }
}
