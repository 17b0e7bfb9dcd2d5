//! One request that is being answered, a bounded step at a time.
//!
//! A stream keeps only a number, never a place in a ring, and looks for that number afresh at every step. So it moves
//! between the archive and the ring in either direction, and being lapped needs no case of its own.

use std::mem;
use std::ops::Range;
use std::time::Duration;

use tickcast_ring::RingReader;
use tickcast_wire::internal::control::{Refusal, Reply};
use tickcast_wire::internal::{Frame, FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use super::outbox::Outbox;
use super::shelves::{Extent, Shelf};
use super::stats::ServerCounters;
use super::task::{Fetch, Found, Permit, Permits, Query, Task, Ticket};
use super::{ConnectionId, Refused, Shelves};

/// A range of up to this many numbers is a repair, and goes before bulk.
pub(super) const REPAIR_NUMBERS: u64 = 4096;
/// Enough that a short range is nearly always one read of the ring.
const BYTES_PER_NUMBER: u64 = 128;

/// What all jobs share.
pub(super) struct Workshop {
    pub(super) now: Duration,
    /// For the send times of the marks that are passed on.
    pub(super) wall_clock: fn() -> Timestamp,
    /// Longer than any frame and any budget.
    pub(super) scratch: Box<[u8]>,
    pub(super) tasks: Vec<Task>,
    pub(super) reads: Permits,
    pub(super) scans: Permits,
    pub(super) counters: ServerCounters,
}

/// One step's surroundings.
pub(super) struct Turn<'a, 'b> {
    pub(super) connection: ConnectionId,
    pub(super) outbox: &'a mut Outbox,
    pub(super) shelves: &'a mut Shelves<'b>,
    pub(super) workshop: &'a mut Workshop,
    /// About how much a step may add to the outbox.
    pub(super) budget_bytes: usize,
    /// How much to fetch at once, and how many more fetches this connection may have.
    pub(super) fetch_bytes: usize,
    pub(super) fetches: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Finished,
    /// It has more to do at once.
    Continues,
    /// It waits for a fetch, its own or its connection's.
    Fetching,
    /// It waits for its channel to change, or for time to pass.
    Watching,
}

pub(super) enum Kind {
    Range {
        end: Seq,
        is_repair: bool,
    },
    /// The pulse and the end mark that were last passed on.
    Follow {
        pulse: Option<u64>,
        told_end: Option<Seq>,
    },
    /// One fetch is the whole answer.
    Fetch(Query),
}

enum Cold {
    Idle,
    Asked,
    Ready(Result<Found, Refused>, Permit),
    Sending { bytes: Vec<u8>, sent: usize, _permit: Permit },
}

pub(super) struct Job {
    /// Unique, which the client's `id` need not be.
    pub(super) serial: u64,
    pub(super) id: u64,
    pub(super) channel: Channel,
    session: Session,
    kind: Kind,
    /// Everything before it is sent, or is in the open hole.
    cursor: Seq,
    /// Where a hole began. It is reported once its true end is known.
    hole: Option<Seq>,
    cold: Cold,
}

impl Job {
    pub(super) fn new(serial: u64, id: u64, (session, channel): (Session, Channel), from: Seq, kind: Kind) -> Self {
        let cursor = from.max(Seq::FIRST);
        Self { serial, id, channel, session, kind, cursor, hole: None, cold: Cold::Idle }
    }

    pub(super) fn is_repair(&self) -> bool {
        matches!(self.kind, Kind::Range { is_repair: true, .. } | Kind::Fetch(Query::Status { .. }))
    }

    /// Where a follower is.
    pub(super) fn following(&self) -> Option<Seq> {
        matches!(self.kind, Kind::Follow { .. }).then_some(self.cursor)
    }

    pub(super) fn has_fetch(&self) -> bool {
        !matches!(self.cold, Cold::Idle)
    }

    pub(super) fn fetched(&mut self, found: Result<Found, Refused>, permit: Permit) {
        self.cold = Cold::Ready(found, permit);
    }

    fn end(&self) -> Seq {
        if let Kind::Range { end, .. } = self.kind { end } else { Seq::MAX }
    }

    pub(super) fn step(&mut self, turn: &mut Turn<'_, '_>) -> Result<Step, Refused> {
        if turn.shelves.session() != Some(self.session) && !matches!(self.kind, Kind::Fetch(Query::Status { .. })) {
            return Err((Refusal::WrongSession, format!("this server no longer has session {}", self.session)));
        }
        let mut may_copy = true;
        match mem::replace(&mut self.cold, Cold::Idle) {
            Cold::Idle => {}
            Cold::Asked => {
                self.cold = Cold::Asked;
                return Ok(Step::Fetching);
            }
            Cold::Sending { bytes, sent, _permit } => return Ok(self.send_answer(bytes, sent, _permit, turn)),
            Cold::Ready(found, permit) => match found? {
                Found::Answer(bytes) => return Ok(self.send_answer(bytes, 0, permit, turn)),
                Found::Reply(reply) => {
                    turn.outbox.reply(&reply);
                    return Ok(Step::Finished);
                }
                Found::Hole { end } => {
                    turn.fetches += 1;
                    self.skip_archive_to(end, &turn.shelves.shelf(self.channel));
                }
                Found::Frames { bytes, next } => {
                    (turn.fetches, may_copy) = (turn.fetches + 1, false);
                    if !bytes.is_empty() && self.close_hole(turn) {
                        turn.workshop.counters.archive_bytes += bytes.len() as u64;
                        turn.outbox.adopt(bytes);
                        self.cursor = next;
                    }
                }
            },
        }
        Ok(match &self.kind {
            Kind::Fetch(query) => self.fetch(query.clone(), turn),
            _ => self.stream(may_copy, turn),
        })
    }

    fn stream(&mut self, mut may_copy: bool, turn: &mut Turn<'_, '_>) -> Step {
        while self.cursor < self.end() || self.hole.is_some() {
            let shelf = turn.shelves.shelf(self.channel);
            let in_ring = shelf.ring.as_ref().map_or(Seq(0)..Seq(0), |ring| ring.available.clone());
            let in_archive = shelf.archive.as_ref().map_or(Seq(0)..Seq(0), |archive| archive.available.clone());
            if let Some(ring) = turn.shelves.ring(self.channel).filter(|_| in_ring.contains(&self.cursor)) {
                if !mem::take(&mut may_copy) {
                    return Step::Continues;
                }
                // Getting nothing from a ring that has not moved means that it is damaged: do not spin on that.
                let tail = ring.tail();
                if !self.copy(ring, turn) && ring.tail() == tail && Self::holds(turn, self.channel, self.cursor) {
                    return Step::Watching;
                }
            } else if self.cursor < in_archive.start {
                self.skip_archive_to(in_archive.start, &shelf);
            } else if self.cursor < in_archive.end {
                let range = self.cursor..self.end().clamp(self.cursor + 1, in_archive.end);
                return self.fetch(Query::Read { range, bytes: turn.fetch_bytes, is_repair: self.is_repair() }, turn);
            } else if self.cursor < in_ring.start {
                // The archiver may have it in hand. If not, it will soon pass it by.
                if shelf.is_archiving {
                    return Step::Watching;
                }
                self.skip_to(in_ring.start);
            } else {
                self.close_hole(turn);
                if self.following().is_none() {
                    break;
                }
                // If copying has outrun the shelf, its end mark may be one that those very frames superseded.
                let shelf = if self.cursor > shelf.extent().available.end {
                    turn.shelves.fresh_shelf(self.channel)
                } else {
                    shelf
                };
                if self.cursor < shelf.extent().available.end {
                    return Step::Continues;
                }
                self.pass_on_mark(&shelf, false, turn.shelves, turn.workshop.wall_clock, turn.outbox);
                return Step::Watching;
            }
        }
        turn.outbox.reply(&Reply::Done { id: self.id, channel: self.channel, next: self.cursor.min(self.end()) });
        Step::Finished
    }

    /// Whether the ring still has everything from `seq` on.
    fn holds(turn: &mut Turn<'_, '_>, channel: Channel, seq: Seq) -> bool {
        turn.shelves.fresh_shelf(channel).ring.is_some_and(|ring| ring.available.start <= seq)
    }

    /// Copies one budget of frames. Returns whether it got anywhere.
    fn copy(&mut self, ring: &RingReader, turn: &mut Turn<'_, '_>) -> bool {
        let wanted = (self.end() - self.cursor).saturating_mul(BYTES_PER_NUMBER).min(turn.budget_bytes as u64);
        let (mut scratch, before) = (mem::take(&mut turn.workshop.scratch), (self.cursor, self.hole));
        let mut position = ring.seek(self.cursor);
        'copying: while (self.cursor, self.hole) == before {
            let room = &mut scratch[..(wanted as usize).max(Frame::MAX_BYTES)];
            let Ok(length @ 1..) = ring.read(&mut position, room) else { break };
            let mut rest = &room[..length];
            while let Ok(frame) = Frame::already_checked(rest) {
                let mut taken = frame.length();
                if self.cursor >= self.end() && self.hole.is_none() {
                    break 'copying;
                } else if frame.first() > self.cursor {
                    // The log itself jumps here, unless the writer took the frames between before they were found.
                    if !Self::holds(turn, self.channel, self.cursor) {
                        break 'copying;
                    }
                    self.skip_to(frame.first());
                }
                if frame.kind() == FrameKind::Data && frame.end() > self.cursor && self.close_hole(turn) {
                    (taken, self.cursor) = run_of_data(rest, frame.first()..self.end());
                    turn.outbox.data(&rest[..taken]);
                    turn.workshop.counters.ring_bytes += taken as u64;
                }
                rest = &rest[taken..];
            }
        }
        turn.workshop.scratch = scratch;
        (self.cursor, self.hole) != before
    }

    fn skip_to(&mut self, next: Seq) {
        if next > self.cursor {
            self.hole.get_or_insert(self.cursor);
            self.cursor = next;
        }
    }

    /// What the archive lacks may be in the ring all the same.
    fn skip_archive_to(&mut self, next: Seq, shelf: &Shelf) {
        let ring = shelf.ring.as_ref().filter(|ring| ring.available.end > self.cursor);
        self.skip_to(ring.map_or(next, |ring| next.min(ring.available.start)));
    }

    /// Reports the open hole, if any, as ending here. Returns whether what follows was asked for.
    fn close_hole(&mut self, turn: &mut Turn<'_, '_>) -> bool {
        if let Some(start) = self.hole.take() {
            turn.workshop.counters.missing += 1;
            turn.outbox.reply(&Reply::Missing { id: self.id, channel: self.channel, range: start..self.cursor });
        }
        self.cursor < self.end()
    }

    /// Tells a follower what the publisher has said since its last data, if anything; with `always`, in any case.
    pub(super) fn pass_on_mark(
        &mut self,
        shelf: &Shelf,
        always: bool,
        shelves: &Shelves<'_>,
        wall_clock: fn() -> Timestamp,
        outbox: &mut Outbox,
    ) {
        let (Kind::Follow { pulse, told_end }, Some(holdings)) = (&mut self.kind, shelves.holdings()) else { return };
        let Extent { available, ended } = shelf.extent();
        let pulsed = mem::replace(pulse, shelf.pulse) != shelf.pulse && shelf.pulse.is_some();
        let told = mem::replace(told_end, ended.then_some(available.end));
        // A heartbeat at the number of an end mark is how a follower learns that a new publisher has started.
        if always || pulsed || ended != (told == Some(available.end)) {
            let kind = if ended { FrameKind::End } else { FrameKind::Heartbeat };
            let header = FrameHeader::new(kind, self.session, self.channel, available.end);
            outbox.mark(&header.with_history(holdings.info().history).mark(wall_clock()));
        }
    }

    fn fetch(&mut self, query: Query, turn: &mut Turn<'_, '_>) -> Step {
        if turn.fetches == 0 {
            return Step::Fetching;
        }
        let permits = if matches!(query, Query::Read { .. } | Query::Status { .. }) {
            &turn.workshop.reads
        } else {
            &turn.workshop.scans
        };
        let Some(permit) = permits.take() else { return Step::Watching };
        let ticket = Ticket { connection: turn.connection, job: self.serial, permit };
        turn.workshop.tasks.push(Task::Fetch(Fetch { ticket, session: self.session, channel: self.channel, query }));
        (turn.fetches, self.cold) = (turn.fetches - 1, Cold::Asked);
        Step::Fetching
    }

    /// Whole frames at a time, since other answers go between them.
    fn send_answer(&mut self, bytes: Vec<u8>, from: usize, _permit: Permit, turn: &mut Turn<'_, '_>) -> Step {
        let mut sent = from;
        while sent - from < turn.budget_bytes {
            let Ok(frame) = Frame::already_checked(&bytes[sent..]) else { return Step::Finished };
            turn.outbox.data(frame.as_bytes());
            sent += frame.length();
        }
        self.cold = Cold::Sending { bytes, sent, _permit };
        Step::Continues
    }
}

/// The length of the data frames that start `bytes`, run on from the start of `wanted` and overlap it; and their end.
fn run_of_data(bytes: &[u8], wanted: Range<Seq>) -> (usize, Seq) {
    let (mut length, mut next) = (0, wanted.start);
    while let Ok(frame) = Frame::already_checked(&bytes[length..])
        && next < wanted.end
        && (frame.kind(), frame.first()) == (FrameKind::Data, next)
    {
        (length, next) = (length + frame.length(), frame.end());
    }
    (length, next)
}
