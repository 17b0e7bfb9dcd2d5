//! The plan and the store together, on a clock of the test's own, with crashes at each stage of a commit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parquet::file::reader::{FileReader, SerializedFileReader};
use tempfile::TempDir;
use tickcast_formats::internal::{ColumnBatch, OutputColumn};
use tickcast_wire::internal::{Column, Frame, FrameBuilder, Kind, Value};
use tickcast_wire::{
    Body, Channel, Decimal, Event, Notice, Quote, Seq, Session, SourceGap, SourceStamp, Tick, Timestamp, Trade, Via,
};

use crate::layout::{RowKind, SCHEMA_FILE};
use crate::plan::{Limits, Plan, Step};
use crate::store::Store;
use crate::{Error, Options, Recorder, recorder};

const HOUR: u64 = 3_600_000_000_000;
/// 2026-07-13T12:00:00Z.
const NOON: u64 = 1_783_944_000_000_000_000;
const SESSION: Session = Session(7);
const FIRST: Channel = Channel(0);

fn with_event<T>(channel: Channel, seq: u64, tick: &Tick<'_>, take: impl FnOnce(&Event<'_>) -> T) -> T {
    let (mut builder, mut buffer) = (FrameBuilder::new(SESSION, channel, Seq(seq)), [0; 300]);
    assert!(builder.push(&mut buffer, tick, 0));
    let length = builder.seal(&mut buffer, Timestamp(NOON + 9));
    take(&Frame::parse(&buffer[..length]).unwrap().messages(Via::Live).next().unwrap().into())
}

fn quote(time: u64) -> Tick<'static> {
    Tick::new("EQ/US/IEX/SPY", Timestamp(time), Quote::new().with_bid(Decimal::ONE, Decimal::ONE)).unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let visible = paths.filter(|path| !path.ends_with(".tickcast") && !path.ends_with(SCHEMA_FILE));
    let mut all = Vec::from_iter(visible.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }));
    all.sort();
    all
}

fn rows_of(file: &Path) -> Vec<BTreeMap<String, String>> {
    let rows = SerializedFileReader::new(File::open(file).unwrap()).unwrap().into_iter().map(Result::unwrap);
    rows.map(|row| row.get_column_iter().map(|(name, value)| (name.clone(), value.to_string())).collect()).collect()
}

struct Rig {
    directory: TempDir,
    plan: Plan,
    store: Store,
    seq: u64,
    seconds: u64,
}

impl Rig {
    fn new() -> Self {
        Self::open(TempDir::new().unwrap(), Limits::default())
    }

    fn open(directory: TempDir, limits: Limits) -> Self {
        let (mut plan, store, _) = recorder::open(directory.path(), &Options::default(), limits).unwrap();
        plan.join(plan.position().session().unwrap_or(SESSION));
        Self { directory, plan, store, seq: 0, seconds: 0 }
    }

    fn crash(self, limits: Limits) -> Self {
        drop(self.store);
        Self::open(self.directory, limits)
    }

    fn quote(&mut self, time: u64) -> bool {
        self.seq += 1;
        with_event(FIRST, self.seq, &quote(time), |event| self.plan.push(event))
    }

    /// Lets time pass, with the wall clock at `wall`. Returns how many files have appeared.
    fn wait(&mut self, seconds: u64, wall: u64) -> usize {
        for step in [0, seconds] {
            self.seconds += step;
            self.plan.tick(Duration::from_secs(self.seconds), Timestamp(wall));
        }
        self.run()
    }

    fn run(&mut self) -> usize {
        std::iter::from_fn(|| self.plan.next_step()).for_each(|step| self.store.run(step).unwrap());
        files(self.directory.path()).len()
    }

    fn finish(&mut self) -> usize {
        while self.plan.end_oldest() {}
        self.plan.commit();
        self.run()
    }

    /// These columns of each row of a kind.
    fn read(&self, kind: &str, columns: &[&str]) -> Vec<String> {
        let rows = files(&self.directory.path().join(format!("kind={kind}"))).into_iter().flat_map(|it| rows_of(&it));
        rows.map(|row| Vec::from_iter(columns.iter().map(|name| row[*name].trim_matches('"'))).join(" ")).collect()
    }
}

