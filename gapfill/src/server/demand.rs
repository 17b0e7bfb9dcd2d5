//! What a server's clients still need from it, for a publisher that would wait for them.

use tickcast_wire::{Channel, Seq};

/// A server's clients at one moment.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// Each subscriber that does not yet have everything.
    pub needs: Vec<Need>,
    /// A client has only just connected, and has yet to say what it is.
    pub has_newcomer: bool,
    /// A commit or a client that does not report, such as a replay, is being served.
    pub is_busy: bool,
    /// Changes whenever data is served or offsets are committed.
    pub work_done: u64,
}

/// One subscriber of a [`Demand`].
#[derive(Clone, Debug, Default)]
pub struct Need {
    /// As in its reports.
    pub client: u64,
    /// Its program, process and host.
    pub name: String,
    /// The next sequence number that it needs, on each channel that it has started on.
    pub positions: Vec<(Channel, Seq)>,
    /// It has no position yet, or has been too busy to report one.
    pub is_starting: bool,
    /// It lacks messages. Otherwise it waits for an end mark, or for the rest of its group.
    pub is_behind: bool,
    /// It has closed its connections a moment ago, perhaps only to make new ones.
    pub has_left: bool,
}
