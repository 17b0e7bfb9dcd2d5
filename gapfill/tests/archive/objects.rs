//! Offloading, against an object store in memory that fails as it is told.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tickcast_gapfill::{
    ArchiveOptions, DamageKind, ObjectStore, Offload, Replay, ReplayBuilder, ReplayError, Store, StoreError,
};
use tickcast_wire::{Event, Notice, Seq, Source};

use crate::rig::{ERA, Scratch, ZERO, checked, extend, read_all, small_segments, time_of, until};

pub(crate) const LOCATION: &str = "memory://bucket";

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Down,
    Hangs,
    /// It acknowledges a segment, and keeps it with a bit changed.
    Lies,
    /// It answers as if it were empty, as a folder that is not mounted does.
    Absent,
    /// It is mounted again just after it has answered that it lacks a segment.
    Returns,
    /// One call in so many fails: a write perhaps after taking effect, a read perhaps by coming short.
    Flaky(u64),
}

#[derive(Default)]
pub(crate) struct Memory {
    objects: Mutex<BTreeMap<String, Vec<u8>>>,
    fault: Mutex<Fault>,
    random: Mutex<Option<fastrand::Rng>>,
    faults_met: AtomicU64,
}

impl Memory {
    fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    fn fault(&self) -> Fault {
        *self.fault.lock().unwrap()
    }

    pub(crate) fn objects(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.objects.lock().unwrap()
    }

    pub(crate) fn names(&self, ending: &str) -> Vec<String> {
        self.objects().keys().filter(|name| name.ends_with(ending)).cloned().collect()
    }

    fn meet_fault(&self) -> io::Result<()> {
        let fails = match self.fault() {
            Fault::Flaky(odds) => self.random.lock().unwrap().as_mut().unwrap().u64(..odds) == 0,
            fault => fault == Fault::Down || fault == Fault::Hangs,
        };
        self.faults_met.fetch_add(fails.into(), SeqCst);
        until("the store to stop hanging", || self.fault() != Fault::Hangs);
        if fails { Err(io::Error::other("the store is down")) } else { Ok(()) }
    }
}

impl ObjectStore for Memory {
    fn location(&self) -> &str {
        LOCATION
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.meet_fault()?;
        let (names, start) = (self.names(""), if folder.is_empty() { String::new() } else { format!("{folder}/") });
        let parts: BTreeSet<_> = names.iter().filter_map(|name| name.strip_prefix(&start)?.split('/').next()).collect();
        Ok(parts.into_iter().filter(|_| self.fault() != Fault::Absent).map(String::from).collect())
    }

    fn length(&self, name: &str) -> io::Result<Option<u64>> {
        self.meet_fault()?;
        if self.fault() == Fault::Returns && name.ends_with(".segment") {
            self.set(Fault::None);
            return Ok(None);
        }
        Ok(self.objects().get(name).filter(|_| self.fault() != Fault::Absent).map(|bytes| bytes.len() as u64))
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.meet_fault()?;
        let end = if self.meet_fault().is_ok() { range.end } else { range.start.midpoint(range.end) };
        Ok(self.objects()[name][range.start as usize..end as usize].to_vec())
    }

    fn write(&self, name: &str, content: &mut dyn Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        self.meet_fault()?;
        assert!(self.objects().get(name).is_none_or(|old| *old == bytes || !name.contains(&hash_of(old))));
        let is_about_a_segment = name.ends_with(".index") || name.ends_with(".continued");
        assert!(is_about_a_segment || name.contains(&hash_of(&bytes)), "{name} is not named for its content");
        if self.fault() == Fault::Lies && name.ends_with(".segment") {
            bytes[100] ^= 1;
            self.faults_met.fetch_add(1, SeqCst);
        }
        self.objects().insert(name.into(), bytes);
        self.meet_fault()
    }
}

