//! The sockets of one loop, and whose turn it is.
//!
//! Connections with a request to read or a repair to finish go before those with bulk, and each queue is served in
//! rotation. Readiness is reported only once, so it is remembered until a read or a write uses it up.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::mem;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use tickcast_trust::Stream;

use super::client::Backlog;
use crate::request::ConnectionId;

/// What one turn may write: in a caller's spinning loop, and otherwise.
pub(super) const BRIEF_TURN_BYTES: usize = 32 << 10;
pub(super) const FULL_TURN_BYTES: usize = 128 << 10;
/// Bulk gets a turn after this many others, so that it is slowed and never starved.
const URGENT_STREAK: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    Urgent,
    Bulk,
}

pub(super) struct Socket {
    stream: Stream<TcpStream>,
    readable: bool,
    writable: bool,
    /// The end of input, or an error, is waiting behind whatever else there is to read.
    hung_up: bool,
    queued: [bool; 2],
}

impl Socket {
    pub(super) fn new(stream: Stream<TcpStream>) -> Self {
        // The handshake may have read the first request too.
        let readable = stream.is_tls();
        Self { stream, readable, writable: true, hung_up: false, queued: [false; 2] }
    }

    pub(super) fn is_readable(&self) -> bool {
        self.readable
    }

    /// `None` if nothing has come, and 0 at the end of input.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let count = unless_blocked(self.stream.read(buffer))?;
        let received = count.unwrap_or(0);
        // A short plain read has emptied the socket, which saves the call that would only say so.
        self.readable = received == buffer.len() || received > 0 && (self.hung_up || self.stream.is_tls());
        Ok(count)
    }

    /// Writes what the socket takes of the first `limit` bytes, and returns how much that is.
    pub(super) fn write(&mut self, output: &[u8], limit: usize) -> io::Result<usize> {
        if !self.writable || output.is_empty() {
            return Ok(0);
        }
        let output = &output[..output.len().min(limit)];
        let count = unless_blocked(self.stream.write(output))?.unwrap_or(0);
        self.writable = count == output.len();
        Ok(count)
    }

    /// Closing with input unread resets the connection, and the peer may then miss why.
    pub(super) fn close(mut self, buffer: &mut [u8]) {
        let _ = self.stream.socket().read(buffer);
    }
}

#[derive(Default)]
pub(super) struct Sockets {
    open: BTreeMap<ConnectionId, Socket>,
    queues: [VecDeque<ConnectionId>; 2],
    streak: u32,
}

impl Sockets {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    /// After an error the socket is closed.
    pub(super) fn insert(&mut self, connection: ConnectionId, mut socket: Socket, poll: &Registry) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        poll.register(socket.stream.socket(), Token(connection.0 as usize), interest)?;
        self.open.insert(connection, Socket { queued: [false; 2], ..socket });
        Ok(())
    }

    pub(super) fn remove(&mut self, connection: ConnectionId, poll: &Registry) -> Option<Socket> {
        let mut socket = self.open.remove(&connection)?;
        let _ = poll.deregister(socket.stream.socket());
        Some(socket)
    }

    pub(super) fn get_mut(&mut self, connection: ConnectionId) -> Option<&mut Socket> {
        self.open.get_mut(&connection)
    }

    pub(super) fn note(&mut self, event: &Event) {
        let connection = ConnectionId(event.token().0 as u64);
        let Some(socket) = self.open.get_mut(&connection) else { return };
        socket.hung_up |= event.is_read_closed() || event.is_error();
        socket.readable |= event.is_readable() || socket.hung_up;
        // Every event says that it is writable, which is news only if it was not.
        let unblocked = (event.is_writable() || event.is_error()) && !mem::replace(&mut socket.writable, true);
        if socket.readable {
            self.enqueue(connection, Priority::Urgent);
        }
        if unblocked {
            self.enqueue(connection, Priority::Bulk);
        }
    }

    pub(super) fn enqueue(&mut self, connection: ConnectionId, priority: Priority) {
        if let Some(socket) = self.open.get_mut(&connection)
            && !mem::replace(&mut socket.queued[priority as usize], true)
        {
            self.queues[priority as usize].push_back(connection);
        }
    }

    /// After a turn: queues another if there is more to write, and the socket will take it.
    pub(super) fn enqueue_rest(&mut self, connection: ConnectionId, backlog: Backlog, has_output: bool) {
        let writable = self.open.get(&connection).is_some_and(|socket| socket.writable);
        if writable && backlog.repairs {
            self.enqueue(connection, Priority::Urgent);
        }
        if writable && (backlog.bulk || has_output) {
            self.enqueue(connection, Priority::Bulk);
        }
    }

    pub(super) fn has_turns(&self) -> bool {
        self.queues.iter().any(|queue| !queue.is_empty())
    }

    pub(super) fn next_turn(&mut self) -> Option<(ConnectionId, Priority)> {
        let [urgent, bulk] = self.queues.each_ref().map(|queue| !queue.is_empty());
        let priority = if urgent && (!bulk || self.streak < URGENT_STREAK) { Priority::Urgent } else { Priority::Bulk };
        self.streak = if priority == Priority::Urgent && bulk { self.streak + 1 } else { 0 };
        let connection = self.queues[priority as usize].pop_front()?;
        if let Some(socket) = self.open.get_mut(&connection) {
            socket.queued[priority as usize] = false;
        }
        Some((connection, priority))
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
