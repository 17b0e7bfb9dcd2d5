//! Removes the oldest segments, across all channels, once they are too many or too old.
//!
//! The catalog records a removal before it happens, which is what tells it from a loss. A channel's last segment is
//! never removed. With an object store the same choice is made among the local segments, and the offloader acts on it.

use std::time::{Duration, SystemTime};

use tickcast_wire::Seq;

use super::channel::ChannelArchive;
use super::contents::Segment;
use super::disk::Access;
use super::format::Name;
use crate::log::{StoreError, lock};

/// How much stays on the disk, of all channels together.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub(crate) bytes: Option<u64>,
    pub(crate) age: Option<Duration>,
}

pub(crate) struct Oldest {
    modified: SystemTime,
    bytes: u64,
    pub(crate) first: Seq,
    pub(crate) end: Seq,
}

/// The oldest segments of one archive, which are due to be removed.
#[derive(Default)]
pub(crate) struct Expiry {
    segments: Vec<Oldest>,
    pub(crate) bytes: u64,
}

impl Expiry {
    /// The sequence number that will be the archive's earliest, if anything is due.
    pub(crate) fn end(&self) -> Option<Seq> {
        self.segments.last().map(|oldest| oldest.end)
    }

    /// Returns how many segments it removed.
    pub(crate) fn remove(self, archive: &ChannelArchive) -> Result<u64, StoreError> {
        self.segments.into_iter().try_fold(0, |removed, oldest| remove(archive, oldest).map(|()| removed + 1))
    }
}

/// All that is due, for each of the `archives`.
pub(crate) fn expiries(
    archives: &[&ChannelArchive],
    limits: Retention,
    now: SystemTime,
) -> Result<Vec<Expiry>, StoreError> {
    let mut due: Vec<_> = archives.iter().map(|_| Expiry::default()).collect();
    while let Some((index, oldest)) = surplus_after(archives, &due, limits, now)? {
        due[index].bytes += oldest.bytes;
        due[index].segments.push(oldest);
    }
    Ok(due)
}

/// The segment that is next to leave the disk, if one is due, with its archive's index in `archives`.
pub(crate) fn surplus(
    archives: &[&ChannelArchive],
    limits: Retention,
    now: SystemTime,
) -> Result<Option<(usize, Oldest)>, StoreError> {
    surplus_after(archives, &[], limits, now)
}

/// The same, once those that are `due` have left.
fn surplus_after(
    archives: &[&ChannelArchive],
    due: &[Expiry],
    limits: Retention,
    now: SystemTime,
) -> Result<Option<(usize, Oldest)>, StoreError> {
    let start = |index: usize| {
        due.get(index).and_then(Expiry::end).unwrap_or_else(|| archives[index].files.remote.local_from())
    };
    let total_bytes = || (0..archives.len()).map(|index| local_bytes(archives[index], start(index))).sum::<u64>();
    let is_too_large = limits.bytes.is_some_and(|limit| total_bytes() > limit);
    if !is_too_large && limits.age.is_none() {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    for (index, archive) in archives.iter().enumerate() {
        candidates.extend(oldest(archive, start(index))?.map(|oldest| (index, oldest)));
    }
    let is_too_old =
        |modified| limits.age.is_some_and(|limit| now.duration_since(modified).is_ok_and(|age| age > limit));
    let oldest = candidates.into_iter().min_by_key(|(_, oldest)| oldest.modified);
    Ok(oldest.filter(|(_, oldest)| is_too_large || is_too_old(oldest.modified)))
}

fn local_bytes(archive: &ChannelArchive, start: Seq) -> u64 {
    let bytes = |it: &Segment| it.summary.map(|it| it.bytes).or(it.index.as_ref().map(|index| index.bytes));
    archive.contents().segments.range(start..).filter_map(|(_, it)| bytes(it)).sum()
}

fn oldest(archive: &ChannelArchive, start: Seq) -> Result<Option<Oldest>, StoreError> {
    let contents = archive.contents();
    let mut local = contents.segments.range(start..);
    let Some(((&first, &Segment { summary: Some(summary), .. }), (&end, _))) = local.next().zip(local.next()) else {
        return Ok(None);
    };
    drop(contents);
    let name = Name::Segment(first);
    // A deleted segment has no age, so it takes that of the next segment, and is reported as a loss until then.
    let file = match archive.files.open(name, Access::Read)? {
        None => archive.files.open(Name::Segment(end), Access::Read)?,
        found => found,
    };
    let modified = file.map_or(Ok(SystemTime::UNIX_EPOCH), |file| file.modified());
    let modified = modified.map_err(archive.files.failed("read", name))?;
    Ok(Some(Oldest { modified, bytes: summary.bytes, first, end }))
}

fn remove(archive: &ChannelArchive, Oldest { first, end, .. }: Oldest) -> Result<(), StoreError> {
    let _maintenance = lock(&archive.maintenance);
    archive.change(|contents| {
        contents.segments.remove(&first);
        contents.earliest = end;
        contents.catalog_is_stale = true;
    });
    // On a full disk the segment must go first. A crash just then makes it look lost, which errs on the safe side.
    let _ = archive.store_catalog();
    archive.files.remove(Name::Segment(first))?;
    archive.files.remove(Name::Index(first))?;
    archive.store_catalog()
}
