//! The floor: bare UDP multicast, with no numbering, log, checksum, filter or repair.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};
use tickcast_host::set_socket_option;

use crate::harness::{Receiver, Record, Seen, Sender};

const DATAGRAM_BYTES: usize = 23 * Record::BYTES;
/// The most that fit the 64 KiB of one offloaded send.
const SEGMENTS: usize = 44;
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const UDP_SEGMENT: i32 = 103;
const UDP_GRO: i32 = 104;

pub(crate) struct UdpSender {
    socket: UdpSocket,
    queued: Vec<u8>,
    limit_bytes: usize,
}

impl UdpSender {
    pub(crate) fn open(group: SocketAddrV4, interface: Ipv4Addr, offload: bool) -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        socket.set_multicast_if_v4(&interface)?;
        socket.set_multicast_loop_v4(false)?;
        socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
        if offload {
            set_socket_option(&socket, libc::SOL_UDP, UDP_SEGMENT, DATAGRAM_BYTES as i32)
                .context("this kernel has no segmentation offload; use --no-udp-offload")?;
        }
        socket.connect(&group.into()).with_context(|| format!("cannot send to {group} from {interface}"))?;
        let limit_bytes = DATAGRAM_BYTES * if offload { SEGMENTS } else { 1 };
        Ok(Self { socket: socket.into(), queued: Vec::with_capacity(limit_bytes), limit_bytes })
    }
}

impl Sender for UdpSender {
    #[inline]
    fn send(&mut self, record: &Record) -> Result<bool> {
        self.queued.extend_from_slice(record.bytes());
        if self.queued.len() == self.limit_bytes {
            self.flush()?;
        }
        Ok(true)
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        if !self.queued.is_empty() {
            self.socket.send(&self.queued).context("cannot send a datagram")?;
            self.queued.clear();
        }
        Ok(())
    }
}

pub(crate) struct UdpReceiver {
    socket: UdpSocket,
    buffer: Box<[u8]>,
}

impl UdpReceiver {
    pub(crate) fn open(group: SocketAddrV4, interface: Ipv4Addr, offload: bool) -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
        socket.set_nonblocking(true)?;
        if offload {
            set_socket_option(&socket, libc::SOL_UDP, UDP_GRO, 1)
                .context("this kernel has no receive offload; use --no-udp-offload")?;
        }
        let joined = socket.bind(&group.into()).and_then(|()| socket.join_multicast_v4(group.ip(), &interface));
        joined.with_context(|| format!("cannot join {group} on {interface}"))?;
        Ok(Self { socket: socket.into(), buffer: vec![1; 1 << 16].into() })
    }
}

impl Receiver for UdpReceiver {
    const REPAIRS: bool = false;

    #[inline]
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        match self.socket.recv(&mut self.buffer) {
            Ok(length) => Record::read_all(&self.buffer[..length], &mut take),
            Err(cause) if matches!(cause.kind(), WouldBlock | Interrupted) => {}
            Err(cause) => return Err(cause).context("cannot receive a datagram"),
        }
        Ok(())
    }
}
