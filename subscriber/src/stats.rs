//! What a subscriber reports of itself: a named counter for everything that happens to it, and its present health.

use std::time::Duration;

use tickcast_wire::internal::FrameError;
use tickcast_wire::{Channel, Seq, Session};

/// What a subscriber has seen since it opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Messages given to the application.
    pub delivered: u64,
    /// Of those, the ones that came by TCP after their live copy was lost.
    pub repaired: u64,
    /// Of those, the ones that came from a replay or a snapshot.
    pub replayed: u64,
    /// Messages that no pattern matched, or that are another member's.
    pub filtered: u64,
    /// Messages named in `lost` notices.
    pub lost: u64,
    /// `break` notices.
    pub breaks: u64,
    /// Gaps that opened in the live stream.
    pub gaps: u64,
    /// Messages whose own datagram was lost, and that the echo in the next one supplied.
    pub echoed: u64,
    /// Range requests sent to gap-fill.
    pub requests: u64,
    /// Of those, the ones that repeated an overdue request.
    pub retries: u64,
    /// Datagrams received.
    pub datagrams: u64,
    /// Datagrams that the kernel dropped because the socket's buffer was full: the host was slow, not the network.
    pub kernel_drops: u64,
    /// Frames that were cut short or damaged.
    pub corrupt: u64,
    /// Datagrams that were not tickcast's, or frames for another channel or of an unknown kind.
    pub foreign: u64,
    /// Datagrams whose tag was wrong, or that need a key. They count as nothing else.
    pub rejected: u64,
    /// Datagrams of another protocol version.
    pub other_version: u64,
    /// Frames of another session, or far from the position, that were held until gap-fill confirmed them.
    pub doubted: u64,
    /// Frames refused because they were history sent again.
    pub history_refused: u64,
    /// Frames that had arrived already, not counting echoes.
    pub duplicates: u64,
    /// Frames that did not fit the reorder buffer, and are fetched from gap-fill instead.
    pub overflowed: u64,
    /// Quotes that a newer one replaced, because the application was slow.
    pub conflated: u64,
    /// Messages discarded because the application was slow. They are named in `lost` notices.
    pub dropped: u64,
    /// Bit `n` is set if channel `n` started at its first message, so that nothing of it came before.
    pub started_at_first: u64,
    /// Lines A and B.
    pub lines: [LineStats; 2],
}

impl Stats {
    #[cold]
    pub(crate) fn count_bad_frame(&mut self, error: FrameError) {
        *match error {
            FrameError::Foreign => &mut self.foreign,
            FrameError::Version(_) => &mut self.other_version,
            _ => &mut self.corrupt,
        } += 1;
    }

    /// Every counter but the lines', with the name of its field.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        macro_rules! fields {
            ($($name:ident),*) => {{
                let Self { $($name,)* started_at_first: _, lines: _ } = *self;
                [$((stringify!($name), $name)),*].into_iter()
            }};
        }
        fields! {
            delivered, repaired, replayed, filtered, lost, breaks, gaps, echoed, requests,
            retries, datagrams, kernel_drops, corrupt, foreign, rejected, other_version, doubted,
            history_refused, duplicates, overflowed, conflated, dropped
        }
    }
}

/// How one line has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineStats {
    /// Messages whose first copy came on this line.
    pub wins: u64,
    /// Messages that this line skipped.
    pub losses: u64,
    /// Frames heard on this line, first or not, heartbeats too. It stands still only while the line is dead.
    pub frames: u64,
}

/// The state of a subscriber's channels, lines and servers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// How long ago the subscriber last looked at its timers, which is the age of `session`, `servers` and `channels`.
    /// It stays under 50 ms unless the application keeps the subscriber from running.
    pub unattended: Duration,
    /// The memory that datagrams take up in its sockets now, waiting to be read.
    pub socket_backlog_bytes: u64,
    /// The session, once there has been contact.
    pub session: Option<Session>,
    /// How many gap-fill servers it is connected to.
    pub servers: usize,
    /// Each channel that it follows.
    pub channels: Vec<ChannelHealth>,
}

/// One channel of a [`Health`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelHealth {
    /// Which one.
    pub channel: Channel,
    /// The first sequence number that is not yet in order, once the channel has started.
    pub next: Option<Seq>,
    /// How many messages are known to exist and wait for a repair or a replay.
    pub lag: u64,
    /// It has not ended, and nothing has come on any line for a second.
    pub stale: bool,
    /// An end mark is the last thing on it.
    pub ended: bool,
    pub(crate) lines: usize,
    pub(crate) silence: [Duration; 2],
}

impl ChannelHealth {
    /// For line A, and B if there is one: how long the subscriber has listened since it last heard anything there.
    pub fn silence(&self) -> &[Duration] {
        &self.silence[..self.lines]
    }
}
