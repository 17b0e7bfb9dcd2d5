//! Turns one channel's notices, and the times of the events around them, into the spans that may lack events.
//!
//! A lost message may have been a cancel, of any earlier trade. To mark all the past for that would leave the mark
//! meaning nothing, so lost cancels are taken to reach back about as far as those that came.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use tickcast_wire::{Notice, Seq, SourceName, Via};

use crate::Edge;
use crate::clock::{Clock, Step};
use crate::missing_spans::MissingSpans;
use crate::shape::{NEVER, TIME_LIMIT_NS};

/// More sources than this are not told apart.
const MAX_STALE_SOURCES: usize = 1024;
/// Nor are more losses than this, in what their cancels may reach.
const MAX_STARTS: usize = 1024;
/// The event that ended a loss was itself late, if so few after it moved the clock further than so many after those.
const FEW_EVENTS: u32 = 4;
const MANY_EVENTS: u32 = 16;

#[derive(Clone, Debug)]
pub(crate) struct Losses {
    pub(crate) missing: MissingSpans,
    open: Option<OpenLoss>,
    /// The oldest first.
    unproven: VecDeque<LossEnd>,
    /// The times at which losses began. The edges of the analysis are not among them.
    starts: MissingSpans,
    /// So far before each of those is missing too. It is 0 or a power of two, so that it seldom grows.
    cancel_reach_ns: u64,
    /// Each with the watermark when it went silent. It may yet give, or turn out to lack, any later event.
    stale_sources: BTreeMap<SourceName, u64>,
    /// The only loss is what came before the first message, and there may have been nothing.
    joining: bool,
    /// The last event was an end mark.
    pub(crate) ended: bool,
    pub(crate) changes: Changes,
}

/// A loss whose end in time is not yet known.
#[derive(Clone, Copy, Debug)]
struct OpenLoss {
    from: u64,
    /// A source's gap lasts at least until this time, whatever other sources give meanwhile.
    until: u64,
    /// The time of the event before it.
    after: u64,
    has_event: bool,
}

/// Where a loss was taken to end, until enough events have come to bear that out.
#[derive(Clone, Copy, Debug)]
struct LossEnd {
    time: u64,
    events_since: u32,
    /// The newest time after the first few of those.
    soon_after: u64,
}

/// Where the missing spans have changed since this was last taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    pub(crate) any: Option<Range<u64>>,
    pub(crate) added: Option<Range<u64>>,
}

/// Makes `hull` cover `span` too.
pub(crate) fn cover(hull: &mut Option<Range<u64>>, span: Range<u64>) {
    *hull = Some(hull.take().map_or(span.clone(), |old| old.start.min(span.start)..old.end.max(span.end)));
}

impl Losses {
    pub(crate) fn new(start: Edge, max_spans: usize) -> Self {
        let mut losses = Self::known(MissingSpans::new(max_spans));
        match start {
            Edge::Whole => {}
            Edge::At(time) => losses.missing.before = time.0.min(TIME_LIMIT_NS),
            Edge::Cut => {
                losses.open = Some(OpenLoss { from: 0, until: 0, after: 0, has_event: false });
                losses.missing.from = 0;
                losses.joining = true;
            }
        }
        losses
    }

    /// For a stream whose losses were all found beforehand.
    pub(crate) fn known(missing: MissingSpans) -> Self {
        let (open, unproven, cancel_reach_ns, stale_sources, joining, ended, changes) = Default::default();
        let starts = MissingSpans::new(MAX_STARTS);
        Self { missing, open, unproven, starts, cancel_reach_ns, stale_sources, joining, ended, changes }
    }

    /// Whether an event would change nothing here.
    #[inline(always)]
    pub(crate) fn is_settled(&self) -> bool {
        self.open.is_none() && !self.ended && self.unproven.is_empty()
    }

    /// A message has come, or will, and the channel is or is not read from its first.
    pub(crate) fn join(&mut self, at_first: bool) {
        if std::mem::take(&mut self.joining) && at_first {
            self.open = None;
            self.update_from();
        }
    }

    pub(crate) fn take_notice(&mut self, notice: &Notice, clock: &Clock) {
        match *notice {
            Notice::Lost { .. } | Notice::Break { .. } => {
                let from = self.lose(clock, NEVER, 0);
                self.may_hide_cancels(from);
            }
            // A gap in a snapshot is from before the start, like the rest of it.
            Notice::SourceGap { time, gap, via, .. } if via != Via::Snapshot => {
                let since = (time.0 > 0).then_some(time.0.min(TIME_LIMIT_NS - 1));
                if let Some(until) = gap.until().map(|until| until.0.min(TIME_LIMIT_NS - 1)) {
                    let since = since.unwrap_or(until);
                    self.add(since.min(until), since.max(until), clock);
                    let from = self.lose(clock, NEVER, until);
                    self.may_hide_cancels(from);
                    self.may_hide_cancels(since.min(until).saturating_sub(clock.lateness_ns));
                } else {
                    // It lasts until time moves on, since its source may yet finish the event before it.
                    let from = self.lose(clock, since.unwrap_or(NEVER), clock.newest.max(clock.last.min(time.0)) + 1);
                    self.may_hide_cancels(from);
                }
            }
            Notice::SourceStale { seq, source, via, .. } => {
                if seq == Seq::FIRST && via != Via::Snapshot {
                    self.join(true);
                }
                if self.stale_sources.len() < MAX_STALE_SOURCES {
                    self.stale_sources.entry(source).or_insert(clock.watermark);
                }
                self.update_from();
            }
            Notice::SourceLive { seq, source, .. } => {
                if seq == Seq::FIRST {
                    self.join(true);
                }
                self.stale_sources.remove(&source);
                self.update_from();
            }
            Notice::End { .. } => self.ended = true,
            _ => {}
        }
    }

