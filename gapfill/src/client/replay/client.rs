//! A small blocking client of a gap-fill server.
//!
//! A connection that breaks is made again, and the request resumes where it was: a server closes a reader that is
//! slow, as a paced replay is. An answer that skips a number without saying so is an error.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tickcast_host::{HostError, Resolver};
use tickcast_trust::{Stream, Tls, TrustError};
use tickcast_wire::internal::control::{ControlError, FeedStatus, Inbox, Overview, Refusal, Reply, Request};
use tickcast_wire::internal::{Frame, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use super::ReplayError;
use super::origin::Fetched;

const INBOX_BYTES: usize = 256 << 10;
/// No wait is longer than these, so that a request to stop is seen.
const READ_SLICE: Duration = Duration::from_millis(100);
const CONNECT_SLICE: Duration = Duration::from_millis(1200);
/// A connection has one request at a time.
const ID: u64 = 1;

/// When to give up.
#[derive(Clone)]
pub(super) struct Patience {
    pub(super) timeout: Duration,
    pub(super) is_stopping: Arc<dyn Fn() -> bool + Send + Sync>,
}

pub(super) struct Client {
    address: String,
    resolver: Result<Resolver, HostError>,
    patience: Patience,
    tls: Tls,
    stream: Option<Stream<TcpStream>>,
    inbox: Inbox,
    /// The request in hand has been sent on this connection.
    has_asked: bool,
    /// Until then a refused connection is final: the address is more likely wrong than the server restarting.
    has_had_answer: bool,
}

enum Incoming<'a> {
    Data(Frame<'a>),
    Reply(Reply),
}

/// Why an attempt failed.
enum Setback {
    Passing(String),
    Final(String),
}

impl From<io::Error> for Setback {
    fn from(cause: io::Error) -> Self {
        if TrustError::within(&cause).is_some() {
            Self::Final(cause.to_string())
        } else {
            Self::Passing(cause.to_string())
        }
    }
}

impl Client {
    pub(super) fn new(address: &str, tls: Tls, patience: Patience) -> Self {
        let inbox = Inbox::new(INBOX_BYTES);
        let resolver = Resolver::new(address, false);
        Self {
            address: address.into(),
            resolver,
            tls,
            patience,
            stream: None,
            inbox,
            has_asked: false,
            has_had_answer: false,
        }
    }

    pub(super) fn status(&mut self) -> Result<FeedStatus, ReplayError> {
        self.has_asked = false;
        self.await_answer(&Request::Status { id: ID, report: None }, |incoming| match incoming {
            Incoming::Reply(Reply::Status { feed: None, .. }) => Err(Setback::Final("no publisher has started".into())),
            Incoming::Reply(Reply::Status { feed, .. }) => Ok(feed),
            _ => Ok(None),
        })
    }

    pub(super) fn overview(&mut self) -> Result<Overview, ReplayError> {
        self.has_asked = false;
        self.await_answer(&Request::Overview { id: ID }, |incoming| match incoming {
            Incoming::Reply(Reply::Overview { overview, .. }) => Ok(Some(overview)),
            _ => Ok(None),
        })
    }

    pub(super) fn locate(
        &mut self,
        session: Session,
        channel: Channel,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Range<Seq>, ReplayError> {
        self.has_asked = false;
        self.await_answer(&Request::Locate { id: ID, session, channel, from, to }, |incoming| match incoming {
            Incoming::Reply(Reply::Located { range, .. }) => Ok(Some(range)),
            _ => Ok(None),
        })
    }

    /// Passes what arrives to `take` until that gives something. `request` is sent once on each connection.
    #[inline]
    fn await_answer<T>(
        &mut self,
        request: &Request,
        mut take: impl FnMut(Incoming<'_>) -> Result<Option<T>, Setback>,
    ) -> Result<T, ReplayError> {
        let (mut waiting_since, mut why) = (None, None);
        loop {
            match self.attempt(request, &mut take) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(Setback::Final(why)) => return Err(self.failed(why)),
                Err(Setback::Passing(cause)) => {
                    (self.stream, why) = (None, Some(cause));
                    self.inbox.clear();
                    std::thread::sleep(READ_SLICE);
                }
            }
            if (self.patience.is_stopping)() {
                return Err(ReplayError::Stopped);
            } else if waiting_since.get_or_insert_with(Instant::now).elapsed() >= self.patience.timeout {
                let why = why.unwrap_or("it does not answer".into());
                return Err(self.failed(format!("{why}; gave up after {:?}", self.patience.timeout)));
            }
        }
    }

    fn failed(&mut self, why: String) -> ReplayError {
        self.stream = None;
        self.inbox.clear();
        ReplayError::Server { address: self.address.clone(), why }
    }

    /// Takes one frame, or waits a little for more bytes.
    #[inline]
    fn attempt<T>(
        &mut self,
        request: &Request,
        take: &mut impl FnMut(Incoming<'_>) -> Result<Option<T>, Setback>,
    ) -> Result<Option<T>, Setback> {
        let frame = match self.inbox.next_frame() {
            Ok(Some(frame)) => frame,
            Ok(None) => return self.receive(request).map(|()| None),
            Err(error) if self.has_had_answer => return Err(Setback::Passing(error.to_string())),
            Err(error) => return Err(Setback::Final(format!("{error}; is it a gap-fill server?"))),
        };
        self.has_had_answer = true;
        match frame.kind() {
            FrameKind::Data => take(Incoming::Data(frame)),
            FrameKind::Control => match Reply::decode(&frame) {
                Ok(Reply::Refused { refusal: Refusal::Busy, why, .. }) => Err(Setback::Passing(why)),
                Ok(Reply::Refused { why, .. }) => Err(Setback::Final(why)),
                Ok(reply) => take(Incoming::Reply(reply)),
                Err(ControlError::UnknownOperation(_)) => Ok(None),
                Err(error) => Err(Setback::Final(error.to_string())),
            },
            _ => Ok(None),
        }
    }

    fn receive(&mut self, request: &Request) -> Result<(), Setback> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.has_asked = false;
                let stream = self.connect()?;
                self.stream.insert(stream)
            }
        };
        if !std::mem::replace(&mut self.has_asked, true) {
            let mut bytes = Vec::new();
            request.encode(&mut bytes);
            stream.write_all(&bytes)?;
        }
        match stream.read(self.inbox.room()) {
            Ok(0) => return Err(Setback::Passing("it closed the connection".into())),
            Ok(count) => self.inbox.filled(count),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn connect(&mut self) -> Result<Stream<TcpStream>, Setback> {
        let resolver = self.resolver.as_mut().map_err(|cause| Setback::Final(cause.to_string()))?;
        resolver.refresh();
        tickcast_host::await_lookups(std::slice::from_mut(resolver), CONNECT_SLICE);
        let mut attempts =
            resolver.addresses().iter().map(|address| TcpStream::connect_timeout(address, CONNECT_SLICE));
        let Some(first) = attempts.next() else {
            let why = resolver.failure().map(|cause| cause.to_string()).unwrap_or_default();
            let may_pass = self.has_had_answer || why.is_empty() || resolver.is_pending();
            return Err(if may_pass { Setback::Passing(why) } else { Setback::Final(why) });
        };
        let connected = first.or_else(|cause| attempts.find_map(Result::ok).ok_or(cause));
        let stream = connected.map_err(|cause| match cause.kind() {
            kind if self.has_had_answer || kind == ErrorKind::TimedOut => cause.into(),
            _ => Setback::Final(format!("{cause}; is gap-fill running there?")),
        })?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(CONNECT_SLICE))?;
        let mut stream = self.tls.connect(stream, &self.address).map_err(io::Error::from)?;
        stream.handshake().map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => Setback::Passing("it does not answer".into()),
            _ => cause.into(),
        })?;
        stream.socket().set_read_timeout(Some(READ_SLICE))?;
        Ok(stream)
    }
}

