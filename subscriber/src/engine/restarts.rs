//! Notices a publisher that has started below the position, and so gives numbers a second content.
//!
//! A publisher starts an era when it can tell that its directory was restored. It cannot if a whole disk or machine was
//! rolled back, and then only those who were ahead know.

use tickcast_wire::control::{ChannelStatus, FeedStatus};
use tickcast_wire::{Notice, Seq};

use super::Core;
use super::start::Phase;
use super::stream::UNKNOWN;

/// Every number below `position` had been published by this moment of the real clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) real_ns: u64,
    pub(super) position: Seq,
}

/// What one channel knows of the time before the origin's latest start.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RestartDetector {
    /// When an origin first answered: the moment of the real clock at which it was asked.
    met_ns: Option<u64>,
    /// When an origin last gave its status.
    confirmed: Option<Sighting>,
    /// When the origin was first lost since then. A subscriber that was stopped notices that late, so both are kept.
    parted: Option<Sighting>,
    /// The highest number below the position that a newly made frame has had since then.
    remade: Option<Seq>,
}

impl RestartDetector {
    pub(super) fn part(&mut self, sighting: Sighting) {
        self.parted.get_or_insert(sighting);
    }

    pub(super) fn hear_remade(&mut self, first: Seq) {
        self.remade = self.remade.max(Some(first));
    }

    /// Takes an origin's word that its run started at `run_first`, `age_ns` before it answered what was asked at
    /// `asked_ns`. Returns whether that run uses numbers again.
    fn confirm(&mut self, run_first: Seq, age_ns: Option<u64>, asked_ns: u64, now: Sighting) -> bool {
        // The earliest that it can have been, though the two clocks run a little apart.
        let began_ns = age_ns.and_then(|age_ns| asked_ns.checked_sub(age_ns.saturating_add(age_ns / 512)));
        let mut sightings = self.confirmed.replace(now).into_iter().chain(self.parted.take());
        let was_ahead = sightings.any(|sighting| Some(sighting.real_ns) < began_ns && sighting.position > run_first);
        let has_restarted = Some(*self.met_ns.get_or_insert(asked_ns)) < began_ns;
        self.remade.take() >= Some(run_first) && has_restarted || was_ahead
    }

    /// Whether a position that no origin has confirmed, such as a mirror's stored one, is beyond the origin's end. An
    /// origin in an earlier era may be a deposed leader.
    fn is_beyond(&self, origin: &ChannelStatus, first: Seq) -> bool {
        self.confirmed.is_none() && first > origin.available.end && first.era() == origin.available.end.era()
    }
}

impl Core {
    /// Follows each channel from the origin's start, after a break, if it was ahead of that. The status was asked for at
    /// `asked_real_ns`.
    pub(super) fn check_restart(&mut self, status: &FeedStatus, asked_real_ns: u64) {
        for (index, origin) in status.channels.iter().enumerate() {
            let Some(stream) = &mut self.streams[index] else { continue };
            let first = if let Phase::Running { first } | Phase::From(first) = stream.phase { first } else { UNKNOWN };
            let (channel, position) = (stream.channel, if stream.is_running() { stream.next } else { first });
            let is_beyond = self.settings.relays && stream.restarts.is_beyond(origin, first);
            let now = Sighting { real_ns: self.real_ns, position };
            let is_reused = stream.restarts.confirm(origin.run_first, status.run_age_ns, asked_real_ns, now);
            let next = origin.run_first.max(Seq::FIRST);
            if (is_beyond || is_reused) && next < position {
                let reused_until = stream.horizon;
                self.ready.push_notice(Notice::Break { channel, after: position.previous(), next });
                self.open_stream(channel, Phase::From(next)).reused_until = reused_until;
                self.left_at[index] = next;
                self.start_afresh();
            }
        }
    }

    /// A connection to an origin has closed.
    pub(super) fn part_from_origin(&mut self) {
        for stream in self.streams.iter_mut().flatten().filter(|stream| stream.is_running()) {
            stream.restarts.part(Sighting { real_ns: self.real_ns, position: stream.next });
        }
    }
}
