//! Reading an exchange's packets allocates nothing, since it runs on the publisher's thread.

mod allocator;

use std::net::UdpSocket;

use tickcast_formats::{BookDepth, InputOptions};
use tickcast_sources::{Exchange, ExchangeOptions, Sink};
use tickcast_wire::Tick;
use tickcast_wire::internal::Position;

struct Ticks(u64);

impl Sink for Ticks {
    fn set_position(&mut self, _: &Position) {}

    fn publish(&mut self, _: &Tick<'_>) {
        self.0 += 1;
    }
}

/// An order comes and goes.
fn packet(index: u64) -> Vec<u8> {
    let (start, id) = ([0, 1, 0, 0, 0, 0, 0, 0, 0, 0], index.to_be_bytes());
    let add = [&b"\0\x24A"[..], &start, &id, b"B\0\0\0\x64IBM     \0\x01\0\0"].concat();
    [&b"SESSION001"[..], &(2 * index + 1).to_be_bytes(), &[0, 2], &add, b"\0\x13D", &start, &id].concat()
}

#[test]
fn a_packet_that_comes_in_order_or_twice_allocates_nothing() {
    let venue = UdpSocket::bind("127.0.0.1:0").unwrap();
    // The same port on another address of loopback is as good as free.
    let (address, mut options) =
        (format!("127.77.9.1:{}", venue.local_addr().unwrap().port()), InputOptions::default());
    options.book = BookDepth::Orders;
    let options = ExchangeOptions::new(format!("moldudp64://{address}?stale-after=600s").parse().unwrap(), &options);
    let (mut exchange, mut ticks) = (Exchange::open(&options.unwrap(), &[]).unwrap(), Ticks(0));
    venue.connect(address).unwrap();
    let packets: Vec<_> = (0..1100).map(packet).collect();
    let mut allocations_in = |packets: &[Vec<u8>]| {
        let before = allocator::on_thread();
        for packet in packets.iter().flat_map(|packet| [packet, packet]) {
            venue.send(packet).unwrap();
            while exchange.poll(&mut ticks).unwrap() {}
        }
        allocator::on_thread() - before
    };
    assert!(allocations_in(&packets[..100]) > 0);
    assert_eq!(allocations_in(&packets[100..]), 0);
    assert!(ticks.0 > 4000 && exchange.stats().copies > 1000);
}
