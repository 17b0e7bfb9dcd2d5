//! A seeded simulation of slow readers between a small ring and an archiver that lags, fails and discards.

use tickcast_ring::{FeedInfo, RingReader, RingWriter};
use tickcast_wire::internal::control::{Inbox, Request};
use tickcast_wire::internal::{Frame, FrameBuilder, FrameKind};
use tickcast_wire::{Channel, Quote, Seq, Tick};

use super::*;
use crate::log::archive::ArchiveStatus;
use crate::log::state::FeedLog;
use crate::server::task::{Fetch, Fetched, Query};

const SESSION: Session = Session(1);
const ZERO: Channel = Channel(0);

struct Disk {
    info: FeedInfo,
    ring: RingReader,
    /// Every data frame ever published, by its end, and whether the archive has it.
    frames: BTreeMap<Seq, (Vec<u8>, bool)>,
    archived: std::ops::Range<Seq>,
    is_failing: bool,
}

impl FeedLog for Disk {
    fn info(&self) -> &FeedInfo {
        &self.info
    }

    fn ring(&self, _: Channel) -> Option<&RingReader> {
        Some(&self.ring)
    }

    fn archive(&self, _: Channel) -> Option<ArchiveStatus> {
        Some(ArchiveStatus {
            earliest: self.archived.start,
            next: self.archived.end,
            ended: false,
            archiving: !self.is_failing,
        })
    }
}

impl Disk {
    /// The frames that end after `seq`, and that the archive has or, with `in_ring`, the ring.
    fn kept(&self, seq: Seq, in_ring: bool) -> impl Iterator<Item = Frame<'_>> {
        let oldest = if in_ring { self.ring.state().available.start } else { Seq::MAX };
        let frames =
            self.frames.range(seq + 1..).map(|(_, (bytes, has))| (Frame::already_checked(bytes).unwrap(), *has));
        frames
            .filter(move |(frame, has)| *has && frame.end() > self.archived.start || frame.first() >= oldest)
            .map(|it| it.0)
    }

    fn read(&self, fetch: Fetch) -> Outcome {
        let Query::Read { range, .. } = &fetch.query else { unreachable!() };
        let found = match self.kept(range.start, false).next() {
            Some(frame) if frame.first() <= range.start => {
                Fetched::Frames { bytes: frame.as_bytes().into(), next: frame.end() }
            }
            later => Fetched::Hole { end: later.map_or(self.archived.end, |frame| frame.first()) },
        };
        Outcome::Fetched(fetch, Ok(found))
    }
}

struct Reader {
    connection: ConnectionId,
    inbox: Inbox,
    /// What it has yet to be told about.
    wanted: std::ops::Range<Seq>,
    is_done: bool,
}

#[test]
fn every_number_is_sent_as_published_or_is_in_a_true_hole() {
    let seed = std::env::var("TICKCAST_SEED").map_or(3, |seed| seed.parse().expect("TICKCAST_SEED is a number"));
    println!("TICKCAST_SEED={seed}");
    let (mut random, mut writer) = (fastrand::Rng::with_seed(seed), RingWriter::in_memory(64 << 10));
    let info = FeedInfo::new(SESSION, 0, false, vec![vec![]]);
    let (frames, archived) = (BTreeMap::new(), Seq::FIRST..Seq::FIRST);
    let mut disk = Disk { info, ring: writer.reader(), frames, archived, is_failing: false };
    let (mut builder, mut buffer) = (FrameBuilder::new(SESSION, ZERO, Seq::FIRST), [0; Frame::MAX_BYTES]);
    let (mut core, mut readers) = (ServerCore::new(Ok(Stored::new()), None), Vec::<Reader>::new());
    let (mut fetches, mut finished) = (Vec::new(), 0);
    for step in 0..6000 {
        let is_calm = step >= 3000;
        if !is_calm {
            if random.u32(..400) == 0 {
                builder = FrameBuilder::new(SESSION, ZERO, Seq::first_of_era(builder.next_seq().era() + 1));
                writer.append(&builder.mark(FrameKind::Heartbeat, Timestamp(0)));
            }
            let tick = Tick::new("EQ/A", Timestamp(step), Quote::new()).unwrap();
            (0..random.usize(1..40)).for_each(|_| assert!(builder.push(&mut buffer, &tick, 0)));
            let length = builder.seal(&mut buffer, Timestamp(0));
            writer.append(&buffer[..length]);
            disk.frames.insert(builder.next_seq(), (buffer[..length].into(), false));
        }
        // While it works, the archiver gets even what has left the ring, however late. While it fails, nothing.
        if is_calm || random.u32(..60) == 0 {
            let (was_failing, next) = (disk.is_failing, builder.next_seq());
            disk.frames.range_mut(disk.archived.end + 1..).for_each(|(_, (_, has))| *has = !was_failing);
            (disk.archived.end, disk.is_failing) = (next, !is_calm && random.u32(..5) == 0);
            disk.archived.start = disk.frames.keys().rev().nth(400).map_or(Seq::FIRST, |&seq| seq);
        }
        if !is_calm && readers.len() < 6 {
            let start = disk.frames.keys().rev().take(random.usize(1..500)).min().unwrap().previous();
            let wanted = start..(start + [1, 50, 9000, 1 << 50][random.usize(..4)]).min(builder.next_seq());
            let (connection, mut request) = (core.open(([127, 0, 0, 1], 0).into(), false).unwrap(), Vec::new());
            Request::Range { id: 1, session: SESSION, channel: ZERO, range: wanted.clone(), hears_multicast: false }
                .encode(&mut request);
            core.receive(connection, &request, &mut LogState::new(Some(&disk)));
            readers.push(Reader { connection, inbox: Inbox::new(0), wanted, is_done: false });
        }
        fetches.extend(core.tasks().map(|task| if let Task::Fetch(fetch) = task { fetch } else { unreachable!() }));
        fetches.extract_if(.., |_| random.bool()).for_each(|fetch| core.complete(disk.read(fetch)));
        for reader in &mut readers {
            core.produce(
                reader.connection,
                Budget { bytes: random.usize(1..20_000), bulk: true },
                &mut LogState::new(Some(&disk)),
            );
            let (output, room) = (core.output(reader.connection), reader.inbox.room());
            let count = output.len().min(room.len()).min(random.usize(..3000));
            room[..count].copy_from_slice(&output[..count]);
            reader.inbox.filled(count);
            core.sent(reader.connection, count);
            reader.check(&disk);
        }
        for reader in readers.extract_if(.., |reader| reader.is_done) {
            core.close(reader.connection);
            finished += 1;
        }
    }
    let counters = core.context.counters;
    assert!(readers.is_empty() && finished > 20, "{} are stuck, and {finished} finished", readers.len());
    assert!(counters.missing > 0 && counters.archive_bytes > 0 && counters.ring_bytes > 0, "{counters:?}");
}

