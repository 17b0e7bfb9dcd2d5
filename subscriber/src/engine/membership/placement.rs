//! Decides where each of a member's slots starts, and takes its channel back there: in the stream, or in the group's
//! snapshot. Floors keep the member's other slots from repeating.

use tickcast_wire::internal::control::SlotOffsets;
use tickcast_wire::{Channel, Seq};

use crate::engine::channel::{ChannelState, Channels, Decision, Phase, Query};
use crate::engine::context::Context;
use crate::engine::sets::{Slot, SlotSet};
use crate::engine::share::{NO_OFFSET, Share};
use crate::{Error, Order, Start};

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

    /// Takes the channel back far enough for every message of the placed slots. If that starts it, returns where.
    pub(super) fn rewind(
        &self,
        Placement { channel, slots, .. }: Placement,
        share: &mut Share,
        channels: &mut Channels,
        cx: &mut Context,
    ) -> Option<Seq> {
        let state = channels.get_mut(channel)?;
        let is_running = matches!(state.phase(), Phase::Running { .. });
        if starts_by_time(state, cx) && share.floors(channel, slots).any(|floor| floor == NO_OFFSET) {
            if is_running {
                share.progress.move_to(channel, NO_OFFSET);
                state.restart_with(Query::new(&cx.settings.start, Seq::FIRST..Seq::MAX), cx);
            }
            return None;
        }
        let floor = share.lowest_floor(channel, slots)?;
        let (taken, mut snapshot_end) = (share.progress.positions[channel.index()], self.snapshot_end);
        // In topic order, what went ahead of its turn was skipped if the slot was another's then.
        let back_from =
            |reached: Seq| (floor < reached || cx.settings.order == Order::Topic).then(|| floor.min(reached));
        let position = match state.phase() {
            // The application has yet to take the start.
            Phase::Running { first } if taken == NO_OFFSET => back_from(*first)?,
            Phase::Running { .. } => back_from(taken)?,
            Phase::Asking(query) if query.is_resumed() => back_from(taken).filter(|&to| to < snapshot_end)?,
            Phase::Undecided { start: Start::Snapshot, .. } if floor == Seq::FIRST => {
                snapshot_end = snapshot_end.max(floor);
                floor
            }
            _ if floor < snapshot_end => floor,
            _ => return start_at(floor, state, cx),
        };
        share.progress.move_to(channel, position);
        if is_running && position >= snapshot_end {
            state.go_back(position, cx);
            return None;
        }
        // A frame does not say which request it answers, so no earlier answer may still come.
        for connection in cx.servers.for_repairs() {
            if cx.servers[connection].owes_answers() {
                channels.close_connection(connection, cx);
            }
        }
        cx.servers.hurry();
        let query = Query::new(&Start::Snapshot, position.max(Seq::FIRST)..snapshot_end);
        channels.get_mut(channel)?.restart_with(query, cx);
        None
    }
}

fn start_at(offset: Seq, state: &mut ChannelState, cx: &mut Context) -> Option<Seq> {
    // What lies before the start of a later era did not expire: it is a break.
    let has_expired = |start: Seq| offset < start && start != Seq::first_of_era(start.era());
    let Some(served) = cx.servers.served(state.channel()).filter(|served| has_expired(served.available.start)) else {
        return state.start(Decision::Replay(offset), cx);
    };
    let name = &cx.settings.group.as_ref()?.name;
    let wanted = format!("offset {offset} of the group {name} (reset it with `tickcast groups reset`)");
    cx.fail(Error::Unavailable { wanted, channel: state.channel(), available: served.available });
    None
}
