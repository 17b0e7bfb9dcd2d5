//! Positions through a real directory: each run goes on from what the ring and the archive hold.

use std::fs;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tickcast_gapfill::Replay;
use tickcast_station::{
    Body, ChannelSpec, Error, Event, Feed, Options, Position, PublisherError, Recovery, Seq, Source, SourceGap,
    SourceHandle, SourceId, Station, Tick, Timestamp,
};

const TOPICS: [&str; 3] = ["A", "B/1", "C/1"];

struct Site {
    directory: TempDir,
    options: Options,
}

impl Site {
    fn new() -> Self {
        let (directory, mut options) = (TempDir::new().unwrap(), Options::default());
        options.directory = Some(directory.path().join("state"));
        options.multicast = false;
        options.ring_bytes = Some(1 << 20);
        options.archive.segment_bytes = 64 << 10;
        Self { directory, options }
    }

    fn path(&self) -> PathBuf {
        self.directory.path().join("state")
    }

    fn open(&self) -> Station {
        let mut feed = Feed::default();
        let prefixes: [&[&str]; 3] = [&[], &["B/"], &["C/"]];
        let group = |channel| [SocketAddr::from(([239, 255, 0, channel], 7701))];
        feed.channels = (0..).zip(prefixes).map(|(at, topics)| ChannelSpec::new(group(at), topics)).collect();
        feed.gapfill = vec!["127.0.0.1:0".into()];
        Station::open(feed, &self.options).unwrap()
    }

    /// A run that publishes a source up to `end`, and stops with no end mark. Returns where it began.
    fn run(&self, name: &str, stride: u64, end: u64) -> u64 {
        let mut station = self.open();
        let (source, from) = resume(&mut station, name).unwrap();
        publish(&mut station, source, stride, from..end);
        let _ = station.close();
        from
    }

    fn files(&self, channel: usize, extension: &str) -> Vec<PathBuf> {
        let entries = |path: &Path| {
            let mut paths: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
            paths.sort();
            paths
        };
        let mut files = entries(&entries(&self.path().join("archive"))[channel]);
        files.retain(|path| path.extension().is_some_and(|it| it == extension));
        files
    }

    /// Another thread writes checkpoints, and closing does not wait for it. Returns where the first channel's latest is.
    fn close_with_checkpoint_after(&self, mut station: Station, seq: u64) -> u64 {
        let seq_of = |path: PathBuf| path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        let (latest, began) = (|| self.files(0, "checkpoint").pop().map_or(0, seq_of), Instant::now());
        while latest() <= seq {
            assert!(began.elapsed() < Duration::from_secs(60), "there is no checkpoint after {seq}");
            station.poll().unwrap();
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = station.close();
        latest()
    }

    fn remove_rings(&self) {
        let state = fs::read_to_string(self.path().join("state")).unwrap_or_default();
        let Some(session) = state.lines().find_map(|line| line.strip_prefix("session ")) else { return };
        let folder = PathBuf::from(std::env::var_os("TICKCAST_RING_DIR").unwrap_or("/dev/shm".into()));
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_string_lossy().contains(session)).for_each(|path| fs::remove_file(path).unwrap());
    }

    /// Cuts so many bytes off the end of a channel.
    fn tear(&self, channel: usize, mut bytes: u64) {
        for path in self.files(channel, "segment").iter().rev() {
            let length = fs::metadata(path).unwrap().len();
            if bytes < length {
                return fs::File::options().write(true).open(path).unwrap().set_len(length - bytes).unwrap();
            }
            fs::remove_file(path).unwrap();
            bytes -= length;
        }
    }

    /// The events' numbers, which must be in order on each channel.
    fn archived(&self) -> Vec<u64> {
        let (mut replay, mut channels) = (Replay::of_directory(self.path()).open().unwrap(), [const { Vec::new() }; 3]);
        while let Some(event) = replay.next_event().unwrap() {
            if let Event::Message(message) = event {
                channels[message.channel().index()].push(message.time().0);
            }
        }
        assert!(channels.iter().all(|numbers| numbers.is_sorted()));
        let mut numbers = channels.concat();
        numbers.sort_unstable();
        numbers
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.remove_rings();
    }
}

fn resume(station: &mut Station, name: &str) -> Result<(SourceHandle, u64), Error> {
    let source = station.source(SourceId::named(name))?;
    Ok((source, station.logged(source)?.map_or(0, |logged| logged.lowest.number())))
}

/// The last channel is quiet.
fn publish(station: &mut Station, source: SourceHandle, stride: u64, numbers: Range<u64>) {
    for number in numbers.clone() {
        if number % stride == 0 {
            station.set_position(source, number).unwrap();
        }
        let topic = TOPICS[if number % 1000 == 3 { 2 } else { number as usize % 3 / 2 }];
        station.publish(topic, Timestamp(number), Body::Opaque(&[7; 40])).unwrap();
    }
    station.set_position(source, numbers.end / stride * stride).unwrap();
}

