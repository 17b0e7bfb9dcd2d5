//! The TCP sockets behind the engine's connections, and the poller that a subscriber sleeps in. The engine makes every decision.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use tickcast_host::Resolver;
use tickcast_trust::{Stream, Tls, TrustError};
use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::{Inbox, Refusal, Reply};

use crate::Error;
use crate::engine::{ConnectionCommand, Engine};

const INBOX_BYTES: usize = 128 << 10;
/// How long opening waits for names. After that, a server that has no address yet is one that does not answer yet.
const FIRST_LOOKUP: Duration = Duration::from_millis(100);

/// One attempt to connect, and the socket that it gave.
#[derive(Default)]
struct Attempt {
    address: Option<SocketAddr>,
    stream: Option<Stream<TcpStream>>,
    is_connected: bool,
    has_had_frames: bool,
    /// The poller tells of new bytes only once, so this stays set until the socket is known to be empty.
    readable: bool,
    /// The end of input, or an error, is waiting behind whatever else there is to read.
    hung_up: bool,
}

struct Connection {
    attempt: Attempt,
    server: usize,
    /// How many attempts have brought no frame. It picks among a name's addresses.
    failures: usize,
    inbox: Inbox,
}

struct Server {
    resolver: Resolver,
    /// It has been logged that its name does not resolve.
    warned_unresolved: bool,
    /// What was wrong with TLS, until it answers again.
    fault: Option<TrustError>,
    /// It has been logged that it turns connections away.
    warned_full: bool,
}

pub(crate) struct Connections {
    pub(crate) poll: Poll,
    events: Events,
    servers: Vec<Server>,
    tls: Tls,
    all: Box<[Connection]>,
}

impl Connections {
    pub(crate) fn new(mut servers: Vec<Resolver>, tls: Tls, count: usize) -> io::Result<Self> {
        tickcast_host::await_lookups(&mut servers, FIRST_LOOKUP);
        let server = |resolver| Server { resolver, warned_unresolved: false, fault: None, warned_full: false };
        let connection =
            |_| Connection { attempt: Attempt::default(), server: 0, failures: 0, inbox: Inbox::new(INBOX_BYTES) };
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(256),
            servers: servers.into_iter().map(server).collect(),
            tls,
            all: (0..count).map(connection).collect(),
        })
    }

    /// Waits until any socket has news, for at most `timeout`.
    pub(crate) fn wait(&mut self, timeout: Duration, engine: &mut Engine) -> Result<(), Error> {
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(Error::Poll(error)),
            _ => {}
        }
        for event in &self.events {
            let Token(index) = event.token();
            let Some(Connection { attempt, .. }) = self.all.get_mut(index) else { continue };
            let Some(socket) = attempt.stream.as_mut().map(|stream| stream.socket()) else { continue };
            // An attempt that failed shows its error to the read.
            attempt.readable = true;
            attempt.hung_up |= event.is_read_closed() || event.is_error();
            // While no server listens on this host, the kernel may pick its port as the source, and connect to itself.
            let is_self = |peer| socket.local_addr().ok().is_none_or(|own| own == peer);
            if !attempt.is_connected && socket.peer_addr().is_ok_and(|peer| !is_self(peer)) {
                attempt.is_connected = true;
                engine.handle_connected(index);
            }
        }
        Ok(())
    }

    /// Reads once from each connection that has bytes, and a member's to its end. Returns whether any had.
    #[inline]
    pub(crate) fn read(&mut self, engine: &mut Engine) -> bool {
        let mut any = false;
        for (index, connection) in self.all.iter_mut().enumerate() {
            while connection.attempt.readable && engine.wants_input(index) {
                any = true;
                if connection.read(index, &mut self.servers[connection.server], engine).is_none() {
                    connection.attempt.stream = None;
                    connection.attempt.readable = false;
                    engine.handle_closed(index);
                } else if !engine.is_member_connection(index) {
                    break;
                }
            }
        }
        any
    }

    pub(crate) fn has_tls_fault(&self) -> bool {
        self.servers.iter().any(|server| server.fault.is_some())
    }

    /// Carries out the engine's commands, and writes what it has to say.
    pub(crate) fn write(&mut self, engine: &mut Engine) {
        for index in 0..self.all.len() {
            if let Some(command) = engine.take_command(index) {
                self.carry_out(command, index, engine);
            }
            let connection = &mut self.all[index];
            let outbox = engine.outbox(index);
            if let Some(stream) = connection.attempt.stream.as_mut().filter(|_| !outbox.is_empty()) {
                match stream.write(outbox) {
                    Ok(written) => drop(outbox.drain(..written)),
                    Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                    // The read sees it too, after any answers that came before it.
                    Err(_) => connection.attempt.readable = true,
                }
            }
        }
    }

    #[cold]
    fn carry_out(&mut self, command: ConnectionCommand, index: usize, engine: &mut Engine) {
        let connection = &mut self.all[index];
        connection.failures += usize::from(connection.attempt.address.is_some() && !connection.attempt.has_had_frames);
        connection.attempt = Attempt::default();
        connection.inbox.clear();
        let ConnectionCommand::Connect(server) = command else { return };
        // The engine takes a name for one server, so its connections keep to an address that works.
        let mut others = self.all.iter().filter(|other| other.server == server).map(|other| &other.attempt);
        let working = others.find(|other| other.stream.is_some() && other.has_had_frames).and_then(|it| it.address);
        let connection = &mut self.all[index];
        connection.server = server;
        let server = &mut self.servers[server];
        connection.attempt.address = server.next_address(working, connection.failures);
        let Some(address) = connection.attempt.address else { return engine.handle_closed(index) };
        match connect(address, server.resolver.name(), &self.tls, index, &self.poll) {
            Ok(stream) => connection.attempt.stream = Some(stream),
            Err(error) => {
                server.note(&error);
                engine.handle_closed(index);
            }
        }
    }
}

