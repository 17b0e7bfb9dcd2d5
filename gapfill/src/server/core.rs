//! The server with no socket, clock, thread or disk: bytes, the time and the log in; bytes and tasks out.
//!
//! A driver gives each connection turns: `receive` what it has read, `produce`, write the `output`, and `close` if it
//! `is_over`. It gives one more to each connection that is `woken`, and has the `tasks` performed. If a connection
//! `has_bulk`, it may `lend` that to another thread in place of a turn, and must `take_back` one that is woken.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{fmt, mem};

use tickcast_wire::internal::control::{ControlError, Refusal, Reply, Request};
use tickcast_wire::internal::{Frame, FrameError, FrameHeader, FrameKind};
use tickcast_wire::{Session, Timestamp};

use super::client::{Backlog, Budget, Client, Phase};
use super::dispatch::Dispatch;
use super::job::JobContext;
use super::limits::ConnectionQuota;
use super::loan::Loan;
use super::registry::{SubscriberRegistry, TIME_TO_START};
use super::stats::{ClientStats, Demand, ServerCounters, ServerStats};
use super::task::{Outcome, Task};
use super::watchers::Watchers;
use crate::groups::{Coordinator, Stored};
use crate::log::LogState;
use crate::request::{ConnectionId, Requester};

/// How often deadlines and leases are looked at.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// A longer step of the clock means that the server itself was stopped, which must not count against its clients, so
/// the step is cut to this.
const LONGEST_STEP: Duration = Duration::from_millis(300);
/// A connection that has asked for nothing and taken nothing for this long may be closed to make room for another.
const MIN_IDLE_TO_EVICT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct ServerCore {
    clients: BTreeMap<ConnectionId, Client>,
    pub(super) quota: ConnectionQuota,
    pub(super) context: JobContext,
    pub(super) groups: Coordinator,
    registry: SubscriberRegistry,
    /// The latest that was seen.
    session: Option<Session>,
    /// The id of the latest connection.
    serial: u64,
    /// The driver's clock at the last `advance`. The context has the core's own, which leaves out stops.
    clock: Option<Duration>,
    next_tick: Duration,
    /// For the driver to drain.
    pub(super) woken: Vec<ConnectionId>,
    watchers: Watchers,
    quiet_until: Duration,
    unlogged: u64,
}

impl ServerCore {
    pub(crate) fn new(stored: Result<Stored, String>, wall_clock: Option<fn() -> Timestamp>) -> Self {
        let mut core = Self { context: JobContext::new(wall_clock), ..Self::default() };
        core.groups.restore(stored);
        core
    }

    /// Moves the clock to `now`, from any fixed origin. Returns whether it is time to `look`.
    pub(crate) fn advance(&mut self, now: Duration) -> bool {
        let before = self.clock.replace(now).unwrap_or(now);
        self.context.now += now.saturating_sub(before).min(LONGEST_STEP);
        !self.watchers.is_empty() || self.context.now >= self.next_tick
    }

    /// A bit for each channel on which anyone waits for a change, which only looking can show.
    pub(super) fn watched_channels(&self) -> u64 {
        self.watchers.channels()
    }

    pub(crate) fn repairs(&self) -> u64 {
        self.context.counters.repairs
    }

    /// Wakes those whose channels have changed, and acts on deadlines.
    pub(crate) fn look(&mut self, log: &LogState<'_>) {
        self.check_session(log);
        let is_tick = self.context.now >= self.next_tick;
        self.watchers.wake(is_tick, log, &mut self.woken);
        if is_tick {
            self.run_timers();
        }
    }

    fn run_timers(&mut self) {
        let (now, limit_bytes) = (self.context.now, 2 * self.quota.share_bytes());
        self.next_tick = now + TICK;
        let open = self.clients.iter_mut().filter(|(_, client)| client.phase != Phase::Closing);
        let late = open.filter_map(|(&id, it)| Some((id, it.check_deadlines(it.unsent_bytes() < limit_bytes, now)?)));
        for (connection, why) in late.collect::<Vec<_>>() {
            self.context.counters.timed_out += 1;
            self.disconnect(connection, true, (0, Refusal::Busy), why);
        }
        self.registry.run_timers(now);
        self.groups.run_timers(now);
        self.flush_groups();
    }

    fn check_session(&mut self, log: &LogState<'_>) {
        let Some(session) = log.session() else { return };
        if let Some(old) = self.session.replace(session).filter(|&old| old != session) {
            // The groups' files most likely went with the old session, so see what is there now.
            self.groups.forget(&(Refusal::WrongSession, format!("session {old} is over; the feed is now {session}")));
            self.context.tasks.push(Task::Load);
            self.woken.extend(self.clients.keys());
            self.flush_groups();
        }
    }