    /// Nothing more will come, and `edge` says what would have.
    pub(crate) fn finish(&mut self, edge: Edge, clock: &Clock) {
        match edge {
            Edge::Cut if !self.ended => _ = self.lose(clock, NEVER, 0),
            Edge::At(last) => self.add_span(last.0.min(TIME_LIMIT_NS) + 1..NEVER),
            Edge::Cut | Edge::Whole => {}
        }
    }

    /// Takes an event that the clock has just observed.
    pub(crate) fn observe(&mut self, time: u64, step: Step, clock: &Clock) {
        self.check_ends(clock);
        let Some(open) = &mut self.open else { return };
        if time.saturating_sub(clock.lateness_ns) < open.from && time < open.from.max(clock.watermark) {
            // The events around the loss are behind the watermark, so the missing ones may be too.
            open.from = open.from.min(time.min(open.after).saturating_sub(clock.lateness_ns));
            let from = open.from;
            self.may_hide_cancels(from);
            self.update_from();
        }
        self.confirm(step.confirmed, clock);
        if let Some(open) = &mut self.open {
            open.has_event = true;
            if !step.is_ahead && time >= clock.newest.max(open.until) {
                self.close(time, clock);
            }
        }
    }

    /// Extends each loss that only seemed to end, since the first event after it had an old time.
    fn check_ends(&mut self, clock: &Clock) {
        for end in &mut self.unproven {
            end.events_since += 1;
            end.soon_after = if end.events_since <= FEW_EVENTS { clock.newest } else { end.soon_after };
        }
        while let Some(&end) = self.unproven.front().filter(|end| end.events_since == FEW_EVENTS + MANY_EVENTS) {
            self.unproven.pop_front();
            if end.soon_after.saturating_sub(end.time) > clock.lateness_ns.max(clock.newest - end.soon_after) {
                self.add_span(end.time..end.soon_after + clock.lateness_ns + 1);
            }
        }
    }

    /// Messages were lost from this time on.
    pub(crate) fn may_hide_cancels(&mut self, from: u64) {
        self.starts.add(from, from + 1);
        self.reach_back(from..from + 1);
    }

    /// A cancel has taken a trade that was so much earlier, and was not known to be voided.
    pub(crate) fn note_cancel(&mut self, delay_ns: u64) {
        if delay_ns > self.cancel_reach_ns {
            self.cancel_reach_ns = delay_ns.next_power_of_two();
            self.starts.clone().iter().for_each(|starts| self.reach_back(starts));
        }
    }

    fn reach_back(&mut self, starts: Range<u64>) {
        // Only what is new, or each of many losses would have the same windows looked at again.
        let span = self.missing.first_outside(starts.start.saturating_sub(self.cancel_reach_ns))..starts.end;
        if self.cancel_reach_ns > 0 && !span.is_empty() {
            self.add_span(span);
        }
    }

    /// The event that was ahead has been borne out.
    pub(crate) fn confirm(&mut self, time: Option<u64>, clock: &Clock) {
        if let Some(time) = time.filter(|&time| self.open.is_some_and(|open| open.has_event && time >= open.until)) {
            self.close(time, clock);
        }
    }

    /// Events are missing here in the sequence. They may go back to the time `since`, and on to `until`. Returns the
    /// earliest time that they are taken to have.
    fn lose(&mut self, clock: &Clock, since: u64, until: u64) -> u64 {
        let behind_ns = if clock.lag_ns() > 0 { clock.lag_ns().saturating_add(clock.lateness_ns) } else { 0 };
        let from = clock.watermark.saturating_sub(behind_ns).min(since.saturating_sub(clock.lateness_ns));
        let new = OpenLoss { from, until, after: clock.last, has_event: false };
        let old = self.open.unwrap_or(new);
        self.open = Some(OpenLoss {
            from: from.min(old.from),
            until: until.max(old.until),
            after: new.after.min(old.after),
            ..new
        });
        // An event that is out of order may have had neighbours.
        for time in clock.ahead.into_iter().chain(clock.last_was_behind().then_some(clock.last)) {
            self.add(time, time, clock);
        }
        self.joining = false;
        self.ended = false;
        self.update_from();
        from
    }

    /// The missing events came before one at `time`, and so were at most the lateness ahead of it.
    fn close(&mut self, time: u64, clock: &Clock) {
        if let Some(OpenLoss { from, .. }) = self.open.take() {
            self.missing.add(from, (time + clock.lateness_ns + 1).max(from + 1));
            self.unproven.push_back(LossEnd { time, events_since: 0, soon_after: time });
            cover(&mut self.changes.any, time..NEVER);
            self.update_from();
        }
    }

    /// Events from around `first` to around `last` are missing.
    fn add(&mut self, first: u64, last: u64, clock: &Clock) {
        self.add_span(first.saturating_sub(clock.lateness_ns)..last + clock.lateness_ns + 1);
    }

    fn add_span(&mut self, span: Range<u64>) {
        self.missing.add(span.start, span.end);
        cover(&mut self.changes.any, span.clone());
        cover(&mut self.changes.added, span);
    }

    fn update_from(&mut self) {
        let from = self.stale_sources.values().copied().chain(self.open.map(|open| open.from)).min().unwrap_or(NEVER);
        let old = std::mem::replace(&mut self.missing.from, from);
        if from != old {
            cover(&mut self.changes.any, from.min(old)..from.max(old));
        }
        if from < old {
            cover(&mut self.changes.added, from..old);
        }
    }
}
