//! What a server has done, and how its clients are doing.

use std::net::SocketAddr;

use tickcast_wire::internal::control::{GroupStatus, RingStatus, SubscriberStatus};
use tickcast_wire::{Channel, Seq};

use crate::StoreCounters;

/// What a brief poll of a server found, from which its caller can tell how soon to poll again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// It did some work, so there may be more.
    pub has_worked: bool,
    /// The repairs that it has been asked for since it started.
    pub repairs: u64,
    /// Clients wait for the next message, as those of `--transport tcp` do.
    pub has_followers: bool,
    /// Its thread for bulk has connections to serve.
    pub has_bulk: bool,
}

macro_rules! counters {
    ($(#[doc = $doc:literal] $name:ident,)*) => {
        /// Counts since the server started.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct ServerCounters {
            $(#[doc = $doc] pub $name: u64,)*
        }

        impl ServerCounters {
            /// A sentence about each counter, in the order of [`named`](Self::named).
            pub const DESCRIPTIONS: &[&str] = &[$($doc.trim_ascii()),*];

            /// Every counter, with the name of its field.
            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name)),*].into_iter()
            }

            pub(super) fn add(&mut self, more: &Self) {
                $(self.$name += more.$name;)*
            }
        }
    };
}

counters! {
    /// Connections accepted.
    connections,
    /// Connections refused at a limit.
    turned_away,
    /// Connections closed before they had finished a TLS handshake.
    failed_handshakes,
    /// Times that new connections had to wait, for lack of descriptors or memory.
    accept_pauses,
    /// Connections closed at a deadline.
    timed_out,
    /// Connections closed for sending what is not a request.
    garbage,
    /// Requests of all kinds.
    requests,
    /// Requests for a short range.
    repairs,
    /// Ranges that were multicast, since more than one subscriber had lost them.
    multicasts,
    /// Requests for a short range that a multicast answered, in place of a copy by TCP.
    multicast_answers,
    /// Bytes of repairs that were multicast, over all lines.
    multicast_bytes,
    /// Requests for a shared loss that went by TCP, since a multicast would have exceeded its cap.
    multicasts_capped,
    /// Datagrams of repairs that could not be sent.
    multicast_errors,
    /// Requests for a long range.
    replays,
    /// Requests to follow a channel.
    follows,
    /// Requests for a snapshot.
    snapshots,
    /// Requests to commit offsets.
    commits,
    /// Requests refused, and memberships ended by the server.
    refused,
    /// Holes reported to clients.
    missing,
    /// Bytes of ranges read from a ring, before filtering.
    ring_bytes,
    /// Bytes of ranges read from the archive, before filtering.
    archive_bytes,
    /// Messages left out because they matched none of a connection's patterns.
    filtered,
    /// Connections whose patterns were refused, and which are sent everything.
    unfiltered,
    /// Batches of offsets that could not be stored.
    failed_syncs,
}

/// A server at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStats {
    /// What it has done.
    pub counters: ServerCounters,
    /// What its store has done.
    pub store: StoreCounters,
    /// Each open connection.
    pub clients: Vec<ClientStats>,
    /// The first 1,000 consumer groups, by name.
    pub groups: Vec<GroupStatus>,
    /// Each subscriber that reports to it, over all of its connections.
    pub subscribers: Vec<SubscriberStatus>,
    /// Each channel's ring.
    pub rings: Vec<RingStatus>,
}

/// One connection of a [`ServerStats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientStats {
    /// Where it is from.
    pub address: SocketAddr,
    /// The same on all of one subscriber's connections; `None` if it has never reported.
    pub subscriber: Option<u64>,
    /// How many requests it has made.
    pub requests: u64,
}

/// What a server's clients still need from it, for a publisher that would wait for them.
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
