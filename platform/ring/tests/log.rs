//! Where sequence numbers continue after each kind of stop.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tickcast_ring::{ArchiveEnd, Directory, Log, Recovery, RingError, RingWriter};
use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, ChannelSpec, Feed, Seq, Session, Timestamp};

/// A directory whose ring is removed with it.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn open(&self) -> Result<(Log, RingWriter), RingError> {
        Log::open(Some(self.path()), &Feed::default(), false, Some(1 << 16), None)
            .map(|(log, mut rings)| (log, rings.remove(0)))
    }

    /// Runs a publisher that leaves its ring ending in `kind` at `next`, and says how it had started.
    fn run(&self, kind: FrameKind, next: u64) -> (Recovery, u64) {
        let (log, mut ring) = self.open().unwrap();
        let first = ring.reader().state().available.end;
        ring.append(&FrameHeader::new(kind, log.info().session, Channel(0), Seq(next)).mark(Timestamp(0)));
        (log.recovery(), first.0)
    }

    fn ring(&self) -> Option<PathBuf> {
        Some(ring_path(Directory::new(self.path()).state().ok()??.info.session))
    }

    /// Removes the marks that copies have left, as a reboot does.
    fn forget_eras(&self) {
        let Ok(Some(state)) = Directory::new(self.path()).state() else { return };
        let marks = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().path().display().to_string());
        let is_own = |path: &String| path.contains(&state.info.session.to_string()) && path.ends_with(".era");
        marks.filter(is_own).for_each(|path| fs::remove_file(path).unwrap());
    }

    fn stop_cleanly(&self, next: u64) -> bool {
        fs::write(self.path().join("segment"), "12345").unwrap();
        let end = ArchiveEnd { next: Seq(next), file: "segment".into(), bytes: 5 };
        Directory::new(self.path()).record_clean_stop(&[end]).unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.ring().map(fs::remove_file);
        self.forget_eras();
    }
}

fn ring_path(session: Session) -> PathBuf {
    format!("/dev/shm/tickcast-{session}-0.ring").into()
}

const ERA: u64 = Seq::ERA_LENGTH;

#[test]
fn a_surviving_ring_gives_the_next_number_and_a_lost_one_a_new_era() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(FrameKind::Heartbeat, 70), (Recovery::NewSession, 1));
    assert_eq!(scratch.run(FrameKind::Heartbeat, 90), (Recovery::Resumed, 70));
    fs::remove_file(scratch.ring().unwrap()).unwrap();
    assert_eq!(scratch.run(FrameKind::Heartbeat, ERA + 5), (Recovery::NewEra, ERA + 1));
    fs::write(scratch.ring().unwrap(), "damaged").unwrap();
    assert_eq!(scratch.run(FrameKind::Heartbeat, 2 * ERA + 5), (Recovery::NewEra, 2 * ERA + 1));
}

#[test]
fn a_clean_stop_needs_no_ring_unless_the_archive_has_shrunk() {
    let scratch = Scratch::new();
    scratch.run(FrameKind::Heartbeat, 70);
    assert!(!scratch.stop_cleanly(70), "there is no end mark");
    scratch.run(FrameKind::End, 80);
    assert!(!scratch.stop_cleanly(70), "the archive is behind");
    assert!(scratch.stop_cleanly(80) && !scratch.ring().unwrap().exists());
    assert_eq!(scratch.run(FrameKind::End, 90), (Recovery::Resumed, 80));
    assert!(scratch.stop_cleanly(90));
    fs::write(scratch.path().join("segment"), [7; 100]).unwrap();
    assert_eq!(scratch.run(FrameKind::End, 95), (Recovery::Resumed, 90), "garbage at the end takes no numbers");
    assert!(scratch.stop_cleanly(95));
    fs::write(scratch.path().join("segment"), "123").unwrap();
    assert_eq!(scratch.run(FrameKind::End, ERA + 1), (Recovery::NewEra, ERA + 1));
}

