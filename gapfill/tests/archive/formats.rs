//! What version 1 stored must always open, and what a later version stored is refused by name.

use std::fs;
use std::path::Path;

use tickcast_gapfill::{Piece, Replay};
use tickcast_wire::{Seq, Via};

use crate::rig::{ERA, Scratch, ZERO, checked, edit, read_all, small_segments, time_of};

/// The sequence numbers 1 to 10 have expired, 11 to 20 are in a sealed segment, and a second era has ten more.
fn version_1() -> Scratch {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy(&from, &to) } else { fs::copy(from, to).map(drop).unwrap() }
        }
    }
    let scratch = Scratch::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/directory-v1"), scratch.path());
    scratch
}

#[test]
fn a_directory_of_version_1_opens() {
    let scratch = version_1();
    let view = scratch.store(small_segments()).view().unwrap();
    assert_eq!(view.extent(ZERO).unwrap().available, Seq(11)..Seq(ERA + 11));
    assert_eq!(read_all(&view), [[(11, 21), (ERA + 1, ERA + 11)], [(1, 11), (21, ERA + 1)]]);
    assert_eq!(view.locate(ZERO, time_of(ZERO, 13), time_of(ZERO, 17)).unwrap(), Seq(13)..Seq(18));
    // Without its checkpoint, the first piece would be a hole from 1.
    let (mut snapshot, mut pieces) = (view.snapshot(ZERO, "T/0").unwrap(), Vec::new());
    while let Some(piece) = snapshot.next_piece() {
        match piece {
            Piece::Frame(frame) => pieces.extend(frame.messages(Via::Snapshot).map(|it| checked(&it))),
            Piece::Hole(hole) => pieces.push(hole.start.0),
        }
    }
    assert_eq!(pieces, [21, ERA + 6]);
    assert!(Replay::of(scratch.path()).verify().unwrap().channels[0].damage.is_empty());
}

#[test]
fn a_later_version_is_refused_by_name_but_a_damaged_version_is_only_damage() {
    for is_segment in [true, false] {
        let scratch = version_1();
        let path =
            if is_segment { scratch.files("segment").remove(1).1 } else { scratch.channel_folder().join("catalog") };
        edit(&path, |bytes| bytes[12] = 2);
        assert_eq!(Replay::of(scratch.path()).verify().unwrap().digest().messages(), 20);
        edit(&path, |bytes| {
            let checksum = tickcast_checksum::crc32c(&bytes[12..if is_segment { 32 } else { bytes.len() }]);
            bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
        });
        let store = tickcast_gapfill::Store::of_directory(scratch.directory(), small_segments(), scratch.gate.clone());
        for text in [store.err().unwrap().to_string(), Replay::of(scratch.path()).verify().unwrap_err().to_string()] {
            assert!(text.contains("version 2") && text.contains(path.to_str().unwrap()), "{text}");
        }
    }
}
