//! The blocking client of a gap-fill server, for replays, mirrors and operators.
//!
//! A client that reconnects sends its request again on the new connection: a server closes a reader that is slow, as a
//! paced replay is. One that does not reports the first failure, since an operator's request may not be safe to repeat.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use std::sync::Arc;
use std::time::{Duration, Instant};

use tickcast_host::{HostError, Resolver, gapfill_name};
use tickcast_trust::{Stream, Tls, TrustError};
use tickcast_wire::Feed;
use tickcast_wire::internal::control::{ControlError, FeedStatus, Inbox, Overview, Refusal, Reply, Request};
use tickcast_wire::internal::{Frame, FrameKind};

const INBOX_BYTES: usize = 256 << 10;
/// While it reconnects, no wait is longer than these, so that a request to stop is seen.
const READ_SLICE: Duration = Duration::from_millis(100);
const CONNECT_SLICE: Duration = Duration::from_millis(1200);
/// A connection has one request at a time.
pub(super) const ID: u64 = 1;
pub(super) const WRONG_ANSWER: &str = "the server answered another question; use one release on both sides";

/// When to give up.
#[derive(Clone)]
pub(super) struct WaitLimit {
    pub(super) timeout: Duration,
    pub(super) is_stopping: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Default for WaitLimit {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(10), is_stopping: Arc::new(|| false) }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ClientError {
    /// The connection can still be used.
    #[error("{1}")]
    Refused(Refusal, String),
    #[error("{0}")]
    Failed(String),
    /// [`WaitLimit::is_stopping`] said so.
    #[error("it was told to stop")]
    Stopped,
}

/// Why one attempt failed.
pub(super) enum AttemptError {
    Transient(String),
    Fatal(String),
    Refused(Refusal, String),
}

impl From<io::Error> for AttemptError {
    fn from(cause: io::Error) -> Self {
        if TrustError::within(&cause).is_some() {
            Self::Fatal(cause.to_string())
        } else {
            Self::Transient(cause.to_string())
        }
    }
}

pub(super) enum Incoming<'a> {
    Data(Frame<'a>),
    Reply(Reply),
}

pub(super) struct BlockingClient {
    /// As the server's certificate must have it.
    pub(super) name: String,
    resolver: Result<Resolver, HostError>,
    tls: Tls,
    limit: WaitLimit,
    reconnects: bool,
    stream: Option<Stream<TcpStream>>,
    pub(super) inbox: Inbox,
    /// The current request has been sent on this connection.
    has_asked: bool,
    /// Until then a refused connection is final: the address is more likely wrong than the server restarting.
    has_had_answer: bool,
}

impl BlockingClient {
    /// A client of `HOST:PORT` that connects when it is first asked, and again after a failure that may pass.
    pub(super) fn reconnecting(name: &str, tls: Tls, limit: WaitLimit) -> Self {
        Self {
            name: name.into(),
            resolver: Resolver::new(name, false),
            tls,
            limit,
            reconnects: true,
            stream: None,
            inbox: Inbox::new(INBOX_BYTES),
            has_asked: false,
            has_had_answer: false,
        }
    }

    /// A client of one of a feed's servers that connects now, and reports every failure.
    pub(super) fn connect(feed: &Feed, tls: Tls, address: SocketAddr) -> io::Result<Self> {
        let mut client =
            Self { reconnects: false, ..Self::reconnecting(&address.to_string(), tls, WaitLimit::default()) };
        if client.tls.is_on() {
            client.name = gapfill_name(feed, address);
        }
        client.stream = Some(client.wrap(TcpStream::connect_timeout(&address, client.limit.timeout)?)?);
        Ok(client)
    }

    /// Another reconnecting client of the same server, which is known to exist.
    pub(super) fn another(&self) -> Self {
        Self { has_had_answer: true, ..Self::reconnecting(&self.name, self.tls.clone(), self.limit.clone()) }
    }

    /// `None` until a publisher has started.
    pub(super) fn status(&mut self) -> Result<Option<FeedStatus>, ClientError> {
        self.ask(&Request::Status { id: ID, report: None }, |reply| {
            if let Reply::Status { feed, .. } = reply { Some(feed) } else { None }
        })
    }

    pub(super) fn overview(&mut self) -> Result<Overview, ClientError> {
        self.ask(&Request::Overview { id: ID }, |reply| {
            if let Reply::Overview { overview, .. } = reply { Some(overview) } else { None }
        })
    }

    /// Sends a request, and has `take` pick what is wanted from the reply that ends the answer.
    pub(super) fn ask<T>(
        &mut self,
        request: &Request,
        take: impl FnOnce(Reply) -> Option<T>,
    ) -> Result<T, ClientError> {
        self.has_asked = false;
        let reply = self.await_answer(request, |incoming| match incoming {
            Incoming::Data(_) | Incoming::Reply(Reply::Missing { .. }) => Ok(None),
            Incoming::Reply(reply) => Ok(Some(reply)),
        })?;
        take(reply).ok_or_else(|| ClientError::Failed(WRONG_ANSWER.into()))
    }

