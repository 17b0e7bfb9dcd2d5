//! The limits, the events that do not end, and the checkpoints' versions. `tests/archive/books.rs` has the meaning.

mod trades;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tickcast_wire::internal::{Frame, FrameBuilder};
use tickcast_wire::{Body, Channel, Clear, Level, Order, Quote, Seq, Session, Side, SourceStamp, Tick, Timestamp, Via};

use super::books::BookLimits;
use super::capture::add_hole;
use super::checkpoint::Checkpoint;
use super::table::append;
use super::{Selection, SnapshotState, load_latest, save_filled};
use crate::log::archive::disk::DiskFolder;
use crate::log::archive::format::{Name, to_bytes};
use crate::log::archive::{ChannelArchive, Files, StreamId, begin_at};
use crate::log::channel::{ChannelLog, Piece};
use crate::log::{Counters, StoreError};

const STREAM: StreamId = StreamId { session: Session(0x5eed_0002), channel: Channel(0) };
const NO_LOG: ChannelLog = ChannelLog { stream: STREAM, ring: None, archive: None };
const SECOND: u64 = 1_000_000_000;

fn bid(id: u64, size: u32) -> Order {
    Order::new(id, Side::Bid, 10.into(), size.into())
}

fn frame(seq: Seq, send_time: u64, topic: &str, body: Body<'_>) -> Vec<u8> {
    frame_at(Timestamp(seq.0), seq, send_time, topic, body)
}

fn frame_at(time: Timestamp, seq: Seq, send_time: u64, topic: &str, body: Body<'_>) -> Vec<u8> {
    let (mut builder, mut bytes) = (FrameBuilder::new(STREAM.session, STREAM.channel, seq), vec![0; 256]);
    let tick = Tick::new(topic, time, body).unwrap().with_source_stamp(SourceStamp::new(None, seq.0 % 2));
    assert!(builder.push(&mut bytes, &tick, 0));
    let length = builder.seal(&mut bytes, Timestamp(send_time));
    bytes[..length].into()
}

struct Rig {
    state: SnapshotState,
    send_time: u64,
}

impl Rig {
    fn new() -> Self {
        Self { state: SnapshotState::up_to(100), send_time: 0 }
    }

    fn loaded(log: &ChannelLog) -> Result<Self, StoreError> {
        let mut rig = Self::new();
        load_latest(&mut rig.state, log).map(|()| rig)
    }

    fn add<'a>(&mut self, topic: &str, body: impl Into<Body<'a>>) {
        self.add_at(self.state.read_to.0, topic, body);
    }

    fn add_at<'a>(&mut self, time: u64, topic: &str, body: impl Into<Body<'a>>) {
        let bytes = frame_at(Timestamp(time), self.state.read_to, self.send_time, topic, body.into());
        Frame::parse(&bytes).unwrap().messages(Via::Snapshot).for_each(|message| self.state.add(&message));
        self.state.read_to = self.state.read_to + 1;
    }

    /// Each piece as a word, and then `next`.
    fn snapshot(&mut self, prefix: &str) -> String {
        let selection = Selection::of_prefix(prefix);
        let mut capture = self.state.capture(&selection, |_| true).unwrap();
        capture.retained_from = Seq::MAX;
        let (mut snapshot, mut text) = (capture.into_snapshot(&NO_LOG, &selection, false).unwrap(), String::new());
        while let Some(piece) = snapshot.next_piece() {
            text += &match piece {
                Piece::Hole(hole) => format!("hole{}-{} ", hole.start, hole.end),
                Piece::Frame(frame) => {
                    let message = frame.messages(Via::Snapshot).next().unwrap();
                    let is_partial = matches!(message.body(), Body::Clear(clear) if clear.partial());
                    format!("{}{}{} ", message.topic(), message.seq(), if is_partial { "?" } else { "" })
                }
            };
        }
        format!("{text}| {}", snapshot.next_seq())
    }
}

/// A log that has only what is in this folder.
fn log_in(folder: &Path) -> ChannelLog {
    ChannelLog::new(None, Arc::new(ChannelArchive::open(files_in(folder), false).unwrap()))
}

fn files_in(folder: &Path) -> Files {
    Files { folder: Box::new(DiskFolder(folder.into())), stream: STREAM, remote: Default::default() }
}

