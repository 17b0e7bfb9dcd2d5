//! As much of NATS's text protocol as a fan-out needs. The subject is the topic, and the payload the five numbers of a
//! quote, so that NATS carries nothing twice.

use std::io::{BufWriter, ErrorKind, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use zerocopy::{FromBytes, IntoBytes};

use crate::harness::{Receiver, Record, Seen, Sender};

type Payload = [i64; 5];
const PAYLOAD_BYTES: usize = size_of::<Payload>();
const BUFFER_BYTES: usize = 64 << 10;
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// The server may still be starting.
fn connect(server: SocketAddrV4) -> Result<TcpStream> {
    let began = Instant::now();
    let mut stream = loop {
        match TcpStream::connect(server) {
            Err(_) if began.elapsed() < START_TIMEOUT => sleep(Duration::from_millis(10)),
            stream => break stream.context("nats-server did not start")?,
        }
    };
    stream.set_nodelay(true)?;
    stream.write_all(b"CONNECT {\"verbose\":false}\r\n")?;
    Ok(stream)
}

/// It never reads: a run is over long before the server acts on an unanswered ping.
pub(super) struct NatsSender(BufWriter<TcpStream>);

impl NatsSender {
    pub(super) fn open(server: SocketAddrV4) -> Result<Self> {
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, connect(server)?)))
    }
}

impl Sender for NatsSender {
    fn send(&mut self, record: &Record) -> Result<bool> {
        let Seen { number, time_ns, bid, ask, ask_size, topic } = record.seen();
        let payload: Payload = [number as i64, time_ns as i64, bid, ask, ask_size];
        write!(self.0, "PUB {} {PAYLOAD_BYTES}\r\n", str::from_utf8(topic)?.replace('/', "."))?;
        self.0.write_all(payload.as_bytes())?;
        self.0.write_all(b"\r\n")?;
        Ok(true)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

pub(super) struct NatsReceiver {
    stream: TcpStream,
    buffer: Box<[u8]>,
    filled: usize,
    timeout: Duration,
}

impl NatsReceiver {
    pub(super) fn open(server: SocketAddrV4, timeout: Duration) -> Result<Self> {
        let mut stream = connect(server)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.write_all(b"SUB EQ.US.> 1\r\n")?;
        Ok(Self { stream, buffer: vec![0; BUFFER_BYTES].into(), filled: 0, timeout })
    }
}

impl Receiver for NatsReceiver {
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        match self.stream.read(&mut self.buffer[self.filled..]) {
            Ok(count @ 1..) => self.filled += count,
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // The server hangs up on a subscriber that it finds too slow. That is a result, and shows in the counts.
            _ => sleep(self.timeout),
        }
        let mut used = 0;
        while let Some(length) = read_one(&mut self.buffer[used..self.filled], &mut take, &mut self.stream)? {
            used += length;
        }
        self.buffer.copy_within(used..self.filled, 0);
        self.filled -= used;
        ensure!(self.filled < BUFFER_BYTES, "nats-server sent a line with no end");
        Ok(())
    }
}

/// Handles the server's next message, if all of it is there, and returns its length.
fn read_one(bytes: &mut [u8], take: &mut impl FnMut(Seen<'_>), reply: &mut impl Write) -> Result<Option<usize>> {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let (line, rest) = bytes.split_at_mut(end + 1);
    match line {
        [b'M', b'S', b'G', b' ', fields @ ..] => {
            let Some(Ok(([number, time_ns, bid, ask, ask_size], _))) =
                rest.get(..PAYLOAD_BYTES + 2).map(Payload::read_from_prefix)
            else {
                return Ok(None);
            };
            let topic = fields.split_mut(|&byte| byte == b' ').next().unwrap_or_default();
            topic.iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b'/');
            take(Seen { number: number as u64, time_ns: time_ns as u64, bid, ask, ask_size, topic });
            return Ok(Some(end + 1 + PAYLOAD_BYTES + 2));
        }
        _ if line == b"PING\r\n" => drop(reply.write_all(b"PONG\r\n")),
        _ if line.starts_with(b"INFO ") || line.starts_with(b"-ERR 'Slow Consumer") => {}
        _ => bail!("nats-server said {:?}", String::from_utf8_lossy(line).trim()),
    }
    Ok(Some(end + 1))
}