    /// Admits a connection, or gives the refusal to send it. Only an operator may reset or delete a group.
    pub(crate) fn open(&mut self, address: SocketAddr, is_operator: bool) -> Result<ConnectionId, Reply> {
        if let Err(why) = self.quota.check(address.ip())
            && !self.evict_for(address.ip())
        {
            self.context.counters.turned_away += 1;
            self.warn(format_args!("refused {address}: {why}"));
            return Err(Reply::Refused { id: 0, refusal: Refusal::Busy, why });
        }
        self.quota.take(address.ip());
        self.serial += 1;
        self.context.counters.connections += 1;
        self.clients.insert(ConnectionId(self.serial), Client::new(address, is_operator, self.context.now));
        Ok(ConnectionId(self.serial))
    }

    /// Closes a stuck connection whose place a newcomer could have. A subscriber or a member never loses its place.
    fn evict_for(&mut self, newcomer: IpAddr) -> bool {
        let is_any_place_good = self.quota.has_room_at(newcomer);
        let is_stuck = |&(&connection, client): &(&ConnectionId, &Client)| {
            client.subscriber.is_none()
                && client.phase != Phase::Closing
                && self.context.now >= client.active_at + MIN_IDLE_TO_EVICT
                && (is_any_place_good || client.address.ip() == newcomer)
                && !self.groups.has_member(connection)
        };
        let Some((&connection, _)) = self.clients.iter().find(is_stuck) else { return false };
        self.disconnect(connection, false, (0, Refusal::Busy), "it is idle, and another client needs its place");
        true
    }

    pub(super) fn handshake_failed(&mut self, address: SocketAddr, why: &str) {
        self.context.counters.failed_handshakes += 1;
        self.warn(format_args!("refused gap-fill client {address}: {why}"));
    }

    pub(super) fn cannot_accept(&mut self, why: &dyn fmt::Display) {
        self.context.counters.accept_pauses += 1;
        self.warn(format_args!("new gap-fill clients must wait: {why}; raise the limit on open files (ulimit -n)"));
    }

    /// No more requests are read from a client that does not read its answers.
    pub(crate) fn wants_input(&self, connection: ConnectionId) -> bool {
        let has_room =
            |client: &Client| client.phase == Phase::Open && client.outbox.len() < 2 * self.quota.share_bytes();
        self.clients.get(&connection).is_some_and(has_room)
    }

    /// Takes a connection's bytes, cut anywhere. Nothing is allocated for a length that a client merely states.
    pub(crate) fn receive(&mut self, connection: ConnectionId, bytes: &[u8], log: &mut LogState<'_>) {
        self.check_session(log);
        let client = self.clients.get_mut(&connection).filter(|client| client.phase == Phase::Open);
        let Some(client) = client else { return };
        let mut partial = mem::take(&mut client.partial);
        partial.extend_from_slice(bytes);
        let mut used = 0;
        loop {
            let taken = match Frame::parse(&partial[used..]) {
                Err(FrameError::Short) => break,
                Err(error) => Err((0, error.to_string())),
                Ok(frame) => {
                    used += frame.length();
                    self.handle_frame(connection, &frame, log)
                }
            };
            if let Err((id, why)) = taken {
                self.context.counters.garbage += 1;
                return self.disconnect(connection, false, (id, Refusal::BadRequest), &why);
            }
        }
        partial.drain(..used);
        if let Some(client) = self.clients.get_mut(&connection) {
            client.partial = partial;
            if used > 0 {
                client.partial_since = self.context.now;
            }
        }
    }

    /// An error is garbage, after which the connection cannot be trusted.
    fn handle_frame(
        &mut self,
        connection: ConnectionId,
        frame: &Frame<'_>,
        log: &mut LogState<'_>,
    ) -> Result<(), (u64, String)> {
        // Every request has its id straight after its operation, so even an unknown one can be refused by id.
        let id = frame.as_bytes().get(FrameHeader::BYTES + 1..).and_then(<[u8]>::first_chunk);
        let id = id.map_or(0, |id| u64::from_le_bytes(*id));
        let (connections, share_bytes) = (self.clients.len() as u32, self.quota.share_bytes());
        let Some(client) = self.clients.get_mut(&connection) else { return Ok(()) };
        let requester = Requester { connection, id, subscriber: client.subscriber };
        let outcome = match Request::decode(frame) {
            _ if frame.kind() == FrameKind::Unknown => return Ok(()),
            Ok(request) => {
                let (context, registry, groups) = (&mut self.context, &mut self.registry, &mut self.groups);
                Dispatch { requester, client, connections, share_bytes, context, registry, groups }.handle(request, log)
            }
            Err(error @ ControlError::UnknownOperation(_)) => Err((Refusal::BadRequest, error.to_string())),
            Err(error) => return Err((if frame.kind() == FrameKind::Control { id } else { 0 }, error.to_string())),
        };
        self.context.counters.requests += 1;
        client.requests += 1;
        client.active_at = self.context.now;
        self.groups.replies.extend(outcome.err().map(|why| requester.refuse(why)));
        self.flush_groups();
        Ok(())
    }

