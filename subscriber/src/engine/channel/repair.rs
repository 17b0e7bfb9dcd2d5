//! The repair of one gap: when to ask gap-fill for it, when to ask again elsewhere, and when to give it up.

use std::ops::Range;

use tickcast_wire::internal::control::Request;
use tickcast_wire::{Channel, Seq, Session};

use super::lines::LineMonitor;
use crate::engine::context::Context;
use crate::engine::sets::{ServerId, ServerSet};
use crate::engine::time::{EngineTime, MILLISECOND};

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

/// The state of the channel that a gap is in.
pub(super) struct Situation {
    pub(super) session: Session,
    pub(super) channel: Channel,
    /// What is known to exist and has not been delivered.
    pub(super) pending: Range<Seq>,
    /// The reorder buffer can take a repair that is not next.
    pub(super) has_room: bool,
    pub(super) is_replaying: bool,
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
pub(super) struct Gap {
    pub(super) range: Range<Seq>,
    pub(super) opened_at: EngineTime,
    /// It is reported as lost when its turn comes.
    pub(super) is_given_up: bool,
    /// The first request waits until then, in case the frames are only late.
    ask_at: EngineTime,
    attempt: Option<Attempt>,
    /// The servers that do not have it and never will.
    lacking: ServerSet,
    /// The servers that have not got that far.
    behind: ServerSet,
}

impl Gap {
    pub(super) fn new(range: Range<Seq>, opened_at: EngineTime, ask_at: EngineTime) -> Self {
        Self { range, opened_at, ask_at, ..Self::default() }
    }

    /// Never across an era's start: messages known to exist are `lost`, and the rest is a `break`.
    pub(super) fn can_grow_by(&self, range: &Range<Seq>) -> bool {
        self.range.end == range.start && self.lacking.is_empty() && self.range.start.era() == range.end.era()
    }

    /// Asks for it, or gives it up, if that is due. Returns when it next needs attention, if it has a time of its own.
    pub(super) fn repair(
        &mut self,
        situation: &Situation,
        progress_at: EngineTime,
        lines: &mut LineMonitor,
        cx: &mut Context,
    ) -> Option<EngineTime> {
        let (&Situation { session, channel, .. }, now) = (situation, cx.clock.now);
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
            None if lines.expects_other_line(self.range.end, now) => {
                self.ask_at.max(self.opened_at + OTHER_LINE_WAIT_NS)
            }
            None => self.ask_at,
        };
        if now < due_at {
            return Some(due_at);
        }
        let connection = cx.servers.choose(self.lacking, previous.map(|attempt| attempt.connection), now)?;
        let range = self.range.start..self.range.end.min(self.range.start + PIECE);
        let id =
            cx.servers.send(connection, cx.clock, |id| Request::Range { id, session, channel, range: range.clone() });
        let repeats = previous.map_or(0, |attempt| attempt.repeats + 1);
        self.attempt = Some(Attempt { id, connection, sent_at: now, until: range.end, repeats, is_answered: false });
        cx.stats.requests += 1;
        cx.stats.retries += u64::from(repeats > 0);
        if repeats == 0 && !situation.is_replaying {
            lines.note_request(range, self.opened_at);
        }
        Some(now + cx.servers.repair_timeout_ns())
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
    /// origin does, it waits for no server that is behind, or two mirrors would wait for each other. Nor does anyone, for
    /// an era that is over and will grow no more: a deposed leader may be frozen, or a mirror stuck at the same place.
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

    pub(super) fn note_lacking(&mut self, server: ServerId) {
        self.lacking.insert(server);
        self.attempt = None;
    }

    /// The answer to a request is complete, and the server had nothing from `next` on. If that was this gap's request,
    /// returns whether the answer fell short of it.
    pub(super) fn note_answer(&mut self, id: u64, server: ServerId, next: Option<Seq>) -> Option<bool> {
        let attempt = self.attempt.as_mut().filter(|attempt| attempt.id == id)?;
        attempt.is_answered = true;
        let short_at = next.filter(|&next| next < attempt.until);
        if short_at.is_some_and(|next| next <= self.range.start) {
            self.behind.insert(server);
        }
        Some(short_at.is_some())
    }

    /// What was asked on a connection that has closed is asked again at once.
    pub(super) fn forget_request_on(&mut self, connection: usize) {
        self.attempt.take_if(|attempt| attempt.connection == connection && !attempt.is_answered);
    }
}
