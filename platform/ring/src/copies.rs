//! Tells a directory from a copy of it, and chooses the era in which a copy goes on.
//!
//! The state records its own file's inode and time of birth, which no copy keeps. A copy knows nothing of what its
//! original published later, so it takes an era above all that this host has seen, and no lower than one that grows
//! with the clock.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use tickcast_wire::{Seq, Session};

use crate::file;

/// Eras that a copy leaves free, for power losses that it cannot know of.
const SPARE_ERAS: u64 = 10;
/// The clock's era is 5,900 after twenty years, and sequence numbers are exact as doubles up to era 9,006.
const ERAS_PER_DOUBLING: f64 = 200.0;
/// The longest time between making a state and renaming it into place.
const LONGEST_STORE_NS: u64 = 30_000_000_000;

/// One file, for as long as it lasts. Not its device, whose number a reboot may change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) inode: u64,
    /// Inodes are used again at once. Where a file system keeps no time of birth, this is the last change.
    pub(crate) born_ns: u64,
}

pub(crate) fn unix_ns(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl Stamp {
    pub(crate) fn of(file: &Metadata) -> Self {
        let changed_ns = (file.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec() as u64);
        Self { inode: file.ino(), born_ns: file.created().map_or(changed_ns, unix_ns) }
    }
}

/// Whether a state that holds this stamp was written to another file than this.
pub(crate) fn is_copy(stamp: Option<Stamp>, file: &Metadata) -> bool {
    let found = Stamp::of(file);
    match (stamp, file.created()) {
        (Some(stamp), Ok(_)) => stamp != found,
        (Some(stamp), Err(_)) => stamp.inode != found.inode || stamp.born_ns.abs_diff(found.born_ns) > LONGEST_STORE_NS,
        // With no stamp, only a copy that kept its original's times shows: it was written before it was made.
        (None, born) => born.is_ok_and(|born| file.modified().is_ok_and(|written| written < born)),
    }
}

/// The era for a directory that is a copy, or that a copy has overtaken. `seen` is the latest known to be used,
/// and `born_ns` is when the session began.
pub(crate) fn era_after(seen: u64, born_ns: u64) -> u64 {
    let age_seconds = unix_ns(SystemTime::now()).saturating_sub(born_ns) as f64 / 1e9;
    (seen + SPARE_ERAS).max((ERAS_PER_DOUBLING * (1.0 + age_seconds).log2()) as u64)
}

/// Keeps every directory of a session on this host from starting in an era up to this one, by leaving an empty file
/// beside the rings.
pub fn mark_era(session: Session, era: u64) {
    let _ = File::create_new(file::folder().join(format!("tickcast-{session}-{era}.era")));
}

/// The latest era that this user, or root, has marked on this host.
pub(crate) fn marked_era(session: Session) -> u64 {
    let prefix = format!("tickcast-{session}-");
    let era = |entry: fs::DirEntry| {
        let era = entry.file_name().to_str()?.strip_prefix(&prefix)?.strip_suffix(".era")?.parse().ok()?;
        [0, rustix::process::geteuid().as_raw()].contains(&entry.metadata().ok()?.uid()).then_some(era)
    };
    let eras = fs::read_dir(file::folder()).into_iter().flatten().flatten().filter_map(era);
    eras.filter(|era| *era < Seq::MAX.era() / 2).max().unwrap_or(0)
}
