//! The real gap-fill core, on rings in memory. A large ring stands for an archive.
//!
//! The rings follow the publisher's log, at once or with a lag, or else a mirror fills them.

use std::ops::Range;
use std::time::Duration;

use tickcast_gapfill::internal::{ConnectionId, SimDisk, SimServer};
use tickcast_ring::{FeedInfo, RepairRoute, RingWriter};
use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::{Reply, Request};
use tickcast_wire::{Channel, Feed, Seq, Session, Timestamp};

use crate::group::GroupChecker;
use crate::ledger::{Ledger, Record};
use crate::network::Network;
use crate::publisher::{DATAGRAM_BYTES, Publisher};
use crate::tcp::{Socket, TO_CLIENT, TO_SERVER};
use crate::{MS, US, trace};

/// The servers, the network that leads to them, and what their clients are checked against.
pub(crate) struct Environment {
    pub(crate) network: Network,
    pub(crate) servers: Vec<Server>,
    pub(crate) ledger: Ledger,
    pub(crate) group: Option<GroupChecker>,
}

struct Accepted {
    socket: Socket,
    id: ConnectionId,
    /// Each way's bytes that are not yet a whole frame.
    partial: [Vec<u8>; 2],
}

pub(crate) struct Server {
    pub(crate) core: SimServer,
    pub(crate) ring_bytes: u64,
    /// How far it is behind the publisher's log. With 0 it is the origin.
    pub(crate) lag_ns: u64,
    /// It refuses connections until then.
    pub(crate) dead_until_ns: u64,
    /// It takes connections, and says nothing until then.
    pub(crate) silent_until_ns: u64,
    pub(crate) wake_ns: u64,
    /// When a subscriber last reported, and its position on the first channel that it named.
    pub(crate) last_report: Option<(u64, Seq)>,
    /// A mirror fills its rings, and has recorded these gaps in them.
    pub(crate) is_mirror: bool,
    pub(crate) holes: Vec<(Channel, Range<Seq>)>,
    /// Every session that it has served.
    pub(crate) sessions: Vec<Session>,
    info: Option<FeedInfo>,
    /// When its publisher's latest run started, and at which sequence numbers.
    run: Option<(u64, Vec<Seq>)>,
    rings: Vec<RingWriter>,
    /// What earlier rings had already overwritten.
    expired: [Seq; 3],
    /// How many frames it has taken from the publisher's log.
    pub(crate) copied: usize,
    pulses: [u64; 3],
    accepted: Vec<Accepted>,
}

impl Server {
    pub(crate) fn new(ring_bytes: u64, lag_ns: u64) -> Self {
        Self {
            core: SimServer::new(SimDisk::default()),
            ring_bytes,
            lag_ns,
            dead_until_ns: 0,
            silent_until_ns: 0,
            wake_ns: 0,
            last_report: None,
            is_mirror: false,
            holes: Vec::new(),
            sessions: Vec::new(),
            info: None,
            run: None,
            rings: Vec::new(),
            expired: [Seq::FIRST; 3],
            copied: 0,
            pulses: [0; 3],
            accepted: Vec::new(),
        }
    }

    /// Serves the publisher's log from its start, on new rings.
    pub(crate) fn show(&mut self, feed: &Feed, session: Session) {
        self.expired = [0, 1, 2].map(|channel| self.earliest(session, Channel(channel)).unwrap_or(Seq::FIRST));
        self.open_rings(feed, session);
    }

    /// Starts again on empty rings, for a mirror to fill with this session.
    pub(crate) fn show_copy(&mut self, feed: &Feed, session: Option<Session>) {
        self.info = None;
        self.run = None;
        self.holes.clear();
        self.kill(0, 0);
        session.into_iter().for_each(|session| self.open_rings(feed, session));
    }

    fn open_rings(&mut self, feed: &Feed, session: Session) {
        let multicast = feed.channels.iter().map(|channel| channel.multicast.clone()).collect();
        self.info = Some(FeedInfo::new(session, feed.routing_digest(), false, multicast));
        self.rings = feed.channels.iter().map(|_| RingWriter::in_memory(self.ring_bytes)).collect();
        let route = self.is_origin().then_some(RepairRoute { mtu: 1500, offload: true, digest: 0 });
        self.rings.iter_mut().for_each(|ring| ring.set_repair_route(route));
        self.sessions.push(session);
        self.copied = 0;
        self.wake_ns = 0;
        self.show_rings();
    }

    /// Logs a frame of a mirror's.
    pub(crate) fn append(&mut self, frame: Frame<'_>) {
        self.rings[frame.channel().index()].append(frame.as_bytes());
        self.wake_ns = 0;
    }

    /// Takes what a mirror has heard of the publisher: that it is alive, and where and when its run started.
    pub(crate) fn note_publisher(&mut self, channel: Channel, is_alive: bool, run: Option<(Seq, u64)>) {
        if is_alive {
            self.rings[channel.index()].pulse();
        }
        if let Some((first, started_ns)) = run {
            let run = self.run.get_or_insert_with(|| (started_ns, vec![first; self.rings.len()]));
            run.0 = started_ns;
            run.1[channel.index()] = first;
        }
    }

    pub(crate) fn is_origin(&self) -> bool {
        self.lag_ns == 0 && !self.is_mirror
    }

    /// As kill -9: only what was synced survives.
    pub(crate) fn kill(&mut self, now_ns: u64, until_ns: u64) {
        self.accepted.drain(..).for_each(|accepted| accepted.socket.borrow_mut().reset(now_ns));
        self.dead_until_ns = self.dead_until_ns.max(until_ns);
        self.core = SimServer::new(self.core.disk.clone());
        self.show_rings();
    }

