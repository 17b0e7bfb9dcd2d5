//! A connection that is plain or TLS, and is used like its socket either way, blocking or not.

use std::fmt;
use std::io::{self, Read, Write};

use tickcast_wire::Feed;
use tickcast_wire::internal::FrameHeader;

use crate::TrustError;
use crate::session::{Config, Session};

/// How a feed's TCP connections are made: in plain text by default, or with TLS 1.3 and a certificate on each side.
///
/// ```
/// use std::io::{Read, Write};
///
/// let tls = tickcast_trust::Tls::load(&tickcast_wire::Feed::default())?;
/// let (near, far) = std::os::unix::net::UnixStream::pair()?;
/// let (mut client, mut server) = (tls.connect(near, "localhost:7702")?, tls.accept(far)?);
/// client.write_all(b"hello")?;
/// assert_eq!(server.read(&mut [0; 8])?, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Tls(Option<Config>);

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_on() { "Tls(on)" } else { "Tls(off)" })
    }
}

impl Tls {
    /// A client whose certificate has this DNS name is an operator, who may reset and delete groups from any host.
    pub const OPERATOR_NAME: &str = "operator.tickcast.invalid";

    /// Reads the feed's TLS directory, if it has one.
    pub fn load(feed: &Feed) -> Result<Self, TrustError> {
        feed.tls_dir.as_deref().map(Config::load).transpose().map(Self)
    }

    /// As [`load`](Self::load), for a gap-fill server. It warns if the server will give away what a key hides.
    pub fn load_for_server(feed: &Feed) -> Result<Self, TrustError> {
        if !feed.key_files.is_empty() && feed.tls_dir.is_none() {
            tracing::warn!(
                "the key protects only multicast: without TLS, gap-fill serves the same messages in clear text to \
                 anyone who can connect; give it and its clients the certificates that `tickcast keygen` makes (--tls-dir)"
            );
        }
        Self::load(feed)
    }

    /// Whether connections use TLS.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// The client's end. `server` is `HOST:PORT` as the user wrote it; the server's certificate must name that host.
    pub fn connect<S>(&self, socket: S, server: &str) -> Result<Stream<S>, TrustError> {
        let host = server.rsplit_once(':').map_or(server, |(host, _)| host).trim_matches(['[', ']']);
        let host = host.split_once('%').map_or(host, |(address, _scope)| address);
        let session = self.0.as_ref().map(|config| config.client(host).map(Box::new)).transpose()?;
        Ok(Stream { socket, session, awaits_first_answer: true })
    }

    /// The server's end.
    pub fn accept<S>(&self, socket: S) -> Result<Stream<S>, TrustError> {
        let session = self.0.as_ref().map(|config| config.server().map(Box::new)).transpose()?;
        Ok(Stream { socket, session, awaits_first_answer: false })
    }
}

/// One end of a connection. It differs from its socket in three ways, all under TLS:
///
/// - Until the handshake is done, a write says `WouldBlock`. A read advances it, and so does [`handshake`](Self::handshake).
/// - Bytes that a write did not count may be on their way, so the next write must start with them.
/// - A short read does not mean that no more is waiting.
///
/// When the ends disagree about TLS or a certificate, the error holds a [`TrustError`].
pub struct Stream<S> {
    socket: S,
    session: Option<Box<Session>>,
    awaits_first_answer: bool,
}

impl<S: Read + Write> Stream<S> {
    /// Does as much of the handshake as the socket allows, and says `WouldBlock` if that is not all. A client learns that
    /// its own certificate was refused only at its first read.
    pub fn handshake(&mut self) -> io::Result<()> {
        self.session.as_mut().map_or(Ok(()), |session| session.handshake(&mut self.socket))
    }

    /// Whether the handshake has shown the peer to hold an operator's certificate.
    pub fn is_from_operator(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.peer_has_name(Tls::OPERATOR_NAME))
    }

    /// Whether it uses TLS.
    #[inline]
    pub fn is_tls(&self) -> bool {
        self.session.is_some()
    }

    /// The socket, for its options and its poller.
    pub fn socket(&mut self) -> &mut S {
        &mut self.socket
    }
}

impl<S: Read + Write> Read for Stream<S> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(session) = &mut self.session {
            return session.read(&mut self.socket, buffer);
        }
        let count = self.socket.read(buffer)?;
        if std::mem::take(&mut self.awaits_first_answer) && is_tls_alert(&buffer[..count]) {
            let why = "it requires TLS; give the directory with a client certificate (--tls-dir)";
            return Err(TrustError(why.into()).into());
        }
        Ok(count)
    }
}

impl<S: Read + Write> Write for Stream<S> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.session {
            Some(session) => session.write(&mut self.socket, bytes),
            None => self.socket.write(bytes),
        }
    }

    /// What a write has counted is with the kernel already.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It is how a TLS server answers a plain request. A frame has its magic where this has a length and a level.
fn is_tls_alert(bytes: &[u8]) -> bool {
    bytes.len() < FrameHeader::BYTES && matches!(bytes, [21, 3, _, 0, 2, ..])
}
