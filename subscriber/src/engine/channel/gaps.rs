//! The ranges that a channel is missing, sorted and apart, and their repair: when to ask gap-fill for each, when to ask
//! again elsewhere, and when to give it up.
//!
//! Gaps are separated by frames in the reorder buffer, so its limit bounds them too.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::internal::control::Request;
use tickcast_wire::{Channel, Seq};

use super::lines::LineMonitor;
use crate::Transport;
use crate::engine::context::Context;
use crate::engine::sets::{ServerId, ServerSet};
use crate::engine::time::{EngineTime, MILLISECOND};

/// The most gaps that servers' answers can split the list into.
const SPLIT_LIMIT: usize = 1 << 18;
/// Only the first gaps are worked on, which bounds both the requests in flight and the cost of a turn.
const WINDOW_GAPS: usize = 128;
/// How soon gaps are looked at again when they wait for something that has no time of its own.
const RECHECK_NS: u64 = 10 * MILLISECOND;
/// A longer gap is a replay: it is asked for only when it is next, since the reorder buffer might not hold it.
const SMALL_GAP: u64 = 4096;
/// A longer gap is not quickly asked for a second time on one connection. Each request is answered in full, so many
/// subscribers that share a loss would multiply the work of the server that they are waiting for.
const CHEAP_GAP: u64 = 64;
/// A replay is asked for in pieces, so that one which must be repeated elsewhere wastes little.
const PIECE: u64 = 65_536;
const OTHER_LINE_WAIT_NS: u64 = MILLISECOND;
const REPLAY_TIMEOUT_NS: u64 = 100 * MILLISECOND;
const LONGEST_TIMEOUT_NS: u64 = 200 * MILLISECOND;
/// A request that is due waits for the sockets to be read for at most so many turns, and this long.
const BACKLOG_TURNS: u8 = 64;
const BACKLOG_WAIT_NS: u64 = 250 * MILLISECOND;

/// The state of the channel that a gap is in.
pub(super) struct Situation<'a> {
    pub(super) channel: Channel,
    /// What is known to exist and has not been delivered.
    pub(super) pending: Range<Seq>,
    /// The reorder buffer can take a repair that is not next.
    pub(super) has_room: bool,
    pub(super) is_replaying: bool,
    pub(super) lines: &'a mut LineMonitor,
}

/// The latest request for a gap.
#[derive(Clone, Copy, Debug)]
struct Attempt {
    id: u64,
    connection: usize,
    sent_at: EngineTime,
    /// Where the request ended, which is before the gap does if that is long.
    until: Seq,
    repeats: u32,
    is_answered: bool,
}

#[derive(Clone, Debug, Default)]
struct Gap {
    range: Range<Seq>,
    opened_at: EngineTime,
    /// It is reported as lost when its turn comes.
    is_given_up: bool,
    /// The first request waits until then, in case the frames are only late.
    ask_at: EngineTime,
    attempt: Option<Attempt>,
    /// A server has answered that it multicast the repair, so any further request is for a copy by TCP.
    was_multicast: bool,
    /// For how many turns its next request has waited for the sockets to be read.
    backlog_turns: u8,
    /// The servers that do not have it and never will.
    lacking: ServerSet,
    /// The servers that have not got that far.
    behind: ServerSet,
}

#[derive(Default)]
pub(super) struct Gaps {
    list: VecDeque<Gap>,
    pub(super) deadline: EngineTime,
    /// When the channel last got further. A long replay that is making progress is not given up.
    pub(super) progress_at: EngineTime,
}

impl Gaps {
    pub(super) fn new(now: EngineTime) -> Self {
        Self { list: VecDeque::with_capacity(1024), deadline: EngineTime::NEVER, progress_at: now }
    }

    /// Something that a gap may have been waiting for has happened.
    pub(super) fn recheck(&mut self) {
        if !self.list.is_empty() {
            self.deadline = EngineTime::ZERO;
        }
    }

    /// How many messages are missing.
    pub(super) fn missing(&self) -> u64 {
        self.list.iter().map(|gap| gap.range.end - gap.range.start).fold(0, u64::saturating_add)
    }

    /// Adds a range that lies before or after all the others. Returns whether it is a gap of its own.
    pub(super) fn open(&mut self, range: Range<Seq>, opened_at: EngineTime, ask_at: EngineTime) -> bool {
        self.deadline = EngineTime::ZERO;
        let gap = Gap { range: range.clone(), opened_at, ask_at, ..Gap::default() };
        match self.list.back_mut() {
            Some(last) if range.start < last.range.start => self.list.push_front(gap),
            // A gap never grows across an era's start: messages known to exist are `lost`, and the rest is a `break`.
            Some(Gap { range: last, lacking, .. })
                if last.end == range.start && lacking.is_empty() && last.start.era() == range.end.era() =>
            {
                last.end = range.end;
                return false;
            }
            _ => self.list.push_back(gap),
        }
        true
    }

