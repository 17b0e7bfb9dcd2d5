//! Small datagrams that reach a subscriber as one read. Loopback keeps a segmented send whole, just as a card's receive
//! offload would have joined it.

use std::net::UdpSocket;

use tickcast_host::set_segment_bytes;
use tickcast_subscriber::Subscriber;
use tickcast_wire::internal::FrameBuilder;
use tickcast_wire::{Channel, Event, Feed, Quote, Seq, Session, Tick, Timestamp};

use crate::rig::*;

fn frame(number: u64) -> Vec<u8> {
    let (mut builder, mut bytes) = (FrameBuilder::new(Session(1), Channel(0), Seq(number)), vec![0; 200]);
    assert!(builder.push(&mut bytes, &Tick::new("EQ/IBM", Timestamp(number), Quote::new()).unwrap(), 0));
    let length = builder.seal(&mut bytes, Timestamp(number));
    bytes[..length].to_vec()
}

#[test]
fn joined_datagrams_count_as_echoes_only_where_one_was_lost() {
    isolated(|| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        for echoes in [false, true] {
            let mut subscriber = Subscriber::builder(Feed::default()).open().unwrap();
            let datagram = |number| [if echoes { frame(number - 1) } else { Vec::new() }, frame(number)].concat();
            // It takes two frames to make a stream.
            socket.send_to(&frame(1), GROUP).unwrap();
            let (mut last, mut end, mut sent, mut lost) = (0, 1, 1, 0);
            for size in [1, 2, 3, 2, 20, 1].repeat(10) {
                let skipped = u64::from(echoes && size == 3);
                let batch: Vec<_> = (end + skipped + 1..=end + skipped + size).flat_map(datagram).collect();
                set_segment_bytes(&socket, batch.len() as u16 / size as u16).unwrap();
                socket.send_to(&batch, GROUP).unwrap();
                end += skipped + size;
                while last < end {
                    if let Event::Message(message) = subscriber.next_timeout(PATIENCE).unwrap().unwrap() {
                        last += 1;
                        assert_eq!(message.seq(), Seq(last));
                    }
                }
                // Every other time it finds the socket empty, so that both kinds of read are used.
                if last % 2 == 0 {
                    subscriber.try_next().unwrap();
                }
                sent += size;
                lost += skipped;
            }
            let stats = subscriber.stats();
            assert_eq!((stats.echoed, stats.duplicates, stats.datagrams), (lost, 0, sent), "echoes: {echoes}");
        }
    });
}
