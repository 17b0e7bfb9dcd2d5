//! Puts one channel's messages in order. This is where the promise is kept.
//!
//! Every message below `next` has been delivered, named in a notice, or left out by a server as unwanted. Every message from `next` up to `known_end` is
//! either in the reorder buffer or in a gap. `next` moves only by a frame that has it, or by a notice that names it.

use std::ops::Range;

use tickcast_wire::internal::{Frame, FrameKind};
use tickcast_wire::{Channel, Notice, Seq, Via};

use super::gaps::{Gaps, Situation};
use super::lines::LineMonitor;
use super::reorder::ReorderBuffer;
use crate::engine::context::Context;
use crate::engine::delivery::{Arrival, Delivery, TakenBack};
use crate::engine::time::{EngineTime, MILLISECOND};
use crate::{Order, Transport};

/// The position of a channel of which nothing is known yet.
const UNKNOWN: Seq = Seq(0);
/// A live frame further than this beyond the known end may be a stray. If no server could then say so, buffering it
/// would deliver it, so it is left to be fetched with the gap before it.
const LONGEST_BUFFERED_JUMP: u64 = 1 << 16;
/// Frames that a server has just told of may still be on their way.
const IN_FLIGHT_NS: u64 = 5 * MILLISECOND;

#[derive(Default)]
pub(super) struct Sequencer {
    pub(super) channel: Channel,
    /// Until it is started, frames are buffered and nothing is delivered or asked for.
    is_running: bool,
    next: Seq,
    known_end: Seq,
    pub(super) gaps: Gaps,
    reorder: ReorderBuffer,
    pub(super) lines: LineMonitor,
    /// What gap-fill sends below this is a replay, not a repair; `CaughtUp` is due when `next` gets here. It is
    /// `Seq::MAX` while nobody can say where the present is.
    replay_until: Option<Seq>,
    /// Where the stream has ended, for as long as nothing has superseded that.
    end: Option<Seq>,
    announced_end: Option<Seq>,
    /// Where the last frame starts that jumped too far to be buffered. Its copies are not buffered either.
    suspect: Seq,
}

impl Sequencer {
    pub(super) fn new(channel: Channel, cx: &Context) -> Self {
        let reorder = ReorderBuffer::new(cx.settings.reorder_bytes_per_channel());
        let mut sequencer = Self { channel, gaps: Gaps::new(cx.clock.now), reorder, ..Self::default() };
        sequencer.lines.silent_since = cx.clock.now;
        sequencer
    }

    pub(super) fn is_running(&self) -> bool {
        self.is_running
    }

    /// From the next message to the known end. It is empty at 0 until anything is known.
    pub(super) fn pending(&self) -> Range<Seq> {
        self.next..self.known_end
    }

    /// The first message from which none has been delivered, even ahead of its turn.
    pub(super) fn undelivered_from(&self) -> Seq {
        self.reorder.early_end().unwrap_or(self.next)
    }

    /// Whether the end mark is the last thing known, wherever the position is.
    pub(super) fn has_ended(&self) -> bool {
        self.end == Some(self.known_end)
    }

    /// Whether the end mark is the last thing known, and has been queued.
    #[inline]
    pub(super) fn is_at_end(&self) -> bool {
        self.announced_end == Some(self.known_end) && self.has_ended()
    }

    #[inline]
    pub(super) fn next_deadline(&self, delivery: &Delivery) -> EngineTime {
        if !self.is_running {
            EngineTime::NEVER
        } else if self.reorder.reaches(self.next) && !delivery.is_past_soft_limit() {
            EngineTime::ZERO
        } else {
            self.gaps.deadline
        }
    }

