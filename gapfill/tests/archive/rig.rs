//! A scratch directory, and a publisher reduced to its log. A message's content follows from its sequence number.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tickcast_gapfill::{ArchiveOptions, Piece, Server, Service, Store, View};
use tickcast_ring::{ArchiveGate, Directory, Log, RingWriter};
use tickcast_wire::internal::{FrameBuilder, FrameKind};
use tickcast_wire::{Body, Channel, ChannelSpec, Feed, Message, Seq, Tick, Timestamp, Via};

pub(crate) const ERA: u64 = Seq::ERA_LENGTH;
pub(crate) const TOPICS: u64 = 7;
pub(crate) const ZERO: Channel = Channel(0);
/// Times start again here, as when a day is published twice.
pub(crate) const SECOND_PASS: u64 = 12_000;

pub(crate) fn time_of(channel: Channel, seq: u64) -> Timestamp {
    let seq = if seq < ERA { seq % SECOND_PASS } else { seq };
    Timestamp(seq * 10 + u64::from(channel.0))
}

/// Checks a message's content, and gives its sequence number.
pub(crate) fn checked(message: &Message<'_>) -> u64 {
    let seq = message.seq().0;
    assert_eq!((message.topic(), message.time()), (&*format!("T/{}", seq % TOPICS), time_of(message.channel(), seq)));
    assert_eq!(message.body(), Body::Opaque(&[seq as u8; 40]));
    seq
}

pub(crate) fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Adds sequence numbers to a list of runs.
pub(crate) fn extend(runs: &mut Vec<Range<u64>>, numbers: Range<u64>) {
    match runs.last_mut() {
        Some(last) if last.end == numbers.start => last.end = numbers.end,
        _ => runs.push(numbers),
    }
}

/// What a cursor over everything gives: the first and next sequence number of each run of messages, and of each hole.
pub(crate) fn read_all(view: &View) -> [Vec<(u64, u64)>; 2] {
    let (mut cursor, mut runs, mut holes) = (view.cursor(ZERO, Seq::FIRST..Seq::MAX).unwrap(), vec![], vec![]);
    while let Some(piece) = cursor.next_piece().unwrap() {
        match piece {
            Piece::Hole(hole) => holes.push(hole.start.0..hole.end.0),
            Piece::Frame(frame) => {
                frame.messages(Via::Replay).map(|it| checked(&it)).for_each(|seq| extend(&mut runs, seq..seq + 1));
            }
        }
    }
    [runs, holes].map(|ranges| ranges.into_iter().map(|range| (range.start, range.end)).collect())
}

pub(crate) fn small_segments() -> ArchiveOptions {
    let mut options = ArchiveOptions::default();
    options.segment_bytes = ArchiveOptions::MIN_SEGMENT_BYTES;
    options
}

pub(crate) struct Scratch {
    folder: tempfile::TempDir,
    pub(crate) gate: ArchiveGate,
    pub(crate) channels: usize,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), gate: ArchiveGate::default(), channels: 1 }
    }

    /// A cleanly stopped archive of the sequence numbers 1 to `count`, in small segments.
    pub(crate) fn of(count: u64) -> Self {
        let scratch = Self::new();
        scratch.run(count, small_segments());
        scratch
    }

    pub(crate) fn run(&self, count: u64, options: ArchiveOptions) {
        let (mut publisher, store) = (self.publisher(), self.store(options));
        publisher.publish(count);
        publisher.end();
        assert!(store.finish());
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn directory(&self) -> Directory {
        Directory::new(self.path())
    }

    pub(crate) fn store(&self, options: ArchiveOptions) -> Store {
        Store::of_directory(self.directory(), options, self.gate.clone()).unwrap()
    }

    pub(crate) fn serve(&self) -> Service {
        Server::bind(([127, 0, 0, 1], 0).into(), self.store(small_segments())).unwrap().spawn()
    }

    pub(crate) fn publisher(&self) -> Publisher {
        let mut feed = Feed::default();
        feed.channels.resize(self.channels, ChannelSpec::new([], &["T/"]));
        let (log, rings) = Log::open(Some(self.path()), &feed, false, Some(64 << 10), None).unwrap();
        let rings = Channel::all(rings.len()).zip(rings).map(|(channel, ring)| {
            (channel, FrameBuilder::new(log.info().session, channel, ring.reader().state().available.end), ring)
        });
        Publisher { rings: rings.collect(), log, gate: self.gate.clone() }
    }

    pub(crate) fn channel_folder(&self) -> PathBuf {
        let session = self.directory().state().unwrap().unwrap().info.session;
        self.directory().archive_path().join(format!("{session}-0"))
    }

    /// The first channel's files with this extension, in order, each with the sequence number in its name.
    pub(crate) fn files(&self, extension: &str) -> Vec<(u64, PathBuf)> {
        let paths = fs::read_dir(self.channel_folder()).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
        let mut files: Vec<_> =
            paths.map(|it| (it.file_stem().unwrap().to_str().unwrap().parse().unwrap(), it)).collect();
        files.sort();
        files
    }

    pub(crate) fn lose_rings(&self) {
        let Ok(Some(state)) = self.directory().state() else { return };
        for channel in Channel::all(self.channels) {
            let _ = fs::remove_file(format!("/dev/shm/tickcast-{}-{channel}.ring", state.info.session));
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.lose_rings();
    }
}

/// Dropping it is as good as killing it.
pub(crate) struct Publisher {
    pub(crate) log: Log,
    pub(crate) rings: Vec<(Channel, FrameBuilder, RingWriter)>,
    pub(crate) gate: ArchiveGate,
}

impl Publisher {
    /// So many on each channel, ten to a frame. It waits for the gate however long that takes.
    pub(crate) fn publish(&mut self, count: u64) {
        let mut buffer = [0; 1472];
        for (channel, builder, ring) in &mut self.rings {
            for left in (0..count).rev() {
                let seq = builder.next_seq().0;
                let (topic, payload) = (format!("T/{}", seq % TOPICS), [seq as u8; 40]);
                let tick = Tick::new(&topic, time_of(*channel, seq), Body::Opaque(&payload)).unwrap();
                assert!(builder.push(&mut buffer, &tick, 0));
                if left % 10 == 0 {
                    let length = builder.seal(&mut buffer, Timestamp(seq));
                    until("the gate", || ring.can_append(length + 32, self.gate.held(*channel)));
                    ring.append(&buffer[..length]);
                }
            }
        }
    }

    /// A message of each of these topics, on the first channel.
    pub(crate) fn publish_topics(&mut self, topics: impl IntoIterator<Item = String>) {
        let ((_, builder, ring), mut buffer) = (&mut self.rings[0], [0; 128]);
        for topic in topics {
            assert!(builder.push(&mut buffer, &Tick::new(&topic, Timestamp(0), Body::Opaque(&[])).unwrap(), 0));
            let length = builder.seal(&mut buffer, Timestamp(0));
            until("the gate", || ring.can_append(length + 32, self.gate.held(ZERO)));
            ring.append(&buffer[..length]);
        }
    }

    pub(crate) fn end(mut self) {
        self.rings.iter_mut().for_each(|(_, builder, ring)| ring.append(&builder.mark(FrameKind::End, Timestamp(0))));
    }
}

pub(crate) fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
