//! What AF_XDP must do besides keep the contract of `datagram.rs`.

mod veth;

use std::io::IoSlice;
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, Protocol, SendAncillaryBuffer, SendFlags, SocketType, ipproto, sockopt};
use tickcast_host::{
    DatagramReceiver, DatagramSender, GroupSocket, Interface, Membership, Received, UdpReceiver, UdpReceiverOptions,
    UdpSender, XdpReceiver, XdpSender,
};
use veth::{add_link, enter_network, ip};

const DATAGRAM_BYTES: usize = 1400;
const MTU: u16 = 1500;
const TIMEOUT: Duration = Duration::from_secs(10);

fn group(line: usize) -> SocketAddr {
    ([239, 1, 1, line as u8], 7701).into()
}

fn membership(group: SocketAddr, interface: &Interface) -> Membership {
    Membership { group, sources: Vec::new(), interface_index: interface.index }
}

fn receiver(interface: &Interface, lines: usize) -> XdpReceiver {
    let options = UdpReceiverOptions { buffer_bytes: 256 << 10, ..UdpReceiverOptions::default() };
    let mut receiver = XdpReceiver::new(options, MTU, false).unwrap();
    (0..lines).for_each(|line| receiver.join(line, membership(group(line), interface), &|_| Ok(())).unwrap());
    receiver
}

fn opened<S: DatagramSender>(mut sender: S, interface: &Interface, lines: usize) -> S {
    for line in 0..lines {
        sender.open(line, group(line), interface).unwrap();
    }
    sender
}

fn xdp_sender(interface: &Interface) -> XdpSender {
    opened(XdpSender::new(DATAGRAM_BYTES, 1, MTU), interface, 1)
}

#[track_caller]
fn next(receiver: &mut impl DatagramReceiver) -> (usize, Vec<u8>) {
    let began = Instant::now();
    loop {
        assert!(began.elapsed() < TIMEOUT, "nothing came");
        if let Some(Received { line, buffer, reads }) = receiver.receive(|_| true) {
            return (line, reads.iter().flat_map(|read| &buffer[read.place.clone()]).copied().collect());
        }
    }
}

fn refusal<T>(outcome: std::io::Result<T>) -> String {
    outcome.err().expect("it is refused").to_string()
}

#[test]
#[ignore = "needs root and ip"]
fn every_line_of_the_largest_feed_is_heard_across_all_queues() {
    let [near, far] = enter_network(4);
    let mut receiver = receiver(&far, 128);
    let mut sender = opened(UdpSender::new(DATAGRAM_BYTES, 1, false), &near, 128);
    for line in 0..128 {
        sender.send(line, &[line as u8]).unwrap();
        assert_eq!(next(&mut receiver), (line, vec![line as u8]));
    }
    let [status] = &receiver.status()[..] else { panic!("there is one interface") };
    assert_eq!((status.queues, status.active_queues, status.mode.name(), receiver.passed()), (4, 4, "native", 0));
}

#[test]
#[ignore = "needs root and ip"]
fn ipv6_goes_both_ways_between_it_and_the_kernel_and_keeps_to_its_sources() {
    let [_, far] = enter_network(1);
    let (near, group) = (Interface::find(Some("near"), true).unwrap(), "[ff35::77]:7701".parse().unwrap());
    let (mut sender, mut kernel) = (XdpSender::new(DATAGRAM_BYTES, 1, MTU), UdpReceiver::new(Default::default()));
    let source = sender.open(0, group, &near).unwrap();
    kernel.join(0, Membership { sources: vec![source], ..membership(group, &far) }, &|_| Ok(())).unwrap();
    for length in [1, 2, 3, 4, DATAGRAM_BYTES] {
        sender.send(0, &vec![0xa7; length]).unwrap();
        assert_eq!(next(&mut kernel), (0, vec![0xa7; length]));
    }
    let (mut sender, mut receiver) = (UdpSender::new(DATAGRAM_BYTES, 1, false), receiver(&far, 0));
    let stranger = Membership { sources: vec!["fd00::9".parse().unwrap()], ..membership(group, &far) };
    receiver.join(3, stranger, &|_| Ok(())).unwrap();
    sender.open(0, group, &near).unwrap();
    sender.send(0, b"for another process").unwrap();
    assert_eq!(next(&mut kernel).1, b"for another process");
    receiver.set_sources(3, vec![source]).unwrap();
    sender.send(0, b"wanted").unwrap();
    assert_eq!((next(&mut receiver), receiver.passed()), ((3, b"wanted".to_vec()), 0));
}

