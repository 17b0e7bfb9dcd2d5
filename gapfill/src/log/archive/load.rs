//! Learns what a channel's folder holds, without changing it. It reads the catalog, one index and the last segment's
//! unindexed tail, however large the archive is.

use std::collections::{BTreeMap, BTreeSet};

use tickcast_wire::Seq;

use super::catalog::Catalog;
use super::index::Index;
use super::record::{Files, Name};
use super::scanner::Scanner;
use super::shelf::{Contents, Segment};
use crate::StoreError;

pub(super) fn contents_of(files: &Files) -> Result<Contents, StoreError> {
    // In this order, so that a segment which a running archiver expires meanwhile is not taken for a lost one.
    let names = files.list()?;
    let Catalog { earliest, reached, sealed } = Catalog::load(files)?;
    let mut contents = Contents { earliest, reached: reached.max(earliest), ..Contents::empty() };
    // A sealed segment stays listed even if it has been deleted: its times say which searches it would have answered.
    let mut segments: BTreeMap<_, _> =
        sealed.into_iter().map(|(first, summary)| (first, Segment::sealed(summary))).collect();
    for name in &names {
        match *name {
            Name::Segment(first) | Name::Index(first) if first < earliest => contents.litter.push(*name),
            Name::Segment(first) => drop(segments.entry(first).or_insert_with(Segment::unknown)),
            _ => {}
        }
    }
    // Those of the segments that have left the disk. One of marks alone stands for nothing.
    let mut offloaded = files.receipts()?;
    let local: BTreeSet<_> =
        names.iter().filter_map(|it| if let Name::Segment(first) = it { Some(*first) } else { None }).collect();
    offloaded.retain(|first, label| *first >= earliest && *first < label.next && !local.contains(first));
    segments.extend(offloaded.iter().map(|(first, label)| (*first, Segment::sealed(label.summary))));
    let after_last = || offloaded.values().next_back().map(|label| label.next);
    files
        .remote
        .set_local_from(local.first().copied().filter(|_| !offloaded.is_empty()).or_else(after_last).unwrap_or(Seq(0)));
    for name in names {
        if let Name::Index(first) = name
            && first >= earliest
            && segments.last_key_value().is_none_or(|(last, _)| first > *last)
        {
            contents.reached = contents.reached.max(Index::load(files, first).map_or(first, |index| index.next));
            contents.litter.push(name);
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
            contents.litter.extend(last.summary.is_none().then_some(Name::Index(first)));
        }
        Some(stored) => last.synced_bytes = stored.bytes,
        None => {}
    }
    // The segment that followed a sealed one is gone. What is appended next must be named after this one.
    Ok(Index { next: if last.summary.is_some() { index.next.max(first + 1) } else { index.next }, ..index })
}
