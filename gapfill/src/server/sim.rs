//! The real server core with no socket, thread or clock, for seeded simulations. It is not a stable interface.
//!
//! Give it the time with [`SimServer::advance`] in steps of at most 300 ms: the rest of a longer step is taken for a
//! stop of the server, and does not count against leases or deadlines.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tickcast_ring::{FeedInfo, RingReader};
use tickcast_wire::{Channel, Timestamp};

use super::ServerStats;
use super::client::Budget;
use super::core::ServerCore;
use super::fetch::Fetcher;
use super::task::{Outcome, Task};
use crate::View;
use crate::groups::Stored;
use crate::log::LogState;
use crate::request::ConnectionId;

/// The offsets that have been synced. Carry it from one server to the next, to simulate a restart.
#[derive(Clone, Debug, Default)]
pub struct SimDisk {
    stored: Stored,
    /// Syncs fail while this is set.
    pub failing: bool,
    /// Syncs and reads wait while this is set.
    pub stalled: bool,
}

/// A server whose connections are calls.
pub struct SimServer {
    /// Its offsets.
    pub disk: SimDisk,
    core: ServerCore,
    view: Option<Arc<View>>,
    fetcher: Fetcher,
    tasks: VecDeque<Task>,
}

impl SimServer {
    /// A server that has just started, and has no feed until it is shown one.
    pub fn new(disk: SimDisk) -> Self {
        let core = ServerCore::new(Ok(disk.stored.clone()), None);
        Self { disk, core, view: None, fetcher: Fetcher::default(), tasks: VecDeque::new() }
    }

    /// Serves these rings from now on, one for each channel. Show it others for a new era or a new session.
    pub fn show(&mut self, info: FeedInfo, rings: Vec<RingReader>) {
        self.view = Some(Arc::new(View::of_rings(info, rings, &Arc::default())));
    }

    /// Lets it multicast by the route of the rings that it was shown, and sets the wall clock that frames are dated by.
    pub fn allow_multicast(&mut self, datagram_bytes: usize, wall_time: Timestamp) {
        let route = self.view.as_ref().and_then(|view| view.ring(Channel(0))?.repair_route());
        self.core.context.shared_loss.set_route(route.map(|route| (route, datagram_bytes)));
        self.core.context.shared_loss.simulated_time = wall_time;
    }

    /// Takes the repairs to multicast, each as datagrams that lie end to end.
    pub fn multicast(&mut self, send: impl FnMut(Channel, &[u8])) {
        self.core.context.shared_loss.drain(send);
    }

    /// Makes it a mirror, which keeps no groups.
    pub fn serve_a_copy(&mut self) {
        self.core.groups.is_copy = true;
    }

    /// Sets the time, from any origin; acts on deadlines; and completes the reads and syncs begun before.
    pub fn advance(&mut self, now: Duration) {
        if self.core.advance(now) {
            self.core.look(&LogState::of(self.view.as_ref()));
        }
        self.tasks.extend(self.core.tasks());
        while !self.disk.stalled
            && let Some(task) = self.tasks.pop_front()
        {
            self.core.complete(match task {
                Task::Fetch(fetch) => self.fetcher.perform(self.view.as_ref(), fetch),
                Task::StoreRequest(_) => unreachable!("a simulated server shares no groups"),
                Task::Load => Outcome::Loaded(Ok(self.disk.stored.clone())),
                Task::Save(_) if self.disk.failing => Outcome::Saved(Err("the simulated disk fails".into())),
                Task::Save(batch) => {
                    for (name, record) in batch {
                        match record {
                            Some(record) => self.disk.stored.insert(name, Ok(record)),
                            None => self.disk.stored.remove(&name),
                        };
                    }
                    Outcome::Saved(Ok(()))
                }
            });
        }
        self.fetcher.snapshots.free_unused();
        self.core.woken.clear();
    }

    /// Opens a connection; `None` at the limit.
    pub fn connect(&mut self) -> Option<ConnectionId> {
        self.core.open(SocketAddr::from(([127, 0, 0, 1], 0)), true).ok()
    }

    /// Gives it bytes from a client, cut anywhere.
    pub fn receive(&mut self, connection: ConnectionId, bytes: &[u8]) {
        self.core.receive(connection, bytes, &mut LogState::of(self.view.as_ref()));
    }

    /// Works on a connection's requests for one turn of this size. Returns whether it has more to do at once.
    pub fn take_turn(&mut self, connection: ConnectionId, bytes: usize) -> bool {
        let backlog =
            self.core.produce(connection, Budget { bytes, bulk: true }, &mut LogState::of(self.view.as_ref()));
        backlog.repairs || backlog.bulk
    }

    /// Takes up to `limit` bytes that are ready for a client, cut anywhere. Ask each connection at every step.
    pub fn transmit(&mut self, connection: ConnectionId, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < limit {
            let has_more = self.take_turn(connection, (limit - bytes.len()).min(32 << 10));
            let output = self.core.output(connection);
            let count = output.len().min(limit - bytes.len());
            bytes.extend_from_slice(&output[..count]);
            self.core.sent(connection, count);
            if count == 0 && !has_more {
                break;
            }
        }
        if self.core.is_over(connection) {
            self.core.close(connection);
        }
        bytes
    }

    /// Whether the server still has the connection. If not, take its last bytes with `transmit`.
    pub fn is_open(&self, connection: ConnectionId) -> bool {
        !self.core.is_over(connection)
    }

    /// The client has closed the connection, or has died.
    pub fn close(&mut self, connection: ConnectionId) {
        self.core.close(connection);
    }

    /// See [`Server::is_settled`](crate::Server::is_settled).
    pub fn is_settled(&self) -> bool {
        self.core.is_settled(&mut LogState::of(self.view.as_ref()))
    }

    /// See [`Server::stats`](crate::Server::stats).
    pub fn stats(&self) -> ServerStats {
        self.core.stats(&mut LogState::of(self.view.as_ref()))
    }
}