#[test]
#[ignore = "needs root and ip"]
fn other_groups_and_ports_and_a_line_that_was_left_are_the_kernels() {
    let [near, far] = enter_network(1);
    let mut receiver = receiver(&far, 2);
    receiver.leave(1);
    for other in [group(1), group(2), SocketAddr::new(group(0).ip(), 7702)] {
        let (mut kernel, mut sender) = (UdpReceiver::new(Default::default()), UdpSender::new(DATAGRAM_BYTES, 1, false));
        kernel.join(0, membership(other, &far), &|_| Ok(())).unwrap();
        sender.open(0, other, &near).unwrap();
        sender.send(0, b"another feed").unwrap();
        assert_eq!(next(&mut kernel).1, b"another feed");
    }
    assert_eq!(receiver.status()[0].active_queues, 0);
}

#[test]
#[ignore = "needs root and ip"]
fn fragments_options_and_long_datagrams_come_through_the_kernel() {
    let [near, far] = enter_network(1);
    for name in ["near", "far"] {
        ip(&format!("link set {name} mtu 3000"));
    }
    let mut receiver = receiver(&far, 1);
    let std::net::IpAddr::V4(own) = near.address else { unreachable!() };
    let socket = |kind, protocol: Protocol| {
        let socket = net::socket(AddressFamily::INET, kind, Some(protocol)).unwrap();
        sockopt::set_ip_multicast_if(&socket, &own).map(|()| socket).unwrap()
    };
    let plain = UdpSocket::from(socket(SocketType::DGRAM, ipproto::UDP));
    // The last is a full packet and a short fragment.
    for (length, passed) in [(1472, 0), (1473, 1), (3100, 2)] {
        plain.send_to(&vec![7; length], group(0)).unwrap();
        assert_eq!((next(&mut receiver).1, receiver.passed()), (vec![7; length], passed));
    }
    // Its options end at once, and are padded so that the port is also where a plain header would have it.
    let with_options = [0x46, 0, 0, 0, 0, 0, 0, 0, 1, 17, 0, 0, 198, 18, 0, 1, 239, 1, 1, 0, 0, 0, 0x1e, 0x15];
    let parts = [&with_options[..], &[0, 9, 0x1e, 0x15, 0, 13, 0, 0], b"quote"].map(IoSlice::new);
    let (raw, mut control) = (socket(SocketType::RAW, ipproto::RAW), SendAncillaryBuffer::default());
    net::sendmsg_addr(raw, &group(0), &parts, &mut control, SendFlags::empty()).unwrap();
    assert_eq!((next(&mut receiver).1, receiver.passed()), (b"quote".to_vec(), 3));
}

#[test]
#[ignore = "needs root and ip"]
fn generic_mode_takes_single_datagrams_and_leaves_an_uncut_batch_to_the_kernel() {
    enter_network(1);
    let loopback = Interface::find(None, false).unwrap();
    let (mut receiver, mut sender) =
        (receiver(&loopback, 1), opened(UdpSender::new(DATAGRAM_BYTES, 1, true), &loopback, 1));
    assert_eq!(receiver.status()[0].mode.name(), "generic");
    for (length, passed) in [(24, 0), (3 * DATAGRAM_BYTES, 1)] {
        sender.send(0, &vec![7; length]).unwrap();
        assert_eq!((next(&mut receiver).1, receiver.passed()), (vec![7; length], passed));
    }
}

#[test]
#[ignore = "needs root and ip"]
fn what_finds_the_queue_full_is_counted() {
    let [near, far] = enter_network(1);
    let (mut receiver, mut sender) = (receiver(&far, 1), xdp_sender(&near));
    let gauge = receiver.gauge().unwrap();
    // Twice, so that every buffer has been given back.
    for round in 1..=2 {
        let refused = (0..300_u32).filter(|number| sender.send(0, &number.to_be_bytes()).is_err()).count() as u64;
        let began = Instant::now();
        while gauge.drops() + refused < 44 * round {
            assert!(began.elapsed() < TIMEOUT, "{} drops", gauge.drops());
        }
        assert_eq!((receiver.drops(), gauge.queued_bytes()), (44 * round, 256 * 2048));
        (0..256_u32).for_each(|number| assert_eq!(next(&mut receiver).1, number.to_be_bytes()));
        assert!(receiver.receive(|_| false).is_none());
    }
    drop(receiver);
    assert_eq!(gauge.drops(), 88);
    // The gauge holds neither the interface nor the queue.
    self::receiver(&far, 1);
}

#[test]
#[ignore = "needs root and ip"]
fn a_sender_counts_what_a_link_that_is_down_drops_and_then_goes_on() {
    let [near, far] = enter_network(1);
    let (mut sender, kernel) = (xdp_sender(&near), GroupSocket::open(membership(group(0), &far), 1 << 20).unwrap());
    // With no carrier all are dropped. With its own end down, the first send waits in the ring.
    for (end, dropped) in [("far", 2000), ("near", 1998)] {
        ip(&format!("link set {end} down"));
        let counts = (0..1000).map(|_| sender.send(0, &[1; DATAGRAM_BYTES + 1]).unwrap_err().datagrams);
        assert_eq!(counts.sum::<usize>(), dropped);
        ip(&format!("link set {end} up"));
        let (began, mut buffer) = (Instant::now(), [0; 8]);
        while sender.send(0, b"again").is_err() || kernel.socket().recv(&mut buffer).ok() != Some(5) {
            assert!(began.elapsed() < TIMEOUT);
        }
    }
}

