//! What books cost a gap-fill server, as ratios within one run. `docs/reference/benchmarks.md` explains the method.
//!
//! ```text
//! cargo bench -p tickcast-gapfill --bench books -- [MESSAGES [FOLDER]]
//! ```

use std::error::Error;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tickcast_book::internal::Day;
use tickcast_gapfill::{ArchiveOptions, Server, Service, Store};
use tickcast_ring::{ArchiveGate, Directory, Log, RingWriter};
use tickcast_wire::internal::control::{Inbox, Reply, Request};
use tickcast_wire::internal::{Frame, FrameBuilder, FrameKind};
use tickcast_wire::{Body, Channel, Feed, Order, Pattern, Quote, Seq, Session, SourceStamp, Tick, Timestamp};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const ZERO: Channel = Channel(0);
const ROUNDS: usize = 3;
const SNAPSHOTS: usize = 1001;
/// It is about as busy as the median symbol.
const SYMBOL: u32 = Day::SYMBOLS / 2;
const CLIENTS: usize = 4;
const LOAD_TIME: Duration = Duration::from_secs(4);

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [mode, path] = &arguments[..]
        && mode == "--memory"
    {
        return print_memory(path.as_ref());
    }
    let count = arguments.first().map_or(Ok(8_000_000), |text| text.parse())?;
    let parent = arguments.get(1).map_or(env!("CARGO_TARGET_TMPDIR").into(), PathBuf::from);
    let day: Vec<_> = Day::new(1, Day::SYMBOLS, Day::RESTING).take(count).collect();

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let quotes = Site::new(&parent)?.keep_up(&day, |_| Quote::new().into())?;
        rounds.push([quotes, Site::new(&parent)?.keep_up(&day, Body::Order)?]);
    }
    for (at, name) in ["archived", "snapshots current"].into_iter().enumerate() {
        let [quotes, orders] = [0, 1].map(|kind| count as f64 / median(rounds.iter().map(|it| it[kind][at]).collect()));
        println!(
            "{name:18} {:5.2}   {:.1} million orders a second; quotes {:.1}",
            orders / quotes,
            orders / 1e6,
            quotes / 1e6
        );
    }

    let (mut market, mut alone) = (Site::new(&parent)?, Site::new(&parent)?);
    market.keep_up(&day, Body::Order)?;
    alone.keep_up(&Vec::from_iter(day.iter().copied().filter(|(symbol, _)| *symbol == SYMBOL)), Body::Order)?;
    let resting = day.iter().map(|(_, order)| resting_change(order)).sum::<i64>() as f64;
    drop(day);
    let services = [market.serve()?, alone.serve()?];
    one_symbol([(&market, &services[0]), (&alone, &services[1])])?;
    whole_market(&mut market, services[0].local_addr())?;
    drop(services);
    report_memory(market.folder.path(), resting)
}

fn resting_change(order: &Order) -> i64 {
    if order.size() == Some(0.into()) { -1 } else { i64::from(!order.keeps_place()) }
}

/// A directory with its publisher's ring, and its store.
struct Site {
    store: Option<Store>,
    ring: RingWriter,
    builder: FrameBuilder,
    gate: ArchiveGate,
    log: Log,
    folder: tempfile::TempDir,
}

impl Site {
    fn new(parent: &Path) -> Outcome<Self> {
        let (folder, gate) = (tempfile::tempdir_in(parent)?, ArchiveGate::default());
        let (log, mut rings) = Log::open(Some(folder.path()), &Feed::default(), false, None, None)?;
        let store = Some(Store::of_directory(Directory::new(folder.path()), ArchiveOptions::default(), gate.clone())?);
        let builder = FrameBuilder::new(log.info().session, ZERO, Seq::FIRST);
        Ok(Self { store, ring: rings.remove(0), builder, gate, log, folder })
    }

    fn session(&self) -> Session {
        self.log.info().session
    }

    fn flush(&mut self, buffer: &mut [u8]) {
        let length = self.builder.seal(buffer, Timestamp(0));
        while !self.ring.can_append(2 * buffer.len(), self.gate.held(ZERO)) {
            thread::sleep(Duration::from_micros(200));
        }
        self.ring.append(&buffer[..length]);
    }

