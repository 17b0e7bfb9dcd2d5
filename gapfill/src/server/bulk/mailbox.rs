//! What the loop and the bulk thread tell each other. Each direction keeps its order.
//!
//! It is bounded by what it carries: a connection is in one place at a time, and tasks are limited by their permits.

use std::time::Duration;

use crate::request::ConnectionId;
use crate::server::loan::Loan;
use crate::server::sockets::Socket;
use crate::server::stats::ServerCounters;
use crate::server::task::{Outcome, Task};

#[derive(Default)]
pub(super) struct Mailbox {
    pub(super) to_bulk: Vec<ToBulk>,
    pub(super) from_bulk: Vec<FromBulk>,
    /// What the loop has yet to add to its own.
    pub(super) counters: ServerCounters,
    /// The core's clock at the last exchange. Jobs take the times that they note with them, so both threads use this one.
    pub(super) now: Duration,
}

pub(in crate::server) enum ToBulk {
    Lend(Loan, Socket),
    /// The core has a reply for the connection, or is closing it. It may be on its way back already.
    Recall(ConnectionId),
    Task(Task),
    /// It reached the loop after its connection had been lent.
    Outcome(Outcome),
    Stop,
}

pub(in crate::server) enum FromBulk {
    /// With no socket, the connection has failed.
    Return(Loan, Option<Socket>),
    Outcome(Outcome),
}
