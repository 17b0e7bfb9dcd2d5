//! Plain TCP for tests: one exchange with a port, and a relay in which a test can break the traffic.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread;

use super::PATIENCE;

/// Sends a request to a loopback port, and reads to the end. Empty if the port is closed, or resets the connection.
pub(crate) fn exchange(port: u16, request: &[u8]) -> String {
    let mut answer = String::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port)) {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = stream.write_all(request).and_then(|()| stream.read_to_string(&mut answer));
    }
    answer
}

/// Listens, and gives `carry` each client with a connection of its own to `server`. Returns where it listens.
pub(crate) fn relay(
    listen: &str,
    server: impl ToSocketAddrs + Send + 'static,
    mut carry: impl FnMut(TcpStream, TcpStream) + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind(listen).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Ok(server) = TcpStream::connect(&server) {
                carry(client, server);
            }
        }
    });
    address
}

/// Copies one direction unharmed, on a thread of its own.
pub(crate) fn pass_on(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || io::copy(&mut from, &mut to));
}
