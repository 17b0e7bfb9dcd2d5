//! Puts frames in a hole of a mirror's archive, while no store has it open.
//!
//! What follows them in their segment is first copied to a segment of its own, so a crash at any step deletes nothing.

use std::ops::Range;

use tickcast_wire::Seq;

use super::aside::{copy_from, cut_at, write_segment};
use super::catalog::Catalog;
use super::record::{Files, HEADER_BYTES, Name};
use super::{Scanner, Step};
use crate::StoreError;

/// `frames` hold every one of these numbers, and no other.
pub(crate) fn fill_hole(files: &Files, numbers: Range<Seq>, frames: &[u8]) -> Result<(), StoreError> {
    let names = files.list()?;
    let firsts = || names.iter().filter_map(|name| if let Name::Segment(first) = name { Some(*first) } else { None });
    let from = firsts().filter(|first| *first <= numbers.start).max().unwrap_or(numbers.start);
    let changed = from..numbers.end;

    let mut catalog = Catalog::load(files)?;
    catalog.sealed.retain(|(first, _)| !changed.contains(first));
    catalog.store(files)?;
    files.remove(Name::Index(numbers.start))?;
    for first in firsts().filter(|first| changed.contains(first)) {
        files.remove(Name::Index(first))?;
        let (kept_bytes, rest) = divide(files, first, &numbers)?;
        // A segment of that name already has all that follows, but for marks.
        if let Some((offset, name)) = rest.filter(|(_, name)| !names.contains(name)) {
            copy_from(files, first, offset, files, name)?;
        }
        if first < numbers.start { cut_at(files, first, kept_bytes) } else { files.remove(Name::Segment(first)) }?;
    }
    write_segment(files, Name::Segment(numbers.start), |file| file.write(HEADER_BYTES, frames))
}

/// Where a segment's frames from before these numbers end; and where those from after begin, with a name for them.
fn divide(files: &Files, first: Seq, numbers: &Range<Seq>) -> Result<(u64, Option<(u64, Name)>), StoreError> {
    let (mut scanner, mut kept_bytes) = (Scanner::open(files, first)?, HEADER_BYTES);
    while let Some(scanner) = &mut scanner {
        match scanner.step()? {
            Step::Frame(header) if header.end() <= numbers.start => kept_bytes = scanner.offset(),
            Step::Frame(header) if header.first() >= numbers.end => {
                let offset = scanner.offset() - header.length() as u64;
                return Ok((kept_bytes, Some((offset, Name::Segment(header.first())))));
            }
            Step::End => break,
            _ => {}
        }
    }
    Ok((kept_bytes, None))
}
