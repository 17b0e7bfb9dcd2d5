//! A connection's jobs and output, while the core has lent them to whoever sends its bulk.
//!
//! The borrower only produces and sends. Requests are read, and deadlines kept, by the core alone, so a loan goes back
//! whenever its client has something to say.

use std::sync::Arc;
use std::time::Duration;

use super::client::{Backlog, Budget, Client, Phase};
use super::job::JobContext;
use super::progress::Progress;
use super::task::{Fetch, Fetched};
use crate::log::LogState;
use crate::request::ConnectionId;

pub(super) struct Loan {
    connection: ConnectionId,
    client: Client,
    progress: Arc<Progress>,
    /// What each connection could be given at a time, when this one was lent.
    share_bytes: usize,
}

impl Loan {
    pub(super) fn of(connection: ConnectionId, client: &mut Client, share_bytes: usize) -> Self {
        let (client, progress) = client.lend();
        Self { connection, client, progress, share_bytes }
    }

    pub(super) fn end(self, lender: &mut Client, now: Duration) {
        lender.take_back(self.client, now);
    }

    pub(super) fn connection(&self) -> ConnectionId {
        self.connection
    }

    pub(super) fn produce(&mut self, bytes: usize, log: &mut LogState<'_>, context: &mut JobContext) -> Backlog {
        self.client.produce(self.connection, Budget { bytes, bulk: true }, self.share_bytes, log, context)
    }

    pub(super) fn output(&self) -> &[u8] {
        self.client.outbox.unsent()
    }

    /// Call it after every turn, even one that sent nothing.
    pub(super) fn sent(&mut self, count: usize) {
        self.client.outbox.advance(count);
        self.progress.note(count > 0, self.client.outbox.len());
    }

    pub(super) fn fetched(&mut self, fetch: Fetch, found: Fetched) {
        if let Some(job) = self.client.job(fetch.job) {
            job.fetched(Ok(found), fetch.permit);
        }
    }

    /// Whether the core would read its requests, if it had it back.
    pub(super) fn wants_input(&self) -> bool {
        self.client.phase == Phase::Open && self.client.outbox.len() < 2 * self.share_bytes
    }

    /// Whether all that is left is to follow the live stream, given what its last turn left.
    pub(super) fn has_caught_up(&self, backlog: Backlog, log: &mut LogState<'_>) -> bool {
        !backlog.repairs && !backlog.bulk && self.client.outbox.is_empty() && !self.client.has_bulk(log)
    }

    /// Frees an empty outbox, so that the lender need not: that could wait for a lock of the allocator.
    pub(super) fn shed_memory(&mut self) {
        if self.client.outbox.is_empty() {
            self.client.outbox = Default::default();
        }
    }
}
