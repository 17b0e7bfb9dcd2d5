//! The baseline: bare UDP multicast, with no sequence numbers, log, checksum, filter or repair.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

use anyhow::{Context, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use tickcast_host::{enable_receive_offload, set_segment_bytes};

use crate::harness::{Receiver, Record, Seen, Sender};

const DATAGRAM_BYTES: usize = 23 * Record::BYTES;
/// The most that fit the 64 KiB of one offloaded send.
const SEGMENTS: usize = 44;
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

fn socket() -> Result<UdpSocket> {
    Ok(net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?.into())
}

pub(crate) struct BareSender {
    socket: UdpSocket,
    queued: Vec<u8>,
    limit_bytes: usize,
}

impl BareSender {
    pub(crate) fn open(group: SocketAddrV4, interface: Ipv4Addr, offload: bool) -> Result<Self> {
        let socket = socket()?;
        sockopt::set_ip_multicast_if(&socket, &interface)?;
        socket.set_multicast_loop_v4(false)?;
        sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER_BYTES)?;
        if offload {
            set_segment_bytes(&socket, DATAGRAM_BYTES as u16)
                .context("this kernel has no segmentation offload; use --no-udp-offload")?;
        }
        socket.connect(group).with_context(|| format!("cannot send to {group} from {interface}"))?;
        let limit_bytes = DATAGRAM_BYTES * if offload { SEGMENTS } else { 1 };
        Ok(Self { socket, queued: Vec::with_capacity(limit_bytes), limit_bytes })
    }
}

impl Sender for BareSender {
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

pub(crate) struct BareReceiver {
    socket: UdpSocket,
    buffer: Box<[u8]>,
}

impl BareReceiver {
    pub(crate) fn open(group: SocketAddrV4, interface: Ipv4Addr, offload: bool) -> Result<Self> {
        let socket = socket()?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER_BYTES)?;
        socket.set_nonblocking(true)?;
        if offload {
            enable_receive_offload(&socket).context("this kernel has no receive offload; use --no-udp-offload")?;
        }
        let join = |()| sockopt::set_ip_add_membership(&socket, group.ip(), &interface);
        net::bind(&socket, &group).and_then(join).with_context(|| format!("cannot join {group} on {interface}"))?;
        Ok(Self { socket, buffer: vec![1; 1 << 16].into() })
    }
}

impl Receiver for BareReceiver {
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
