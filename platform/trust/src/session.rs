//! rustls over a socket. A write counts only bytes whose ciphertext the socket has taken, so no caller need flush, and
//! none can close a connection with its answer still in here.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::client::{Resumption, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{NoServerSessionStorage, ParsedCertificate, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection};

use crate::{TrustError, file, tls_errors};

/// What is encrypted at a time, and so the most that a connection holds of a write: two records.
const PIECE_BYTES: usize = 32 << 10;
/// rustls would ask the socket for 4 KiB at a time. A server reads only requests, and does without.
const CLIENT_READ_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Config {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

fn read_pem<T: PemObject>(path: &Path, what: &str, is_secret: bool) -> Result<Vec<T>, TrustError> {
    // The parser's own errors quote the file.
    let items = T::pem_slice_iter(&file::read(path, is_secret)?).collect::<Result<Vec<_>, _>>();
    items.ok().filter(|items| !items.is_empty()).ok_or_else(|| {
        TrustError(format!("{path:?} does not hold {what} in PEM form; use what `tickcast keygen` made"))
    })
}

impl Config {
    pub(crate) fn load(directory: &Path) -> Result<Self, TrustError> {
        let authorities = read_pem(&directory.join("ca.crt"), "a certificate", false)?;
        let chain = read_pem(&directory.join("tls.crt"), "a certificate", false)?;
        let key = read_pem(&directory.join("tls.key"), "an unencrypted private key", true)?.swap_remove(0);
        Self::new(authorities, chain, key).map_err(|cause| {
            TrustError(format!(
                "cannot use the TLS files in {directory:?}: {cause}; tls.key must be the key of tls.crt, and ca.crt \
                 the authority's certificate"
            ))
        })
    }

    /// Sessions are never resumed, so each connection has its certificates checked.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and needs only a C compiler to build")]
    fn new(
        authorities: Vec<CertificateDer<'static>>,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let (provider, mut roots) = (Arc::new(rustls::crypto::ring::default_provider()), RootCertStore::empty());
        authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider.clone()).build()?;
        let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13])?;
        let mut server = server.with_client_cert_verifier(verifier).with_single_cert(chain.clone(), key.clone_key())?;
        server.send_tls13_tickets = 0;
        server.session_storage = Arc::new(NoServerSessionStorage {});
        let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
        let mut client = client.with_root_certificates(roots).with_client_auth_cert(chain, key)?;
        client.resumption = Resumption::disabled();
        Ok(Self { client: client.into(), server: server.into() })
    }

    pub(crate) fn client(&self, host: &str) -> Result<Session, TrustError> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| TrustError(format!("no TLS certificate can name {host:?}; use the server's address")))?;
        let connection = ClientConnection::new(self.client.clone(), name);
        Ok(Session::new(connection.map_err(|error| tls_errors::explain(&error, true))?.into(), CLIENT_READ_BYTES))
    }

    pub(crate) fn server(&self) -> Result<Session, TrustError> {
        let connection = ServerConnection::new(self.server.clone());
        Ok(Session::new(connection.map_err(|error| tls_errors::explain(&error, false))?.into(), 0))
    }
}

/// A socket's `write_vectored`, unlike its `write`, raises SIGPIPE once the peer has gone, which ends a C program.
struct Unvectored<'a, S>(&'a mut S);

impl<S: Write> Write for Unvectored<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(crate) struct Session {
    connection: Connection,
    /// Bytes that are encrypted and that no write has counted yet. The next write starts with them.
    uncounted: usize,
    /// Ciphertext that has been read ahead, and the part of it that rustls has yet to take.
    ahead: Box<[u8]>,
    untaken: std::ops::Range<usize>,
}

impl Session {
    fn new(connection: Connection, read_ahead_bytes: usize) -> Self {
        Self { connection, uncounted: 0, ahead: vec![0; read_ahead_bytes].into(), untaken: 0..0 }
    }

    pub(crate) fn peer_has_name(&self, name: &str) -> bool {
        let certificate = self.connection.peer_certificates().and_then(<[_]>::first);
        let certificate = certificate.and_then(|certificate| ParsedCertificate::try_from(certificate).ok());
        certificate
            .zip(ServerName::try_from(name).ok())
            .is_some_and(|(it, name)| verify_server_name(&it, &name).is_ok())
    }

    pub(crate) fn handshake(&mut self, socket: &mut (impl Read + Write)) -> io::Result<()> {
        loop {
            self.send(socket)?;
            if !self.connection.is_handshaking() {
                return Ok(());
            } else if self.receive(socket)? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection in the TLS handshake"));
            }
        }
    }

    pub(crate) fn read(&mut self, socket: &mut (impl Read + Write), buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.connection.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // Frames and replies say where they end, so a cut is seen without TLS's close_notify.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(0),
                other => return other,
            }
            // If this fails, what the peer sent before it closed is still worth reading.
            let _ = self.send(socket);
            self.receive(socket)?;
        }
    }

    /// It writes less than all only if the socket takes no more.
    pub(crate) fn write(&mut self, socket: &mut impl Write, bytes: &[u8]) -> io::Result<usize> {
        let mut counted = 0;
        loop {
            match self.send(socket) {
                Err(_) if counted > 0 => return Ok(counted),
                sent => sent?,
            }
            if self.connection.is_handshaking() {
                return Err(ErrorKind::WouldBlock.into());
            }
            let sent = self.uncounted.min(bytes.len() - counted);
            self.uncounted -= sent;
            counted += sent;
            if counted == bytes.len() {
                return Ok(counted);
            }
            self.uncounted = self.connection.writer().write(&bytes[counted..bytes.len().min(counted + PIECE_BYTES)])?;
            if self.uncounted == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
    }

    fn send(&mut self, socket: &mut impl Write) -> io::Result<()> {
        while self.connection.wants_write() {
            if self.connection.write_tls(&mut Unvectored(socket))? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }

    /// Gives rustls some ciphertext, and returns how much; 0 means that the peer has closed.
    fn receive(&mut self, socket: &mut (impl Read + Write)) -> io::Result<usize> {
        let count = if self.ahead.is_empty() {
            self.connection.read_tls(socket)?
        } else {
            if self.untaken.is_empty() {
                self.untaken = 0..socket.read(&mut self.ahead)?;
            }
            let count = self.connection.read_tls(&mut &self.ahead[self.untaken.clone()])?;
            self.untaken.start += count;
            count
        };
        self.connection.process_new_packets().map(|_| count).map_err(|error| {
            // The alert tells the peer why.
            let _ = self.send(socket);
            tls_errors::explain(&error, matches!(self.connection, Connection::Client(_))).into()
        })
    }
}
