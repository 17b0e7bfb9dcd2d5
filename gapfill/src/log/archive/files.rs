//! One channel's files, wherever they are: on the disk or in an object store. Each starts with the same header.
//!
//! Later versions keep the header's first 16 bytes as they are, so that this one can tell them from damage. A receipt
//! is made durable before its segment is removed, so a reader that finds neither has met a real loss. It is an empty
//! file, which can be neither torn nor, as a rule, refused by a full disk.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use tickcast_ring::Directory;
use tickcast_wire::{Channel, Seq, Session};

use super::disk::{Access, DiskFolder, File, Folder, Readable};
use super::format::{HEADER_BYTES, Name, StreamId};
use super::objects::{INDEX, Label, ObjectClient, ObjectStore, RECEIPT, Remote, SEGMENT};
use crate::log::{StoreError, lock};

/// The file that holds [`ObjectStore::mount`](crate::ObjectStore::mount), as it was at the last receipt.
const MOUNT: &str = "store-mount";
const VERSION: u32 = 1;
/// A longer file is damaged, and is not read into memory.
const MAX_RECORD_BYTES: u64 = 160 << 20;

/// A file or an object, unless it is missing.
type Found = Option<Box<dyn Readable>>;

/// One channel's files. Every error names its path.
pub(crate) struct Files {
    pub(crate) folder: Box<dyn Folder>,
    pub(crate) stream: StreamId,
    pub(crate) remote: Remote,
}

impl Files {
    /// The folder is named by session, so nothing meant for a wiped directory can land in the one that replaced it.
    pub(crate) fn in_directory(directory: &Directory, session: Session, channel: Channel) -> Self {
        let folder = DiskFolder(directory.archive_path().join(format!("{session}-{channel}")));
        Self { folder: Box::new(folder), stream: StreamId { session, channel }, remote: Remote::default() }
    }

    pub(crate) fn path(&self, name: Name) -> PathBuf {
        self.folder.path().join(name.text())
    }

    pub(crate) fn failed(&self, action: &'static str, name: Name) -> impl Fn(io::Error) -> StoreError {
        move |cause| StoreError::Io { action, path: self.path(name), cause }
    }

    pub(crate) fn folder_failed(&self, action: &'static str) -> impl Fn(io::Error) -> StoreError {
        move |cause| StoreError::Io { action, path: self.folder.path().into(), cause }
    }

