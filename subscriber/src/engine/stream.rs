//! One channel's order. This is where the promise is kept.
//!
//! Every number below `next` has been delivered, or named in a notice. Every number from `next` up to `horizon` is
//! either in a held frame or in a gap. `next` moves only by a frame that has it, or by a notice that names it.

use std::ops::Range;

use tickcast_wire::{Channel, Notice, Seq, Via};

use super::gaps::Gaps;
use super::held::Held;
use super::links::Links;
use super::listener::Listener;
use super::live::LONGEST_JUMP;
use super::ready::{Arrival, Ready};
use super::restarts::{RestartDetector, Reuse};
use super::start::Phase;
use crate::{Order, Stats};

/// The position of a stream of which nothing is known yet.
pub(super) const UNKNOWN: Seq = Seq(0);

/// A live frame further than this beyond the horizon may be a stray. If no server could then say so, holding it would
/// deliver it, so it is left to be fetched with the gap before it.
const LONGEST_HELD_JUMP: u64 = 1 << 16;

pub(super) struct Stream {
    pub(super) channel: Channel,
    order: Order,
    /// Until it is `Running`, frames are held and nothing is delivered or asked for.
    pub(super) phase: Phase,
    pub(super) next: Seq,
    pub(super) horizon: Seq,
    pub(super) gaps: Gaps,
    pub(super) held: Held,
    pub(super) listener: Listener,
    pub(super) restarts: RestartDetector,
    pub(super) reuse: Option<Reuse>,
    /// What gap-fill sends below this is a replay, not a repair; `CaughtUp` is due when `next` gets here.
    pub(super) replay_until: Option<Seq>,
    /// When the first gap last shrank. A long replay that is getting on is not given up.
    pub(super) progress_ns: u64,
    /// When the gaps next need looking at.
    pub(super) attention_ns: u64,
    /// Where the stream has ended, for as long as nothing has superseded that.
    pub(super) end: Option<Seq>,
    end_told: Option<Seq>,
    /// The first number of the last frame that jumped too far to be held. Its copies are not held either.
    suspect: Seq,
}

/// A bit for each channel that is followed.
pub(super) fn channel_bits(streams: &[Option<Stream>]) -> u64 {
    streams.iter().flatten().fold(0, |bits, stream| bits | 1 << stream.channel.0)
}