#[test]
fn numbers_that_ran_into_the_next_era_are_not_used_again() {
    let scratch = Scratch::new();
    scratch.open().unwrap().0.reserve(Seq(ERA + 1)).unwrap();
    fs::remove_file(scratch.ring().unwrap()).unwrap();
    assert_eq!(scratch.run(FrameKind::End, 2 * ERA + 1), (Recovery::NewEra, 2 * ERA + 1));
}

#[test]
fn a_second_publisher_and_another_number_of_channels_are_refused() {
    let scratch = Scratch::new();
    let first = scratch.open().unwrap();
    assert!(matches!(scratch.open(), Err(RingError::Locked { .. })));
    drop(first);
    let mut feed = Feed::default();
    feed.channels.push(ChannelSpec::new(["239.255.77.2:7701".parse().unwrap()], &["FX/"]));
    assert!(matches!(Log::open(Some(scratch.path()), &feed, false, None, None), Err(RingError::OtherChannels { .. })));
}

#[test]
fn a_wiped_directory_is_a_new_session_and_its_old_ring_is_cleared_away() {
    let scratch = Scratch::new();
    scratch.run(FrameKind::Heartbeat, 70);
    let old = scratch.ring().unwrap();
    fs::remove_dir_all(scratch.path()).unwrap();
    assert_eq!(scratch.run(FrameKind::Heartbeat, 5), (Recovery::NewSession, 1));
    assert!(!old.exists() && scratch.ring().unwrap() != old);
}

#[test]
fn a_log_with_no_directory_leaves_nothing_behind() {
    let (log, _rings) = Log::open(None, &Feed::default(), false, Some(1 << 16), None).unwrap();
    let ring = ring_path(log.info().session);
    assert!(ring.exists());
    drop(log);
    assert!(!ring.exists());
}

#[test]
fn the_state_of_version_1_opens_and_a_damaged_or_newer_one_is_refused() {
    let (scratch, fixture) = (Scratch::new(), include_str!("fixtures/state-v1"));
    let read = |text: &str| {
        fs::write(scratch.path().join("state"), text).unwrap();
        Directory::new(scratch.path()).state()
    };
    let state = read(fixture).unwrap().unwrap();
    assert_eq!((state.info.session, state.era), (Session(0x1234_abcd), 1));
    assert_eq!(state.stopped.unwrap()[0].next, Seq(ERA + 8));
    assert!(matches!(read(&fixture.replace("era 1", "era 0")), Err(RingError::Damaged { .. })));
    assert!(read(&fixture.replace("state 1", "state 2")).unwrap_err().to_string().contains("version 2"));
}

#[test]
fn an_election_gives_the_era_and_the_directory_never_chooses_one_again() {
    let scratch = Scratch::new();
    let session = scratch.open().unwrap().0.info().session;
    let elect = |session, era| {
        let opened = Log::open(Some(scratch.path()), &Feed::default(), false, Some(1 << 16), Some((session, era)));
        opened.map(|(_, rings)| rings[0].reader().state().available.end.0)
    };
    assert_eq!(elect(session, 5).unwrap(), 5 * ERA + 1);
    for (session, era) in [(session, 5), (session, 0), (Session(!session.0), 6)] {
        assert!(matches!(elect(session, era), Err(RingError::EraUsed { era: 5, .. })));
    }
    assert!(matches!(scratch.open(), Err(RingError::Shared { .. })));
}