fn hash_of(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Keeps as little as it can on the disk.
pub(crate) fn offloading(memory: &Arc<Memory>) -> ArchiveOptions {
    let mut options = small_segments();
    (options.object_store, options.retain_bytes) = (Some(Offload::to(memory.clone())), Some(1));
    options
}

/// Publishes, ends the stream, and returns whether all was offloaded.
fn run(scratch: &Scratch, count: u64, options: ArchiveOptions) -> bool {
    scratch.run(count, options.clone());
    options.object_store.unwrap().finish(|| false)
}

fn offloaded(count: u64) -> (Scratch, Arc<Memory>) {
    let (scratch, memory) = (Scratch::new(), Arc::default());
    assert!(run(&scratch, count, offloading(&memory)));
    (scratch, memory)
}

pub(crate) fn replay(source: impl Into<std::path::PathBuf>, memory: &Arc<Memory>) -> ReplayBuilder {
    let memory = memory.clone();
    Replay::of(source).timeout(Duration::ZERO).object_stores(move |_| Ok(memory.clone()))
}

/// The first and next sequence number of each run of messages, and of each hole.
fn played(replay: ReplayBuilder) -> Result<[Vec<(u64, u64)>; 2], ReplayError> {
    let (mut replay, mut runs, mut holes) = (replay.channels([ZERO]).open()?, vec![], vec![]);
    while let Some(event) = replay.next_event()? {
        match event {
            Event::Message(message) => extend(&mut runs, checked(&message)..message.seq().0 + 1),
            Event::Notice(Notice::Lost { first, last, .. }) => holes.push(first.0..last.0 + 1),
            Event::Notice(Notice::Break { after, next, .. }) => holes.push(after.0 + 1..next.0),
            Event::Notice(_) => {}
        }
    }
    Ok([runs, holes].map(|ranges| ranges.into_iter().map(|range| (range.start, range.end)).collect()))
}

fn whole(count: u64) -> [Vec<(u64, u64)>; 2] {
    [vec![(1, count + 1)], vec![]]
}

/// The first and next sequence number in an object's name.
fn span(name: &str) -> (u64, u64) {
    let mut fields = name.rsplit('/').next().unwrap().split('-').map(|field| field.parse().unwrap());
    (fields.next().unwrap(), fields.next().unwrap())
}

#[test]
fn what_has_left_the_disk_is_served_as_before_and_the_store_alone_has_it_all() {
    let (mut scratch, memory) = (Scratch::new(), Arc::default());
    scratch.channels = 2;
    assert!(run(&scratch, 6000, offloading(&memory)) && run(&scratch, 0, offloading(&memory)));
    assert!(run(&scratch, 2000, offloading(&memory)));
    assert_eq!(scratch.files("segment").len(), 1);
    assert!(memory.names(".segment").len() > 16);
    for lost in ["catalog", "checkpoint"] {
        std::fs::remove_file(scratch.channel_folder().join(lost)).unwrap();
    }

    let store = scratch.store(offloading(&memory));
    let view = store.view().unwrap();
    assert_eq!(read_all(&view), whole(8000));
    assert_eq!(view.locate(ZERO, time_of(ZERO, 1005), time_of(ZERO, 3000)).unwrap(), Seq(1005)..Seq(3001));
    assert_eq!(view.snapshot(ZERO, "").unwrap().next_seq(), Seq(8001));
    let [local, alone] = [scratch.path(), LOCATION.as_ref()].map(|source| {
        let by_time = replay(source, &memory).from(time_of(ZERO, 1005)).to(time_of(ZERO, 3000));
        assert_eq!(played(by_time).unwrap(), [vec![(1005, 3001)], vec![]]);
        replay(source, &memory).verify().unwrap()
    });
    assert!(local.is_whole() && alone.is_whole() && alone.channels.iter().all(|channel| channel.ended));
    assert_eq!((alone.digest(), alone.digest().messages()), (local.digest(), 16_000));

    drop(store);
    let forgotten = || Store::of_directory(scratch.directory(), small_segments(), scratch.gate.clone());
    assert!(matches!(forgotten(), Err(StoreError::OffloadedElsewhere { .. })));
    std::fs::remove_file(scratch.path().join("object-store")).unwrap();
    assert!(matches!(forgotten(), Err(StoreError::OffloadedElsewhere { .. })));
    assert!(played(Replay::of_directory(scratch.path())).unwrap_err().to_string().contains("object-store is gone"));
}

#[test]
fn a_reader_that_opens_no_store_fails_with_the_cure_and_never_starts_later() {
    let (scratch, _memory) = offloaded(5000);
    let local = || Replay::of_directory(scratch.path());
    let errors = [local(), local().from(Seq(7)), local().from(time_of(ZERO, 7)), Replay::of(LOCATION)]
        .map(|replay| played(replay).unwrap_err());
    for error in errors.into_iter().chain(local().verify().err()).map(|error| error.to_string()) {
        assert!(error.contains(&format!("offloaded to {LOCATION}")) && error.contains("object_stores"), "{error}");
    }
    assert_eq!(played(local().from(Seq(5000))).unwrap(), [vec![(5000, 5001)], vec![]]);
}

#[test]
fn the_store_does_not_pass_an_earlier_runs_end_for_the_end_of_the_stream() {
    let (scratch, memory) = offloaded(1000);
    let has_ended = || replay(LOCATION, &memory).verify().unwrap().channels[0].ended;
    assert!(run(&scratch, 0, offloading(&memory)) && has_ended());
    let (options, copied) = (offloading(&memory), memory.names(".segment"));
    let (mut publisher, store) = (scratch.publisher(), scratch.store(options.clone()));
    publisher.publish(10);
    until("the store to show that the stream has gone on", || !has_ended());
    assert_eq!(memory.names(".segment"), copied);
    publisher.end();
    assert!(store.finish() && options.object_store.unwrap().finish(|| false) && has_ended());
    assert_eq!(played(replay(LOCATION, &memory)).unwrap(), whole(1010));
}

#[test]
fn a_store_that_is_down_hangs_or_lies_costs_no_segment_and_is_caught_up_with_later() {
    for fault in [Fault::Down, Fault::Hangs, Fault::Lies] {
        let (scratch, memory) = (Scratch::new(), Arc::<Memory>::default());
        memory.set(fault);
        let (mut publisher, store) = (scratch.publisher(), scratch.store(offloading(&memory)));
        publisher.publish(5000);
        until("the fault", || memory.faults_met.load(SeqCst) > 0 && store.counters().waiting_segments >= 5);
        publisher.end();
        assert!(store.finish());
        assert_eq!((store.counters().offloaded_segments, store.counters().evicted_segments), (0, 0));

        let store = scratch.store(offloading(&memory));
        assert_eq!(read_all(&store.view().unwrap()), whole(5000));
        let waiting = scratch.files("segment").len() as u64;
        memory.set(Fault::None);
        until("the backlog", || {
            store.counters().offloaded_segments == waiting && store.counters().waiting_segments == 0
        });
        until("room", || scratch.files("segment").len() == 1);
        assert_eq!(played(replay(LOCATION, &memory)).unwrap(), whole(5000));
    }
}

#[test]
fn a_read_in_an_outage_is_an_error_and_never_a_hole() {
    let (scratch, memory) = offloaded(5000);
    for fault in [Fault::Down, Fault::Absent] {
        memory.set(fault);
        let view = scratch.store(offloading(&memory)).view().unwrap();
        let mut cursor = view.cursor(ZERO, Seq::FIRST..Seq::MAX).unwrap();
        assert!(cursor.next_piece().unwrap_err().to_string().contains(LOCATION));
        assert!(view.locate(ZERO, time_of(ZERO, 5), time_of(ZERO, 9)).is_err());
        assert_eq!(view.snapshot(ZERO, "").unwrap().next_seq(), Seq(5001), "last values need no store");
        assert!(played(replay(scratch.path(), &memory)).is_err() && played(replay(LOCATION, &memory)).is_err());
        memory.set(Fault::None);
        assert!(matches!(cursor.next_piece(), Ok(Some(tickcast_gapfill::Piece::Frame(_)))));
    }
    memory.set(Fault::Absent);
    assert!(!run(&scratch, 3000, offloading(&memory)), "nothing is written where the earlier copies are not");
}

#[test]
fn a_store_that_returns_in_the_middle_of_a_read_has_lost_nothing() {
    let (scratch, memory) = offloaded(3000);
    let view = scratch.store(offloading(&memory)).view().unwrap();
    memory.set(Fault::Returns);
    assert_eq!(read_all(&view), whole(3000));
    assert!(memory.fault() == Fault::None, "the fault never happened");
}

#[test]
fn failures_at_any_step_and_restarts_between_them_lose_nothing() {
    let seed = std::env::var("TICKCAST_SEED").map_or(1, |text| text.parse().unwrap());
    println!("TICKCAST_SEED={seed}");
    let (scratch, memory) = (Scratch::new(), Arc::<Memory>::default());
    *memory.random.lock().unwrap() = Some(fastrand::Rng::with_seed(seed));
    memory.set(Fault::Flaky(25));
    let mut count = 0;
    while memory.faults_met.load(SeqCst) < 12 {
        run(&scratch, 900, offloading(&memory));
        count += 900;
    }
    let patient = replay(scratch.path(), &memory).timeout(Duration::from_secs(60));
    assert_eq!(played(patient).unwrap(), whole(count));
    memory.set(Fault::None);
    assert!(run(&scratch, 0, offloading(&memory)));
    assert_eq!(played(replay(LOCATION, &memory)).unwrap(), whole(count));
}

#[test]
fn a_damaged_or_missing_object_is_named_and_only_its_numbers_are_lost() {
    let (scratch, memory) = offloaded(8000);
    let names = memory.names(".segment");
    memory.objects().get_mut(&names[1]).unwrap()[5000] ^= 1;
    memory.objects().remove(&names[3]);
    memory.objects().get_mut(&names[5]).unwrap().truncate(30_000);
    for source in [scratch.path(), LOCATION.as_ref()] {
        let [_, holes] = played(replay(source, &memory)).unwrap();
        assert_eq!(
            (holes.len(), holes[0].1 - holes[0].0, holes[1], holes[2].1),
            (3, 10, span(&names[3]), span(&names[5]).1)
        );
        let report = replay(source, &memory).verify().unwrap().channels.remove(0);
        let found: Vec<_> = report.damage.iter().map(|it| (it.path.display().to_string(), it.kind)).collect();
        let expected = [(1, DamageKind::Corrupt), (3, DamageKind::Missing), (5, DamageKind::Torn)];
        assert_eq!(found, expected.map(|(at, kind)| (format!("{LOCATION}/{}", names[at]), kind)));
    }
    for end in [&names[0], names.last().unwrap()] {
        memory.objects().remove(end);
        assert!(played(replay(LOCATION, &memory)).unwrap()[1].contains(&span(end)));
    }
}

#[test]
fn a_copy_that_has_been_damaged_since_is_made_again_before_its_segment_goes() {
    let (scratch, memory) = (Scratch::new(), Arc::default());
    let mut keep_all = offloading(&memory);
    keep_all.retain_bytes = None;
    assert!(run(&scratch, 4000, keep_all));
    let names = memory.names(".segment");
    assert_eq!(scratch.files("segment").len(), names.len());
    memory.objects().get_mut(&names[0]).unwrap()[5000] ^= 1;
    memory.objects().remove(&names[1]);
    assert!(run(&scratch, 1000, offloading(&memory)));
    assert_eq!(scratch.files("segment").len(), 1);
    assert_eq!(played(replay(scratch.path(), &memory)).unwrap(), whole(5000));
}

#[test]
fn two_archivers_with_other_segments_and_holes_fill_in_for_each_other() {
    let (scratch, other, memory) = (Scratch::new(), Scratch::new(), Arc::<Memory>::default());
    let (mut publisher, origin) = (scratch.publisher(), scratch.store(offloading(&memory)));
    // A second directory of the same session follows the same ring.
    std::fs::copy(scratch.path().join("state"), other.path().join("state")).unwrap();
    let mut options = offloading(&memory);
    (options.segment_bytes, options.retain_bytes) = (100_000, None);
    let mut publish_to = |stores: &[&Store], count: u64| {
        for _ in 0..count / 500 {
            publisher.publish(500);
            let next = publisher.rings[0].1.next_seq();
            until("the archivers", || stores.iter().all(|it| it.view().unwrap().archive(ZERO).unwrap().next == next));
        }
    };
    publish_to(&[&origin, &other.store(options.clone())], 2000);
    publish_to(&[&origin], 3000);
    let mirror = other.store(options.clone());
    publish_to(&[&origin, &mirror], 2000);
    drop(origin);
    publish_to(&[&mirror], 3000);
    let last = offloading(&memory);
    let origin = scratch.store(last.clone());
    publish_to(&[&origin, &mirror], 500);
    publisher.end();
    assert!(!origin.finish() && !mirror.finish(), "each has a hole");
    assert!(last.object_store.unwrap().finish(|| false) && options.object_store.unwrap().finish(|| false));

    assert_eq!(played(replay(LOCATION, &memory)).unwrap(), whole(10_500));
    for first in (1..10_000).step_by(777) {
        let by_time = replay(LOCATION, &memory).from(time_of(ZERO, first)).to(time_of(ZERO, first + 400));
        assert_eq!(played(by_time).unwrap(), [vec![(first, first + 401)], vec![]]);
    }
}

#[test]
fn an_archive_from_before_is_offloaded_with_what_had_expired_and_its_eras() {
    let (scratch, memory, mut retained) = (Scratch::new(), Arc::default(), small_segments());
    retained.retain_bytes = Some(200_000);
    scratch.run(5000, retained);
    let earliest = scratch.files("segment")[0].0;
    drop(scratch.publisher());
    scratch.lose_rings();
    assert!(earliest > 1 && run(&scratch, 100, offloading(&memory)));
    let expected = [vec![(earliest, 5001), (ERA + 1, ERA + 101)], vec![(5001, ERA + 1)]];
    assert_eq!(played(replay(LOCATION, &memory)).unwrap(), expected);
    assert!(matches!(played(replay(LOCATION, &memory).from(Seq(1))), Err(ReplayError::Expired { .. })));
}

/// The fixture is `directory-v1`, offloaded.
#[test]
fn a_store_of_version_1_opens() {
    let memory = Arc::<Memory>::default();
    for folder in ["74e42580", "74e42580/0"] {
        let entries = std::fs::read_dir(format!("{}/tests/fixtures/store-v1/{folder}", env!("CARGO_MANIFEST_DIR")));
        for entry in entries.unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            let name = format!("{folder}/{}", entry.file_name().to_str().unwrap());
            memory.objects().insert(name, std::fs::read(entry.path()).unwrap());
        }
    }
    assert_eq!(played(replay(LOCATION, &memory)).unwrap(), [vec![(11, 21), (ERA + 1, ERA + 11)], vec![(21, ERA + 1)]]);
    let report = replay(LOCATION, &memory).verify().unwrap();
    assert!(report.channels[0].ended && report.channels[0].damage.is_empty());
}

#[test]
fn a_location_that_was_saved_with_a_byte_order_mark_names_the_same_store() {
    let (scratch, memory) = offloaded(3000);
    std::fs::write(scratch.path().join("object-store"), format!("\u{feff}{LOCATION}\r\n")).unwrap();
    assert_eq!(read_all(&scratch.store(offloading(&memory)).view().unwrap()), whole(3000));
}
