//! The server with no socket, clock, thread or disk: bytes, the time and the shelves in; bytes and tasks out.
//!
//! A driver gives each connection turns: `receive` what it has read, `produce`, write the `output`, and `close` if it
//! `is_over`. It gives one more to each connection that is `woken`, and has the `tasks` performed.

mod requests;
mod settling;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{fmt, mem};

use tickcast_wire::internal::control::{Refusal, Reply};
use tickcast_wire::{Channel, Session, Timestamp};

use super::audience::Audience;
use super::client::{Backlog, Budget, Client, Phase};
use super::job::Workshop;
use super::limits::{Limits, Places};
use super::shelves::Extent;
use super::stats::{ClientStats, ServerCounters, ServerStats};
use super::task::{Outcome, Permits, Task};
use super::{ConnectionId, MAX_CONNECTIONS, Shelves};
use crate::groups::{Coordinator, Stored};

/// How often deadlines and leases are looked at.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// A longer step of the clock means that the server itself was stopped, which is nobody's fault: it counts as this.
const LONGEST_STEP: Duration = Duration::from_millis(300);
/// A connection that has asked for nothing and taken nothing for this long may have to make way for another.
const MIN_IDLE_TO_EVICT: Duration = Duration::from_secs(2);
/// A snapshot is held whole while it is sent, so only a few exist at once.
const MAX_SCANS: usize = 16;

/// Changes whenever a channel has something new: the ring's head and pulse, and the archive's extent.
type Fingerprint = (Option<(u64, u64)>, Option<Extent>);

pub(crate) struct Core {
    clients: BTreeMap<ConnectionId, Client>,
    pub(super) places: Places,
    workshop: Workshop,
    pub(super) groups: Coordinator,
    audience: Audience,
    /// The latest that was seen.
    session: Option<Session>,
    /// Numbers connections and jobs.
    serial: u64,
    /// The driver's clock at the last `advance`. The workshop has the core's own, which leaves out stops.
    clock: Option<Duration>,
    next_tick: Duration,
    woken: Vec<ConnectionId>,
    watchers: BTreeSet<ConnectionId>,
    /// A bit for each channel that any of them may be waiting on.
    watched: u64,
    fingerprints: [Fingerprint; Channel::LIMIT],
    quiet_until: Duration,
    unlogged: u64,
}

impl Core {
    pub(crate) fn new(stored: Result<Stored, String>, wall_clock: fn() -> Timestamp) -> Self {
        let mut groups = Coordinator::default();
        groups.restore(stored);
        let workshop = Workshop {
            now: Duration::ZERO,
            wall_clock,
            scratch: vec![0; Limits::MAX_BUFFER_BYTES / 2].into(),
            tasks: Vec::new(),
            reads: Permits::new(2 * MAX_CONNECTIONS),
            scans: Permits::new(MAX_SCANS),
            counters: ServerCounters::default(),
        };
        Self {
            clients: BTreeMap::new(),
            places: Places::default(),
            workshop,
            groups,
            audience: Audience::default(),
            session: None,
            serial: 0,
            clock: None,
            next_tick: Duration::ZERO,
            woken: Vec::new(),
            watchers: BTreeSet::new(),
            watched: 0,
            fingerprints: [const { (None, None) }; Channel::LIMIT],
            quiet_until: Duration::ZERO,
            unlogged: 0,
        }
    }

    /// Moves the clock to `now`, from any fixed origin. Returns whether it is time to `look`.
    pub(crate) fn advance(&mut self, now: Duration) -> bool {
        let before = self.clock.replace(now).unwrap_or(now);
        self.workshop.now += now.saturating_sub(before).min(LONGEST_STEP);
        self.is_watching() || self.workshop.now >= self.next_tick
    }

