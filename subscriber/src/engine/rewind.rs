//! Takes a member's channel back to where a slot that it has gained was left: in the stream, or in its group's snapshot.
//! Floors keep its other slots from repeating.

use tickcast_wire::{Channel, Seq};

use super::Core;
use super::share::slots;
use super::start::Phase;
use super::stream::UNKNOWN;
use crate::{Error, Order, Start};

impl Core {
    /// Sees to it that everything from `floor` on is still to come.
    pub(super) fn rewind(&mut self, channel: Channel, floor: Seq) {
        let (Some(member), Some(share), Some(stream)) =
            (&self.member, &self.ready.share, &self.streams[channel.index()])
        else {
            return;
        };
        let snapshot_at = member.snapshot_at[channel.index()];
        let reached = match (share.progress.positions[channel.index()], &stream.phase) {
            // The application has yet to take the start.
            (UNKNOWN, Phase::Running { first }) => *first,
            (position, Phase::Running { .. }) => position,
            (position, Phase::Asking { until, .. }) if *until < Seq::MAX => position,
            (_, Phase::Undecided { start: Start::Snapshot, .. }) if floor == Seq::FIRST => {
                return self.resume_snapshot(channel, floor, snapshot_at.max(floor));
            }
            _ if floor < snapshot_at => return self.resume_snapshot(channel, floor, snapshot_at),
            _ => return self.start_at_offset(channel, floor),
        };
        // What went ahead of its turn was passed over, if the slot was another's then.
        if floor >= reached && self.settings.order == Order::Channel {
            return;
        }
        match floor.min(reached) {
            position if position < snapshot_at => self.resume_snapshot(channel, position, snapshot_at),
            position if stream.is_running() => self.go_back(channel, position),
            _ => {}
        }
    }

    fn start_at_offset(&mut self, channel: Channel, floor: Seq) {
        // What lies before the start of a later era did not expire: it is a break.
        let has_expired = |start: Seq| floor < start && start != Seq::first_of_era(start.era());
        match self.served(channel).filter(|served| has_expired(served.available.start)).zip(self.member.as_ref()) {
            Some((served, member)) => {
                let name = &member.group.name;
                let wanted = format!("offset {floor} of the group {name} (reset it with `tickcast groups reset`)");
                self.fail(Error::Unavailable { wanted, channel, available: served.available });
            }
            None => self.run_from(channel, floor, true),
        }
    }

    /// Asks for the last values from `position` up to `until`, where the stream follows.
    fn resume_snapshot(&mut self, channel: Channel, position: Seq, until: Seq) {
        self.forget_queued(channel, position);
        // A frame does not say which request it answers, so no earlier answer may still come.
        for link in 0..self.links.all.len() {
            if self.links.all[link].repairs() && self.links.all[link].owes_answers() {
                self.close_link(link);
            }
        }
        self.links.hurry();
        if let Some(stream) = &mut self.streams[channel.index()] {
            stream.phase = Phase::Asking { start: Start::Snapshot, request: None, after: position.previous(), until };
            stream.progress_ns = self.now_ns;
        }
    }

    /// Whether only a server can say where a slot with no offset starts.
    pub(super) fn starts_by_time(&self, channel: Channel) -> bool {
        match self.streams[channel.index()].as_ref().map(|stream| &stream.phase) {
            Some(Phase::Undecided { start, .. } | Phase::Asking { start, .. }) => matches!(start, Start::Time(_)),
            Some(Phase::Running { .. }) => matches!(self.settings.start, Start::Time(_)),
            Some(Phase::From(_)) | None => false,
        }
    }

    /// Stops a channel until the place of the start's time is known.
    pub(super) fn locate_again(&mut self, channel: Channel) {
        if let Some(stream) = self.streams[channel.index()].as_mut().filter(|stream| stream.is_running()) {
            let start = self.settings.start.clone();
            stream.phase = Phase::Asking { start, request: None, after: UNKNOWN, until: Seq::MAX };
            stream.progress_ns = self.now_ns;
            self.forget_queued(channel, UNKNOWN);
        }
    }

    /// The least of the floors that the member's slots have.
    pub(super) fn lowest_floor(&self, channel: Channel) -> Option<Seq> {
        let epoch = &self.ready.share.as_ref()?.progress.epoch;
        slots(epoch.owned).map(|slot| epoch.floors[channel.index()][slot]).filter(|&floor| floor != UNKNOWN).min()
    }

    fn go_back(&mut self, channel: Channel, position: Seq) {
        self.forget_queued(channel, position);
        if let Some(stream) = &mut self.streams[channel.index()] {
            stream.replay_until = stream.replay_until.max((position < stream.next).then_some(stream.next));
            stream.move_to(position, self.now_ns);
        }
    }

    fn forget_queued(&mut self, channel: Channel, position: Seq) {
        self.ready.discard(channel);
        self.ready.share.iter_mut().for_each(|share| share.progress.move_to(channel, position));
        self.streams[channel.index()].iter_mut().for_each(|stream| stream.held.forget_early());
    }

    /// How far back in the stream the next owner of the member's slots would have to go.
    pub(super) fn lowest_held_offset(&self, channel: Channel) -> Option<Seq> {
        let member = self.member.as_ref()?;
        let assigned = member.offsets[channel.index()].as_ref()?;
        let offsets = slots(member.holding).map(|slot| assigned[slot].max(member.commits.stored(channel, slot)));
        let lowest = offsets.filter(|&offset| offset != UNKNOWN).min()?;
        Some(lowest.max(member.snapshot_at[channel.index()]))
    }

    /// Where a slot starts whose owners never committed. The offsets of other slots say nothing of it.
    pub(super) fn unstored_floor(&self, channel: Channel) -> Seq {
        if self.starts_by_time(channel) {
            return UNKNOWN;
        }
        let stored = self.member.as_ref().and_then(|member| member.offsets[channel.index()].as_ref());
        let first = match self.streams[channel.index()].as_ref().map(|stream| &stream.phase) {
            Some(Phase::Running { first }) => *first,
            // With no offset at all, the channel starts as any subscriber's does.
            _ => match stored.and_then(|offsets| offsets.iter().filter(|&&offset| offset != UNKNOWN).min()) {
                Some(least) => *least,
                None => return UNKNOWN,
            },
        };
        let earliest = self.served(channel).map_or(first, |served| served.available.start);
        first.min(match &self.settings.start {
            Start::Earliest => earliest,
            Start::Seq(seq) => *seq,
            Start::Offsets(_, offsets) => offsets.iter().find(|(of, _)| *of == channel).map_or(earliest, |it| it.1),
            _ => first,
        })
    }
}
