//! The real subscriber engine, under a driver that takes its turns in the real one's order, and an application.

use tickcast_subscriber::internal::{CommitState, ConnectionCommand, Engine, Entry, Settings};
use tickcast_subscriber::{Error, Transport};
use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::Inbox;
use tickcast_wire::{Channel, Event, Notice, Seq, Timestamp};

use crate::books::BookClient;
use crate::checker::{Checker, Facts};
use crate::ledger::{WATERMARK, topics_of};
use crate::mirror::{Mirror, Step};
use crate::network::Path;
use crate::server::Environment;
use crate::tcp::{Connection, Socket, TO_CLIENT, TO_SERVER};
use crate::{MS, trace};

/// How many datagrams wait for a subscriber that is not reading.
const SOCKET_DATAGRAMS: usize = 400;
const READ_BYTES: usize = 128 << 10;
const BUSY_MEMBER_EVERY_NS: u64 = 10 * MS;
const BUSY_EVERY_NS: u64 = 250 * MS;

struct OpenSocket {
    socket: Socket,
    /// When the handshake ends, until it has.
    connecting: Option<u64>,
    inbox: Inbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientState {
    Reading,
    /// It takes no more events, and waits for its last commit.
    Leaving,
    Gone,
}

pub(crate) struct Client {
    pub(crate) engine: Engine,
    receive_buffer: Vec<u8>,
    pub(crate) settings: Settings,
    pub(crate) checker: Checker,
    /// It takes the application's place, and has its own checks.
    pub(crate) mirror: Option<Mirror>,
    /// It is given every event that the checkers have seen.
    pub(crate) books: Option<BookClient>,
    /// The index in the world of each server that it knows.
    pub(crate) servers: Vec<usize>,
    pub(crate) path: Path,
    pub(crate) state: ClientState,
    pub(crate) error: Option<Error>,
    /// Every notice, and when it was taken.
    pub(crate) notices: Vec<(u64, Notice)>,
    /// For a feed that breaks the promise itself: the checkers are off, and sequence numbers and times are kept.
    pub(crate) unchecked: Option<Vec<(Seq, Timestamp)>>,
    /// The longest that a message has taken from the log to the application.
    pub(crate) worst_latency_ns: u64,
    /// All that servers have sent it.
    pub(crate) tcp_bytes: usize,
    /// Its group leaves commits to the application, which looks this often whether one is due.
    pub(crate) commits_every_ns: Option<u64>,
    /// How long the application takes over each message.
    pub(crate) work_ns: u64,
    /// It is stopped, or at work, until then.
    pub(crate) away_until_ns: u64,
    pub(crate) cut_off_until_ns: u64,
    index: usize,
    sockets: Vec<Option<OpenSocket>>,
    wake_ns: u64,
    polled_ns: u64,
    commit_at_ns: u64,
    /// Turns in a row that found nothing, and asked for another at once.
    spins: u32,
}

impl Client {
    pub(crate) fn new(index: usize, settings: Settings, now_ns: u64) -> Self {
        let engine = Engine::new(settings.clone(), now_ns).unwrap();
        Self {
            checker: Checker::new(settings.start.clone(), settings.order, topics(&settings), now_ns),
            sockets: engine.connections().map(|_| None).collect(),
            mirror: None,
            books: None,
            servers: (0..settings.servers).collect(),
            engine,
            receive_buffer: vec![0; 32 << 10],
            settings,
            path: Path::default(),
            state: ClientState::Reading,
            error: None,
            notices: Vec::new(),
            unchecked: None,
            worst_latency_ns: 0,
            tcp_bytes: 0,
            commits_every_ns: None,
            work_ns: 0,
            away_until_ns: 0,
            cut_off_until_ns: 0,
            index,
            wake_ns: now_ns,
            polled_ns: 0,
            commit_at_ns: 0,
            spins: 0,
        }
    }

    pub(crate) fn hears(&self, channel: Channel) -> bool {
        let listens = self.state != ClientState::Gone && self.settings.transport == Transport::Multicast;
        listens && self.engine.follows(channel)
    }

