//! A named counter for everything that happens to a subscriber.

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
    /// Numbers named in `lost` notices.
    pub lost: u64,
    /// `break` notices.
    pub breaks: u64,
    /// Holes that opened in the live stream.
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
    /// Datagrams that the key did not vouch for, or that need a key. They count as nothing else.
    pub rejected: u64,
    /// Datagrams of another protocol version.
    pub other_version: u64,
    /// Frames of another session, or far from the position, that were set aside until gap-fill vouched for them.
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
    /// Bit `n` is set if channel `n` started at its first number, so that nothing of it came before.
    pub started_at_first: u64,
    /// Lines A and B.
    pub lines: [LineStats; 2],
}

impl Stats {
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