    /// When the first gap that overlaps a range opened.
    pub(super) fn opened_at(&self, range: &Range<Seq>) -> Option<EngineTime> {
        self.list.get(self.first_past(range.start)).filter(|gap| gap.range.start < range.end).map(|gap| gap.opened_at)
    }

    /// Takes a range out of every gap.
    pub(super) fn fill(&mut self, range: Range<Seq>) {
        self.deadline = EngineTime::ZERO;
        self.split(range.end);
        let mut index = self.first_past(range.start);
        if let Some(gap) = self.list.get_mut(index).filter(|gap| gap.range.start < range.start) {
            gap.range.end = range.start;
            index += 1;
        }
        self.list.drain(index..self.first_past(range.end).max(index));
    }

    pub(super) fn forget_before(&mut self, seq: Seq) {
        if self.list.front().is_some_and(|gap| gap.range.start < seq) {
            self.split(seq);
            self.list.drain(..self.first_past(seq));
        }
    }

    /// Works on the first gaps.
    pub(super) fn repair(&mut self, mut situation: Situation, cx: &mut Context) {
        if cx.delivery.is_past_soft_limit() {
            // It is the application that holds things up, so nothing is overdue for as long as a server is there.
            self.progress_at = self.progress_at.max(cx.servers.last_heard());
        }
        let recheck_at = if self.list.is_empty() { EngineTime::NEVER } else { cx.clock.now + RECHECK_NS };
        let window = self.list.iter_mut().take(WINDOW_GAPS);
        let deadlines = window.filter_map(|gap| gap.repair(&mut situation, self.progress_at, cx));
        self.deadline = deadlines.fold(recheck_at, EngineTime::min);
    }

    /// Notes that a server does not have a range.
    pub(super) fn note_lacking(&mut self, range: Range<Seq>, server: ServerId, now: EngineTime) {
        if self.list.len() < SPLIT_LIMIT {
            self.split(range.start);
            self.split(range.end);
        }
        let index = self.first_past(range.start);
        let within = self.list.range_mut(index..).take_while(|gap| gap.range.end <= range.end);
        for gap in within.filter(|gap| gap.range.start >= range.start) {
            gap.lacking.insert(server);
            gap.attempt = None;
        }
        self.progress_at = now;
        self.recheck();
    }

    /// The answer to a request is complete, and the server had nothing from `next` on. Returns whether that fell short
    /// of what was asked.
    pub(super) fn note_answer(&mut self, id: u64, server: ServerId, next: Option<Seq>) -> bool {
        let mut fell_short = false;
        for gap in self.list.iter_mut().take(2 * WINDOW_GAPS) {
            let Some(attempt) = gap.attempt.as_mut().filter(|attempt| attempt.id == id) else { continue };
            attempt.is_answered = true;
            let short_at = next.filter(|&next| next < attempt.until);
            if short_at.is_some_and(|next| next <= gap.range.start) {
                gap.behind.insert(server);
            }
            fell_short |= short_at.is_some();
            self.deadline = EngineTime::ZERO;
        }
        fell_short
    }

    /// The answer to a request is that the range was multicast. What has not come by `fallback_at` is asked for again.
    pub(super) fn note_multicast(&mut self, id: u64, fallback_at: EngineTime) {
        for gap in self.list.iter_mut().take(2 * WINDOW_GAPS) {
            // It answers no request for a copy, and a server that says so must not cause a stream of them.
            if !gap.was_multicast && gap.attempt.take_if(|attempt| attempt.id == id).is_some() {
                gap.was_multicast = true;
                gap.ask_at = fallback_at;
                self.deadline = EngineTime::ZERO;
            }
        }
    }

    /// What was asked on a connection that has closed is asked again at once.
    pub(super) fn forget_requests_on(&mut self, connection: usize) {
        for gap in &mut self.list {
            gap.attempt.take_if(|attempt| attempt.connection == connection && !attempt.is_answered);
        }
        self.recheck();
    }

    pub(super) fn give_up_all(&mut self) {
        self.list.iter_mut().for_each(|gap| gap.is_given_up = true);
    }

    /// Removes the gap that starts at `next`, if it has been given up.
    pub(super) fn take_given_up(&mut self, next: Seq) -> Option<Range<Seq>> {
        self.list.front().filter(|gap| gap.is_given_up && gap.range.start == next)?;
        self.recheck();
        self.list.pop_front().map(|gap| gap.range)
    }

    fn first_past(&self, seq: Seq) -> usize {
        self.list.partition_point(|gap| gap.range.end <= seq)
    }

    /// Makes `seq` a boundary, if it is inside a gap.
    fn split(&mut self, seq: Seq) {
        let index = self.first_past(seq);
        if let Some(gap) = self.list.get_mut(index).filter(|gap| gap.range.start < seq) {
            let mut before = gap.clone();
            before.range.end = seq;
            gap.range.start = seq;
            self.list.insert(index, before);
        }
    }
}

