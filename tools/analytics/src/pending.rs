//! A few events that are held back, so that their topics' state can be prefetched all at once.

use tickcast_wire::{Seq, Timestamp};

use crate::topics::TopicKey;
use crate::totals::Sample;

/// Enough for many cache misses to overlap, and few enough that what was prefetched is still cached when it is used.
pub(crate) const MAX_PENDING: usize = 64;

/// All that windows and alerts need of a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PendingEvent {
    pub(crate) key: TopicKey,
    pub(crate) sample: Sample,
    pub(crate) time: Timestamp,
    pub(crate) seq: Seq,
}

/// It is never left full.
#[derive(Clone, Debug)]
pub(crate) struct PendingEvents {
    events: [PendingEvent; MAX_PENDING],
    /// The analyzer's index for each one's channel.
    indexes: [u8; MAX_PENDING],
    length: usize,
}

impl PendingEvents {
    pub(crate) fn new() -> Self {
        let blank = PendingEvent { key: TopicKey::NONE, sample: Sample::Broken, time: Timestamp(0), seq: Seq(0) };
        Self { events: [blank; MAX_PENDING], indexes: [0; MAX_PENDING], length: 0 }
    }

    /// Returns whether it is now full.
    #[inline(always)]
    pub(crate) fn push(&mut self, index: usize, event: PendingEvent) -> bool {
        self.indexes[self.length] = index as u8;
        self.events[self.length] = event;
        self.length += 1;
        self.length == MAX_PENDING
    }

    /// Empties it, and lends what it held.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> impl Iterator<Item = (usize, &PendingEvent)> + Clone {
        self.indexes.iter().map(|&index| index.into()).zip(&self.events[..std::mem::take(&mut self.length)])
    }
}
