//! Gap-fill servers that fail their clients, and clients that are hard on their server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use tickcast_wire::internal::control::Request;
use tickcast_wire::{Channel, Seq, Session};

use crate::rig::*;

const FAULTY: &str = "127.0.0.1:7709";

/// A subscriber that asks these servers, and has missed most of events 11 to 2000; and its publisher.
fn with_a_gap(options: &str) -> (Process, Process) {
    let (mut publisher, mut witness) = (publisher(""), reader(""));
    let mut subscriber = Process::start(&format!("subscribe --from 1 --until-end --socket-buffer 8KiB {options}"));
    subscriber.await_that("has joined", |_| members_of_the_group() == 2);
    publisher.publish(1..=10);
    subscriber.await_event(10);
    publish_past(&mut subscriber, &mut publisher, &mut witness, (11, 2000));
    publisher.publish(2001..=2010);
    publisher.close_input();
    assert_exact(witness.await_exit(0), 1..=2010);
    (subscriber, publisher)
}

fn members_of_the_group() -> u32 {
    let table = std::fs::read_to_string("/proc/net/igmp").unwrap();
    let group = format!("{:08X}", u32::from_ne_bytes([239, 255, 77, 1]));
    table.split_whitespace().skip_while(|word| *word != group).nth(1).map_or(0, |users| users.parse().unwrap())
}

#[test]
fn with_no_answer_the_exact_range_is_lost() {
    for_refusing_and_silent_servers(|| {
        let (mut subscriber, _publisher) = with_a_gap(&format!("--gapfill {FAULTY} --give-up 300ms"));
        let lost = assert_accounted(subscriber.await_exit(3), 1..=2010);
        assert!(lost > 0 && subscriber.counter("lost") == lost);
    });
}

#[test]
fn with_no_answer_the_next_server_is_asked() {
    for_refusing_and_silent_servers(|| {
        let (mut subscriber, _publisher) = with_a_gap(&format!("--gapfill {FAULTY} --gapfill {GAPFILL}"));
        assert_exact(subscriber.await_exit(0), 1..=2010);
        assert!(subscriber.counter("repaired") > 0);
    });
}

#[test]
fn a_signal_ends_the_wait_for_an_answer() {
    for_refusing_and_silent_servers(|| {
        let (mut subscriber, _publisher) = with_a_gap(&format!("--gapfill {FAULTY} --give-up 1h"));
        let printed = messages(subscriber.stop(1)).count() as u64;
        subscriber.assert_said(&["before the end"]);
        assert!(printed < 2010, "the gap was still open");
        assert_exact(subscriber.lines(), 1..=printed);
    });
}

fn for_refusing_and_silent_servers(test: fn()) {
    isolated(|| {
        test();
        // The kernel accepts for it, and nobody reads.
        let _silent = TcpListener::bind(FAULTY).unwrap();
        test();
    });
}

#[test]
fn replies_that_are_cut_at_any_byte_are_asked_for_again() {
    static CUTS: AtomicU64 = AtomicU64::new(0);
    isolated(|| {
        let mut random = seeded();
        relay(FAULTY, GAPFILL, move |client, server| {
            let allowance = random.u64(1..30_000);
            pass_on(&client, &server);
            thread::spawn(move || {
                let copied = io::copy(&mut (&server).take(allowance), &mut &client);
                CUTS.fetch_add(u64::from(copied.is_ok_and(|bytes| bytes == allowance)), Relaxed);
                let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
            });
        });
        let (mut subscriber, _publisher) = with_a_gap(&format!("--gapfill {FAULTY}"));
        assert_exact(subscriber.await_exit(0), 1..=2010);
        assert!(CUTS.load(Relaxed) >= 2);
        assert_exact(reader(&format!("--gapfill {FAULTY} --transport tcp")).await_exit(0), 1..=2010);
    });
}

#[test]
fn a_client_that_never_reads_holds_up_nobody_and_is_closed() {
    isolated(|| {
        let (mut first, _publisher) = with_a_gap("");
        first.await_exit(0);
        let session: Session = first.stats()["session"].as_str().unwrap().parse().unwrap();
        let (mut deaf, mut requests) = (TcpStream::connect(GAPFILL).unwrap(), Vec::new());
        for id in 1..=200 {
            Request::Range { id, session, channel: Channel(0), range: Seq(1)..Seq(2011), hears_multicast: false }
                .encode(&mut requests);
        }
        deaf.write_all(&requests).unwrap();
        deaf.peek(&mut [0]).unwrap();
        assert_exact(reader("").await_exit(0), 1..=2010);

        // It cannot see a close that waits behind unread bytes, but the kernel's table can.
        let ends = format!("0100007F:1E16 0100007F:{:04X} 01", deaf.local_addr().unwrap().port());
        let is_open = || std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&ends);
        eventually("the server closes it", || !is_open());
    });
}

#[test]
fn a_hundred_clients_at_once_all_get_everything() {
    isolated(|| {
        let (mut publisher, mut witness) = (publisher("--dir state"), reader(""));
        publisher.publish(1..=300);
        witness.await_event(300);
        // Held back, so that all of them are waiting when it goes on.
        publisher.pause();
        let mut crowd: Vec<_> = (0..100).map(|_| reader("--output none --socket-buffer 64KiB")).collect();
        crowd.iter_mut().for_each(Process::await_open);
        publisher.resume();
        publisher.close_input();
        assert_exact(witness.await_exit(0), 1..=300);
        for client in &mut crowd {
            client.await_exit(0);
            assert_eq!((client.counter("replayed"), &client.stats()["digest"]), (300, &witness.stats()["digest"]));
        }
    });
}
