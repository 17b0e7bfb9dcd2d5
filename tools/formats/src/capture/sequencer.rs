//! Puts one session's messages in order, each once. What comes early is held, for the other line or a retransmission to
//! fill the hole; a hole that stays is reported with its exact range.

use std::collections::BTreeMap;
use std::ops::Range;

use tickcast_wire::{SourceStamp, Timestamp};

use super::datagram::{Datagram, Session};
use super::iex::Iex;
use crate::batch::Batch;
use crate::error::{Fault, Place};
use crate::itch::Itch;
use crate::parser::Context;

/// How long a hole is waited for, by the capture's clock. Lines differ by milliseconds at most.
const GAP_TIMEOUT_NS: u64 = 1_000_000_000;
/// The most that one session holds meanwhile.
const MAX_HELD_BYTES: usize = 64 << 20;
/// What holding a packet costs beyond its bytes.
const OVERHEAD_BYTES: usize = 100;

enum Feed {
    Iex(Box<Iex>),
    Itch(Box<Itch>),
}

impl Feed {
    fn start_of_session(&mut self) {
        match self {
            Self::Iex(iex) => iex.is_whole = true,
            Self::Itch(itch) => itch.start_of_session(),
        }
    }

    fn gap(&mut self, out: &mut Batch) {
        match self {
            Self::Iex(iex) => iex.gap(out),
            Self::Itch(itch) => itch.gap(out),
        }
    }
}

/// A packet that came early.
struct Held {
    place: Place,
    captured: Timestamp,
    blocks: Vec<u8>,
}

pub(super) struct Sequencer {
    pub(super) session: Session,
    /// The sequence numbers seen, from the lowest to one past the highest.
    pub(super) seen: Range<u64>,
    feed: Feed,
    /// The first sequence number delivered, and the next. Unknown at first, since the other line may start earlier.
    delivered: Option<Range<u64>>,
    /// By first sequence number and count.
    held: BTreeMap<(u64, u64), Held>,
    held_bytes: usize,
    waiting_since: Timestamp,
}

impl Sequencer {
    pub(super) fn new(datagram: &Datagram<'_>, captured: Timestamp, context: &Context, out: &mut Batch) -> Self {
        let feed = match datagram.session {
            Session::Iex { .. } => Feed::Iex(Box::new(Iex::new(context))),
            Session::Mold(_) => {
                let mut itch = Box::new(Itch::new(context));
                itch.clock.set_capture_time(captured, &mut out.remarks);
                Feed::Itch(itch)
            }
        };
        let (session, seen) = (datagram.session, datagram.first..datagram.first);
        Self { session, seen, feed, delivered: None, held: BTreeMap::new(), held_bytes: 0, waiting_since: captured }
    }

    pub(super) fn accept(&mut self, datagram: &Datagram<'_>, now: Timestamp, out: &mut Batch) -> Result<(), Fault> {
        self.seen = self.seen.start.min(datagram.first)..self.seen.end.max(datagram.first + datagram.count);
        if self.held.is_empty() {
            self.waiting_since = now;
        }
        if datagram.first <= self.next() {
            self.deliver(datagram, now, now, out)?;
        } else if self.held.contains_key(&(datagram.first, datagram.count)) {
            count_copy(datagram, out);
        } else {
            self.held_bytes += datagram.blocks.len() + OVERHEAD_BYTES;
            let held = Held { place: out.place, captured: now, blocks: datagram.blocks.into() };
            self.held.insert((datagram.first, datagram.count), held);
        }
        self.release(now, false, out)
    }

    /// No more of it will be read.
    pub(super) fn abandon(&mut self, out: &mut Batch) {
        self.held.clear();
        self.feed.gap(out);
    }

    /// Delivers all that is held, at the end of the capture.
    pub(super) fn finish(&mut self, is_cut_short: bool, out: &mut Batch) -> Result<(), Fault> {
        self.release(Timestamp(0), true, out)?;
        match &mut self.feed {
            Feed::Iex(iex) => iex.finish(is_cut_short, out),
            Feed::Itch(_) => {}
        }
        Ok(())
    }

    /// Delivers what no longer waits for a hole. With `give_up`, that is everything.
    fn release(&mut self, now: Timestamp, give_up: bool, out: &mut Batch) -> Result<(), Fault> {
        while let Some((&(first, count), _)) = self.held.first_key_value() {
            let may_wait =
                now.0.saturating_sub(self.waiting_since.0) < GAP_TIMEOUT_NS && self.held_bytes <= MAX_HELD_BYTES;
            if first > self.next() && may_wait && !give_up {
                break;
            }
            let Some((_, Held { place, captured, blocks })) = self.held.pop_first() else { break };
            self.held_bytes -= blocks.len() + OVERHEAD_BYTES;
            out.place = place;
            self.skip_to(first, out);
            self.deliver(&Datagram { session: self.session, first, count, blocks: &blocks }, captured, now, out)?;
        }
        Ok(())
    }

    fn next(&self) -> u64 {
        self.delivered.as_ref().map_or(1, |delivered| delivered.end)
    }

    fn skip_to(&mut self, first: u64, out: &mut Batch) {
        let (session, next) = (self.session, self.next());
        if first <= next {
            return;
        }
        let has_books = !matches!(session, Session::Iex { is_deep: false, .. });
        let books = if has_books { ", so its books may be wrong from there on" } else { "" };
        match &mut self.delivered {
            Some(delivered) => {
                out.gap(format!("sequence gap: {session} lacks messages {next} to {}{books}", first - 1), None);
                delivered.end = first;
            }
            None => {
                out.remarks.assume(&format!("{session} is meant to start at message {first}{books}"));
                out.joins_market_late |= has_books;
            }
        }
        self.feed.gap(out);
    }

    fn deliver(
        &mut self,
        datagram: &Datagram<'_>,
        captured: Timestamp,
        now: Timestamp,
        out: &mut Batch,
    ) -> Result<(), Fault> {
        if self.delivered.is_none() && datagram.first <= 1 {
            self.feed.start_of_session();
        }
        let delivered = self.delivered.get_or_insert(datagram.first..datagram.first);
        if datagram.count > 0 && datagram.first < delivered.start {
            let (session, first, last) = (self.session, datagram.first, delivered.start - 1);
            out.gap(format!("sequence gap: messages {first} to {last} of {session} came too late to be used"), None);
            delivered.start = first;
        }
        let (old, end) = (delivered.end - datagram.first, datagram.first + datagram.count);
        if end <= delivered.end {
            count_copy(datagram, out);
            return Ok(());
        }
        delivered.end = end;
        self.waiting_since = now;
        (datagram.first..).zip(datagram.messages()).skip(old as usize).try_for_each(|(number, message)| {
            out.stamp = SourceStamp::new(captured, number);
            match &mut self.feed {
                Feed::Iex(iex) => iex.read(message, out),
                Feed::Itch(itch) => itch.read(message, out),
            }
        })
    }
}

fn count_copy(datagram: &Datagram<'_>, out: &mut Batch) {
    if datagram.count > 0 {
        out.count("packets that came twice, as on lines A and B, or after their gap was reported");
    }
}
