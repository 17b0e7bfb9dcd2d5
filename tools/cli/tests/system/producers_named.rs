//! Named producers, through the Rust client: each row is archived once, whatever crashes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::time::Duration;

use tickcast_formats::{BookDepth, Format, Output, Synthetic};
use tickcast_producer::*;

use crate::producers::{accepting, books, connect, last_words, level};
use crate::rig::{Line, Process, assert_exact, count, event, isolated, messages, reader, run, seeded, tool, topic};

const CHANNELS: &str = "[[channel]]\nmulticast = ['239.255.77.1:7701']\ntopics = ['EQ/US/NYSE/']\n\
                        [[channel]]\nmulticast = ['239.255.77.2:7701']\ntopics = ['FX/']\n\
                        [[channel]]\nmulticast = ['239.255.77.3:7701']\n";

fn desk() -> Builder {
    Producer::builder("desk").address("in.sock").give_up(crate::rig::PATIENCE)
}

/// The row at each position is the event of that number.
fn send(producer: &mut Producer, positions: Range<u64>) {
    assert_eq!(producer.position(), positions.start);
    positions.for_each(|position| producer.send_json(&event(position)).unwrap());
}

/// With whatever status an earlier fault gives it.
fn terminate(publisher: &mut Process) {
    publisher.signal(libc::SIGTERM);
    assert!(matches!(publisher.await_status().code(), Some(0 | 3)));
}

fn archive() -> Vec<Line> {
    let mut replay = Process::start("replay state");
    replay.await_status();
    replay.lines().to_vec()
}

fn kinds(lines: &[Line]) -> Vec<&str> {
    lines.iter().filter_map(|line| line.field("kind")).filter(|kind| *kind != "end").collect()
}

#[track_caller]
fn assert_each_channel_has(events: impl Iterator<Item = u64> + Clone) {
    let lines = archive();
    for is_nyse in [true, false] {
        let is_wanted = |number: &u64| topic(*number).contains("NYSE") == is_nyse;
        let got: Vec<_> = messages(&lines).map(Line::event).filter(is_wanted).collect();
        assert_eq!(got, events.clone().filter(is_wanted).collect::<Vec<_>>());
    }
    messages(&lines).for_each(Line::assert_true_to_its_event);
}

#[test]
fn a_cancel_reaches_readers_of_trades_and_a_restart_keeps_the_trade_that_it_uncovers() {
    isolated(|| {
        let (mut publisher, mut producer) = (accepting("--dir state"), desk().connect().unwrap());
        let trade = |id: u32| Trade::new(id.into(), None).with_id(id.into());
        let bodies: [Body<'_>; 6] = [
            trade(1).into(),
            trade(2).into(),
            trade(3).with_id(0).into(),
            trade(4).with_flags(TradeFlags::NO_PRICE).into(),
            Cancel::new(2).into(),
            Cancel::of(trade(3).with_id(0)).into(),
        ];
        producer.send_all(&bodies.map(|body| Tick::new("A", Timestamp(1), body).unwrap())).unwrap();
        producer.close().unwrap();
        publisher.kill();
        let _publisher = accepting("--dir state");
        let trades = Process::start("subscribe --from earliest --kinds trade --count 6").await_exit(0).to_vec();
        assert_eq!(kinds(&trades)[..6], ["trade", "trade", "trade", "trade", "cancel", "cancel"]);
        let snapshot = Process::start("subscribe --from snapshot --count 1").await_exit(0).to_vec();
        assert_eq!((snapshot[0].field("kind"), snapshot[0].field("price")), (Some("trade"), Some("1")));
    });
}