    /// `None` if there is no such file.
    pub(crate) fn open(&self, name: Name, access: Access) -> Result<Option<Box<dyn File>>, StoreError> {
        match self.folder.open(&name.text(), access) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(self.failed("open", name)),
        }
    }

    pub(crate) fn has(&self, name: Name) -> bool {
        matches!(self.open(name, Access::Read), Ok(Some(_)))
    }

    pub(super) fn open_local(&self, name: Name) -> Result<Found, StoreError> {
        Ok(self.open(name, Access::Read)?.map(|file| file as _))
    }

    pub(crate) fn list(&self) -> Result<Vec<Name>, StoreError> {
        let names = self.folder.list().map_err(self.folder_failed("list"))?;
        Ok(names.iter().filter_map(|name| Name::parse(name)).collect())
    }

    pub(crate) fn remove(&self, name: Name) -> Result<(), StoreError> {
        self.folder.remove(&name.text()).map_err(self.failed("remove", name))
    }

    /// The header, followed by `body`.
    pub(crate) fn encode(&self, name: Name, body: &[u8]) -> Vec<u8> {
        let (magic, first) = name.magic_and_first();
        let fields = [0, VERSION, self.stream.session.0, self.stream.channel.0.into()].map(u32::to_le_bytes);
        let mut bytes = [magic, fields.as_flattened(), &first.0.to_le_bytes(), body].concat();
        let checksum = tickcast_checksum::crc32c(&bytes[12..]);
        bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Whether `bytes` are what [`Files::encode`] gives for this name.
    pub(crate) fn is_sound(&self, name: Name, bytes: &[u8]) -> Result<bool, StoreError> {
        let Some(header) = bytes.get(..HEADER_BYTES as usize) else { return Ok(false) };
        let [checksum, version] = [2, 3].map(|word| u32::from_le_bytes(header.as_chunks().0[word]));
        let expected = self.encode(name, &[]);
        if header[..8] != expected[..8] || checksum != tickcast_checksum::crc32c(&bytes[12..]) {
            Ok(false)
        } else if version > VERSION {
            Err(StoreError::Newer { path: self.path(name), found: version })
        } else {
            Ok(header[12..] == expected[12..])
        }
    }

    /// The body of a small file; `None` if it is missing or damaged.
    pub(crate) fn load(&self, name: Name) -> Result<Option<Vec<u8>>, StoreError> {
        self.body_of(name, if self.remote.is_remote_only { self.open_object(name) } else { self.open_local(name) }?)
    }

    pub(super) fn body_of(&self, name: Name, file: Found) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(file) = file else { return Ok(None) };
        let length = file.length().map_err(self.failed("read", name))?;
        let mut bytes = vec![0; if length > MAX_RECORD_BYTES { 0 } else { length as usize }];
        file.read(0, &mut bytes).map_err(self.failed("read", name))?;
        if !self.is_sound(name, &bytes)? {
            return Ok(None);
        }
        bytes.drain(..HEADER_BYTES as usize);
        Ok(Some(bytes))
    }

    /// Replaces a small file.
    pub(crate) fn store(&self, name: Name, body: &[u8]) -> Result<(), StoreError> {
        self.replace(name, |draft| draft.write(0, &self.encode(name, body))).map_err(self.failed("write", name))
    }

    /// Replaces a file whole, with what `write` puts in a draft. It is durable on return, unless it is an index, which
    /// is cheap to rebuild.
    pub(super) fn replace(&self, name: Name, write: impl FnOnce(&dyn File) -> io::Result<()>) -> io::Result<()> {
        let (draft, durable) = match name {
            Name::Index(_) => ("index.draft".into(), false),
            Name::Segment(_) => ("segment.draft".into(), true),
            Name::CheckpointAt(_) => ("checkpoint.draft".into(), true),
            _ => (name.text() + ".draft", true),
        };
        let replace = || {
            let file = self.folder.open(&draft, Access::Create)?;
            write(&*file)?;
            if durable {
                file.sync()?;
            }
            self.folder.rename(&draft, &name.text())?;
            if durable { self.folder.sync() } else { Ok(()) }
        };
        replace().inspect_err(|_| drop(self.folder.remove(&draft)))
    }

    /// Reads the receipts again, since another process may be offloading.
    pub(crate) fn receipts(&self) -> Result<BTreeMap<Seq, Label>, StoreError> {
        let names = self.folder.list().map_err(self.folder_failed("list"))?;
        let labels = names.iter().filter_map(|name| Label::parse(name, RECEIPT));
        let found: BTreeMap<_, _> = labels.map(|label| (label.first, label)).collect();
        lock(&self.remote.labels).extend(&found);
        Ok(found)
    }

    fn mount(&self) -> String {
        fs::read_to_string(self.folder.path().join(MOUNT)).unwrap_or_default()
    }

    pub(super) fn store_receipt(&self, label: Label, mount: Option<&str>) -> Result<(), StoreError> {
        if let Some(mount) = mount.filter(|mount| *mount != self.mount()) {
            // Without this file an empty store counts as unmounted, which errs on the safe side.
            let _ = self.folder.open(MOUNT, Access::Create).and_then(|file| file.write(0, mount.as_bytes()));
        }
        // The receipt for a shorter version, from before the segment grew.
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

    /// A segment, wherever it is, and what to call it. It may wait for the store.
    pub(super) fn open_segment(&self, first: Seq) -> Result<(PathBuf, Found), StoreError> {
        let name = Name::Segment(first);
        if !self.remote.is_remote_only {
            let file = self.open_local(name)?;
            // A label in memory may be that of a shorter version, unless this process removed the segment.
            let is_known = || first < self.remote.local_from() && self.remote.label(first).is_some();
            if file.is_some() || !is_known() && !self.receipts()?.contains_key(&first) {
                return Ok((self.path(name), file));
            }
        }
        Ok((self.place_of(first), self.open_object(name)?))
    }

    /// Where a segment that is not on the disk should be.
    pub(crate) fn place_of(&self, first: Seq) -> PathBuf {
        match self.remote.client.as_ref().zip(self.remote.label(first)) {
            Some((client, label)) => client.path(&label.object(self.stream, SEGMENT)),
            None => self.path(Name::Segment(first)),
        }
    }

    pub(super) fn open_object(&self, name: Name) -> Result<Found, StoreError> {
        let (first, extension) = match name {
            Name::Segment(first) => (first, SEGMENT),
            Name::Index(first) => (first, INDEX),
            _ => return Ok(None),
        };
        let Some(label) = self.remote.label(first) else { return Ok(None) };
        let Some(client) = &self.remote.client else {
            let why = "it has been offloaded, and the directory's file object-store is gone; write the location in it";
            return Err(self.failed("read", name)(io::Error::other(why)));
        };
        let object = label.object(self.stream, extension);
        let file = self.open_in(client, &object)?;
        match file.as_ref().filter(|_| extension == SEGMENT).map(|file| file.length()) {
            None if extension == SEGMENT => client.report(&object, "missing"),
            Some(Ok(length)) if length < label.summary.bytes => client.report(&object, "cut short"),
            _ => {}
        }
        Ok(file)
    }

    /// `None` if the store is in working order and lacks the object.
    pub(super) fn open_in(&self, client: &Arc<ObjectClient>, object: &str) -> Result<Found, StoreError> {
        client.open(object, |store| self.check_mounted(store)).map_err(StoreError::io("read", client.path(object)))
    }

    /// Tells a store whose objects have expired from a folder that is not mounted, which lacks them too.
    pub(super) fn check_mounted(&self, store: &dyn ObjectStore) -> io::Result<()> {
        let session = self.stream.session;
        if !store.list(&session.to_string())?.is_empty()
            || !self.remote.is_remote_only && store.mount() == Some(self.mount())
        {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the store has nothing of session {session}, though segments were offloaded to it; is it mounted? If they are \
         gone for good, remove the archive's *.offloaded files and start again"
        )))
    }
}