/// A range of one channel, on a connection of its own so that each channel is read at its own pace.
pub(super) struct Download {
    client: Client,
    session: Session,
    channel: Channel,
    /// What is yet to come.
    range: Range<Seq>,
}

impl Download {
    pub(super) fn new(like: &Client, session: Session, channel: Channel, range: Range<Seq>) -> Self {
        let client =
            Client { has_had_answer: true, ..Client::new(&like.address, like.tls.clone(), like.patience.clone()) };
        Self { client, session, channel, range }
    }

    #[inline]
    pub(super) fn fetch(&mut self, out: &mut Vec<u8>) -> Result<Fetched, ReplayError> {
        let Self { session, channel, range: Range { start: next, end }, .. } = *self;
        if next >= end {
            return Ok(Fetched::Done);
        }
        let request = Request::Range { id: ID, session, channel, range: next..end };
        let (mut fetched, mut reached) = self.client.await_answer(&request, |incoming| match incoming {
            Incoming::Data(frame)
                if (frame.session(), frame.channel()) == (session, channel)
                    && (frame.first()..frame.end()).contains(&next) =>
            {
                Ok(Some((Fetched::Frames(0..frame.length()), frame.end())))
            }
            Incoming::Reply(Reply::Missing { range, .. }) if range.contains(&next) => {
                Ok(Some((Fetched::Hole(next..range.end), range.end)))
            }
            Incoming::Data(_) | Incoming::Reply(Reply::Missing { .. } | Reply::Done { .. }) => {
                Err(Setback::Passing(format!("its answer does not account for number {next} of channel {channel}")))
            }
            Incoming::Reply(_) => Ok(None),
        })?;
        if let Fetched::Frames(frames) = &mut fetched {
            let further = self.client.inbox.take_run(out, |frame| {
                let place = (frame.kind(), frame.session(), frame.channel(), frame.first());
                let follows = reached < end && place == (FrameKind::Data, session, channel, reached);
                reached = if follows { frame.end() } else { reached };
                follows
            });
            *frames = further.start - frames.len()..further.end;
        }
        self.range.start = reached;
        Ok(fetched)
    }
}
