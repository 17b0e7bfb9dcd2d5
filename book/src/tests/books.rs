use std::collections::BTreeMap;

use tickcast_wire::internal::{Frame, FrameBuilder};
use tickcast_wire::{
    Body, Channel, Clear, Decimal, Event, Message, Notice, Quote, Seq, Session, Side, Tick, Timestamp, Via,
};

use super::naive::Naive;
use super::{Mix, for_seeds, order};
use crate::limits::Limits;
use crate::{Book, Books, Invalid};

const ZERO: Channel = Channel(0);
const NOTHING: [&str; 0] = [];

fn with_message<R>(at: (Channel, u64, Via), topic: &str, body: Body<'_>, then: impl FnOnce(Message<'_>) -> R) -> R {
    let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), at.0, Seq(at.1)), [0; 256]);
    assert!(builder.push(&mut buffer, &Tick::new(topic, Timestamp(1_000 + at.1), body).unwrap(), 0));
    let length = builder.seal(&mut buffer, Timestamp(1));
    then(Frame::parse(&buffer[..length]).unwrap().messages(at.2).next().unwrap())
}

/// A book as its topic, its number of orders, and why it is invalid.
fn brief(book: &Book) -> String {
    let why = book.why_invalid().map_or(String::new(), |why| format!(" {}", why.name()));
    format!("{} {}{why}", book.topic(), book.order_count())
}

/// Numbers the messages, and answers each event with the books that it changed.
struct Stream {
    books: Books,
    channel: Channel,
    seq: u64,
    via: Via,
}

impl Stream {
    fn joined_late() -> Self {
        Self { books: Books::new(), channel: ZERO, seq: 0, via: Via::Live }
    }

    fn whole(via: Via, limits: Limits) -> Self {
        let mut stream = Self { books: Books::with_limits(limits), via, ..Self::joined_late() };
        stream.books.begin(ZERO, true);
        stream
    }

    fn from_start() -> Self {
        Self::whole(Via::Live, Limits::STATED)
    }

    fn send(&mut self, topic: &str, body: impl Into<Body<'static>>) -> Vec<String> {
        self.seq += 1;
        with_message((self.channel, self.seq, self.via), topic, body.into(), |message| {
            self.books.apply(&Event::Message(message)).map(brief).collect()
        })
    }

    fn add(&mut self, topic: &str, is_last: bool) -> Vec<String> {
        self.send(topic, order(self.seq, Side::Bid, 10, 1).with_last(is_last))
    }

    fn notice(&mut self, notice: Notice) -> Vec<String> {
        self.books.apply(&Event::Notice(notice)).map(brief).collect()
    }

    fn lose(&mut self) -> Vec<String> {
        self.seq += 1;
        self.notice(Notice::Lost { channel: self.channel, first: Seq(self.seq), last: Seq(self.seq) })
    }

    fn catch_up(&mut self) -> Vec<String> {
        self.via = Via::Live;
        self.notice(Notice::CaughtUp { channel: self.channel })
    }

    fn all(&self) -> Vec<String> {
        self.books.iter().map(brief).collect()
    }
}

#[test]
fn a_book_is_seen_only_at_the_end_of_its_own_event() {
    let mut stream = Stream::from_start();
    assert_eq!(stream.add("A", false), NOTHING);
    assert_eq!(stream.add("B", true), ["B 1"]);
    assert_eq!(stream.send("A", Quote::new()), NOTHING);
    assert!(stream.books.get("A").is_none() && stream.books.stats().held == 1);
    assert_eq!(stream.add("A", true), ["A 2"]);
    assert_eq!(stream.books.get("A").map(|book| (book.seq(), book.time())), Some((Seq(4), Timestamp(1_004))));
}

#[test]
fn a_stream_that_ends_in_mid_event_leaves_the_book_before_it_and_a_later_run_can_finish_it() {
    let mut stream = Stream::from_start();
    stream.add("A", true);
    stream.send("A", Clear::new().with_last(false));
    let quiet =
        [Notice::End { channel: ZERO, next: Seq(3) }, Notice::Stale { channel: ZERO }, Notice::Live { channel: ZERO }];
    for notice in quiet.into_iter().chain([Notice::CaughtUp { channel: ZERO }]) {
        assert_eq!(stream.notice(notice), NOTHING);
    }
    assert_eq!((stream.all(), stream.books.get("A").unwrap().seq()), (vec!["A 1".into()], Seq(1)));
    stream.add("A", false);
    assert_eq!(stream.add("A", true), ["A 2"]);
}