#[test]
fn past_a_limit_only_the_book_that_is_too_large_is_refused_and_counted_until_it_is_cleared() {
    let (mut rig, counters) = (Rig::new(), Arc::<Counters>::default());
    rig.state = rig.state.kept_up(&counters);
    rig.state.books.limits = BookLimits { each: 3, total: 4, books: 3 };
    rig.add("A", bid(1, 5));
    (1..=5).for_each(|id| rig.add("B", bid(id, 5)));
    assert_eq!(rig.snapshot(""), "A1 B5? | 7");
    rig.add("B", Clear::new());
    (1..=3).for_each(|id| rig.add("B", bid(id, 5)));
    assert_eq!(rig.snapshot(""), "A1 B7 B8 B9 B10 | 11");
    rig.add("C", bid(1, 5));
    assert_eq!(rig.snapshot(""), "A1 B10? C11 | 12", "the largest goes, and not the one that grew");
    rig.state.catch_up(&NO_LOG, Seq::MAX, || true).unwrap();
    assert_eq!(counters.read().refused_books, 2);
    (0..2).for_each(|_| rig.add("D", bid(1, 5)));
    assert_eq!(rig.snapshot(""), "A1 B10? C11 hole12-13 | 14");
}

#[test]
fn a_message_that_cannot_be_applied_costs_only_its_own_book() {
    let mut rig = Rig::new();
    rig.add("A", bid(1, 5));
    rig.add("B", bid(1, 5));
    rig.add("B", Order::new(2, Side::Bid, 10.into(), "-1".parse().unwrap()));
    assert_eq!(rig.snapshot(""), "A1 B3? | 4");
}

#[test]
fn removed_orders_leave_memory_and_the_rest_keep_their_messages() {
    let mut rig = Rig::new();
    (1..=2000).for_each(|id| rig.add("A", bid(id, 5)));
    rig.add("A", bid(1000, 4).with_keeps_place(true));
    (1..2000).filter(|&id| id != 1000).for_each(|id| rig.add("A", bid(id, 0)));
    assert_eq!(rig.snapshot(""), "A1000 A2000 A2001 | 4000");
    assert!(rig.state.books.freeze(0).entries().len() < 50);
    rig.add("A", bid(1000, 0));
    assert_eq!(rig.snapshot(""), "A2000 | 4001");
}

#[test]
fn an_event_is_waited_for_only_so_long_and_a_younger_one_still_is() {
    let mut rig = Rig::new();
    rig.add("A", bid(1, 5).with_last(false));
    rig.add("Q", Quote::new());
    assert_eq!(rig.snapshot(""), "| 1");
    rig.send_time = 6 * SECOND;
    rig.add("B", bid(1, 5).with_last(false));
    assert_eq!(rig.snapshot(""), "A1? Q2 | 3");
    rig.add("B", bid(2, 5));
    rig.add("A", bid(2, 5).with_last(false));
    assert_eq!(rig.snapshot(""), "A1? Q2 B3 B4 | 6");
    rig.add("A", bid(2, 0));
    assert_eq!(rig.snapshot(""), "A1 Q2 B3 B4 | 7");

    rig.add("B", bid(1, 0).with_last(false));
    let now = Instant::now();
    assert!(!rig.state.held.is_overdue(now) && rig.state.held.is_overdue(now + Duration::from_secs(6)));
}

#[test]
fn where_events_always_overlap_each_book_can_still_be_had_whole() {
    let mut rig = Rig::new();
    rig.state.held.max_bytes = 2000;
    rig.add("A", bid(1, 5).with_last(false));
    for round in 0..200 {
        let [ending, starting] = if round % 2 == 0 { ["A", "B"] } else { ["B", "A"] };
        rig.add(starting, bid(1, 5).with_last(false));
        rig.add(ending, bid(1, 0));
        assert!(rig.state.read_to - rig.state.next() < 30);
        if round % 25 == 24 {
            assert!(rig.snapshot(starting).starts_with('|'), "it is empty between its events");
        }
    }
    assert!(rig.snapshot("").contains('?'), "there is no point at which both are whole");
}

#[test]
fn a_clear_between_holes_that_were_merged_is_not_given_as_if_it_came_after_them() {
    let mut rig = Rig::new();
    for topic in ["A"].into_iter().chain(["B"; 1024]) {
        add_hole(&mut rig.state.holes, rig.state.read_to..rig.state.read_to + 1);
        rig.state.read_to = rig.state.read_to + 1;
        rig.add(topic, Clear::new());
    }
    assert!(rig.snapshot("A").starts_with("hole1-4 hole5-6 "));
}

/// It has a record of every role.
fn state_of_version_2() -> Rig {
    let mut rig = Rig::new();
    rig.add("Q", Quote::new());
    rig.add("A", Clear::new().with_last(false));
    rig.add("A", bid(1, 5));
    rig.add("A", bid(2, 5).with_last(false));
    rig.add("A", bid(1, 4).with_keeps_place(true));
    rig.add("L", Level::new(Side::Ask, 11.into(), 7.into()).with_orders(2));
    rig.add("R", bid(1, 5));
    rig.add("R", Order::new(2, Side::Bid, 10.into(), "-1".parse().unwrap()));
    rig.add("O", bid(1, 5).with_last(false));
    rig.state.release_before(Seq::MAX);
    rig.add("A", bid(2, 0).with_last(false));
    rig
}

