//! Notices a publisher that has started below the position, and so gives numbers a second content.
//!
//! A publisher starts an era when it can tell that its directory was restored. It cannot if a whole disk or machine was
//! rolled back, and then only those who were ahead know. They may hear its frames, or a server may say where it started.

use std::ops::Range;

use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Notice, Seq, Timestamp};

use super::start::Phase;
use super::stream::UNKNOWN;
use super::{Core, SECOND};

/// A position that stands still is noted again after this long, so that no old sighting is compared with a drifting clock.
const SIGHTING_LIFE_NS: u64 = 5 * SECOND;

/// Every number below `position` had been published by this moment of the real clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) real_ns: u64,
    pub(super) position: Seq,
}

/// Numbers that have had two contents. A mirror may still have the first, which was sent no later than `old_until`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reuse {
    pub(super) until: Seq,
    pub(super) old_until: Timestamp,
}

/// What one channel knows of the time before the publisher's latest start.
#[derive(Clone, Debug, Default)]
pub(super) struct RestartDetector {
    /// When a server first answered: the moment of the real clock at which it was asked.
    met_ns: Option<u64>,
    has_met_origin: bool,
    /// The last two that were noted when a server answered or was lost. A mirror tells of a new run a little late.
    sightings: [Option<Sighting>; 2],
    /// When a server was first lost since an origin last answered. A subscriber that was stopped notices that late.
    parted: Option<Sighting>,
    /// The numbers below the position that newly made frames have had, and since when.
    remade: Option<(Range<Seq>, u64)>,
}

impl RestartDetector {
    pub(super) fn part(&mut self, sighting: Sighting) {
        self.parted.get_or_insert(sighting);
        self.sight(sighting);
    }

    fn sight(&mut self, sighting: Sighting) {
        if self.sightings[0].is_none_or(|last| {
            last.position != sighting.position || sighting.real_ns - last.real_ns >= SIGHTING_LIFE_NS
        }) {
            self.sightings = [Some(sighting), self.sightings[0]];
        }
    }

    pub(super) fn hear_remade(&mut self, frame: &FrameHeader, now_ns: u64) {
        let (numbers, _) = self.remade.get_or_insert((frame.first()..frame.end(), now_ns));
        *numbers = numbers.start.min(frame.first())..numbers.end.max(frame.end());
    }

    /// Where the remade numbers start, if this frame carries on from them to the position or to their end. A rival's
    /// frames stay behind; these are the feed now.
    #[inline]
    pub(super) fn continued_by(&self, frame: &FrameHeader, position: Seq) -> Option<Seq> {
        let (numbers, _) = self.remade.as_ref()?;
        let reaches = frame.end() >= position || frame.kind() == FrameKind::End;
        (frame.first() == numbers.end && reaches).then_some(numbers.start)
    }

    /// Takes a server's word that the run started at `run_first`, no earlier than `began_ns`. Returns whether that run
    /// uses numbers again.
    fn is_reused_by(&self, run_first: Seq, began_ns: Option<u64>, is_origin: bool) -> bool {
        let mut sightings = self.sightings.iter().chain([&self.parted]).flatten();
        // A mirror may yet be telling of the run before.
        let is_remade = is_origin && self.remade.as_ref().is_some_and(|(numbers, _)| numbers.end > run_first);
        sightings.any(|sighting| Some(sighting.real_ns) < began_ns && sighting.position > run_first)
            || is_remade && self.met_ns.is_some() && self.met_ns < began_ns
    }
}

/// The earliest moment of the real clock at which the run can have begun, though the two clocks run a little apart.
fn earliest_start_ns(status: &FeedStatus, asked_real_ns: u64) -> Option<u64> {
    asked_real_ns.checked_sub(status.run_age_ns?.saturating_add(status.run_age_ns? / 512))
}

impl Core {
    /// Goes back on each channel that was ahead of the run's start. The status was asked for at `asked_real_ns`.
    pub(super) fn check_restart(&mut self, status: &FeedStatus, asked_real_ns: u64) {
        let began_ns = earliest_start_ns(status, asked_real_ns);
        for (channel, served) in Channel::all(self.streams.len()).zip(&status.channels) {
            let Some(stream) = &mut self.streams[channel.index()] else { continue };
            let first = if let Phase::Running { first } | Phase::From(first) = stream.phase { first } else { UNKNOWN };
            let position = if stream.is_running() { stream.next } else { first };
            let restarts = &mut stream.restarts;
            // A mirror's stored position has no sighting. An origin in an earlier era may be a deposed leader.
            let is_beyond = self.settings.relays
                && status.origin
                && !restarts.has_met_origin
                && first > served.available.end
                && first.era() == served.available.end.era();
            let is_reused = is_beyond || restarts.is_reused_by(served.run_first, began_ns, status.origin);
            restarts.met_ns.get_or_insert(asked_real_ns);
            restarts.sight(Sighting { real_ns: self.real_ns, position });
            if status.origin {
                (restarts.has_met_origin, restarts.parted, restarts.remade) = (true, None, None);
            }
            if is_reused && served.run_first.max(Seq::FIRST) < position {
                self.follow_rollback(channel, served.run_first.max(Seq::FIRST));
            }
        }
    }

    /// With no origin to ask, remade numbers are the feed once nothing else has been heard for a second.
    pub(super) fn check_remade(&mut self) {
        for channel in Channel::all(self.streams.len()) {
            let Some(stream) = &mut self.streams[channel.index()] else { continue };
            let old = stream.restarts.remade.take_if(|(_, since_ns)| self.now_ns - *since_ns >= SECOND);
            if let Some((numbers, _)) = old.filter(|(_, since_ns)| stream.listener.silent_since_ns <= *since_ns) {
                self.follow_rollback(channel, numbers.start);
            }
        }
    }

    /// Reports a break, and follows the channel from `next`.
    #[cold]
    pub(super) fn follow_rollback(&mut self, channel: Channel, next: Seq) {
        let Some(stream) = &self.streams[channel.index()] else { return };
        let position = if let Phase::From(first) = stream.phase { first } else { stream.next };
        let reuse = Reuse { until: stream.horizon.max(position), old_until: stream.listener.newest_send_time };
        self.ready.push_notice(Notice::Break { channel, after: position.previous(), next });
        self.open_stream(channel, Phase::From(next)).reuse = Some(reuse);
        self.left_at[channel.index()] = next;
        self.start_afresh();
        self.chores_due_ns = 0;
    }

    /// A connection to a server that had the feed has closed.
    pub(super) fn part_from_server(&mut self) {
        for stream in self.streams.iter_mut().flatten().filter(|stream| stream.is_running()) {
            stream.restarts.part(Sighting { real_ns: self.real_ns, position: stream.next });
        }
    }
}
