//! A seeded simulation of the archive on a disk that fills, fails and loses power, in a process that is killed.
//!
//! After every step: nothing is served that was not published, every sequence number is accounted for, what was synced
//! survives everything, and what was written survives all but a power loss.

mod damage;
mod disk;
mod market;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use disk::{Fault, SimDisk};
use market::{Market, STREAM};
use tickcast_ring::{ArchiveGate, Position};
use tickcast_wire::internal::FrameKind;
use tickcast_wire::{Seq, Timestamp, Via};

use super::archive::{ChannelArchive, Copier, Files, Retention, RollPolicy, expiries, repair_catalog, sync};
use super::channel::{ChannelLog, Piece, locate};
use super::snapshot::{DEFAULT_LIMIT, Keeper, Selection, Snapshot, SnapshotState, load_latest};
use super::{Counters, StoreError, lock};

const EVERYTHING: std::ops::Range<Seq> = Seq::FIRST..Seq::MAX;

pub(super) fn seeded() -> fastrand::Rng {
    let seed = std::env::var("TICKCAST_SEED").map_or(1, |seed| seed.parse().expect("TICKCAST_SEED is a number"));
    println!("TICKCAST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

fn snapshot_of(state: &mut SnapshotState, log: &ChannelLog, prefix: &str) -> Snapshot {
    load_latest(state, log).unwrap();
    state.catch_up(log, Seq::MAX, || true).unwrap();
    let selection = Selection::of_prefix(prefix);
    state.capture(&selection, |_| true).unwrap().into_snapshot(log, &selection, false).unwrap()
}

/// All that a kill takes.
struct Process {
    copier: Copier,
    values: Mutex<SnapshotState>,
}

struct World {
    random: fastrand::Rng,
    market: Market,
    disk: SimDisk,
    now: Instant,
    gate: ArchiveGate,
    counters: Arc<Counters>,
    segment_bytes: u64,
    /// As with an object store.
    rolls_at_breaks: bool,
    written: BTreeSet<Seq>,
    synced: BTreeSet<Seq>,
    /// Below it retention has been at work, whether or not the catalog came to say so.
    expired: Seq,
}

impl World {
    fn new(mut random: fastrand::Rng, segment_bytes: u64) -> Self {
        let (market, disk) = (Market::new(random.fork()), SimDisk::new(random.fork()));
        let (gate, counters, written, synced) = Default::default();
        Self {
            random,
            market,
            disk,
            now: Instant::now(),
            gate,
            counters,
            segment_bytes,
            rolls_at_breaks: false,
            written,
            synced,
            expired: Seq(0),
        }
    }

    fn archive(&self, is_owned: bool) -> Result<Arc<ChannelArchive>, StoreError> {
        ChannelArchive::open(
            Files { folder: Box::new(self.disk.clone()), stream: STREAM, remote: Default::default() },
            is_owned,
        )
        .map(Arc::new)
    }

    fn start(&self) -> Result<Process, StoreError> {
        let roll = RollPolicy { bytes: self.segment_bytes, age: Duration::MAX, at_breaks: self.rolls_at_breaks };
        let mut copier = Copier::new(self.archive(true)?, roll, self.gate.clone(), self.counters.clone(), self.now);
        self.gate.hold(STREAM.channel, Position(0));
        let failures = self.counters.read().write_failures;
        copier.recover(self.now);
        let is_held = self.gate.held(STREAM.channel) == Position(0);
        assert!(is_held || self.counters.read().write_failures > failures, "a ring could lap before it is followed");
        copier.follow(Some(self.market.ring.reader()));
        Ok(Process { copier, values: Mutex::new(SnapshotState::up_to(DEFAULT_LIMIT)) })
    }

    fn log(&self, process: &Process) -> ChannelLog {
        // There is no other thread, so a cursor must not wait for the archiver.
        process.copier.archive().set_archiving(false);
        ChannelLog {
            stream: STREAM,
            ring: Some(self.market.ring.reader()),
            archive: Some(process.copier.archive().clone()),
        }
    }

    fn on_disk(&self, archive: &Arc<ChannelArchive>) -> BTreeSet<Seq> {
        self.market.read(&ChannelLog { stream: STREAM, ring: None, archive: Some(archive.clone()) }, EVERYTHING)
    }

    fn drain(&mut self, process: &mut Process) -> bool {
        self.now += Duration::from_secs(1);
        process.copier.recover(self.now);
        process.copier.drain(&mut vec![0; self.random.usize(9000..40_000)], self.now)
    }

    /// Does some of the work of the store's threads. Returns whether it ended with a sync that succeeded.
    fn work(&mut self, process: &mut Process) -> bool {
        let frames = if self.random.u8(..20) == 0 { 200 } else { self.random.u32(..25) };
        self.market.publish(frames);
        if self.random.u8(..5) == 0 {
            self.market.mark(if self.random.bool() { FrameKind::End } else { FrameKind::Heartbeat });
        }
        if !self.drain(process) {
            assert_eq!(self.gate.held(STREAM.channel), Position(u64::MAX), "a failed disk holds the publisher");
        }
        let (log, archive) = (self.log(process), process.copier.archive());
        if self.random.u8(..3) == 0 {
            let limits = Retention { bytes: Some(60_000), age: None };
            let _ = repair_catalog(archive);
            for expiry in expiries(&[archive], limits, SystemTime::UNIX_EPOCH).unwrap_or_default() {
                let Some(earliest) = expiry.end() else { continue };
                self.expired = self.expired.max(earliest);
                let _ = Keeper { state: &process.values, log: &log }.save_at(earliest);
                let _ = expiry.remove(archive);
            }
        }
        self.random.bool() && sync(archive).is_ok()
    }

    fn step(&mut self, mut process: Process) -> Process {
        let kill = Fault::KilledAfter(self.random.u32(..30));
        let fault =
            self.random.choice([Fault::Full, Fault::Flaky, Fault::SyncFails, kill]).filter(|_| self.random.bool());
        self.disk.medium().fault = fault;
        let is_synced = self.work(&mut process);
        self.disk.medium().fault = None;
        let mut on_disk = self.on_disk(process.copier.archive());
        assert!(self.written.range(self.expired..).all(|seq| on_disk.contains(seq)), "something written is gone");
        if is_synced {
            self.synced.clone_from(&on_disk);
        }
        let loses_power = self.random.u8(..8) == 0;
        if loses_power || fault == Some(kill) {
            drop(process);
            if loses_power {
                self.disk.medium().lose_power();
                self.market.lose_ring();
                on_disk.clone_from(&self.synced);
            }
            // Killed again, while recovering.
            self.disk.medium().fault = Some(Fault::KilledAfter(self.random.u32(..30)));
            drop(self.start());
            self.disk.medium().fault = None;
            process = self.start().unwrap();
        }
        self.written = on_disk;
        process
    }

    fn check_answers(&mut self, process: &Process) {
        let log = self.log(process);
        let (present, available) = (self.market.read(&log, EVERYTHING), log.extent().available);
        let Some(&start) = self.random.choice(self.market.published.keys()) else { return };
        let range = start..start + self.random.u64(..100);
        assert!(self.market.read(&log, range.clone()).iter().eq(present.range(range)));

        let from = self.market.published[&start].time;
        let to = Timestamp(from.0 + self.random.u64(..500));
        let (located, time) = (locate(&log, from, to).unwrap(), |seq: &Seq| self.market.published[seq].time);
        let mut matching = present.range(available.clone()).filter(|seq| (from..=to).contains(&time(seq)));
        assert!(matching.all(|seq| located.contains(seq)));
        let (start, first_match) =
            (present.range(located.start..).next(), present.range(available).find(|seq| time(seq) >= from));
        // A segment that expired on a full disk just before a crash looks deleted, and its times may promise a match.
        let is_promised = process.copier.archive().deleted().unwrap().contains(&located.start);
        assert!(start == first_match || is_promised && start < first_match);

        let (mut snapshot, mut given, mut holes) =
            (snapshot_of(&mut lock(&process.values), &log, "T/1"), vec![], vec![]);
        while let Some(piece) = snapshot.next_piece() {
            match piece {
                Piece::Frame(frame) => {
                    given.extend(frame.messages(Via::Snapshot).map(|it| self.market.check_message(&it)))
                }
                Piece::Hole(hole) => holes.push(hole),
            }
        }
        let last: BTreeMap<_, _> = self.market.published.iter().map(|(seq, published)| (&published.key, seq)).collect();
        for (key, seq) in last.into_iter().filter(|(key, _)| key.0.starts_with("T/1")) {
            let is_named = given.contains(seq) || holes.iter().any(|hole| hole.contains(seq));
            assert!(is_named || *seq < self.expired, "{seq} is missing in silence");
            let is_outdated = given.iter().any(|old| old < seq && self.market.published[old].key == *key);
            assert!(is_named || !is_outdated, "an earlier value than {seq} is given as the last");
        }
        assert!(given.is_sorted() && snapshot.next_seq() == log.extent().available.end);
    }
}

#[test]
fn what_was_synced_survives_every_fault_and_nothing_false_is_served() {
    let (mut random, mut hit, mut totals) = (seeded(), BTreeSet::new(), [0; 4]);
    for _ in 0..12 {
        let mut world = World::new(random.fork(), 9000);
        world.rolls_at_breaks = random.bool();
        let mut process = world.start().unwrap();
        for _ in 0..40 {
            process = world.step(process);
            if world.random.u8(..3) == 0 {
                world.check_answers(&process);
            }
        }
        assert!(world.drain(&mut process), "archiving resumes once the faults are over");
        let (on_disk, in_ring) = (world.on_disk(&world.archive(false).unwrap()), world.market.ring.reader().state());
        let mut expected = world.market.published.range(in_ring.available).filter(|(seq, _)| **seq >= world.expired);
        assert!(expected.all(|(seq, _)| on_disk.contains(seq)));

        let (medium, counters) = (world.disk.medium(), world.counters.read());
        hit.extend(medium.hit.iter().copied());
        let counts = [medium.dropped_bytes as u64, counters.torn_bytes, counters.holes, world.expired.0];
        totals = std::array::from_fn(|at| totals[at] + counts[at]);
    }
    assert!(hit.len() == 4 && !totals.contains(&0), "a kind of fault never happened: {hit:?} {totals:?}");
}

#[test]
fn last_values_outlive_retention_and_a_restart() {
    let mut world = World::new(seeded(), 9000);
    let mut process = world.start().unwrap();
    while world.expired < Seq(1500) {
        world.market.publish(20);
        assert!(world.drain(&mut process) && sync(process.copier.archive()).is_ok());
        let (log, limits) = (world.log(&process), Retention { bytes: Some(0), age: None });
        let expiry = expiries(&[process.copier.archive()], limits, SystemTime::UNIX_EPOCH).unwrap().remove(0);
        expiry.end().inspect(|&earliest| Keeper { state: &process.values, log: &log }.save_at(earliest).unwrap());
        expiry.remove(process.copier.archive()).unwrap();
        world.expired = process.copier.archive().status().earliest;
    }
    world.disk.medium().lose_power();
    let (log, mut values) = (
        ChannelLog { stream: STREAM, ring: None, archive: world.archive(true).ok() },
        SnapshotState::up_to(DEFAULT_LIMIT),
    );
    let (mut snapshot, mut given) = (snapshot_of(&mut values, &log, ""), BTreeSet::new());
    while let Some(Piece::Frame(frame)) = snapshot.next_piece() {
        given.extend(frame.messages(Via::Snapshot).map(|message| world.market.check_message(&message)));
    }
    let last: BTreeMap<_, _> = world.market.published.iter().map(|(seq, published)| (&published.key, *seq)).collect();
    assert_eq!(given, last.into_values().collect());
}
