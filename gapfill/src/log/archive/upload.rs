//! Copies a segment to an object store, reads the copy back, and removes the segment once that is in order.
//!
//! It uploads only bytes that are synced and will not change. Every step may be repeated, so a crash needs no recovery.

use std::io::{self, Read};
use std::ops::Range;

use tickcast_ring::FeedInfo;
use tickcast_wire::Seq;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::channel::ChannelArchive;
use super::contents::Segment;
use super::disk::{Access, Readable};
use super::files::Files;
use super::format::Name;
use super::objects::{
    CONTINUED, Description, FEED, INDEX, Label, MAX_FETCH_BYTES, ObjectStore, SEGMENT, checkpoint_object, read_exactly,
};
use crate::log::{StoreError, lock};

/// The segments that are due to be offloaded, oldest first: those that are complete, and the last if the stream has
/// ended in it.
pub(crate) fn waiting(archive: &ChannelArchive) -> Vec<Seq> {
    let (contents, remote) = (archive.contents(), &archive.files.remote);
    let local = contents.segments.range(remote.local_from()..);
    let complete = local.filter_map(|(&first, segment)| match (&segment.summary, &segment.index) {
        (Some(summary), _) => Some((first, summary.bytes)),
        (None, Some(index)) if index.ended && segment.is_synced() => Some((first, index.bytes)),
        _ => None,
    });
    let is_copied = |first, bytes| remote.label(first).is_some_and(|label| label.summary.bytes == bytes);
    complete.filter(|&(first, bytes)| !is_copied(first, bytes)).map(|(first, _)| first).collect()
}

/// The last segment that was offloaded, if it has an end mark that the stream has since gone past.
pub(crate) fn outdated_end(archive: &ChannelArchive) -> Option<Label> {
    let last = lock(&archive.files.remote.labels).last_key_value().map(|(_, label)| *label);
    last.filter(|label| label.ended && label.next < archive.status().next)
}

/// Stores the receipt, unless the segment has changed while it was being copied. Hold the directory's lock.
pub(crate) fn accept(archive: &ChannelArchive, copied: &Copied) -> Result<bool, StoreError> {
    let name = Name::Segment(copied.label.first);
    let length = archive.files.open(name, Access::Read)?.map(|file| file.length()).transpose();
    let is_same = length.map_err(archive.files.failed("read", name))? == Some(copied.length);
    is_same.then(|| archive.files.store_receipt(copied.label, copied.mount.as_deref())).transpose().map(|_| is_same)
}

/// Removes the oldest local segment, whose copy has just been accepted. Its index stays.
pub(crate) fn evict(archive: &ChannelArchive, first: Seq, end: Seq) -> Result<(), StoreError> {
    archive.files.remove(Name::Segment(first))?;
    *lock(&archive.files.remote.local_from) = end;
    Ok(())
}

pub(crate) struct Uploader<'a> {
    pub(crate) store: &'a dyn ObjectStore,
    pub(crate) info: &'a FeedInfo,
    pub(crate) archives: &'a [&'a ChannelArchive],
    pub(crate) is_private: bool,
    /// Called whenever the store has taken or given something.
    pub(crate) on_progress: &'a dyn Fn(),
}

/// The result of [`Uploader::upload`].
pub(crate) enum Upload {
    Copied(Copied),
    /// Someone has removed it from the disk.
    Deleted,
    /// The stream has gone on in it since it was due.
    Growing,
}

/// A copy that has just been read back.
pub(crate) struct Copied {
    label: Label,
    /// The local file's, beforehand.
    length: u64,
    mount: Option<String>,
    pub(crate) is_new: bool,
}

