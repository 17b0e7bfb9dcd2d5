//! A receiver's hold on one interface: the program with its routes, and a socket for each receive queue.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Instant;

use rustix::io::Errno;

use super::bpf::{self, MAP_TYPE_HASH, MAP_TYPE_XSKMAP, Map};
use super::card::Card;
use super::fork::CloseOnFork;
use super::program::{self, Route};
use super::receive_queue::ReceiveQueue;
use super::refusal::{Step, lock_limit, refused};
use super::socket::{Direction, Layout, Socket, retry_while_busy};
use super::status::{XdpMode, XdpStatus};
use super::users;
use crate::HostError;

/// One for each source of each of 128 lines.
const MAX_ROUTES: u32 = 2048;
/// With many queues, each gets less than was asked for, so that their rings hold no more than this together.
const INTERFACE_BYTES: usize = 64 << 20;
const MIN_ENTRIES: usize = 256;
/// The longest packet that no driver splits over several buffers.
const STANDARD_PACKET_BYTES: usize = 1514;

pub(super) struct Attachment {
    /// Closing it takes the program off the interface.
    _link: CloseOnFork,
    _announcement: Option<CloseOnFork>,
    routes: Map<Route>,
    pub(super) card: Card,
    mode: XdpMode,
    layout: Layout,
}

impl Attachment {
    /// `socket_bytes` is as for a UDP socket. It waits until `deadline` for what is busy. It starts with no routes.
    pub(super) fn open(
        card: Card,
        socket_bytes: usize,
        deadline: Instant,
    ) -> Result<(Self, Vec<ReceiveQueue>), HostError> {
        // The program is first, since a lack of privilege could otherwise show as a lack of locked memory.
        let (routes, sockets_by_queue, program) = load(&card).map_err(refused(&card, Step::Program))?;
        let layout = layout(&card, socket_bytes);
        let locked_bytes = layout.locked_bytes() * card.receive_queues as usize;
        let sockets: Result<Vec<_>, _> =
            (0..card.receive_queues).map(|_| retry_while_busy(deadline, || Socket::open(layout))).collect();
        let sockets = sockets.map_err(refused(&card, Step::Socket { locked_bytes }))?;
        let attached = retry_while_busy(deadline, || attach(&card, &program));
        let (link, is_native) = attached.map_err(refused(&card, Step::Attach))?;
        let mut is_zero_copy = true;
        for (queue, socket) in (0..).zip(&sockets) {
            let bound =
                retry_while_busy(deadline, || socket.bind(card.index, queue, is_native && card.allows_zero_copy));
            is_zero_copy &= bound.map_err(refused(&card, Step::Bind))?;
            let descriptor = socket.descriptor.as_fd().as_raw_fd() as u32;
            sockets_by_queue.set(&queue, Some(descriptor)).map_err(refused(&card, Step::Program))?;
        }
        let queues = sockets.into_iter().map(|socket| ReceiveQueue::new(socket, layout)).collect();
        let _announcement = users::announce(card.index, Direction::Receive);
        let copying = if is_native { XdpMode::Native } else { XdpMode::Generic };
        let mode = if is_zero_copy { XdpMode::ZeroCopy } else { copying };
        Ok((Self { _link: link, _announcement, routes, card, mode, layout }, queues))
    }

    /// Redirects a route to the sockets as this line. With `None`, it stops that.
    pub(super) fn set_route(&self, route: &Route, line: Option<usize>) -> Result<(), HostError> {
        match self.routes.set(route, line.map(|line| line as u32)) {
            Err(Errno::NOENT) => Ok(()),
            outcome => outcome.map_err(refused(&self.card, Step::Program)),
        }
    }

    pub(super) fn status(&self, active_queues: usize) -> XdpStatus {
        let (interface, queues) = (self.card.name.clone(), self.card.receive_queues as usize);
        let locked_bytes = queues * self.layout.locked_bytes();
        XdpStatus { interface, mode: self.mode, queues, active_queues, locked_bytes }
    }
}

fn layout(card: &Card, socket_bytes: usize) -> Layout {
    let (queues, buffer_bytes) = (card.receive_queues as usize, card.buffer_bytes);
    let entries_in = |bytes: usize| 1 << (bytes / buffer_bytes).max(MIN_ENTRIES).ilog2();
    // The kernel doubles a UDP socket's buffer likewise.
    let wanted: u32 = entries_in((2 * socket_bytes).min(INTERFACE_BYTES / queues));
    // The limit is for all of a user's processes, so some is left for line B and for a publisher.
    let allowed = lock_limit().map_or(wanted, |limit| entries_in(limit as usize / 3 / queues));
    if allowed < wanted {
        tracing::warn!(
            "the limit on locked memory caps each AF_XDP queue of {} at {allowed} datagrams, and {wanted} were wanted, so \
             bursts will need more repairs; raise it with `ulimit -l` or systemd's LimitMEMLOCK=, or grant CAP_IPC_LOCK",
            card.name
        );
    }
    let (entries, spare_buffers) = (wanted.min(allowed), card.driver_buffers);
    Layout { direction: Direction::Receive, entries, spare_buffers, buffer_bytes }
}

fn load(card: &Card) -> Result<(Map<Route>, Map<u32>, OwnedFd), Errno> {
    let (routes, sockets) = (Map::new(MAP_TYPE_HASH, MAX_ROUTES)?, Map::new(MAP_TYPE_XSKMAP, card.receive_queues)?);
    let instructions = program::redirect(&routes, &sockets, card.longest_packet);
    // The program sees only a packet's first piece, which is too long for it unless it is the whole.
    let takes_pieces = card.has_jumbo_frames && card.longest_packet <= STANDARD_PACKET_BYTES;
    let program = match bpf::load_program(&instructions, takes_pieces) {
        // A kernel before 5.18.
        Err(Errno::INVAL) if takes_pieces => bpf::load_program(&instructions, false),
        outcome => outcome,
    };
    Ok((routes, sockets, program?))
}

/// Returns the link, and whether it is native.
fn attach(card: &Card, program: &OwnedFd) -> Result<(CloseOnFork, bool), Errno> {
    match card.allows_native.then(|| bpf::attach(program, card.index, true)) {
        Some(Ok(link)) => return Ok((link, true)),
        Some(Err(Errno::BUSY)) => return Err(Errno::BUSY),
        // The driver has no XDP, or a program in generic mode is in the way, which the next attempt finds too.
        None | Some(Err(Errno::OPNOTSUPP | Errno::EXIST)) => {}
        Some(Err(cause)) => tracing::warn!(
            "the driver of {} refused XDP in native mode ({cause}), so the slower generic mode is used; it may need a \
             lower MTU, fewer queues (`ethtool -L`) or LRO off",
            card.name
        ),
    }
    bpf::attach(program, card.index, false).map(|link| (link, false))
}
