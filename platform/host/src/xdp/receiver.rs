//! Receives each line from the AF_XDP sockets of its interface, and lends each packet where the kernel put it.
//!
//! Each line has a UDP socket too. Its membership is what makes the card and the switches deliver the group, and it gets
//! whatever the program passes: a fragmented datagram, an uncut batch, or one that a publisher on this host looped back.
#![allow(unsafe_code)]

use std::io;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use super::attachment::Attachment;
use super::card::Card;
use super::gauge::XdpGauge;
use super::headers;
use super::passed::PassedDatagrams;
use super::program::Route;
use super::receive_queue::ReceiveQueue;
use super::socket::RESTART_TIMEOUT;
use super::status::XdpStatus;
use crate::datagram::QueueCounters;
use crate::udp::MAX_READS;
use crate::{DatagramReceiver, HostError, Membership, QueueGauge, Read, Received, UdpReceiverOptions, Watch};

/// A [`DatagramReceiver`] over AF_XDP. Once it has joined a line on an interface, it holds that until it is dropped.
// See `UdpReceiver` for why the buffer comes first.
#[repr(C)]
pub struct XdpReceiver {
    /// What was last lent. It is empty, or lies in a buffer that this owns and that nothing else uses until the next
    /// receive: a packet that has not been given back, the buffer of `passed`, or `copy`.
    lent: NonNull<[u8]>,
    reads: Vec<Read>,
    /// The queues of all the interfaces, each with its interface's index.
    queues: Vec<(u32, ReceiveQueue)>,
    /// The queue that was read last, so that a busy one cannot starve the others.
    turn: usize,
    /// Whether that queue's packet has yet to be given back.
    holds_packet: bool,
    /// What each line has joined, by its number.
    lines: Vec<Option<Membership>>,
    passed: PassedDatagrams,
    /// The lent packet, if its queue was closed meanwhile.
    copy: Vec<u8>,
    attachments: Vec<Attachment>,
    gauge: Arc<XdpGauge>,
    feed_mtu: u16,
    socket_bytes: usize,
    /// The last failure to attach again, so that it is logged once.
    failure: Option<HostError>,
    /// When it last closed the sockets of a deleted interface, whose locked memory the kernel frees a little later.
    closed_at: Option<Instant>,
}

// SAFETY: `lent` points only into memory that it owns, and its other fields are `Send`.
unsafe impl Send for XdpReceiver {}

impl XdpReceiver {
    /// A receiver that has joined nothing yet. `sleeps` says that its caller waits for descriptors when it has nothing.
    pub fn new(options: UdpReceiverOptions, feed_mtu: u16, sleeps: bool) -> io::Result<Self> {
        Ok(Self {
            lent: NonNull::from(&mut []),
            reads: Vec::with_capacity(MAX_READS),
            queues: Vec::new(),
            turn: 0,
            holds_packet: false,
            lines: Vec::new(),
            passed: PassedDatagrams::new(options, sleeps)?,
            copy: Vec::new(),
            attachments: Vec::new(),
            gauge: Arc::default(),
            feed_mtu,
            socket_bytes: options.buffer_bytes,
            failure: None,
            closed_at: None,
        })
    }

    /// What a receiver would get on an interface. It holds that for a moment, and takes no datagram.
    pub fn check(interface_index: u32, options: UdpReceiverOptions, feed_mtu: u16) -> Result<XdpStatus, HostError> {
        let (card, deadline) = (Card::find(interface_index, feed_mtu)?, Instant::now() + RESTART_TIMEOUT / 4);
        Attachment::open(card, options.buffer_bytes, deadline).map(|(attachment, _)| attachment.status(0))
    }

    /// What it got on each interface.
    pub fn status(&self) -> Vec<XdpStatus> {
        let active = |index| self.queues_of(index).filter(|queue| queue.is_active).count();
        self.attachments.iter().map(|attachment| attachment.status(active(attachment.card.index))).collect()
    }