    /// Adds a pattern, or removes it if it is there and is not the only one.
    pub(crate) fn toggle_pattern(&mut self, text: &str, now_ns: u64) {
        let (pattern, patterns) = (text.parse().unwrap(), &mut self.settings.patterns);
        let (wanted, before) = (!patterns.contains(&pattern), self.engine.channels());
        if wanted || patterns.len() > 1 {
            patterns.retain(|kept| *kept != pattern);
            patterns.extend(wanted.then(|| pattern.clone()));
            self.engine.set_time(now_ns);
            assert!(self.engine.change_pattern(pattern, wanted).unwrap());
            self.checker.want(topics(&self.settings), self.engine.channels() - before, now_ns);
            self.path.arriving.retain(|_, datagram| self.engine.follows(datagram.channel));
            self.wake_ns = now_ns;
        }
    }

    /// Cuts it off from the publisher and the servers alike.
    pub(crate) fn partition(&mut self, until_ns: u64) {
        self.cut_off_until_ns = self.cut_off_until_ns.max(until_ns);
        self.path.deaf_until_ns = self.path.deaf_until_ns.max(until_ns);
        for open in self.sockets.iter().flatten() {
            open.socket.borrow_mut().blocked_until_ns = self.cut_off_until_ns;
        }
    }

    /// The application makes its results durable, and commits.
    fn commit(&mut self, env: &mut Environment) {
        env.group.iter_mut().for_each(|group| group.keep(self.index));
        self.engine.commit(None);
    }

    pub(crate) fn leave(&mut self, env: &mut Environment) {
        self.commit(env);
        self.state = ClientState::Leaving;
        self.wake_ns = 0;
    }

    pub(crate) fn kill(&mut self, now_ns: u64) {
        self.state = ClientState::Gone;
        self.sockets.drain(..).flatten().for_each(|open| open.socket.borrow_mut().close(TO_SERVER, now_ns));
    }

    /// Kills a mirror's process, which comes back with its copy.
    pub(crate) fn restart_mirror(&mut self, env: &mut Environment, now_ns: u64, until_ns: u64) {
        env.servers[self.mirror.as_ref().unwrap().server].kill(now_ns, until_ns);
        self.away_until_ns = self.away_until_ns.max(until_ns);
        self.path.deaf_until_ns = self.path.deaf_until_ns.max(self.away_until_ns);
        self.reopen_mirror(now_ns);
    }

    fn reopen_mirror(&mut self, now_ns: u64) {
        let sockets = self.sockets.iter_mut().filter_map(Option::take);
        sockets.for_each(|open| open.socket.borrow_mut().close(TO_SERVER, now_ns));
        self.path.arriving.clear();
        self.mirror.as_ref().unwrap().configure(&mut self.settings);
        self.engine = Engine::new(self.settings.clone(), now_ns.max(self.away_until_ns)).unwrap();
    }

    pub(crate) fn due_ns(&self) -> u64 {
        if self.state == ClientState::Gone {
            return u64::MAX;
        }
        let sockets = self.sockets.iter().flatten();
        let news = sockets.map(|open| open.connecting.unwrap_or_else(|| open.socket.borrow().due_ns(TO_CLIENT)));
        let datagram = self.path.arriving.keys().next().map(|(at_ns, _)| *at_ns);
        let books = self.books.as_ref().map(BookClient::due_ns);
        let news = news.chain(datagram).chain(books).filter(|_| self.state == ClientState::Reading);
        news.fold(self.wake_ns, u64::min).max(self.away_until_ns)
    }

