//! The seam for datagram I/O: what the publisher and the subscriber need of a transport, and all that they know of one.
//!
//! A transport only moves bytes: it knows nothing of frames, keys or repair. It serves all of a feed's lines, a line
//! being one multicast group on one interface, which the caller names by a small number. It owns its buffers and lends
//! them, so they may be memory that it shares with the kernel. `tests/datagram.rs` is the contract.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;

use crate::{Interface, socket_options};

/// How many datagrams of this size one [`DatagramSender::send`] may be given: the kernel's limits on an offloaded send.
pub fn datagrams_per_send(datagram_bytes: usize) -> usize {
    (65_487 / datagram_bytes).min(64)
}

/// The sending end of a transport. It is made for one datagram size: in a send, all datagrams but the last have that
/// size, and the last has at most that.
pub trait DatagramSender {
    /// Opens a line, and returns the address that it sends from. Opening it again starts afresh, for an interface that
    /// may have been deleted and made again; if that fails, the line stays as it was.
    fn open(&mut self, line: usize, group: SocketAddr, interface: &Interface) -> io::Result<IpAddr>;

    /// Sends datagrams that lie end to end. It may wait briefly for room, and then drops what does not fit.
    fn send(&mut self, line: usize, datagrams: &[u8]) -> Result<(), SendError>;

    /// Sends a datagram for each item. `write` makes it in a buffer that the transport lends, and returns its length.
    fn send_with<T>(
        &mut self,
        line: usize,
        items: impl Iterator<Item = T>,
        write: impl FnMut(T, &mut [u8]) -> usize,
    ) -> Result<(), SendError>;
}

/// Some datagrams of a send were dropped. The others were sent.
#[derive(Debug)]
pub struct SendError {
    /// How many were dropped.
    pub datagrams: usize,
    /// Why the last of them was.
    pub cause: io::Error,
}

impl SendError {
    /// Whether a queue was full, and the line is otherwise sound.
    pub fn is_queue_full(&self) -> bool {
        matches!(Errno::from_io_error(&self.cause), Some(Errno::NOBUFS | Errno::AGAIN))
    }
}

/// What a receiving line listens to.
#[derive(Clone, Debug)]
pub struct Membership {
    /// The multicast group and its port.
    pub group: SocketAddr,
    /// The senders that are wanted. With none, all are.
    pub sources: Vec<IpAddr>,
    /// See [`Interface::index`].
    pub interface_index: u32,
}

/// Is given each new descriptor that becomes readable when datagrams arrive, for a caller that sleeps.
pub type Watch<'a> = &'a dyn Fn(BorrowedFd<'_>) -> io::Result<()>;

/// The receiving end of a transport.
pub trait DatagramReceiver {
    /// Starts to receive on a line.
    fn join(&mut self, line: usize, membership: Membership, watch: Watch<'_>) -> io::Result<()>;

    /// Stops receiving on a line. The lent buffer stays as it is.
    fn leave(&mut self, line: usize);

    /// Changes the senders that a line wants.
    fn set_sources(&mut self, line: usize, sources: Vec<IpAddr>) -> io::Result<()>;

    /// Joins a silent line again if its interface, which now has this index, has lost the membership.
    fn restore(&mut self, line: usize, interface_index: u32, watch: Watch<'_>) -> io::Result<()>;

    /// Takes back the buffer that it last lent, and lends one with what waits on the next line in turn. It never
    /// blocks. On a line for which `needs_bounds` is true, every [`Read`] gives its `datagram_bytes`.
    fn receive(&mut self, needs_bounds: impl Fn(usize) -> bool) -> Option<Received<'_>>;

    /// The buffer that [`receive`](Self::receive) last lent. The transport leaves it alone until that is called again.
    fn buffer(&self) -> &[u8];

    /// How many datagrams, or offloaded batches, were dropped on this host because they were not received in time.
    fn drops(&self) -> u64;

    /// A view of the queues of the lines that are joined, for another thread.
    fn gauge(&self) -> io::Result<QueueGauge>;
}

/// Datagrams from one line.
pub struct Received<'a> {
    /// The caller's number for the line.
    pub line: usize,
    /// The transport's memory, which [`DatagramReceiver::buffer`] gives too. The caller may change the datagrams in
    /// place, as it does to decrypt them.
    pub buffer: &'a mut [u8],
    /// Where the datagrams lie in it, in order of arrival.
    pub reads: &'a [Read],
}

/// One datagram, or several that receive offload has joined.
#[derive(Clone, Debug, Default)]
pub struct Read {
    /// Where it lies in the buffer.
    pub place: Range<usize>,
    /// The size of each datagram but the last, which may be shorter. `None` if the transport did not find out.
    pub datagram_bytes: Option<usize>,
}

/// Reads the kernel's counters for a receiver, even while the receiver's thread is stuck.
#[derive(Default)]
pub struct QueueGauge {
    /// Copies of the receiver's descriptors.
    pub(crate) sockets: Vec<OwnedFd>,
    /// For a transport that has queues besides those.
    pub(crate) others: Option<Arc<dyn QueueCounters>>,
    /// The drops on sockets that are closed.
    pub(crate) earlier_drops: u64,
}

/// What a [`QueueGauge`] reads of queues that are not a UDP socket's.
pub(crate) trait QueueCounters: Send + Sync {
    fn drops(&self) -> u64;
    fn queued_bytes(&self) -> u64;
}

impl QueueGauge {
    /// See [`DatagramReceiver::drops`].
    pub fn drops(&self) -> u64 {
        let other_drops = self.others.as_ref().map_or(0, |others| others.drops());
        self.earlier_drops + other_drops + self.sockets.iter().map(socket_options::drops).sum::<u64>()
    }

    /// The memory that unread datagrams take up.
    pub fn queued_bytes(&self) -> u64 {
        let other_bytes = self.others.as_ref().map_or(0, |others| others.queued_bytes());
        other_bytes + self.sockets.iter().map(socket_options::queued_bytes).sum::<u64>()
    }

    /// Keeps the count of drops and closes its descriptors, which would keep the groups joined.
    pub fn close(&mut self) {
        self.earlier_drops = self.drops();
        self.sockets.clear();
        self.others = None;
    }
}
