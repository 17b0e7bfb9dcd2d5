//! The datagram transport that a publisher chose.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tickcast_host::{DatagramSender, Interface, SendError, UdpSender, XdpSender, XdpStatus};
use tickcast_wire::Feed;

use crate::Error;

/// [`Builder`](crate::Builder) says what each means.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TransportOptions {
    pub(crate) udp_offload: bool,
    pub(crate) xdp: bool,
}

pub(crate) enum Transport {
    Udp(UdpSender),
    Xdp(XdpSender),
}

impl Transport {
    pub(crate) fn new(feed: &Feed, datagram_bytes: usize, options: TransportOptions) -> Self {
        match options.xdp {
            false => Self::Udp(UdpSender::new(datagram_bytes, feed.ttl, options.udp_offload)),
            true => Self::Xdp(XdpSender::new(datagram_bytes, feed.ttl, feed.mtu)),
        }
    }

    pub(crate) fn xdp(&self) -> Vec<XdpStatus> {
        if let Self::Xdp(xdp) = self { xdp.status() } else { Vec::new() }
    }
}

/// Checks what it can of AF_XDP without taking a queue, so that a standby does not learn of a fault when it is needed.
pub fn check_xdp(feed: &Feed) -> Result<(), Error> {
    let groups = feed.channels.first().map_or(&[][..], |channel| &channel.multicast);
    for (line, group) in groups.iter().enumerate() {
        XdpSender::check(&Interface::find(feed.interface(line), group.is_ipv6())?, feed.ttl, feed.mtu)?;
    }
    Ok(())
}

impl DatagramSender for Transport {
    fn open(&mut self, line: usize, group: SocketAddr, interface: &Interface) -> io::Result<IpAddr> {
        match self {
            Self::Udp(udp) => udp.open(line, group, interface),
            Self::Xdp(xdp) => xdp.open(line, group, interface),
        }
    }

    #[inline]
    fn send(&mut self, line: usize, datagrams: &[u8]) -> Result<(), SendError> {
        match self {
            Self::Udp(udp) => udp.send(line, datagrams),
            Self::Xdp(xdp) => xdp.send(line, datagrams),
        }
    }

    #[inline]
    fn send_with<T>(
        &mut self,
        line: usize,
        items: impl Iterator<Item = T>,
        write: impl FnMut(T, &mut [u8]) -> usize,
    ) -> Result<(), SendError> {
        match self {
            Self::Udp(udp) => udp.send_with(line, items, write),
            Self::Xdp(xdp) => xdp.send_with(line, items, write),
        }
    }
}
