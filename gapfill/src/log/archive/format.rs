//! The vocabulary of the archive's files: their names, whose frames they hold, and what is remembered of a segment.

use tickcast_wire::internal::{Frame, FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

pub(crate) const HEADER_BYTES: u64 = 32;

/// A file in a channel's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Segment(Seq),
    Index(Seq),
    Catalog,
    /// The one that a stop leaves for the next start.
    Checkpoint,
    CheckpointAt(Seq),
    /// Only in an object store, where a hash precedes this name.
    Feed,
}

impl Name {
    /// The segment, index or checkpoint that has this name.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (digits, extension) = text.split_once('.').filter(|(digits, _)| digits.len() == 20)?;
        let first = digits.parse().ok().map(Seq).filter(|first| (Seq::FIRST..Seq::MAX).contains(first))?;
        match extension {
            "segment" => Some(Self::Segment(first)),
            "index" => Some(Self::Index(first)),
            "checkpoint" => Some(Self::CheckpointAt(first)),
            _ => None,
        }
    }

    pub(crate) fn text(self) -> String {
        match self {
            Self::Segment(first) => format!("{:020}.segment", first.0),
            Self::Index(first) => format!("{:020}.index", first.0),
            Self::Catalog => "catalog".into(),
            Self::Checkpoint => "checkpoint".into(),
            Self::CheckpointAt(next) => format!("{:020}.checkpoint", next.0),
            Self::Feed => "feed".into(),
        }
    }

    /// The first sequence number, if it is a segment.
    pub(super) fn segment(self) -> Option<Seq> {
        if let Self::Segment(first) = self { Some(first) } else { None }
    }

    pub(super) fn magic_and_first(self) -> (&'static [u8; 8], Seq) {
        match self {
            Self::Segment(first) => (b"tickarch", first),
            Self::Index(first) => (b"tickindx", first),
            Self::Catalog => (b"tickctlg", Seq(0)),
            Self::Checkpoint => (b"ticksnap", Seq(0)),
            Self::CheckpointAt(next) => (b"ticksnap", next),
            Self::Feed => (b"tickfeed", Seq(0)),
        }
    }
}

/// Whose frames these are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamId {
    pub(crate) session: Session,
    pub(crate) channel: Channel,
}

impl StreamId {
    /// Whether a frame can be the next in this stream, once the sequence numbers below `next` are past.
    #[inline]
    pub(crate) fn continues_with(self, frame: &FrameHeader, next: Seq) -> bool {
        let logged = matches!(frame.kind(), FrameKind::Data | FrameKind::Heartbeat | FrameKind::End);
        logged && frame.session() == self.session && frame.channel() == self.channel && frame.first() >= next
    }
}

/// The least and the greatest of some event times, which come in no particular order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Times {
    pub(crate) least: Timestamp,
    pub(crate) greatest: Timestamp,
}

impl Times {
    pub(super) const NONE: Self = Self { least: Timestamp(u64::MAX), greatest: Timestamp(0) };
    pub(crate) const ANY: Self = Self { least: Timestamp(0), greatest: Timestamp(u64::MAX) };

    #[inline]
    pub(super) fn join(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }
}

/// What is remembered of a segment that is complete and synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(super) bytes: u64,
    pub(super) times: Times,
}

pub(crate) fn frames_in(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || Frame::already_checked(bytes).ok().inspect(|frame| bytes = &bytes[frame.length()..]))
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
