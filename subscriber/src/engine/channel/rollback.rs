//! Notices a publisher that has started below the position, and so gives sequence numbers a second content.
//!
//! A publisher starts an era when it can tell that its directory was restored. It cannot if a whole disk or machine was
//! rolled back, and then only those who were ahead know. They may hear its frames, or a server may say where it started.

use std::ops::Range;

use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::internal::{Frame, FrameKind};
use tickcast_wire::{Channel, Seq};

use crate::engine::time::{EngineTime, MonotonicTime, SECOND, Time};

/// A position that stands still is noted again after this long, so that no old one is compared with a drifting clock.
const OBSERVATION_LIFE_NS: u64 = 5 * SECOND;

/// Every message below `position` had been published by this time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub(super) at: MonotonicTime,
    pub(super) position: Seq,
}

/// What one channel knows of the time before the publisher's latest start.
#[derive(Clone, Debug, Default)]
pub(super) struct RollbackDetector {
    /// When the first status that was answered had been asked for.
    first_asked_at: Option<MonotonicTime>,
    has_heard_origin: bool,
    /// The last two from when a server answered or was lost. A mirror tells of a new publisher a little late.
    observations: [Option<Observation>; 2],
    /// From when a server was first lost since an origin last answered. A subscriber that was stopped notices that late.
    at_disconnection: Option<Observation>,
    /// The sequence numbers below the position that newly made frames have had, and since when.
    reused: Option<(Range<Seq>, EngineTime)>,
}

impl RollbackDetector {
    pub(super) fn note_disconnection(&mut self, observation: Observation) {
        self.at_disconnection.get_or_insert(observation);
        self.observe(observation);
    }

    fn observe(&mut self, new: Observation) {
        let is_like = |last: Observation| last.position == new.position && new.at - last.at < OBSERVATION_LIFE_NS;
        if !self.observations[0].is_some_and(is_like) {
            self.observations = [Some(new), self.observations[0]];
        }
    }

    pub(super) fn hear_reused(&mut self, frame: &Frame<'_>, now: EngineTime) {
        let (range, _) = self.reused.get_or_insert((frame.start()..frame.end(), now));
        *range = range.start.min(frame.start())..range.end.max(frame.end());
    }

    /// Where the reuse starts, if this frame carries it on to the position or to an end mark. A rival's frames stay
    /// behind; these are the feed now.
    #[inline]
    pub(super) fn continued_by(&self, frame: &Frame<'_>, position: Seq) -> Option<Seq> {
        let (range, _) = self.reused.as_ref()?;
        let catches_up = frame.end() >= position || frame.kind() == FrameKind::End;
        (frame.start() == range.end && catches_up).then_some(range.start)
    }

    /// With no origin to ask, reused sequence numbers are the feed once nothing else has been heard for a second. Returns
    /// where they start.
    pub(super) fn check_timeout(&mut self, silent_since: EngineTime, now: EngineTime) -> Option<Seq> {
        let (range, since) = self.reused.take_if(|(_, since)| now - *since >= SECOND)?;
        (silent_since <= since).then_some(range.start)
    }

    /// Returns where the latest publisher started, if a status shows that this was a rollback from the `present`
    /// position. `log_end` is where the log ended that a mirror continues.
    pub(super) fn check_status(
        &mut self,
        status: &FeedStatus,
        channel: Channel,
        asked_at: MonotonicTime,
        present: Observation,
        log_end: Option<Seq>,
    ) -> Option<Seq> {
        let served = &status.channels[channel.index()];
        // The earliest that it can have started, though the two hosts' clocks run a little apart.
        let started_at = status.run_age_ns.and_then(|ns| asked_at.0.checked_sub(ns.saturating_add(ns / 512))).map(Time);
        let is_ahead = |it: &Observation| Some(it.at) < started_at && it.position > served.run_first;
        let was_ahead = self.observations.iter().chain([&self.at_disconnection]).flatten().any(is_ahead);
        let was_heard = self.reused.as_ref().is_some_and(|(range, _)| range.end > served.run_first)
            && self.first_asked_at.is_some_and(|first| Some(first) < started_at);
        // Nothing is known of when a log got to its end. An origin in an earlier era may be a deposed leader.
        let log_is_ahead = !self.has_heard_origin
            && log_end.is_some_and(|end| end > served.available.end && end.era() == served.available.end.era());
        // A mirror may still be telling of the publisher before.
        let is_rollback = was_ahead || status.origin && (was_heard || log_is_ahead);
        self.first_asked_at.get_or_insert(asked_at);
        self.observe(present);
        if status.origin {
            self.has_heard_origin = true;
            self.at_disconnection = None;
            self.reused = None;
        }
        Some(served.run_first.max(Seq::FIRST)).filter(|&first| is_rollback && first < present.position)
    }
}