    pub(crate) fn produce(&mut self, connection: ConnectionId, budget: Budget, log: &mut LogState<'_>) -> Backlog {
        self.resume_groups(connection, log);
        let share_bytes = self.quota.share_bytes();
        let client = self.clients.get_mut(&connection).filter(|client| client.phase != Phase::Closing);
        let Some(client) = client else { return Backlog::default() };
        let backlog = client.produce(connection, budget, share_bytes, log, &mut self.context);
        self.watchers.set(connection, backlog.watching);
        self.registry.note_untold(client);
        backlog
    }

    fn resume_groups(&mut self, connection: ConnectionId, log: &mut LogState<'_>) {
        if self.groups.resume(connection, log, self.context.now) {
            self.flush_groups();
        }
    }

    pub(super) fn has_bulk(&self, connection: ConnectionId, log: &mut LogState<'_>) -> bool {
        self.clients.get(&connection).is_some_and(|client| client.phase != Phase::Closing && client.has_bulk(log))
    }

    /// Gives away a connection's jobs and output. Until it has them back, it is given no input and no turn.
    pub(super) fn lend(&mut self, connection: ConnectionId, log: &mut LogState<'_>) -> Option<Loan> {
        self.resume_groups(connection, log);
        self.woken.retain(|&woken| woken != connection);
        self.watchers.set(connection, 0);
        Some(Loan::of(connection, self.clients.get_mut(&connection)?, self.quota.share_bytes()))
    }

    /// The connection needs a turn after this.
    pub(super) fn take_back(&mut self, loan: Loan) -> ConnectionId {
        let connection = loan.connection();
        if let Some(client) = self.clients.get_mut(&connection) {
            loan.end(client, self.context.now);
        }
        connection
    }

    pub(super) fn is_lent(&self, connection: ConnectionId) -> bool {
        self.clients.get(&connection).is_some_and(Client::is_lent)
    }

    pub(super) fn is_for_a_loan(&self, outcome: &Outcome) -> bool {
        matches!(outcome, Outcome::Fetched(fetch, _) if self.is_lent(fetch.connection))
    }

    /// Adds what a borrower has done.
    pub(super) fn count(&mut self, more: &ServerCounters) {
        self.context.counters.add(more);
    }

    /// How many are open, with those that are lent.
    pub(super) fn connections(&self) -> usize {
        self.clients.len()
    }

    pub(crate) fn output(&self, connection: ConnectionId) -> &[u8] {
        self.clients.get(&connection).map_or(&[], |client| client.outbox.unsent())
    }

    pub(crate) fn sent(&mut self, connection: ConnectionId, count: usize) {
        if let Some(client) = self.clients.get_mut(&connection).filter(|_| count > 0) {
            client.outbox.advance(count);
            client.flowing_at = self.context.now;
        }
    }

    /// The peer has shut its side. It leaves its group at once, and may still read what it asked for.
    pub(crate) fn end_of_input(&mut self, connection: ConnectionId) {
        self.clients.get_mut(&connection).map(Client::drain);
        self.deregister(connection, false);
    }

    pub(crate) fn is_over(&self, connection: ConnectionId) -> bool {
        self.clients.get(&connection).is_none_or(Client::is_over)
    }

    pub(crate) fn close(&mut self, connection: ConnectionId) {
        self.deregister(connection, false);
        self.clients.remove(&connection).inspect(|client| self.quota.give_back(client.address.ip()));
        self.watchers.set(connection, 0);
    }

    fn disconnect(&mut self, connection: ConnectionId, at_deadline: bool, (id, refusal): (u64, Refusal), why: &str) {
        let Some(client) = self.clients.get_mut(&connection) else { return };
        client.outbox.reply(&Reply::Refused { id, refusal, why: format!("gap-fill closes this connection: {why}") });
        client.phase = Phase::Closing;
        let address = client.address;
        self.warn(format_args!("closed gap-fill client {address}: {why}"));
        self.woken.push(connection);
        self.deregister(connection, at_deadline);
    }