    pub(crate) fn step(&mut self, env: &mut Environment, now_ns: u64) {
        self.wake_ns = now_ns;
        if self.state == ClientState::Leaving {
            self.service(env, now_ns);
            self.wake_ns = now_ns + MS;
            if !matches!(self.engine.commit_state(), CommitState::Pending(_)) {
                self.kill(now_ns);
            }
        }
        while self.state == ClientState::Reading && self.away_until_ns <= now_ns {
            let is_member = self.settings.group.is_some();
            let every_ns = if is_member { BUSY_MEMBER_EVERY_NS } else { BUSY_EVERY_NS };
            if !self.engine.is_drained() && now_ns - self.polled_ns >= every_ns {
                self.engine.skip_to(now_ns);
                self.service(env, now_ns);
            }
            if let Some(every_ns) = self.commits_every_ns.filter(|_| now_ns >= self.commit_at_ns) {
                self.commit_at_ns = now_ns + every_ns;
                if self.engine.commit_is_due() {
                    env.network.count("manual commit");
                    self.commit(env);
                }
            }
            self.books.iter_mut().for_each(|books| books.run(&mut self.engine, env, now_ns));
            if self.take(env, now_ns) {
                continue;
            }
            let busy = self.service(env, now_ns) | self.receive(env, now_ns);
            if !self.take(env, now_ns) && !busy {
                self.wake_ns = now_ns + self.engine.time_to_next_timer().as_nanos() as u64;
                self.spins = if self.wake_ns == now_ns { self.spins + 1 } else { 0 };
                return assert!(self.spins < 1000, "it spins");
            }
        }
    }

    /// Gives the application one event, if there is one.
    fn take(&mut self, env: &mut Environment, now_ns: u64) -> bool {
        if self.state != ClientState::Reading {
            return false;
        } else if let Some(mirror) = &mut self.mirror {
            match mirror.step(&mut self.engine, &self.receive_buffer, &self.servers, env, now_ns) {
                Step::Nothing => return false,
                Step::Logged(notice) => self.notices.extend(notice.map(|notice| (now_ns, notice))),
                Step::Reopen => {
                    env.network.count("mirror reopens");
                    self.reopen_mirror(now_ns);
                }
            }
            self.away_until_ns = now_ns + self.work_ns;
            self.spins = 0;
            return true;
        } else if !self.engine.advance(&self.receive_buffer) {
            return false;
        }
        if let Some(books) = &mut self.books {
            let entry = match self.engine.current(&self.receive_buffer) {
                Some(Event::Message(it)) => Entry::Message { message: (&it).into(), epoch: 0, is_fleeting: false },
                Some(Event::Notice(notice)) => Entry::Notice(notice),
                None => Entry::Signal(self.engine.take_signal().unwrap()),
            };
            books.offer(entry, self.checker.session, env);
        }
        let Some(event) = self.engine.current(&self.receive_buffer) else { return true };
        let (cut_off_until_ns, give_up_ns) = (self.cut_off_until_ns, self.settings.give_up_ns);
        let Environment { ledger, servers, group, .. } = &mut *env;
        let facts = Facts { ledger, servers, cut_off_until_ns, give_up_ns, session: self.engine.session() };
        let group = group.as_mut().filter(|_| self.settings.group.is_some());
        self.checker.channels = self.engine.channels();
        match event {
            Event::Message(message) => {
                let (channel, seq, via) = (message.channel(), message.seq(), message.via());
                trace(now_ns, format_args!("{} takes {channel}:{seq} {via:?}", self.index));
                match (&mut self.unchecked, group) {
                    (Some(taken), _) => taken.push((seq, message.time())),
                    (None, Some(group)) => group.message(self.index, &message, ledger, now_ns),
                    (None, None) => self.checker.message(&message, facts),
                }
                self.worst_latency_ns = self.worst_latency_ns.max(now_ns - message.time().0);
                self.away_until_ns = now_ns + self.work_ns;
            }
            Event::Notice(notice) => {
                trace(now_ns, format_args!("{} takes {notice:?}", self.index));
                match group {
                    _ if self.unchecked.is_some() => {}
                    Some(group) => {
                        facts.named_by(group.session, notice).into_iter().for_each(|it| group.lost(self.index, it))
                    }
                    None => self.checker.notice(notice, facts),
                }
                self.notices.push((now_ns, notice));
            }
        }
        if self.commits_every_ns.is_none() {
            env.group.iter_mut().for_each(|group| group.keep(self.index));
        }
        self.spins = 0;
        true
    }

