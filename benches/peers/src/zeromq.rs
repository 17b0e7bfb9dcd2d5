//! ZeroMQ's PUB and SUB, over PGM or TCP. Its I/O thread shares the side's one CPU, so the application sleeps.

use std::{num::NonZeroU64, thread, time::Duration};

use anyhow::{Context, Result};
use tickcast_bench::harness::{Receiver, Record, Role, Seen, Sender, Worker};
use zmq::Error::{EAGAIN, EINTR};

const HIGH_WATER_MARK: i32 = 100_000;
const PGM_KILOBITS_PER_SECOND: i32 = 2_000_000;
const PGM_RECOVERY_MS: i32 = 200;
const SOCKET_BUFFER_BYTES: i32 = 4 << 20;
const FLUSH_SLEEP: Duration = Duration::from_micros(5);

struct Socket(zmq::Socket);

pub(crate) fn run(worker: &Worker) -> Result<()> {
    let (job, publishes) = (&worker.job, worker.job.role == Role::Publisher);
    // Or every sleep would last 50 µs longer.
    let _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1));
    let socket = zmq::Context::new().socket(if publishes { zmq::PUB } else { zmq::SUB })?;
    socket.set_sndhwm(HIGH_WATER_MARK)?;
    socket.set_rcvhwm(HIGH_WATER_MARK)?;
    socket.set_rate(PGM_KILOBITS_PER_SECOND)?;
    socket.set_recovery_ivl(PGM_RECOVERY_MS)?;
    socket.set_rcvbuf(SOCKET_BUFFER_BYTES)?;
    socket.set_rcvtimeo(1)?;
    socket.set_linger(0)?;
    let tcp = job.system == "zeromq-tcp";
    let endpoint =
        if tcp { format!("tcp://{}", job.server) } else { format!("epgm://{};{}", job.interface, job.group) };
    if !publishes {
        socket.set_subscribe(b"")?;
        worker.await_publisher()?;
    }
    let opened = if tcp && publishes { socket.bind(&endpoint) } else { socket.connect(&endpoint) };
    opened.with_context(|| format!("cannot open {endpoint}; multicast needs a libzmq that was built with PGM"))?;
    if publishes { worker.send(&mut Socket(socket)) } else { worker.receive(&mut Socket(socket)) }
}

impl Sender for Socket {
    fn send(&mut self, record: &Record) -> Result<bool> {
        match self.0.send(record.bytes(), zmq::DONTWAIT) {
            Err(EAGAIN | EINTR) => Ok(false),
            sent => Ok(sent.map(|()| true)?),
        }
    }

    fn flush(&mut self) -> Result<()> {
        thread::sleep(FLUSH_SLEEP);
        Ok(())
    }
}

impl Receiver for Socket {
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        let mut bytes = [0; Record::BYTES];
        match self.0.recv_into(&mut bytes, 0) {
            Err(EAGAIN | EINTR) => {}
            length => Record::read_all(&bytes[..length?.min(Record::BYTES)], &mut take),
        }
        Ok(())
    }
}
