//! The choices that a subscriber offers.

use tickcast_wire::{Channel, GroupName, Mode, Seq, Session, Timestamp};

/// Where to start. Whatever is replayed joins the live stream with no hole and no duplicate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With what is published after the subscriber opens.
    #[default]
    Live,
    /// With the oldest message that gap-fill has.
    Earliest,
    /// With the last message of each topic and kind.
    Snapshot,
    /// At this sequence number on every channel. One that has expired or is in the future is an error; but a subscriber that
    /// opens before its publisher waits for it.
    Seq(Seq),
    /// With the first message whose event time is not before this.
    Time(Timestamp),
    /// At offsets that the application stored itself. Another session is an error; a channel that is left out starts
    /// at the earliest.
    Offsets(Session, Vec<(Channel, Seq)>),
}

impl Start {
    /// The sequence number that it names for a channel, if any.
    pub(crate) fn position(&self, channel: Channel) -> Option<Seq> {
        match self {
            Self::Seq(seq) => Some(*seq),
            Self::Offsets(_, offsets) => offsets.iter().find(|(of, _)| *of == channel).map(|(_, seq)| *seq),
            Self::Live | Self::Earliest | Self::Snapshot | Self::Time(_) => None,
        }
    }
}

/// What a gap holds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Everything after it on its channel.
    #[default]
    Channel,
    /// Only the topics that it touched. Each topic stays in its own order.
    Topic,
}

/// How live messages arrive. Repairs always come from gap-fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// By IP multicast.
    #[default]
    Multicast,
    /// From the ring of a publisher, or of a mirror, on this host.
    SharedMemory,
    /// From gap-fill, for a network without multicast.
    Tcp,
}

/// What a subscriber does while there is nothing to deliver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Sleeps in the kernel.
    #[default]
    Block,
    /// Keeps asking, which takes a whole CPU and gives the lowest latency.
    Spin,
}

/// What to do when the application falls a whole queue behind. A replay waits for an application that is making
/// progress, whatever the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slow {
    /// Stop receiving, and fetch what was missed from gap-fill later. Nothing is lost that the log still has.
    #[default]
    CatchUp,
    /// Keep only the newest quote of each topic, and the depth that is still true. Trades, statuses and notices are all
    /// kept, in order; if 131,072 entries pile up, it catches up instead.
    Conflate,
    /// Discard the oldest messages, and name them in `lost` notices.
    Drop,
    /// Stop with [`Error::TooSlow`](crate::Error::TooSlow).
    Fail,
}

/// The usual size of the queue, in events.
pub const DEFAULT_QUEUE_EVENTS: usize = 65_536;

/// Membership of a consumer group, whose offsets gap-fill stores. A stored offset wins over [`Start`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Group {
    pub(crate) name: GroupName,
    pub(crate) mode: Mode,
    pub(crate) auto_commit: bool,
}

impl Group {
    /// A member that commits by itself: an event counts as processed once the next is asked for.
    pub fn new(name: GroupName, mode: Mode) -> Self {
        Self { name, mode, auto_commit: true }
    }

    /// Leaves commits to the application, which must make one whenever
    /// [`commit_is_due`](crate::Subscriber::commit_is_due) says so, or hand-overs wait for it.
    pub fn manual_commit(self) -> Self {
        Self { auto_commit: false, ..self }
    }
}