    /// Whether anyone waits for a channel to change, which only looking can show.
    pub(crate) fn is_watching(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Wakes those whose channels have changed, and acts on deadlines.
    pub(crate) fn look(&mut self, shelves: &Shelves<'_>) {
        self.notice_session(shelves);
        let is_tick = self.workshop.now >= self.next_tick;
        let mut changed = if is_tick { u64::MAX } else { 0 };
        for channel in Channel::all(shelves.channels()).filter(|channel| self.watched >> channel.0 & 1 == 1) {
            let fingerprint =
                (shelves.ring(channel).map(|ring| (ring.head().0, ring.pulse())), shelves.archived(channel));
            if self.fingerprints[channel.index()] != fingerprint {
                (self.fingerprints[channel.index()], changed) = (fingerprint, changed | 1 << channel.0);
            }
        }
        if changed != 0 {
            self.watched = 0;
            self.watchers.retain(|connection| {
                let watching = self.clients.get(connection).map_or(0, |client| client.watching);
                self.woken.extend((watching & changed != 0).then_some(connection));
                self.watched |= watching;
                watching != 0
            });
        }
        if is_tick {
            self.tick();
        }
    }

    fn tick(&mut self) {
        let (now, limit_bytes) = (self.workshop.now, 2 * self.places.share_bytes());
        self.next_tick = now + TICK;
        let open = self.clients.iter_mut().filter(|(_, client)| client.phase != Phase::Expelled);
        let late = open.filter_map(|(&id, it)| Some((id, it.check_deadlines(it.outbox.len() < limit_bytes, now)?)));
        for (connection, why) in late.collect::<Vec<_>>() {
            self.workshop.counters.timed_out += 1;
            self.expel(connection, true, (0, Refusal::Busy), &why);
        }
        self.audience.tick(now);
        self.groups.tick(now);
        self.post();
    }

    fn notice_session(&mut self, shelves: &Shelves<'_>) {
        let Some(session) = shelves.session() else { return };
        if let Some(old) = self.session.replace(session).filter(|&old| old != session) {
            // The groups' files most likely went with the old session, so see what is there now.
            self.groups.forget(&(Refusal::WrongSession, format!("session {old} is over; the feed is now {session}")));
            self.workshop.tasks.push(Task::Load);
            self.woken.extend(self.clients.keys());
            self.post();
        }
    }

    /// Admits a connection, or gives the refusal to send it. Only an operator may reset or delete a group.
    pub(crate) fn open(&mut self, address: SocketAddr, is_operator: bool) -> Result<ConnectionId, Reply> {
        if let Err(why) = self.places.check(address.ip())
            && !self.make_way_for(address.ip())
        {
            self.workshop.counters.turned_away += 1;
            self.warn(format_args!("refused {address}: {why}"));
            return Err(Reply::Refused { id: 0, refusal: Refusal::Busy, why });
        }
        self.places.take(address.ip());
        self.serial += 1;
        self.workshop.counters.connections += 1;
        self.clients.insert(ConnectionId(self.serial), Client::new(address, is_operator, self.workshop.now));
        Ok(ConnectionId(self.serial))
    }

    /// Closes a stuck connection whose place a newcomer could have. A subscriber or a member never loses its place.
    fn make_way_for(&mut self, newcomer: IpAddr) -> bool {
        let is_any_place_good = self.places.has_room_at(newcomer);
        let is_stuck = |&(&connection, client): &(&ConnectionId, &Client)| {
            client.subscriber.is_none()
                && client.phase != Phase::Expelled
                && self.workshop.now >= client.active_at + MIN_IDLE_TO_EVICT
                && (is_any_place_good || client.address.ip() == newcomer)
                && !self.groups.has_member(connection)
        };
        let Some((&connection, _)) = self.clients.iter().find(is_stuck) else { return false };
        self.expel(connection, false, (0, Refusal::Busy), &"it is idle, and another client needs its place");
        true
    }

    pub(super) fn handshake_failed(&mut self, address: SocketAddr, why: &str) {
        self.workshop.counters.failed_handshakes += 1;
        self.warn(format_args!("refused gap-fill client {address}: {why}"));
    }

    pub(super) fn cannot_accept(&mut self, why: &dyn fmt::Display) {
        self.workshop.counters.accept_pauses += 1;
        self.warn(format_args!("new gap-fill clients must wait: {why}; raise the limit on open files (ulimit -n)"));
    }

    /// A client that does not take its answers is not asked for more questions.
    pub(crate) fn wants_input(&self, connection: ConnectionId) -> bool {
        let has_room =
            |client: &Client| client.phase == Phase::Open && client.outbox.len() < 2 * self.places.share_bytes();
        self.clients.get(&connection).is_some_and(has_room)
    }

    pub(crate) fn produce(&mut self, connection: ConnectionId, budget: Budget, shelves: &mut Shelves<'_>) -> Backlog {
        if self.groups.resume(connection, shelves, self.workshop.now) {
            self.post();
        }
        let share_bytes = self.places.share_bytes();
        let client = self.clients.get_mut(&connection).filter(|client| client.phase != Phase::Expelled);
        let Some(client) = client else { return Backlog::default() };
        let backlog = client.produce(connection, (budget, share_bytes), shelves, &mut self.workshop);
        if client.watching != 0 {
            // A fingerprint from when nobody watched says nothing of what this client has seen.
            let channels = Channel::all(shelves.channels());
            for channel in channels.filter(|channel| (client.watching & !self.watched) >> channel.0 & 1 == 1) {
                self.fingerprints[channel.index()] = (None, None);
            }
            self.watched |= client.watching;
            self.watchers.insert(connection);
        }
        backlog
    }

    pub(crate) fn output(&self, connection: ConnectionId) -> &[u8] {
        self.clients.get(&connection).map_or(&[], |client| client.outbox.unsent())
    }

    pub(crate) fn sent(&mut self, connection: ConnectionId, count: usize) {
        if let Some(client) = self.clients.get_mut(&connection).filter(|_| count > 0) {
            client.outbox.advance(count);
            client.flowing_at = self.workshop.now;
        }
    }

    /// The peer has shut its side. It leaves its group at once, and may still read what it asked for.
    pub(crate) fn end_of_input(&mut self, connection: ConnectionId) {
        self.clients.get_mut(&connection).map(Client::drain);
        self.dismiss(connection, false);
    }

    pub(crate) fn is_over(&self, connection: ConnectionId) -> bool {
        self.clients.get(&connection).is_none_or(Client::is_over)
    }

    pub(crate) fn close(&mut self, connection: ConnectionId) {
        self.dismiss(connection, false);
        self.clients.remove(&connection).inspect(|client| self.places.give_back(client.address.ip()));
        self.watchers.remove(&connection);
    }

    fn expel(
        &mut self,
        connection: ConnectionId,
        at_deadline: bool,
        (id, refusal): (u64, Refusal),
        why: &dyn fmt::Display,
    ) {
        let Some(client) = self.clients.get_mut(&connection) else { return };
        client.outbox.reply(&Reply::Refused { id, refusal, why: format!("gap-fill closes this connection: {why}") });
        client.phase = Phase::Expelled;
        let address = client.address;
        self.warn(format_args!("closed gap-fill client {address}: {why}"));
        self.woken.push(connection);
        self.dismiss(connection, at_deadline);
    }

    fn dismiss(&mut self, connection: ConnectionId, at_deadline: bool) {
        if let Some(subscriber) = self.clients.get_mut(&connection).and_then(|client| client.subscriber.take()) {
            self.audience.part(subscriber, at_deadline, self.workshop.now);
        }
        self.groups.leave(connection, self.workshop.now);
        self.post();
    }

    /// Delivers what the groups have said, and starts saving what they have changed.
    fn post(&mut self) {
        for (connection, reply) in self.groups.mail.drain(..) {
            self.workshop.counters.refused += u64::from(matches!(reply, Reply::Refused { .. }));
            if let Some(client) = self.clients.get_mut(&connection) {
                client.outbox.reply(&reply);
                self.woken.push(connection);
            }
        }
        self.workshop.tasks.extend(self.groups.next_batch(self.workshop.now).map(Task::Save));
        self.workshop.tasks.extend(self.groups.errands().map(Task::Errand));
    }

    pub(crate) fn woken(&mut self) -> impl Iterator<Item = ConnectionId> {
        self.woken.drain(..)
    }

    /// Saves, loads and errands must be performed in this order.
    pub(crate) fn tasks(&mut self) -> impl Iterator<Item = Task> {
        self.workshop.tasks.drain(..)
    }

    pub(crate) fn complete(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Fetched(ticket, found) => {
                if let Err((Refusal::Storage, why)) = &found {
                    self.warn(format_args!("{why}"));
                }
                if let Some(job) = self.clients.get_mut(&ticket.connection).and_then(|client| client.job(ticket.job)) {
                    job.fetched(found, ticket.permit);
                    self.woken.push(ticket.connection);
                }
            }
            Outcome::Saved(outcome) => {
                if let Err(why) = &outcome {
                    self.workshop.counters.failed_syncs += 1;
                    self.warn(format_args!("{why}; commits are refused until it is mended"));
                }
                self.groups.saved(&outcome, self.workshop.now);
            }
            Outcome::Loaded(stored) => self.groups.restore(stored),
            Outcome::Tidings(tidings) => self.woken.extend(self.groups.hear(tidings, self.session)),
        }
        self.post();
    }

    pub(crate) fn stats(&self, shelves: &mut Shelves<'_>) -> ServerStats {
        let stats_of = |&Client { address, subscriber, requests, .. }| ClientStats { address, subscriber, requests };
        let clients = self.clients.values().map(stats_of).collect();
        let after = |name: &str| self.groups.group_after(name, shelves.session());
        ServerStats {
            groups: std::iter::successors(after(""), |group| after(&group.name)).take(1000).collect(),
            counters: self.workshop.counters,
            clients,
            subscribers: self.audience.list(0, usize::MAX, shelves, self.workshop.now),
            rings: shelves.rings((self.workshop.wall_clock)()),
            ..ServerStats::default()
        }
    }

    /// At most one line a second, whatever clients do.
    fn warn(&mut self, what: fmt::Arguments<'_>) {
        if self.workshop.now < self.quiet_until {
            self.unlogged += 1;
            return;
        }
        self.quiet_until = self.workshop.now + Duration::from_secs(1);
        match mem::take(&mut self.unlogged) {
            0 => tracing::warn!("{what}"),
            more => tracing::warn!("{what} ({more} earlier warnings were left out)"),
        }
    }
}