    /// Takes the connection out of the registry and of its group.
    fn deregister(&mut self, connection: ConnectionId, at_deadline: bool) {
        if let Some(subscriber) = self.clients.get_mut(&connection).and_then(|client| client.subscriber.take()) {
            self.registry.disconnected(subscriber, at_deadline, self.context.now);
        }
        self.groups.leave(connection, self.context.now);
        self.flush_groups();
    }

    /// Delivers the groups' replies, and starts saving their changes.
    fn flush_groups(&mut self) {
        for (connection, reply) in self.groups.replies.drain(..) {
            self.context.counters.refused += u64::from(matches!(reply, Reply::Refused { .. }));
            if let Some(client) = self.clients.get_mut(&connection) {
                client.outbox.reply(&reply);
                self.woken.push(connection);
            }
        }
        self.context.tasks.extend(self.groups.next_batch(self.context.now).map(Task::Save));
        self.context.tasks.extend(self.groups.store_requests().map(Task::StoreRequest));
    }

    /// Saves, loads and store requests must be performed in this order.
    pub(crate) fn tasks(&mut self) -> impl Iterator<Item = Task> {
        self.context.tasks.drain(..)
    }

    pub(crate) fn complete(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Fetched(fetch, found) => {
                if let Err((Refusal::Storage, why)) = &found {
                    self.warn(format_args!("{why}"));
                }
                if let Some(job) = self.clients.get_mut(&fetch.connection).and_then(|client| client.job(fetch.job)) {
                    job.fetched(found, fetch.permit);
                    self.woken.push(fetch.connection);
                }
            }
            Outcome::Saved(outcome) => {
                if let Err(why) = &outcome {
                    self.context.counters.failed_syncs += 1;
                    self.warn(format_args!("{why}; commits are refused until that is repaired"));
                }
                self.groups.saved(&outcome, self.context.now);
            }
            Outcome::Loaded(stored) => self.groups.restore(stored),
            Outcome::StoreResponse(response) => self.woken.extend(self.groups.handle_response(response, self.session)),
        }
        self.flush_groups();
    }

    pub(crate) fn is_settled(&self, log: &mut LogState<'_>) -> bool {
        !self.groups.is_committing()
            && self.clients.values().all(|client| client.is_served(log, self.context.now))
            && self.registry.needs(log, self.context.now).iter().all(|need| need.has_left)
    }

    pub(crate) fn demand(&self, log: &mut LogState<'_>) -> Demand {
        let (now, counters) = (self.context.now, &self.context.counters);
        let others = || self.clients.values().filter(|client| client.subscriber.is_none());
        Demand {
            needs: self.registry.needs(log, now),
            has_newcomer: others().any(|client| client.requests == 0 && now < client.active_at + TIME_TO_START),
            is_busy: self.groups.is_committing() || !others().all(|client| client.is_served(log, self.context.now)),
            work_done: counters.ring_bytes + counters.archive_bytes + counters.commits,
        }
    }

    /// Asks these subscribers to report now, with a status that they did not ask for.
    pub(crate) fn prompt(&mut self, subscribers: &[u64], log: &mut LogState<'_>) {
        for (&connection, client) in &mut self.clients {
            if let Some(subscriber) = client.subscriber.filter(|it| subscribers.binary_search(it).is_ok())
                && client.phase == Phase::Open
                && client.outbox.is_empty()
                && self.registry.take_prompt(subscriber, self.context.now)
            {
                client.outbox.reply(&Reply::Status { id: 0, feed: log.status() });
                self.woken.push(connection);
            }
        }
    }

    pub(crate) fn stats(&self, log: &mut LogState<'_>) -> ServerStats {
        let stats_of = |&Client { address, subscriber, requests, .. }| ClientStats { address, subscriber, requests };
        let clients = self.clients.values().map(stats_of).collect();
        ServerStats {
            groups: self.groups.statuses(log.session()).take(1000).collect(),
            counters: self.context.counters,
            clients,
            subscribers: self.registry.list(0, usize::MAX, log, self.context.now),
            rings: log.rings(self.context.wall_time()),
            ..ServerStats::default()
        }
    }

    /// At most one line a second, whatever clients do.
    fn warn(&mut self, what: fmt::Arguments<'_>) {
        if self.context.now < self.quiet_until {
            self.unlogged += 1;
            return;
        }
        self.quiet_until = self.context.now + Duration::from_secs(1);
        match mem::take(&mut self.unlogged) {
            0 => tracing::warn!("{what}"),
            more => tracing::warn!("{what} ({more} earlier warnings were left out)"),
        }
    }
}
