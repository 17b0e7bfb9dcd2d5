//! One socket for each group that is needed, bound to that group so that it hears no other on its port.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::{Interest, Registry, Token, unix::SourceFd};
use socket2::{Domain, Socket, Type};
use tickcast_ring::host::{self, Interface, Membership};
use tickcast_trust::{Keys, Rejection, Tags};
use tickcast_wire::{Channel, Feed, Timestamp};

use super::batch::{self, MAX_READS, READ_BYTES};
use super::bounds::{first_datagram, first_tagged_datagram};
use crate::Error;
use crate::engine::Engine;

/// How often a silent line's membership is checked.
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
    checked_ns: u64,
    /// Reads in a row that brought something. Asking for many costs a little, so it waits for a sign of backlog.
    streak: u8,
}

pub(crate) struct Multicast {
    feed: Feed,
    keys: Keys,
    options: SocketOptions,
    lines: Vec<Line>,
    /// Where the next turn starts, so that a busy socket cannot starve the others.
    turn: usize,
    earlier_drops: u64,
    warned: bool,
    pub(super) rejected: u64,
    /// Each reason for that is logged once.
    told: Vec<Rejection>,
}

impl Multicast {
    pub(crate) fn new(feed: Feed, keys: Keys, options: SocketOptions) -> Self {
        Self {
            feed,
            keys,
            options,
            lines: Vec::new(),
            turn: 0,
            earlier_drops: 0,
            warned: false,
            rejected: 0,
            told: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn receive(&mut self, engine: &mut Engine) -> bool {
        let (mut lengths, datagram_bytes) = ([0; MAX_READS], usize::from(self.feed.mtu) - IPV4_AND_UDP_BYTES);
        for _ in 0..self.lines.len() {
            self.turn = if self.turn + 1 < self.lines.len() { self.turn + 1 } else { 0 };
            let (line, buffer) = (&mut self.lines[self.turn], engine.receive_buffer());
            let made = match line.streak {
                0 | 1 => batch::receive_one(&line.socket, buffer).map_or(0, |length| {
                    lengths[0] = length;
                    1
                }),
                _ => batch::receive_many(&line.socket, buffer, &mut lengths),
            };
            line.streak = if made == 0 { 0 } else { line.streak.saturating_add(1) };
            let (channel, number) = (line.channel, line.number);
            for (index, length) in lengths[..made].iter().enumerate() {
                let mut rest = index * READ_BYTES..index * READ_BYTES + length;
                loop {
                    let bytes = &engine.receive_buffer()[rest.clone()];
                    let (length, verdict) = match &self.lines[self.turn].tags {
                        None => match first_datagram(bytes, datagram_bytes) {
                            (length, false) => (length, Ok(length)),
                            (length, true) => (length, Err(Rejection::NoKey)),
                        },
                        Some(tags) => check_first(tags, bytes, datagram_bytes),
                    };
                    if !self.options.lose.as_mut().is_some_and(|lose| lose()) {
                        match verdict {
                            Ok(believed) => engine.datagram(channel, number, rest.start..rest.start + believed),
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
                    let sources = self.feed.sources_of(group)?;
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
                        checked_ns: now_ns,
                        streak: 0,
                    });
                }
            }
        }
        // When an interface is deleted and made again, its memberships are gone and no socket is told.
        for line in &mut self.lines {
            let silence = engine.silence(line.channel, line.number).min(Duration::from_nanos(now_ns - line.checked_ns));
            if silence >= CHECK_EVERY {
                line.checked_ns = now_ns;
                if let Ok(interface) = Interface::find(self.feed.interface(line.number), line.group.is_ipv6()) {
                    let _ = line.membership.restore(&line.socket, interface.index);
                }
            }
        }
        Ok(())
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
            let _ = host::set_socket_option(&socket, libc::SOL_UDP, batch::UDP_GRO, 1);
        }
        if let Some(time) = self.options.busy_poll {
            host::set_socket_option(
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

/// The first datagram's length, and how much of it is frames and padding that the key vouches for.
#[inline(never)]
fn check_first(tags: &Tags, bytes: &[u8], datagram_bytes: usize) -> (usize, Result<usize, Rejection>) {
    let length = first_tagged_datagram(bytes, datagram_bytes);
    (length, tags.check(&bytes[..length], Timestamp::now()).map(<[u8]>::len))
}