#[test]
fn a_late_joiner_has_a_valid_book_only_after_a_whole_clear() {
    let mut stream = Stream::joined_late();
    assert_eq!(stream.add("A", true), ["A 1 joined_late"]);
    assert_eq!(stream.catch_up(), NOTHING);
    assert_eq!(stream.send("A", Clear::new().with_partial(true)), ["A 0 partial"]);
    assert_eq!(stream.send("A", Clear::new()), ["A 0"]);
    assert_eq!(stream.add("B", true), ["B 1 joined_late"]);
}

#[test]
fn a_loss_or_a_break_makes_its_own_channel_invalid_once_and_later_books_too() {
    let lost = Notice::Lost { channel: ZERO, first: Seq(3), last: Seq(3) };
    for loss in [lost, Notice::Break { channel: ZERO, after: Seq(2), next: Seq(3) }] {
        let mut stream = Stream::from_start();
        stream.add("A", true);
        stream.channel = Channel(5);
        stream.books.begin(Channel(5), true);
        stream.add("OTHER", true);
        assert_eq!(stream.notice(loss), ["A 1 loss"]);
        assert_eq!(stream.notice(loss), NOTHING);
        assert_eq!(stream.add("OTHER", true), ["OTHER 2"]);
        stream.channel = ZERO;
        assert_eq!(stream.add("B", true), ["B 1 loss"]);
        assert_eq!(stream.send("A", Clear::new()), ["A 0"]);
        assert_eq!(stream.lose(), ["A 0 loss"]);
        assert_eq!(stream.books.stats().invalidated, 2);
    }
}

#[test]
fn a_clear_that_was_held_across_a_loss_does_not_make_the_book_valid() {
    let mut stream = Stream::from_start();
    stream.send("A", Clear::new().with_last(false));
    stream.lose();
    assert_eq!(stream.add("A", true), ["A 1 loss"]);
}

#[test]
fn in_topic_order_a_clear_from_before_a_reported_loss_does_not_make_the_book_valid() {
    let mut stream = Stream::from_start();
    stream.notice(Notice::Lost { channel: ZERO, first: Seq(2), last: Seq(2) });
    assert_eq!(stream.send("A", Clear::new()), ["A 0 loss"]);
    stream.seq = 2;
    assert_eq!(stream.send("A", Clear::new()), ["A 0"]);
}

#[test]
fn after_a_rollback_a_clear_counts_although_its_number_was_once_lost() {
    let mut stream = Stream::from_start();
    stream.notice(Notice::Lost { channel: ZERO, first: Seq(1), last: Seq(9) });
    stream.notice(Notice::Break { channel: ZERO, after: Seq(9), next: Seq(1) });
    assert_eq!(stream.send("A", Clear::new()), ["A 0"]);
}

#[test]
fn a_snapshot_is_seen_whole_at_its_end_and_empties_the_books_that_it_lacks() {
    let mut stream = Stream::from_start();
    stream.add("A", true);
    stream.add("GONE", true);
    stream.add("A", false);
    assert_eq!(
        stream.books.begin(ZERO, true).map(brief).collect::<Vec<_>>(),
        ["A 0 joined_late", "GONE 0 joined_late"]
    );
    stream.via = Via::Snapshot;
    for (topic, is_last) in [("A", true), ("NEW", true), ("A", false)] {
        assert_eq!(stream.add(topic, is_last), NOTHING);
    }
    assert_eq!(stream.all(), ["A 0 joined_late", "GONE 0 joined_late"]);
    assert_eq!(stream.catch_up(), ["A 2", "GONE 0", "NEW 1"]);
    assert_eq!((stream.books.stats().held, stream.lose().len()), (0, 3));
}

#[test]
fn the_stream_after_a_snapshot_ends_it_even_with_no_notice() {
    let mut stream = Stream::whole(Via::Snapshot, Limits::STATED);
    stream.add("A", true);
    stream.add("B", true);
    stream.via = Via::Replay;
    assert_eq!(stream.add("A", true), ["A 2", "B 1"]);
}

#[test]
fn a_hole_in_a_snapshot_spares_only_the_books_that_are_cleared_after_it() {
    let mut stream = Stream::whole(Via::Snapshot, Limits::STATED);
    stream.send("BEFORE", Clear::new());
    assert_eq!(stream.lose(), NOTHING);
    stream.send("AFTER", Clear::new());
    for topic in ["BEFORE", "AFTER", "NEVER"] {
        stream.add(topic, true);
    }
    assert_eq!(stream.catch_up(), ["BEFORE 1 loss", "AFTER 1", "NEVER 1 loss"]);
}

