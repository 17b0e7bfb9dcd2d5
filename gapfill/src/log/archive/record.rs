//! The archive's files: their names, the header that each starts with, and how the small ones are replaced whole.
//!
//! Later versions keep the header's first 16 bytes as they are, so that this one can tell them from damage.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session};

use super::disk::{Access, File, Folder};
use super::objects::Remote;
use crate::StoreError;

pub(crate) const HEADER_BYTES: u64 = 32;
const VERSION: u32 = 1;
/// A longer file is damaged, and is not read into memory.
const MAX_RECORD_BYTES: u64 = 160 << 20;
const MAX_CHECKPOINT_BYTES: u64 = 13 << 30;

/// A file in a channel's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Segment(Seq),
    Index(Seq),
    Catalog,
    Checkpoint,
    /// Only in an object store, where a hash precedes this name.
    Feed,
}

impl Name {
    /// The segment or index that has this name.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (digits, extension) = text.split_once('.').filter(|(digits, _)| digits.len() == 20)?;
        let first = digits.parse().ok().map(Seq).filter(|first| (Seq::FIRST..Seq::MAX).contains(first))?;
        match extension {
            "segment" => Some(Self::Segment(first)),
            "index" => Some(Self::Index(first)),
            _ => None,
        }
    }

    pub(crate) fn text(self) -> String {
        match self {
            Self::Segment(first) => format!("{:020}.segment", first.0),
            Self::Index(first) => format!("{:020}.index", first.0),
            Self::Catalog => "catalog".into(),
            Self::Checkpoint => "checkpoint".into(),
            Self::Feed => "feed".into(),
        }
    }

    fn magic_and_first(self) -> (&'static [u8; 8], Seq) {
        match self {
            Self::Segment(first) => (b"tickarch", first),
            Self::Index(first) => (b"tickindx", first),
            Self::Catalog => (b"tickctlg", Seq(0)),
            Self::Checkpoint => (b"ticksnap", Seq(0)),
            Self::Feed => (b"tickfeed", Seq(0)),
        }
    }
}

/// Whose frames these are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stream {
    pub(crate) session: Session,
    pub(crate) channel: Channel,
}

impl Stream {
    /// Whether a frame can be the next in this stream, once the numbers below `next` are past.
    #[inline]
    pub(crate) fn continues_with(self, frame: &FrameHeader, next: Seq) -> bool {
        let logged = matches!(frame.kind(), FrameKind::Data | FrameKind::Heartbeat | FrameKind::End);
        logged && frame.session() == self.session && frame.channel() == self.channel && frame.first() >= next
    }
}

/// One channel's files. Every error names its path.
pub(crate) struct Files {
    pub(crate) folder: Box<dyn Folder>,
    pub(crate) stream: Stream,
    pub(crate) remote: Remote,
}

impl Files {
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
        if self.remote.is_all {
            return self.open_object(name);
        }
        match self.folder.open(&name.text(), access) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(self.failed("open", name)),
        }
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
        self.open(name, Access::Read)?.map_or(Ok(None), |file| self.body_of(name, &*file))
    }

    pub(super) fn body_of(&self, name: Name, file: &dyn File) -> Result<Option<Vec<u8>>, StoreError> {
        let length = file.length().map_err(self.failed("read", name))?;
        let limit = if name == Name::Checkpoint { MAX_CHECKPOINT_BYTES } else { MAX_RECORD_BYTES };
        let mut bytes = vec![0; if length > limit { 0 } else { length as usize }];
        file.read(0, &mut bytes).map_err(self.failed("read", name))?;
        if !self.is_sound(name, &bytes)? {
            return Ok(None);
        }
        bytes.drain(..HEADER_BYTES as usize);
        Ok(Some(bytes))
    }

    /// Replaces a small file. All but an index, which is cheap to rebuild, are durable when it returns.
    pub(crate) fn store(&self, name: Name, body: &[u8]) -> Result<(), StoreError> {
        let durable = !matches!(name, Name::Index(_));
        let draft = if durable { name.text() + ".draft" } else { "index.draft".into() };
        let replace = || {
            let file = self.folder.open(&draft, Access::Create)?;
            file.write(0, &self.encode(name, body))?;
            if durable {
                file.sync()?;
            }
            self.folder.rename(&draft, &name.text())?;
            if durable { self.folder.sync() } else { Ok(()) }
        };
        replace().inspect_err(|_| drop(self.folder.remove(&draft))).map_err(self.failed("write", name))
    }
}

pub(crate) fn to_bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Takes `N` words off the front of `bytes`.
pub(crate) fn take_words<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let (words, rest) = bytes.split_at_checked(N * 8)?;
    *bytes = rest;
    Some(std::array::from_fn(|at| u64::from_le_bytes(words.as_chunks().0[at])))
}
