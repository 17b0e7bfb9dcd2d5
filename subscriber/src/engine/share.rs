//! A member's share of the stream: which slots it owns, and how far it has got in each.
//!
//! A slot's *floor* is a number below which all of that slot has been processed, by this member or by an earlier
//! owner. That is true whoever owns the slot now, so a floor is always safe to commit.

use std::sync::Arc;

use tickcast_wire::internal::control::SLOTS;
use tickcast_wire::{Channel, Message, Mode, Notice, Seq};

use super::stream::UNKNOWN;

/// What held from one assignment to the next.
#[derive(Clone, Debug)]
pub(super) struct Epoch {
    /// Counts this subscriber's assignments, across connections.
    pub(super) number: u64,
    pub(super) owned: u64,
    /// The slots that it owns, or that it owned last if the connection has been lost since.
    pub(super) answerable: u64,
    pub(super) floors: Vec<[Seq; SLOTS]>,
}

/// How far the application has got: what a commit stores.
#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub(super) epoch: Arc<Epoch>,
    /// On each channel, everything of the owned slots below this has been taken.
    pub(super) positions: Vec<Seq>,
}

impl Progress {
    #[inline]
    pub(crate) fn move_to(&mut self, channel: Channel, position: Seq) {
        self.positions[channel.index()] = position;
    }

    pub(crate) fn is_just_past(&self, message: &Message<'_>) -> bool {
        self.positions[message.channel().index()] == message.seq() + 1
    }

    pub(crate) fn epoch_number(&self) -> u64 {
        self.epoch.number
    }

    pub(super) fn offsets(&self, channel: usize) -> [Seq; SLOTS] {
        let (floors, position) = (&self.epoch.floors[channel], self.positions[channel]);
        std::array::from_fn(
            |slot| if self.epoch.owned >> slot & 1 == 1 { floors[slot].max(position) } else { floors[slot] },
        )
    }
}

pub(super) struct Share {
    mode: Mode,
    pub(super) progress: Progress,
    /// By channel, the number after the last watermark that it gave. A channel goes back when a slot is gained.
    watermarks_from: Vec<Seq>,
}

/// The slots in a mask.
pub(super) fn slots(mask: u64) -> impl Iterator<Item = usize> + Clone {
    (0..SLOTS).filter(move |slot| mask >> slot & 1 == 1)
}

/// The position that a notice brings its channel to, if it has a place in the sequence.
pub(super) fn position_after(notice: &Notice) -> Option<(Channel, Seq)> {
    match *notice {
        Notice::Lost { channel, last, .. } => Some((channel, last + 1)),
        // One that does not lead on ends what is known of the numbers, and is every member's business.
        Notice::Break { after, next, .. } if next <= after + 1 => None,
        Notice::Break { channel, next, .. } | Notice::End { channel, next } => Some((channel, next)),
        _ => None,
    }
}

impl Share {
    /// A share of nothing, with no floors, that begins at this epoch.
    pub(super) fn new(mode: Mode, channels: usize, number: u64) -> Self {
        let epoch = Arc::new(Epoch { number, owned: 0, answerable: 0, floors: vec![[UNKNOWN; SLOTS]; channels] });
        Self {
            mode,
            progress: Progress { epoch, positions: vec![UNKNOWN; channels] },
            watermarks_from: vec![UNKNOWN; channels],
        }
    }

    pub(super) fn owns_any(&self) -> bool {
        self.progress.epoch.owned != 0
    }

    /// While the membership has lapsed, messages are passed over: the first that its slots are still owed.
    pub(super) fn owed_from(&self, channel: Channel) -> Option<Seq> {
        let Epoch { owned, answerable, floors, .. } = &*self.progress.epoch;
        slots(answerable & !owned).map(|slot| floors[channel.index()][slot].max(Seq::FIRST)).min()
    }

    /// Begins an epoch with these slots; with `None`, the membership has lapsed. `stored` gives the offset that gap-fill
    /// has for a channel and a slot.
    pub(super) fn reassign(&mut self, slots: Option<u64>, stored: impl Fn(usize, usize) -> Seq) {
        let floors = (0..self.progress.positions.len()).map(|channel| {
            let own = self.progress.offsets(channel);
            std::array::from_fn(|slot| own[slot].max(stored(channel, slot)))
        });
        let Epoch { number, answerable, .. } = *self.progress.epoch;
        let (owned, answerable) = (slots.unwrap_or(0), slots.unwrap_or(answerable));
        self.progress.epoch = Arc::new(Epoch { number: number + 1, owned, answerable, floors: floors.collect() });
    }

    /// Whether a message is this member's to deliver. Either way, the position moves past it.
    #[inline]
    pub(super) fn takes(&mut self, message: &Message<'_>, in_order: bool) -> bool {
        let (channel, seq) = (message.channel(), message.seq());
        if in_order {
            self.progress.move_to(channel, seq + 1);
        }
        let Epoch { owned, floors, .. } = &*self.progress.epoch;
        let floors = &floors[channel.index()];
        if message.topic_bytes().is_empty() {
            // A watermark is for every active member, once.
            let from = &mut self.watermarks_from[channel.index()];
            let is_due = slots(*owned).map(|slot| floors[slot]).max().is_some_and(|floor| seq >= floor.max(*from));
            if is_due {
                *from = seq + 1;
            }
            return is_due;
        }
        let slot = self.mode.slot_of(message);
        owned >> slot & 1 == 1 && seq >= floors[slot]
    }

    /// A loss is this member's business unless none of its slots needed those numbers.
    pub(super) fn takes_notice(&mut self, notice: &Notice) -> bool {
        let Some((channel, after)) = position_after(notice) else { return true };
        // Before the start, it is a hole in a snapshot of the member's own.
        if self.progress.positions[channel.index()] != UNKNOWN {
            self.progress.move_to(channel, after);
        }
        let Epoch { owned, floors, .. } = &*self.progress.epoch;
        if matches!(notice, Notice::End { .. }) {
            // It comes again after what is owed.
            return self.owed_from(channel).is_none_or(|owed| owed >= after);
        }
        slots(*owned).any(|slot| floors[channel.index()][slot] < after)
    }
}
