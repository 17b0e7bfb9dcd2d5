//! Order books through loss, slowness and changes of pattern. Each book that is shown as valid is the publisher's.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tickcast_gapfill::Replay;
use tickcast_subscriber::{
    Book, BookReader, BookSource, BookSubscriber, Builder, Group, Invalid, Slow, Start, Subscriber, Transport, Update,
};
use tickcast_wire::{Body, Event, Feed, Mode, Notice, Order, Seq, Side, Source};

use crate::rig::*;

const TRANSPORTS: [Transport; 3] = [Transport::Multicast, Transport::SharedMemory, Transport::Tcp];
const TOPICS: [&str; 3] = ["X/A", "X/B", "X/C"];

/// Each order's id and size, the best first.
type Queues = Vec<(u64, String)>;

fn queues(book: &Book) -> Queues {
    let side = |side| book.levels(side).flat_map(move |level| book.queue(side, level.price));
    side(Side::Bid).map(|order| (order.id, format!("{} at {}", order.size, order.price))).collect()
}

/// Publishes orders, in events of one or two, and now and then a trade.
struct Market {
    publisher: Process,
    random: fastrand::Rng,
    books: [Book; 3],
    /// By topic, its book after each event, and the sequence number of that.
    history: HashMap<&'static str, Vec<(u64, Queues)>>,
    trades: Vec<u64>,
    last: u64,
}

impl Market {
    fn new(options: &str) -> Self {
        let (books, history) = Default::default();
        Self { publisher: publisher(options), random: seeded(), books, history, trades: Vec::new(), last: 0 }
    }

