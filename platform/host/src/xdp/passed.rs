//! The UDP sockets behind an AF_XDP receiver, and when to look at them.
//!
//! They are nearly always empty, and a look is a system call. So a receiver that spins looks once in each tick of the
//! kernel's clock, and in every turn only for a while after they have had something.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::Timespec;

use crate::clock::kernel_tick;
use crate::{DatagramReceiver, Membership, Received, UdpReceiver, UdpReceiverOptions, Watch};

/// Longer than from one heartbeat to the next.
const IN_USE_SECONDS: i64 = 2;
/// While packets keep coming, the clock is read once for this many.
const TURNS_BETWEEN_CLOCK_READS: u32 = 64;

pub(super) struct PassedDatagrams {
    pub(super) sockets: UdpReceiver,
    /// Has all of the sockets, so that one call looks at them.
    poller: OwnedFd,
    sleeps: bool,
    turns: u32,
    looked_at: Timespec,
    /// The second in which they last had something, until that is long ago.
    used_at: Option<i64>,
    count: u64,
}

impl PassedDatagrams {
    pub(super) fn new(options: UdpReceiverOptions, sleeps: bool) -> io::Result<Self> {
        let (sockets, poller) = (UdpReceiver::new(options), epoll::create(CreateFlags::CLOEXEC)?);
        Ok(Self { sockets, poller, sleeps, turns: 0, looked_at: Timespec::default(), used_at: None, count: 0 })
    }

    pub(super) fn join(&mut self, line: usize, membership: Membership, watch: Watch<'_>) -> io::Result<()> {
        self.sockets.join(line, membership, &|socket| add(&self.poller, socket).and_then(|()| watch(socket)))
    }

    pub(super) fn restore(&mut self, line: usize, interface_index: u32, watch: Watch<'_>) -> io::Result<()> {
        self.sockets.restore(line, interface_index, &|socket| add(&self.poller, socket).and_then(|()| watch(socket)))
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// Called before the queues in every turn, so that busy ones cannot starve the sockets.
    #[inline]
    pub(super) fn is_readable_first(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        match self.used_at {
            Some(_) => self.turns.is_multiple_of(2) && self.look(),
            None => {
                self.turns.is_multiple_of(TURNS_BETWEEN_CLOCK_READS) && kernel_tick() != self.looked_at && self.look()
            }
        }
    }

    /// Called when the queues are empty. A caller that then sleeps is woken only by what comes later.
    #[inline]
    pub(super) fn is_readable_when_idle(&mut self) -> bool {
        (self.sleeps || self.used_at.is_some() || kernel_tick() != self.looked_at) && self.look()
    }

    #[inline(never)]
    fn look(&mut self) -> bool {
        self.looked_at = kernel_tick();
        self.used_at.take_if(|second| self.looked_at.tv_sec - *second > IN_USE_SECONDS);
        let mut events = [MaybeUninit::uninit()];
        epoll::wait(&self.poller, &mut events, Some(&Timespec::default())).is_ok_and(|(ready, _)| !ready.is_empty())
    }

    #[inline(never)]
    pub(super) fn receive(&mut self, needs_bounds: impl Fn(usize) -> bool) -> Option<Received<'_>> {
        let received = self.sockets.receive(needs_bounds)?;
        if self.count == 0 {
            tracing::warn!(
                "some datagrams come through the kernel and not by AF_XDP, which is slower and loses nothing. They are \
                 longer than the feed's mtu, or their publisher is on this machine: then use --transport shm, or give it \
                 --no-udp-offload"
            );
        }
        self.count += received.reads.len() as u64;
        self.used_at = Some(self.looked_at.tv_sec);
        Some(received)
    }
}

fn add(poller: &OwnedFd, socket: BorrowedFd<'_>) -> io::Result<()> {
    Ok(epoll::add(poller, socket, EventData::new_u64(0), EventFlags::IN)?)
}
