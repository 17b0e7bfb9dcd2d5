//! Accepts connections. Readiness is reported only once, so it is remembered until the queue is seen to be empty.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickcast_host::limit_unsent_bytes;

use super::handshakes::MAX_HANDSHAKES;
use super::{ServerError, limits::MAX_CONNECTIONS};

/// How much the kernel may hold unsent, which is all that a repair can find ahead of it there.
const UNSENT_BYTES: i32 = 128 << 10;
/// How long to leave the queue alone when descriptors or memory are short.
const PAUSE: Duration = Duration::from_millis(50);
/// Descriptors left for the archive, the offsets and the rest of the program; half of what is free, if that is less.
const RESERVE: usize = 256;

pub(super) struct Acceptor {
    socket: TcpListener,
    pub(super) address: SocketAddr,
    /// Connections may be waiting.
    pub(super) ready: bool,
    paused_until: Duration,
    pub(super) descriptor_limit: usize,
}

impl Acceptor {
    pub(super) fn bind(address: SocketAddr, registry: &Registry, token: Token) -> Result<Self, ServerError> {
        let listen = || {
            let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
            let socket =
                net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
            sockopt::set_socket_reuseaddr(&socket, true)?;
            // Connections inherit both.
            sockopt::set_tcp_nodelay(&socket, true)?;
            let _ = limit_unsent_bytes(&socket, UNSENT_BYTES);
            net::bind(&socket, &address)?;
            net::listen(&socket, MAX_CONNECTIONS as i32)?;
            let mut socket = TcpListener::from_std(socket.into());
            registry.register(&mut socket, token, Interest::READABLE)?;
            Ok((socket.local_addr()?, socket))
        };
        let (address, socket) = listen().map_err(|cause: io::Error| match cause.kind() {
            ErrorKind::AddrInUse => ServerError::PortTaken(address),
            _ => ServerError::Listen { address, cause },
        })?;
        // One more than the limit, so that a client beyond it can be told why.
        let descriptor_limit = descriptors_for(MAX_CONNECTIONS + 1 + MAX_HANDSHAKES);
        Ok(Self { socket, address, ready: false, paused_until: Duration::ZERO, descriptor_limit })
    }

    /// How long from `now` until `accept` is worth calling, if it ever is.
    pub(super) fn due_in(&self, now: Duration) -> Option<Duration> {
        self.ready.then(|| self.paused_until.saturating_sub(now))
    }

    /// A descriptor has been freed.
    pub(super) fn resume(&mut self) {
        self.paused_until = Duration::ZERO;
    }

    /// The next connection, given that `open` are held. After an error they wait in the kernel's queue for a while.
    pub(super) fn accept(&mut self, open: usize, now: Duration) -> io::Result<Option<(TcpStream, SocketAddr)>> {
        let accepted = if open < self.descriptor_limit {
            self.socket.accept()
        } else {
            Err(io::Error::other(format!("there are descriptors for only {} connections", self.descriptor_limit)))
        };
        match accepted {
            Ok(accepted) => return Ok(Some(accepted)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.ready = false,
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
            Err(error) => {
                self.paused_until = now + PAUSE;
                return Err(error);
            }
        }
        Ok(None)
    }
}

/// Raises the soft limit on open files until `wanted` connections fit, as far as the hard limit allows, and gives how
/// many then do. Clients must not take the descriptors that the archive needs.
fn descriptors_for(wanted: usize) -> usize {
    let open = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let limit = getrlimit(Resource::Nofile);
    let Some(mut current) = limit.current else { return wanted };
    let raised = limit.maximum.unwrap_or(u64::MAX).min((open + wanted + RESERVE) as u64);
    if raised > current && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit }).is_ok() {
        current = raised;
    }
    let free = usize::try_from(current).unwrap_or(usize::MAX).saturating_sub(open);
    (free - RESERVE.min(free / 2)).clamp(1, wanted)
}
