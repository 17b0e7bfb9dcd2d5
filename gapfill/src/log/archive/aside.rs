//! Changes where a mirror's archive starts or ends, while no store has it open.
//!
//! A tail is moved last segment first, so a crash leaves a shorter archive of the same frames and deletes nothing.

use std::{fs, io};

use tickcast_wire::Seq;

use super::catalog::Catalog;
use super::disk::{Access, File};
use super::record::{Files, HEADER_BYTES, Name, take_words};
use super::{Scanner, Step};
use crate::StoreError;

/// Records that an empty archive starts at `earliest`, so that what came before counts as expired and not as lost.
pub(crate) fn begin_at(files: &Files, earliest: Seq) -> Result<(), StoreError> {
    files.folder.make().map_err(files.folder_failed("create"))?;
    Catalog { earliest, reached: earliest, sealed: Vec::new() }.store(files)
}

/// Moves all from the number `cut` on to the empty archive `side`.
pub(crate) fn move_tail(files: &Files, cut: Seq, side: &Files) -> Result<(), StoreError> {
    begin_at(side, cut)?;
    files.recall_tail(cut, side)?;
    let names = files.list()?;
    let mut firsts: Vec<_> =
        names.iter().filter_map(|name| if let Name::Segment(first) = name { Some(*first) } else { None }).collect();
    firsts.sort_unstable();
    let (kept, moved) = firsts.split_at(firsts.partition_point(|first| *first < cut));
    let changed_from = kept.last().copied().unwrap_or(cut);

    // First all that remembers how far the archive went.
    let checkpoint = files.load(Name::Checkpoint)?;
    if checkpoint.and_then(|body| take_words(&mut &body[..])).is_some_and(|[next]| Seq(next) > cut) {
        files.remove(Name::Checkpoint)?;
    }
    for name in names.iter().filter(|name| matches!(name, Name::Index(first) if *first >= changed_from)) {
        files.remove(*name)?;
    }
    let mut catalog = Catalog::load(files)?;
    catalog.sealed.retain(|(first, _)| *first < changed_from);
    let earliest = catalog.earliest.min(cut);
    Catalog { earliest, reached: earliest, ..catalog }.store(files)?;

    for name in moved.iter().rev().map(|first| Name::Segment(*first)) {
        fs::rename(files.path(name), side.path(name)).map_err(files.failed("move", name))?;
    }
    [side, files].iter().try_for_each(|files| files.folder.sync().map_err(files.folder_failed("sync")))?;
    kept.last().map_or(Ok(()), |&first| split(files, first, cut, side))
}

/// Copies a segment's frames from `cut` on, and only then cuts them off.
fn split(files: &Files, first: Seq, cut: Seq, side: &Files) -> Result<(), StoreError> {
    let Some(mut scanner) = Scanner::open(files, first)? else { return Ok(()) };
    let (offset, name) = loop {
        match scanner.step()? {
            Step::Frame(header) if header.end() > cut => {
                break (scanner.offset() - header.length() as u64, Name::Segment(header.first()));
            }
            Step::End => return Ok(()),
            _ => {}
        }
    };
    copy_from(files, first, offset, side, name)?;
    cut_at(files, first, offset)
}

/// Makes a segment called `name` in `side`, of all that the segment `first` has from `offset` on.
pub(super) fn copy_from(files: &Files, first: Seq, offset: u64, side: &Files, name: Name) -> Result<(), StoreError> {
    let Some(source) = files.open(Name::Segment(first), Access::Read)? else { return Ok(()) };
    write_segment(side, name, |target| {
        let (mut buffer, mut copied) = (vec![0; 1 << 20], 0);
        while let length @ 1.. = source.read(offset + copied, &mut buffer)? {
            target.write(HEADER_BYTES + copied, &buffer[..length])?;
            copied += length as u64;
        }
        Ok(())
    })
}

/// Makes a whole, durable segment in place of any of that name. `write_frames` writes what follows the header.
pub(super) fn write_segment(
    files: &Files,
    name: Name,
    write_frames: impl FnOnce(&dyn File) -> io::Result<()>,
) -> Result<(), StoreError> {
    const DRAFT: &str = "segment.draft";
    let write = || {
        let draft = files.folder.open(DRAFT, Access::Create)?;
        draft.write(0, &files.encode(name, &[]))?;
        write_frames(&*draft)?;
        draft.sync()?;
        files.folder.rename(DRAFT, &name.text())?;
        files.folder.sync()
    };
    write().inspect_err(|_| drop(files.folder.remove(DRAFT))).map_err(files.failed("write", name))
}

pub(super) fn cut_at(files: &Files, first: Seq, offset: u64) -> Result<(), StoreError> {
    let Some(file) = files.open(Name::Segment(first), Access::Write)? else { return Ok(()) };
    file.cut(offset).and_then(|()| file.sync()).map_err(files.failed("cut", Name::Segment(first)))
}
