//! The archive's speed, as ratios within one run. `docs/reference/benchmarks.md` explains the method.
//!
//! ```text
//! cargo bench -p tickcast-gapfill --bench archive -- [SMALL_MB [LARGE_MB [FOLDER]]]
//! ```

use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use tickcast_gapfill::{ArchiveOptions, Piece, Replay, ReplayBuilder, Server, Store};
use tickcast_ring::{ArchiveGate, Directory, Log};
use tickcast_wire::internal::{FrameBuilder, FrameKind};
use tickcast_wire::{Channel, Event, Feed, Quote, Seq, Source, Tick, Timestamp};

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 7;
const SEEKS: u64 = 51;
const RESTARTS: u64 = 15;
const MESSAGES_PER_FRAME: u64 = 22;
const FRAME_BYTES: u64 = 32 + MESSAGES_PER_FRAME * 64;
const BUFFER_BYTES: usize = 128 << 10;

struct Archive {
    folder: tempfile::TempDir,
    messages: u64,
}

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [mode, path, messages] = &arguments[..]
        && mode == "--probe"
    {
        return probe(path.as_ref(), messages.parse()?);
    }
    let megabytes = |at: usize, default: u64| arguments.get(at).map_or(Ok(default), |text| text.parse());
    let (small_mb, large_mb) = (megabytes(0, 1000)?, megabytes(1, 10_000)?);
    let parent = arguments.get(2).map_or(env!("CARGO_TARGET_TMPDIR").into(), PathBuf::from);

    let small = Archive::write(&parent, small_mb)?;
    let path = small.folder.path();
    let read = race(|| checksum_files(path), || small.replay(Replay::of_directory(path)))?;
    report_speed("library read", "files with a checksum", small_mb, read);
    let service = Server::bind(([127, 0, 0, 1], 0).into(), open_store(path)?)?.spawn();
    let sent = race(|| copy_over_tcp(path), || small.replay(Replay::of_server(service.local_addr().to_string())))?;
    report_speed("TCP replay", "bare TCP copy", small_mb, sent);
    drop(service);

    let large = Archive::write(&parent, large_mb)?;
    let rounds = (0..ROUNDS).map(|_| Ok([small.probe()?, large.probe()?])).collect::<Outcome<Vec<_>>>()?;
    for (at, name) in ["seek by number", "seek by time", "restart", "seek when open", "peak memory"].iter().enumerate()
    {
        let unit = if *name == "peak memory" { "KiB" } else { "us" };
        let [small, large] = [0, 1].map(|size| median(rounds.iter().map(|round| round[size][at]).collect()));
        let ratio = large / small;
        println!("{name:15} {ratio:5.2}   {large:.0} {unit} on {large_mb} MB; {small:.0} {unit} on {small_mb} MB");
    }
    Ok(())
}

fn open_store(path: &Path) -> Outcome<Store> {
    Ok(Store::of_directory(Directory::new(path), ArchiveOptions::default(), ArchiveGate::default())?)
}

impl Archive {
    /// Full frames of 64-byte quotes on 8,000 topics, through a ring and the archiver. A message's time is its sequence
    /// number.
    fn write(parent: &Path, megabytes: u64) -> Outcome<Self> {
        let (folder, gate) = (tempfile::tempdir_in(parent)?, ArchiveGate::default());
        let (log, mut rings) = Log::open(Some(folder.path()), &Feed::default(), false, None, None)?;
        let store = Store::of_directory(Directory::new(folder.path()), ArchiveOptions::default(), gate.clone())?;
        let topics: Vec<_> = (0..8000).map(|number| format!("EQ/US/NYSE/S{number:04}")).collect();
        let (mut builder, mut buffer) = (FrameBuilder::new(log.info().session, Channel(0), Seq::FIRST), [0; 1472]);
        let (frames, mut random) = (megabytes * 1_000_000 / FRAME_BYTES, fastrand::Rng::with_seed(1));
        for _ in 0..frames {
            for _ in 0..MESSAGES_PER_FRAME {
                let tick =
                    Tick::new(&topics[random.usize(..topics.len())], Timestamp(builder.next_seq().0), Quote::new())?;
                assert!(builder.push(&mut buffer, &tick, 0));
            }
            let length = builder.seal(&mut buffer, Timestamp(0));
            while !rings[0].can_append(buffer.len() * 2, gate.held(Channel(0))) {
                std::thread::yield_now();
            }
            rings[0].append(&buffer[..length]);
        }
        rings[0].append(&builder.mark(FrameKind::End, Timestamp(0)));
        drop((log, rings));
        assert!(store.finish_within(std::time::Duration::from_secs(600)), "the archive is not whole");
        let archive = Self { folder, messages: frames * MESSAGES_PER_FRAME };
        // The last values may still be behind, and catching up would compete with what is measured.
        open_store(archive.folder.path())?.view().ok_or("no feed")?.snapshot(Channel(0), "")?;
        Ok(archive)
    }

