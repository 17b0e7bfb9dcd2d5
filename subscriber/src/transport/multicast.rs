//! Receives multicast over a datagram transport: joins the lines that the engine needs, and gives it each datagram
//! that passes the feed's key.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use mio::{Interest, Registry, Token, unix::SourceFd};
use tickcast_host::{DatagramReceiver, Interface, Membership, Received, UdpReceiverOptions};
use tickcast_trust::{Keys, Rejection, Tags};
use tickcast_wire::{Channel, Feed, Timestamp};

use super::bounds::{EchoDetector, first_datagram, first_tagged_datagram, has_trailer};
use crate::Error;
use crate::engine::Engine;

/// How often a line is checked: its membership if it is silent, and whether its publisher, which may be new, echoes.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const IPV4_AND_UDP_BYTES: usize = 28;

/// [`Builder`](crate::Builder) says what each means.
#[derive(Default)]
pub(crate) struct SocketOptions {
    pub(crate) udp: UdpReceiverOptions,
    pub(crate) xdp: bool,
    pub(crate) lose: Option<Box<dyn FnMut() -> bool + Send>>,
}

/// One multicast group on one interface.
struct Line {
    channel: Channel,
    /// 0 for line A, and 1 for line B.
    index: usize,
    group: SocketAddr,
    tags: Option<Tags>,
    echoes: EchoDetector,
    /// `None` while it is not joined.
    checked_ns: Option<u64>,
}

/// See [`Live`](super::Live) for the layout.
#[repr(C)]
pub(crate) struct Multicast<R> {
    pub(super) transport: R,
    /// All of the feed's lines. The transport knows each by its place here.
    lines: Vec<Line>,
    feed: Feed,
    lose: Option<Box<dyn FnMut() -> bool + Send>>,
    /// Whether the poller watches the transport. For a subscriber that spins, that would only slow the sender's kernel.
    is_watched: bool,
    /// The senders that the lines were last joined for, if they are source-specific.
    publishers: Vec<IpAddr>,
    /// Each reason for a rejection is logged once.
    logged: Vec<Rejection>,
}

impl<R: DatagramReceiver> Multicast<R> {
    pub(super) fn new(transport: R, feed: Feed, keys: &Keys, options: SocketOptions, is_watched: bool) -> Self {
        let mut lines = Vec::new();
        for (channel, spec) in Channel::all(feed.channels.len()).zip(&feed.channels) {
            for (index, &group) in spec.multicast.iter().enumerate() {
                let tags = keys.for_group(group);
                lines.push(Line { channel, index, group, tags, echoes: EchoDetector::new(), checked_ns: None });
            }
        }
        Self { transport, lines, feed, lose: options.lose, is_watched, publishers: Vec::new(), logged: Vec::new() }
    }

    #[inline]
    pub(super) fn receive(&mut self, engine: &mut Engine) -> bool {
        let needs_bounds = |line: usize| self.lines[line].echoes.is_sampling();
        let Some(Received { line, buffer, reads }) = self.transport.receive(needs_bounds) else {
            engine.note_sockets_empty();
            return false;
        };
        let (line, usual_bytes) = (&mut self.lines[line], usize::from(self.feed.mtu) - IPV4_AND_UDP_BYTES);
        for read in reads {
            let mut rest = read.place.clone();
            loop {
                let (length, checked) = line.check_first(&buffer[rest.clone()], read.datagram_bytes, usual_bytes);
                if !self.lose.as_mut().is_some_and(|lose| lose()) {
                    match checked {
                        Ok(frames) => {
                            engine.datagram(line.channel, line.index, buffer, rest.start..rest.start + frames)
                        }
                        Err(why) => {
                            engine.count_rejected();
                            log_once(&mut self.logged, why, line.group);
                        }
                    }
                }
                rest.start += length;
                if rest.is_empty() {
                    break;
                }
            }
        }
        true
    }

    pub(super) fn maintain(&mut self, engine: &Engine, registry: &Registry, now_ns: u64) -> Result<(), Error> {
        let watch = |descriptor: BorrowedFd<'_>| match self.is_watched {
            true => registry.register(&mut SourceFd(&descriptor.as_raw_fd()), Token(usize::MAX), Interest::READABLE),
            false => Ok(()),
        };
        for (id, line) in self.lines.iter_mut().enumerate() {
            if !engine.follows(line.channel) && line.checked_ns.take().is_some() {
                self.transport.leave(id);
            }
        }
        for (id, line) in self.lines.iter_mut().enumerate().filter(|(_, line)| engine.follows(line.channel)) {
            let group = line.group;
            let interface = || Interface::find(self.feed.interface(line.index), group.is_ipv6());
            let sources = || self.feed.sources_of(group, engine.view().publishers());
            if line.checked_ns.is_some() && self.publishers != engine.view().publishers() {
                // A join that fails is made again once the line is silent.
                let _ = self.transport.set_sources(id, sources());
            }
            match line.checked_ns {
                None => {
                    let Interface { name, index, .. } = interface()?;
                    let membership = Membership { group, sources: sources(), interface_index: index };
                    let joined = self.transport.join(id, membership, &watch);
                    joined.map_err(|cause| Error::of_join(group, name, cause))?;
                }
                Some(checked_ns) if Duration::from_nanos(now_ns - checked_ns) < CHECK_EVERY => continue,
                // When an interface is deleted and made again, its memberships are gone and no socket is told. It may
                // still be missing, so a failure waits for the next check.
                Some(_) if engine.view().silence(line.channel, line.index) >= CHECK_EVERY => {
                    let _ = interface().map(|interface| self.transport.restore(id, interface.index, &watch));
                }
                Some(_) => {}
            }
            line.checked_ns = Some(now_ns);
            line.echoes = EchoDetector::new();
        }
        engine.view().publishers().clone_into(&mut self.publishers);
        Ok(())
    }
}

impl Line {
    /// The first datagram's length, and how much of it is frames and padding, unless the key rejects it.
    #[inline]
    fn check_first(
        &mut self,
        bytes: &[u8],
        datagram_bytes: Option<usize>,
        usual_bytes: usize,
    ) -> (usize, Result<usize, Rejection>) {
        let exact = datagram_bytes.map(|length| &bytes[..length.min(bytes.len())]);
        if let Some(datagram) = exact.filter(|_| self.echoes.is_sampling()) {
            self.echoes.sample(datagram);
        }
        let (length, is_tagged) = match (&self.tags, exact) {
            (None, None) => first_datagram(bytes, usual_bytes, self.echoes.frames_per_datagram),
            (None, Some(datagram)) => (datagram.len(), has_trailer(datagram)),
            (Some(tags), _) => return check_tag(tags, bytes, exact, usual_bytes),
        };
        (length, if is_tagged { Err(Rejection::NoKey) } else { Ok(length) })
    }
}

#[inline(never)]
fn check_tag(tags: &Tags, bytes: &[u8], exact: Option<&[u8]>, usual_bytes: usize) -> (usize, Result<usize, Rejection>) {
    let datagram = exact.unwrap_or_else(|| &bytes[..first_tagged_datagram(bytes, usual_bytes)]);
    (datagram.len(), tags.check(datagram, Timestamp::now()).map(<[u8]>::len))
}

#[cold]
fn log_once(logged: &mut Vec<Rejection>, why: Rejection, group: SocketAddr) {
    if !logged.contains(&why) {
        logged.push(why);
        tracing::warn!("rejecting datagrams at {group}: {why}");
    }
}
