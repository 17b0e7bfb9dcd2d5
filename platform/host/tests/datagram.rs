//! The contract of a datagram transport. A new transport implements `Transport`, and gets a line in `contract!`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, slice};

use tickcast_host::{
    DatagramReceiver, DatagramSender, Interface, Membership, QueueGauge, Read, Received, SendError, UdpReceiver,
    UdpReceiverOptions, UdpSender, Watch, datagrams_per_send, random,
};

const DATAGRAM_BYTES: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);

trait Transport {
    fn ends() -> (impl DatagramSender, impl DatagramReceiver);
}

struct Udp<const OFFLOAD: bool>;

impl<const OFFLOAD: bool> Transport for Udp<OFFLOAD> {
    fn ends() -> (impl DatagramSender, impl DatagramReceiver) {
        let options = UdpReceiverOptions { offload: OFFLOAD, ..UdpReceiverOptions::default() };
        (UdpSender::new(DATAGRAM_BYTES, 0, OFFLOAD), UdpReceiver::new(options))
    }
}

macro_rules! contract {
    ($($name:ident: $transport:ty,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn datagrams_arrive_whole_and_in_order() {
                super::datagrams_arrive_whole_and_in_order::<$transport>();
            }

            #[test]
            fn each_line_hears_only_its_group_and_a_busy_one_starves_no_other() {
                super::each_line_hears_only_its_group_and_a_busy_one_starves_no_other::<$transport>();
            }

            #[test]
            fn the_lent_buffer_stays_until_the_next_receive() {
                super::the_lent_buffer_stays_until_the_next_receive::<$transport>();
            }

            #[test]
            fn a_line_hears_only_while_joined_and_only_its_sources() {
                super::a_line_hears_only_while_joined_and_only_its_sources::<$transport>();
            }
        }
    )*};
}

contract! {
    udp: Udp<false>,
    udp_with_offload: Udp<true>,
    frame_pool: FramePool,
}

/// Opens two lines on loopback, numbered 0 and 5, whose groups share a port.
fn open<T: Transport>() -> (impl DatagramSender, impl DatagramReceiver, [Membership; 2]) {
    let (mut sender, mut receiver) = T::ends();
    let interface = Interface::find(None, false).unwrap();
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let [a, b, ..] = random().to_le_bytes();
    let memberships = [0, 5].map(|line| {
        let group = SocketAddr::from((Ipv4Addr::new(239, 1 + a % 250, b, 1 + line as u8), port));
        let membership = Membership { group, sources: Vec::new(), interface_index: interface.index };
        assert_eq!(sender.open(line, group, &interface).unwrap(), interface.address);
        receiver.join(line, membership.clone(), &|_| Ok(())).unwrap();
        membership
    });
    (sender, receiver, memberships)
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
    let heard = receive(&mut receiver, 41);
    assert!(heard.iter().all(|(line, datagram)| datagram == if *line == 0 { &b"busy"[..] } else { b"quiet" }));
    assert!(heard[..20].iter().any(|(line, _)| *line == 5));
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
    let (mut sender, mut receiver, [membership, _]) = open::<T>();
    let (interface, stranger) = (Interface::find(None, false).unwrap(), IpAddr::from([127, 0, 0, 9]));
    receiver.leave(0);
    sender.send(0, b"after leaving").unwrap();
    receiver.join(0, Membership { sources: vec![stranger], ..membership.clone() }, &|_| Ok(())).unwrap();
    sender.send(0, b"from an unwanted source").unwrap();
    receiver.set_sources(0, vec![interface.address]).unwrap();
    receiver.restore(0, interface.index, &|_| Ok(())).unwrap();
    sender.open(0, membership.group, &interface).unwrap();
    sender.send(0, b"wanted").unwrap();
    assert_eq!(receive(&mut receiver, 1), [(0, b"wanted".to_vec())]);
}

