//! Joins the publisher, the servers and the subscribers, and jumps the clock to whichever has work next.

use std::net::SocketAddr;

use tickcast_subscriber::internal::Settings;
use tickcast_subscriber::{Group, Slow, Start, Stats, Transport};
use tickcast_wire::internal::control::SLOTS;
use tickcast_wire::{Channel, ChannelSpec, Feed, Mode, Pattern, Session};

use crate::books::BookClient;
use crate::client::{Client, ClientState, topics};
use crate::depth::DepthMarket;
use crate::group::GroupChecker;
use crate::ledger::Ledger;
use crate::mirror::Mirror;
use crate::network::{Datagram, FaultRates, Network};
use crate::publisher::{DATAGRAM_BYTES, Market, Publisher};
use crate::server::{Environment, Server};
use crate::{MS, SECOND, US};

/// A ring that no scenario laps, which stands for an archive.
pub(crate) const ARCHIVE_BYTES: u64 = 4 << 20;

pub(crate) struct World {
    pub(crate) now_ns: u64,
    /// Everything happens at a multiple of this.
    pub(crate) grain_ns: u64,
    /// Members that join from now on commit by hand, and look this often whether they should.
    pub(crate) commits_every_ns: Option<u64>,
    pub(crate) feed: Feed,
    pub(crate) publisher: Publisher,
    /// Another publisher on the same groups, whom no server knows.
    pub(crate) rival: Option<Publisher>,
    pub(crate) clients: Vec<Client>,
    /// Every datagram that a server has multicast.
    pub(crate) repairs: Vec<Vec<u8>>,
    pub(crate) env: Environment,
}

impl World {
    /// One to three channels on one or two lines, and one server. The publisher has not started.
    pub(crate) fn new(seed: u64, channels: usize, lines: u8, echo: bool) -> Self {
        let mut feed = Feed::default();
        let groups = |channel| (0..lines).map(move |line| SocketAddr::from(([239, 255, line, channel], 7701)));
        let prefixes: [&[&str]; 3] = [&[], &["B/"], &["C/"]];
        feed.channels =
            (0..).zip(&prefixes[..channels]).map(|(at, topics)| ChannelSpec::new(groups(at), topics)).collect();
        let (network, servers) = (Network::new(seed), vec![Server::new(ARCHIVE_BYTES, 0)]);
        Self {
            now_ns: SECOND,
            grain_ns: 10 * US,
            commits_every_ns: None,
            publisher: Publisher::new(&feed, Session(1), echo, !seed),
            feed,
            rival: None,
            clients: Vec::new(),
            repairs: Vec::new(),
            env: Environment { network, servers, ledger: Ledger::default(), group: None },
        }
    }

    /// Starts the publisher. The servers read its log afresh, as they must after it was lost or wiped.
    pub(crate) fn start_log(&mut self) {
        self.publisher.start(self.now_ns);
        let servers = self.env.servers.iter_mut().filter(|server| !server.is_mirror);
        servers.for_each(|server| server.show(&self.feed, self.publisher.session));
    }

    /// Opens a subscriber, to every topic unless `choose` says otherwise, and returns its index.
    pub(crate) fn subscribe(&mut self, choose: impl FnOnce(&mut Settings)) -> usize {
        let mut settings = Settings::new(self.feed.clone());
        settings.servers = self.env.servers.len();
        settings.client = self.clients.len() as u64 + 1;
        settings.patterns = vec![Pattern::everything()];
        settings.reorder_bytes = 1 << 20;
        choose(&mut settings);
        self.clients.push(Client::new(self.clients.len(), settings, self.now_ns));
        self.clients.len() - 1
    }

    /// Gives books to a subscriber that has just been opened to keep them.
    pub(crate) fn keep_books(&mut self, client: usize, slow: Slow, work_ns: u64) {
        self.clients[client].books = Some(BookClient::new(&self.clients[client].settings, slow, work_ns));
    }

    /// Opens mirrors, each with a server of its own. Each repairs from all the other servers.
    pub(crate) fn add_mirrors(&mut self, count: usize) {
        let (first, servers) = (self.env.servers.len(), self.env.servers.len() + count);
        self.env.servers.resize_with(servers, || Server::new(ARCHIVE_BYTES, 0));
        for own in first..servers {
            self.env.servers[own].is_mirror = true;
            let client = self.subscribe(|settings| {
                settings.mirror(None, &[]);
                settings.servers = servers - 1;
            });
            self.clients[client].mirror = Some(Mirror::new(own, self.feed.clone()));
            self.clients[client].servers = (0..servers).filter(|&server| server != own).collect();
        }
    }

    /// Opens a member of the one group.
    pub(crate) fn join(&mut self, mode: Mode, choose: impl FnOnce(&mut Settings)) -> usize {
        let group = Group::new("desk".parse().unwrap(), mode);
        let group = if self.commits_every_ns.is_some() { group.manual_commit() } else { group };
        let member = self.subscribe(|settings| {
            settings.group = Some(group);
            settings.start = Start::Earliest;
            choose(settings);
        });
        self.clients[member].commits_every_ns = self.commits_every_ns;
        let (session, topics) = (self.publisher.session, topics(&self.clients[member].settings));
        self.env.group.get_or_insert_with(|| GroupChecker::new(session, mode, topics));
        member
    }

    pub(crate) fn publish(&mut self, count: usize) {
        self.publisher.publish(count, &mut self.env.ledger, self.now_ns);
    }

    pub(crate) fn publish_and_run(&mut self, count: usize, time_ns: u64) {
        self.publish(count);
        self.run(time_ns);
    }

