//! Receives multicast over a datagram transport: joins the lines that the engine needs, and gives it each datagram.
//! With a key it gives only those that pass, decrypted where they lie.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use mio::{Interest, Registry, Token, unix::SourceFd};
use tickcast_host::{DatagramReceiver, Interface, Membership, Received, UdpReceiverOptions};
use tickcast_trust::{Decryptor, Keys, Rejection, is_encrypted};
use tickcast_wire::{Channel, Feed, Timestamp};

use super::bounds::{EchoDetector, first_datagram};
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
    decryptor: Option<Decryptor>,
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
                let decryptor = Decryptor::new(keys, group);
                lines.push(Line { channel, index, group, decryptor, echoes: EchoDetector::new(), checked_ns: None });
            }
        }
        Self { transport, lines, feed, lose: options.lose, is_watched, publishers: Vec::new(), logged: Vec::new() }
    }

    #[inline]
    pub(super) fn receive(&mut self, engine: &mut Engine) -> bool {
        let needs_bounds = |line: usize| self.lines[line].needs_bounds();
        let Some(Received { line, buffer, reads }) = self.transport.receive(needs_bounds) else {
            engine.note_sockets_empty();
            return false;
        };
        let (line, usual_bytes) = (&mut self.lines[line], usize::from(self.feed.mtu) - IPV4_AND_UDP_BYTES);
        // Only a key needs the time.
        let now = if line.decryptor.is_some() { Timestamp::now() } else { Timestamp(0) };
        for read in reads {
            let mut rest = read.place.clone();
            loop {
                let (length, checked) =
                    line.check_first(&mut buffer[rest.clone()], read.datagram_bytes, usual_bytes, now);
                if !self.lose.as_mut().is_some_and(|lose| lose()) {
                    match checked {
                        Ok(frames) => {
                            let place = rest.start + frames.start..rest.start + frames.end;
                            engine.datagram(line.channel, line.index, buffer, place);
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
    #[inline]
    fn needs_bounds(&self) -> bool {
        self.decryptor.is_some() || self.echoes.is_sampling()
    }

    /// The first datagram's length, and where in it the frames and padding lie, unless it is rejected.
    #[inline]
    fn check_first(
        &mut self,
        bytes: &mut [u8],
        datagram_bytes: Option<usize>,
        usual_bytes: usize,
        now: Timestamp,
    ) -> (usize, Result<Range<usize>, Rejection>) {
        let mut length = datagram_bytes.map_or(bytes.len(), |length| length.min(bytes.len()));
        if let Some(decryptor) = &mut self.decryptor {
            return (length, decryptor.decrypt(&mut bytes[..length], now));
        } else if is_encrypted(bytes) {
            return (length, Err(Rejection::NoKey));
        }
        if datagram_bytes.is_none() {
            length = first_datagram(bytes, usual_bytes, self.echoes.frames_per_datagram);
        } else if self.echoes.is_sampling() {
            self.echoes.sample(&bytes[..length]);
        }
        (length, Ok(0..length))
    }
}

#[cold]
fn log_once(logged: &mut Vec<Rejection>, why: Rejection, group: SocketAddr) {
    if !logged.contains(&why) {
        logged.push(why);
        tracing::warn!("rejecting datagrams at {group}: {why}");
    }
}
