//! TLS handshakes, on a thread of their own. Each costs more than a hundred repairs, and the loop may be a publisher's.
//!
//! A connection has no place in the server until it has shown its certificate, so unauthenticated peers can displace
//! only each other. When there are too many, the address with the most loses its oldest.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token, Waker};
use tickcast_trust::{Stream, Tls};

pub(super) const MAX_HANDSHAKES: usize = 1024;
const DEADLINE: Duration = Duration::from_secs(5);
const WAKER: Token = Token(usize::MAX);

/// A connection that is ready for requests, or why it is not. Each that is begun has exactly one.
type HandshakeResult = (SocketAddr, Result<Stream<TcpStream>, String>);

pub(super) struct Handshakes {
    /// Dropping it stops the thread.
    arrivals: Option<Sender<(TcpStream, SocketAddr)>>,
    waker: Waker,
    results: Receiver<HandshakeResult>,
    /// Begun, and with no result taken yet.
    pub(super) pending: usize,
}

struct PendingHandshake {
    stream: Stream<TcpStream>,
    address: SocketAddr,
    deadline: Instant,
}

struct HandshakeWorker {
    poll: Poll,
    tls: Tls,
    capacity: usize,
    /// By token, which is also by age.
    pending: BTreeMap<usize, PendingHandshake>,
    serial: usize,
    results: Sender<HandshakeResult>,
    server: Arc<Waker>,
}

impl Handshakes {
    /// `server` is woken for each result.
    pub(super) fn start(tls: Tls, capacity: usize, server: Arc<Waker>) -> io::Result<Self> {
        let (poll, (arrivals, arrived), (results, finished)) = (Poll::new()?, mpsc::channel(), mpsc::channel());
        let waker = Waker::new(poll.registry(), WAKER)?;
        let worker = HandshakeWorker { poll, tls, capacity, pending: BTreeMap::new(), serial: 0, results, server };
        tickcast_host::spawn_background("gapfill-tls", move || worker.run(&arrived))?;
        Ok(Self { arrivals: Some(arrivals), waker, results: finished, pending: 0 })
    }

    pub(super) fn begin(&mut self, socket: TcpStream, address: SocketAddr) {
        if self.arrivals.as_ref().is_some_and(|arrivals| arrivals.send((socket, address)).is_ok()) {
            self.pending += 1;
            let _ = self.waker.wake();
        }
    }

    #[inline]
    pub(super) fn next_result(&mut self) -> Option<HandshakeResult> {
        let result = (self.pending > 0).then(|| self.results.try_recv().ok())??;
        self.pending -= 1;
        Some(result)
    }
}

impl Drop for Handshakes {
    fn drop(&mut self) {
        self.arrivals = None;
        let _ = self.waker.wake();
    }
}

impl HandshakeWorker {
    fn run(mut self, arrived: &Receiver<(TcpStream, SocketAddr)>) {
        let (mut events, mut has_arrivals) = (Events::with_capacity(256), false);
        loop {
            // Closing the waker may take its last event with it, so no wait is endless.
            let oldest = self.pending.values().next();
            let wait = oldest.map_or(DEADLINE, |oldest| oldest.deadline.saturating_duration_since(Instant::now()));
            if self.poll.poll(&mut events, Some(if has_arrivals { Duration::ZERO } else { wait })).is_err() {
                events.clear();
            }
            events.iter().for_each(|event| self.advance(event.token().0));
            // One at a time, so that a stream of arrivals does not hold up the handshakes in progress.
            has_arrivals = match arrived.try_recv() {
                Err(TryRecvError::Disconnected) => return,
                arrival => arrival.map(|(socket, address)| self.admit(socket, address)).is_ok(),
            };
            while let Some(late) = self.pending.first_entry().filter(|it| it.get().deadline <= Instant::now()) {
                let address = late.remove().address;
                self.report(address, Err(format!("it did not finish the TLS handshake in {DEADLINE:?}")));
            }
        }
    }

    fn admit(&mut self, mut socket: TcpStream, address: SocketAddr) {
        if self.pending.len() >= self.capacity {
            self.make_room();
        }
        self.serial += 1;
        let interest = Interest::READABLE | Interest::WRITABLE;
        let registered = self.poll.registry().register(&mut socket, Token(self.serial), interest);
        let deadline = Instant::now() + DEADLINE;
        match registered.and_then(|()| Ok(self.tls.accept(socket)?)) {
            Ok(stream) => _ = self.pending.insert(self.serial, PendingHandshake { stream, address, deadline }),
            Err(cause) => self.report(address, Err(cause.to_string())),
        }
    }

    fn make_room(&mut self) {
        let mut held = BTreeMap::<IpAddr, (usize, usize)>::new();
        for (&token, pending) in &self.pending {
            held.entry(pending.address.ip()).or_insert((0, token)).0 += 1;
        }
        let most = held.into_values().max_by_key(|&(count, oldest)| (count, std::cmp::Reverse(oldest)));
        if let Some(PendingHandshake { address, .. }) = most.and_then(|(_, oldest)| self.pending.remove(&oldest)) {
            let why = format!("it was dropped, since {} TLS handshakes were unfinished", self.capacity);
            self.report(address, Err(why));
        }
    }

    fn advance(&mut self, token: usize) {
        let Some(pending) = self.pending.get_mut(&token) else { return };
        let result = pending.stream.handshake();
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return;
        }
        let Some(PendingHandshake { mut stream, address, .. }) = self.pending.remove(&token) else { return };
        let result = result.and_then(|()| self.poll.registry().deregister(stream.socket()));
        if result.is_err() {
            // Closing with input unread resets the connection, and the peer may then miss the alert that says why.
            let _ = stream.socket().shutdown(Shutdown::Write);
            let _ = stream.socket().read(&mut [0; 16 << 10]);
        }
        self.report(address, result.map(|()| stream).map_err(|cause| cause.to_string()));
    }

    fn report(&self, address: SocketAddr, result: Result<Stream<TcpStream>, String>) {
        let _ = self.results.send((address, result));
        let _ = self.server.wake();
    }
}
