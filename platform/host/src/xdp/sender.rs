//! Sends each line's datagrams through one AF_XDP socket for each interface, with one system call for a send.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Instant;

use super::card::Card;
use super::headers::{self, Headers};
use super::send_queue::SendQueue;
use super::socket::RESTART_TIMEOUT;
use super::status::XdpStatus;
use crate::{DatagramSender, HostError, Interface, SendError, udp};

/// A [`DatagramSender`] over AF_XDP. What it sends is not looped back to this host.
pub struct XdpSender {
    lines: Vec<Option<Line>>,
    queues: Vec<SendQueue>,
    datagram_bytes: usize,
    ttl: u8,
    feed_mtu: u16,
}

struct Line {
    headers: Headers,
    /// Its place in `queues`.
    queue: usize,
    /// It sends nothing. The kernel chose the source address for it, and keeps its port from others.
    _socket: UdpSocket,
}

impl XdpSender {
    /// A datagram with its IP and UDP headers must fit `feed_mtu`, and the interface's.
    pub fn new(datagram_bytes: usize, ttl: u8, feed_mtu: u16) -> Self {
        Self { lines: Vec::new(), queues: Vec::new(), datagram_bytes, ttl, feed_mtu }
    }

    /// Checks all that it can of an interface without taking a queue, for a publisher that will start later.
    pub fn check(interface: &Interface, ttl: u8, feed_mtu: u16) -> Result<(), HostError> {
        SendQueue::open_socket(&find_card(interface, ttl, feed_mtu)?, Instant::now() + RESTART_TIMEOUT).map(drop)
    }

    /// What it got on each interface.
    pub fn status(&self) -> Vec<XdpStatus> {
        self.queues.iter().map(SendQueue::status).collect()
    }

    fn close_unused_queues(&mut self) {
        for queue in (0..self.queues.len()).rev() {
            if self.lines.iter().flatten().all(|line| line.queue != queue) {
                self.queues.remove(queue);
                self.lines.iter_mut().flatten().filter(|line| line.queue > queue).for_each(|line| line.queue -= 1);
            }
        }
    }
}

fn find_card(interface: &Interface, ttl: u8, feed_mtu: u16) -> Result<Card, HostError> {
    let card = Card::find(interface.index, feed_mtu)?;
    let (what, cure) = match (card.is_loopback, ttl) {
        (true, _) => ("loopback", "name a network card with --interface"),
        (_, 0) => ("a TTL of 0", "raise the feed's ttl"),
        _ => return Ok(card),
    };
    Err(HostError(format!(
        "cannot use AF_XDP on {}: what it sends never reaches this host's own subscribers, and {what} reaches no others; \
         {cure}, or on one host do without AF_XDP and use --transport shm",
        card.name
    )))
}

impl DatagramSender for XdpSender {
    fn open(&mut self, line: usize, group: SocketAddr, interface: &Interface) -> io::Result<IpAddr> {
        let card = find_card(interface, self.ttl, self.feed_mtu)?;
        // An interface that was made again may take less than it did.
        if headers::packet_bytes(group, self.datagram_bytes) > card.longest_packet {
            let why = format!("its MTU is too low for datagrams of {} bytes", self.datagram_bytes);
            return Err(HostError(format!("cannot use AF_XDP on {}: {why}; raise it", card.name)).into());
        }
        let socket = udp::connect(group, interface, self.ttl)?;
        let source = socket.local_addr()?;
        let headers = Headers::new(card.ethernet_address, source, group, self.ttl);
        self.lines.resize_with(self.lines.len().max(line + 1), || None);
        let sound = self.queues.iter().position(|queue| queue.card.index == card.index && queue.socket.is_bound());
        if sound.is_none() {
            // A publisher that runs must not hold up its other line.
            let timeout = if self.lines[line].is_some() { Default::default() } else { RESTART_TIMEOUT };
            let queue = SendQueue::open(card, Instant::now() + timeout)?;
            tracing::info!("sending by {}; subscribers on this host need --transport shm", queue.status());
            self.queues.push(queue);
        }
        self.lines[line] = Some(Line { headers, queue: sound.unwrap_or(self.queues.len() - 1), _socket: socket });
        self.close_unused_queues();
        Ok(source.ip())
    }

    #[inline]
    fn send(&mut self, line: usize, datagrams: &[u8]) -> Result<(), SendError> {
        self.send_with(line, datagrams.chunks(self.datagram_bytes), |datagram, buffer| {
            buffer[..datagram.len()].copy_from_slice(datagram);
            datagram.len()
        })
    }

    #[inline]
    fn send_with<T>(
        &mut self,
        line: usize,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(T, &mut [u8]) -> usize,
    ) -> Result<(), SendError> {
        let Line { headers, queue, .. } = self.lines[line].as_ref().expect("the line is open");
        let queue = &mut self.queues[*queue];
        for item in items {
            queue.push(|buffer| headers.write_packet(buffer, |room| write(item, &mut room[..self.datagram_bytes])));
        }
        queue.flush()
    }
}
