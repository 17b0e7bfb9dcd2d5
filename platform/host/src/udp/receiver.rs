//! Receives each line on a socket of its own, into one buffer, taking the sockets in turn.

use std::io;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::net::{RecvFlags, recv};

use super::GroupSocket;
use super::batch::{self, MAX_READS, READ_BYTES};
use crate::socket_options::{enable_receive_offload, set_option};
use crate::{DatagramReceiver, Membership, QueueGauge, Read, Received, Watch};

/// How a [`UdpReceiver`] sets up its sockets.
#[derive(Clone, Copy, Debug)]
pub struct UdpReceiverOptions {
    /// Each socket's receive buffer. A warning is logged if the kernel grants less.
    pub buffer_bytes: usize,
    /// Whether the kernel may hand over many datagrams as one.
    pub offload: bool,
    /// How long each read may poll the network card's queue itself.
    pub busy_poll: Option<Duration>,
}

impl Default for UdpReceiverOptions {
    fn default() -> Self {
        Self { buffer_bytes: 4 << 20, offload: true, busy_poll: None }
    }
}

/// A [`DatagramReceiver`] over UDP sockets.
// The buffer comes first, as in the subscriber's other transports, so that the subscriber finds it with no branch.
#[repr(C)]
pub struct UdpReceiver {
    buffer: Box<[u8]>,
    reads: [Read; MAX_READS],
    lines: Vec<JoinedLine>,
    /// The line that was read last, so that a busy one cannot starve the others.
    turn: usize,
    options: UdpReceiverOptions,
    /// The drops on sockets that are closed.
    earlier_drops: u64,
    has_warned: bool,
}

struct JoinedLine {
    line: usize,
    group: GroupSocket,
    /// Reads in a row that brought something. Asking for many costs a little, so it waits for a sign of backlog.
    streak: u8,
}

impl UdpReceiver {
    /// A receiver that has joined nothing yet.
    pub fn new(options: UdpReceiverOptions) -> Self {
        // Not zeros, so that every page is touched now.
        let (buffer, reads) = (vec![1; MAX_READS * READ_BYTES].into(), Default::default());
        Self { buffer, reads, lines: Vec::new(), turn: 0, options, earlier_drops: 0, has_warned: false }
    }

    fn group(&mut self, line: usize) -> io::Result<&mut GroupSocket> {
        let joined = self.lines.iter_mut().find(|joined| joined.line == line);
        joined.map(|joined| &mut joined.group).ok_or(io::ErrorKind::NotConnected.into())
    }
}

impl DatagramReceiver for UdpReceiver {
    fn join(&mut self, line: usize, membership: Membership, watch: Watch<'_>) -> io::Result<()> {
        let UdpReceiverOptions { buffer_bytes: wanted, offload, busy_poll } = self.options;
        let group = GroupSocket::open(membership, wanted)?;
        let granted = group.buffer_bytes()?;
        if granted < wanted && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "the receive buffer is capped at {granted} bytes, and {wanted} were wanted, so bursts will need more \
                 repairs; raise it with `sysctl -w net.core.rmem_max={wanted}`"
            );
        }
        if offload {
            // Without it the kernel gives single datagrams, which are read in batches all the same.
            let _ = enable_receive_offload(group.socket());
        }
        if let Some(time) = busy_poll {
            set_option(group.socket(), libc::SOL_SOCKET, libc::SO_BUSY_POLL, time.as_micros().min(1_000_000) as i32)?;
        }
        watch(group.socket().as_fd())?;
        self.leave(line);
        self.lines.push(JoinedLine { line, group, streak: 0 });
        Ok(())
    }

    fn leave(&mut self, line: usize) {
        let left = self.lines.extract_if(.., |joined| joined.line == line);
        self.earlier_drops += left.map(|joined| joined.group.drops()).sum::<u64>();
    }

    fn set_sources(&mut self, line: usize, sources: Vec<IpAddr>) -> io::Result<()> {
        self.group(line)?.set_sources(sources)
    }

    fn restore(&mut self, line: usize, interface_index: u32, watch: Watch<'_>) -> io::Result<()> {
        let group = self.group(line)?;
        if group.can_move_to(interface_index) {
            return group.restore(interface_index);
        }
        let membership = Membership { interface_index, ..group.membership.clone() };
        self.join(line, membership, watch)
    }

    /// An error counts as nothing received: the caller deals with the silence that follows.
    #[inline]
    fn receive(&mut self, needs_bounds: impl Fn(usize) -> bool) -> Option<Received<'_>> {
        for _ in 0..self.lines.len() {
            self.turn = if self.turn + 1 < self.lines.len() { self.turn + 1 } else { 0 };
            let JoinedLine { line, group, streak } = &mut self.lines[self.turn];
            let count = match streak {
                2.. => batch::receive_many(group.socket(), &mut self.buffer, &mut self.reads),
                _ if needs_bounds(*line) => batch::receive_many(group.socket(), &mut self.buffer, &mut self.reads[..1]),
                _ => recv(group.socket(), &mut self.buffer[..], RecvFlags::DONTWAIT).map_or(0, |(length, _)| {
                    self.reads[0] = Read { place: 0..length, datagram_bytes: None };
                    1
                }),
            };
            *streak = if count == 0 { 0 } else { streak.saturating_add(1) };
            if count > 0 {
                return Some(Received { line: *line, buffer: &mut self.buffer, reads: &self.reads[..count] });
            }
        }
        None
    }

    #[inline]
    fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    fn drops(&self) -> u64 {
        self.earlier_drops + self.lines.iter().map(|joined| joined.group.drops()).sum::<u64>()
    }

    fn gauge(&self) -> io::Result<QueueGauge> {
        let copies = self.lines.iter().map(|joined| joined.group.socket().as_fd().try_clone_to_owned());
        Ok(QueueGauge { sockets: copies.collect::<io::Result<_>>()?, others: None, earlier_drops: self.earlier_drops })
    }
}
