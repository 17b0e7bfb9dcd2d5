//! Sends each line's datagrams on a connected socket, in as few system calls as the kernel allows.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType};

use super::batch;
use crate::socket_options::{set_option, set_segment_bytes};
use crate::{DatagramSender, Interface, SendError, datagrams_per_send};

const SEND_BUFFER_BYTES: usize = 4 << 20;
/// A full send buffer slows the publisher to the link's speed. A link that has stopped must not stop it.
pub(crate) const SEND_TIMEOUT: Duration = Duration::from_millis(20);

/// A [`DatagramSender`] over UDP sockets.
pub struct UdpSender {
    sockets: Vec<Option<SendSocket>>,
    datagram_bytes: usize,
    ttl: u8,
    offload: bool,
    /// What `send_with` lends: room for one offloaded send.
    buffer: Box<[u8]>,
}

struct SendSocket {
    socket: UdpSocket,
    group: SocketAddr,
    offload: bool,
}

impl UdpSender {
    /// With `offload`, a send of many datagrams uses segmentation offload where the kernel allows it.
    pub fn new(datagram_bytes: usize, ttl: u8, offload: bool) -> Self {
        // Not zeros, so that every page is touched now.
        let buffer = vec![1; datagrams_per_send(datagram_bytes) * datagram_bytes].into();
        Self { sockets: Vec::new(), datagram_bytes, ttl, offload, buffer }
    }
}

impl DatagramSender for UdpSender {
    fn open(&mut self, line: usize, group: SocketAddr, interface: &Interface) -> io::Result<IpAddr> {
        let socket = connect(group, interface, self.ttl)?;
        let source = socket.local_addr()?.ip();
        self.sockets.resize_with(self.sockets.len().max(line + 1), || None);
        // A kernel too old to know the option would ignore it in a send, and take a batch for one datagram.
        let can_offload = || self.offload && set_segment_bytes(&socket, 0).is_ok();
        let offload = self.sockets[line].as_ref().map_or_else(can_offload, |old| old.offload);
        self.sockets[line] = Some(SendSocket { socket, group, offload });
        Ok(source)
    }

    #[inline]
    fn send(&mut self, line: usize, datagrams: &[u8]) -> Result<(), SendError> {
        let socket = self.sockets[line].as_mut().expect("the line is open");
        if datagrams.len() > self.datagram_bytes {
            return socket.send_batch(datagrams, self.datagram_bytes);
        }
        let sent = net::send(&socket.socket, datagrams, SendFlags::empty());
        sent.map(drop).map_err(|cause| SendError { datagrams: 1, cause: cause.into() })
    }

    fn send_with<T>(
        &mut self,
        line: usize,
        mut items: impl Iterator<Item = T>,
        mut write: impl FnMut(T, &mut [u8]) -> usize,
    ) -> Result<(), SendError> {
        let socket = self.sockets[line].as_mut().expect("the line is open");
        let mut outcome = Ok(());
        loop {
            let rooms = self.buffer.chunks_mut(self.datagram_bytes);
            match rooms.zip(&mut items).map(|(room, item)| write(item, room)).sum() {
                0 => return outcome,
                length => outcome = combine(outcome, socket.send_batch(&self.buffer[..length], self.datagram_bytes)),
            }
        }
    }
}

impl SendSocket {
    fn send_batch(&mut self, mut datagrams: &[u8], datagram_bytes: usize) -> Result<(), SendError> {
        if self.offload && datagrams.len() > datagram_bytes {
            match batch::send_segmented(&self.socket, datagrams, datagram_bytes) {
                Ok(()) => return Ok(()),
                // A device with no checksum offload, or a tunnel, refuses segmentation.
                Err(cause) if matches!(Errno::from_io_error(&cause), Some(Errno::IO | Errno::INVAL)) => {
                    let group = self.group;
                    tracing::warn!(
                        "segmentation offload to {group} was refused ({cause}); sending each datagram by itself"
                    );
                    self.offload = false;
                }
                Err(cause) => return Err(SendError { datagrams: datagrams.len().div_ceil(datagram_bytes), cause }),
            }
        }
        let mut outcome = Ok(());
        while !datagrams.is_empty() {
            let sent = if datagrams.len() <= datagram_bytes {
                net::send(&self.socket, datagrams, SendFlags::empty()).map_err(io::Error::from)
            } else {
                batch::send_many(&self.socket, datagrams, datagram_bytes)
            };
            let done = *sent.as_ref().unwrap_or(&datagram_bytes);
            outcome = combine(outcome, sent.map(drop).map_err(|cause| SendError { datagrams: 1, cause }));
            datagrams = &datagrams[done.min(datagrams.len())..];
        }
        outcome
    }
}

fn combine(earlier: Result<(), SendError>, later: Result<(), SendError>) -> Result<(), SendError> {
    match (earlier, later) {
        (Err(earlier), Err(later)) => Err(SendError { datagrams: earlier.datagrams + later.datagrams, ..later }),
        (earlier, later) => earlier.and(later),
    }
}

pub(crate) fn connect(mut group: SocketAddr, interface: &Interface, ttl: u8) -> io::Result<UdpSocket> {
    let family = if group.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = UdpSocket::from(net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?);
    // A datagram over the MTU must fail, not be fragmented in silence. So must one that a full transmit queue drops,
    // which the kernel reports only with RECVERR.
    match (&mut group, interface.address) {
        (SocketAddr::V4(_), IpAddr::V4(own)) => {
            sockopt::set_ip_multicast_if(&socket, &own)?;
            sockopt::set_ip_multicast_ttl(&socket, ttl.into())?;
            sockopt::set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::DO)?;
            set_option(&socket, libc::IPPROTO_IP, libc::IP_RECVERR, 1)?;
        }
        (SocketAddr::V4(_), IpAddr::V6(_)) => return Err(io::ErrorKind::AddrNotAvailable.into()),
        (SocketAddr::V6(group), _) => {
            group.set_scope_id(interface.index);
            sockopt::set_ipv6_multicast_if(&socket, interface.index)?;
            sockopt::set_ipv6_multicast_hops(&socket, ttl.into())?;
            sockopt::set_ipv6_mtu_discover(&socket, Ipv6PathMtuDiscovery::DO)?;
            set_option(&socket, libc::IPPROTO_IPV6, libc::IPV6_RECVERR, 1)?;
        }
    }
    sockopt::set_socket_send_buffer_size(&socket, SEND_BUFFER_BYTES)?;
    socket.set_write_timeout(Some(SEND_TIMEOUT))?;
    socket.connect(group).map(|()| socket)
}