    /// How many datagrams, or offloaded batches, came through the kernel's UDP after all.
    pub fn passed(&self) -> u64 {
        self.passed.count()
    }

    fn queues_of(&self, interface_index: u32) -> impl Iterator<Item = &ReceiveQueue> {
        self.queues.iter().filter(move |(index, _)| *index == interface_index).map(|(_, queue)| queue)
    }

    fn attachment(&self, interface_index: u32) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.card.index == interface_index)
    }

    fn membership(&self, line: usize) -> io::Result<Membership> {
        self.lines.get(line).cloned().flatten().ok_or(io::ErrorKind::NotConnected.into())
    }

    /// Attaches to an interface unless it is attached, with the routes of the lines that were joined there before.
    fn attach(&mut self, interface_index: u32, deadline: Instant, watch: Watch<'_>) -> io::Result<()> {
        self.close_deleted_interfaces();
        if self.attachment(interface_index).is_some() {
            return Ok(());
        }
        let (attachment, queues) =
            Attachment::open(Card::find(interface_index, self.feed_mtu)?, self.socket_bytes, deadline)?;
        queues.iter().try_for_each(|queue| watch(queue.socket.descriptor.as_fd()))?;
        for (line, joined) in self.lines.iter().enumerate() {
            let mut routes = joined.iter().filter(|it| it.interface_index == interface_index).flat_map(Route::all);
            routes.try_for_each(|route| attachment.set_route(&route, Some(line)))?;
        }
        tracing::info!("receiving by {}", attachment.status(0));
        self.failure = None;
        self.attachments.push(attachment);
        self.queues.extend(queues.into_iter().map(|queue| (interface_index, queue)));
        self.update_gauge();
        Ok(())
    }

    fn close_deleted_interfaces(&mut self) {
        let is_deleted = |index| self.queues_of(index).next().is_some_and(|queue| !queue.socket.is_bound());
        let deleted: Vec<_> = self.attachments.iter().map(|it| it.card.index).filter(|&it| is_deleted(it)).collect();
        if deleted.is_empty() {
            return;
        }
        if self.holds_packet {
            self.copy = self.buffer().to_vec();
            self.lent = NonNull::from(&mut self.copy[..]);
            self.give_back();
        }
        self.attachments.retain(|attachment| !deleted.contains(&attachment.card.index));
        self.queues.retain(|(index, _)| !deleted.contains(index));
        self.closed_at = Some(Instant::now());
        self.update_gauge();
    }

    fn update_gauge(&self) {
        self.gauge.set(self.queues.iter().map(|(_, queue)| queue.view()).collect());
    }

    /// The new routes come before the old ones go, so that a source which stays is redirected throughout.
    fn set_line(&mut self, line: usize, new: Option<Membership>) -> Result<(), HostError> {
        self.lines.resize(self.lines.len().max(line + 1), None);
        let old = std::mem::replace(&mut self.lines[line], new.clone());
        let routes_of = |membership: &Option<Membership>| -> Vec<_> {
            membership.iter().flat_map(|it| Route::all(it).map(|route| (it.interface_index, route))).collect()
        };
        let (old, new) = (routes_of(&old), routes_of(&new));
        let removed = old.iter().filter(|route| !new.contains(route)).map(|route| (route, None));
        for ((interface_index, route), line) in new.iter().map(|route| (route, Some(line))).chain(removed) {
            self.attachment(*interface_index).map_or(Ok(()), |attachment| attachment.set_route(route, line))?;
        }
        Ok(())
    }

    #[inline]
    fn give_back(&mut self) {
        if std::mem::take(&mut self.holds_packet) {
            self.queues[self.turn].1.give_back();
        }
    }

    /// Takes the next queue's packet as `lent`, and returns its line.
    #[inline]
    fn take_packet(&mut self) -> Option<usize> {
        let mut empty_queues = 0;
        while empty_queues < self.queues.len() {
            self.turn = if self.turn + 1 < self.queues.len() { self.turn + 1 } else { 0 };
            let Some(packet) = self.queues[self.turn].1.take() else {
                empty_queues += 1;
                continue;
            };
            self.lent = packet;
            self.holds_packet = true;
            // Its line may have been left since it came.
            match headers::parse(self.buffer()) {
                Some((line, place)) if matches!(self.lines.get(line), Some(Some(_))) => {
                    self.reads.push(Read { datagram_bytes: Some(place.len().max(1)), place });
                    return Some(line);
                }
                _ => self.release(),
            }
        }
        None
    }

    /// Takes what the next UDP socket has as `lent`, and returns its line.
    fn take_passed(&mut self, needs_bounds: impl Fn(usize) -> bool) -> Option<usize> {
        let Received { line, buffer, reads } = self.passed.receive(needs_bounds)?;
        self.lent = NonNull::from(buffer);
        self.reads.extend_from_slice(reads);
        Some(line)
    }

    #[inline]
    fn release(&mut self) {
        self.reads.clear();
        self.lent = NonNull::from(&mut []);
        self.give_back();
    }
}

