//! What a reader sees: the folders, the files' names, and each kind's columns.
//!
//! A name has one type in every kind, so that kinds can be read together. No file has `kind` or `date`, which readers
//! take from the folders.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tickcast_formats::internal::OutputColumn::{self, Field, SendTime, Symbol, Venue};
use tickcast_formats::internal::new_parquet_file;
use tickcast_wire::Timestamp;
use tickcast_wire::internal::{Column, Kind};

pub(crate) const DAY_NS: u64 = 86_400_000_000_000;

/// A Parquet file with no row and the columns of every kind. Given the whole directory, pandas takes the columns of the
/// first file by name, and drops all others in silence; so this name comes before `kind=`. No `*.parquet` matches it.
pub(crate) const SCHEMA_FILE: &str = "columns.schema";

/// What a folder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub(crate) enum RowKind {
    /// Anything with a sequence number.
    Logged(Kind),
    Lost,
    Break,
    Session,
}

impl From<RowKind> for &str {
    fn from(kind: RowKind) -> Self {
        kind.name()
    }
}

impl TryFrom<String> for RowKind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::all().find(|kind| kind.name() == name).ok_or_else(|| format!("this release has no kind {name:?}"))
    }
}

impl RowKind {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Kind::ALL.iter().copied().map(Self::Logged).chain([Self::Lost, Self::Break, Self::Session])
    }

    pub(crate) fn folder(self) -> PathBuf {
        format!("kind={}", self.name()).into()
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Logged(kind) => kind.name(),
            Self::Lost => "lost",
            Self::Break => "break",
            Self::Session => "session",
        }
    }

    pub(crate) fn is_notice(self) -> bool {
        !matches!(self, Self::Logged(kind) if kind.has_topic())
    }

    pub(crate) fn columns(self) -> Vec<OutputColumn> {
        use Column::{
            After, Channel, Code, First, Last, MarksBooks, Next, Payload, Previous, ReceiveTime, Seq, Session, Source,
            Time, Topic, Until, VenueSeq, Via,
        };
        let fields = |columns: &[Column]| Vec::from_iter(columns.iter().copied().map(Field));
        let own = match self {
            Self::Lost => return fields(&[Time, First, Last, Session, Channel]),
            Self::Break => return fields(&[Time, After, Next, Session, Channel]),
            Self::Session => return fields(&[Time, Previous, Session]),
            Self::Logged(Kind::SourceGap) => fields(&[Source, First, Last, Until, MarksBooks]),
            Self::Logged(Kind::SourceStale | Kind::SourceLive) => fields(&[Source]),
            Self::Logged(Kind::Opaque) => fields(&[Payload]),
            Self::Logged(Kind::Unknown) => fields(&[Code, Payload]),
            Self::Logged(kind) => {
                kind.fields().iter().map(|field| field.column).chain([VenueSeq, ReceiveTime]).map(Field).collect()
            }
        };
        let identity = fields(&[Session, Channel, Seq, Via]);
        match self.is_notice() {
            true => [vec![Field(Time)], own, identity].concat(),
            false => [vec![Field(Time), Symbol, Venue], own, vec![SendTime, Field(Topic)], identity].concat(),
        }
    }
}

/// The bytes of [`SCHEMA_FILE`].
pub(crate) fn schema() -> Vec<u8> {
    let kept = Vec::from_iter(RowKind::all().flat_map(RowKind::columns));
    let columns = Vec::from_iter(OutputColumn::ALL.into_iter().filter(|column| kept.contains(column)));
    new_parquet_file(Vec::new(), &columns).and_then(|file| file.into_inner()).expect("it is written to memory")
}

/// The period that has this time. Each day's first starts at midnight UTC, and its last may be short.
#[inline]
pub(crate) fn period_of(time: Timestamp, every_ns: u64) -> Range<u64> {
    let midnight = time.0 - time.0 % DAY_NS;
    let start = time.0 - (time.0 - midnight) % every_ns;
    start..start.saturating_add(every_ns).min(midnight.saturating_add(DAY_NS))
}

/// Which file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileName {
    /// Counts the recording's files, so that a period's later files sort after its first.
    pub(crate) number: u64,
    pub(crate) kind: RowKind,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
}

impl FileName {
    /// Within the data set.
    pub(crate) fn path(&self) -> PathBuf {
        let start = Timestamp(self.start_ns).to_string();
        let (date, clock) = (&start[..10], start[11..19].replace(':', ""));
        self.kind.folder().join(format!("date={date}/{clock}-{:08}.parquet", self.number))
    }
}