#[test]
fn a_checkpoint_of_version_2_opens_and_is_what_is_written() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-v2");
    let (folder, name) = (tempfile::tempdir().unwrap(), Name::CheckpointAt(Seq(11)));
    Checkpoint::of(&mut state_of_version_2().state).store(&files_in(folder.path()), name).unwrap();
    let mut bytes = std::fs::read(folder.path().join(name.text())).unwrap();
    assert_eq!(bytes, std::fs::read(fixture.join(name.text())).unwrap());

    let mut rig = Rig::loaded(&log_in(&fixture)).unwrap();
    assert_eq!(rig.snapshot(""), "Q1 A2 A3 A4 A5 L6 R8? O9? | 10");
    ["A", "R", "O"].into_iter().for_each(|topic| rig.add(topic, bid(3, 5)));
    assert_eq!(rig.snapshot(""), "Q1 A2 A3 A5 L6 R8? O9 A11 O13 | 14");

    let load = |bytes: &[u8]| {
        std::fs::write(folder.path().join(name.text()), bytes).unwrap();
        Rig::loaded(&log_in(folder.path())).map(|mut rig| rig.snapshot(""))
    };
    for at in 0..bytes.len() {
        bytes[at] ^= 0x80;
        assert_eq!((load(&bytes).unwrap(), load(&bytes[..at]).unwrap()), ("| 1".into(), "| 1".into()), "byte {at}");
        bytes[at] ^= 0x80;
    }
    bytes[12] = 3;
    let checksum = tickcast_checksum::crc32c(&bytes[12..]);
    bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
    assert!(matches!(load(&bytes), Err(StoreError::Newer { found: 3, .. })));
}

#[test]
fn last_values_alone_are_written_as_version_1() {
    let (folder, mut rig) = (tempfile::tempdir().unwrap(), Rig::new());
    rig.add("Q", Quote::new());
    let files = files_in(folder.path());
    Checkpoint::of(&mut rig.state).store(&files, Name::Checkpoint).unwrap();
    assert_eq!(files.load(Name::Checkpoint).unwrap(), Some(version_1(&[("Q", Quote::new().into())])));
}

/// A checkpoint's body, as a release that knew no books wrote it.
fn version_1(values: &[(&str, Body<'_>)]) -> Vec<u8> {
    let mut body = to_bytes([values.len() as u64 + 1, 0]);
    for (seq, (topic, value)) in (1..).zip(values) {
        let bytes = frame(Seq(seq), 0, topic, *value);
        Frame::parse(&bytes).unwrap().messages(Via::Snapshot).for_each(|message| append(&message, &mut body));
    }
    body
}

#[test]
fn the_last_order_that_an_earlier_release_kept_is_never_taken_for_a_book() {
    let folder = tempfile::tempdir().unwrap();
    let values = [("Q", Quote::new().into()), ("A", Clear::new().into()), ("A", bid(9, 5).into())];
    files_in(folder.path()).store(Name::Checkpoint, &version_1(&values)).unwrap();
    assert_eq!(Rig::loaded(&log_in(folder.path())).unwrap().snapshot(""), "| 1", "the archive is read again");
    begin_at(&files_in(folder.path()), Seq(3)).unwrap();
    assert_eq!(Rig::loaded(&log_in(folder.path())).unwrap().snapshot(""), "Q1 A2? | 4");
}

#[test]
fn depth_that_fills_a_hole_is_never_applied_out_of_order() {
    // The order was added in the hole, and removed after it.
    for (earliest, expected) in [(1, "| 1"), (2, "A1? Q3 | 5")] {
        let (folder, mut rig) = (tempfile::tempdir().unwrap(), Rig::new());
        rig.add("A", bid(1, 5));
        add_hole(&mut rig.state.holes, Seq(2)..Seq(4));
        rig.state.read_to = Seq(4);
        rig.add("A", bid(2, 0));
        begin_at(&files_in(folder.path()), Seq(earliest)).unwrap();
        Checkpoint::of(&mut rig.state).store(&files_in(folder.path()), Name::CheckpointAt(Seq(5))).unwrap();
        let frames = [frame(Seq(2), 0, "A", bid(2, 5).into()), frame(Seq(3), 0, "Q", Quote::new().into())].concat();
        let log = log_in(folder.path());
        save_filled(log.archive.as_ref().unwrap(), 100, Seq(2)..Seq(4), &frames).unwrap();
        assert_eq!(Rig::loaded(&log).unwrap().snapshot(""), expected);
    }
}
