//! The connections to gap-fill, as the core sees them: when to open and close each, and what waits to be written.
//!
//! Each server gets two for repairs. A lost segment stalls a quiet TCP connection for about 200 ms, so an overdue
//! request is repeated on the other.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::internal::control::{FeedStatus, Request};
use tickcast_wire::{Channel, Seq};

use super::{MILLISECOND, SECOND};

const RECONNECT_AFTER_NS: u64 = 100 * MILLISECOND;
/// The kernel would repeat a lost SYN only after a second. The spare connection is patient, for distant servers.
const CONNECT_TIMEOUT_NS: [u64; 2] = [150 * MILLISECOND, SECOND];
/// A connection that owes an answer and says nothing for this long is replaced; each time in a row doubles it.
const SILENCE_LIMIT_NS: u64 = SECOND;
/// No more is asked on a connection that owes this many answers.
const MAX_UNANSWERED: usize = 256;
const SHORTEST_PATIENCE_NS: u64 = 50_000;

/// What the driver is to do with a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkCommand {
    /// Close it if it is open, and connect to the server of this index.
    Connect(usize),
    /// Close it.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Repairs, and frequent questions about the server's state.
    Primary,
    /// Repairs that are overdue on the primary.
    Spare,
    /// The live stream, over TCP. It moves to the next server when it fails.
    Follow,
    /// Membership of a group, which lasts as long as the connection. It too moves on when it fails.
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Down { retry_ns: u64 },
    Connecting { since_ns: u64 },
    Up,
}

pub(super) struct Link {
    pub(super) role: Role,
    pub(super) server: usize,
    state: State,
    pub(super) command: Option<LinkCommand>,
    pub(super) outbox: Vec<u8>,
    /// Requests whose answers are not complete, with when they were sent.
    unanswered: VecDeque<(u64, u64)>,
    pub(super) heard_ns: u64,
    /// When it last brought data. A server whose disk has stalled still gives its status.
    pub(super) served_ns: u64,
    /// The server's latest status, and when it came, if it has the feed that the subscriber is on.
    pub(super) status: Option<(FeedStatus, u64)>,
    /// When it last had one.
    pub(super) had_feed_ns: u64,
    /// When the last status that came in answer was asked for, on the real clock.
    pub(super) answered_real_ns: u64,
    pub(super) status_asked_ns: Option<u64>,
    /// The id of the latest request for one, and when it was sent on the real clock.
    pub(super) status_pending: Option<(u64, u64)>,
    /// The server has a feed that the subscriber will not take, so it need not linger for it.
    pub(super) is_unwanted: bool,
    /// When the last attempt that failed began.
    pub(super) failed_ns: Option<u64>,
    silences: u32,
}