impl Stream {
    pub(super) fn new(channel: Channel, order: Order, phase: Phase, reorder_bytes: usize, now_ns: u64) -> Self {
        Self {
            channel,
            order,
            phase,
            next: UNKNOWN,
            horizon: UNKNOWN,
            gaps: Gaps::new(),
            held: Held::new(reorder_bytes),
            listener: Listener::new(now_ns),
            restarts: RestartDetector::default(),
            reuse: None,
            replay_until: None,
            progress_ns: now_ns,
            attention_ns: u64::MAX,
            end: None,
            end_told: None,
            suspect: UNKNOWN,
        }
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running { .. })
    }

    /// Whether the end mark is the last thing known, wherever the position is.
    pub(super) fn has_ended(&self) -> bool {
        self.end == Some(self.horizon)
    }

    /// Whether the end mark is the last thing known, and has been queued.
    #[inline]
    pub(super) fn is_at_end(&self) -> bool {
        self.end_told == Some(self.horizon) && self.has_ended()
    }

    /// Whether a first frame may set the position: not if it is far beyond what a server says there is.
    #[cold]
    pub(super) fn may_begin_at(&self, first: Seq, links: &Links) -> bool {
        let served = links.freshest_status().and_then(|(status, _)| status.channels.get(self.channel.index()));
        self.horizon == UNKNOWN && served.is_none_or(|served| first - served.available.end <= LONGEST_JUMP)
    }

    /// Takes a data frame. Returns whether it had anything new.
    #[inline]
    pub(super) fn accept(&mut self, arrival: Arrival<'_>, now_ns: u64, ready: &mut Ready, stats: &mut Stats) -> bool {
        let frame = arrival.frame;
        if frame.first() == self.next && self.next == self.horizon && self.is_running() && !ready.is_full() {
            ready.push_frame(arrival);
            (self.next, self.horizon) = (frame.end(), frame.end());
            return true;
        }
        frame.end() > self.next && self.accept_out_of_order(arrival, now_ns, ready, stats)
    }

    #[inline(never)]
    fn accept_out_of_order(&mut self, arrival: Arrival<'_>, now_ns: u64, ready: &mut Ready, stats: &mut Stats) -> bool {
        let range = arrival.frame.first()..arrival.frame.end();
        if self.horizon != UNKNOWN
            && range.start - self.horizon > LONGEST_HELD_JUMP
            && range.start.era() == self.horizon.era()
        {
            self.suspect = range.start;
        }
        stats.gaps += u64::from(self.extend(range.start, now_ns, 0));
        if arrival.via == Via::Live && range.start == self.suspect && range.start > self.next {
            self.extend(range.end, now_ns, 0);
            return false;
        }
        if range.end <= self.horizon && self.gaps.overlapping(&range).is_none() {
            return false;
        }
        let meets_held = self.held.reaches(range.end.previous());
        if range.start <= self.next && self.is_running() && !meets_held && !ready.is_full() {
            if range.start == self.next {
                ready.push_frame(arrival);
            } else {
                let due = arrival.frame.messages(arrival.via).filter(|message| message.seq() >= self.next);
                due.for_each(|message| ready.push_message(&message, true));
            }
            (self.next, self.progress_ns) = (range.end, now_ns);
        } else if !self.held.insert(arrival) {
            stats.overflowed += 1;
            self.extend(range.end, now_ns, 0);
            return true;
        }
        self.horizon = self.horizon.max(range.end);
        self.gaps.fill(range.clone());
        self.attention_ns = 0;
        self.drain(ready);
        // A start at a time is found by taking messages in order.
        if self.order == Order::Topic && self.is_running() && ready.awaiting_time >> self.channel.0 & 1 == 0 {
            self.held.deliver_early(range.start, self.next, ready);
        }
        true
    }

    /// Learns that every number below `end` exists. Returns whether that opens a gap.
    pub(super) fn extend(&mut self, end: Seq, now_ns: u64, grace_ns: u64) -> bool {
        if self.horizon == UNKNOWN {
            (self.next, self.horizon) = (end, end);
        }
        if end <= self.horizon {
            return false;
        }
        let known = std::mem::replace(&mut self.horizon, end);
        self.attention_ns = 0;
        self.gaps.open(known..end, now_ns, now_ns + grace_ns.max(self.listener.reorder_wait_ns))
    }

    /// Moves the position, to start or to go back for a slot that was gained. What lies between is the caller's choice
    /// to skip, or becomes a gap.
    pub(super) fn move_to(&mut self, position: Seq, opened_ns: u64) {
        if self.horizon != UNKNOWN && position < self.next {
            self.gaps.open(position..self.next, opened_ns, 0);
            self.end_told = None;
        } else {
            self.gaps.fill(UNKNOWN..position);
            self.held.forget_before(position);
        }
        (self.next, self.horizon, self.attention_ns) = (position, self.horizon.max(position), 0);
    }

    /// Takes back what a stray frame claimed: the publisher's own log says that nothing from `end` on has been sent.
    pub(super) fn retract(&mut self, end: Seq, now_ns: u64) {
        if (self.next..self.horizon).contains(&end) && self.held.early_end().is_none() {
            self.listener.retract(end);
            self.held.clear();
            self.gaps.list.clear();
            self.horizon = self.next;
            self.extend(end, now_ns, 0);
        }
    }

    /// Whether [`Stream::drain`] stopped only because the application had enough to do.
    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        !self.held.is_empty() && self.is_running() && self.held.reaches(self.next)
    }

    /// Queues whatever has become next: held frames, hopeless gaps, and then the notices that wait for them.
    pub(super) fn drain(&mut self, ready: &mut Ready) {
        while self.is_running() {
            if self.replay_until.take_if(|until| *until <= self.next).is_some() {
                ready.push_notice(Notice::CaughtUp { channel: self.channel });
            }
            if self.held.reaches(self.next) && !ready.has_enough() {
                self.deliver_held(ready);
            } else if let Some(hole) = self.take_hopeless() {
                (self.next, self.attention_ns) = (hole.end, 0);
                Notice::for_hole(self.channel, hole).for_each(|notice| ready.push_notice(notice));
            } else {
                return self.announce(ready);
            }
        }
    }

    fn deliver_held(&mut self, ready: &mut Ready) {
        self.next = self.held.deliver_first(self.next, ready);
        // After going back, a gap may reach into a frame that was already held.
        if self.gaps.list.front().is_some_and(|gap| gap.range.start < self.next) {
            self.gaps.fill(UNKNOWN..self.next);
        }
    }

    fn take_hopeless(&mut self) -> Option<Range<Seq>> {
        self.gaps.list.front().filter(|gap| gap.hopeless && gap.range.start == self.next)?;
        self.gaps.list.pop_front().map(|gap| gap.range)
    }

    fn announce(&mut self, ready: &mut Ready) {
        if self.listener.recovers(self.next) {
            ready.push_notice(Notice::Live { channel: self.channel });
        }
        if self.next == self.horizon && self.has_ended() && self.end_told.replace(self.next) != Some(self.next) {
            ready.push_notice(Notice::End { channel: self.channel, next: self.next });
        }
    }

    /// Delivers what is held and reports every gap, since the session is over. It ignores the limit on the queue, which
    /// then holds at most the reorder buffer once more.
    pub(super) fn abandon(&mut self, ready: &mut Ready) {
        self.gaps.list.iter_mut().for_each(|gap| gap.hopeless = true);
        self.drain(ready);
        while self.has_backlog() {
            self.deliver_held(ready);
            self.drain(ready);
        }
    }
}
