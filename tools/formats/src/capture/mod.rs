//! Packet captures of IEX TOPS and DEEP, and of MoldUDP64 with ITCH. Feeds are recognised by their bytes, not by their addresses, and
//! other traffic is counted.

mod container;
mod datagram;
mod iex;
mod sequencer;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tickcast_wire::Body;

use crate::BookDepth;
use crate::batch::Batch;
use crate::depth::Owners;
use crate::error::{Fault, Place, quoted};
use crate::parser::{Context, Parser};
pub(crate) use container::recognises;
use container::{Container, Packet, Stop};
use datagram::{Datagram, Session};
use sequencer::Sequencer;

const MAX_SESSIONS: usize = 256;

#[derive(Default)]
pub(crate) struct Capture {
    context: Context,
    coverage: Coverage,
    container: Container,
    sessions: Vec<Sequencer>,
    owners: Owners,
    /// It has the one of IEX's two feeds that suits the depth asked for.
    has_best_iex_feed: bool,
    packets: u64,
    /// This file's place in the coverage.
    index: usize,
}

/// The messages that each capture of an input has shown so far. Files are merged by time alone, so two that overlap
/// would give every trade twice.
#[derive(Clone, Debug, Default)]
pub(crate) struct Coverage(Arc<Mutex<Vec<Shown>>>);

type Shown = Vec<(Session, Range<u64>)>;

impl Coverage {
    fn files(&self) -> MutexGuard<'_, Vec<Shown>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Capture {
    pub(crate) fn new(context: &Context, coverage: &Coverage) -> Self {
        let mut files = coverage.files();
        files.push(Vec::new());
        Self { context: context.clone(), coverage: coverage.clone(), index: files.len() - 1, ..Self::default() }
    }

    fn read_packet(&mut self, packet: &Packet<'_>, out: &mut Batch) -> Result<(), Fault> {
        let datagram = packet.udp_payload().and_then(Datagram::parse);
        let known =
            datagram.as_ref().and_then(|datagram| self.sessions.iter().position(|s| s.session == datagram.session));
        let whole = datagram.as_ref().is_some_and(Datagram::is_whole);
        // Other traffic can start like MoldUDP64, which has no magic number.
        let is_feed =
            |datagram: &Datagram<'_>| whole || known.is_some() || matches!(datagram.session, Session::Iex { .. });
        let Some(datagram) = datagram.filter(is_feed) else {
            out.count("packets of other traffic, passed over");
            return Ok(());
        };
        if self.is_second_iex_feed(datagram.session, out) {
            out.count("packets of IEX's other feed, whose trades are the same, passed over");
            return Ok(());
        }
        if known.is_none() {
            if self.sessions.len() == MAX_SESSIONS {
                let problem = format!("more than the limit of {MAX_SESSIONS} sessions; filter the capture first");
                return Err(out.fault(problem));
            }
            self.sessions.push(Sequencer::new(&datagram, packet.time, &self.context, out));
        }
        let index = known.unwrap_or(self.sessions.len() - 1);
        if whole {
            return self.drive(index, out, |sequencer, out| sequencer.accept(&datagram, packet.time, out));
        }
        // Like two heartbeats, it shows which messages exist, so they are reported unless the other line brings them.
        out.count("packets that are damaged, or cut by the capture's snapshot length");
        [datagram.first, datagram.first + datagram.count].into_iter().try_for_each(|first| {
            let heartbeat = Datagram { first, count: 0, blocks: &[], ..datagram };
            self.drive(index, out, |sequencer, out| sequencer.accept(&heartbeat, packet.time, out))
        })
    }

    /// Of a capture with both TOPS and DEEP, the first is read for the top and the second for more.
    fn is_second_iex_feed(&mut self, session: Session, out: &mut Batch) -> bool {
        let Session::Iex { is_deep, .. } = session else { return false };
        let is_best = is_deep == (self.context.options.book != BookDepth::Top);
        if is_best && !std::mem::replace(&mut self.has_best_iex_feed, true) {
            let others = self.sessions.iter_mut().filter(|other| matches!(other.session, Session::Iex { .. }));
            others.for_each(|other| other.abandon(out));
        }
        self.has_best_iex_feed && !is_best
    }

    /// Lets one session give messages, and fails if they add to another's book.
    fn drive(
        &mut self,
        index: usize,
        out: &mut Batch,
        step: impl FnOnce(&mut Sequencer, &mut Batch) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (start, is_alone) = (out.entries.len(), self.sessions.len() == 1);
        step(&mut self.sessions[index], out)?;
        let mut added = out.added_since(start).filter(|(.., body)| !is_alone || matches!(body, Body::Clear(_)));
        let clash =
            added.find_map(|(at, topic, body)| Some((at, self.owners.admit(index, topic, body).err()?, quoted(topic))));
        drop(added);
        let Some((at, other, topic)) = clash else { return Ok(()) };
        out.entries.truncate(at);
        let (one, other) = (self.sessions[index].session, self.sessions[other].session);
        Err(out.fault(format!("{one} and {other} both give the book of {topic}; filter the capture to one of them")))
    }

    fn check_overlap(&self) -> Result<(), Fault> {
        let shown: Shown = self.sessions.iter().map(|sequencer| (sequencer.session, sequencer.seen.clone())).collect();
        let overlaps = |(session, theirs): &&(Session, Range<u64>)| {
            shown.iter().any(|(same, ours)| same == session && ours.start.max(theirs.start) < ours.end.min(theirs.end))
        };
        let mut files = self.coverage.files();
        files[self.index].clear();
        if let Some((session, _)) = files.iter().flatten().find(overlaps) {
            let cure = "join the lines into one capture first, as mergecap does";
            return Err(Fault::in_file(format!("another file has the same messages of {session}; {cure}")));
        }
        files[self.index] = shown;
        Ok(())
    }

    fn release_all(&mut self, is_cut_short: bool, out: &mut Batch) -> Result<(), Fault> {
        for index in 0..self.sessions.len() {
            self.drive(index, out, |sequencer, out| sequencer.finish(is_cut_short, out))?;
        }
        out.place = Place::Packet(self.packets + 1);
        Ok(())
    }
}

impl Parser for Capture {
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        let mut rest = bytes;
        loop {
            match self.container.next(rest) {
                Ok((after, None)) => rest = after,
                Ok((after, Some(packet))) => {
                    rest = after;
                    self.packets += 1;
                    out.place = Place::Packet(self.packets);
                    self.read_packet(&packet, out)?;
                }
                Err(Stop::Incomplete) => break,
                Err(Stop::Damaged) => {
                    self.release_all(true, out)?;
                    return Err(out.fault("the capture is damaged here; copy it again"));
                }
            }
        }
        self.check_overlap().inspect_err(|_| out.clear())?;
        if last {
            self.release_all(!rest.is_empty(), out)?;
            if !rest.is_empty() {
                out.gap("the capture is cut short in this packet".into(), None);
            } else if self.sessions.is_empty() {
                let count = self.packets;
                return Err(Fault::in_file(format!(
                    "none of its {count} packets is IEX TOPS 1.6, DEEP 1.0 or whole MoldUDP64"
                )));
            }
        }
        Ok(bytes.len() - rest.len())
    }
}