    fn show_rings(&mut self) {
        if !self.is_origin() {
            self.core.serve_a_copy();
        }
        if let Some(info) = self.info.clone() {
            self.core.show(info, self.rings.iter().map(RingWriter::reader).collect());
        }
    }

    pub(crate) fn earliest(&self, session: Session, channel: Channel) -> Option<Seq> {
        self.info.as_ref().filter(|info| info.session == session)?;
        let ring = self.rings.get(channel.index())?;
        Some(ring.reader().state().available.start.max(self.expired[channel.index()]))
    }

    pub(crate) fn has(&self, session: Session, channel: Channel, record: &Record) -> bool {
        let is_logged = || {
            let is_in_hole = self.holes.iter().any(|(of, hole)| *of == channel && hole.contains(&record.seq));
            !is_in_hole && record.seq < self.rings[channel.index()].reader().state().available.end
        };
        !record.destroyed
            && self.earliest(session, channel).is_some_and(|earliest| earliest <= record.seq)
            && (!self.is_mirror || is_logged())
    }

    /// Returns `false` if the connection is refused.
    pub(crate) fn accept(&mut self, socket: &Socket, now_ns: u64) -> bool {
        let id = if now_ns < self.dead_until_ns { None } else { self.core.connect() };
        self.accepted.extend(id.map(|id| Accepted { socket: socket.clone(), id, partial: Default::default() }));
        id.is_some()
    }

    pub(crate) fn due_ns(&self) -> u64 {
        let news = self.accepted.iter().map(|accepted| accepted.socket.borrow().due_ns(TO_SERVER));
        news.fold(self.wake_ns, u64::min).max(self.silent_until_ns).max(self.dead_until_ns)
    }

    pub(crate) fn step(
        &mut self,
        publisher: &Publisher,
        ledger: &Ledger,
        group: &mut Option<GroupChecker>,
        network: &mut Network,
        now_ns: u64,
    ) {
        if !self.is_mirror {
            self.copy(publisher, now_ns);
        }
        self.core.advance(Duration::from_nanos(now_ns));
        self.core.allow_multicast(DATAGRAM_BYTES, Timestamp(now_ns + publisher.output.wall_offset_ns));
        let is_origin = self.is_origin();
        let (core, mut busy) = (&mut self.core, false);
        self.accepted.retain_mut(|Accepted { socket, id, partial }| {
            let mut socket = socket.borrow_mut();
            while let Some(bytes) = socket.receive(TO_SERVER, now_ns) {
                busy = true;
                core.receive(*id, &bytes);
                whole_frames(&mut partial[TO_SERVER], &bytes, |frame| {
                    let request = Request::decode(&frame).unwrap();
                    trace(now_ns, format_args!("{} asks on {id:?}: {request:?}", socket.client));
                    if let Request::Status { report: Some(report), .. } = &request {
                        self.last_report = report.positions.first().map(|(_, position)| (now_ns, *position));
                    }
                    group.iter_mut().for_each(|group| group.request(socket.client, &request, ledger));
                });
            }
            if socket.is_reset(now_ns) {
                core.close(*id);
                busy = true;
                return false;
            }
            let mut output = Vec::new();
            whole_frames(&mut partial[TO_CLIENT], &core.transmit(*id, socket.window()), |frame| {
                let Ok(mut reply) = Reply::decode(&frame) else { return output.extend_from_slice(frame.as_bytes()) };
                // A ring dates its run by the host's clock, and cannot know that it is a mirror's.
                if let Reply::Status { feed: Some(feed), .. } = &mut reply {
                    feed.origin = is_origin;
                    feed.run_age_ns = self.run.as_ref().map(|(since_ns, _)| now_ns.wrapping_sub(*since_ns));
                    let firsts = self.run.iter().flat_map(|(_, firsts)| firsts);
                    feed.channels.iter_mut().zip(firsts).for_each(|(channel, first)| channel.run_first = *first);
                }
                trace(now_ns, format_args!("{} is told on {id:?}: {reply:?}", socket.client));
                group.iter_mut().for_each(|group| group.reply(socket.client, &reply, now_ns));
                reply.encode(&mut output);
            });
            socket.send(TO_CLIENT, &output, network, now_ns);
            busy |= !output.is_empty();
            if !core.is_open(*id) {
                socket.close(TO_CLIENT, now_ns);
                core.close(*id);
            }
            core.is_open(*id)
        });
        self.wake_ns = now_ns + if busy { 20 * US } else { 20 * MS };
    }

    fn copy(&mut self, publisher: &Publisher, now_ns: u64) {
        if self.info.as_ref().is_some_and(|info| info.session == publisher.session) {
            self.run.clone_from(&publisher.run);
        }
        let log = if self.rings.is_empty() { &[][..] } else { &publisher.output.log };
        while let Some((_, frame)) = log.get(self.copied).filter(|(at_ns, _)| at_ns + self.lag_ns <= now_ns) {
            self.rings[Frame::already_checked(frame).unwrap().channel().index()].append(frame);
            self.copied += 1;
        }
        for ((ring, seen), pulses) in self.rings.iter_mut().zip(&mut self.pulses).zip(publisher.output.pulses) {
            if std::mem::replace(seen, pulses) != pulses {
                ring.pulse();
            }
        }
    }
}

fn whole_frames(partial: &mut Vec<u8>, bytes: &[u8], mut each: impl FnMut(Frame<'_>)) {
    partial.extend_from_slice(bytes);
    let mut used = 0;
    while let Ok(frame) = Frame::already_checked(&partial[used..]) {
        used += frame.length();
        each(frame);
    }
    partial.drain(..used);
}