#[test]
fn no_crash_repeats_or_loses_a_row() {
    const EACH: u64 = 150;
    let limits = Limits { group_rows: 9, pending_bytes: 2500, file_groups: 4, open_periods: 4 };
    let mut crashes = [0; 4];
    for seed in 0..3 {
        println!("seed {seed}");
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::open(TempDir::new().unwrap(), limits));
        let mut next = [1; 3];
        while next.iter().any(|&next| next <= EACH) {
            let channel = random.usize(..3);
            let (id, seq) = (Channel(channel as u8), next[channel]);
            if seq > EACH {
                continue;
            }
            next[channel] += 1;
            // Mostly in order, with strays into other hours.
            let time = NOON + if seq % 11 == 0 { seq % 7 } else { seq / 60 } * HOUR + seq;
            let trade = Tick::new("A/B", Timestamp(time), Trade::new(Decimal::ONE, Decimal::ONE)).unwrap();
            match seq % 50 {
                0 => rig.plan.push(&Event::Notice(Notice::Lost { channel: id, first: Seq(seq), last: Seq(seq) })),
                n => with_event(id, seq, &if n % 4 == 0 { trade } else { quote(time) }, |it| rig.plan.push(it)),
            };
            if random.u8(..20) == 0 {
                rig.seconds += random.u64(..4);
                rig.plan.tick(Duration::from_secs(rig.seconds), Timestamp(NOON));
            }
            while let Some(step) = rig.plan.next_step() {
                let stage = match step {
                    Step::Commit(commit) if random.u8(..3) == 0 => {
                        let (stage, ended) = (random.usize(1..4), commit.ended.clone());
                        let state = rig.store.prepare(commit).unwrap();
                        (stage > 1).then(|| rig.store.write_state(&state).unwrap());
                        (stage > 2).then(|| rig.store.move_into_place(&ended[..ended.len() / 2]).unwrap());
                        if stage == 1 {
                            tear_tails(rig.directory.path());
                        }
                        stage
                    }
                    _ if random.u8(..25) == 0 => 0,
                    step => {
                        rig.store.run(step).unwrap();
                        continue;
                    }
                };
                crashes[stage] += 1;
                rig = rig.crash(limits);
                next = [1; 3];
                // A group's offsets may be older than the recording's.
                let offsets = rig.plan.position().offsets(3).into_iter();
                offsets.for_each(|(channel, seq)| next[channel.index()] = seq.0.saturating_sub(random.u64(..3)).max(1));
            }
        }
        rig.finish();
        let mut got = [("quote", "seq"), ("trade", "seq"), ("lost", "first")]
            .map(|(kind, seq)| rig.read(kind, &["channel", seq]))
            .concat();
        let mut want = Vec::from_iter((0..3).flat_map(|channel| (1..=EACH).map(move |seq| format!("{channel} {seq}"))));
        got.sort();
        want.sort();
        assert_eq!(got, want);
        assert_eq!(fs::read_dir(rig.directory.path().join(".tickcast")).unwrap().count(), 3, "only the state is left");
    }
    assert!(crashes.iter().all(|&count| count > 0), "{crashes:?}");
}

/// What a power cut may leave after the last synced byte.
fn tear_tails(directory: &Path) {
    for path in files(&directory.join(".tickcast")).iter().filter(|path| path.extension().is_some()) {
        File::options().append(true).open(path).unwrap().write_all(&[0x5a; 5000]).unwrap();
    }
}

#[test]
fn an_hour_that_outlives_crashes_is_one_file() {
    let limits = Limits { group_rows: 4, ..Limits::default() };
    let mut rig = Rig::open(TempDir::new().unwrap(), limits);
    for run in 0..3 {
        rig.seq = run * 5;
        (0..5).for_each(|_| assert!(rig.quote(NOON + 1)));
        assert_eq!(rig.wait(1, NOON), 0);
        rig = rig.crash(limits);
    }
    rig.finish();
    let file = rig.directory.path().join("kind=quote/date=2026-07-13/120000-00000000.parquet");
    assert_eq!(files(rig.directory.path()), std::slice::from_ref(&file));
    assert_eq!(rig.read("quote", &["seq"]), Vec::from_iter((1..=15).map(|seq| seq.to_string())));
    let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
    assert_eq!((reader.num_row_groups(), reader.metadata().file_metadata().num_rows()), (4, 15));
    let row = rig.read("quote", &["symbol", "venue", "bid", "session", "send_time"]).remove(0);
    assert_eq!(row, format!("SPY IEX 1.000000000 00000007 {}", NOON + 9));
}