#[test]
fn either_end_is_killed_again_and_again() {
    isolated(|| {
        fs::write("feed.toml", CHANNELS).unwrap();
        let start = || accepting("--dir state --feed feed.toml");
        let (mut random, mut publisher, mut producer) = (seeded(), start(), desk().connect().unwrap());
        // After a crash the quiet channel may send a run a long way back, so the source's end is kept apart.
        let (mut next, mut end) = (producer.resume().unwrap(), 0);
        for round in 0..12 {
            end += random.u64(1..1500);
            send(&mut producer, next..end);
            next = end;
            if round % 3 != 0 {
                publisher.kill();
                publisher = start();
            }
            if round % 3 != 1 {
                drop(producer);
                producer = desk().connect().unwrap();
                next = producer.resume().unwrap();
            }
        }
        send(&mut producer, next..end + 1500);
        producer.close().unwrap();
        publisher.stop(0);
        assert_each_channel_has(0..end + 1500);
        assert_eq!(count(&archive(), "source_gap"), 0);
    });
}

#[test]
fn a_producer_that_is_dropped_sends_the_rows_that_were_waiting() {
    isolated(|| {
        let (mut publisher, mut producer) = (accepting("--dir state"), desk().connect().unwrap());
        let mut subscriber = Process::start("subscribe --from earliest --count 1");
        producer.append(&Tick::new("A", Timestamp::now(), Quote::new()).unwrap()).unwrap();
        drop(producer);
        subscriber.await_exit(0);
        publisher.stop(0);
        assert_eq!(count(&archive(), "quote"), 1);
    });
}

#[test]
fn a_quiet_channel_never_sends_a_run_back_before_its_start() {
    isolated(|| {
        fs::write("feed.toml", CHANNELS).unwrap();
        let start = || accepting("--dir state --feed feed.toml");
        let (mut publisher, mut producer) = (start(), desk().connect().unwrap());
        send(&mut producer, 0..10);
        producer.flush().unwrap();
        producer = desk().connect().unwrap();
        assert_eq!(producer.resume(), Ok(10));
        publisher.kill();
        publisher = start();
        send(&mut producer, 10..20);
        producer.close().unwrap();
        publisher.kill();
        publisher = start();
        producer = desk().connect().unwrap();
        send(&mut producer, 20..30);
        producer.close().unwrap();
        publisher.stop(0);
        assert_each_channel_has(0..30);
    });
}

/// The publisher confirms the rows up to 2000, and comes back with only those up to 1000.
fn lose_power(producer: &mut Producer, mut publisher: Process) -> Process {
    send(producer, 0..1000);
    producer.flush().unwrap();
    publisher.stop(0);
    tool("cp -a state backup");
    publisher = accepting("--dir state --feed feed.toml");
    send(producer, 1000..2000);
    producer.flush().unwrap();
    publisher.kill();
    tool("find /dev/shm -name *.ring -delete");
    fs::remove_dir_all("state").and_then(|()| fs::rename("backup", "state")).unwrap();
    let publisher = accepting("--dir state --feed feed.toml");
    publisher.assert_said(&["new era"]);
    publisher
}

#[test]
fn what_a_power_cut_took_is_sent_again() {
    isolated(|| {
        fs::write("feed.toml", CHANNELS).unwrap();
        let (publisher, mut producer) = (accepting("--dir state --feed feed.toml"), desk().connect().unwrap());
        let mut publisher = lose_power(&mut producer, publisher);
        producer.close().unwrap();
        terminate(&mut publisher);
        assert_each_channel_has(0..2000);
    });
}

#[test]
fn what_is_no_longer_kept_is_a_gap_or_for_one_that_can_resume_an_error() {
    isolated(|| {
        fs::write("feed.toml", CHANNELS).unwrap();
        for resumes in [false, true] {
            let publisher = accepting("--dir state --feed feed.toml");
            let mut producer = desk().keep_bytes(0).connect().unwrap();
            resumes.then(|| producer.resume().unwrap());
            let mut publisher = lose_power(&mut producer, publisher);
            assert_eq!(producer.close(), if resumes { Err(Error::Rewound { position: 1000 }) } else { Ok(()) });
            terminate(&mut publisher);
            let lines = archive();
            let gaps = lines.iter().filter(|line| line.is("source_gap"));
            let gaps: Vec<_> = gaps.map(|gap| (gap.number("first"), gap.number("last"))).collect();
            assert_eq!(gaps, vec![(1000, 1999); if resumes { 0 } else { 3 }]);
            fs::remove_dir_all("state").unwrap();
        }
    });
}

