//! Gets a member's progress stored: sent again until it is acknowledged, and before any slot is released.

use tickcast_wire::internal::control::{Request, SLOTS};
use tickcast_wire::{Channel, Seq};

use super::share::{Progress, slots};
use super::stream::UNKNOWN;
use super::{Core, MILLISECOND};

/// How often a commit is due while there is progress. A crash repeats about this much.
const COMMIT_EVERY_NS: u64 = 200 * MILLISECOND;
/// Commits wait for acknowledgements past this many, as when the server's disk has stalled.
const MAX_IN_FLIGHT: usize = 128;

/// How the latest commit stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitState {
    /// It would survive power loss.
    Stored,
    /// It is on its way, or waits for a connection. The last attempt may have been refused, for this reason.
    Pending(Option<String>),
    /// The member no longer holds its slots.
    Replaced,
}

pub(super) struct Commits {
    wanted: Option<Progress>,
    wanted_ns: u64,
    /// Progress of earlier epochs is of another session.
    pub(super) floor_epoch: u64,
    sent: Vec<[Seq; SLOTS]>,
    stored: Vec<[Seq; SLOTS]>,
    in_flight: Vec<(u64, usize, [Seq; SLOTS])>,
    pub(super) unsent: bool,
    retry_ns: u64,
    refusal: Option<String>,
}

impl Commits {
    pub(super) fn new(channels: usize) -> Self {
        let none = vec![[UNKNOWN; SLOTS]; channels];
        let (sent, stored, in_flight) = (none.clone(), none, Vec::new());
        Self {
            wanted: None,
            wanted_ns: 0,
            floor_epoch: 0,
            sent,
            stored,
            in_flight,
            unsent: false,
            retry_ns: 0,
            refusal: None,
        }
    }

    /// Makes any progress due now.
    pub(super) fn hurry(&mut self) {
        self.wanted_ns = 0;
    }

    pub(super) fn stored(&self, channel: Channel, slot: usize) -> Seq {
        self.stored[channel.index()][slot]
    }

    pub(super) fn forget_sent(&mut self) {
        self.in_flight.clear();
        self.sent.clone_from(&self.stored);
        self.unsent = true;
    }

    pub(super) fn refused(&mut self, id: u64, why: String) {
        if self.in_flight.iter().any(|(sent, ..)| *sent == id) {
            self.forget_sent();
            self.retry_ns = self.wanted_ns.max(self.retry_ns) + COMMIT_EVERY_NS;
            if self.refusal.as_ref() != Some(&why) {
                tracing::warn!("a commit was refused, and will be tried again: {why}");
            }
            self.refusal = Some(why);
        }
    }
}

impl Core {
    /// Whether slots wait to be handed over, the stream has ended, or progress has gone uncommitted for a while.
    #[inline]
    pub(super) fn commit_is_due(&self) -> bool {
        let (Some(member), Some(share)) = (&self.member, &self.ready.share) else { return false };
        let Some(wanted) = &member.commits.wanted else { return true };
        wanted.epoch.number != share.progress.epoch.number
            || (self.now_ns - member.commits.wanted_ns >= COMMIT_EVERY_NS || self.is_at_end())
                && wanted.positions != share.progress.positions
    }

    /// Commits this progress, or with `None` everything that has been taken.
    pub(super) fn commit(&mut self, progress: Option<Progress>) {
        let (Some(member), Some(share)) = (&mut self.member, &self.ready.share) else { return };
        let progress = progress.unwrap_or_else(|| share.progress.clone());
        if progress.epoch.number >= member.commits.floor_epoch {
            (member.commits.wanted, member.commits.wanted_ns, member.commits.unsent) =
                (Some(progress), self.now_ns, true);
            self.chores_due_ns = 0;
        }
    }