#[test]
fn a_quiet_feeds_hour_appears_when_it_is_over_and_late_rows_make_few_files() {
    let mut rig = Rig::new();
    rig.quote(NOON);
    assert_eq!(rig.wait(3000, NOON + HOUR - 1), 0);
    assert_eq!(rig.wait(1, NOON + HOUR), 1);
    for _ in 0..20 {
        rig.quote(NOON);
        rig.wait(12, NOON + HOUR);
    }
    assert_eq!((rig.finish(), rig.read("quote", &["seq"]).len()), (3, 21));
}

#[test]
fn neither_a_stray_from_the_future_nor_an_order_by_symbol_ends_a_busy_hour() {
    let mut rig = Rig::new();
    rig.quote(u64::MAX);
    for _symbol in 0..10 {
        for hour in 0..3 {
            rig.quote(NOON + hour * HOUR);
            assert_eq!(rig.wait(1, NOON + 100 * HOUR), 0);
        }
    }
    assert_eq!(rig.wait(5, NOON + 100 * HOUR), 3);
    assert_eq!(rig.wait(3600, NOON + 101 * HOUR), 4);
    assert_eq!(rig.read("quote", &["seq", "time"]).last().unwrap(), "1 null", "no Parquet time is so late");
}

#[test]
fn an_end_mark_on_every_channel_ends_the_hour() {
    let mut rig = Rig::new();
    rig.quote(NOON);
    rig.plan.pass(Channel(1), Seq(5));
    rig.plan.push(&Event::Notice(Notice::End { channel: FIRST, next: Seq(2) }));
    assert_eq!(rig.wait(10, NOON), 0);
    rig.plan.push(&Event::Notice(Notice::End { channel: Channel(1), next: Seq(5) }));
    assert_eq!(rig.wait(1, NOON), 1);
}

#[test]
fn a_session_that_changed_meanwhile_is_a_break_and_one_that_returns_goes_on() {
    let mut rig = Rig::new();
    rig.quote(NOON + 5);
    rig.plan.join(Session(8));
    assert_eq!(rig.plan.position().offsets(2), [(FIRST, Seq(1)), (Channel(1), Seq(1))]);
    rig.seq = 0;
    assert!(rig.quote(NOON + 6));
    rig.plan.push(&Event::Notice(Notice::End { channel: FIRST, next: Seq(2) }));
    rig.plan.join(SESSION);
    rig.seq = 0;
    assert_eq!([rig.quote(NOON + 5), rig.quote(NOON + 7)], [false, true]);
    rig.finish();
    assert_eq!(rig.read("quote", &["session", "seq"]), ["00000007 1", "00000008 1", "00000007 2"]);
    let breaks = [format!("00000007 1 2 {}", NOON + 5), format!("00000008 1 2 {}", NOON + 6)];
    assert_eq!(rig.read("break", &["session", "after", "next", "time"]), breaks, "the second had ended");
    assert_eq!(rig.read("session", &["previous", "session"]), ["00000007 00000008", "00000008 00000007"]);
    assert_eq!(rig.plan.summary().losses, 2);
}

#[test]
fn numbers_that_come_again_after_a_rollback_are_new_rows() {
    let mut rig = Rig::new();
    (0..3).for_each(|_| assert!(rig.quote(NOON)));
    rig.plan.push(&Event::Notice(Notice::Break { channel: FIRST, after: Seq(3), next: Seq(2) }));
    rig.seq = 1;
    assert!(rig.quote(NOON));
}

