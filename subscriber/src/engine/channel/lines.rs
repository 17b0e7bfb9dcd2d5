//! What the live frames of one channel say about the network: silence, each line's health, reordering and rivals.

use std::ops::Range;

use tickcast_wire::internal::{Frame, FrameHeader};
use tickcast_wire::{Seq, Timestamp};

use crate::LineStats;
use crate::engine::time::{EngineTime, MILLISECOND, SECOND};

/// Heartbeats come at least four times as often.
pub(crate) const STALE_AFTER_NS: u64 = SECOND;
/// A heartbeat is overdue, so gap-fill knows the position better than the live feed does.
const QUIET_AFTER_NS: u64 = 350 * MILLISECOND;
const LONGEST_REORDER_WAIT_NS: u64 = 10 * MILLISECOND;

#[derive(Clone, Copy, Default)]
struct Line {
    /// The end of the furthest frame.
    reached: Seq,
    heard_at: Option<EngineTime>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Liveness {
    #[default]
    Live,
    Stale,
    /// Heard again, at this sequence number.
    Recovering(Seq),
}

#[derive(Default)]
pub(super) struct LineMonitor {
    lines: [Line; 2],
    liveness: Liveness,
    /// Since the last live frame, the only news has come from servers that are behind. That is stale at once.
    pub(super) is_served_late: bool,
    /// Live frames have waited for a second behind a gap, and every server is behind. That is stale too.
    pub(super) is_held_up: bool,
    /// When silence began to count: the last live frame, or else the first contact.
    pub(super) silent_since: EngineTime,
    /// The end of the frame that was heard last.
    pub(super) last_end: Option<Seq>,
    pub(super) newest_send_time: Timestamp,
    /// When a rival's frames were first and last heard.
    rival_heard: Option<Range<EngineTime>>,
    /// How long a new gap waits for late frames. It is 0 until the network is seen to reorder.
    pub(super) reorder_wait_ns: u64,
    /// Gaps that were lately asked for, and when they opened: an original that turns up was only late.
    recent_requests: [(Range<Seq>, EngineTime); 8],
}

impl LineMonitor {
    /// How long one line has been silent.
    pub(super) fn silence_ns(&self, line: usize, now: EngineTime) -> u64 {
        now - self.lines[line].heard_at.unwrap_or_default()
    }

    pub(super) fn has_heard(&self) -> bool {
        self.last_end.is_some()
    }

    pub(super) fn has_heard_past(&self, seq: Seq) -> bool {
        self.lines.iter().any(|line| line.reached > seq)
    }

    pub(super) fn is_quiet(&self, now: EngineTime) -> bool {
        !self.has_heard() || now - self.silent_since >= QUIET_AFTER_NS
    }

    /// Notes a frame from any source. Returns whether none seen so far was made after it.
    pub(super) fn note_send_time(&mut self, frame: &FrameHeader) -> bool {
        self.newest_send_time = self.newest_send_time.max(frame.send_time());
        self.newest_send_time == frame.send_time()
    }

    /// Whether a frame was made after all that have been seen, and is none of them.
    pub(super) fn is_new(&self, frame: &FrameHeader) -> bool {
        frame.send_time() > self.newest_send_time
    }

    /// Notes a rival's frame. Returns `true` once, when they have kept coming for a second.
    pub(super) fn hear_rival(&mut self, now: EngineTime) -> bool {
        let heard = self.rival_heard.take().filter(|heard| now - heard.end < SECOND).unwrap_or(now..now);
        self.rival_heard = Some(heard.start..now);
        heard.end - heard.start < SECOND && now - heard.start >= SECOND
    }

    /// Notes a live frame. Returns whether its line had already gone past it.
    #[inline]
    pub(super) fn hear(&mut self, line: usize, frame: &Frame<'_>, now: EngineTime, stats: &mut LineStats) -> bool {
        let line = &mut self.lines[line];
        stats.frames += 1;
        let is_late = frame.end() <= line.reached;
        if frame.first() > line.reached && line.heard_at.is_some() && frame.first().era() == line.reached.era() {
            stats.losses += frame.start() - line.reached;
        }
        *line = Line { reached: line.reached.max(frame.end()), heard_at: Some(now) };
        self.silent_since = now;
        self.is_served_late = false;
        self.last_end = Some(frame.end());
        if self.liveness == Liveness::Stale {
            self.liveness = Liveness::Recovering(frame.start());
        }
        is_late
    }

    /// Forgets how far a stray frame took the lines.
    pub(super) fn retract(&mut self, end: Seq) {
        self.lines.iter_mut().for_each(|line| line.reached = line.reached.min(end));
        if let Liveness::Recovering(heard) = &mut self.liveness {
            *heard = end.min(*heard);
        }
    }

    /// Learns from a frame that came after later ones. `opened_at` is its gap's, if that is still open.
    pub(super) fn hear_late(&mut self, first: Seq, opened_at: Option<EngineTime>, now: EngineTime) {
        let requested = self.recent_requests.iter().find(|(range, _)| range.contains(&first)).map(|(_, at)| *at);
        if let Some(opened_at) = opened_at.or(requested) {
            let enough_ns = 2 * (now - opened_at) + 20_000;
            self.reorder_wait_ns = self.reorder_wait_ns.max(enough_ns).min(LONGEST_REORDER_WAIT_NS);
        }
    }

    /// Notes the first request for a gap. Each shortens the wait, so that it is gone once reordering stops.
    pub(super) fn note_request(&mut self, range: Range<Seq>, opened_at: EngineTime) {
        self.recent_requests.rotate_right(1);
        self.recent_requests[0] = (range, opened_at);
        self.reorder_wait_ns = self.reorder_wait_ns * 7 / 8;
    }

    /// Whether both lines are alive, and one may yet bring what lies before `end`.
    pub(super) fn expects_other_line(&self, end: Seq, now: EngineTime) -> bool {
        self.lines.iter().all(|line| line.heard_at.is_some_and(|heard_at| now - heard_at < QUIET_AFTER_NS))
            && self.lines.iter().any(|line| line.reached < end)
    }

    pub(super) fn waits_for_servers(&self) -> bool {
        self.is_served_late || self.is_held_up
    }

    pub(super) fn is_stale(&self, now: EngineTime) -> bool {
        self.waits_for_servers() || now - self.silent_since >= STALE_AFTER_NS
    }

    /// Returns `true` once for each silence.
    pub(super) fn goes_stale(&mut self, now: EngineTime) -> bool {
        self.is_stale(now) && std::mem::replace(&mut self.liveness, Liveness::Stale) == Liveness::Live
    }

    /// Returns `true` once, when the position has reached what was first heard after a silence.
    pub(super) fn recovers(&mut self, next: Seq) -> bool {
        let has_recovered = matches!(self.liveness, Liveness::Recovering(heard) if next >= heard);
        if has_recovered {
            self.liveness = Liveness::Live;
        }
        has_recovered
    }

    pub(super) fn is_recovering(&self) -> bool {
        matches!(self.liveness, Liveness::Recovering(_))
    }
}