impl Connection {
    /// `None` if the connection is of no more use.
    fn read(&mut self, index: usize, server: &mut Server, engine: &mut Engine) -> Option<()> {
        let (stream, room) = (self.attempt.stream.as_mut()?, self.inbox.room());
        match stream.read(room) {
            Ok(0) => return None,
            Ok(count) => {
                // A short plain read has emptied the socket, which saves the call that would only say so.
                self.attempt.readable = count == room.len()
                    || self.attempt.hung_up
                    || stream.is_tls()
                    || engine.is_member_connection(index);
                server.fault = None;
                self.inbox.filled(count);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.attempt.readable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => {
                server.note(&error);
                return None;
            }
        }
        while let Some(frame) = self.inbox.next_frame().ok()? {
            if !std::mem::replace(&mut self.attempt.has_had_frames, true) {
                server.note_first(&frame);
            }
            engine.handle_frame(index, frame);
        }
        Some(())
    }
}

impl Server {
    /// Where to try now. The name is looked up again meanwhile, for the next try.
    fn next_address(&mut self, working: Option<SocketAddr>, failures: usize) -> Option<SocketAddr> {
        self.resolver.refresh();
        let failure = self.resolver.failure();
        if !std::mem::replace(&mut self.warned_unresolved, failure.is_some())
            && let Some(failure) = failure
        {
            tracing::warn!("{failure}. Still trying");
        }
        let addresses = self.resolver.addresses();
        working.or_else(|| Some(addresses[failures.checked_rem(addresses.len())?]))
    }

    /// A server that is at a limit says so first, and closes.
    #[cold]
    fn note_first(&mut self, frame: &Frame<'_>) {
        if let Ok(Reply::Refused { id: 0, refusal: Refusal::Busy, why }) = Reply::decode(frame)
            && !std::mem::replace(&mut self.warned_full, true)
        {
            tracing::warn!("turned away at {}, and still trying: {}", self.resolver.name(), why.escape_debug());
        }
    }

    /// It goes on trying, since the server may be the one that is fixed. So each fault is logged once.
    #[cold]
    fn note(&mut self, error: &io::Error) {
        if let Some(fault) = TrustError::within(error).filter(|&fault| self.fault.as_ref() != Some(fault)) {
            tracing::warn!("cannot use gap-fill at {}: {fault}", self.resolver.name());
            self.fault = Some(fault.clone());
        }
    }
}

fn connect(address: SocketAddr, name: &str, tls: &Tls, index: usize, poll: &Poll) -> io::Result<Stream<TcpStream>> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    tickcast_host::shorten_retransmission(&stream);
    poll.registry().register(&mut stream, Token(index), Interest::READABLE | Interest::WRITABLE)?;
    Ok(tls.connect(stream, name)?)
}
