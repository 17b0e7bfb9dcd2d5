//! Decides where each of a member's slots starts, and takes its channel back there: in the stream, or in the group's
//! snapshot. Floors keep the member's other slots from repeating.

use tickcast_wire::internal::control::{SLOTS, SlotOffsets};
use tickcast_wire::{Channel, Seq};

use super::commits::advance;
use crate::engine::channel::{ChannelState, Phase};
use crate::engine::context::Context;
use crate::engine::sets::{Slot, SlotSet};
use crate::engine::share::{NO_OFFSET, Share};
use crate::{Order, Start};

/// What gap-fill has said of the group on one channel, since the member last joined.
#[derive(Clone, Default)]
pub(super) struct GroupOffsets {
    pub(super) offsets: Option<SlotOffsets>,
    /// Where the stream follows the group's snapshot. An offset below that is a place in the snapshot.
    pub(super) snapshot_end: Seq,
}

/// The slots that an assignment adds to a channel.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub(super) channel: Channel,
    pub(super) slots: SlotSet,
    /// Where those of them start that have no offset. `NO_OFFSET` leaves that to the channel's own start.
    pub(super) first: Seq,
}

/// What a channel must do so that all of the slots that were placed is still to come.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Rewind {
    /// It has not started, and starts at this offset.
    Start(Seq),
    Stream(Seq),
    /// It needs the last values from the first position up to the second, where the stream follows.
    Snapshot(Seq, Seq),
    /// It stops until a server has found the place of the start's time.
    Locate,
}

/// Whether only a server can say where a slot with no offset starts.
fn starts_by_time(state: &ChannelState, cx: &Context) -> bool {
    match state.phase() {
        Phase::Undecided { start, .. } => matches!(start, Start::Time(_)),
        Phase::Asking(query) => !query.is_snapshot(),
        Phase::Running { .. } => matches!(cx.settings.start, Start::Time(_)),
        Phase::From(_) => false,
    }
}

impl GroupOffsets {
    pub(super) fn of(&self, slot: Slot) -> Seq {
        self.offsets.as_ref().map_or(NO_OFFSET, |offsets| offsets[slot.0])
    }

    /// Gives those of these slots that have no offset the offset `first`. Returns what is to be committed.
    pub(super) fn start_slots(&mut self, slots: SlotSet, first: Seq) -> Option<[Seq; SLOTS]> {
        let unstarted = slots.iter().filter(|&slot| self.of(slot) == NO_OFFSET).collect();
        Some(advance(self.offsets.as_mut()?, unstarted, |_| first))
    }

    pub(super) fn place(&self, state: &ChannelState, owned: SlotSet, gained: SlotSet, cx: &Context) -> Placement {
        // A gained offset starts a channel that had not begun, and must not pass the slots that were waiting for that.
        let is_waiting = match state.phase() {
            Phase::Undecided { .. } => true,
            Phase::Asking(query) => !query.is_snapshot(),
            Phase::From(_) | Phase::Running { .. } => false,
        };
        let slots = if is_waiting && !gained.is_empty() { owned } else { gained };
        Placement { channel: state.channel(), slots, first: self.default_start(state, cx).unwrap_or(NO_OFFSET) }
    }

    /// Where a slot starts whose owners never committed: no later than the subscriber's own start asks.
    fn default_start(&self, state: &ChannelState, cx: &Context) -> Option<Seq> {
        let first = match state.phase() {
            _ if starts_by_time(state, cx) => return None,
            Phase::Running { first } => *first,
            // With no offset at all, the channel starts as any subscriber's does.
            _ => self.offsets.as_ref()?.iter().copied().filter(|&offset| offset != NO_OFFSET).min()?,
        };
        let start = &cx.settings.start;
        let earliest = cx.servers.served(state.channel()).map(|served| served.available.start);
        let earliest = earliest.filter(|_| matches!(start, Start::Earliest | Start::Offsets(..)));
        Some(start.position(state.channel()).or(earliest).map_or(first, |wanted| wanted.min(first)))
    }

    /// What the channel must do for slots that have been placed, if anything.
    pub(super) fn rewind(&self, state: &ChannelState, slots: SlotSet, share: &Share, cx: &Context) -> Option<Rewind> {
        let (channel, is_running) = (state.channel(), state.sequencer().is_running());
        if starts_by_time(state, cx) && share.floors(channel, slots).any(|floor| floor == NO_OFFSET) {
            return is_running.then_some(Rewind::Locate);
        }
        let floor = share.lowest_floor(channel, slots)?;
        let taken = share.progress().positions()[channel.index()];
        let reached = match state.phase() {
            // The application has yet to take the start.
            Phase::Running { first } if taken == NO_OFFSET => *first,
            Phase::Running { .. } => taken,
            Phase::Asking(query) if query.is_resumed() => taken,
            Phase::Undecided { start: Start::Snapshot, .. } if floor == Seq::FIRST => {
                return Some(Rewind::Snapshot(floor, self.snapshot_end.max(floor)));
            }
            _ if floor < self.snapshot_end => return Some(Rewind::Snapshot(floor, self.snapshot_end)),
            _ => return Some(Rewind::Start(floor)),
        };
        // In topic order, what went ahead of its turn was skipped if the slot was another's then.
        if floor >= reached && cx.settings.order == Order::Channel {
            return None;
        }
        match floor.min(reached) {
            position if position < self.snapshot_end => Some(Rewind::Snapshot(position, self.snapshot_end)),
            position => is_running.then_some(Rewind::Stream(position)),
        }
    }
}
