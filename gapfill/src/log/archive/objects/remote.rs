//! Which of a channel's segments are in an object store, and the directory's file `object-store`, which says where.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tickcast_ring::{Directory, disk};
use tickcast_wire::Seq;

use super::client::{ObjectClient, Opener, no_opener};
use super::layout::{Label, RECEIPT};
use crate::log::{StoreError, lock};

#[derive(Default)]
pub(crate) struct Remote {
    pub(crate) client: Option<Arc<ObjectClient>>,
    /// There is no directory: the labels come from a listing, and the indexes too are objects.
    pub(crate) is_remote_only: bool,
    pub(crate) labels: Mutex<BTreeMap<Seq, Label>>,
    /// The segments that start below this sequence number are no longer on the disk.
    pub(crate) local_from: Mutex<Seq>,
    /// The checkpoint covers everything below this sequence number, so last values need no segment that ends by then.
    pub(crate) checkpointed: Mutex<Seq>,
}

impl Remote {
    pub(crate) fn new(client: Option<Arc<ObjectClient>>) -> Self {
        Self { client, ..Self::default() }
    }

    pub(crate) fn local_from(&self) -> Seq {
        *lock(&self.local_from)
    }

    pub(crate) fn label(&self, first: Seq) -> Option<Label> {
        lock(&self.labels).get(&first).copied()
    }
}

/// A client of the store that a directory has been offloaded to, if any.
pub(crate) fn client_of(
    directory: &Directory,
    opener: Option<&Opener>,
) -> Result<Option<Arc<ObjectClient>>, StoreError> {
    let opener = opener.cloned().unwrap_or_else(|| Arc::new(|location| Err(no_opener(location))));
    Ok(recorded_location(directory)?.map(|location| ObjectClient::new(&location, opener)))
}

fn location_path(directory: &Directory) -> PathBuf {
    directory.path().join("object-store")
}

fn recorded_location(directory: &Directory) -> Result<Option<String>, StoreError> {
    let path = location_path(directory);
    // An operator who has moved the objects edits this file.
    match fs::read_to_string(&path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(StoreError::Io { action: "read", path, cause }),
    }
}

/// Tells readers of the directory where its segments go.
pub(crate) fn record_location(directory: &Directory, location: &str) -> Result<(), StoreError> {
    // Nothing is created in a directory that is being wiped.
    if recorded_location(directory)?.as_deref() == Some(location) || !directory.archive_path().is_dir() {
        return Ok(());
    }
    let path = location_path(directory);
    let draft = path.with_extension("draft");
    let replace = || {
        disk::replace(&path, &draft, |_| Ok(format!("{location}\n")))?;
        fs::File::open(directory.path())?.sync_all()
    };
    replace().map_err(StoreError::io("write", &path))
}

/// Refuses any other store than that which has the directory's segments, since they would all seem lost.
pub(crate) fn check_location(directory: &Directory, given: Option<&str>) -> Result<(), StoreError> {
    let location = match (recorded_location(directory)?, given) {
        (Some(recorded), _) if given != Some(&recorded) => recorded,
        // The record may have been lost, and retention would then take the offloaded segments for expired.
        (None, None) => "an object store".into(),
        _ => return Ok(()),
    };
    match directory.archived_files().any(|file| file.extension().is_some_and(|extension| extension == RECEIPT)) {
        true => Err(StoreError::OffloadedElsewhere { location, path: location_path(directory) }),
        false => Ok(()),
    }
}