#[test]
fn a_lent_connection_keeps_its_deadline_and_is_closed_only_once_it_is_back() {
    let (mut writer, mut buffer) = (RingWriter::in_memory(1 << 20), [0; Frame::MAX_BYTES]);
    let mut builder = FrameBuilder::new(SESSION, ZERO, Seq::FIRST);
    let tick = Tick::new("EQ/A", Timestamp(1), Quote::new()).unwrap();
    for _ in 0..100 {
        (0..50).for_each(|_| assert!(builder.push(&mut buffer, &tick, 0)));
        let length = builder.seal(&mut buffer, Timestamp(0));
        writer.append(&buffer[..length]);
    }
    let (info, archived) = (FeedInfo::new(SESSION, 0, false, vec![vec![]]), Seq::FIRST..Seq::FIRST);
    let disk = Disk { info, ring: writer.reader(), frames: BTreeMap::new(), archived, is_failing: false };
    let (mut core, log) = (ServerCore::new(Ok(Stored::new()), None), &mut LogState::new(Some(&disk)));
    let (connection, mut request) = (core.open(([127, 0, 0, 1], 0).into(), false).unwrap(), Vec::new());
    Request::Follow { id: 1, session: SESSION, channel: ZERO, from: Some(Seq::FIRST) }.encode(&mut request);
    core.receive(connection, &request, log);
    assert!(core.has_bulk(connection, log));

    let mut loan = core.lend(connection, log).unwrap();
    loan.produce(100_000, log, &mut JobContext::new(None));
    // It reads a little for longer than any deadline, and then stops.
    for tenths in 0..810 {
        loan.sent(usize::from(tenths < 700));
        core.advance(tenths * TICK);
        core.look(log);
        assert_eq!(core.woken == [connection], tenths >= 799, "at {tenths}");
        assert!(!core.is_over(connection) && (tenths >= 799 || !core.is_settled(log)));
    }
    let unsent = loan.output().to_vec();
    core.take_back(loan);
    let refusal = Frame::parse(core.output(connection).strip_prefix(&unsent[..]).unwrap()).unwrap();
    assert!(matches!(Reply::decode(&refusal), Ok(Reply::Refused { why, .. }) if why.contains("read nothing")));
    assert!(core.is_over(connection) && !core.has_bulk(connection, log));
}

impl Reader {
    fn check(&mut self, disk: &Disk) {
        while let Some(frame) = self.inbox.next_frame().unwrap() {
            match Reply::decode(&frame) {
                Err(_) => {
                    assert!(!self.wanted.is_empty() && (frame.first()..frame.end()).contains(&self.wanted.start));
                    assert_eq!(frame.as_bytes(), disk.frames[&frame.end()].0);
                    self.wanted.start = frame.end();
                }
                Ok(Reply::Missing { range, .. }) => {
                    assert!(!self.wanted.is_empty() && !range.is_empty() && range.start == self.wanted.start);
                    assert!(disk.kept(range.start, true).next().is_none_or(|kept| kept.first() >= range.end));
                    assert!(
                        disk.is_failing
                            || range.end <= disk.archived.end
                            || disk.frames.range(range.start + 1..=range.end).count() == 0
                    );
                    self.wanted.start = range.end;
                }
                Ok(reply) => {
                    assert_eq!(reply, Reply::Done { id: 1, channel: ZERO, next: self.wanted.end });
                    assert!(self.wanted.is_empty());
                    self.is_done = true;
                }
            }
        }
    }
}