    /// Publishes full frames of stamped messages. Returns the seconds until all are archived, and until a snapshot has
    /// them all.
    fn keep_up(&mut self, day: &[(u32, Order)], body: fn(Order) -> Body<'static>) -> Outcome<[f64; 2]> {
        let topics: Vec<_> = (0..Day::SYMBOLS).map(Day::topic).collect();
        let checked = topics.iter().map(|topic| tickcast_wire::Topic::new(topic)).collect::<Result<Vec<_>, _>>()?;
        let (began, mut buffer) = (Instant::now(), [0; 1472]);
        for (number, &(symbol, order)) in (1..).zip(day) {
            let stamp = SourceStamp::new(Timestamp(number), number);
            let tick = Tick::on(checked[symbol as usize], Timestamp(number), body(order))?.with_source_stamp(stamp);
            while !self.builder.push(&mut buffer, &tick, 0) {
                self.flush(&mut buffer);
            }
        }
        self.flush(&mut buffer);
        let view = self.store.as_ref().and_then(Store::view).ok_or("no feed")?;
        while view.archive(ZERO).is_some_and(|archive| archive.next < self.builder.next_seq()) {
            thread::sleep(Duration::from_millis(1));
        }
        let archived = began.elapsed().as_secs_f64();
        view.snapshot(ZERO, &topics[SYMBOL as usize])?;
        Ok([archived, began.elapsed().as_secs_f64()])
    }

    fn serve(&mut self) -> Outcome<Service> {
        Ok(Server::bind(([127, 0, 0, 1], 0).into(), self.store.take().ok_or("no store")?)?.spawn())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.store = None;
        let _ = fs::remove_file(format!("/dev/shm/tickcast-{}-0.ring", self.session()));
    }
}

struct Client {
    socket: TcpStream,
    inbox: Inbox,
}

impl Client {
    fn connect(address: SocketAddr) -> Outcome<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, inbox: Inbox::new(256 << 10) })
    }

    fn send(&mut self, request: &Request) -> Outcome<()> {
        let mut bytes = Vec::new();
        request.encode(&mut bytes);
        Ok(self.socket.write_all(&bytes)?)
    }

    fn read_until(&mut self, mut is_last: impl FnMut(Frame<'_>) -> bool) -> Outcome<()> {
        loop {
            match self.inbox.next_frame()? {
                Some(frame) if is_last(frame) => return Ok(()),
                Some(_) => {}
                None => match self.socket.read(self.inbox.room())? {
                    0 => return Err("the server has closed the connection".into()),
                    count => self.inbox.filled(count),
                },
            }
        }
    }

    /// The seconds until the answer is complete, and how many messages it has.
    fn ask(&mut self, request: &Request) -> Outcome<(f64, u64)> {
        let (began, mut messages) = (Instant::now(), 0);
        self.send(request)?;
        self.read_until(|frame| {
            messages += u64::from(frame.count());
            frame.kind() == FrameKind::Control && matches!(Reply::decode(&frame), Ok(Reply::Done { .. }))
        })?;
        Ok((began.elapsed().as_secs_f64(), messages))
    }
}

fn one_symbol(sites: [(&Site, &Service); 2]) -> Outcome<()> {
    let pattern = [Pattern::new(&Day::topic(SYMBOL).replace("NASDAQ", "*"))?];
    let mut clients = [Client::connect(sites[0].1.local_addr())?, Client::connect(sites[1].1.local_addr())?];
    let (mut times, mut messages) = ([Vec::new(), Vec::new()], [0; 2]);
    for at in (0..2).cycle().take(2 * SNAPSHOTS) {
        let (seconds, count) =
            clients[at].ask(&Request::snapshot(1, sites[at].0.session(), ZERO, pattern.iter(), None))?;
        times[at].push(seconds * 1e6);
        messages[at] = count;
    }
    assert_eq!(messages[0], messages[1]);
    let [among, alone] = times.map(median);
    println!(
        "one symbol         {:5.2}   {among:.0} us for {} messages; alone {alone:.0} us",
        among / alone,
        messages[0]
    );
    Ok(())
}