    /// Takes a frame from line 0 or 1. It `is_echo` if another follows it in its datagram.
    #[inline]
    pub(super) fn live_frame(&mut self, arrival: Arrival<'_>, line: usize, is_echo: bool, cx: &mut Context) {
        let (frame, now) = (arrival.frame, cx.clock.now);
        let is_newest = self.lines.note_send_time(&frame);
        let is_late = self.lines.hear(line, &frame, now, &mut cx.stats.lines[line]);
        if !frame.is_stream() {
            cx.stats.gaps += u64::from(self.extend_known_end(frame.first(), now, 0));
            // A heartbeat after an end mark is a new publisher's, unless it was only overtaken.
            if frame.first() == self.known_end && (frame.kind() == FrameKind::End || is_newest) {
                self.end = (frame.kind() == FrameKind::End).then_some(frame.first());
            }
            return self.drain(&mut cx.delivery);
        }
        if is_late && !is_echo {
            self.lines.hear_late(frame.start(), self.gaps.opened_at(&(frame.start()..frame.end())), now);
        }
        if self.accept(arrival, cx) {
            cx.stats.lines[line].wins += u64::from(frame.count());
            cx.stats.echoed += if is_echo { frame.count().into() } else { 0 };
        } else if !is_echo {
            cx.stats.duplicates += 1;
            // The other line may just have passed a gap.
            self.gaps.recheck();
        }
        if self.lines.is_recovering() {
            self.drain(&mut cx.delivery);
        }
    }

    /// Takes a live excerpt that may have left out what is wanted. It shows only what exists, which is then fetched.
    #[cold]
    pub(super) fn outdated_frame(&mut self, frame: Frame<'_>, cx: &mut Context) {
        let now = cx.clock.now;
        self.lines.hear(0, &frame, now, &mut cx.stats.lines[0]);
        cx.stats.gaps += u64::from(self.extend_known_end(frame.start(), now, 0));
        self.extend_known_end(frame.end(), now, 0);
    }

    /// A pattern has been added, so what servers have left out becomes gaps again. The position goes back to the first such
    /// place that the application has yet to pass.
    pub(super) fn fetch_skipped(&mut self, cx: &mut Context) {
        let taken_back = self.is_running.then(|| cx.delivery.take_back(self.channel)).flatten();
        if let Some(TakenBack { from, had_caught_up }) = taken_back {
            self.replay_until = self.replay_until.or(had_caught_up.then_some(self.next));
            self.announced_end = None;
            self.next = from;
        } else if !self.reorder.has_skipped() {
            return;
        }
        self.gaps.forget_before(Seq(u64::MAX));
        self.gaps.open(self.pending(), cx.clock.now, cx.clock.now);
        self.reorder.clear();
    }

    /// Takes a data frame or an excerpt that gap-fill was asked for.
    pub(super) fn repair_frame(&mut self, frame: Frame<'_>, cx: &mut Context) {
        let via = if self.replay_until.is_some_and(|until| frame.first() < until) { Via::Replay } else { Via::Repair };
        self.lines.note_send_time(&frame);
        cx.stats.duplicates += u64::from(!self.accept(Arrival { frame, via, buffer_offset: None }, cx));
    }

    /// Takes a data frame. Returns whether it had anything new.
    #[inline]
    fn accept(&mut self, arrival: Arrival<'_>, cx: &mut Context) -> bool {
        let frame = arrival.frame;
        if frame.start() == self.next && self.next == self.known_end && self.is_running && !cx.delivery.is_full() {
            cx.delivery.push_frame(arrival);
            self.next = frame.end();
            self.known_end = frame.end();
            return true;
        }
        frame.end() > self.next && self.accept_out_of_order(arrival, cx)
    }

    #[inline(never)]
    fn accept_out_of_order(&mut self, arrival: Arrival<'_>, cx: &mut Context) -> bool {
        let (range, now) = (arrival.frame.start()..arrival.frame.end(), cx.clock.now);
        if self.known_end != UNKNOWN
            && range.start - self.known_end > LONGEST_BUFFERED_JUMP
            && range.start.era() == self.known_end.era()
        {
            self.suspect = range.start;
        }
        cx.stats.gaps += u64::from(self.extend_known_end(range.start, now, 0));
        if arrival.via == Via::Live && range.start == self.suspect && range.start > self.next {
            self.extend_known_end(range.end, now, 0);
            return false;
        }
        if range.end <= self.known_end && self.gaps.opened_at(&range).is_none() {
            return false;
        }
        let overlaps_buffer = self.reorder.reaches(range.end.previous());
        if range.start <= self.next && self.is_running && !overlaps_buffer && !cx.delivery.is_full() {
            if range.start == self.next {
                cx.delivery.push_frame(arrival);
            } else {
                cx.delivery.push_skipped(self.channel, self.next..arrival.frame.first());
                let due = arrival.frame.messages(arrival.via).filter(|message| message.seq() >= self.next);
                due.for_each(|message| cx.delivery.push_message(&message, true));
            }
            self.next = range.end;
            self.gaps.progress_at = now;
        } else if !self.reorder.insert(arrival) {
            cx.stats.overflowed += 1;
            self.extend_known_end(range.end, now, 0);
            return true;
        }
        self.known_end = self.known_end.max(range.end);
        self.gaps.fill(range.clone());
        self.drain(&mut cx.delivery);
        // A start at a time is found by taking messages in order. Over TCP a gap may be for a pattern that was added, whose
        // topic would have holes if its messages went ahead.
        if cx.settings.order == Order::Topic
            && cx.settings.transport != Transport::Tcp
            && self.is_running
            && !cx.delivery.awaits_time(self.channel)
        {
            self.reorder.deliver_early(range.start, self.next, &mut cx.delivery);
        }
        true
    }

