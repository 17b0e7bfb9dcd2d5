//! Gets a member's offsets stored: each is sent again until it is acknowledged.

use tickcast_wire::internal::control::{Request, SLOTS};
use tickcast_wire::{Channel, Seq};

use crate::engine::context::Context;
use crate::engine::sets::{ChannelSet, Slot, SlotSet};
use crate::engine::share::{NO_OFFSET, Progress};
use crate::engine::time::{EngineTime, MILLISECOND};

/// How often a commit is due while there is progress. A crash repeats about this much.
const COMMIT_EVERY_NS: u64 = 200 * MILLISECOND;
/// Commits wait for acknowledgements past this many, as when the server's disk has stalled.
const MAX_IN_FLIGHT: usize = 128;

/// The state of the latest commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitState {
    /// It would survive power loss.
    Stored,
    /// It is on its way, or waits for a connection. The last attempt may have been refused, for this reason.
    Pending(Option<String>),
    /// The member no longer holds its slots.
    Replaced,
}

/// What entitles a member to commit.
#[derive(Clone, Copy)]
pub(super) struct Assignment {
    pub(super) connection: usize,
    pub(super) generation: u64,
    /// The slots that the server counts as this member's: those it owns, and those it has not released.
    pub(super) held: SlotSet,
}

#[derive(Default)]
pub(super) struct Commits {
    /// The latest progress that the application has committed, and when.
    pub(super) wanted: Option<Progress>,
    pub(super) wanted_at: EngineTime,
    /// Progress of earlier epochs is of another session.
    pub(super) first_epoch: u64,
    sent: Vec<[Seq; SLOTS]>,
    pub(super) stored: Vec<[Seq; SLOTS]>,
    in_flight: Vec<(u64, Channel, [Seq; SLOTS])>,
    pub(super) has_unsent: bool,
    retry_at: EngineTime,
    refusal: Option<String>,
}

impl Commits {
    pub(super) fn new(channels: usize, first_epoch: u64) -> Self {
        let none = vec![[NO_OFFSET; SLOTS]; channels];
        Self { first_epoch, sent: none.clone(), stored: none, ..Self::default() }
    }

    /// Whether the slots have changed, or there is progress that is final or has gone uncommitted for a while.
    #[inline]
    pub(super) fn is_due(&self, progress: &Progress, is_final: impl FnOnce() -> bool, now: EngineTime) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| {
            wanted.epoch.number != progress.epoch.number
                || (now - self.wanted_at >= COMMIT_EVERY_NS || is_final()) && wanted.positions != progress.positions
        })
    }

    /// Sends the offsets that have moved since they were last sent. Returns the epoch of what has then all been sent.
    pub(super) fn flush(&mut self, assignment: Assignment, channels: ChannelSet, cx: &mut Context) -> Option<u64> {
        let may_send = self.in_flight.len() < MAX_IN_FLIGHT && cx.clock.now >= self.retry_at;
        let epoch = self.wanted.as_ref().filter(|_| may_send)?.epoch.number;
        if std::mem::take(&mut self.has_unsent) {
            let wanted = self.wanted.clone()?;
            for channel in channels.iter() {
                let offsets =
                    advance(&mut self.sent[channel.index()], assignment.held, |slot| wanted.offset(channel, slot));
                self.send(assignment, channel, offsets, cx);
            }
        }
        Some(epoch)
    }

    pub(super) fn send(&mut self, assignment: Assignment, channel: Channel, offsets: [Seq; SLOTS], cx: &mut Context) {
        let Assignment { connection, generation, .. } = assignment;
        if offsets != [NO_OFFSET; SLOTS] {
            let commit = |id| Request::Commit { id, generation, channel, offsets: offsets.into() };
            self.in_flight.push((cx.servers.send(connection, cx.clock, commit), channel, offsets));
        }
    }

    pub(super) fn handle_committed(&mut self, id: u64) {
        for (_, channel, offsets) in self.in_flight.extract_if(.., |(sent, ..)| *sent == id) {
            advance(&mut self.stored[channel.index()], SlotSet::ALL, |slot| offsets[slot.0]);
            self.refusal = None;
        }
    }

    pub(super) fn handle_refusal(&mut self, id: u64, why: String) {
        if self.in_flight.iter().any(|(sent, ..)| *sent == id) {
            self.forget_sent();
            self.retry_at = self.wanted_at.max(self.retry_at) + COMMIT_EVERY_NS;
            if self.refusal.as_ref() != Some(&why) {
                tracing::warn!("a commit was refused, and will be tried again: {why}");
            }
            self.refusal = Some(why);
        }
    }

    pub(super) fn forget_sent(&mut self) {
        self.in_flight.clear();
        self.sent.clone_from(&self.stored);
        self.has_unsent = true;
    }

    /// `held` is `None` unless the member is active.
    pub(super) fn state(&self, held: Option<SlotSet>, channels: ChannelSet) -> CommitState {
        let Some(wanted) = &self.wanted else { return CommitState::Stored };
        let is_unstored = |slot: Slot| {
            channels.iter().any(|channel| wanted.offset(channel, slot) > self.stored[channel.index()][slot.0])
        };
        let is_settled = |slots: SlotSet| self.in_flight.is_empty() && !slots.iter().any(is_unstored);
        if is_settled(wanted.epoch.last_owned.union(held.unwrap_or_default())) {
            CommitState::Stored
        } else if held.is_some_and(is_settled) {
            CommitState::Replaced
        } else {
            CommitState::Pending(self.refusal.clone())
        }
    }
}

/// Raises the offsets of these slots to `new`. Returns those that moved, with no offset for the rest.
pub(super) fn advance(offsets: &mut [Seq; SLOTS], slots: SlotSet, new: impl Fn(Slot) -> Seq) -> [Seq; SLOTS] {
    let mut moved = [NO_OFFSET; SLOTS];
    for slot in slots.iter() {
        if new(slot) > offsets[slot.0] {
            offsets[slot.0] = new(slot);
            moved[slot.0] = new(slot);
        }
    }
    moved
}