fn is_uncertain<T>(outcome: Result<T, Error>) -> bool {
    matches!(outcome, Err(Error::Publisher(PublisherError::UncertainPosition { .. })))
}

#[test]
fn a_power_loss_that_tears_each_channel_elsewhere_leaves_no_repeat_and_no_hole() {
    for stride in [1, 500] {
        let site = Site::new();
        for (run, end) in (1..).zip((3000..=18_000).step_by(3000)) {
            let from = site.run("file", stride, end);
            assert!(run == 1 || (1..end - 3000).contains(&from), "run {run} began at {from}");
            site.remove_rings();
            [37 * run, 9000 + 1001 * run, 13 * run].iter().enumerate().for_each(|(at, bytes)| site.tear(at, *bytes));
        }
        site.run("file", stride, 20_000);
        assert_eq!(site.run("file", stride, 20_000), 20_000);
        assert_eq!(site.archived(), Vec::from_iter(0..20_000));
    }
}

#[test]
fn a_checkpoint_that_is_ahead_of_a_torn_archive_is_not_believed() {
    let site = Site::new();
    let mut station = site.open();
    let (source, _) = resume(&mut station, "file").unwrap();
    publish(&mut station, source, 100, 0..60_000);
    let latest = site.close_with_checkpoint_after(station, 15_000);
    site.remove_rings();
    site.tear(0, 1_700_000);
    assert!(site.files(0, "segment").pop().unwrap().file_stem() < Some(format!("{latest:020}").as_ref()));

    // A run with no source must not pass the checkpoint's positions on either.
    let mut station = site.open();
    assert_eq!(station.publisher().recovery(), Recovery::NewEra);
    (0..60_000).for_each(|_| _ = station.publish_tick(&Tick::source_live(Timestamp(0), "other")).unwrap());
    site.close_with_checkpoint_after(station, latest);

    assert!(site.run("file", 100, 60_000) < 30_000);
    assert_eq!(site.archived(), Vec::from_iter(0..60_000));
}

#[test]
fn positions_outlast_the_segments_that_stated_them() {
    let mut site = Site::new();
    site.options.archive.retain_bytes = Some(300 << 10);
    let mut station = site.open();
    let (source, _) = resume(&mut station, "monday").unwrap();
    publish(&mut station, source, 100, 0..2000);
    station.set_position(source, Position::with_detail(2000, b"finished").unwrap()).unwrap();
    station.end();
    station.close().unwrap();
    let first = site.files(0, "segment").remove(0);
    site.run("tuesday", 100, 50_000);
    site.remove_rings();
    assert!(!first.exists());

    let mut station = site.open();
    let source = station.source(SourceId::named("monday")).unwrap();
    let logged = station.logged(source).unwrap().unwrap();
    assert_eq!(logged.channels, [Position::with_detail(2000, b"finished").unwrap(); 3]);
    assert_eq!(resume(&mut station, "tuesday").unwrap().1, 50_000);
    let unknown = station.source(SourceId::named("wednesday")).unwrap();
    assert_eq!(station.logged(unknown).unwrap(), None);
}

#[test]
fn with_no_archiver_the_ring_alone_has_every_position_though_it_was_lapped() {
    let mut site = Site::new();
    (site.options.gapfill, site.options.ring_bytes) = (false, Some(64 << 10));
    site.run("monday", 100, 2000);
    site.run("tuesday", 100, 20_000);
    let mut station = site.open();
    assert!(station.publisher().rings()[0].state().available.start > Seq(5000));
    let from = ["monday", "tuesday", "wednesday"].map(|name| resume(&mut station, name).unwrap().1);
    assert_eq!(from, [2000, 20_000, 0]);
}

#[test]
fn damage_that_hides_a_position_is_refused_until_the_user_chooses() {
    let site = Site::new();
    site.run("file", 5000, 1000);
    site.remove_rings();
    let segment = site.files(0, "segment").remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[30_000] ^= 1;
    fs::write(&segment, bytes).unwrap();
    // So that nothing later states the position.
    site.tear(0, 5000);

    for _ in 0..2 {
        let mut station = site.open();
        assert!(is_uncertain(resume(&mut station, "file")) && is_uncertain(resume(&mut station, "other")));
        let source = station.source(SourceId::named("file")).unwrap();
        assert!(is_uncertain(station.set_position(source, 0)));
    }
    let mut station = site.open();
    let source = station.source(SourceId::named("file")).unwrap();
    assert!(station.publish_gap(source, &Tick::source_gap(Timestamp(0), SourceGap::new("file")), 5000).unwrap());
    assert_eq!(station.source_gaps(), 1);
    drop(station);
    let mut station = site.open();
    assert_eq!(["file", "other"].map(|name| resume(&mut station, name).unwrap().1), [5000, 0]);
}

