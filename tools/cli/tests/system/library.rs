//! The subscriber library in this process, against a publisher in another, over every transport.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use tickcast_subscriber::{Builder, Start, Subscriber, Transport, Wait};
use tickcast_wire::{Event, Feed, Pattern};

use crate::rig::*;

const TRANSPORTS: [Transport; 3] = [Transport::Multicast, Transport::SharedMemory, Transport::Tcp];

fn builder(transport: Transport) -> Builder {
    Subscriber::builder(Feed::default()).transport(transport).start(Start::Earliest).until_end(true)
}

/// The numbers of the messages up to `last`, or up to the end.
fn take(subscriber: &mut Subscriber, last: u64) -> Vec<u64> {
    let (began, mut taken) = (Instant::now(), Vec::new());
    while taken.last() != Some(&last) && !subscriber.is_finished() {
        assert!(began.elapsed() < PATIENCE, "nothing came after {:?}", taken.last());
        match subscriber.next_timeout(Duration::from_millis(50)).unwrap() {
            Some(Event::Message(message)) => {
                assert_eq!(message.topic(), topic(message.seq().0));
                taken.push(message.seq().0);
            }
            Some(Event::Notice(notice)) => assert!(!notice.is_loss(), "{notice:?}"),
            None => {}
        }
    }
    taken
}

#[test]
fn patterns_change_while_running_whether_it_sleeps_or_spins() {
    isolated(|| {
        for (transport, wait) in TRANSPORTS.into_iter().flat_map(|it| [(it, Wait::Block), (it, Wait::Spin)]) {
            let [nyse, iex] = ["EQ/US/NYSE/", "EQ/US/IEX/"].map(|text| Pattern::new(text).unwrap());
            let mut publisher = publisher("");
            let mut subscriber = builder(transport).wait(wait).pattern(nyse.clone()).open().unwrap();
            let mut expect = |subscriber: &mut Subscriber, first: u64, last: u64, part: &str| {
                publisher.publish(first..=last);
                let wanted: Vec<_> = (first..=last).filter(|&number| topic(number).contains(part)).collect();
                assert_eq!(take(subscriber, last), wanted, "{transport:?}, {wait:?}");
            };
            expect(&mut subscriber, 1, 70, "/NYSE/");
            assert!(subscriber.add_pattern(iex).unwrap());
            expect(&mut subscriber, 71, 140, "/US/");
            assert!(subscriber.remove_pattern(&nyse).unwrap());
            expect(&mut subscriber, 141, 209, "/IEX/");
        }
    });
}

#[test]
fn the_descriptor_serves_a_poll_loop_of_the_callers_own() {
    isolated(|| {
        for transport in TRANSPORTS {
            let mut publisher = publisher("");
            let mut subscriber = builder(transport).open().unwrap();
            let (began, mut published, mut taken, mut wakings) = (Instant::now(), 0, 0, 0);
            while taken < 50 {
                assert!(began.elapsed() < PATIENCE, "{transport:?} stopped after {taken}");
                while let Some(event) = subscriber.try_next().unwrap() {
                    if let Event::Message(message) = event {
                        taken += 1;
                        assert_eq!(message.seq().0, taken);
                    }
                }
                if taken == published {
                    published += 1;
                    publisher.publish([published]);
                }
                wakings += u32::from(wait_readable(subscriber.as_raw_fd(), subscriber.timeout()));
            }
            assert!(wakings > 0);
        }
    });
}

#[test]
fn lost_datagrams_are_repaired_with_and_without_offload() {
    isolated(|| {
        let mut random = seeded();
        for (options, offload) in [("", true), ("", false), ("--no-udp-offload --no-echo", true)] {
            let mut dice = random.fork();
            let lossy = builder(Transport::Multicast).udp_offload(offload).lose_datagrams(move || dice.u8(..5) == 0);
            let mut subscriber = lossy.open().unwrap();
            let mut publisher = publisher(options);
            publisher.publish(1..=1);
            assert_eq!(take(&mut subscriber, 1), [1]);
            publisher.publish(2..=2000);
            publisher.close_input();
            assert!(take(&mut subscriber, u64::MAX).into_iter().eq(2..=2000));
            let stats = subscriber.stats();
            assert!(stats.repaired > 0 && stats.repaired < 1999 && stats.corrupt == 0, "{stats:?}");
        }
    });
}
