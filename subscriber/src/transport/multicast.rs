//! One socket for each group that is needed, bound to that group so that it hears no other on its port.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::{Interest, Registry, Token, unix::SourceFd};
use socket2::{Domain, Socket, Type};
use tickcast_host::{Interface, Membership};
use tickcast_trust::{Keys, Rejection, Tags};
use tickcast_wire::{Channel, Feed, Timestamp};

use super::batch::{self, MAX_READS, READ_BYTES, Read};
use super::bounds::{EchoDetector, first_datagram, first_tagged_datagram, has_trailer};
use crate::Error;
use crate::engine::Engine;

/// How often a line is checked: its membership if it is silent, and whether its publisher, which may be new, echoes.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const IPV4_AND_UDP_BYTES: usize = 28;
const DEFAULT_BUFFER_BYTES: usize = 4 << 20;

/// [`Builder`](crate::Builder) says what each means.
#[derive(Default)]
pub(crate) struct SocketOptions {
    pub(crate) buffer_bytes: Option<usize>,
    pub(crate) no_udp_offload: bool,
    pub(crate) busy_poll: Option<Duration>,
    /// Whether the poller watches the sockets. For a subscriber that spins, that would only slow the sender's kernel.
    pub(crate) watched: bool,
    pub(crate) lose: Option<Box<dyn FnMut() -> bool + Send>>,
}

struct Line {
    socket: Socket,
    channel: Channel,
    number: usize,
    group: SocketAddr,
    tags: Option<Tags>,
    membership: Membership,
    echoes: EchoDetector,
    checked_ns: u64,
    /// Reads in a row that brought something. Asking for many costs a little, so it waits for a sign of backlog.
    streak: u8,
}

pub(crate) struct Multicast {
    pub(super) buffer: Box<[u8]>,
    feed: Feed,
    keys: Keys,
    options: SocketOptions,
    lines: Vec<Line>,
    /// Where the next turn starts, so that a busy socket cannot starve the others.
    turn: usize,
    earlier_drops: u64,
    /// The senders that the lines were last joined for, if they are source-specific.
    publishers: Vec<IpAddr>,
    warned: bool,
    pub(super) rejected: u64,
    /// Each reason for that is logged once.
    told: Vec<Rejection>,
}

impl Multicast {
    pub(crate) fn new(feed: Feed, keys: Keys, options: SocketOptions) -> Self {
        Self {
            buffer: vec![1; MAX_READS * READ_BYTES].into(),
            feed,
            keys,
            options,
            lines: Vec::new(),
            turn: 0,
            earlier_drops: 0,
            publishers: Vec::new(),
            warned: false,
            rejected: 0,
            told: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn receive(&mut self, engine: &mut Engine) -> bool {
        let (mut reads, datagram_bytes) =
            ([Read::default(); MAX_READS], usize::from(self.feed.mtu) - IPV4_AND_UDP_BYTES);
        for _ in 0..self.lines.len() {
            self.turn = if self.turn + 1 < self.lines.len() { self.turn + 1 } else { 0 };
            let (line, buffer) = (&mut self.lines[self.turn], &mut self.buffer);
            let made = match line.streak {
                2.. => batch::receive_many(&line.socket, buffer, &mut reads),
                _ if line.echoes.is_sampling() => batch::receive_many(&line.socket, buffer, &mut reads[..1]),
                _ => batch::receive_one(&line.socket, buffer).map_or(0, |length| {
                    reads[0].length = length;
                    1
                }),
            };
            line.streak = if made == 0 { 0 } else { line.streak.saturating_add(1) };
            let (channel, number) = (line.channel, line.number);
            for (index, read) in reads[..made].iter().enumerate() {
                let mut rest = index * READ_BYTES..index * READ_BYTES + read.length;
                loop {
                    let bytes = &self.buffer[rest.clone()];
                    let (length, verdict) = self.lines[self.turn].take_first(bytes, read.segment, datagram_bytes);
                    if !self.options.lose.as_mut().is_some_and(|lose| lose()) {
                        match verdict {
                            Ok(believed) => {
                                engine.datagram(channel, number, &self.buffer, rest.start..rest.start + believed)
                            }
                            Err(why) => self.reject(why),
                        }
                    }
                    rest.start += length;
                    if rest.is_empty() {
                        break;
                    }
                }
            }
            if made > 0 {
                return true;
            }
        }
        false
    }

    /// The core never hears of it.
    #[cold]
    fn reject(&mut self, why: Rejection) {
        self.rejected += 1;
        if !self.told.contains(&why) {
            self.told.push(why);
            tracing::warn!("rejecting datagrams at {}: {why}", self.lines[self.turn].group);
        }
    }

    pub(super) fn maintain(&mut self, engine: &Engine, registry: &Registry, now_ns: u64) -> Result<(), Error> {
        let needed = |channel: Channel| engine.channels() >> channel.0 & 1 == 1;
        self.earlier_drops +=
            self.lines.extract_if(.., |line| !needed(line.channel)).map(|line| batch::drops(&line.socket)).sum::<u64>();
        for channel in Channel::all(self.feed.channels.len()).filter(|&channel| needed(channel)) {
            for (number, group) in self.feed.channels[channel.index()].multicast.clone().into_iter().enumerate() {
                if !self.lines.iter().any(|line| (line.channel, line.number) == (channel, number)) {
                    let interface = Interface::find(self.feed.interface(number), group.is_ipv6())?;
                    let sources = self.feed.sources_of(group, engine.publishers());
                    let membership = Membership { group: group.ip(), sources, interface_index: interface.index };
                    let opened = self.open(group, &membership, registry);
                    let socket = opened.map_err(|cause| Error::Join { group, interface: interface.name, cause })?;
                    self.lines.push(Line {
                        socket,
                        channel,
                        number,
                        group,
                        tags: self.keys.for_group(group),
                        membership,
                        echoes: EchoDetector::new(),
                        checked_ns: now_ns,
                        streak: 0,
                    });
                }
            }
        }
        if self.publishers != engine.publishers() {
            self.publishers = engine.publishers().into();
            for Line { socket, group, membership, .. } in &mut self.lines {
                // A join that fails is made again once the line is silent.
                let _ = membership.set_sources(socket, self.feed.sources_of(*group, &self.publishers));
            }
        }
        for at in 0..self.lines.len() {
            let line = &mut self.lines[at];
            if Duration::from_nanos(now_ns - line.checked_ns) >= CHECK_EVERY {
                line.checked_ns = now_ns;
                line.echoes = EchoDetector::new();
                if engine.silence(line.channel, line.number) >= CHECK_EVERY {
                    // The interface may be gone for now, so a failure waits for the next check.
                    let _ = self.restore(at, registry);
                }
            }
        }
        Ok(())
    }

    /// When an interface is deleted and made again, its memberships are gone and no socket is told.
    fn restore(&mut self, at: usize, registry: &Registry) -> Option<()> {
        let line = &mut self.lines[at];
        let interface_index = Interface::find(self.feed.interface(line.number), line.group.is_ipv6()).ok()?.index;
        // A link-local IPv6 group binds its socket to the interface for good.
        let is_bound = matches!(line.group, SocketAddr::V6(group) if group.ip().segments()[0] & 0xf <= 2);
        if !is_bound || interface_index == line.membership.interface_index {
            return line.membership.restore(&line.socket, interface_index).ok();
        }
        let (group, membership) = (line.group, Membership { interface_index, ..line.membership.clone() });
        let socket = self.open(group, &membership, registry).ok()?;
        self.earlier_drops += batch::drops(&std::mem::replace(&mut self.lines[at].socket, socket));
        self.lines[at].membership = membership;
        Some(())
    }

    fn open(&mut self, mut group: SocketAddr, membership: &Membership, registry: &Registry) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(group), Type::DGRAM, None)?;
        // Not SO_REUSEPORT, which would share the datagrams out among the sockets.
        socket.set_reuse_address(true)?;
        match &mut group {
            SocketAddr::V4(_) => socket.set_multicast_all_v4(false)?,
            SocketAddr::V6(group) => {
                group.set_scope_id(membership.interface_index);
                // Older kernels lack it, and binding to the group does most of its work.
                let _ = socket.set_multicast_all_v6(false);
            }
        }
        self.size_buffer(&socket)?;
        if !self.options.no_udp_offload {
            // Without it the kernel gives single datagrams, which are read in batches all the same.
            let _ = tickcast_host::set_socket_option(&socket, libc::SOL_UDP, batch::UDP_GRO, 1);
        }
        if let Some(time) = self.options.busy_poll {
            tickcast_host::set_socket_option(
                &socket,
                libc::SOL_SOCKET,
                libc::SO_BUSY_POLL,
                time.as_micros().min(1_000_000) as i32,
            )?;
        }
        socket.bind(&group.into())?;
        if self.options.watched {
            registry.register(&mut SourceFd(&socket.as_raw_fd()), Token(usize::MAX), Interest::READABLE)?;
        }
        membership.join(&socket).map(|()| socket)
    }