    fn publish(&mut self, events: usize) {
        let mut text = String::new();
        for _ in 0..events {
            let at = self.random.usize(..TOPICS.len());
            for is_last in [false, true].into_iter().skip(self.random.usize(..2)) {
                self.last += 1;
                let resting = queues(&self.books[at]).get(self.random.usize(..12)).map(|(id, _)| *id);
                let old = resting.and_then(|id| self.books[at].order(id));
                let (id, keeps_place) = (resting.unwrap_or(self.last), old.is_some() && self.random.bool());
                let price = old.map_or(self.random.u32(10..13).into(), |old| old.price);
                let size = if old.is_some() && self.random.bool() { 0 } else { self.random.u32(1..100) };
                self.books[at]
                    .apply(&Order::new(id, Side::Bid, price, size.into()).with_keeps_place(keeps_place).into());
                let fields = format!(r#""order_id":{id},"side":"bid","keeps_place":{keeps_place},"last":{is_last}"#);
                text += &self.line("order", at, &format!(r#""price":{price},"size":{size},{fields}"#));
            }
            self.history.entry(TOPICS[at]).or_default().push((self.last, queues(&self.books[at])));
            if self.random.u8(..10) == 0 {
                self.last += 1;
                self.trades.push(self.last);
                text += &self.line("trade", at, r#""price":11,"size":1"#);
            }
        }
        self.publisher.write(text.as_bytes()).unwrap();
    }

    fn line(&self, kind: &str, at: usize, fields: &str) -> String {
        format!("{{\"kind\":\"{kind}\",\"topic\":\"{}\",\"time\":\"{}\",{fields}}}\n", TOPICS[at], time(self.last))
    }

    /// Whether a book is the publisher's as of a message, or of a later one.
    fn had(&self, book: &Book, is_exact: bool) -> bool {
        let since = self.history[book.topic()].iter().skip_while(|(seq, _)| *seq < book.seq().0);
        let shown = queues(book);
        since.take_while(|(seq, _)| !is_exact || *seq == book.seq().0).any(|(_, had)| *had == shown)
    }

    fn is_current(&self, book: Option<&Book>) -> bool {
        book.is_some_and(|book| book.is_valid() && self.history[book.topic()].last().unwrap().1 == queues(book))
    }
}

/// What a subscriber has been told.
#[derive(Default)]
struct Seen {
    trades: Vec<u64>,
    lost: Vec<(u64, u64)>,
    invalidated: usize,
    repaired: usize,
    is_stale: bool,
}

impl Seen {
    fn note(&mut self, update: Update<'_>, market: &Market) {
        match update.event {
            Some(Event::Message(it)) if matches!(it.body(), Body::Trade(_)) => self.trades.push(it.seq().0),
            Some(Event::Notice(Notice::Lost { first, last, .. })) => {
                assert!(update.books.iter().all(|book| !book.is_valid()));
                self.lost.push((first.0, last.0));
            }
            Some(Event::Notice(Notice::Stale { .. })) => self.is_stale = true,
            _ => {}
        }
        for book in update.changed {
            let is_exact = matches!(update.event, Some(Event::Message(it)) if it.seq() == book.seq());
            assert!(!book.is_valid() || market.had(book, is_exact), "the publisher never had {book:?}");
            self.invalidated += usize::from(!book.is_valid());
            self.repaired += usize::from(book.is_valid() && update.event.is_none());
        }
    }

    #[track_caller]
    fn until(&mut self, books: &mut BookSubscriber, market: &Market, holds: impl Fn(&Self, &BookSubscriber) -> bool) {
        let began = Instant::now();
        while !holds(self, books) {
            assert!(began.elapsed() < PATIENCE, "{:?}, {:?}", Vec::from_iter(books.books().iter()), books.stats());
            books.next_timeout(Duration::from_millis(20)).unwrap().into_iter().for_each(|it| self.note(it, market));
        }
    }

    #[track_caller]
    fn until_current(&mut self, books: &mut BookSubscriber, market: &Market, topics: &[&str]) {
        self.until(books, market, |_, it| topics.iter().all(|topic| market.is_current(it.books().get(topic))));
    }

    /// Each trade came once and in order, or was named as lost.
    #[track_caller]
    fn assert_has_the_trades(&self, market: &Market) {
        let is_lost = |seq: &u64| self.lost.iter().any(|(first, last)| (first..=last).contains(&seq));
        assert_eq!(self.trades, Vec::from_iter(market.trades.iter().copied().filter(|seq| !is_lost(seq))));
    }
}

fn builder(transport: Transport) -> Builder {
    Subscriber::builder(Feed::default()).transport(transport).until_end(true)
}

#[test]
fn books_that_a_drop_broke_are_repaired_over_every_transport_even_at_the_end() {
    isolated(|| {
        for transport in TRANSPORTS {
            let (mut market, mut seen) = (Market::new(""), Seen::default());
            let mut books = builder(transport).start(Start::Earliest).hand_off_books(Slow::Drop, 64).unwrap();
            market.publish(20);
            seen.until_current(&mut books, &market, &TOPICS);
            market.publish(2000);
            market.publisher.close_input();
            eventually("it has had the whole stream", || books.stats().dropped > market.last - 200);
            seen.until(&mut books, &market, |_, books| books.is_finished());
            assert!(TOPICS.iter().all(|topic| market.is_current(books.books().get(topic))), "{transport:?}");
            assert!(seen.invalidated >= 3 && seen.repaired >= 3 && books.stats().book_requests <= 3);
            seen.assert_has_the_trades(&market);
        }
    });
}

#[test]
fn books_are_invalid_while_gapfill_is_away_and_then_as_in_a_replay() {
    isolated(|| {
        let (mut market, mut server, mut seen) = (Market::new("--dir state --no-gapfill"), gapfill(), Seen::default());
        let is_deaf = Arc::new(AtomicBool::new(false));
        let lose = is_deaf.clone();
        let lossy = builder(Transport::Multicast).lose_datagrams(move || lose.load(Relaxed));
        let mut books =
            lossy.start(Start::Earliest).give_up(Duration::from_secs(2)).until_end(false).open_books().unwrap();
        market.publish(100);
        seen.until_current(&mut books, &market, &TOPICS);
        server.kill();
        is_deaf.store(true, Relaxed);
        // A busy machine may have made the feed stale before.
        seen.is_stale = false;
        market.publish(300);
        seen.until(&mut books, &market, |seen, _| seen.is_stale);
        is_deaf.store(false, Relaxed);
        market.publish(100);
        seen.until(&mut books, &market, |seen, _| seen.trades.last() == market.trades.last());
        assert!(!seen.lost.is_empty() && books.books().iter().all(|it| it.why_invalid() == Some(Invalid::Loss)));
        let _server = gapfill();
        seen.until_current(&mut books, &market, &TOPICS);
        market.publish(100);
        seen.until_current(&mut books, &market, &TOPICS);
        seen.until(&mut books, &market, |seen, _| seen.trades.last() == market.trades.last());
        assert_eq!((seen.invalidated > 0, seen.repaired), (true, 3));
        seen.assert_has_the_trades(&market);

        for (from, is_valid) in [(1, true), (2, false)] {
            let mut replay = BookReader::new(Replay::of_directory("state").from(Seq(from)).open().unwrap());
            while let Some(update) = replay.next_update().unwrap() {
                Seen::default().note(update, &market);
            }
            assert!(TOPICS.iter().all(|topic| market.is_current(replay.books().get(topic)) == is_valid));
        }
    });
}

#[test]
fn a_pattern_that_is_added_or_added_again_gets_its_whole_book() {
    isolated(|| {
        for (transport, has_queue) in TRANSPORTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (mut market, mut seen, added) = (Market::new(""), Seen::default(), "X/B".parse().unwrap());
            market.publish(100);
            let builder = builder(transport).pattern("X/A".parse().unwrap());
            let mut books =
                if has_queue { builder.hand_off_books(Slow::CatchUp, 64) } else { builder.open_books() }.unwrap();
            for _ in 0..2 {
                market.publish(100);
                seen.until_current(&mut books, &market, &["X/A"]);
                market.publish(100);
                assert!(books.add_pattern(Clone::clone(&added)).unwrap());
                market.publish(100);
                seen.until_current(&mut books, &market, &["X/A", "X/B"]);
                assert!(books.remove_pattern(&added).unwrap());
                let is_gone = |book: &Book| book.why_invalid() == Some(Invalid::Filtered) && book.is_empty();
                seen.until(&mut books, &market, |_, books| books.books().get("X/B").is_some_and(is_gone));
            }
            assert!(books.books().stats().invalidated == 2 && books.books().get("X/C").is_none());
        }
    });
}

#[test]
fn a_member_that_resumes_has_whole_books_unless_its_group_splits_topics() {
    isolated(|| {
        let mut market = Market::new("--dir state");
        for mode in [Mode::Exclusive, Mode::KeyShared, Mode::Shared] {
            for _ in 0..2 {
                let (group, mut seen) = (Group::new(mode.name().parse().unwrap(), mode), Seen::default());
                market.publish(100);
                let mut books = builder(Transport::Tcp).start(Start::Earliest).group(group).open_books().unwrap();
                seen.until(&mut books, &market, |seen, _| seen.trades.last() == market.trades.last());
                if mode == Mode::Shared {
                    let doubts: Vec<_> = books.books().iter().map(Book::why_invalid).collect();
                    assert_eq!((doubts, books.stats().book_requests), (vec![Some(Invalid::Filtered); 3], 0));
                } else {
                    seen.until_current(&mut books, &market, &TOPICS);
                }
                books.commit_and_wait(PATIENCE).unwrap();
            }
        }
    });
}

#[test]
fn a_reader_of_a_plain_subscriber_trusts_only_a_whole_start() {
    isolated(|| {
        let mut market = Market::new("");
        market.publish(100);
        market.publisher.close_input();
        reader("").await_exit(0);
        for (start, is_valid) in [(Start::Snapshot, true), (Start::Earliest, true), (Start::Seq(Seq(2)), false)] {
            let builder = || builder(Transport::Tcp).start(start.clone());
            assert_eq!(current_at_end(builder().open().unwrap(), &market), [is_valid; 3]);
            assert_eq!(current_at_end(builder().hand_off(Slow::CatchUp, 64).unwrap(), &market), [is_valid; 3]);
        }
    });
}

fn current_at_end(source: impl Source, market: &Market) -> [bool; 3] {
    let mut reader = BookReader::new(source);
    while let Some(update) = reader.next_update().unwrap() {
        Seen::default().note(update, market);
    }
    TOPICS.map(|topic| market.is_current(reader.books().get(topic)))
}

#[test]
fn a_script_that_follows_last_under_conflation_sees_only_the_publishers_books() {
    isolated(|| {
        let mut slow = Process::start_blocked("subscribe --until-end --slow conflate --queue 64");
        slow.await_open();
        let (mut market, mut witness) = (Market::new(""), reader(""));
        market.publish(10);
        slow.await_output();
        market.publish(10_000);
        market.publisher.close_input();
        witness.await_exit(0);
        slow.unblock();
        let (mut books, mut seen) = (HashMap::<String, Book>::new(), Seen::default());
        for line in slow.await_exit(0) {
            seen.trades.extend(line.is("trade").then(|| line.number("seq")));
            let Some(topic) = line.field("topic").filter(|_| line.is("order")) else { continue };
            let [price, size] = ["price", "size"].map(|name| line.field(name).unwrap().parse().unwrap());
            let order = Order::new(line.number("order_id"), Side::Bid, price, size);
            let book = books.entry(topic.into()).or_insert_with(|| Book::with_topic(topic));
            book.apply(&order.with_keeps_place(line.field("keeps_place") == Some("true")).into());
            if line.field("last") == Some("true") {
                assert!(market.history[topic].contains(&(line.number("seq"), queues(book))), "at {line:?}");
            }
        }
        assert!(TOPICS.iter().all(|&topic| market.is_current(books.get(topic))));
        seen.assert_has_the_trades(&market);
        // Orders that came and went are left out whole, so what is left does not grow with the stream.
        assert!(count(slow.lines(), "order") < 2000 && slow.counter("conflated") > 12_000, "{}", slow.stats());
    });
}

#[test]
fn a_snapshot_beside_the_stream_does_not_undo_a_sources_gap() {
    isolated(|| {
        let mut market = Market::new("--dir state");
        market.publish(100);
        let clear = market.line("clear", 0, r#""last":true"#);
        market.publisher.write(format!("{{\"kind\":\"source_gap\"}}\n{clear}").as_bytes()).unwrap();
        market.publisher.close_input();
        reader("").await_exit(3);
        let group = Group::new("new".parse().unwrap(), Mode::Exclusive);
        let plain = || builder(Transport::Tcp);
        for builder in [plain().start(Start::Seq(Seq(market.last + 2))), plain().group(group)] {
            let mut books = builder.open_books().unwrap();
            while books.next_update().unwrap().is_some() {}
            let doubts = TOPICS.map(|topic| books.books().get(topic).unwrap().why_invalid());
            assert_eq!(doubts, [None, Some(Invalid::SourceGap), Some(Invalid::SourceGap)]);
            assert!(books.stats().book_requests > 0);
        }
        run(&format!("book --from {} --until-end", market.last + 2), 3);
    });
}

#[test]
fn a_groups_snapshot_that_lacks_orders_which_have_gone_is_never_a_valid_book() {
    isolated(|| {
        let (mut market, mut witness) = (Market::new("--dir state"), reader(""));
        let member = || {
            let group = Group::new("late".parse().unwrap(), Mode::Exclusive);
            builder(Transport::Tcp).start(Start::Snapshot).group(group)
        };
        let mut publish = |market: &mut Market, events| {
            market.publish(events);
            witness.await_that("it has all", |it| {
                (count(it.lines(), "order") + count(it.lines(), "trade")) as u64 == market.last
            });
        };
        publish(&mut market, 300);
        let (began, mut first) = (market.last, member().open().unwrap());
        while !matches!(first.next_event().unwrap(), Some(Event::Message(_))) {}
        first.commit_and_wait(PATIENCE).unwrap();
        drop(first);
        publish(&mut market, 30);
        let (mut books, mut seen, mut from_before) = (member().open_books().unwrap(), Seen::default(), 0);
        while !TOPICS.iter().all(|topic| market.is_current(books.books().get(topic))) {
            let update = books.next_timeout(PATIENCE).unwrap().expect("the books become valid");
            from_before += usize::from(matches!(update.event, Some(Event::Message(it)) if it.seq().0 <= began));
            seen.note(update, &market);
        }
        assert!(from_before > 0, "it went on with the group's snapshot");
    });
}