impl Link {
    fn new(role: Role, server: usize) -> Self {
        Self {
            role,
            server,
            state: State::Down { retry_ns: 0 },
            command: None,
            outbox: Vec::with_capacity(4096),
            unanswered: VecDeque::with_capacity(MAX_UNANSWERED),
            heard_ns: 0,
            served_ns: 0,
            status: None,
            had_feed_ns: 0,
            answered_real_ns: 0,
            status_asked_ns: None,
            status_pending: None,
            is_unwanted: false,
            failed_ns: None,
            silences: 0,
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.state == State::Up
    }

    /// What its server last said that it has of a channel.
    pub(super) fn available(&self, channel: Channel) -> Option<Range<Seq>> {
        Some(self.status.as_ref()?.0.channels.get(channel.index())?.available.clone())
    }

    pub(super) fn owes_answers(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub(super) fn repairs(&self) -> bool {
        matches!(self.role, Role::Primary | Role::Spare)
    }

    /// Since when it has owed an answer and said nothing.
    fn silent_since_ns(&self) -> Option<u64> {
        self.unanswered.front().map(|&(_, sent_ns)| sent_ns.max(self.heard_ns))
    }
}

pub(super) struct Links {
    pub(super) all: Box<[Link]>,
    pub(super) servers: usize,
    last_id: u64,
    /// The usual time for a small repair, smoothed.
    round_trip_ns: u64,
}

impl Links {
    /// With `follow`, there is a connection for the live stream, which starts at a server that this number picks.
    pub(super) fn new(servers: usize, follow: Option<usize>, member: bool) -> Self {
        let repairs = (0..servers).flat_map(|server| [Role::Primary, Role::Spare].map(|role| Link::new(role, server)));
        let follow = follow.map(|spread| Link::new(Role::Follow, spread % servers.max(1)));
        let all = repairs.chain(follow).chain(member.then(|| Link::new(Role::Member, 0))).collect();
        Self { all, servers, last_id: 0, round_trip_ns: 250_000 }
    }

    pub(super) fn with_role(&self, role: Role) -> Option<usize> {
        self.all.iter().position(|link| link.role == role)
    }

    /// Queues the request that `make` builds around a fresh id, and returns the id.
    pub(super) fn send(&mut self, link: usize, now_ns: u64, make: impl FnOnce(u64) -> Request) -> u64 {
        self.last_id += 1;
        make(self.last_id).encode(&mut self.all[link].outbox);
        self.all[link].unanswered.push_back((self.last_id, now_ns));
        self.last_id
    }

    /// Notes that an answer is complete, and returns how long it took.
    pub(super) fn answered(&mut self, link: usize, id: u64, now_ns: u64) -> Option<u64> {
        let link = &mut self.all[link];
        let (_, sent_ns) = link.unanswered.remove(link.unanswered.iter().position(|&(sent, _)| sent == id)?)?;
        if link.unanswered.is_empty() && link.status_pending.is_none_or(|(pending, _)| pending != id) {
            link.silences = 0;
        }
        Some(now_ns - sent_ns)
    }

    /// One slow answer, which a lost segment explains, moves the estimate only a little.
    pub(super) fn measured(&mut self, round_trip_ns: u64) {
        self.round_trip_ns = (self.round_trip_ns * 7 + round_trip_ns.min(4 * self.round_trip_ns + 10_000)) / 8;
    }

    /// How long a small request may take before it is repeated.
    pub(super) fn patience_ns(&self) -> u64 {
        (self.round_trip_ns * 3).max(SHORTEST_PATIENCE_NS)
    }

    #[inline]
    pub(super) fn owe_answers(&self) -> bool {
        self.all.iter().any(Link::owes_answers)
    }

    /// The best connection for a repair: to a server not in `refused_by`, and the first after `overdue` if that is
    /// given, else one that is answering. Clients start at different servers, by `spread`.
    pub(super) fn choose(&self, refused_by: u16, overdue: Option<usize>, spread: usize, now_ns: u64) -> Option<usize> {
        let (count, patience_ns) = (2 * self.servers, self.patience_ns());
        let first = overdue.map_or(spread % self.servers.max(1) * 2, |link| link + 1);
        let usable = (first..first + count).map(|index| index % count).filter(|&index| {
            let link = &self.all[index];
            link.status.is_some() && refused_by >> link.server & 1 == 0 && link.unanswered.len() < MAX_UNANSWERED
        });
        let stalled_ns = |index: usize| self.all[index].silent_since_ns().map_or(0, |since_ns| now_ns - since_ns);
        usable.min_by_key(|&index| if overdue.is_some() { 0 } else { stalled_ns(index).saturating_sub(patience_ns) })
    }

    /// A bit for each server that has no connection, and to which an attempt begun since `since_ns` has failed.
    pub(super) fn unreachable(&self, since_ns: u64) -> u16 {
        self.all[..2 * self.servers].chunks(2).enumerate().fold(0, |bits, (server, pair)| {
            let failed = pair[0].failed_ns.is_some_and(|failed_ns| failed_ns >= since_ns);
            bits | u16::from(failed && !pair.iter().any(Link::is_up)) << server
        })
    }

    /// A bit for each server that has not had the feed for a second: it is down, frozen, or empty.
    pub(super) fn absent(&self, now_ns: u64) -> u16 {
        self.servers_where(|link| link.status.is_none() && now_ns - link.had_feed_ns >= SILENCE_LIMIT_NS)
    }

    /// A bit for each server that reads a publisher's own log.
    pub(super) fn origins(&self) -> u16 {
        self.servers_where(|link| link.status.as_ref().is_some_and(|(status, _)| status.origin))
    }

    fn servers_where(&self, holds: impl Fn(&Link) -> bool) -> u16 {
        let primaries = self.all.iter().filter(|link| link.role == Role::Primary);
        primaries.fold(0, |bits, link| bits | u16::from(holds(link)) << link.server)
    }

    /// A bit for each server whose part of a channel starts later than another's.
    pub(super) fn shallow(&self, channel: Channel) -> u16 {
        let starts = || self.all.iter().filter_map(|link| Some((link.server, link.available(channel)?.start)));
        let earliest = starts().map(|(_, start)| start).min();
        !starts().fold(0, |bits, (server, start)| bits | u16::from(Some(start) == earliest) << server)
    }

    pub(super) fn last_heard_ns(&self) -> u64 {
        self.all.iter().filter(|link| link.status.is_some()).map(|link| link.heard_ns).max().unwrap_or(0)
    }

    /// When a server that has no bit in `except` last had the feed.
    pub(super) fn last_served_ns(&self, except: u16, now_ns: u64) -> u64 {
        let counted = self.all.iter().filter(|link| link.repairs() && except >> link.server & 1 == 0);
        counted.map(|link| if link.status.is_some() { now_ns } else { link.had_feed_ns }).max().unwrap_or(0)
    }

    /// Whether every server has given its status, or is known to be out of reach.
    pub(super) fn all_have_spoken(&self) -> bool {
        let spoken = self.all.iter().filter(|link| link.status.is_some());
        spoken.fold(self.unreachable(0), |bits, link| bits | 1 << link.server) == self.every_server()
    }

    pub(super) fn every_server(&self) -> u16 {
        ((1u32 << self.servers) - 1) as u16
    }

    /// The latest status of the origin, or else of any server that has the feed, with when it came.
    pub(super) fn freshest_status(&self) -> Option<&(FeedStatus, u64)> {
        self.all.iter().filter_map(|link| link.status.as_ref()).max_by_key(|(status, at_ns)| (status.origin, *at_ns))
    }

    /// Where the latest run started on a channel, and the earliest that it can have: on the real clock, which wraps if
    /// that was before it began.
    pub(super) fn run(&self, channel: Channel) -> Option<(Seq, u64)> {
        let known = self.all.iter().filter_map(|link| Some((link.status.as_ref()?, link.answered_real_ns)));
        let ((status, _), asked_ns) = known.max_by_key(|((status, at_ns), _)| (status.origin, *at_ns))?;
        Some((status.channels[channel.index()].run_first, asked_ns.wrapping_sub(status.run_age_ns?)))
    }

    /// Tries the servers now: there is news that only they can confirm.
    pub(super) fn hurry(&mut self) {
        for link in &mut self.all {
            if let State::Down { retry_ns } = &mut link.state {
                *retry_ns = 0;
            }
            link.status_asked_ns = None;
        }
    }

    pub(super) fn connected(&mut self, link: usize, now_ns: u64) {
        let link = &mut self.all[link];
        (link.state, link.heard_ns) = (State::Up, now_ns);
        if link.role == Role::Follow {
            link.served_ns = now_ns;
        }
    }

    pub(super) fn closed(&mut self, link: usize, now_ns: u64) {
        // The spare must soon find out too, or it would go on speaking for a server that is gone.
        if self.all[link].role == Role::Primary {
            self.all[link + 1].status_asked_ns = None;
        }
        let server = self.next_server(&self.all[link]);
        let link = &mut self.all[link];
        let failed_ns = if let State::Connecting { since_ns } = link.state { Some(since_ns) } else { link.failed_ns };
        let state = State::Down { retry_ns: now_ns + RECONNECT_AFTER_NS };
        link.outbox.clear();
        link.unanswered.clear();
        (link.state, link.server, link.failed_ns, link.command) = (state, server, failed_ns, Some(LinkCommand::Close));
        (link.status, link.status_asked_ns, link.status_pending, link.is_unwanted) = (None, None, None, false);
    }

    /// Where a connection goes when it has closed. A member's passes over servers that are not answering.
    fn next_server(&self, link: &Link) -> usize {
        let mut later = (1..=self.servers).map(|step| (link.server + step) % self.servers);
        let next = (link.server + 1) % self.servers;
        match link.role {
            Role::Primary | Role::Spare => link.server,
            Role::Follow => next,
            Role::Member => later.find(|server| self.all[2 * server].status.is_some()).unwrap_or(next),
        }
    }

    /// Connects if it is time to. Returns `false` if the connection has had long enough and is to be closed.
    pub(super) fn maintain(&mut self, link: usize, now_ns: u64) -> bool {
        let link = &mut self.all[link];
        match link.state {
            State::Down { retry_ns } if now_ns >= retry_ns => {
                (link.state, link.command) =
                    (State::Connecting { since_ns: now_ns }, Some(LinkCommand::Connect(link.server)));
                true
            }
            State::Connecting { since_ns } => {
                now_ns - since_ns < CONNECT_TIMEOUT_NS[usize::from(link.role != Role::Primary)]
            }
            // A member's connection has its lease instead.
            State::Up if link.repairs() || link.role == Role::Follow => {
                let limit_ns = SILENCE_LIMIT_NS << link.silences;
                let silent = link.silent_since_ns().is_some_and(|since_ns| now_ns - since_ns >= limit_ns);
                link.silences = (link.silences + u32::from(silent)).min(3);
                !silent
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use tickcast_wire::Session;

    use super::*;

    #[test]
    fn clients_spread_over_the_servers_and_each_tries_them_all() {
        let (session, channels) = (Session(1), Vec::new());
        let status =
            FeedStatus { session, routing_digest: 0, history: false, origin: false, run_age_ns: None, channels };
        for client in 0..6 {
            let mut links = Links::new(3, Some(client), false);
            links.all.iter_mut().for_each(|link| link.status = Some((status.clone(), 0)));
            assert_eq!(links.all[links.with_role(Role::Follow).unwrap()].server, client % 3);
            let (mut refused_by, mut asked) = (0, Vec::new());
            while let Some(link) = links.choose(refused_by, None, client, 0) {
                refused_by |= 1 << links.all[link].server;
                asked.push(links.all[link].server);
            }
            assert_eq!(asked, [0, 1, 2].map(|step| (client + step) % 3));
        }
    }
}
