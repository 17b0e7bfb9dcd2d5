//! Removes the oldest segments, across all channels, once they are too many or too old.
//!
//! The catalog records a removal before it happens, which is what tells it from a loss. A channel's last segment is
//! never removed. With an object store the same choice is made among the local segments, and the offloader acts on it.

use std::time::SystemTime;

use tickcast_wire::Seq;

use super::disk::Access;
use super::record::Name;
use super::shelf::{Segment, Shelf};
use crate::log::store::lock;
use crate::{ArchiveOptions, StoreError};

pub(crate) struct Oldest {
    modified: SystemTime,
    pub(crate) first: Seq,
    pub(crate) end: Seq,
}

impl Shelf {
    fn bytes(&self) -> u64 {
        let bytes = |it: &Segment| it.summary.map(|it| it.bytes).or(it.index.as_ref().map(|index| index.bytes));
        self.contents().segments.range(self.files.remote.local_from()..).filter_map(|(_, it)| bytes(it)).sum()
    }

    fn oldest(&self) -> Result<Option<Oldest>, StoreError> {
        let contents = self.contents();
        let sealed = contents
            .segments
            .range(self.files.remote.local_from()..)
            .next()
            .filter(|(_, segment)| segment.summary.is_some());
        let Some((first, end)) = sealed.and_then(|(first, _)| Some((*first, contents.after(*first)?))) else {
            return Ok(None);
        };
        drop(contents);
        let name = Name::Segment(first);
        // One that was deleted stays a loss until the segment after it is as old as it would have had to be.
        let file = match self.files.open(name, Access::Read)? {
            None => self.files.open(Name::Segment(end), Access::Read)?,
            found => found,
        };
        let modified = file.map_or(Ok(SystemTime::UNIX_EPOCH), |file| file.modified());
        Ok(Some(Oldest { modified: modified.map_err(self.files.failed("read", name))?, first, end }))
    }

    fn remove(&self, Oldest { first, end, .. }: Oldest) -> Result<(), StoreError> {
        let _upkeep = lock(&self.upkeep);
        self.change(|contents| {
            contents.segments.remove(&first);
            (contents.earliest, contents.catalog_is_stale) = (end, true);
        });
        // On a full disk the segment must go first. A crash just then makes it look lost, which errs on the safe side.
        let _ = self.store_catalog();
        self.files.remove(Name::Segment(first))?;
        self.files.remove(Name::Index(first))?;
        self.store_catalog()
    }
}

/// Removes what is due, and returns how many segments that was. Before each, `before_removing` is given the shelf's
/// place in `shelves` and the number that will be its earliest.
pub(crate) fn expire(
    shelves: &[&Shelf],
    options: &ArchiveOptions,
    now: SystemTime,
    mut before_removing: impl FnMut(usize, Seq),
) -> Result<u64, StoreError> {
    let mut removed = 0;
    while let Some((place, oldest)) = surplus(shelves, options, now)? {
        before_removing(place, oldest.end);
        shelves[place].remove(oldest)?;
        removed += 1;
    }
    Ok(removed)
}

/// The segment that is next to leave the disk, if one is due, with its shelf's place in `shelves`.
pub(crate) fn surplus(
    shelves: &[&Shelf],
    options: &ArchiveOptions,
    now: SystemTime,
) -> Result<Option<(usize, Oldest)>, StoreError> {
    let total_bytes = || shelves.iter().map(|shelf| shelf.bytes()).sum::<u64>();
    let is_too_large = options.retain_bytes.is_some_and(|limit| total_bytes() > limit);
    if !is_too_large && options.retain_age.is_none() {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    for (place, shelf) in shelves.iter().enumerate() {
        candidates.extend(shelf.oldest()?.map(|oldest| (place, oldest)));
    }
    let is_too_old =
        |modified| options.retain_age.is_some_and(|limit| now.duration_since(modified).is_ok_and(|age| age > limit));
    let oldest = candidates.into_iter().min_by_key(|(_, oldest)| oldest.modified);
    Ok(oldest.filter(|(_, oldest)| is_too_large || is_too_old(oldest.modified)))
}
