//! Makes what has been appended durable, while appending goes on.
//!
//! An index or a summary is stored only after the bytes that it describes are synced.

use std::io;
use std::ops::Range;

use tickcast_wire::Seq;

use super::catalog::Catalog;
use super::disk::{Access, File};
use super::index::Index;
use super::record::Name;
use super::shelf::{Segment, Shelf};
use crate::StoreError;
use crate::log::store::lock;

impl Segment {
    pub(super) fn is_synced(&self) -> bool {
        self.is_durable && self.index.as_ref().is_none_or(|index| index.bytes == self.synced_bytes)
    }
}

impl Shelf {
    pub(crate) fn is_synced(&self) -> bool {
        self.contents().segments.values().all(Segment::is_synced)
    }

    /// Once it succeeds, everything appended before the call survives power loss.
    pub(crate) fn sync(&self) -> Result<(), StoreError> {
        let _upkeep = lock(&self.upkeep);
        let is_due = |segment: &Segment| !segment.is_durable || segment.index.is_some();
        let due: Vec<Seq> = self.contents().segments.iter().filter(|it| is_due(it.1)).map(|it| *it.0).collect();
        due.into_iter().try_for_each(|first| self.sync_segment(first))?;
        // On a full disk the frames can be synced though the catalog cannot be written. It is tried again next time.
        let _ = self.store_catalog();
        Ok(())
    }

    fn sync_segment(&self, first: Seq) -> Result<(), StoreError> {
        let contents = self.contents();
        let Some(segment) = contents.segments.get(&first) else { return Ok(()) };
        let (index, is_last, is_synced) = (segment.index.clone(), contents.after(first).is_none(), segment.is_synced());
        let (is_durable, bytes) = (segment.is_durable, index.as_ref().map_or(0, |index| index.bytes));
        let (is_suspect, synced_bytes) = (segment.is_suspect, segment.synced_bytes);
        drop(contents);
        if !is_synced {
            // A segment that someone has deleted is a hole, and has nothing to sync.
            let synced = self.files.open(Name::Segment(first), Access::Write)?.map_or(Ok(()), |file| {
                if is_suspect && index.is_some() {
                    write_again(&*file, synced_bytes..bytes)?;
                } else if is_suspect {
                    write_again(&*file, Index::load(&self.files, first).map_or(0, |it| it.bytes)..file.length()?)?;
                }
                file.sync()?;
                if is_durable { Ok(()) } else { self.files.folder.sync() }
            });
            if let Some(segment) = self.contents().segments.get_mut(&first) {
                segment.is_suspect = synced.is_err();
                if synced.is_ok() {
                    (segment.is_durable, segment.synced_bytes) = (true, bytes);
                }
            }
            synced.map_err(self.files.failed("sync", Name::Segment(first)))?;
        }
        match index {
            Some(index) if !is_last => self.seal(first, &index),
            Some(index) if !is_synced => drop(index.store(&self.files, first)),
            _ => {}
        }
        Ok(())
    }

    /// Moves a complete, synced segment's index from memory to disk, or leaves it to be rebuilt. Hold `upkeep`.
    pub(super) fn seal(&self, first: Seq, index: &Index) {
        let _ = index.store(&self.files, first);
        let mut contents = self.contents();
        if let Some(segment) = contents.segments.get_mut(&first) {
            *segment = Segment::sealed(index.summary());
            contents.catalog_is_stale = true;
        }
    }

    /// Summarises one segment that the catalog lacked. Returns whether there was one.
    pub(crate) fn mend_catalog(&self) -> Result<bool, StoreError> {
        let is_lacking = |segment: &Segment| segment.is_durable && segment.summary.is_none() && segment.index.is_none();
        let lacking = self.contents().segments.iter().find(|it| is_lacking(it.1)).map(|it| *it.0);
        if let Some(first) = lacking {
            let index = self.index(first)?.unwrap_or(Index::new(first));
            let _upkeep = lock(&self.upkeep);
            self.seal(first, &index);
        } else if self.contents().catalog_is_stale {
            let _upkeep = lock(&self.upkeep);
            self.store_catalog()?;
        }
        Ok(lacking.is_some())
    }

    /// Hold `upkeep`.
    pub(super) fn store_catalog(&self) -> Result<(), StoreError> {
        let mut contents = self.contents();
        if !std::mem::take(&mut contents.catalog_is_stale) {
            return Ok(());
        }
        let sealed = contents.segments.iter().filter_map(|(first, segment)| Some((*first, segment.summary?))).collect();
        let catalog = Catalog { earliest: contents.earliest, reached: contents.reached.max(contents.next), sealed };
        drop(contents);
        catalog.store(&self.files).inspect_err(|_| self.contents().catalog_is_stale = true)
    }
}

/// After a failed sync Linux marks the pages as clean, so a second sync would succeed without writing them.
fn write_again(file: &dyn File, range: Range<u64>) -> io::Result<()> {
    const PIECE_BYTES: u64 = 256 << 10;
    for offset in range.clone().step_by(PIECE_BYTES as usize) {
        let mut piece = vec![0; PIECE_BYTES.min(range.end - offset) as usize];
        let count = file.read(offset, &mut piece)?;
        file.write(offset, &piece[..count])?;
    }
    Ok(())
}
