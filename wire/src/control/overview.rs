//! What a gap-fill server tells an operator. No subscriber needs any of it.

use std::net::{IpAddr, SocketAddr};

use super::codec::record;
use crate::Channel;

/// A server, its rings and their publisher.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overview {
    /// How many connections are open.
    pub connections: u32,
    /// Each channel that has a ring.
    pub rings: Vec<RingStatus>,
    /// How the publisher sends, if it writes these rings itself.
    pub sender: Option<Sender>,
}

record!(Overview { connections, rings, sender });

/// One channel's ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingStatus {
    /// The channel.
    pub channel: Channel,
    /// The age of its oldest frame, which is how far back a repair can reach without the archive.
    pub span_ns: u64,
    /// How many bytes of frames it holds.
    pub used_bytes: u64,
    /// How many it holds when full.
    pub capacity_bytes: u64,
    /// Changes with each frame and each heartbeat, so it stands still only if the publisher does.
    pub activity: u64,
}

record!(RingStatus { channel, span_ns, used_bytes, capacity_bytes, activity });

/// How a publisher multicasts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender {
    /// The [`ttl`](crate::Feed::ttl) of its datagrams.
    pub ttl: u8,
    /// The address of each line's interface. With none, it does not multicast.
    pub addresses: Vec<IpAddr>,
}

record!(Sender { ttl, addresses });

/// One subscriber, over all of its connections to a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubscriberStatus {
    /// The `client` of its [`Report`](super::Report).
    pub client: u64,
    /// Where its oldest connection came from.
    pub address: SocketAddr,
    /// What it calls itself, cut to 64 bytes.
    pub name: String,
    /// How long ago it last reported. One that runs does so every second.
    pub silent_ns: u64,
    /// How many messages it was behind when it last reported or, after two seconds of silence, is behind now.
    pub lag: u64,
    /// How many ranges it has asked this server for.
    pub requests: u64,
    /// What it says that it has missed.
    pub losses: Losses,
}

record!(SubscriberStatus { client, address, name, silent_ns, lag, requests, losses });

/// What a subscriber has missed since it opened, by its own count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Holes that opened in its live stream.
    pub gaps: u64,
    /// Messages that an echo supplied, with no request.
    pub echoed: u64,
    /// Messages that came by repair.
    pub repaired: u64,
    /// Sequence numbers that it gave up on.
    pub lost: u64,
}

record!(Losses { gaps, echoed, repaired, lost });