    /// Marks the end of the stream, and runs for a time.
    pub(crate) fn end_and_run(&mut self, time_ns: u64) {
        self.publisher.end(&mut self.env.ledger, self.now_ns);
        self.run(time_ns);
    }

    /// Starts a publisher of another session, and returns the one that it replaces.
    pub(crate) fn replace_publisher(&mut self, session: u32, echo: bool, seed: u64) -> Publisher {
        let replaced = std::mem::replace(&mut self.publisher, Publisher::new(&self.feed, Session(session), echo, seed));
        self.publisher.depth = replaced.depth.as_ref().map(|depth| DepthMarket::new(depth.share, depth.clears));
        self.start_log();
        replaced
    }

    pub(crate) fn start_rival(&mut self, session: u32, seed: u64, market: Option<Market>) {
        let rival = self.rival.insert(Publisher::new(&self.feed, Session(session), true, seed));
        rival.start(self.now_ns);
        rival.market = market;
    }

    pub(crate) fn multicast(&mut self, channel: Channel, bytes: &[u8], genuine: bool) {
        for line in 0..self.feed.channels[channel.index()].multicast.len() {
            let datagram = Datagram { channel, line, bytes: bytes.into(), genuine };
            for client in self.clients.iter_mut().filter(|client| client.hears(channel)) {
                self.env.network.carry(datagram.clone(), &mut client.path, self.now_ns);
            }
        }
    }

    pub(crate) fn run(&mut self, time_ns: u64) {
        let until_ns = self.now_ns + time_ns;
        while self.now_ns < until_ns {
            self.step();
            let publishers = self.rival.iter().chain([&self.publisher]).map(Publisher::due_ns);
            let others = self.env.servers.iter().map(Server::due_ns).chain(self.clients.iter().map(Client::due_ns));
            self.now_ns =
                publishers.chain(others).fold(until_ns, u64::min).max(self.now_ns + 1).next_multiple_of(self.grain_ns);
        }
    }

    fn step(&mut self) {
        let (now_ns, mut unsent, mut repairs) = (self.now_ns, Vec::new(), Vec::new());
        for publisher in self.rival.iter_mut().chain([&mut self.publisher]) {
            if publisher.due_ns() <= now_ns {
                publisher.step(&mut self.env.ledger, now_ns);
            }
            unsent.append(&mut publisher.output.unsent);
        }
        if !unsent.is_empty() && self.clients.iter().any(|client| client.settings.transport == Transport::Tcp) {
            self.env.servers.iter_mut().for_each(|server| server.wake_ns = now_ns);
        }
        unsent.into_iter().for_each(|(channel, bytes)| self.multicast(channel, &bytes, true));
        let Environment { network, servers, ledger, group } = &mut self.env;
        for server in servers.iter_mut().filter(|server| server.due_ns() <= now_ns) {
            server.step(&self.publisher, ledger, group, network, now_ns);
            server.core.multicast(|channel, datagrams| {
                repairs.extend(datagrams.chunks(DATAGRAM_BYTES).map(|datagram| (channel, datagram.to_vec())));
            });
        }
        for (channel, bytes) in repairs {
            self.env.network.count("multicast repair");
            // Not as a publisher's, since hearing one must not count as hearing the feed.
            self.multicast(channel, &bytes, false);
            self.repairs.push(bytes);
        }
        for client in self.clients.iter_mut().filter(|client| client.due_ns() <= now_ns) {
            client.step(&mut self.env, now_ns);
        }
    }

    /// Stops every fault and ends the stream. All who are left must then reach its end, and soon.
    pub(crate) fn finish(&mut self) {
        self.env.network.rates = FaultRates::default();
        self.rival = None;
        self.publisher.end(&mut self.env.ledger, self.now_ns);
        self.await_end();
    }

    pub(crate) fn await_end(&mut self) {
        let channels: Vec<_> = Channel::all(3).zip(self.publisher.next.clone()).collect();
        let (session, deadline_ns) = (self.publisher.session, self.now_ns + 30 * SECOND);
        let is_done = |client: &Client| {
            let mut followed = channels.iter().filter(|(channel, _)| client.engine.follows(*channel));
            let has_ended = followed.all(|&(channel, next)| match &client.mirror {
                Some(mirror) => mirror.has_ended_at(session, channel, next),
                None => client.checker.session == Some(session) && client.checker.has_ended_at(channel, next),
            });
            client.state == ClientState::Gone
                || client.engine.is_finished() && (has_ended || client.settings.group.is_some())
        };
        self.run(250 * MS);
        while let Some(late) = self.clients.iter().position(|client| !is_done(client)) {
            let (start, stats) = (&self.clients[late].settings.start, self.stats(late));
            assert!(self.now_ns < deadline_ns, "subscriber {late} has stalled, from {start:?}: {stats:?}");
            self.run(50 * MS);
        }
        for mirror in self.clients.iter().filter_map(|client| client.mirror.as_ref()) {
            mirror.verify(&self.env.ledger);
        }
        if let Some(group) = &mut self.env.group {
            for (channel, next) in channels {
                (0..SLOTS).for_each(|slot| group.verify(channel, slot, next, &self.env.ledger));
            }
        }
    }

    pub(crate) fn stats(&self, client: usize) -> Stats {
        self.clients[client].engine.stats()
    }

    /// How often a fault has happened.
    pub(crate) fn faults(&self, name: &str) -> u64 {
        self.env.network.faults.get(name).copied().unwrap_or(0)
    }
}
