//! Which of a channel's segments are in an object store, and reading those that are no longer on the disk.
//!
//! A receipt is made durable before its segment is removed, so a reader that finds neither has met a real loss. It is
//! an empty file, which can be neither torn nor, as a rule, refused by a full disk.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use tickcast_ring::Directory;
use tickcast_wire::Seq;

use super::layout::{INDEX, Label, RECEIPT, SEGMENT};
use super::link::{Link, Opener, no_opener};
use super::upload::recorded_location;
use crate::StoreError;
use crate::log::archive::disk::{Access, File};
use crate::log::archive::record::{Files, Name};
use crate::log::store::lock;

/// The file that holds [`ObjectStore::mount`](super::ObjectStore::mount), as it was at the last receipt.
const MOUNT: &str = "store-mount";

#[derive(Default)]
pub(crate) struct Remote {
    pub(super) link: Option<Arc<Link>>,
    /// There is no directory: the labels come from a listing, and the indexes too are objects.
    pub(in crate::log::archive) is_all: bool,
    pub(super) labels: Mutex<BTreeMap<Seq, Label>>,
    /// The segments that start below this number are no longer on the disk.
    local_from: AtomicU64,
    /// The last values need no segment that ends by this number.
    checkpointed: AtomicU64,
}

impl Remote {
    pub(crate) fn new(link: Option<Arc<Link>>) -> Self {
        Self { link, ..Self::default() }
    }

    /// The way to the store that a directory has been offloaded to, if any.
    pub(crate) fn link_of(directory: &Directory, opener: Option<&Opener>) -> Result<Option<Arc<Link>>, StoreError> {
        let opener = opener.cloned().unwrap_or_else(|| Arc::new(|location| Err(no_opener(location))));
        Ok(recorded_location(directory)?.map(|location| Link::new(&location, opener)))
    }

    pub(crate) fn local_from(&self) -> Seq {
        Seq(self.local_from.load(SeqCst))
    }

    pub(in crate::log::archive) fn set_local_from(&self, first: Seq) {
        self.local_from.store(first.0, SeqCst);
    }

    pub(crate) fn checkpointed(&self) -> Seq {
        Seq(self.checkpointed.load(SeqCst))
    }

    pub(crate) fn set_checkpointed(&self, end: Seq) {
        self.checkpointed.store(end.0, SeqCst);
    }

    pub(super) fn label(&self, first: Seq) -> Option<Label> {
        lock(&self.labels).get(&first).copied()
    }
}

impl Files {
    /// Reads the receipts again, since another process may be offloading.
    pub(crate) fn receipts(&self) -> Result<BTreeMap<Seq, Label>, StoreError> {
        let names = self.folder.list().map_err(self.folder_failed("list"))?;
        let labels = names.iter().filter_map(|name| Label::parse(name, RECEIPT));
        let found: BTreeMap<_, _> = labels.map(|label| (label.first, label)).collect();
        lock(&self.remote.labels).extend(&found);
        Ok(found)
    }

    pub(super) fn mount(&self) -> String {
        fs::read_to_string(self.folder.path().join(MOUNT)).unwrap_or_default()
    }

    pub(super) fn store_receipt(&self, label: Label, mount: Option<&str>) -> Result<(), StoreError> {
        if let Some(mount) = mount.filter(|mount| *mount != self.mount()) {
            // Without it a store that is empty is not believed, which errs on the safe side.
            let _ = self.folder.open(MOUNT, Access::Create).and_then(|file| file.write(0, mount.as_bytes()));
        }
        // That of a shorter content, from before the segment grew.
        let outdated = self.remote.label(label.first).filter(|known| *known != label);
        let store = || {
            outdated.iter().try_for_each(|known| self.folder.remove(&known.receipt()))?;
            self.folder.open(&label.receipt(), Access::Create)?;
            self.folder.sync()
        };
        store().map_err(self.folder_failed("write a receipt in"))?;
        lock(&self.remote.labels).insert(label.first, label);
        Ok(())
    }

    /// Readies the archive to be cut at a number: the segment there is brought back to the disk, and the receipts from
    /// there on go to `side`. The objects stay, since what they hold was published.
    pub(in crate::log::archive) fn recall_tail(&self, cut: Seq, side: &Self) -> Result<(), StoreError> {
        for label in self.receipts()?.into_values().rev().filter(|label| label.next > cut || label.first >= cut) {
            let name = Name::Segment(label.first);
            if label.first < cut
                && self.open(name, Access::Read)?.is_none()
                && let Some(object) = self.open_object(name)?
            {
                let fetch = || {
                    let (draft, mut buffer, mut offset) =
                        (self.folder.open("segment.draft", Access::Create)?, vec![0; 1 << 20], 0);
                    while let count @ 1.. = object.read(offset, &mut buffer)? {
                        draft.write(offset, &buffer[..count])?;
                        offset += count as u64;
                    }
                    draft.sync()?;
                    self.folder.rename("segment.draft", &name.text())?;
                    self.folder.sync()
                };
                fetch().map_err(self.failed("fetch", name))?;
            }
            let [from, to] = [self, side].map(|files| files.folder.path().join(label.receipt()));
            let moved = if label.first < cut { fs::remove_file(from) } else { fs::rename(from, to) };
            moved.map_err(self.folder_failed("move a receipt in"))?;
        }
        Ok(())
    }

    /// A segment, wherever it is, and what to call it. It may wait for the store.
    pub(in crate::log::archive) fn open_segment(
        &self,
        first: Seq,
    ) -> Result<(PathBuf, Option<Box<dyn File>>), StoreError> {
        let name = Name::Segment(first);
        if !self.remote.is_all {
            let file = self.open(name, Access::Read)?;
            // A label in memory may be that of a shorter content, unless this process removed the segment.
            let is_known = || first < self.remote.local_from() && self.remote.label(first).is_some();
            if file.is_some() || !is_known() && !self.receipts()?.contains_key(&first) {
                return Ok((self.path(name), file));
            }
        }
        Ok((self.place_of(first), self.open_object(name)?))
    }

    /// Where a segment that is not on the disk should be.
    pub(crate) fn place_of(&self, first: Seq) -> PathBuf {
        match self.remote.link.as_ref().zip(self.remote.label(first)) {
            Some((link, label)) => link.path(&label.object(self.stream, SEGMENT)),
            None => self.path(Name::Segment(first)),
        }
    }

    pub(in crate::log::archive) fn open_object(&self, name: Name) -> Result<Option<Box<dyn File>>, StoreError> {
        let (first, extension) = match name {
            Name::Segment(first) => (first, SEGMENT),
            Name::Index(first) => (first, INDEX),
            _ => return Ok(None),
        };
        let Some(label) = self.remote.label(first) else { return Ok(None) };
        let Some(link) = &self.remote.link else {
            let why = "it has been offloaded, and the directory's file object-store is gone; write the location in it";
            return Err(self.failed("read", name)(io::Error::other(why)));
        };
        let object = label.object(self.stream, extension);
        let failed = |cause| StoreError::Io { action: "read", path: link.path(&object), cause };
        let file = link.open(self, object.clone()).map_err(failed)?;
        match file.as_ref().filter(|_| extension == SEGMENT).map(|file| file.length()) {
            None if extension == SEGMENT => link.report(&object, "missing"),
            Some(Ok(length)) if length < label.summary.bytes => link.report(&object, "cut short"),
            _ => {}
        }
        Ok(file)
    }
}