impl Gap {
    /// Asks for it, or gives it up, if that is due. Returns when it next needs attention, if it has a time of its own.
    fn repair(&mut self, situation: &mut Situation, progress_at: EngineTime, cx: &mut Context) -> Option<EngineTime> {
        let (session, channel, now) = (cx.sessions.current()?, situation.channel, cx.clock.now);
        let is_next = self.range.start == situation.pending.start;
        let is_overdue = is_next && now >= self.opened_at.max(progress_at) + cx.settings.give_up_ns;
        self.is_given_up |= is_overdue || !self.lacking.is_empty() && self.is_on_no_server(situation, cx);
        let can_be_taken = self.length() <= SMALL_GAP && situation.has_room || is_next && !cx.delivery.is_full();
        if self.is_given_up || !can_be_taken {
            return None;
        }
        let previous = self.attempt.filter(|attempt| self.range.start < attempt.until);
        let due_at = match previous {
            Some(attempt) => self.retry_at(attempt, cx),
            None if situation.lines.expects_other_line(self.range.end, now) => {
                self.ask_at.max(self.opened_at + OTHER_LINE_WAIT_NS)
            }
            None => self.ask_at,
        };
        let hears_lines = cx.settings.transport == Transport::Multicast && !situation.lines.is_quiet(now);
        let may_have_come = hears_lines && (previous.is_some() || self.was_multicast);
        if now < due_at || may_have_come && self.waits_for_backlog(due_at, cx) {
            return Some(due_at);
        }
        let connection = cx.servers.choose(self.lacking, previous.map(|attempt| attempt.connection), now)?;
        let range = self.range.start..self.range.end.min(self.range.start + PIECE);
        cx.servers.tell_patterns(connection, cx.delivery.filter(), &mut cx.stats);
        let hears_multicast = hears_lines && !situation.is_replaying && !self.was_multicast;
        let request = |id| Request::Range { id, session, channel, range: range.clone(), hears_multicast };
        let id = cx.servers.send(connection, cx.clock, request);
        let repeats = previous.map_or(0, |attempt| attempt.repeats + 1);
        self.attempt = Some(Attempt { id, connection, sent_at: now, until: range.end, repeats, is_answered: false });
        self.backlog_turns = 0;
        cx.stats.requests += 1;
        cx.stats.retries += u64::from(repeats > 0);
        cx.stats.fallbacks += u64::from(repeats == 0 && self.was_multicast);
        if repeats == 0 && !situation.is_replaying && !self.was_multicast {
            situation.lines.note_request(range, self.opened_at);
        }
        Some(now + cx.servers.repair_timeout_ns())
    }

    /// Whether a repair that came in time may still wait in a socket, as when this process has not been running.
    fn waits_for_backlog(&mut self, due_at: EngineTime, cx: &Context) -> bool {
        self.backlog_turns = self.backlog_turns.saturating_add(1);
        cx.sockets_empty_at < due_at && self.backlog_turns <= BACKLOG_TURNS && cx.clock.now < due_at + BACKLOG_WAIT_NS
    }

    fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn retry_at(&self, attempt: Attempt, cx: &Context) -> EngineTime {
        // While its connection brings repairs, the answer is only waiting its turn.
        let busy_until = if attempt.is_answered { attempt.sent_at } else { cx.servers[attempt.connection].data_at() };
        let has_untried_connection = (attempt.repeats as usize) + 1 < 2 * cx.settings.servers;
        let is_quick = self.length() <= if has_untried_connection { SMALL_GAP } else { CHEAP_GAP };
        let timeout_ns =
            if is_quick || attempt.is_answered { cx.servers.repair_timeout_ns() } else { REPLAY_TIMEOUT_NS };
        attempt.sent_at.max(busy_until)
            + (timeout_ns << attempt.repeats.min(16)).min(LONGEST_TIMEOUT_NS.max(timeout_ns))
    }

    /// Whether there is no server left to wait for, once some have said that they lack it.
    ///
    /// A mirror records a gap permanently, so it gives up only when an origin, or every server, lacks the range. Once an
    /// origin does, it waits for no server that is behind, or two mirrors would wait for each other. For a finished era,
    /// no subscriber waits for such a server either: it may be a deposed leader that is frozen, or a mirror that is stuck.
    fn is_on_no_server(&self, situation: &Situation, cx: &Context) -> bool {
        let origin_lacks_it = cx.servers.origins().iter().any(|origin| self.lacking.contains(origin));
        let is_permanent = cx.settings.policy.records_gaps;
        let mut awaited = cx.servers.all() - self.lacking;
        if origin_lacks_it || !is_permanent {
            awaited = awaited - cx.servers.unreachable(self.opened_at);
        }
        if origin_lacks_it && (is_permanent || self.range.start.era() < situation.pending.end.era()) {
            awaited = awaited - self.behind - cx.servers.absent(cx.clock.now);
        }
        awaited.is_empty()
    }
}