    /// Passes what arrives to `take` until that gives something. `request` is sent once on each connection.
    #[inline]
    pub(super) fn await_answer<T>(
        &mut self,
        request: &Request,
        mut take: impl FnMut(Incoming<'_>) -> Result<Option<T>, AttemptError>,
    ) -> Result<T, ClientError> {
        let (mut waiting_since, mut why) = (None, None);
        loop {
            match self.attempt(request, &mut take) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(AttemptError::Transient(cause) | AttemptError::Refused(Refusal::Busy, cause))
                    if self.reconnects =>
                {
                    why = Some(cause);
                    self.disconnect();
                    std::thread::sleep(READ_SLICE);
                }
                Err(AttemptError::Refused(refusal, why)) => {
                    self.has_asked = false;
                    return Err(ClientError::Refused(refusal, why));
                }
                Err(AttemptError::Transient(why) | AttemptError::Fatal(why)) => {
                    self.disconnect();
                    return Err(ClientError::Failed(why));
                }
            }
            if (self.limit.is_stopping)() {
                return Err(ClientError::Stopped);
            } else if waiting_since.get_or_insert_with(Instant::now).elapsed() >= self.limit.timeout {
                self.disconnect();
                let why = why.unwrap_or("it does not answer".into());
                return Err(ClientError::Failed(format!("{why}; gave up after {:?}", self.limit.timeout)));
            }
        }
    }

    fn disconnect(&mut self) {
        self.stream = None;
        self.inbox.clear();
    }

    /// Takes one frame, or waits a little for more bytes.
    #[inline]
    fn attempt<T>(
        &mut self,
        request: &Request,
        take: &mut impl FnMut(Incoming<'_>) -> Result<Option<T>, AttemptError>,
    ) -> Result<Option<T>, AttemptError> {
        let frame = match self.inbox.next_frame() {
            Ok(Some(frame)) => frame,
            Ok(None) => return self.receive(request).map(|()| None),
            Err(error) if self.has_had_answer => return Err(AttemptError::Transient(error.to_string())),
            Err(error) => return Err(AttemptError::Fatal(format!("{error}; is it a gap-fill server?"))),
        };
        self.has_had_answer = true;
        match frame.kind() {
            FrameKind::Data => take(Incoming::Data(frame)),
            FrameKind::Control => match Reply::decode(&frame) {
                Ok(Reply::Refused { refusal, why, .. }) => Err(AttemptError::Refused(refusal, why)),
                Ok(reply) => take(Incoming::Reply(reply)),
                Err(ControlError::UnknownOperation(_)) => Ok(None),
                Err(error) => Err(AttemptError::Fatal(error.to_string())),
            },
            _ => Ok(None),
        }
    }

    fn receive(&mut self, request: &Request) -> Result<(), AttemptError> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.has_asked = false;
                let stream = self.reconnect()?;
                self.stream.insert(stream)
            }
        };
        if !self.has_asked {
            match stream.handshake() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                shaken => shaken?,
            }
            self.has_asked = true;
            let mut bytes = Vec::new();
            request.encode(&mut bytes);
            stream.write_all(&bytes)?;
        }
        match stream.read(self.inbox.room()) {
            Ok(0) => return Err(AttemptError::Transient("it closed the connection".into())),
            Ok(count) => self.inbox.filled(count),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn reconnect(&mut self) -> Result<Stream<TcpStream>, AttemptError> {
        let resolver = self.resolver.as_mut().map_err(|cause| AttemptError::Fatal(cause.to_string()))?;
        resolver.refresh();
        tickcast_host::await_lookups(std::slice::from_mut(resolver), CONNECT_SLICE);
        let mut attempts =
            resolver.addresses().iter().map(|address| TcpStream::connect_timeout(address, CONNECT_SLICE));
        let Some(first) = attempts.next() else {
            let why = resolver.failure().map(|cause| cause.to_string()).unwrap_or_default();
            let may_pass = self.has_had_answer || why.is_empty() || resolver.is_pending();
            return Err(if may_pass { AttemptError::Transient(why) } else { AttemptError::Fatal(why) });
        };
        let connected = first.or_else(|cause| attempts.find_map(Result::ok).ok_or(cause));
        let stream = connected.map_err(|cause| match cause.kind() {
            kind if self.has_had_answer || kind == ErrorKind::TimedOut => cause.into(),
            _ => AttemptError::Fatal(format!("{cause}; is gap-fill running there?")),
        })?;
        Ok(self.wrap(stream)?)
    }

    fn wrap(&self, socket: TcpStream) -> io::Result<Stream<TcpStream>> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(READ_SLICE))?;
        Ok(self.tls.connect(socket, &self.name)?)
    }
}