    /// Learns that every message below `end` exists. Returns whether that opens a gap.
    pub(super) fn extend_known_end(&mut self, end: Seq, now: EngineTime, grace_ns: u64) -> bool {
        if self.known_end == UNKNOWN {
            self.next = end;
            self.known_end = end;
        }
        if end <= self.known_end {
            return false;
        }
        let start = std::mem::replace(&mut self.known_end, end);
        self.gaps.open(start..end, now, now + grace_ns.max(self.lines.reorder_wait_ns))
    }

    /// Queues whatever has become next: buffered frames, gaps that were given up, and the notices that wait for them.
    fn drain(&mut self, delivery: &mut Delivery) {
        if self.replay_until.is_some_and(|until| self.lines.waits_for_servers() || until == Seq::MAX) {
            self.replay_until = Some(if self.lines.waits_for_servers() { Seq::MAX } else { self.known_end });
        }
        while self.is_running {
            if self.replay_until.take_if(|until| *until <= self.next).is_some() {
                delivery.push_notice(Notice::CaughtUp { channel: self.channel });
            }
            if self.reorder.reaches(self.next) && !delivery.is_past_soft_limit() {
                self.deliver_buffered(delivery);
            } else if let Some(lost) = self.gaps.take_given_up(self.next) {
                self.next = lost.end;
                delivery.push_loss(self.channel, lost);
            } else {
                return self.announce(delivery);
            }
        }
    }

    fn deliver_buffered(&mut self, delivery: &mut Delivery) {
        self.next = self.reorder.deliver_first(self.next, delivery);
        // After going back, a gap may reach into a frame that was already buffered.
        self.gaps.forget_before(self.next);
    }

    fn announce(&mut self, delivery: &mut Delivery) {
        if self.lines.recovers(self.next) {
            delivery.push_notice(Notice::Live { channel: self.channel });
        }
        if self.next == self.known_end && self.has_ended() && self.announced_end.replace(self.next) != Some(self.next) {
            delivery.push_notice(Notice::End { channel: self.channel, next: self.next });
        }
    }

    /// Delivers what the application has made room for, and repairs the gaps if that is due.
    pub(super) fn run_timers(&mut self, cx: &mut Context) {
        self.drain(&mut cx.delivery);
        if self.is_running && self.gaps.deadline <= cx.clock.now {
            let (has_room, is_replaying) = (self.reorder.has_room_for_repairs(), self.replay_until.is_some());
            let (channel, pending) = (self.channel, self.pending());
            self.gaps.repair(Situation { channel, pending, has_room, is_replaying, lines: &mut self.lines }, cx);
            self.drain(&mut cx.delivery);
        }
    }

    /// The answer to a request is complete, and the server had nothing from `next` on.
    pub(super) fn repair_done(&mut self, connection: usize, id: u64, next: Option<Seq>, cx: &Context) {
        let (from, now) = (&cx.servers[connection], cx.clock.now);
        let fell_short = self.gaps.note_answer(id, from.server(), next);
        // The publisher's own log ends there, so a stray frame claimed the rest. But not while the live feed disagrees,
        // or a server that is wrong about being the origin could stall the stream.
        if let Some(end) = next.filter(|_| fell_short && from.is_origin())
            && (self.lines.is_quiet(now) || self.lines.last_end <= Some(end))
            && self.pending().contains(&end)
            && self.reorder.early_end().is_none()
        {
            self.lines.retract(end);
            self.reorder.clear();
            self.gaps.forget_before(Seq(u64::MAX));
            self.known_end = self.next;
            self.extend_known_end(end, now, 0);
        }
    }

