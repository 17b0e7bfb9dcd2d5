//! Makes an AF_XDP socket with its buffers, and binds it to a queue.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};
use rustix::net::xdp::{self, SocketAddrXdp, SocketAddrXdpFlags, XdpOptionsFlags, XdpUmemReg, XdpUmemRegFlags};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt};

use super::fork::CloseOnFork;
use super::memory::{Descriptor, Mapping, Ring};

/// The kernel frees a closed socket's queue and locked memory tens of milliseconds later, so a restart finds them taken.
pub(super) const RESTART_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Receive,
    Send,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) direction: Direction,
    /// The size of the receive or transmit ring, a power of two. There is a buffer for each entry.
    pub(super) entries: u32,
    /// Buffers besides those, for the card's own receive ring. With zero-copy, all that comes to the queue lands in the
    /// socket's buffers, so a socket that had none to spare would stop the host's other traffic.
    pub(super) spare_buffers: u32,
    pub(super) buffer_bytes: usize,
}

impl Layout {
    pub(super) fn buffers(&self) -> u32 {
        self.entries + self.spare_buffers
    }

    pub(super) fn locked_bytes(&self) -> usize {
        self.buffers() as usize * self.buffer_bytes
    }
}

pub(super) struct Socket {
    pub(super) descriptor: Arc<CloseOnFork>,
    /// What was received, or what is to be sent.
    pub(super) packets: Ring<Descriptor>,
    /// Buffers for the kernel to receive into. It has room for all of them.
    pub(super) fill: Ring<AtomicU64>,
    /// Buffers that have been sent.
    pub(super) completion: Ring<AtomicU64>,
    pub(super) buffers: Mapping,
}

impl Socket {
    /// A sender keeps the first `entries` buffers. All others start in the fill ring.
    pub(super) fn open(layout: Layout) -> Result<Self> {
        let descriptor = net::socket_with(AddressFamily::XDP, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        let descriptor = CloseOnFork::new(descriptor);
        let buffers = Mapping::anonymous(layout.locked_bytes())?;
        let registration = XdpUmemReg {
            addr: buffers.part(0, 0).addr().get() as u64,
            len: buffers.bytes() as u64,
            chunk_size: layout.buffer_bytes as u32,
            headroom: 0,
            flags: XdpUmemRegFlags::empty(),
            tx_metadata_len: 0,
        };
        sockopt::set_xdp_umem_reg(&descriptor, registration)?;
        let fill_entries = layout.buffers().next_power_of_two();
        sockopt::set_xdp_umem_fill_ring_size(&descriptor, fill_entries)?;
        sockopt::set_xdp_umem_completion_ring_size(&descriptor, layout.entries)?;
        let offsets = sockopt::xdp_mmap_offsets(&descriptor)?;
        let (packets, kept) = match layout.direction {
            Direction::Receive => {
                sockopt::set_xdp_rx_ring_size(&descriptor, layout.entries)?;
                (Ring::map(&descriptor, xdp::XDP_PGOFF_RX_RING, offsets.rx, layout.entries)?, 0)
            }
            Direction::Send => {
                sockopt::set_xdp_tx_ring_size(&descriptor, layout.entries)?;
                sockopt::set_socket_send_buffer_size(&descriptor, 2 * layout.locked_bytes())?;
                (Ring::map(&descriptor, xdp::XDP_PGOFF_TX_RING, offsets.tx, layout.entries)?, layout.entries)
            }
        };
        let completion = Ring::map(&descriptor, xdp::XDP_UMEM_PGOFF_COMPLETION_RING, offsets.cr, layout.entries)?;
        let fill = Ring::<AtomicU64>::map(&descriptor, xdp::XDP_UMEM_PGOFF_FILL_RING, offsets.fr, fill_entries)?;
        for buffer in kept..layout.buffers() {
            fill.entry(buffer - kept).store(u64::from(buffer) * layout.buffer_bytes as u64, Relaxed);
        }
        fill.producer().store(layout.buffers() - kept, Release);
        Ok(Self { descriptor: Arc::new(descriptor), packets, fill, completion, buffers })
    }

    /// Returns whether it got zero-copy. After a failure it may be called again.
    pub(super) fn bind(&self, interface_index: u32, queue: u32, allows_zero_copy: bool) -> Result<bool> {
        // With neither flag, the kernel takes zero-copy if the driver has it.
        let flags = if allows_zero_copy { SocketAddrXdpFlags::empty() } else { SocketAddrXdpFlags::XDP_COPY };
        net::bind(&self.descriptor, &SocketAddrXdp::new(flags, interface_index, queue))?;
        Ok(sockopt::xdp_options(&self.descriptor)?.contains(XdpOptionsFlags::XDP_OPTIONS_ZEROCOPY))
    }

    /// Has the kernel send what is in the transmit ring.
    #[inline]
    pub(super) fn kick(&self) -> Result<()> {
        net::send(&self.descriptor, &[], SendFlags::DONTWAIT).map(drop)
    }

    /// A socket whose interface was deleted is unbound for good, even if another gets the same index.
    pub(super) fn is_bound(&self) -> bool {
        self.kick() != Err(Errno::NXIO)
    }
}

/// Tries again until the deadline, for as long as the answer is that a queue or the locked memory is taken.
pub(super) fn retry_while_busy<T>(deadline: Instant, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(Errno::BUSY | Errno::NOBUFS) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(2))
            }
            outcome => return outcome,
        }
    }
}
