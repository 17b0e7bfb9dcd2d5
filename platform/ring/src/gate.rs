//! How an archiver in the publisher's own process asks it not to overwrite what is not yet archived.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tickcast_wire::Channel;

use crate::Position;

/// How far an archiver has read each ring. A publisher that is given the gate waits for it, but only while it moves.
#[derive(Clone, Debug)]
pub struct ArchiveGate {
    positions: Arc<[AtomicU64; Channel::LIMIT]>,
}

impl Default for ArchiveGate {
    /// A gate that holds nothing back.
    fn default() -> Self {
        Self { positions: Arc::new([const { AtomicU64::new(u64::MAX) }; Channel::LIMIT]) }
    }
}

impl ArchiveGate {
    /// Asks that the frames from `position` on be kept. Call it for each batch read, and before publishing starts.
    pub fn hold(&self, channel: Channel, position: Position) {
        self.positions[channel.index() % Channel::LIMIT].store(position.0, Relaxed);
    }

    /// Lets the publisher overwrite at once, as when the disk has failed.
    pub fn release(&self, channel: Channel) {
        self.hold(channel, Position(u64::MAX));
    }

    /// The first position to be kept.
    #[inline]
    pub fn held(&self, channel: Channel) -> Position {
        Position(self.positions[channel.index() % Channel::LIMIT].load(Relaxed))
    }
}