#[test]
fn each_kind_has_a_column_for_each_of_its_fields() {
    let mut rig = Rig::new();
    for (seq, &kind) in (1..).zip(Kind::ALL.iter().filter(|kind| **kind != Kind::Watermark)) {
        let body = kind.build(|column| Ok::<_, ()>(Some(Value::Count(if column == Column::Code { 99 } else { 2 }))));
        let gap = SourceGap::new("venue").with_numbers(1..=2).with_until(Timestamp(NOON)).with_marks_books(true);
        let body = if kind == Kind::SourceGap { Body::SourceGap(gap) } else { body.unwrap() };
        let tick = Tick::new("A/B/C", Timestamp(NOON), body.with_payload(b"bytes")).unwrap();
        with_event(FIRST, seq, &tick.with_source_stamp(SourceStamp::new(Timestamp(1), 2)), |event| {
            let mut batch = ColumnBatch::default();
            batch.push(event);
            let kept = RowKind::Logged(kind).columns();
            for column in OutputColumn::ALL.into_iter().skip(1).filter(|it| !batch.cells(*it).values.is_empty()) {
                assert!(kept.contains(&column), "{kind:?} lacks {column:?}");
            }
            rig.plan.push(event);
        });
    }
    assert_eq!(rig.finish(), Kind::ALL.len() - 1);
    assert_eq!(rig.read("source_gap", &["source", "first", "last", "marks_books"]), ["venue 1 2 true"]);
    assert!(!rows_of(&files(&rig.directory.path().join("kind=quote"))[0])[0].contains_key("price"));

    let columns = |file: &Path| {
        let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
        reader.metadata().file_metadata().schema().get_fields().to_vec()
    };
    let schema = rig.directory.path().join(SCHEMA_FILE);
    assert!(rows_of(&schema).is_empty());
    for file in files(rig.directory.path()) {
        assert!(schema < file, "pandas takes the columns of the first");
        assert!(columns(&file).iter().all(|column| columns(&schema).contains(column)), "{file:?}");
    }
}

#[test]
fn a_start_at_a_time_outlives_a_crash() {
    let directory = TempDir::new().unwrap();
    let options = Options { start_time: Some(Timestamp(NOON + 2)), ..Options::default() };
    let mut recorder = Recorder::open(directory.path(), &options).unwrap();
    recorder.join(SESSION).unwrap();
    recorder.commit_and_wait().unwrap();
    drop(recorder);
    let mut rig = Rig::open(directory, Limits::default());
    assert_eq!([1, 2, 1].map(|ns| rig.quote(NOON + ns)), [false, true, true]);
}

#[test]
fn what_would_spoil_a_recording_is_refused() {
    let directory = TempDir::new().unwrap();
    let of = |pattern: &str| Options { patterns: vec![pattern.parse().unwrap()], ..Options::default() };
    let open = |pattern| Recorder::open(directory.path(), &of(pattern));
    let mut mistyped = open("SPY").unwrap();
    assert!(matches!(open("SPY"), Err(Error::Locked(_))));
    mistyped.join(SESSION).unwrap();
    mistyped.push(&Event::Notice(Notice::Lost { channel: FIRST, first: Seq(1), last: Seq(8) })).unwrap();
    mistyped.finish(|| false).unwrap();
    // The same mistake goes on, and leaves a second notice that has yet to appear.
    let mut mistyped = open("SPY").unwrap();
    mistyped.join(Session(8)).unwrap();
    mistyped.commit_and_wait().unwrap();
    drop(mistyped);
    assert_eq!(files(directory.path()).len(), 1);

    let mut recorder = open("EQ/").unwrap();
    assert_eq!(recorder.offsets(1), None, "a recording with no message starts afresh");
    assert_eq!(files(directory.path()).len(), 0);
    recorder.join(SESSION).unwrap();
    with_event(FIRST, 1, &quote(NOON), |event| recorder.push(event)).unwrap();
    assert_eq!(recorder.finish(|| true).unwrap().open_files, 1);
    assert!(matches!(open("FX/"), Err(Error::OtherSelection { .. })));

    let work = directory.path().join(".tickcast");
    for path in files(&work).iter().filter(|path| path.ends_with("state") || path.extension().is_some()) {
        let whole = fs::read(path).unwrap();
        fs::write(path, [&whole[..whole.len() - 1], b"~"].concat()).unwrap();
        assert!(matches!(open("EQ/"), Err(Error::Damaged { .. })), "{path:?}");
        fs::write(path, whole).unwrap();
    }
    assert_eq!(open("EQ/").unwrap().finish(|| false).unwrap().files, 1);
    fs::remove_dir_all(work).unwrap();
    assert!(matches!(open("EQ/"), Err(Error::Damaged { .. })));
}