#[test]
fn a_snapshot_that_was_not_promised_whole_gives_no_valid_book_even_with_a_clear() {
    let mut unannounced = Stream::from_start();
    unannounced.add("A", true);
    for mut stream in [Stream::joined_late(), unannounced] {
        stream.via = Via::Snapshot;
        stream.send("A", Clear::new());
        stream.add("A", true);
        stream.add("B", true);
        assert_eq!(stream.catch_up(), ["A 1 joined_late", "B 1 joined_late"]);
    }
}

#[test]
fn another_session_empties_every_book_and_nothing_is_assumed_of_its_start() {
    let mut stream = Stream::from_start();
    stream.add("A", true);
    stream.add("B", false);
    assert_eq!(stream.notice(Notice::Session { previous: Session(1), current: Session(2) }), ["A 0 joined_late"]);
    assert_eq!(stream.add("B", true), ["B 1 joined_late"]);
    stream.books.begin(ZERO, true);
    assert_eq!(stream.add("B", true), ["A 0", "B 1"]);
}

#[test]
fn a_stream_that_leaves_depth_out_has_no_valid_book_even_after_a_clear_or_a_snapshot() {
    let mut stream = Stream::from_start();
    stream.books.distrust();
    assert_eq!(stream.send("A", Clear::new()), ["A 0 filtered"]);
    stream.books.begin(ZERO, true);
    stream.catch_up();
    assert_eq!(stream.all(), ["A 0 filtered"]);
}

#[test]
fn a_topic_that_changes_channel_is_invalid_and_then_follows_its_new_one() {
    let mut stream = Stream::from_start();
    stream.add("A", true);
    stream.channel = Channel(1);
    stream.books.begin(Channel(1), true);
    assert_eq!(stream.add("A", true), ["A 2 loss"]);
    assert_eq!(stream.send("A", Clear::new()), ["A 0"]);
    assert_eq!(stream.books.invalidate(ZERO, Invalid::Loss).len(), 0);
    assert_eq!(stream.lose(), ["A 0 loss"]);
}

#[test]
fn oddities_are_counted_and_touch_no_other_book() {
    let mut stream = Stream::from_start();
    stream.send("OTHER", order(1, Side::Bid, 10, 1));
    stream.send("A", order(1, Side::Bid, 10, 0));
    stream.send("A", order(1, Side::Ask, 11, 1));
    stream.send("A", order(1, Side::Bid, 12, 1));
    // Crossed only inside an event, then at the ends of two in a row.
    stream.send("A", order(2, Side::Ask, 11, 1).with_last(false));
    for (id, size) in [(2, 0), (3, 1), (4, 1), (5, -1)] {
        stream.send("A", order(id, Side::Ask, 11, size));
    }
    let stats = stream.books.stats();
    assert_eq!(
        (stats.messages, stats.unknown_orders, stats.duplicate_ids, stats.crossed, stats.malformed),
        (9, 1, 1, 1, 1)
    );
    assert_eq!(stream.all(), ["OTHER 1", "A 3 malformed"]);
}

#[test]
fn past_a_limit_only_the_book_that_is_too_large_is_invalid() {
    let cases = [
        (Limits { orders: 2, ..Limits::STATED }, true, "A 2 too_large"),
        (Limits { held: 2, ..Limits::STATED }, false, "A 3 too_large"),
        (Limits { total: 3, ..Limits::STATED }, true, "A 2 too_large"),
    ];
    for (limits, is_last, left) in cases {
        let mut stream = Stream::whole(Via::Live, limits);
        stream.add("OTHER", true);
        (0..2).for_each(|_| drop(stream.add("A", is_last)));
        assert_eq!(stream.add("A", is_last), [left]);
        assert_eq!((stream.books.stats().over_limit, stream.books.stats().held), (1, 0));
        assert_eq!(stream.send("A", Clear::new()), ["A 0"]);
        assert_eq!(stream.add("OTHER", true), ["OTHER 2"]);
    }
    let mut stream = Stream::whole(Via::Live, Limits { books: 1, ..Limits::STATED });
    assert_eq!([stream.add("A", true), stream.add("B", true)].concat(), ["A 1"]);
    assert_eq!((stream.books.get("B").map(brief), stream.books.stats().over_limit), (None, 1));
}

