//! Gap-fill's filtering, by the bytes that reach a subscriber or a replay through a relay.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use tickcast_subscriber::{Start, Subscriber, Transport};
use tickcast_wire::internal::control::{Inbox, MAX_PATTERNS};
use tickcast_wire::{Event, Feed, Pattern};

use crate::rig::*;

const RELAY: &str = "127.0.0.1:7800";
const SYMBOLS: u64 = 1000;
const QUOTE_BYTES: u64 = 64;

fn symbol(number: u64) -> String {
    format!("EQ/US/X/S{:03}", number % SYMBOLS)
}

/// Quotes that go round the symbols.
fn quotes(numbers: RangeInclusive<u64>) -> String {
    let quote =
        |it| format!(r#"{{"kind":"quote","topic":"{}","time":"{}","bid":1,"bid_size":{it}}}"#, symbol(it), time(it));
    numbers.map(|number| quote(number) + "\n").collect()
}

fn of_symbol_7(lines: &[Line], last: u64) {
    assert!(messages(lines).map(Line::event).eq((7..=last).step_by(SYMBOLS as usize)), "{lines:?}");
    assert_eq!((count(lines, "lost"), count(lines, "break")), (0, 0));
}

/// Copies frames from one connection to another, each after `pass` has had it.
fn pass_frames(from: &TcpStream, to: &TcpStream, pass: impl Fn(&mut [u8]) + Send + 'static) {
    let (mut from, mut to, mut inbox) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Inbox::new(0));
    thread::spawn(move || {
        while let Ok(count @ 1..) = from.read(inbox.room()) {
            inbox.filled(count);
            while let Some(frame) = inbox.next_frame().unwrap() {
                let mut bytes = frame.as_bytes().to_vec();
                pass(&mut bytes);
                let _ = to.write_all(&bytes);
            }
        }
        to.shutdown(std::net::Shutdown::Both)
    });
}

/// Starts the relay, which counts what the server sends but for replies and marks, whose number depends on time.
fn count_bytes(edit_request: fn(&mut [u8])) -> Arc<AtomicU64> {
    let total = Arc::new(AtomicU64::new(0));
    let counter = total.clone();
    relay(RELAY, GAPFILL, move |client, server| {
        let counter = counter.clone();
        pass_frames(&client, &server, edit_request);
        pass_frames(&server, &client, move |frame| {
            let has_messages = frame[10] > 0;
            counter.fetch_add(if has_messages { frame.len() as u64 } else { 0 }, SeqCst);
        });
    });
    total
}

#[test]
fn one_symbol_of_a_thousand_costs_less_than_twice_its_bytes_live_and_from_the_past() {
    isolated(|| {
        let (mut publisher, sent) = (publisher("--dir state --ring-size 1MiB"), count_bytes(|_| {}));
        let subscribe = format!("subscribe {} --transport tcp --gapfill {RELAY} --until-end", symbol(7));
        let mut live = Process::start(&format!("{subscribe} --from 1"));
        publisher.write(quotes(1..=7).as_bytes()).unwrap();
        live.await_event(7);
        publisher.write(quotes(8..=40_000).as_bytes()).unwrap();
        publisher.close_input();
        of_symbol_7(live.await_exit(0), 40_000);
        assert_eq!((live.counter("skipped"), live.counter("unfiltered")), (39_960, 0));
        assert!(sent.swap(0, SeqCst) <= 2 * 40 * QUOTE_BYTES);

        for command in [
            format!("{subscribe} --from earliest --order topic"),
            format!("{subscribe} --from {} --slow conflate", time(2)),
            format!("{subscribe} --from earliest --group desk --mode key-shared"),
            format!("replay {RELAY} {}", symbol(7)),
        ] {
            of_symbol_7(run(&command, 0).lines(), 40_000);
            let bytes = sent.swap(0, SeqCst);
            assert!(bytes <= 2 * 40 * QUOTE_BYTES, "{bytes} bytes for {command}");
        }
        let again = run(&format!("{subscribe} --from earliest --group desk --mode key-shared"), 0).lines().to_vec();
        assert_eq!(
            (messages(&again).count(), sent.load(SeqCst)),
            (0, 0),
            "the group has committed past the last match"
        );

        let mut snapshot = run(&format!("{subscribe} EQ/US/*/S999 --from snapshot"), 0);
        assert!(messages(snapshot.lines()).map(Line::event).eq([39_007, 39_999]));
        assert!(sent.swap(0, SeqCst) <= 2 * 2 * QUOTE_BYTES);

        let verified = |place: &str| run(&format!("verify {place} {} --json", symbol(7)), 0).lines()[0].clone();
        assert_eq!(verified(RELAY).field("digest"), verified("state").field("digest"));
    });
}

#[test]
fn a_file_goes_at_the_pace_of_a_subscriber_that_wants_little_of_it() {
    isolated(|| {
        fs::write("quotes.jsonl", quotes(1..=40_000)).unwrap();
        let mut subscriber = reader(&format!("{} --transport tcp", symbol(7)));
        subscriber.await_open();
        let publisher = run("publish quotes.jsonl --ring-size 64KiB --no-multicast", 0);
        of_symbol_7(subscriber.await_exit(0), 40_000);
        assert!(!publisher.log().contains("stalled"), "{}", publisher.log());
    });
}

#[test]
fn a_server_that_does_not_know_of_patterns_sends_everything_and_the_stream_is_the_same() {
    isolated(|| {
        let mut publisher = publisher("");
        let sent = count_bytes(|request| {
            if request[32] == 14 {
                request[32] = 99;
                let header = *tickcast_wire::internal::FrameHeader::peek(request).unwrap();
                header.seal(request, 0, header.send_time());
            }
        });
        publisher.write(quotes(1..=5000).as_bytes()).unwrap();
        publisher.close_input();
        for command in
            [format!("subscribe --transport tcp --from 1 --until-end --gapfill {RELAY}"), format!("replay {RELAY}")]
        {
            let mut client = run(&format!("{command} {}", symbol(7)), 0);
            of_symbol_7(client.lines(), 5000);
            client.assert_said(&["does not filter"]);
            assert!(sent.swap(0, SeqCst) > 5000 * QUOTE_BYTES);
        }
    });
}

#[test]
fn ten_thousand_patterns_are_filtered_by_and_more_than_the_limit_are_not() {
    isolated(|| {
        let mut publisher = publisher("");
        publisher.write(quotes(1..=5000).as_bytes()).unwrap();
        publisher.close_input();
        for (count, skipped) in [(10_000, 4995), (MAX_PATTERNS + 1, 0)] {
            let others = (1..count).map(|number| format!("EQ/US/Y/{number}"));
            let patterns = others.chain([symbol(7)]).map(|text| Pattern::new(&text).unwrap());
            let builder = Subscriber::builder(Feed::default()).transport(Transport::Tcp).patterns(patterns);
            let (mut subscriber, mut taken) =
                (builder.start(Start::Earliest).until_end(true).open().unwrap(), Vec::new());
            eventually("the stream ends", || {
                while let Some(event) = subscriber.next_timeout(Duration::from_millis(50)).unwrap() {
                    taken.extend(if let Event::Message(message) = event { Some(message.seq().0) } else { None });
                }
                subscriber.is_finished()
            });
            assert_eq!(taken, [7, 1007, 2007, 3007, 4007]);
            assert_eq!((subscriber.stats().skipped, subscriber.stats().unfiltered > 0), (skipped, skipped == 0));
        }
    });
}