    /// Learns from a server's status where the channel has got to, if the live feed is silent. While that is heard, the
    /// server may only be ahead of frames that wait in the socket.
    pub(super) fn note_server_end(&mut self, end: Seq, has_ended: bool, is_origin: bool, cx: &mut Context) {
        if !self.is_running || !self.lines.is_quiet(cx.clock.now) {
            return;
        } else if end < self.known_end {
            return self.note_lateness(false, cx);
        }
        let is_news = end > self.known_end;
        cx.stats.gaps += u64::from(self.extend_known_end(end, cx.clock.now, IN_FLIGHT_NS));
        if has_ended && (is_origin || cx.is_served_to_its_end(self.channel)) {
            self.end = Some(end);
        } else if is_origin && self.end.take().is_some() {
            self.lines.silent_since = cx.clock.now;
        }
        self.note_lateness(is_news, cx);
        self.drain(&mut cx.delivery);
    }

    /// Goes stale before anything is fetched, if the live feed is silent and every server is behind. Multicast does not
    /// depend on them, so there one lost heartbeat is no reason, unless they have news.
    fn note_lateness(&mut self, has_news: bool, cx: &mut Context) {
        let relies_on_them = has_news || self.lines.is_served_late || cx.settings.transport != Transport::Multicast;
        self.lines.is_served_late = relies_on_them && !self.has_ended() && cx.servers.are_behind(self.channel);
        if self.lines.is_served_late && self.lines.goes_stale(cx.clock.now) {
            cx.delivery.push_notice(Notice::Stale { channel: self.channel });
        }
    }

    /// Starts delivering. With `is_replay`, what gap-fill supplies up to the present is a replay.
    pub(super) fn start(&mut self, first: Seq, is_replay: bool, follows_snapshot: bool, cx: &mut Context) {
        let (served, now) = (cx.servers.served(self.channel), cx.clock.now);
        // With no server, the timeout has been running since the first contact.
        self.move_to(first, if served.is_some() { now } else { cx.sessions.since() });
        if let Some(served) = served.filter(|_| self.lines.is_quiet(now)) {
            self.extend_known_end(served.available.end, now, if is_replay { 0 } else { IN_FLIGHT_NS });
            self.end = self.end.or(cx.is_served_to_its_end(self.channel).then_some(served.available.end));
        }
        self.replay_until = (follows_snapshot || is_replay && first < self.known_end).then_some(self.known_end);
        self.is_running = true;
        cx.delivery.push_position(self.channel, first);
        if self.lines.is_quiet(now) {
            self.note_lateness(true, cx);
        }
        self.drain(&mut cx.delivery);
    }

    /// Stops delivering until it is started again. What was delivered ahead of its turn may then come again.
    pub(super) fn pause(&mut self, now: EngineTime) {
        self.is_running = false;
        self.reorder.forget_early();
        self.gaps.progress_at = now;
    }

    /// Delivers again from `position`, for a slot that a member has gained.
    pub(super) fn go_back(&mut self, position: Seq, now: EngineTime) {
        self.reorder.forget_early();
        self.replay_until = self.replay_until.max((position < self.next).then_some(self.next));
        self.move_to(position, now);
    }

    /// What lies between the two positions is skipped, or becomes a gap.
    fn move_to(&mut self, position: Seq, opened_at: EngineTime) {
        if position < self.next {
            self.gaps.open(position..self.next, opened_at, EngineTime::ZERO);
            self.announced_end = None;
        } else {
            self.gaps.fill(UNKNOWN..position);
            self.reorder.forget_before(position);
        }
        self.next = position;
        self.known_end = self.known_end.max(position);
    }

    /// Delivers what is buffered and reports every gap. It ignores the limit on the queue, which then holds at most the
    /// reorder buffer once more.
    pub(super) fn abandon_gaps(&mut self, delivery: &mut Delivery) {
        self.gaps.give_up_all();
        self.drain(delivery);
        while self.is_running && self.reorder.reaches(self.next) {
            self.deliver_buffered(delivery);
            self.drain(delivery);
        }
    }
}