impl Uploader<'_> {
    /// Makes sure that the store has a segment, by reading it back: also if it did so some time ago.
    pub(crate) fn upload(&self, archive: &ChannelArchive, first: Seq) -> Result<Upload, StoreError> {
        let (files, name) = (&archive.files, Name::Segment(first));
        let Some(file) = files.open(name, Access::Read)? else { return Ok(Upload::Deleted) };
        let Some(index) = archive.index(first)? else { return Ok(Upload::Deleted) };
        let is_complete =
            |it: &Segment| it.summary.is_some() || index.ended && it.is_durable && it.synced_bytes >= index.bytes;
        if !archive.contents().segments.get(&first).is_some_and(is_complete) {
            return Ok(Upload::Growing);
        }
        let length = file.length().map_err(files.failed("read", name))?;
        // An existing copy is checked first, because the local segment may have been damaged after it was uploaded.
        if let Some(known) = files.remote.label(first).filter(|known| known.summary.bytes == index.bytes)
            && self.on(&known.object(files.stream, SEGMENT), |object| self.has(object, known.hash))?
        {
            self.upload_checkpoints(files, first..index.next)?;
            return Ok(Upload::Copied(Copied { label: known, length, mount: self.store.mount(), is_new: false }));
        }
        self.describe()?;
        let hash = self.hash(&*file, index.bytes).map_err(files.failed("read", name))?;
        let label = Label { first, next: index.next, summary: index.summary(), ended: index.ended, hash };
        self.put(&label.object(files.stream, SEGMENT), hash, &mut self.content(&*file, index.bytes, Some(hash)))?;
        // The index goes second, so that an index alone shows that a segment is missing.
        let index = files.encode(Name::Index(first), &index.encode());
        self.put(&label.object(files.stream, INDEX), xxh3_128(&index), &mut &index[..])?;
        self.upload_checkpoints(files, first..label.next)?;
        Ok(Upload::Copied(Copied { label, length, mount: self.store.mount(), is_new: true }))
    }

    /// They leave the disk with their segment, and a snapshot of the past would otherwise read from the very start.
    fn upload_checkpoints(&self, files: &Files, segment: Range<Seq>) -> Result<(), StoreError> {
        for name in files.list()? {
            if let Name::CheckpointAt(next) = name
                && segment.contains(&next)
                && let Some(file) = files.open(name, Access::Read)?
            {
                let length = file.length().map_err(files.failed("read", name))?;
                let hash = self.hash(&*file, length).map_err(files.failed("read", name))?;
                let object = checkpoint_object(files.stream, next, hash);
                self.put(&object, hash, &mut self.content(&*file, length, Some(hash)))?;
            }
        }
        Ok(())
    }

    fn content<'a>(&'a self, file: &'a dyn Readable, end: u64, expected: Option<u128>) -> FileReader<'a> {
        FileReader { file, offset: 0, end, hasher: Xxh3::new(), expected, on_progress: self.on_progress }
    }

    fn hash(&self, file: &dyn Readable, length: u64) -> io::Result<u128> {
        let mut content = self.content(file, length, None);
        io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut content), &mut io::sink())?;
        Ok(content.hasher.digest128())
    }

    /// Closes the session's existing objects to other users.
    pub(crate) fn make_private(&self) -> Result<(), StoreError> {
        self.on(&self.info.session.to_string(), |folder| self.store.make_private(folder))
    }

    /// Keeps a reader of the store from taking an earlier run's end for the end of the stream.
    pub(crate) fn retract_end(&self, archive: &ChannelArchive, end: Label) -> Result<(), StoreError> {
        self.describe()?;
        self.put(&end.object(archive.files.stream, CONTINUED), xxh3_128(&[]), &mut io::empty())
    }

    /// Done for every segment, so that a rule which expires old objects leaves the description of a feed that goes on.
    fn describe(&self) -> Result<(), StoreError> {
        let session = self.info.session;
        // Copies made under a mount point would be hidden once it was mounted again.
        if let Some(archive) = self.archives.iter().find(|archive| !lock(&archive.files.remote.labels).is_empty()) {
            self.on(&session.to_string(), |_| archive.files.check_mounted(self.store))?;
        }
        let earliest = self.archives.iter().map(|archive| archive.status().earliest).collect();
        let text = Description { info: self.info.clone(), earliest }.encode();
        let bytes = self.archives[0].files.encode(Name::Feed, text.as_bytes());
        let hash = xxh3_128(&bytes);
        self.on(&format!("{session}/{hash:032x}.{FEED}"), |object| self.write(object, hash, &mut &bytes[..]))
    }

    fn put(&self, object: &str, hash: u128, content: &mut dyn Read) -> Result<(), StoreError> {
        self.on(object, |object| if self.has(object, hash)? { Ok(()) } else { self.write(object, hash, content) })
    }

    fn write(&self, object: &str, hash: u128, content: &mut dyn Read) -> io::Result<()> {
        self.store.write(object, content)?;
        if self.is_private {
            self.store.make_private(object)?;
        }
        if self.has(object, hash)? { Ok(()) } else { Err(io::Error::other("it reads back with other content")) }
    }

    fn has(&self, object: &str, hash: u128) -> io::Result<bool> {
        let Some(length) = self.store.length(object)? else { return Ok(false) };
        let mut hasher = Xxh3::new();
        for offset in (0..length).step_by(MAX_FETCH_BYTES as usize) {
            hasher.update(&read_exactly(self.store, object, offset, MAX_FETCH_BYTES.min(length - offset))?);
            (self.on_progress)();
        }
        Ok(hasher.digest128() == hash)
    }

    fn on<T>(&self, object: &str, work: impl FnOnce(&str) -> io::Result<T>) -> Result<T, StoreError> {
        let path = || format!("{}/{object}", self.store.location()).into();
        work(object).map_err(|cause| StoreError::Io { action: "offload to", path: path(), cause })
    }
}

/// A file's bytes. Reading fails in place of ending if they are not those that the object is named for.
struct FileReader<'a> {
    file: &'a dyn Readable,
    offset: u64,
    end: u64,
    hasher: Xxh3,
    expected: Option<u128>,
    on_progress: &'a dyn Fn(),
}

impl Read for FileReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.end - self.offset).min(buffer.len() as u64) as usize;
        let count = self.file.read(self.offset, &mut buffer[..wanted])?;
        self.hasher.update(&buffer[..count]);
        self.offset += count as u64;
        (self.on_progress)();
        if count == 0 && !buffer.is_empty() && self.expected.is_some_and(|hash| hash != self.hasher.digest128()) {
            return Err(io::Error::other("the file changed while it was being copied"));
        }
        Ok(count)
    }
}