    fn size_buffer(&mut self, socket: &Socket) -> io::Result<()> {
        let wanted = self.options.buffer_bytes.unwrap_or(DEFAULT_BUFFER_BYTES);
        socket.set_recv_buffer_size(wanted)?;
        // The kernel caps it in silence, and reports twice what it grants, to cover its own overhead.
        let granted = socket.recv_buffer_size()? / 2;
        if granted < wanted && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!(
                "the receive buffer is capped at {granted} bytes, and {wanted} were wanted, so bursts will need more \
                 repairs; raise it with `sysctl -w net.core.rmem_max={wanted}`"
            );
        }
        Ok(())
    }

    pub(crate) fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.lines.iter().map(|line| &line.socket)
    }

    pub(crate) fn earlier_drops(&self) -> u64 {
        self.earlier_drops
    }

    pub(super) fn kernel_drops(&self) -> u64 {
        self.earlier_drops + self.lines.iter().map(|line| batch::drops(&line.socket)).sum::<u64>()
    }
}

impl Line {
    /// The first datagram's length, and how much of it is frames and padding that are to be believed.
    #[inline]
    fn take_first(&mut self, bytes: &[u8], segment: usize, datagram_bytes: usize) -> (usize, Result<usize, Rejection>) {
        let exact = (segment > 0).then(|| &bytes[..segment.min(bytes.len())]);
        if let Some(datagram) = exact.filter(|_| self.echoes.is_sampling()) {
            self.echoes.sample(datagram);
        }
        let (length, is_tagged) = match (&self.tags, exact) {
            (None, None) => first_datagram(bytes, datagram_bytes, self.echoes.frames_per_datagram),
            (None, Some(datagram)) => (datagram.len(), has_trailer(datagram)),
            (Some(tags), _) => return check_first(tags, bytes, exact, datagram_bytes),
        };
        (length, if is_tagged { Err(Rejection::NoKey) } else { Ok(length) })
    }
}

#[inline(never)]
fn check_first(
    tags: &Tags,
    bytes: &[u8],
    exact: Option<&[u8]>,
    datagram_bytes: usize,
) -> (usize, Result<usize, Rejection>) {
    let datagram = exact.unwrap_or_else(|| &bytes[..first_tagged_datagram(bytes, datagram_bytes)]);
    (datagram.len(), tags.check(datagram, Timestamp::now()).map(<[u8]>::len))
}
