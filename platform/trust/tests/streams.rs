//! TLS over sockets that take little at a time.
#![cfg(feature = "tls")]

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;

use tickcast_trust::Tls;

/// A socket that refuses the one kind of write that can raise SIGPIPE. A Rust test ignores that signal, and C does not.
struct Socket(UnixStream);

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn write_vectored(&mut self, _: &[IoSlice<'_>]) -> io::Result<usize> {
        panic!("writev has no MSG_NOSIGNAL")
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn what_a_write_has_counted_arrives_even_if_the_writer_then_closes() {
    let (folder, made) =
        (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["fe80::1".into()]).unwrap());
    for (name, text) in
        [("ca.crt", made.cert.pem()), ("tls.crt", made.cert.pem()), ("tls.key", made.signing_key.serialize_pem())]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut feed = tickcast_wire::Feed::default();
    feed.tls_dir = Some(folder.path().into());
    let (tls, (near, far)) = (Tls::load(&feed).unwrap(), UnixStream::pair().unwrap());
    [&near, &far].into_iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let (near, far) = (Socket(near), Socket(far));
    let (mut client, mut server) = (tls.connect(near, "[fe80::1%2]:7702").unwrap(), tls.accept(far).unwrap());
    assert_eq!(server.write(b"early").unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!((0..5).any(|_| client.handshake().is_ok() & server.handshake().is_ok()));

    let seed = std::env::var("TICKCAST_SEED").map_or(1, |text| text.parse().unwrap());
    println!("TICKCAST_SEED={seed}");
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), vec![0; 2 << 20]);
    random.fill(&mut bytes);
    let (mut sent, mut blocked, mut received, mut buffer) = (0, 0, Vec::new(), [0; 20_000]);
    while sent < bytes.len() {
        match server.write(&bytes[sent..bytes.len().min(sent + random.usize(1..100_000))]) {
            Ok(count) => sent += count,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::WouldBlock);
                let count = client.read(&mut buffer[..random.usize(1..20_000)]).unwrap();
                received.extend_from_slice(&buffer[..count]);
                blocked += 1;
            }
        }
    }
    drop(server);
    client.read_to_end(&mut received).unwrap();
    assert!(blocked > 10 && received == bytes, "blocked {blocked} times");
}