/// One topic at its publisher, and what a reader can know of it.
#[derive(Default)]
struct Truth {
    now: Naive,
    at_last_event: Naive,
    in_event: bool,
    /// The messages that a snapshot has.
    standing: Vec<(u64, Body<'static>)>,
    is_partial: bool,
    /// The reader has seen everything since a clear, a snapshot or the start.
    is_followed: bool,
    should_be_valid: bool,
}

impl Truth {
    fn publish(&mut self, seq: u64, body: Body<'static>, is_last: bool) {
        let size = match body {
            Body::Order(new) => {
                let old = self.now.order(new.id());
                let stays = old.is_some_and(|old| (Some(old.side), Some(old.price)) == (new.side(), new.price()));
                if !(stays && new.keeps_place()) || new.size() == Some(Decimal::ZERO) {
                    self.standing.retain(|(_, old)| !matches!(old, Body::Order(old) if old.id() == new.id()));
                }
                new.size()
            }
            Body::Level(new) => {
                let key = (new.side(), new.price());
                self.standing.retain(|(_, old)| !matches!(old, Body::Level(old) if (old.side(), old.price()) == key));
                new.size()
            }
            _ => {
                self.standing.clear();
                self.is_partial = matches!(body, Body::Clear(clear) if clear.partial());
                self.is_followed = true;
                None
            }
        };
        self.standing.extend((size != Some(Decimal::ZERO)).then_some((seq, body)));
        self.now.apply(&body);
        self.in_event = !is_last;
        if is_last {
            self.at_last_event = self.now.clone();
            self.should_be_valid = self.is_followed && !self.is_partial;
        }
    }
}

#[test]
fn through_losses_and_snapshots_a_book_is_valid_exactly_when_it_can_be_and_then_is_the_publishers() {
    const TOPICS: [&str; 4] = ["A", "B", "C", "D"];
    let (mut valid, mut invalid, mut snapshots) = (0, 0, 0);
    for_seeds(60, |rng| {
        let (mix, mut books, from_start) = (Mix { ids: 12, ..Mix::new(rng) }, Books::new(), rng.bool());
        let mut truths = TOPICS.map(|_| Truth { is_followed: from_start, ..Truth::default() });
        // What a reader knows who looks only at the books that it is given.
        let mut told = BTreeMap::new();
        let mut tell =
            |changed: crate::Changed<'_>| told.extend(changed.map(|book| (book.topic().to_owned(), book.clone())));
        for channel in Channel::all(2) {
            tell(books.begin(channel, from_start));
        }
        for seq in 1..400 {
            let (at, is_last) = (rng.usize(..4), rng.u8(..4) > 0);
            let channel = Channel(at as u8 % 2);
            let clear = Clear::new().with_partial(rng.u8(..4) == 0).with_last(is_last);
            let body = if rng.u8(..30) == 0 { clear.into() } else { mix.draw(rng, is_last) };
            truths[at].publish(seq, body, is_last);
            let mut on_channel: Vec<_> = truths.iter_mut().zip(TOPICS).skip(channel.index()).step_by(2).collect();
            if rng.u8(..40) == 0 {
                tell(books.apply(&Event::Notice(Notice::Lost { channel, first: Seq(seq), last: Seq(seq) })));
                on_channel
                    .iter_mut()
                    .for_each(|(truth, _)| (truth.is_followed, truth.should_be_valid) = (false, false));
            } else {
                with_message((channel, seq, Via::Live), TOPICS[at], body, |it| tell(books.apply(&Event::Message(it))));
            }
            if rng.u8(..20) == 0 && on_channel.iter().all(|(truth, _)| !truth.in_event) {
                snapshots += 1;
                tell(books.begin(channel, true));
                let mut snapshot = BTreeMap::new();
                for (truth, topic) in on_channel {
                    snapshot.extend(truth.standing.iter().map(|&(seq, body)| (seq, (topic, body))));
                    truth.is_followed = true;
                    truth.should_be_valid = !truth.is_partial;
                }
                for (seq, (topic, body)) in snapshot {
                    with_message((channel, seq, Via::Snapshot), topic, body, |it| {
                        tell(books.apply(&Event::Message(it)))
                    });
                }
                tell(books.apply(&Event::Notice(Notice::CaughtUp { channel })));
            }
            for (truth, topic) in truths.iter().zip(TOPICS) {
                let Some(book) = books.get(topic) else {
                    assert!(!truth.should_be_valid || truth.at_last_event.top() == [None; 2]);
                    continue;
                };
                assert_eq!(book.is_valid(), truth.should_be_valid, "{topic} at {seq}");
                *(if book.is_valid() { &mut valid } else { &mut invalid }) += 1;
                if book.is_valid() {
                    truth.at_last_event.assert_same(book);
                }
            }
        }
        assert_eq!(told.len(), books.iter().count());
        for (truth, book) in truths.iter().zip(TOPICS).filter_map(|(truth, topic)| Some((truth, told.get(topic)?))) {
            assert_eq!(book.is_valid(), truth.should_be_valid);
            if book.is_valid() {
                truth.at_last_event.assert_same(book);
            }
        }
    });
    assert!(valid > 0 && invalid > 0 && snapshots > 0);
}