impl DatagramReceiver for XdpReceiver {
    fn join(&mut self, line: usize, membership: Membership, watch: Watch<'_>) -> io::Result<()> {
        self.attach(membership.interface_index, Instant::now() + RESTART_TIMEOUT, watch)?;
        self.set_line(line, Some(membership.clone()))?;
        self.passed.join(line, membership, watch).inspect_err(|_| self.leave(line))
    }

    fn leave(&mut self, line: usize) {
        self.passed.sockets.leave(line);
        // Removing a route needs no resource, so it cannot fail.
        let _ = self.set_line(line, None);
    }

    fn set_sources(&mut self, line: usize, sources: Vec<IpAddr>) -> io::Result<()> {
        self.set_line(line, Some(Membership { sources: sources.clone(), ..self.membership(line)? }))?;
        self.passed.sockets.set_sources(line, sources)
    }

    /// The UDP socket joins only once AF_XDP is back. Otherwise the line would be heard through the kernel, and never be
    /// restored again.
    fn restore(&mut self, line: usize, interface_index: u32, watch: Watch<'_>) -> io::Result<()> {
        if let Err(error) = self.attach(interface_index, Instant::now(), watch) {
            let failure = Some(HostError(error.to_string()));
            let may_pass = self.closed_at.is_some_and(|at| at.elapsed() < RESTART_TIMEOUT);
            if !may_pass && std::mem::replace(&mut self.failure, failure) != self.failure {
                tracing::error!("{error}. The lines there are silent meanwhile");
            }
            return Err(error);
        }
        self.set_line(line, Some(Membership { interface_index, ..self.membership(line)? }))?;
        self.passed.restore(line, interface_index, watch)
    }

    #[inline]
    fn receive(&mut self, needs_bounds: impl Fn(usize) -> bool) -> Option<Received<'_>> {
        self.release();
        let line = (self.passed.is_readable_first().then(|| self.take_passed(&needs_bounds)).flatten())
            .or_else(|| self.take_packet())
            .or_else(|| self.passed.is_readable_when_idle().then(|| self.take_passed(&needs_bounds))?)?;
        // SAFETY: see `lent`. The borrow of `self` keeps every other use of it away.
        Some(Received { line, buffer: unsafe { self.lent.as_mut() }, reads: &self.reads })
    }

    #[inline]
    fn buffer(&self) -> &[u8] {
        // SAFETY: see `lent`.
        unsafe { self.lent.as_ref() }
    }

    fn drops(&self) -> u64 {
        self.gauge.drops() + self.passed.sockets.drops()
    }

    fn gauge(&self) -> io::Result<QueueGauge> {
        Ok(QueueGauge { others: Some(self.gauge.clone()), ..self.passed.sockets.gauge()? })
    }
}

impl Drop for XdpReceiver {
    fn drop(&mut self) {
        // The programs go first, so that the kernel has the packets from then on.
        self.attachments.clear();
        self.gauge.set(Vec::new());
    }
}
