//! What a mirror needs of the core beside its events: whole frames, and all that a server must say of each channel.

use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::{Channel, Seq};

use super::Engine;
use super::start::Phase;

/// How one channel stands, once all that is queued has been taken.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// Where it started.
    pub first: Seq,
    /// More is known to exist than has been delivered.
    pub is_behind: bool,
    /// Whether the stream has ended here, if anything has been heard of that.
    pub ended: Option<bool>,
    /// It changes whenever the publisher is heard.
    pub pulse: u64,
    /// Where the latest publisher started, and when on the host's monotonic clock, if a server has said. The time wraps.
    pub run: Option<(Seq, u64)>,
}

impl Engine {
    /// The whole frame that [`advance`](Self::advance) moved a mirror to.
    pub fn current_frame<'a>(&'a self, buffer: &'a [u8]) -> Option<Frame<'a>> {
        self.core.ready.current_frame(buffer)
    }

    /// `None` until the channel has started.
    pub fn standing(&self, channel: Channel) -> Option<Standing> {
        let stream = self.core.streams.get(channel.index())?.as_ref()?;
        let Phase::Running { first } = stream.phase else { return None };
        let status = self.core.links.freshest_status();
        let (is_behind, is_heard) = (stream.next < stream.horizon, stream.listener.last_end.is_some());
        let is_said_open = status.is_some_and(|(status, _)| status.origin && !status.channels[channel.index()].ended);
        let is_open = is_behind || !stream.has_ended() && (is_heard || is_said_open);
        let run = self.core.links.run(channel);
        let ended = (stream.is_at_end() || is_open).then_some(!is_open);
        Some(Standing {
            first,
            is_behind,
            ended,
            pulse: if is_heard { stream.listener.silent_since_ns } else { 0 },
            run,
        })
    }

    /// What has been heard from each server that has the feed, with its index.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = (usize, &FeedStatus)> {
        self.core.links.all.iter().filter_map(|link| Some((link.server, &link.status.as_ref()?.0)))
    }

    pub(crate) fn all_have_spoken(&self) -> bool {
        self.core.links.all_have_spoken()
    }

    /// How many numbers it lacks, if no origin answers and the publisher has been silent for this long.
    pub(crate) fn missing_if_orphaned(&self, silence_ns: u64) -> Option<u64> {
        let streams = || self.core.streams.iter().flatten();
        let is_silent = streams().all(|stream| self.core.now_ns - stream.listener.silent_since_ns >= silence_ns);
        let gaps = streams().flat_map(|stream| &stream.gaps.list).map(|gap| gap.range.end - gap.range.start);
        (is_silent && self.core.links.origins() == 0).then(|| gaps.fold(0, u64::saturating_add))
    }

    /// Queues all that is held, with a notice for each gap.
    pub(crate) fn abandon_gaps(&mut self) {
        self.core.streams.iter_mut().flatten().for_each(|stream| stream.abandon(&mut self.core.ready));
    }
}