/// A ring outlives its publisher, so the next version may find one of this.
#[test]
fn a_ring_and_a_running_state_are_laid_out_as_in_version_1() {
    let scratch = Scratch::new();
    let (log, mut ring) = scratch.open().unwrap();
    let session = log.info().session;
    let mark = FrameHeader::new(FrameKind::Heartbeat, session, Channel(0), Seq(1)).mark(Timestamp(7));
    // With the heartbeat that starts the run, 2,101 frames of 32 bytes: a lap and a little.
    (0..2100).for_each(|_| ring.append(&mark));
    ring.pulse();
    let bytes = fs::read(ring_path(session)).unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
    assert_eq!((&bytes[..8], bytes.len()), (&b"tickring"[..], 69_824));
    assert_eq!([8, 16, 32].map(word), [1, 65_536, u64::from(session.0)], "version, capacity, session");
    assert_eq!([128, 256, 384, 392].map(word), [67_232, 4096, 1, 1], "head, tail, pulse, the run's first number");
    assert_eq!(bytes[1024], b'/', "the directory's path");
    assert_eq!(bytes[4096..4128], mark[..]);
    assert_eq!([1, 16].map(|block| word(69_632 + block * 8)), [4096, 65_536], "the index");

    let state = fs::read_to_string(scratch.path().join("state")).unwrap();
    let lines = format!("\nchannel {} 239.255.77.1:7701\nrole publisher\nrun 1\nchecksum ", word(24));
    assert!(state.contains(&lines), "{state}");
}

#[test]
fn a_state_that_is_written_back_starts_an_era_that_no_earlier_restore_has_had() {
    let scratch = Scratch::new();
    scratch.run(FrameKind::End, 70);
    assert!(scratch.stop_cleanly(70));
    let (path, mut last_era) = (scratch.path().join("state"), 1);
    let backup = fs::read(&path).unwrap();
    scratch.run(FrameKind::Heartbeat, 90);
    for _restore in 0..3 {
        fs::remove_file(scratch.ring().unwrap()).unwrap();
        assert_eq!(scratch.open().unwrap().0.recovery(), Recovery::NewEra, "a power loss after the backup");
        last_era = last_era.max(Directory::new(scratch.path()).state().unwrap().unwrap().era);
        fs::remove_file(scratch.ring().unwrap()).unwrap();
        fs::write(&path, &backup).unwrap();
        let (log, ring) = scratch.open().unwrap();
        let first = ring.reader().state().available.end;
        assert_eq!((log.recovery(), first), (Recovery::NewEra, Seq::first_of_era(first.era())));
        assert!(first.era() > last_era);
        drop((log, ring));
        assert_eq!(scratch.open().unwrap().0.recovery(), Recovery::Resumed, "it is a copy only once");
    }
}

#[test]
fn a_copy_on_a_host_that_remembers_nothing_takes_its_era_from_the_clock() {
    let scratch = Scratch::new();
    let era_at_age = |days: u64| {
        // With no stamp, the session is taken to be as old as its state.
        let path = scratch.path().join("state");
        fs::write(&path, include_str!("fixtures/state-v1")).unwrap();
        fs::File::open(&path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        let first = scratch.open().unwrap().1.reader().state().available.end;
        fs::remove_file(scratch.ring().unwrap()).unwrap();
        scratch.forget_eras();
        first
    };
    let firsts = [1, 2, 100, 101, 7305].map(era_at_age);
    assert!(firsts.is_sorted_by(|one, next| one < next) && firsts[4].0 < 1 << 53, "{firsts:?}");
}

#[test]
fn a_ring_goes_with_its_directory_but_not_when_that_is_moved() {
    let (scratch, moved, other) = (Scratch::new(), Scratch::new(), Scratch::new());
    let running = scratch.open().unwrap();
    let ring = scratch.ring().unwrap();
    fs::rename(scratch.path(), moved.path()).unwrap();
    let reader = running.1.reader();
    drop(running.0);
    assert!(!reader.is_removed());

    fs::remove_dir_all(moved.path()).unwrap();
    drop(running.1);
    let running = other.open().unwrap();
    assert!(!ring.exists(), "the next publisher on the host clears it away");

    let ring = other.ring().unwrap();
    fs::remove_dir_all(other.path()).unwrap();
    drop(running.0);
    assert!(!ring.exists(), "its own publisher does");
}
