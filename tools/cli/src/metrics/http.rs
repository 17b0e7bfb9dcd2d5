//! Answers scrapes, one to a connection. Connections are bounded in number, size and time, and when there are too many
//! the oldest is closed, so that idle ones cannot keep a scraper out.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::registry::render;
use crate::lock::lock;

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 64;
/// For the whole of a request, and for each write of its answer.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A page is made at most this often, so that no scraper can keep the collectors busy.
const PAGE_CACHE_TIME: Duration = Duration::from_millis(20);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

static LATEST: Mutex<Option<(String, Instant)>> = Mutex::new(None);

pub(super) fn serve(listener: TcpListener) -> io::Result<()> {
    let accept = move || {
        let mut open = VecDeque::<(Weak<TcpStream>, JoinHandle<_>)>::new();
        loop {
            let started = listener.accept().and_then(|(stream, _)| {
                open.retain(|(_, thread)| !thread.is_finished());
                for (oldest, thread) in open.drain(..open.len().saturating_sub(MAX_CONNECTIONS - 1)) {
                    let _ = oldest.upgrade().map(|stream| stream.shutdown(Shutdown::Both));
                    let _ = thread.join();
                }
                let stream = Arc::new(stream);
                Ok((Arc::downgrade(&stream), tickcast_host::spawn_background("metrics", move || answer(&stream))?))
            });
            match started {
                Ok(connection) => open.push_back(connection),
                // Out of descriptors or threads, most likely.
                Err(_) => thread::sleep(ACCEPT_PAUSE),
            }
        }
    };
    tickcast_host::spawn_background("metrics", accept).map(drop::<JoinHandle<()>>)
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let request = read_request(stream)?;
    let (status, body) = match request.as_ref().map(|(method, path)| (&**method, &**path)) {
        Some(("GET" | "HEAD", "/metrics" | "/")) => ("200 OK", page()),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "the metrics are at /metrics\n".into()),
        Some(_) => ("405 Method Not Allowed", "use GET\n".into()),
        None => ("400 Bad Request", "this port takes plain HTTP requests of up to 16 KiB\n".into()),
    };
    let (kind, length) = ("text/plain; version=0.0.4", body.len());
    let body = if request.is_some_and(|(method, _)| method == "HEAD") { "" } else { &body };
    stream.set_write_timeout(Some(TIMEOUT))?;
    let head = format!("Content-Type: {kind}; charset=utf-8\r\nContent-Length: {length}\r\nAllow: GET, HEAD");
    stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\nConnection: close\r\n\r\n{body}").as_bytes())?;
    stream.shutdown(Shutdown::Write)
}

/// The method, and the path without its query. `None` if it is not HTTP, or is too long.
fn read_request(mut stream: &TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut length, began) = (vec![0; MAX_REQUEST_BYTES], 0, Instant::now());
    while length < bytes.len() {
        // A timeout of zero is an error, which is what ends the loop at the deadline.
        stream.set_read_timeout(Some(TIMEOUT.saturating_sub(began.elapsed())))?;
        match stream.read(&mut bytes[length..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|path| path.split('?').next());
                return Ok(request.method.map(Into::into).zip(path.map(Into::into)));
            }
            Err(_) => break,
        }
    }
    Ok(None)
}

fn page() -> String {
    let mut latest = lock(&LATEST);
    latest.take_if(|(_, made)| made.elapsed() >= PAGE_CACHE_TIME);
    // The time is taken once the page is made, since that may be slow.
    latest.get_or_insert_with(|| (render(), Instant::now())).0.clone()
}
