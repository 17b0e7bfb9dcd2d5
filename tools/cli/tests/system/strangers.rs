//! Datagrams that are not the feed's: none is delivered, and none moves a subscriber.

use std::net::UdpSocket;

use socket2::SockRef;
use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use crate::rig::*;

#[test]
fn noise_other_versions_other_groups_and_unicast_are_ignored() {
    isolated(|| {
        let (mut random, mut publisher, mut subscriber) = (seeded(), publisher(""), reader(""));
        let neighbour = "--multicast 239.255.77.2:7701 --gapfill 127.0.0.1:7703";
        let (mut other_publisher, mut other_subscriber) = (crate::rig::publisher(neighbour), reader(neighbour));
        publisher.publish(1..=10);
        other_publisher.publish(5001..=5010);
        subscriber.await_event(10);
        other_subscriber.await_event(5010);

        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        SockRef::from(&socket).set_multicast_if_v4(&[127, 0, 0, 1].into()).unwrap();
        let end = FrameHeader::new(FrameKind::End, Session(7), Channel(0), Seq(900)).mark(Timestamp::now());
        let (mut newer, mut damaged) = (end, end);
        (newer[6], damaged[20]) = (2, 1);
        for round in 1..=20 {
            let noise: Vec<_> = (0..random.usize(32..1400)).map(|_| random.u8(..)).collect();
            for datagram in [&noise[..], &newer, &damaged, &end[..20], &[]] {
                socket.send_to(datagram, GROUP).unwrap();
            }
            socket.send_to(&end, "127.0.0.1:7701").unwrap();
            publisher.publish(round * 10 + 1..=round * 10 + 10);
            other_publisher.publish([5010 + round]);
        }
        publisher.close_input();
        other_publisher.close_input();

        assert_exact(subscriber.await_exit(0), 1..=210);
        assert_exact(other_subscriber.await_exit(0), 5001..=5030);
        assert_eq!(subscriber.counter("other_version"), 20);
        assert!(subscriber.counter("foreign") >= 20 && subscriber.counter("corrupt") >= 40, "{}", subscriber.stats());
        assert!(subscriber.log().lines().count() < 10, "the log is not flooded");
        assert_eq!(count(subscriber.lines(), "conflict"), 0);
        assert_eq!(other_subscriber.counter("foreign") + other_subscriber.counter("corrupt"), 0);
    });
}

#[test]
fn a_rival_on_the_group_is_reported_and_never_mixed_in() {
    isolated(|| {
        let (mut publisher, mut subscriber) = (publisher(""), reader(""));
        publisher.publish(1..=100);
        subscriber.await_event(100);
        run("publish --synthetic", 1).assert_said(&[GAPFILL]);
        let _rival = Process::start("publish --synthetic --rate 200 --gapfill 127.0.0.1:7703");
        subscriber.await_kind("conflict");
        let mut newcomer = reader("");
        newcomer.await_event(100);
        publisher.publish(101..=1000);
        publisher.close_input();
        for process in [&mut subscriber, &mut newcomer] {
            assert_exact(process.await_exit(0), 1..=1000);
            assert_eq!(count(process.lines(), "session"), 0);
        }
    });
}
