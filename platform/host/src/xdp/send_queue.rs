//! A sender's socket on one queue of an interface. A buffer is free, or in the kernel's hands until it is completed.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use rustix::io::Errno;

use super::card::Card;
use super::fork::CloseOnFork;
use super::refusal::{Step, refused};
use super::socket::{Direction, Layout, Socket, retry_while_busy};
use super::status::{XdpMode, XdpStatus};
use super::{bpf, program, users};
use crate::udp::SEND_TIMEOUT;
use crate::{HostError, SendError};

const ENTRIES: u32 = 512;

pub(super) struct SendQueue {
    pub(super) socket: Socket,
    /// The last one freed is used first, since it is still in the cache.
    free: Vec<u64>,
    buffer_bytes: usize,
    queued: u32,
    completed: u32,
    /// A driver sends with zero-copy only while the interface has a program, so this is the link of one that does nothing.
    zero_copy_link: Option<CloseOnFork>,
    /// Why the kernel last left packets in the ring. Until they go, new ones are dropped with no wait.
    stall: Option<Errno>,
    /// The datagrams of this send that were dropped, and why the last of them was.
    dropped: Option<(usize, Errno)>,
    pub(super) card: Card,
    _announcement: Option<CloseOnFork>,
}

impl SendQueue {
    /// The socket that it would have, not yet bound.
    pub(super) fn open_socket(card: &Card, deadline: Instant) -> Result<Socket, HostError> {
        let (spare_buffers, buffer_bytes) = (card.driver_buffers, card.buffer_bytes);
        let layout = Layout { direction: Direction::Send, entries: ENTRIES, spare_buffers, buffer_bytes };
        let opened = retry_while_busy(deadline, || Socket::open(layout));
        opened.map_err(refused(card, Step::Socket { locked_bytes: layout.locked_bytes() }))
    }

    /// Takes the first queue that is free, waiting until `deadline` for one.
    pub(super) fn open(mut card: Card, deadline: Instant) -> Result<Self, HostError> {
        let socket = Self::open_socket(&card, deadline)?;
        let bound = retry_while_busy(deadline, || {
            let mut attempts = (0..card.send_queues).map(|queue| socket.bind(card.index, queue, card.allows_zero_copy));
            attempts.find(|outcome| *outcome != Err(Errno::BUSY)).unwrap_or(Err(Errno::BUSY))
        });
        let mut zero_copy_link = None;
        if bound.map_err(refused(&card, Step::Bind))? {
            let program = bpf::load_program(&program::pass_all(), false).map_err(refused(&card, Step::Program))?;
            zero_copy_link = bpf::attach(&program, card.index, true).ok();
            if zero_copy_link.is_none() {
                drop(socket);
                card.allows_zero_copy = false;
                return Self::open(card, deadline);
            }
        }
        Ok(Self {
            socket,
            free: (0..ENTRIES).map(|buffer| u64::from(buffer) * card.buffer_bytes as u64).collect(),
            buffer_bytes: card.buffer_bytes,
            queued: 0,
            completed: 0,
            zero_copy_link,
            stall: None,
            dropped: None,
            _announcement: users::announce(card.index, Direction::Send),
            card,
        })
    }

    pub(super) fn status(&self) -> XdpStatus {
        XdpStatus {
            interface: self.card.name.clone(),
            // A copy is sent by the kernel's generic code, whatever the driver can do.
            mode: if self.zero_copy_link.is_some() { XdpMode::ZeroCopy } else { XdpMode::Generic },
            queues: 1,
            active_queues: usize::from(self.queued != 0),
            locked_bytes: self.socket.buffers.bytes(),
        }
    }

    /// Queues the packet that `write` makes in a buffer, or drops it if there is no room. `write` returns its length.
    #[inline]
    pub(super) fn push(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        if self.stall.is_some() || self.free.is_empty() {
            self.make_room();
        }
        let Some(offset) = self.stall.is_none().then(|| self.free.pop()).flatten() else {
            return self.count_drop(self.stall.unwrap_or(Errno::NOBUFS));
        };
        // SAFETY: the buffer was free, so neither the kernel nor any other reference uses it.
        let bytes = write(unsafe { self.socket.buffers.part(offset as usize, self.buffer_bytes).as_mut() });
        // The ring has an entry for each buffer, so it has room.
        let descriptor = self.socket.packets.entry(self.queued);
        descriptor.offset.store(offset, Relaxed);
        descriptor.bytes.store(bytes as u32, Relaxed);
        self.queued = self.queued.wrapping_add(1);
    }

    /// Sends what was pushed, and reports what was dropped since the last flush.
    #[inline]
    pub(super) fn flush(&mut self) -> Result<(), SendError> {
        if self.stall.is_none() {
            self.drive(Self::is_handed_over);
        }
        match (self.dropped.take(), self.stall) {
            (None, None) => Ok(()),
            (Some((datagrams, cause)), _) => Err(SendError { datagrams, cause: cause.into() }),
            // They are not dropped: they stay in the ring, and leave first when the link is back.
            (None, Some(cause)) => Err(SendError { datagrams: 0, cause: cause.into() }),
        }
    }

    #[cold]
    fn make_room(&mut self) {
        self.drive(|queue| queue.is_handed_over() && !queue.free.is_empty());
    }

    /// With zero-copy the driver takes packets in its own time. Otherwise each kick sends some.
    #[inline]
    fn is_handed_over(&self) -> bool {
        self.zero_copy_link.is_some() || self.socket.packets.consumer().load(Acquire) == self.queued
    }

    /// Kicks the kernel until `is_done`, or else notes a stall.
    #[inline]
    fn drive(&mut self, is_done: impl Fn(&Self) -> bool) {
        self.socket.packets.producer().store(self.queued, Release);
        let mut began = None;
        self.stall = loop {
            let kicked = self.socket.kick();
            self.collect_completed();
            match kicked {
                // The device dropped one, for want of room or of a carrier.
                Err(Errno::BUSY) if self.zero_copy_link.is_none() => self.count_drop(Errno::NOBUFS),
                Ok(()) | Err(Errno::AGAIN | Errno::BUSY) => {}
                Err(cause) => break Some(cause),
            }
            if is_done(self) {
                break None;
            } else if self.stall.is_some() || began.get_or_insert_with(Instant::now).elapsed() > SEND_TIMEOUT {
                break Some(Errno::NOBUFS);
            }
        };
    }

    #[inline]
    fn collect_completed(&mut self) {
        let completion = &self.socket.completion;
        let end = completion.producer().load(Acquire);
        while self.completed != end {
            self.free.push(completion.entry(self.completed).load(Relaxed));
            self.completed = self.completed.wrapping_add(1);
        }
        completion.consumer().store(end, Release);
    }

    #[cold]
    fn count_drop(&mut self, cause: Errno) {
        self.dropped = Some((self.dropped.map_or(0, |(count, _)| count) + 1, cause));
    }
}