    fn replay(&self, replay: ReplayBuilder) -> Outcome<()> {
        let (mut replay, mut sum) = (replay.open()?, 0);
        while let Some(event) = replay.next_event()? {
            if let Event::Message(message) = event {
                sum += u128::from(message.time().0);
            }
        }
        assert_eq!(sum, u128::from(self.messages) * u128::from(self.messages + 1) / 2);
        Ok(())
    }

    /// Runs [`probe`] in a process of its own, so that the peak memory is of this archive alone.
    fn probe(&self) -> Outcome<Vec<f64>> {
        let mut command = Command::new(std::env::current_exe()?);
        let output = command.arg("--probe").arg(self.folder.path()).arg(self.messages.to_string()).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    }
}

/// Prints the median microseconds of each kind of seek and of a restart, then the peak memory in KiB.
fn probe(path: &Path, messages: u64) -> Outcome<()> {
    let mut random = fastrand::Rng::with_seed(2);
    for by_time in [false, true] {
        print_median(SEEKS, || {
            let (wanted, replay) = (random.u64(1..=messages), Replay::of_directory(path));
            let time = Timestamp(wanted);
            let mut replay = if by_time { replay.from(time).to(time) } else { replay.from(Seq(wanted)) }.open()?;
            assert!(matches!(replay.next_event()?, Some(Event::Message(it)) if it.seq() == Seq(wanted)));
            Ok(())
        })?;
    }
    print_median(RESTARTS, || {
        let store = open_store(path)?;
        assert_eq!(store.view().ok_or("no feed")?.snapshot(Channel(0), "")?.next_seq(), Seq(messages + 1));
        Ok(store)
    })?;
    let store = open_store(path)?;
    let view = store.view().ok_or("no feed")?;
    print_median(SEEKS, || {
        let wanted = Seq(random.u64(1..=messages));
        let mut cursor = view.cursor(Channel(0), wanted..wanted + 1)?;
        assert!(matches!(cursor.next_piece()?, Some(Piece::Frame(it)) if (it.first()..it.end()).contains(&wanted)));
        Ok(())
    })?;
    let status = fs::read_to_string("/proc/self/status")?;
    println!("{}", status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).ok_or("no VmHWM")?);
    Ok(())
}

fn for_each_chunk(directory: &Path, mut take: impl FnMut(&[u8]) -> std::io::Result<()>) -> Outcome<()> {
    let channel = fs::read_dir(Directory::new(directory).archive_path())?.next().ok_or("no archive")??.path();
    let mut buffer = vec![0; BUFFER_BYTES];
    for entry in fs::read_dir(channel)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "segment") {
            let mut file = File::open(path)?;
            while let count @ 1.. = file.read(&mut buffer)? {
                take(&buffer[..count])?;
            }
        }
    }
    Ok(())
}

fn checksum_files(directory: &Path) -> Outcome<()> {
    for_each_chunk(directory, |chunk| {
        black_box(tickcast_checksum::crc32c(chunk));
        Ok(())
    })
}

fn copy_over_tcp(directory: &Path) -> Outcome<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (mut sender, (mut receiver, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    let receiving = std::thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_BYTES];
        while receiver.read(&mut buffer)? > 0 {}
        std::io::Result::Ok(())
    });
    for_each_chunk(directory, |chunk| sender.write_all(chunk))?;
    drop(sender);
    Ok(receiving.join().map_err(|_| "the receiver panicked")??)
}

/// Dropping what `work` returns is not timed.
fn seconds<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64())
}

fn print_median<T>(count: u64, mut work: impl FnMut() -> Outcome<T>) -> Outcome<()> {
    print!("{} ", median((0..count).map(|_| seconds(&mut work)).collect::<Outcome<_>>()?) * 1e6);
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median seconds of each, taking turns.
fn race(floor: impl Fn() -> Outcome<()>, ours: impl Fn() -> Outcome<()>) -> Outcome<[f64; 2]> {
    let rounds = (0..ROUNDS).map(|_| Ok([seconds(&floor)?, seconds(&ours)?])).collect::<Outcome<Vec<_>>>()?;
    Ok([0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect())))
}

fn report_speed(name: &str, floor_name: &str, megabytes: u64, seconds: [f64; 2]) {
    let [floor, ours] = seconds.map(|seconds| megabytes as f64 / seconds);
    println!("{name:15} {:5.2}   {ours:.0} MB/s; {floor_name} {floor:.0} MB/s", ours / floor);
}
