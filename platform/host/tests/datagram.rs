//! The contract of a datagram transport. A new transport implements `Transport`, and gets a line in `contract!`.

mod veth;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use tickcast_host::{
    DatagramReceiver, DatagramSender, Interface, Membership, Received, UdpReceiver, UdpReceiverOptions, UdpSender,
    XdpReceiver, XdpSender, datagrams_per_send, random,
};

const DATAGRAM_BYTES: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);

trait Transport {
    /// The sender's, and the receiver's.
    fn interfaces() -> [Interface; 2] {
        [(); 2].map(|()| Interface::find(None, false).unwrap())
    }

    fn ends() -> (impl DatagramSender, impl DatagramReceiver);
}

struct Udp<const OFFLOAD: bool>;

impl<const OFFLOAD: bool> Transport for Udp<OFFLOAD> {
    fn ends() -> (impl DatagramSender, impl DatagramReceiver) {
        let options = UdpReceiverOptions { offload: OFFLOAD, ..UdpReceiverOptions::default() };
        (UdpSender::new(DATAGRAM_BYTES, 0, OFFLOAD), UdpReceiver::new(options))
    }
}

/// Defines a transport between these two ends, over a link with this many queues.
macro_rules! over_veth {
    ($($name:ident($queues:literal): $sender:expr, $receiver:expr;)*) => {$(
        struct $name;

        impl Transport for $name {
            fn interfaces() -> [Interface; 2] {
                veth::enter_network($queues)
            }

            fn ends() -> (impl DatagramSender, impl DatagramReceiver) {
                ($sender, $receiver)
            }
        }
    )*};
}

over_veth! {
    Xdp(1): xdp_sender(), xdp_receiver();
    XdpWithQueues(4): xdp_sender(), xdp_receiver();
    XdpToUdp(1): xdp_sender(), UdpReceiver::new(UdpReceiverOptions::default());
    UdpToXdpWithQueues(4): UdpSender::new(DATAGRAM_BYTES, 1, true), xdp_receiver();
}

fn xdp_sender() -> XdpSender {
    XdpSender::new(DATAGRAM_BYTES, 1, 1500)
}

fn xdp_receiver() -> XdpReceiver {
    XdpReceiver::new(UdpReceiverOptions { buffer_bytes: 256 << 10, ..UdpReceiverOptions::default() }, 1500, false)
        .unwrap()
}

