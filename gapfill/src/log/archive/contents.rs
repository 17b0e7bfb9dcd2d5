//! What a channel's folder holds. Loading that changes nothing, and reads only the catalog, one index and the last
//! segment's unindexed tail, however large the archive is.
//!
//! The catalog stores what retention has removed, how far the archive has reached, and a summary of each segment so
//! that none need be opened. If it is lost, nothing wrong is served, but what retention removed is reported as lost.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use tickcast_wire::{Seq, Timestamp};

use super::files::Files;
use super::format::{Name, Summary, Times, take_words, to_bytes};
use super::index::Index;
use super::scanner::Scanner;
use crate::log::{StoreError, lock};

pub(super) struct Segment {
    /// Once it is sealed and synced.
    pub(super) summary: Option<Summary>,
    /// Until then, if this process may have added to it.
    pub(super) index: Option<Index>,
    pub(super) synced_bytes: u64,
    /// This process has synced its name and its bytes, at least once.
    pub(super) is_durable: bool,
    /// A sync has failed, or may have in an earlier process. The bytes that no index covers may then be in memory
    /// alone, though marked as written.
    pub(super) is_suspect: bool,
}

impl Segment {
    pub(super) fn unknown() -> Self {
        Self { summary: None, index: None, synced_bytes: 0, is_durable: false, is_suspect: true }
    }

    pub(super) fn is_synced(&self) -> bool {
        self.is_durable && self.index.as_ref().is_none_or(|index| index.bytes == self.synced_bytes)
    }

    pub(super) fn sealed(summary: Summary) -> Self {
        Self { summary: Some(summary), is_durable: true, ..Self::unknown() }
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub(super) segments: BTreeMap<Seq, Segment>,
    /// Everything below was removed on purpose.
    pub(super) earliest: Seq,
    /// The sequence number after the last frame.
    pub(super) next: Seq,
    /// That frame is an end mark.
    pub(super) ended: bool,
    /// Everything below was published. It is above `next` if the archive once went further.
    pub(super) reached: Seq,
    /// The end of a clean stop, if the directory has recorded one.
    pub(super) stopped_at: Option<Seq>,
    /// Where a run began whose ring is gone, and which did not stop cleanly.
    pub(super) lost_run: Option<Seq>,
    /// Files that a crash left, or that describe bytes which are gone. The writer removes them before it appends.
    pub(super) stale_files: Vec<Name>,
    pub(super) catalog_is_stale: bool,
}

impl Contents {
    /// What the catalog alone says.
    pub(super) fn of_catalog(files: &Files) -> Result<Self, StoreError> {
        let body = files.load(Name::Catalog)?.unwrap_or_default();
        let mut body = &body[..];
        let [earliest, reached] = take_words(&mut body).map_or([Seq::FIRST; 2], |words| words.map(Seq));
        let sealed = std::iter::from_fn(|| take_words(&mut body)).map(|[first, bytes, least, greatest]| {
            let times = Times { least: Timestamp(least), greatest: Timestamp(greatest) };
            (Seq(first), Segment::sealed(Summary { bytes, times }))
        });
        Ok(Self { segments: sealed.collect(), earliest, reached: reached.max(earliest), ..Self::default() })
    }

    pub(super) fn encode_catalog(&self) -> Vec<u8> {
        let sealed = self.segments.iter().filter_map(|(first, segment)| Some((first, segment.summary?)));
        let rows = sealed.flat_map(|(first, it)| [first.0, it.bytes, it.times.least.0, it.times.greatest.0]);
        to_bytes([self.earliest.0, self.reached.max(self.next).0].into_iter().chain(rows))
    }

    pub(super) fn after(&self, first: Seq) -> Option<Seq> {
        self.segments.range((Bound::Excluded(first), Bound::Unbounded)).next().map(|(first, _)| *first)
    }
}

pub(super) fn contents_of(files: &Files) -> Result<Contents, StoreError> {
    // In this order, so that a segment which a running archiver expires meanwhile is not taken for a lost one.
    let names = files.list()?;
    let mut contents = Contents::of_catalog(files)?;
    // A sealed segment stays listed even if it has been deleted: its times say which searches it would have answered.
    let (earliest, mut segments) = (contents.earliest, std::mem::take(&mut contents.segments));
    for name in &names {
        match *name {
            Name::Segment(first) | Name::Index(first) if first < earliest => contents.stale_files.push(*name),
            Name::Segment(first) => drop(segments.entry(first).or_insert_with(Segment::unknown)),
            _ => {}
        }
    }
    // The receipts of segments that have left the disk. A segment that holds only marks covers no message.
    let mut offloaded = files.receipts()?;
    let local: BTreeSet<_> = names.iter().filter_map(|name| name.segment()).collect();
    offloaded.retain(|first, label| *first >= earliest && *first < label.next && !local.contains(first));
    segments.extend(offloaded.iter().map(|(first, label)| (*first, Segment::sealed(label.summary))));
    let after_last = || offloaded.values().next_back().map(|label| label.next);
    let local_from = local.first().copied().filter(|_| !offloaded.is_empty()).or_else(after_last);
    *lock(&files.remote.local_from) = local_from.unwrap_or(Seq(0));
    for name in names {
        if let Name::Index(first) = name
            && first >= earliest
            && segments.last_key_value().is_none_or(|(last, _)| first > *last)
        {
            contents.reached = contents.reached.max(Index::load(files, first).map_or(first, |index| index.next));
            contents.stale_files.push(name);
        }
    }
    contents.next = earliest;
    if let Some((&first, last)) = segments.iter_mut().next_back() {
        let index = match offloaded.get(&first) {
            // Opening never waits for the object store.
            Some(label) => Index { next: label.next, ended: label.ended, ..Index::new(first) },
            None => index_of_last(files, first, last, &mut contents)?,
        };
        (contents.next, contents.ended) = (index.next, index.ended);
        last.index = last.summary.is_none().then_some(index);
    }
    contents.segments = segments;
    Ok(contents)
}

fn index_of_last(files: &Files, first: Seq, last: &mut Segment, contents: &mut Contents) -> Result<Index, StoreError> {
    let stored = Index::load(files, first);
    let index = match Scanner::open(files, first)? {
        Some(mut scanner) => Index::build(&mut scanner, first, stored.as_ref())?,
        None => Index::new(first),
    };
    match stored {
        // An index covers only what was synced, so this much has been cut off or damaged since.
        Some(stored) if stored.bytes > index.bytes || stored.next > index.next => {
            contents.reached = contents.reached.max(stored.next);
            contents.stale_files.extend(last.summary.is_none().then_some(Name::Index(first)));
        }
        Some(stored) => last.synced_bytes = stored.bytes,
        None => {}
    }
    // The segment that followed a sealed one is gone. What is appended next must be named after this one.
    Ok(Index { next: if last.summary.is_some() { index.next.max(first + 1) } else { index.next }, ..index })
}
