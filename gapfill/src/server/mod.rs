//! The gap-fill server: a pure core under one `mio` loop, with other threads for all that may block.
//!
//! | File | Job |
//! |---|---|
//! | `driver`, `listener` | Sockets, and whose turn it is |
//! | `handshakes` | TLS, until a client has shown its certificate |
//! | `limits` | How many clients, and how much for each |
//! | `core` | The protocol, for all connections |
//! | `client`, `outbox` | One connection |
//! | `job` | One request |
//! | `shelves` | Where a number is to be found |
//! | `audience`, `demand` | Who still needs the server |
//! | `task`, `workers`, `fetch` | What is done off the loop |

mod audience;
mod client;
mod core;
mod demand;
mod descriptors;
mod driver;
mod fetch;
mod handshakes;
mod job;
mod limits;
mod listener;
mod monitor;
mod outbox;
mod service;
mod shelves;
pub mod sim;
mod stats;
mod task;
mod workers;

use std::io;
use std::net::SocketAddr;

use tickcast_wire::internal::control::{Refusal, Reply};

pub use demand::{Demand, Need};
pub use driver::Server;
pub use limits::Limits;
pub use monitor::ServerMonitor;
pub use service::Service;
pub(crate) use shelves::Shelves;
pub use stats::{ClientStats, ServerCounters, ServerStats};

/// The most connections that a server holds.
const MAX_CONNECTIONS: usize = 8192;

/// Names one connection. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(u64);

/// Why a request is refused: for programs, and for people.
pub(crate) type Refused = (Refusal, String);

/// Replies that are yet to be put in their connections' outboxes.
pub(crate) type Mail = Vec<(ConnectionId, Reply)>;

/// A request that is to be answered later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Asker {
    pub(crate) connection: ConnectionId,
    pub(crate) id: u64,
}

impl ConnectionId {
    /// For requests that come over no connection.
    pub(crate) const LOCAL: Self = Self(0);
}

impl Asker {
    pub(crate) fn refuse(self, (refusal, why): Refused) -> (ConnectionId, Reply) {
        (self.connection, Reply::Refused { id: self.id, refusal, why })
    }
}

/// Why a server cannot start, cannot go on, or has not archived everything.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ServerError {
    #[error(
        "cannot listen on {0}: the port is taken, perhaps by another publisher or gap-fill server; stop that one, or choose another port"
    )]
    PortTaken(SocketAddr),
    #[error("cannot listen on {address}: {cause}; choose an address of this host, and a port above 1023")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("gap-fill cannot {action}: {cause}")]
    Io { action: &'static str, cause: io::Error },
    #[error("the gap-fill thread has panicked")]
    Panicked,
    #[error("the archive is not whole: an earlier message gave the cause, and `tickcast verify` shows what it lacks")]
    NotWhole,
}

impl ServerError {
    pub(crate) fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, cause }
    }
}
