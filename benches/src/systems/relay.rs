//! Stands between a subscriber and gap-fill, and counts the bytes that the subscriber is sent during the run. It does
//! not take the subscriber's word for them. Its threads add to the latency, so such a run is only for its bytes.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use anyhow::Result;
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::Inbox;

use crate::harness::control_page::{ControlPage, Signal};
use crate::harness::{Receiver, Record, Seen};

static ALL_BYTES: AtomicU64 = AtomicU64::new(0);
static HEARTBEAT_BYTES: AtomicU64 = AtomicU64::new(0);

/// Relays for the rest of the process's life, and returns where it listens.
pub(super) fn start(server: SocketAddrV4, control: ControlPage) -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // The subscriber sees any failure as a connection that has closed.
            thread::spawn(move || relay(&client, server, control));
        }
    });
    Ok(address)
}

fn relay(client: &TcpStream, server: SocketAddrV4, control: ControlPage) -> Result<()> {
    let server = &TcpStream::connect(server)?;
    [client, server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let close = || [client, server].map(|stream| stream.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        scope.spawn(|| (io::copy(&mut &*client, &mut &*server), close()));
        (count_and_forward(server, client, control), close()).0
    })
}

fn count_and_forward(mut server: &TcpStream, mut client: &TcpStream, control: ControlPage) -> Result<()> {
    let mut inbox = Inbox::new(0);
    let mut bytes = Vec::new();
    loop {
        let room = inbox.room();
        let length @ 1.. = server.read(room)? else { return Ok(()) };
        room[..length].clone_into(&mut bytes);
        inbox.filled(length);
        while let Some(frame) = inbox.next_frame()? {
            let length = if control.is_set(Signal::Go) { frame.length() as u64 } else { 0 };
            ALL_BYTES.fetch_add(length, Relaxed);
            if frame.kind() == FrameKind::Heartbeat {
                HEARTBEAT_BYTES.fetch_add(length, Relaxed);
            }
        }
        client.write_all(&bytes)?;
    }
}

/// A subscriber behind the relay. It adds the counts, and the bytes of its own messages in the same time.
pub(super) struct Relayed<R> {
    receiver: R,
    own_bytes: u64,
}

impl<R> Relayed<R> {
    pub(super) fn new(receiver: R) -> Self {
        Self { receiver, own_bytes: 0 }
    }
}

impl<R: Receiver> Receiver for Relayed<R> {
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        self.receiver.poll(|seen| {
            self.own_bytes += if seen.number == 0 { 0 } else { Record::BYTES as u64 };
            take(seen);
        })
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let mut counters = self.receiver.counters();
        counters.push(("own_bytes", self.own_bytes));
        counters.push(("tcp_bytes", ALL_BYTES.load(Relaxed)));
        counters.push(("heartbeat_bytes", HEARTBEAT_BYTES.load(Relaxed)));
        counters
    }
}