#[test]
fn a_source_that_is_forgotten_is_published_again() {
    let site = Site::new();
    site.run("file", 1, 100);
    let mut station = site.open();
    let (source, _) = resume(&mut station, "file").unwrap();
    publish(&mut station, source, 1, 0..100);
    assert_eq!(station.publisher().stats().published, 0);
    station.forget(source).unwrap();
    publish(&mut station, source, 1, 0..40);
    assert_eq!(station.publisher().stats().published, 40);
    drop(station);
    assert_eq!(site.run("file", 1, 100), 40);
}

#[test]
fn a_safe_position_is_on_the_disk_of_every_channel() {
    let mut site = Site::new();
    site.options.archive.sync_interval = Duration::from_millis(20);
    let mut station = site.open();
    let (source, _) = resume(&mut station, "producer").unwrap();
    publish(&mut station, source, 1, 0..500);
    assert_ne!(station.safe_position(source), Some(500));
    let began = Instant::now();
    while station.safe_position(source) != Some(500) {
        assert!(began.elapsed() < Duration::from_secs(30));
        station.wait(Duration::from_millis(10)).unwrap();
    }

    // The disk as it is now, with no ring.
    let copy = Site::new();
    let copied = std::process::Command::new("cp").arg("-r").args([site.path(), copy.path()]).output().unwrap();
    assert!(copy.path().join("state").exists(), "{copied:?}");
    site.remove_rings();
    drop(station);
    assert_eq!(resume(&mut copy.open(), "producer").unwrap().1, 500);
}

#[test]
fn with_no_directory_positions_last_for_the_run_and_are_not_logged() {
    let mut site = Site::new();
    site.options.directory = None;
    let mut station = site.open();
    let (source, _) = resume(&mut station, "producer").unwrap();
    publish(&mut station, source, 1, 0..2);
    publish(&mut station, source, 1, 0..2);
    station.end();
    assert_eq!(resume(&mut station, "producer").unwrap().1, 2);
    // A heartbeat, a frame of two messages, and an end mark.
    assert_eq!(station.publisher().rings()[0].head().0, 32 + (32 + 2 * 64) + 32);
    assert_eq!(station.safe_position(source), None);
}

#[test]
fn a_directory_keeps_a_hundred_thousand_sources() {
    let site = Site::new();
    let mut station = site.open();
    for id in 0..100_000 {
        let source = station.source(SourceId(id)).unwrap();
        station.set_position(source, 0).unwrap();
        station.publish("A", Timestamp(id), Body::Opaque(&[])).unwrap();
        station.set_position(source, id + 1).unwrap();
    }
    station.end();
    station.close().unwrap();
    let mut station = site.open();
    for id in 0..100_000 {
        let source = station.source(SourceId(id)).unwrap();
        assert_eq!(station.logged(source).unwrap().unwrap().lowest.number(), id + 1);
    }
}

/// The quiet channel has the first source's end only in a mark, which no data frame follows.
#[test]
fn a_mark_outlasts_its_segment() {
    let mut site = Site::new();
    site.options.archive.retain_age = Some(Duration::from_millis(400));
    let mut station = site.open();
    let (source, _) = resume(&mut station, "monday").unwrap();
    publish(&mut station, source, 1, 0..6);
    station.log_position(source).unwrap();
    let (other, began) = (resume(&mut station, "tuesday").unwrap().0, Instant::now());
    while site.files(2, "segment").first().is_none_or(|path| path.ends_with("00000000000000000001.segment")) {
        assert!(began.elapsed() < Duration::from_secs(30));
        station.wait(Duration::from_millis(150)).unwrap();
        station.set_position(other, began.elapsed().as_nanos() as u64).unwrap();
    }
    station.end();
    station.close().unwrap();
    assert_eq!(resume(&mut site.open(), "monday").unwrap().1, 6);
}

/// It was stored once and is never made again. Monday's segments have expired, so only its checkpoints have that source.
#[test]
fn stored_positions_open() {
    let (site, fixture) = (Site::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/positions-v1"));
    assert!(std::process::Command::new("cp").args(["-r", fixture]).arg(site.path()).status().unwrap().success());
    assert_eq!(site.archived(), Vec::from_iter(10..20));
    let mut station = site.open();
    let source = station.source(SourceId::named("monday")).unwrap();
    assert_eq!(station.logged(source).unwrap().unwrap().channels, [Position::with_detail(6, b"finished").unwrap(); 3]);
    let (source, from) = resume(&mut station, "tuesday").unwrap();
    publish(&mut station, source, 10, from..21);
    assert_eq!((from, station.publisher().stats().published), (10, 1));
}
