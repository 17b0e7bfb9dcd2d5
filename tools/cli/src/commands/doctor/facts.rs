//! What the probes have found. At any moment it can be judged: whatever is still awaited has its own state.

use std::net::{IpAddr, SocketAddr};
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use tickcast_subscriber::Transport;
use tickcast_trust::Rejection;
use tickcast_wire::internal::control::{FeedStatus, Sender};
use tickcast_wire::{Channel, Feed, Seq, Session};

use super::nearest::Miss;
use crate::census::Coverage;

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub(super) feed: Feed,
    pub(super) transport: Transport,
    pub(super) accept_history: bool,
    /// It would be given messages even by a stream that has ended.
    pub(super) starts_in_past: bool,
    /// The channels that the patterns need, or all if they fit none.
    pub(super) channels: Vec<Channel>,
    pub(super) has_patterns: bool,
    /// For lines A and B, or why there is no such interface.
    pub(super) interfaces: Vec<Result<Nic, String>>,
    /// Each interface of this host, with each of its addresses.
    pub(super) own_addresses: Vec<(String, IpAddr)>,
    pub(super) lines: Vec<Line>,
    /// What the kernel granted a socket, and what was asked for.
    pub(super) buffer_bytes: Option<(usize, usize)>,
    /// Packets of any kind that `rp_filter` dropped while listening.
    pub(super) reverse_path_drops: u64,
    pub(super) servers: Vec<Server>,
    /// Why the publisher's ring cannot be opened, for the shared-memory transport.
    pub(super) ring_trouble: Option<String>,
    /// Why `--core`, `--from` or `--group` would be refused, with the cure.
    pub(super) option_trouble: Option<String>,
    /// `None` until they have been checked.
    pub(super) patterns: Option<Result<Matches, String>>,
    /// A CPU, and the other threads that are pinned to its core.
    pub(super) shared_core: Option<(usize, Vec<String>)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Nic {
    pub(super) name: String,
    pub(super) index: u32,
    pub(super) mtu: Option<usize>,
    pub(super) is_up: bool,
    pub(super) has_carrier: bool,
    pub(super) is_loopback: bool,
    pub(super) can_multicast: bool,
    /// Each address with its mask.
    pub(super) subnets: Vec<(IpAddr, IpAddr)>,
    /// The setting in force: 0 off, 1 strict, 2 loose.
    pub(super) rp_filter: u8,
}

impl Nic {
    /// Whether no router lies between it and `peer`. Unknown for an address of a family that it lacks.
    pub(super) fn is_next_to(&self, peer: IpAddr) -> Option<bool> {
        let within = |&(own, mask): &(IpAddr, IpAddr)| match (own, mask, peer) {
            (IpAddr::V4(own), IpAddr::V4(mask), IpAddr::V4(peer)) => Some(own & mask == peer & mask),
            (IpAddr::V6(own), IpAddr::V6(mask), IpAddr::V6(peer)) => Some(own & mask == peer & mask),
            _ => None,
        };
        self.subnets.iter().filter_map(within).max()
    }
}

/// One group of one channel.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub(super) channel: Channel,
    /// 0 for A, 1 for B.
    pub(super) number: usize,
    pub(super) group: SocketAddr,
    pub(super) join_trouble: Option<String>,
    pub(super) heard: Heard,
}

/// The datagrams of one line.
#[derive(Clone, Debug, Default)]
pub(super) struct Heard {
    pub(super) datagrams: u64,
    pub(super) longest_bytes: usize,
    /// The doctor itself fell behind, so what it missed says nothing of the network.
    pub(super) has_overflowed: bool,
    pub(super) foreign: u64,
    pub(super) damaged: u64,
    pub(super) other_version: Option<u8>,
    pub(super) rejected: Option<Rejection>,
    pub(super) voices: Vec<Voice>,
}

impl Heard {
    /// Whether any datagram was tickcast's, usable or not.
    pub(super) fn is_any(&self) -> bool {
        self.datagrams > self.foreign
    }
}

/// One sender's sound frames on one line.
#[derive(Clone, Debug)]
pub(super) struct Voice {
    pub(super) source: SocketAddr,
    pub(super) session: Session,
    pub(super) channel: Channel,
    pub(super) during: RangeInclusive<Duration>,
    pub(super) datagrams: u64,
    /// The numbers that it went through meanwhile, and how many of their messages came.
    pub(super) span: Range<Seq>,
    pub(super) messages: u64,
    pub(super) is_history: bool,
    pub(super) has_ended: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Server {
    /// As the user wrote it.
    pub(super) name: String,
    pub(super) state: Contact,
}

/// How far the talk with a server got.
#[derive(Clone, Debug)]
pub(super) enum Contact {
    LookingUp,
    NoAddress(String),
    Connecting,
    Refused,
    Unreachable(String),
    Asking,
    Failed(String),
    NoFeed,
    Serves(Served),
}

#[derive(Clone, Debug)]
pub(super) struct Served {
    pub(super) address: SocketAddr,
    pub(super) feed: FeedStatus,
    pub(super) sender: Option<Sender>,
    /// Its rings got frames or heartbeats while it was watched.
    pub(super) is_live: bool,
    /// How long a repair took; `None` while one is awaited.
    pub(super) repair: Option<Result<Duration, String>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Matches {
    pub(super) coverage: Coverage,
    /// The feed has no topic at all.
    pub(super) is_empty: bool,
    pub(super) matched: usize,
    pub(super) unmatched: usize,
    /// The first few of those unmatched.
    pub(super) misses: Vec<Miss>,
}

impl Facts {
    pub(super) fn served(&self) -> impl Iterator<Item = &Served> {
        self.servers.iter().filter_map(|it| if let Contact::Serves(served) = &it.state { Some(served) } else { None })
    }

    /// A stray frame or two is not a stream, unless there is nothing else.
    pub(super) fn voices(&self) -> impl Iterator<Item = (&Line, &Voice)> {
        self.lines.iter().flat_map(|line| {
            let loudest = line.heard.voices.iter().map(|voice| voice.datagrams).max().unwrap_or(0);
            line.heard.voices.iter().filter(move |it| it.datagrams >= loudest.min(3)).map(move |voice| (line, voice))
        })
    }

    /// Whether a subscriber would take this server's feed for its own.
    pub(super) fn is_ours(&self, served: &Served) -> bool {
        let theirs = || served.feed.channels.iter().flat_map(|channel| &channel.multicast);
        if self.transport != Transport::Multicast {
            true
        } else if self.voices().next().is_some() {
            self.voices().any(|(_, voice)| voice.session == served.feed.session)
        } else {
            self.lines
                .iter()
                .any(|line| theirs().any(|it| (it.ip(), it.port()) == (line.group.ip(), line.group.port())))
        }
    }

    /// The server that knows most of the feed.
    pub(super) fn witness(&self) -> Option<&Served> {
        self.served().filter(|it| self.is_ours(it)).max_by_key(|it| (it.is_live, it.sender.is_some()))
    }

    pub(super) fn nic(&self, line: &Line) -> Option<&Nic> {
        self.interfaces.get(line.number).or(self.interfaces.first())?.as_ref().ok()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.channels.iter().all(|channel| {
            let heard = self.voices().filter(|(line, _)| line.channel == *channel).map(|(_, voice)| voice);
            let told = || Some(self.witness()?.feed.channels.get(channel.index())?.ended);
            heard.max_by_key(|voice| voice.during.end()).map(|voice| voice.has_ended).or_else(told) == Some(true)
        })
    }
}