macro_rules! contract {
    ($($(#[$needs:meta])? $name:ident: $transport:ty,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            $(#[$needs])?
            fn datagrams_arrive_whole_and_in_order() {
                super::datagrams_arrive_whole_and_in_order::<$transport>();
            }

            #[test]
            $(#[$needs])?
            fn each_line_hears_only_its_group_and_a_busy_one_starves_no_other() {
                super::each_line_hears_only_its_group_and_a_busy_one_starves_no_other::<$transport>();
            }

            #[test]
            $(#[$needs])?
            fn the_lent_buffer_stays_until_the_next_receive() {
                super::the_lent_buffer_stays_until_the_next_receive::<$transport>();
            }

            #[test]
            $(#[$needs])?
            fn a_line_hears_only_while_joined_and_only_its_sources() {
                super::a_line_hears_only_while_joined_and_only_its_sources::<$transport>();
            }
        }
    )*};
}

contract! {
    udp: Udp<false>,
    udp_with_offload: Udp<true>,
    #[ignore = "needs root and ip"]
    xdp: Xdp,
    #[ignore = "needs root and ip"]
    xdp_with_queues: XdpWithQueues,
    #[ignore = "needs root and ip"]
    xdp_to_udp: XdpToUdp,
    #[ignore = "needs root and ip"]
    udp_to_xdp_with_queues: UdpToXdpWithQueues,
}

/// Opens two lines, numbered 0 and 5, whose groups share a port. The interface is the sender's.
fn open<T: Transport>() -> (impl DatagramSender, impl DatagramReceiver, (Interface, [Membership; 2])) {
    let [interface, receiving] = T::interfaces();
    let (mut sender, mut receiver) = T::ends();
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let [a, b, ..] = random().to_le_bytes();
    let memberships = [0, 5].map(|line| {
        let group = SocketAddr::from((Ipv4Addr::new(239, 1 + a % 250, b, 1 + line as u8), port));
        let membership = Membership { group, sources: Vec::new(), interface_index: receiving.index };
        assert_eq!(sender.open(line, group, &interface).unwrap(), interface.address);
        receiver.join(line, membership.clone(), &|_| Ok(())).unwrap();
        membership
    });
    (sender, receiver, (interface, memberships))
}

/// The next `count` datagrams, each with its line.
fn receive(receiver: &mut impl DatagramReceiver, count: usize) -> Vec<(usize, Vec<u8>)> {
    let (mut datagrams, began) = (Vec::new(), Instant::now());
    while datagrams.len() < count {
        assert!(began.elapsed() < TIMEOUT, "{} of {count} datagrams came", datagrams.len());
        let Some(Received { line, buffer, reads }) = receiver.receive(|_| true) else { continue };
        for read in reads {
            let parts = buffer[read.place.clone()].chunks(read.datagram_bytes.expect("the bounds were asked for"));
            datagrams.extend(parts.map(|datagram| (line, datagram.to_vec())));
        }
    }
    datagrams
}

/// Full datagrams that all differ, and then a short one.
fn batch(count: usize) -> Vec<Vec<u8>> {
    (1..=count).map(|index| vec![index as u8; if index < count { DATAGRAM_BYTES } else { 24 }]).collect()
}

fn datagrams_arrive_whole_and_in_order<T: Transport>() {
    let (mut sender, mut receiver, _) = open::<T>();
    let most = datagrams_per_send(DATAGRAM_BYTES);
    let on_line = |datagrams: Vec<Vec<u8>>| datagrams.into_iter().map(|datagram| (5, datagram)).collect::<Vec<_>>();
    for count in [1, 2, 17, most] {
        sender.send(5, &batch(count).concat()).unwrap();
        assert_eq!(receive(&mut receiver, count), on_line(batch(count)));
    }
    for count in [1, most, most + 2] {
        let write = |datagram: Vec<u8>, buffer: &mut [u8]| {
            buffer[..datagram.len()].copy_from_slice(&datagram);
            datagram.len()
        };
        sender.send_with(5, batch(count).into_iter(), write).unwrap();
        assert_eq!(receive(&mut receiver, count), on_line(batch(count)));
    }
    assert!(receiver.receive(|_| false).is_none());
    assert_eq!((receiver.drops(), receiver.gauge().unwrap().drops()), (0, 0));
}

fn each_line_hears_only_its_group_and_a_busy_one_starves_no_other<T: Transport>() {
    let (mut sender, mut receiver, _) = open::<T>();
    (0..40).for_each(|_| sender.send(0, b"busy").unwrap());
    sender.send(5, b"quiet").unwrap();
    // Line 0 never runs dry. Lines that share a queue of a card come in the order that they arrived.
    let mut before = 0;
    loop {
        let heard = receive(&mut receiver, 1);
        assert!(heard.iter().all(|(line, datagram)| datagram == if *line == 0 { &b"busy"[..] } else { b"quiet" }));
        if heard.iter().any(|(line, _)| *line == 5) {
            break;
        }
        heard.iter().for_each(|_| sender.send(0, b"busy").unwrap());
        before += heard.len();
        assert!(before <= 40);
    }
}

fn the_lent_buffer_stays_until_the_next_receive<T: Transport>() {
    let (mut sender, mut receiver, _) = open::<T>();
    sender.send(0, b"first").unwrap();
    let began = Instant::now();
    let place = loop {
        assert!(began.elapsed() < TIMEOUT);
        if let Some(received) = receiver.receive(|_| false) {
            break received.reads[0].place.clone();
        }
    };
    (0..3).for_each(|_| sender.send(5, b"later").unwrap());
    receiver.leave(0);
    assert_eq!(&receiver.buffer()[place], b"first");
    assert_eq!(receive(&mut receiver, 3), vec![(5, b"later".to_vec()); 3]);
}

fn a_line_hears_only_while_joined_and_only_its_sources<T: Transport>() {
    let (mut sender, mut receiver, (interface, [membership, _])) = open::<T>();
    let stranger = IpAddr::from([198, 18, 0, 9]);
    receiver.leave(0);
    sender.send(0, b"after leaving").unwrap();
    receiver.join(0, Membership { sources: vec![stranger], ..membership.clone() }, &|_| Ok(())).unwrap();
    sender.send(0, b"from an unwanted source").unwrap();
    receiver.set_sources(0, vec![interface.address]).unwrap();
    receiver.restore(0, membership.interface_index, &|_| Ok(())).unwrap();
    sender.open(0, membership.group, &interface).unwrap();
    sender.send(0, b"wanted").unwrap();
    assert_eq!(receive(&mut receiver, 1), [(0, b"wanted".to_vec())]);
}