#[test]
#[ignore = "needs root and ip"]
fn both_ends_take_up_an_interface_that_is_made_again() {
    let [near, far] = enter_network(1);
    let (mut receiver, mut sender) = (receiver(&far, 2), xdp_sender(&near));
    for (queues, options) in [(1, format!("index {}", far.index)), (2, String::new())] {
        sender.send(0, b"before").unwrap();
        assert_eq!(next(&mut receiver).1, b"before");
        ip("link delete far");
        assert!(sender.send(0, b"into the void").is_err());
        add_link(queues, &options);
        let [near, far] = ["near", "far"].map(|name| Interface::find(Some(name), false).unwrap());
        (0..2).for_each(|line| receiver.restore(line, far.index, &|_| Ok(())).unwrap());
        assert!(receiver.buffer().ends_with(b"before"), "what was lent outlives its queue");
        for line in 0..2 {
            sender.open(line, group(line), &near).unwrap();
            sender.send(line, b"after").unwrap();
            assert_eq!(next(&mut receiver), (line, b"after".to_vec()));
        }
        assert_eq!((receiver.status().len(), sender.status().len(), receiver.passed()), (1, 1, 0));
    }
}

#[test]
#[ignore = "needs root and ip"]
fn each_queue_has_one_user_who_is_named() {
    let [near, far] = enter_network(2);
    let holder = format!("[{}]", std::process::id());
    let (mut first, mut senders) = (receiver(&far, 1), [(); 2].map(|()| xdp_sender(&near)));
    for sender in &mut senders {
        sender.send(0, b"quote").unwrap();
        assert_eq!(next(&mut first).1, b"quote");
    }
    assert_eq!(first.status()[0].active_queues, 2);
    for (interface, role) in [(&near, "sends"), (&far, "receives")] {
        let sending = refusal(XdpSender::new(DATAGRAM_BYTES, 1, MTU).open(0, group(0), interface));
        let receiving = refusal(receiver(interface, 0).join(0, membership(group(0), interface), &|_| Ok(())));
        assert!([&sending, &receiving].iter().all(|said| said.contains(&format!("{holder} {role}"))), "{sending}");
    }
    assert!(!ip("link show near").contains("xdp"), "a receiver that was refused leaves nothing");
}

#[test]
#[ignore = "needs root and ip"]
fn what_cannot_work_is_refused_with_its_cure() {
    let [near, far] = enter_network(1);
    let send = |interface: &Interface, ttl, mtu| XdpSender::new(DATAGRAM_BYTES, ttl, mtu).open(0, group(0), interface);
    assert!(refusal(send(&Interface::find(None, false).unwrap(), 1, MTU)).contains("--interface"));
    assert!(refusal(send(&near, 0, MTU)).contains("raise the feed's ttl"));
    for name in ["near", "far"] {
        ip(&format!("link set {name} mtu 9000"));
    }
    assert!(refusal(send(&near, 1, 9000)).contains("set the feed's mtu to 3800"));

    let mut receiver = XdpReceiver::new(Default::default(), 3800, false).unwrap();
    receiver.join(0, membership(group(0), &far), &|_| Ok(())).unwrap();
    opened(XdpSender::new(3772, 1, 3800), &near, 1).send(0, &[7; 3772]).unwrap();
    assert_eq!((next(&mut receiver).1, receiver.passed()), (vec![7; 3772], 0));
    assert!(refusal(XdpSender::new(3772, 1, MTU).open(0, group(0), &near)).contains("too low"));
    drop(receiver);
    assert_eq!(self::receiver(&far, 1).status()[0].mode.name(), "native", "jumbo frames do not stop a standard feed");
}

#[test]
#[ignore = "needs root and ip"]
#[allow(unsafe_code)]
fn a_forked_child_keeps_neither_the_program_nor_the_queues() {
    let [near, far] = enter_network(1);
    let (mut first, mut sender) = (receiver(&far, 1), xdp_sender(&near));
    // SAFETY: the child makes only system calls, and ends by itself if this test does not end it.
    let child = unsafe {
        match libc::fork() {
            0 => libc::_exit(libc::sleep(20) as i32),
            child => child,
        }
    };
    assert!(child > 0);
    sender.send(0, b"before").unwrap();
    assert_eq!(next(&mut first), (0, b"before".into()));
    drop((first, sender));
    let (mut second, mut sender) = (receiver(&far, 1), xdp_sender(&near));
    sender.send(0, b"after").unwrap();
    assert_eq!(next(&mut second), (0, b"after".into()));
    // SAFETY: it is this test's own child, and `waitpid` accepts a null pointer.
    unsafe {
        assert_eq!((libc::kill(child, libc::SIGKILL), libc::waitpid(child, std::ptr::null_mut(), 0)), (0, child))
    };
}