#[test]
fn a_standby_listens_only_once_it_is_active() {
    isolated(|| {
        let mut first = accepting("--dir state");
        let mut second = Process::start("publish --accept 7800 --dir state --standby --ring-size 4MiB");
        second.await_log("standing by");
        assert!(std::net::TcpStream::connect("127.0.0.1:7800").is_err());
        let mut producer = desk().address("7800").connect().unwrap();
        send(&mut producer, 0..500);
        producer.flush().unwrap();
        first.pause();
        send(&mut producer, 500..520);
        first.kill();
        send(&mut producer, 520..1000);
        producer.close().unwrap();
        second.stop(0);
        assert_exact(run("replay state", 0).lines(), 0..1000);
    });
}

#[test]
fn a_new_session_is_owed_only_what_the_last_did_not_confirm() {
    isolated(|| {
        let (mut publisher, mut producer) = (accepting(""), desk().connect().unwrap());
        send(&mut producer, 0..10);
        producer.flush().unwrap();
        publisher.pause();
        send(&mut producer, 10..15);
        publisher.kill();
        publisher = accepting("--dir state");
        producer.close().unwrap();
        publisher.stop(0);
        assert_exact(run("replay state", 0).lines(), 10..15);
    });
}

#[test]
fn only_a_producer_that_vanishes_is_news() {
    isolated(|| {
        let (mut publisher, mut subscriber) = (accepting("--dir state"), reader(""));
        let mut vanish_after = |mut producer: Producer, position| {
            send(&mut producer, position..position + 1);
            producer.flush().unwrap();
            let stale = count(subscriber.lines(), "source_stale");
            drop(producer);
            subscriber.await_that("hears of it", |it| count(it.lines(), "source_stale") > stale);
        };
        desk().connect().unwrap().close().unwrap();
        vanish_after(desk().connect().unwrap(), 0);
        let mut producer = desk().connect().unwrap();
        assert_eq!(producer.resume(), Ok(1));
        vanish_after(producer, 1);
        publisher.stop(0);
        publisher = accepting("--dir state");
        // It does not resume, so whatever its last run had in hand is lost.
        let mut producer = desk().connect().unwrap();
        send(&mut producer, 2..3);
        producer.close().unwrap();
        publisher.stop(3);
        publisher = accepting("--dir state");
        let mut producer = desk().connect().unwrap();
        send(&mut producer, 3..4);
        producer.close().unwrap();
        publisher.stop(0);
        let (stale, live) = ("source_stale", "source_live");
        assert_eq!(kinds(&archive()), ["trade", stale, live, "quote", stale, live, "source_gap", "quote", "quote"]);
    });
}

#[test]
fn the_later_run_keeps_a_name() {
    isolated(|| {
        let mut publisher = accepting("--dir state");
        let mut old = connect(format!("TICKCAST/1 desk\n{}\nsync\n{}", event(0), &event(1)[..30]));
        let mut said = BufReader::new(&mut old).lines().map(Result::unwrap);
        let ready = said.next().unwrap();
        assert!(ready.starts_with("ready 0 0 ") && said.next().unwrap() == "logged 1", "{ready}");
        let mut new = desk().connect().unwrap();
        assert!(said.next().unwrap().starts_with("error a later producer"));
        let again = connect(format!("TICKCAST/1 desk {}\n", ready.split(' ').nth(3).unwrap()));
        assert!(last_words(again).starts_with("error a later producer"));
        assert_eq!(new.resume(), Ok(1));
        send(&mut new, 1..3);
        new.close().unwrap();
        publisher.stop(0);
        assert_eq!(kinds(&archive()), ["trade", "quote", "quote"]);
    });
}

