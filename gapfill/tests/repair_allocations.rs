//! A repair from the ring allocates nothing, since it runs between a publisher's quotes.

mod allocator;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tickcast_gapfill::{Server, Store};
use tickcast_ring::{FeedInfo, RingWriter};
use tickcast_wire::internal::FrameBuilder;
use tickcast_wire::internal::control::Request;
use tickcast_wire::{Channel, Quote, Seq, Session, Tick, Timestamp};

#[test]
fn a_thousand_repairs_allocate_nothing() {
    let (session, channel, mut buffer) = (Session(1), Channel(0), [0; 1024]);
    let (mut ring, mut builder) = (RingWriter::in_memory(1 << 20), FrameBuilder::new(session, channel, Seq::FIRST));
    assert!(builder.push(&mut buffer, &Tick::new("EQ/A", Timestamp(1), Quote::new()).unwrap(), 0));
    let length = builder.seal(&mut buffer, Timestamp(1));
    ring.append(&buffer[..length]);
    let info = FeedInfo::new(session, 0, false, vec![vec![]]);
    let mut server = Server::bind(([127, 0, 0, 1], 0).into(), Store::of_rings(info, vec![ring.reader()])).unwrap();
    let (mut client, mut request) = (TcpStream::connect(server.local_addr()).unwrap(), Vec::new());
    client.set_nonblocking(true).unwrap();
    Request::Range { id: 1, session, channel, range: Seq(1)..Seq(2), hears_multicast: false }.encode(&mut request);
    let mut repair = || {
        client.write_all(&request).unwrap();
        while client.read(&mut buffer).is_err() {
            server.poll(Duration::ZERO).unwrap();
        }
    };
    repair();
    let before = allocator::on_thread();
    (0..1000).for_each(|_| repair());
    assert_eq!(allocator::on_thread() - before, 0);
    assert_eq!(server.stats().counters.ring_bytes, 1001 * length as u64);
}