    /// Stores where those of these slots start that have no offset, before anything of them is processed. If the member
    /// then dies, the next owner does not start later by its own options.
    pub(super) fn store_start(&mut self, channel: Channel, of_slots: u64, first: Seq) {
        let Some(member) = &mut self.member else { return };
        let (Some(generation), Some(known)) = (member.generation, &mut member.offsets[channel.index()]) else { return };
        let mut offsets = [UNKNOWN; SLOTS];
        for slot in slots(of_slots & member.holding) {
            if known[slot] == UNKNOWN {
                (offsets[slot], known[slot]) = (first, first);
            }
        }
        if offsets != [UNKNOWN; SLOTS] {
            let commit = |id| Request::Commit { id, generation, channel, offsets: offsets.into() };
            let id = self.links.send(member.link, self.now_ns, commit);
            member.commits.in_flight.push((id, channel.index(), offsets));
        }
    }

    pub(super) fn send_commits(&mut self) {
        let (Some(member), Some(share)) = (&mut self.member, &self.ready.share) else { return };
        let commits = &mut member.commits;
        let (Some(generation), Some(wanted)) = (member.generation, &commits.wanted) else { return };
        if commits.in_flight.len() >= MAX_IN_FLIGHT || self.now_ns < commits.retry_ns {
            return;
        }
        let releasing = member.to_release.take_if(|(_, epoch)| wanted.epoch.number >= *epoch);
        if !std::mem::take(&mut commits.unsent) && releasing.is_none() {
            return;
        }
        for channel in Channel::all(self.streams.len()).filter(|channel| self.streams[channel.index()].is_some()) {
            let (all, sent, mut offsets) =
                (wanted.offsets(channel.index()), &mut commits.sent[channel.index()], [UNKNOWN; SLOTS]);
            for slot in slots(member.holding) {
                if all[slot] > sent[slot] {
                    (offsets[slot], sent[slot]) = (all[slot], all[slot]);
                }
            }
            if offsets != [UNKNOWN; SLOTS] {
                let id = self.links.send(member.link, self.now_ns, |id| Request::Commit {
                    id,
                    generation,
                    channel,
                    offsets: offsets.into(),
                });
                commits.in_flight.push((id, channel.index(), offsets));
            }
        }
        if let Some((generation, _)) = releasing {
            (member.released, member.holding, member.act_at_ns) = (generation, share.progress.epoch.owned, 0);
        }
    }

    pub(super) fn committed(&mut self, id: u64) {
        let is_at_end = self.is_at_end();
        let Some(member) = &mut self.member else { return };
        let commits = &mut member.commits;
        for (_, channel, offsets) in commits.in_flight.extract_if(.., |(sent, ..)| *sent == id) {
            commits.stored[channel].iter_mut().zip(offsets).for_each(|(stored, offset)| *stored = offset.max(*stored));
            commits.refusal = None;
        }
        if is_at_end {
            // The answer to a renewal says whether the whole group has finished.
            (member.act_at_ns, self.chores_due_ns) = (0, 0);
        }
    }

    pub(super) fn commit_state(&self) -> CommitState {
        let Some((member, wanted)) =
            self.member.as_ref().and_then(|member| Some((member, member.commits.wanted.as_ref()?)))
        else {
            return CommitState::Stored;
        };
        let followed = self.streams.iter().flatten().map(|stream| stream.channel.index());
        let unstored = followed.fold(0, |mask, channel| {
            let offsets = wanted.offsets(channel);
            slots(u64::MAX)
                .fold(mask, |mask, slot| mask | u64::from(offsets[slot] > member.commits.stored[channel][slot]) << slot)
        });
        let taken = unstored & (wanted.epoch.answerable | member.holding);
        match member.generation {
            _ if taken == 0 && member.commits.in_flight.is_empty() => CommitState::Stored,
            Some(_) if taken & member.holding == 0 && member.commits.in_flight.is_empty() => CommitState::Replaced,
            _ => CommitState::Pending(member.commits.refusal.clone()),
        }
    }
}
