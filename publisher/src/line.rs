//! One multicast group on one interface: the socket, and what to do when the kernel refuses it.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, MsgHdr, Socket, Type};
use tickcast_host::Interface;
use tickcast_trust::Tags;
use tickcast_wire::Timestamp;

use crate::batch::MAX_BATCH_BYTES;
use crate::{Error, Stats};

const UDP_SEGMENT: i32 = 103;
const SEND_BUFFER_BYTES: usize = 4 << 20;
/// A full send buffer slows the publisher to the link's speed. A link that has stopped must not stop it.
const SEND_TIMEOUT: Duration = Duration::from_millis(20);
const WARNING_INTERVAL_NS: u64 = 5_000_000_000;

pub(crate) struct Line {
    socket: Socket,
    group: SocketAddr,
    /// As the user named it, since its index and address may change.
    wanted_interface: Option<String>,
    ttl: u8,
    datagram_bytes: usize,
    offload: bool,
    /// With a key: the group's tags, and room for one send of tagged datagrams.
    tagging: Option<Box<(Tags, Vec<u8>)>>,
    /// Why the last send failed, until it has been dealt with.
    failure: Option<io::Error>,
    next_warning_ns: u64,
}

/// The longest datagram that crosses this interface unfragmented.
pub(crate) fn datagram_limit(interface: &Interface, group: SocketAddr, mtu: u16) -> usize {
    let headers = if group.is_ipv6() { 48 } else { 28 };
    (interface.mtu().unwrap_or(usize::MAX).clamp(576, mtu.into()) - headers) / 8 * 8
}

impl Line {
    pub(crate) fn open(
        group: SocketAddr,
        wanted_interface: Option<&str>,
        ttl: u8,
        datagram_bytes: usize,
        offload: bool,
    ) -> Result<Self, Error> {
        let interface = Interface::find(wanted_interface, group.is_ipv6())?;
        let socket = connect(group, &interface, ttl).map_err(|cause| {
            let cure = match (group, interface.address) {
                (SocketAddr::V6(_), own) if own.is_loopback() => {
                    "IPv6 multicast on loopback needs `ip -6 route add local ff00::/8 dev lo table local`"
                }
                _ => "check that the interface is up, and has an address of the group's family",
            };
            Error::Socket { group, interface: interface.name, cause, cure }
        })?;
        // A kernel too old to know the option would ignore it in a send, and take a batch for one datagram.
        let offload = offload && tickcast_host::set_socket_option(&socket, libc::SOL_UDP, UDP_SEGMENT, 0).is_ok();
        let wanted_interface = wanted_interface.map(Into::into);
        Ok(Self {
            socket,
            group,
            wanted_interface,
            ttl,
            datagram_bytes,
            offload,
            tagging: None,
            failure: None,
            next_warning_ns: 0,
        })
    }

    /// Subscribers that join for other senders will not hear this one. It is no error, since a router may translate it.
    pub(crate) fn warn_unless_among(&self, sources: &[IpAddr]) {
        let own = self.socket.local_addr().ok().and_then(|own| own.as_socket()).map(|own| own.ip());
        if let Some(own) = own.filter(|own| !sources.is_empty() && !sources.contains(own)) {
            tracing::warn!(
                "{} is sent from {own}, which is not among the feed's sources, so subscribers will not hear it; add it",
                self.group
            );
        }
    }

    /// With tags, the datagrams that it is given must be shorter by a trailer.
    pub(crate) fn tagging(self, tags: Option<Tags>) -> Self {
        // Not zeros, so that every page is touched now.
        Self { tagging: tags.map(|tags| Box::new((tags, vec![1; MAX_BATCH_BYTES]))), ..self }
    }

    /// A failure is counted and no more: the frames are logged, so subscribers can have them repaired.
    #[inline]
    pub(crate) fn send(&mut self, datagrams: &[u8], stats: &mut Stats) {
        if self.tagging.is_none() { self.send_as_is(datagrams, stats) } else { self.send_tagged(datagrams, stats) }
    }

    /// Each line has its own tags, so they go on a copy, which costs little beside the hash.
    #[inline(never)]
    fn send_tagged(&mut self, datagrams: &[u8], stats: &mut Stats) {
        let Some(mut tagging) = self.tagging.take() else { return };
        let ((tags, tagged), now) = (&mut *tagging, Timestamp::now());
        let stride = self.datagram_bytes - Tags::TRAILER_BYTES;
        for batch in datagrams.chunks(MAX_BATCH_BYTES / self.datagram_bytes * stride) {
            tagged.clear();
            batch.chunks(stride).for_each(|datagram| tags.append(datagram, now, tagged));
            self.send_as_is(tagged, stats);
        }
        self.tagging = Some(tagging);
    }