/// Live messages and repairs, while clients take snapshots of everything; and while they replay, as a load that takes
/// as much of the processors.
fn whole_market(site: &mut Site, address: SocketAddr) -> Outcome<()> {
    let (session, end) = (site.session(), site.builder.next_seq());
    let snapshot = Request::snapshot(1, session, ZERO, [].iter(), None);
    let (seconds, messages) = Client::connect(address)?.ask(&snapshot)?;
    println!("whole market               {seconds:.2} s for {messages} messages");
    let replay = Request::Range { id: 1, session, channel: ZERO, range: Seq::FIRST..end, hears_multicast: false };
    let [snapshots, replays] = [&snapshot, &replay].map(|load| latencies_under(load, site, address));
    for (name, (mut ours, mut floor)) in ["live", "repair"].into_iter().zip(snapshots?.into_iter().zip(replays?)) {
        [&mut ours, &mut floor].into_iter().for_each(|times| times.sort_by(f64::total_cmp));
        for percent in [50, 99] {
            let [ours, floor] = [&ours, &floor].map(|times| times[times.len() * percent / 100]);
            let name = format!("{name}, p{percent}");
            println!("{name:18} {:5.2}   {ours:.0} us beside snapshots; beside replays {floor:.0} us", ours / floor);
        }
    }
    Ok(())
}

/// The microseconds that each live message took to reach a follower, and that each repair took.
fn latencies_under(load: &Request, site: &mut Site, address: SocketAddr) -> Outcome<[Vec<f64>; 2]> {
    let (session, is_over) = (site.session(), AtomicBool::new(false));
    let (mut follower, mut repairer) = (Client::connect(address)?, Client::connect(address)?);
    follower.send(&Request::Follow { id: 1, session, channel: ZERO, from: Some(site.builder.next_seq()) })?;
    let keep_asking = || {
        let mut client = Client::connect(address)?;
        while !is_over.load(Relaxed) {
            client.ask(load)?;
        }
        Outcome::Ok(())
    };
    let mut measure = || {
        let (began, mut times, mut buffer) = (Instant::now(), [Vec::new(), Vec::new()], [0; 256]);
        for (symbol, order) in Day::new(2, Day::SYMBOLS, Day::RESTING).take_while(|_| began.elapsed() < LOAD_TIME) {
            thread::sleep(Duration::from_millis(1));
            let (topic, seq, sent) = (Day::topic(symbol), site.builder.next_seq(), Instant::now());
            assert!(site.builder.push(&mut buffer, &Tick::new(&topic, Timestamp(0), order)?, 0));
            site.flush(&mut buffer);
            site.ring.wake();
            follower.read_until(|frame| frame.kind() == FrameKind::Data)?;
            times[0].push(sent.elapsed().as_secs_f64() * 1e6);
            let repair = Request::Range { id: 1, session, channel: ZERO, range: seq..seq + 1, hears_multicast: false };
            times[1].push(repairer.ask(&repair)?.0 * 1e6);
            site.ring.check_sleepers();
        }
        Ok(times)
    };
    thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(keep_asking)).collect();
        let times = measure();
        is_over.store(true, Relaxed);
        clients.into_iter().try_for_each(|client| client.join().map_err(|_| "a client panicked")?).and(times)
    })
}

/// In a process of its own, which reads the whole day, so that what removed orders leave behind counts too.
fn report_memory(path: &Path, resting: f64) -> Outcome<()> {
    let folder = fs::read_dir(Directory::new(path).archive_path())?.next().ok_or("no archive")??.path();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with("checkpoint") {
            fs::remove_file(path)?;
        }
    }
    let output = Command::new(std::env::current_exe()?).arg("--memory").arg(path).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let kib: f64 = String::from_utf8(output.stdout)?.trim().parse()?;
    println!("memory                     {:.0} bytes for each of {resting} resting orders", kib * 1024.0 / resting);
    Ok(())
}

/// Prints the KiB of all that the process has allocated, once it has read the day.
fn print_memory(path: &Path) -> Outcome<()> {
    let store = Store::of_directory(Directory::new(path), ArchiveOptions::default(), ArchiveGate::default())?;
    store.view().ok_or("no feed")?.snapshot(ZERO, &Day::topic(SYMBOL))?;
    let status = fs::read_to_string("/proc/self/status")?;
    println!("{}", status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1).ok_or("no RssAnon")?);
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