    fn receive(&mut self, env: &mut Environment, now_ns: u64) -> bool {
        if !self.engine.can_receive() {
            return false;
        }
        let arrived = self.path.arriving.range(..(now_ns + 1, 0)).map(|(key, _)| *key);
        for key in arrived.skip(SOCKET_DATAGRAMS).collect::<Vec<_>>() {
            self.path.arriving.remove(&key);
            env.network.count("socket overflow");
        }
        let (mut at, room) = (0, self.receive_buffer.len());
        while let Some(entry) = self.path.arriving.first_entry()
            && entry.key().0 <= now_ns
            && at + entry.get().bytes.len() < room
        {
            let datagram = entry.remove();
            let place = at..at + datagram.bytes.len();
            if let (true, Ok(frame)) = (datagram.genuine, Frame::already_checked(&datagram.bytes)) {
                self.checker.heard(frame.session(), frame.channel(), &env.ledger);
            }
            self.receive_buffer[place.clone()].copy_from_slice(&datagram.bytes);
            self.engine.datagram(datagram.channel, datagram.line, &self.receive_buffer, place.clone());
            at = (place.end + 1).next_multiple_of(8);
        }
        if at == 0 {
            self.engine.note_sockets_empty();
        }
        at > 0
    }

    fn service(&mut self, env: &mut Environment, now_ns: u64) -> bool {
        self.engine.set_time(now_ns);
        self.polled_ns = now_ns;
        let read = (0..self.sockets.len()).fold(false, |any, index| self.read(index, now_ns) | any);
        if self.engine.run_timers() || read {
            (0..self.sockets.len()).for_each(|index| self.write(index, env, now_ns));
            if let Some(error) = self.engine.take_error() {
                trace(now_ns, format_args!("{} fails: {error}", self.index));
                self.error = Some(error);
                self.kill(now_ns);
            }
        }
        if let (None, Some(session)) = (self.checker.session, self.engine.session()) {
            let Environment { ledger, servers, .. } = env;
            let facts = Facts { ledger, servers, cut_off_until_ns: 0, give_up_ns: 0, session: Some(session) };
            self.checker.begin(session, facts);
        }
        read
    }

    fn read(&mut self, index: usize, now_ns: u64) -> bool {
        let Some(open) = self.sockets[index].as_mut().filter(|open| open.connecting <= Some(now_ns)) else {
            return false;
        };
        let (mut socket, mut count) = (open.socket.borrow_mut(), 0);
        if open.connecting.take().is_some() && !socket.is_reset(now_ns) {
            self.engine.handle_connected(index);
        }
        if !self.engine.wants_input(index) {
            return false;
        }
        while count < READ_BYTES
            && let Some(bytes) = socket.receive(TO_CLIENT, now_ns)
        {
            open.inbox.room()[..bytes.len()].copy_from_slice(&bytes);
            open.inbox.filled(bytes.len());
            while let Some(frame) = open.inbox.next_frame().unwrap() {
                self.engine.handle_frame(index, frame);
            }
            count += bytes.len() + 1;
            self.tcp_bytes += bytes.len();
        }
        let is_closed = (count == 0 || self.engine.is_member_connection(index)) && socket.is_reset(now_ns);
        drop(socket);
        if is_closed {
            self.sockets[index] = None;
            self.engine.handle_closed(index);
        }
        count > 0 || is_closed
    }

    fn write(&mut self, index: usize, env: &mut Environment, now_ns: u64) {
        if let Some(command) = self.engine.take_command(index) {
            self.sockets[index].take().inspect(|open| open.socket.borrow_mut().close(TO_SERVER, now_ns));
            if let ConnectionCommand::Connect(server) = command {
                let ready_ns = (now_ns + 2 * env.network.delay_ns).max(self.cut_off_until_ns);
                let socket = Connection::open(self.index, ready_ns);
                if !env.servers[self.servers[server]].accept(&socket, now_ns) {
                    env.network.count("refusal");
                    socket.borrow_mut().reset(ready_ns);
                }
                self.sockets[index] =
                    Some(OpenSocket { socket, connecting: Some(ready_ns), inbox: Inbox::new(20_000) });
            }
        }
        if let Some(open) = &self.sockets[index] {
            let bytes = std::mem::take(self.engine.outbox(index));
            open.socket.borrow_mut().send(TO_SERVER, &bytes, &mut env.network, now_ns);
        }
    }
}

pub(crate) fn topics(settings: &Settings) -> u64 {
    settings.patterns.iter().fold(1 << WATERMARK, |topics, pattern| topics | topics_of(pattern.as_str()))
}
