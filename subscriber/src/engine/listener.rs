//! What the live frames of one channel say about the network: silence, each line's health, reordering and rivals.

use std::ops::Range;

use tickcast_wire::internal::FrameHeader;
use tickcast_wire::{Seq, Timestamp};

use super::{MILLISECOND, SECOND};
use crate::LineStats;

/// Heartbeats come at least four times as often.
pub(super) const STALE_AFTER_NS: u64 = SECOND;
/// A heartbeat is overdue: gap-fill's word on the position is now better than the live feed's.
const QUIET_AFTER_NS: u64 = 350 * MILLISECOND;
const LONGEST_REORDER_WAIT_NS: u64 = 10 * MILLISECOND;

#[derive(Clone, Copy, Default)]
struct Line {
    /// The end of the furthest frame.
    reached: u64,
    heard_ns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Live,
    Stale,
    /// Heard again, at this number.
    Recovering(Seq),
}

pub(super) struct Listener {
    lines: [Line; 2],
    health: Health,
    /// When silence began to count: the last live frame, or else the first contact.
    pub(super) silent_since_ns: u64,
    /// The end of the frame that was heard last.
    pub(super) last_end: Option<Seq>,
    pub(super) newest_send_time: Timestamp,
    /// When frames from below the position, yet newly made, were first and last heard.
    rival_ns: Option<Range<u64>>,
    /// How long a new gap waits for late frames. It is 0 until the network is seen to reorder.
    pub(super) reorder_wait_ns: u64,
    /// Gaps that were lately asked for, and when they opened: an original that turns up was only late.
    recent_requests: [(Range<Seq>, u64); 8],
}

impl Listener {
    pub(super) fn new(now_ns: u64) -> Self {
        Self {
            lines: Default::default(),
            health: Health::Live,
            silent_since_ns: now_ns,
            last_end: None,
            newest_send_time: Timestamp(0),
            rival_ns: None,
            reorder_wait_ns: 0,
            recent_requests: [const { (Seq(0)..Seq(0), 0) }; 8],
        }
    }

    /// Notes a frame from any source. Returns whether none seen so far was made after it.
    #[inline]
    pub(super) fn is_newest(&mut self, frame: &FrameHeader) -> bool {
        self.newest_send_time = self.newest_send_time.max(frame.send_time());
        self.newest_send_time == frame.send_time()
    }

    /// Whether a live frame is below the position though newer than all before it, which the true publisher's never is.
    #[inline]
    pub(super) fn is_rival(&self, frame: &FrameHeader, next: Seq) -> bool {
        frame.end() < next && self.is_new(frame)
    }

    /// Notes a rival's frame. Returns `true` once, when they have kept coming for a second.
    pub(super) fn hear_rival(&mut self, now_ns: u64) -> bool {
        let heard = self.rival_ns.take().filter(|heard| now_ns - heard.end < SECOND).unwrap_or(now_ns..now_ns);
        self.rival_ns = Some(heard.start..now_ns);
        heard.end - heard.start < SECOND && now_ns - heard.start >= SECOND
    }

    /// Notes a live frame. Returns whether its line had already gone past it.
    #[inline]
    pub(super) fn hear(&mut self, line: usize, frame: &FrameHeader, now_ns: u64, stats: &mut LineStats) -> bool {
        let line = &mut self.lines[line];
        stats.frames += 1;
        let behind = frame.end().0 <= line.reached;
        if frame.first().0 > line.reached && line.heard_ns.is_some() && frame.first().era() == Seq(line.reached).era() {
            stats.losses += frame.first().0 - line.reached;
        }
        *line = Line { reached: line.reached.max(frame.end().0), heard_ns: Some(now_ns) };
        (self.silent_since_ns, self.last_end) = (now_ns, Some(frame.end()));
        if self.health == Health::Stale {
            self.health = Health::Recovering(frame.first());
        }
        behind
    }

    /// Forgets how far a stray frame took the lines.
    pub(super) fn retract(&mut self, end: Seq) {
        self.lines.iter_mut().for_each(|line| line.reached = line.reached.min(end.0));
        if let Health::Recovering(heard) = &mut self.health {
            *heard = end.min(*heard);
        }
    }

    /// Learns from a frame that came after later ones. `opened_ns` is its gap's, if that is still open.
    pub(super) fn hear_late(&mut self, first: Seq, opened_ns: Option<u64>, now_ns: u64) {
        let requested = self.recent_requests.iter().find(|(range, _)| range.contains(&first)).map(|(_, at_ns)| *at_ns);
        if let Some(opened_ns) = opened_ns.or(requested) {
            let enough_ns = 2 * (now_ns - opened_ns) + 20_000;
            self.reorder_wait_ns = self.reorder_wait_ns.max(enough_ns).min(LONGEST_REORDER_WAIT_NS);
        }
    }

    /// Notes the first request for a gap. Each shortens the wait, so that it is gone once reordering stops.
    pub(super) fn requested(&mut self, range: Range<Seq>, opened_ns: u64) {
        self.recent_requests.rotate_right(1);
        self.recent_requests[0] = (range, opened_ns);
        self.reorder_wait_ns = self.reorder_wait_ns * 7 / 8;
    }

    /// Whether both lines are alive, and one may yet bring what lies before `end`.
    pub(super) fn expects_other_line(&self, end: Seq, now_ns: u64) -> bool {
        self.lines.iter().all(|line| line.heard_ns.is_some_and(|heard_ns| now_ns - heard_ns < QUIET_AFTER_NS))
            && self.lines.iter().any(|line| line.reached < end.0)
    }

    /// Whether a frame was made after all that have been seen, and is none of them.
    pub(super) fn is_new(&self, frame: &FrameHeader) -> bool {
        frame.send_time() > self.newest_send_time
    }

    pub(super) fn has_heard_past(&self, seq: Seq) -> bool {
        self.lines.iter().any(|line| line.reached > seq.0)
    }

    pub(super) fn heard_ns(&self, line: usize) -> Option<u64> {
        self.lines[line].heard_ns
    }

    pub(super) fn is_quiet(&self, now_ns: u64) -> bool {
        self.last_end.is_none() || now_ns - self.silent_since_ns >= QUIET_AFTER_NS
    }

    /// Returns `true` once for each silence.
    pub(super) fn goes_stale(&mut self, now_ns: u64) -> bool {
        now_ns - self.silent_since_ns >= STALE_AFTER_NS
            && std::mem::replace(&mut self.health, Health::Stale) == Health::Live
    }

    /// Returns `true` once, when the position has reached what was first heard after a silence.
    pub(super) fn recovers(&mut self, next: Seq) -> bool {
        let recovered = matches!(self.health, Health::Recovering(heard) if next >= heard);
        if recovered {
            self.health = Health::Live;
        }
        recovered
    }

    #[inline]
    pub(super) fn is_recovering(&self) -> bool {
        matches!(self.health, Health::Recovering(_))
    }
}