#[test]
fn own_positions_and_gaps_outlive_a_crash() {
    isolated(|| {
        let (mut publisher, mut producer) = (accepting("--dir state"), desk().connect().unwrap());
        producer.skip_to(1001).unwrap();
        send(&mut producer, 1001..1003);
        producer.gap_to(1006).unwrap();
        producer.flush().unwrap();
        publisher.kill();
        publisher = accepting("--dir state");
        send(&mut producer, 1006..1007);
        producer.gap().unwrap();
        producer.flush().unwrap();
        publisher.kill();
        publisher = accepting("--dir state");
        assert!(matches!(producer.skip_to(1), Err(Error::Invalid(_))));
        send(&mut producer, 1007..1008);
        producer.close().unwrap();
        terminate(&mut publisher);
        let lines = archive();
        assert_eq!(kinds(&lines), ["quote", "quote", "source_gap", "quote", "source_gap", "quote"]);
        assert_eq!(
            (lines[2].field("source"), lines[2].number("first"), lines[2].number("last")),
            (Some("desk"), 1003, 1005)
        );
    });
}

#[test]
fn a_bad_row_is_an_error_of_the_client_whether_or_not_it_is_skipped() {
    isolated(|| {
        let bad = r#"{"symbol":"IBM","price":"4x2"}"#;
        let fault = |producer: &mut Producer| producer.send_json(bad).and_then(|()| producer.flush()).unwrap_err();
        let (mut publisher, mut producer) = (accepting("--dir state"), desk().connect().unwrap());
        producer.send_json(level("A", true).trim()).unwrap();
        assert!(
            matches!(fault(&mut producer), Error::Refused(why) if why.contains("position 1") && why.contains("4x2"))
        );
        assert!(matches!(producer.close(), Err(Error::Refused(_))));
        publisher.stop(0);
        assert_eq!(books(), ["A true"]);
        publisher = accepting("--dir state --skip-bad-rows");
        producer = desk().connect().unwrap();
        assert_eq!(producer.resume(), Ok(1));
        assert!(matches!(fault(&mut producer), Error::Skipped { rows: 1, .. }));
        send(&mut producer, 2..3);
        producer.close().unwrap();
        publisher.stop(3);
        assert_eq!(books(), ["A false"], "the gap spoils a book that only an earlier run has seen");
    });
}

#[test]
fn every_value_arrives_as_it_was_given_over_tls() {
    isolated(|| {
        run("keygen keys --host 127.0.0.1", 0);
        let mut publisher = accepting("--accept 7800 --dir state --tls-dir keys/server --count 3004");
        let stranger = Producer::builder("desk").address("7800").give_up(Duration::from_secs(5));
        assert!(matches!(stranger.clone().connect(), Err(Error::Trust(_))));
        let mut producer = stranger.give_up(crate::rig::PATIENCE).tls_dir("keys/client").connect().unwrap();
        let (mut expected, mut seq) = (Output::new(Format::Jsonl, Vec::new()), 0);
        let mut expect = |tick: &Tick<'_>| {
            seq += 1;
            expected.write_tick(Channel(0), Seq(seq), tick).unwrap();
        };
        let (price, time) = ("-0.000000001".parse::<Decimal>().unwrap(), Timestamp(1_783_953_000_000_000_001));
        let trade = Trade::new(price, None).with_id(u64::MAX).with_flags(TradeFlags::ODD_LOT | TradeFlags::SWEEP);
        let bodies =
            [Clear::new().with_last(false).into(), trade.into(), Body::Opaque(b"\n\0\xff"), Quote::new().into()];
        let odd = bodies.map(|body: Body<'_>| Tick::new("A/\"é\\", time, body).unwrap());
        odd.iter().for_each(&mut expect);
        producer.send_all(&odd).unwrap();
        let mut market = Synthetic::new(1).with_book(BookDepth::Orders);
        for _ in 0..3000 {
            let tick = market.next_tick(time).with_source_stamp(SourceStamp::new(Some(time), Some(7)));
            expect(&tick);
            producer.append(&tick).unwrap();
        }
        assert!(matches!(producer.send(&Tick::watermark(time)), Err(Error::Invalid(_))));
        producer.close().unwrap();
        publisher.await_exit(0);
        let (expected, lines) = (String::from_utf8(expected.finish().unwrap()).unwrap(), archive());
        let got: Vec<_> = lines.iter().filter(|line| !line.is("end")).collect();
        assert_eq!(got.len(), 3004);
        got.iter().zip(expected.lines()).for_each(|(got, want)| assert_eq!(got.content(), Line(want.into()).content()));
    });
}
