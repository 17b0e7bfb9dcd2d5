//! A second sender on a publisher's lines, with which gap-fill multicasts repairs, perhaps from another process.
//!
//! It sends exactly as the publisher does, or it does not open. The publisher leaves a digest of how it sends in its
//! rings, and the lines that are opened here must have the same.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use tickcast_host::{Interface, datagrams_per_send};
use tickcast_ring::RepairRoute;
use tickcast_trust::Keys;
use tickcast_wire::internal::control::Sender;
use tickcast_wire::{Channel, ChannelSpec, Feed};
use xxhash_rust::xxh3::xxh3_64;

use crate::Stats;
use crate::lines::Lines;
use crate::transport::TransportOptions;

const SMALLEST_MTU: u16 = 576;

/// The publisher's lines, on sockets of their own.
pub struct RepairLines(Lines);

impl RepairLines {
    /// Opens each channel's `groups` as the publisher's ring describes them. An error gives the cause and the cure.
    pub fn open(groups: &[Vec<SocketAddr>], sender: &Sender, route: RepairRoute, keys: &Keys) -> Result<Self, String> {
        let mut feed = Feed::default();
        feed.channels = groups.iter().map(|groups| ChannelSpec::new(groups.iter().copied(), &[])).collect();
        feed.interfaces = sender.addresses.iter().map(ToString::to_string).collect();
        feed.ttl = sender.ttl;
        feed.mtu = route.mtu;
        if feed.mtu < SMALLEST_MTU {
            return Err("the ring's header is damaged; restart the publisher".into());
        }
        let kernel = TransportOptions { udp_offload: route.offload, xdp: false };
        let lines = Lines::open(&feed, keys, true, kernel).map_err(|error| error.to_string())?;
        if route_of(&feed, keys, &lines, route.offload) != Some(route) {
            return Err(
                "it would not send as the publisher does; start it with the publisher's key (--key-file), and in \
                        the publisher's network namespace"
                    .into(),
            );
        }
        Ok(Self(lines))
    }

    /// The room for frames in a datagram.
    pub fn datagram_bytes(&self) -> usize {
        self.0.datagram_bytes
    }

    /// Sends datagrams, each but the last of [`datagram_bytes`](Self::datagram_bytes), on each of a channel's lines.
    /// Returns the bytes that were sent and the errors.
    pub fn send(&mut self, channel: Channel, datagrams: &[u8]) -> Stats {
        let (mut stats, stride) = (Stats::default(), self.0.datagram_bytes);
        for batch in datagrams.chunks(datagrams_per_send(stride) * stride) {
            self.0.send(channel, batch, &mut stats);
        }
        stats
    }

    /// Call it a few times a second. It opens a line again after a failure.
    pub fn maintain(&mut self, now_ns: u64) {
        self.0.maintain(now_ns);
    }
}

/// What another sender needs to match these lines. `None` if they do not multicast.
pub(crate) fn route_of(feed: &Feed, keys: &Keys, lines: &Lines, offload: bool) -> Option<RepairRoute> {
    lines.addresses.first()?;
    // Every namespace has a loopback interface, with the same index and address.
    let namespace = std::fs::metadata("/proc/thread-self/ns/net").map_or(0, |it| it.ino());
    let mut text = format!("{namespace} {:?} {} {} {:?}", lines.addresses, feed.ttl, lines.datagram_bytes, keys.id());
    for (line, group) in feed.channels.iter().flat_map(|channel| channel.multicast.iter().enumerate()) {
        text += &format!(" {group} {}", Interface::find(feed.interface(line), group.is_ipv6()).ok()?.index);
    }
    Some(RepairRoute { mtu: feed.mtu, offload, digest: xxh3_64(text.as_bytes()) })
}