/// A transport with the shape of AF_XDP, to hold the seam to that: a fixed pool of frames, each with room for headers.
/// A frame is lent to the writer, queued, lent to the reader and given back, and its bytes are never copied.
#[derive(Default)]
struct FramePool {
    free: Vec<Box<[u8]>>,
    groups: [Option<SocketAddr>; 6],
    lines: [Option<Membership>; 6],
    queues: [VecDeque<(Box<[u8]>, Read)>; 6],
}

const HEADER_BYTES: usize = 42;

struct PoolEnd {
    pool: Rc<RefCell<FramePool>>,
    lent: Option<(Box<[u8]>, Read)>,
    turn: usize,
}

impl Transport for FramePool {
    fn ends() -> (impl DatagramSender, impl DatagramReceiver) {
        // Fewer than a test sends in all, so frames must come back.
        let pool = Rc::new(RefCell::new(Self { free: vec![[0; 2048].into(); 70], ..Self::default() }));
        (PoolEnd { pool: pool.clone(), lent: None, turn: 0 }, PoolEnd { pool, lent: None, turn: 0 })
    }
}

impl DatagramSender for PoolEnd {
    fn open(&mut self, line: usize, group: SocketAddr, interface: &Interface) -> io::Result<IpAddr> {
        self.pool.borrow_mut().groups[line] = Some(group);
        Ok(interface.address)
    }

    fn send(&mut self, line: usize, datagrams: &[u8]) -> Result<(), SendError> {
        self.send_with(line, datagrams.chunks(DATAGRAM_BYTES), |datagram, buffer| {
            buffer[..datagram.len()].copy_from_slice(datagram);
            datagram.len()
        })
    }

    fn send_with<T>(
        &mut self,
        line: usize,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(T, &mut [u8]) -> usize,
    ) -> Result<(), SendError> {
        let pool = &mut *self.pool.borrow_mut();
        let is_wanted = |joined: &Membership| {
            Some(joined.group) == pool.groups[line] && joined.sources.iter().all(|&it| it == Ipv4Addr::LOCALHOST)
        };
        let Some(to) = pool.lines.iter().position(|joined| joined.as_ref().is_some_and(is_wanted)) else {
            return Ok(());
        };
        for item in items {
            let mut frame = pool.free.pop().expect("frames are given back");
            let length = write(item, &mut frame[HEADER_BYTES..][..DATAGRAM_BYTES]);
            let read = Read { place: HEADER_BYTES..HEADER_BYTES + length, datagram_bytes: Some(length) };
            pool.queues[to].push_back((frame, read));
        }
        Ok(())
    }
}

impl DatagramReceiver for PoolEnd {
    fn join(&mut self, line: usize, membership: Membership, _: Watch<'_>) -> io::Result<()> {
        self.pool.borrow_mut().lines[line] = Some(membership);
        Ok(())
    }

    fn leave(&mut self, line: usize) {
        self.pool.borrow_mut().lines[line] = None;
    }

    fn set_sources(&mut self, line: usize, sources: Vec<IpAddr>) -> io::Result<()> {
        self.pool.borrow_mut().lines[line].as_mut().unwrap().sources = sources;
        Ok(())
    }

    fn restore(&mut self, _: usize, _: u32, _: Watch<'_>) -> io::Result<()> {
        Ok(())
    }

    fn receive(&mut self, _: impl Fn(usize) -> bool) -> Option<Received<'_>> {
        let mut pool = self.pool.borrow_mut();
        pool.free.extend(self.lent.take().map(|(frame, _)| frame));
        self.turn = (1..=6).map(|step| (self.turn + step) % 6).find(|&line| !pool.queues[line].is_empty())?;
        self.lent = pool.queues[self.turn].pop_front();
        self.lent.as_mut().map(|(frame, read)| Received {
            line: self.turn,
            buffer: frame,
            reads: slice::from_ref(read),
        })
    }

    fn buffer(&self) -> &[u8] {
        self.lent.as_ref().map_or(&[], |(frame, _)| frame)
    }

    fn drops(&self) -> u64 {
        0
    }

    fn gauge(&self) -> io::Result<QueueGauge> {
        Ok(QueueGauge::default())
    }
}
