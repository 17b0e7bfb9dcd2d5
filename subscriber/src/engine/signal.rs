//! What the keeper of order books must know, and events do not say. A signal has its place among the events, however long
//! a queue they pass through, and is never dropped.

use tickcast_wire::{Channel, Pattern, Seq};

use super::message_log::MessageLog;
use super::sets::{ChannelSet, SlotSet};

/// Counts the times that topics were gained. A signal that was made before one may come after it, and lacks them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub(crate) u64);

/// News for a [`Keeper`](crate::internal::Keeper).
#[allow(missing_docs)]
pub enum Signal {
    /// A channel's stream starts at `first`, and with `is_whole` after a snapshot or with its very first message.
    Begin { channel: Channel, first: Seq, is_whole: bool, revision: Revision },
    /// Other topics come from here on, and the `widened` channels gain some.
    Scope { change: Change, widened: ChannelSet, revision: Revision },
    /// The depth and the holes of a snapshot that was wanted. The stream has got to its `next`, or further.
    Snapshot { channel: Channel, pieces: MessageLog, next: Seq, revision: Revision },
}

/// How the topics that come have changed.
pub enum Change {
    Added(Pattern),
    Removed(Pattern),
    /// A member now has just these.
    Slots(SlotSet),
}
