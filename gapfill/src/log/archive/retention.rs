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
    pub(crate) first: Seq,
    pub(crate) end: Seq,
}

/// Removes what is due, and returns how many segments that was. Before each, `before_removing` is given the archive's
/// index in `archives` and the sequence number that will be its earliest.
pub(crate) fn expire(
    archives: &[&ChannelArchive],
    limits: Retention,
    now: SystemTime,
    mut before_removing: impl FnMut(usize, Seq),
) -> Result<u64, StoreError> {
    let mut removed = 0;
    while let Some((index, oldest)) = surplus(archives, limits, now)? {
        before_removing(index, oldest.end);
        remove(archives[index], oldest)?;
        removed += 1;
    }
    Ok(removed)
}

/// The segment that is next to leave the disk, if one is due, with its archive's index in `archives`.
pub(crate) fn surplus(
    archives: &[&ChannelArchive],
    limits: Retention,
    now: SystemTime,
) -> Result<Option<(usize, Oldest)>, StoreError> {
    let total_bytes = || archives.iter().map(|archive| local_bytes(archive)).sum::<u64>();
    let is_too_large = limits.bytes.is_some_and(|limit| total_bytes() > limit);
    if !is_too_large && limits.age.is_none() {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    for (index, archive) in archives.iter().enumerate() {
        candidates.extend(oldest(archive)?.map(|oldest| (index, oldest)));
    }
    let is_too_old =
        |modified| limits.age.is_some_and(|limit| now.duration_since(modified).is_ok_and(|age| age > limit));
    let oldest = candidates.into_iter().min_by_key(|(_, oldest)| oldest.modified);
    Ok(oldest.filter(|(_, oldest)| is_too_large || is_too_old(oldest.modified)))
}

fn local_bytes(archive: &ChannelArchive) -> u64 {
    let bytes = |it: &Segment| it.summary.map(|it| it.bytes).or(it.index.as_ref().map(|index| index.bytes));
    archive.contents().segments.range(archive.files.remote.local_from()..).filter_map(|(_, it)| bytes(it)).sum()
}

fn oldest(archive: &ChannelArchive) -> Result<Option<Oldest>, StoreError> {
    let contents = archive.contents();
    let mut local = contents.segments.range(archive.files.remote.local_from()..);
    let Some(((&first, Segment { summary: Some(_), .. }), (&end, _))) = local.next().zip(local.next()) else {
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
    Ok(Some(Oldest { modified: modified.map_err(archive.files.failed("read", name))?, first, end }))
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