    #[inline]
    fn send_as_is(&mut self, datagrams: &[u8], stats: &mut Stats) {
        stats.sent_bytes += datagrams.len() as u64;
        if self.offload && datagrams.len() > self.datagram_bytes {
            match self.send_segmented(datagrams) {
                Ok(_) => return,
                // A device with no checksum offload, or a tunnel, refuses segmentation.
                Err(cause) if matches!(cause.raw_os_error(), Some(libc::EIO | libc::EINVAL)) => {
                    self.stop_offload(&cause)
                }
                Err(cause) => return self.fail(cause, datagrams.len().div_ceil(self.datagram_bytes), stats),
            }
        }
        let mut rest = datagrams;
        while !rest.is_empty() {
            let sent = if rest.len() <= self.datagram_bytes {
                self.socket.send(rest).map(|_| rest.len())
            } else {
                tickcast_host::send_datagrams(&self.socket, rest.chunks(self.datagram_bytes))
            };
            rest = &rest[sent.unwrap_or_else(|cause| {
                self.fail(cause, 1, stats);
                rest.len().min(self.datagram_bytes)
            })..];
        }
    }

    /// Segmentation is asked for in each send that needs it. Set on the socket, it would have the kernel put even a lone
    /// quote in a shared page, which is slower for both ends.
    fn send_segmented(&self, datagrams: &[u8]) -> io::Result<usize> {
        // A cmsghdr is a length, a level and a type.
        const WORD: usize = size_of::<usize>();
        let mut control = [0; 2 * WORD + 8];
        control[..WORD].copy_from_slice(&(WORD + 8 + size_of::<u16>()).to_ne_bytes());
        control[WORD..][..8].copy_from_slice([libc::SOL_UDP, UDP_SEGMENT].map(i32::to_ne_bytes).as_flattened());
        control[WORD + 8..][..2].copy_from_slice(&(self.datagram_bytes as u16).to_ne_bytes());
        self.socket.sendmsg(&MsgHdr::new().with_buffers(&[IoSlice::new(datagrams)]).with_control(&control), 0)
    }

    #[cold]
    fn stop_offload(&mut self, cause: &io::Error) {
        tracing::warn!("segmentation offload to {} was refused ({cause}); sending each datagram by itself", self.group);
        self.offload = false;
    }

    #[cold]
    fn fail(&mut self, cause: io::Error, datagrams: usize, stats: &mut Stats) {
        stats.send_errors += datagrams as u64;
        self.failure = Some(cause);
    }

    /// Called a few times a second. After a failure it opens the socket again, in case the interface was made anew.
    #[cold]
    pub(crate) fn maintain(&mut self, now_ns: u64) {
        let Some(cause) = self.failure.take() else { return };
        let is_full = matches!(cause.raw_os_error(), Some(libc::ENOBUFS | libc::EAGAIN));
        if now_ns >= self.next_warning_ns {
            self.next_warning_ns = now_ns + WARNING_INTERVAL_NS;
            let why = if is_full {
                "datagrams are dropped, as when the transmit queue is full; check the rate, the link and `tc -s qdisc`"
                    .into()
            } else {
                format!("{cause}; check the link and the firewall")
            };
            tracing::warn!("cannot send to {}: {why}. Messages are still logged, for repair", self.group);
        }
        // A new socket would only add its empty buffer to the queue.
        if is_full {
            return;
        }
        if let Ok(line) =
            Self::open(self.group, self.wanted_interface.as_deref(), self.ttl, self.datagram_bytes, self.offload)
        {
            self.socket = line.socket;
        }
    }
}

fn connect(mut group: SocketAddr, interface: &Interface, ttl: u8) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(group), Type::DGRAM, None)?;
    // A datagram over the MTU must fail, not be fragmented in silence. So must one that a full transmit queue drops,
    // which the kernel tells only with RECVERR.
    match (&mut group, interface.address) {
        (SocketAddr::V4(_), IpAddr::V4(own)) => {
            socket.set_multicast_if_v4(&own)?;
            socket.set_multicast_ttl_v4(ttl.into())?;
            tickcast_host::set_socket_option(&socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO)?;
            tickcast_host::set_socket_option(&socket, libc::IPPROTO_IP, libc::IP_RECVERR, 1)?;
        }
        (SocketAddr::V4(_), IpAddr::V6(_)) => return Err(io::ErrorKind::AddrNotAvailable.into()),
        (SocketAddr::V6(group), _) => {
            group.set_scope_id(interface.index);
            socket.set_multicast_if_v6(interface.index)?;
            socket.set_multicast_hops_v6(ttl.into())?;
            tickcast_host::set_socket_option(
                &socket,
                libc::IPPROTO_IPV6,
                libc::IPV6_MTU_DISCOVER,
                libc::IPV6_PMTUDISC_DO,
            )?;
            tickcast_host::set_socket_option(&socket, libc::IPPROTO_IPV6, libc::IPV6_RECVERR, 1)?;
        }
    }
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.set_write_timeout(Some(SEND_TIMEOUT))?;
    socket.connect(&group.into())?;
    Ok(socket)
}
