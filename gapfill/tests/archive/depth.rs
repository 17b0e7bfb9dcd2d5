//! Random depth, and the plainest statement of what it means: a book as a list, and a snapshot as its definition.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tickcast_gapfill::{Piece, ReplayBuilder, Snapshot};
use tickcast_wire::internal::{Frame, FrameHeader};
use tickcast_wire::{
    Body, Clear, Decimal, Event, Level, Message, Notice, Order, OwnedMessage, Quote, Seq, Side, Source, SourceStamp,
    Tick, Timestamp, Via,
};

use crate::rig::{Publisher, ZERO, until};

pub(crate) const TOPICS: [&str; 4] = ["EQ/X/A", "EQ/X/AB", "EQ/Y/A", "EQ/Y/B"];

pub(crate) fn seeded() -> fastrand::Rng {
    let seed = std::env::var("TICKCAST_SEED").map_or(1, |seed| seed.parse().expect("TICKCAST_SEED is a number"));
    println!("TICKCAST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

pub(crate) fn bid(id: u64, size: u32) -> Order {
    Order::new(id, Side::Bid, 10.into(), size.into())
}

fn ends_event(body: Body<'_>) -> Option<bool> {
    match body {
        Body::Order(order) => Some(order.last()),
        Body::Level(level) => Some(level.last()),
        Body::Clear(clear) => Some(clear.last()),
        _ => None,
    }
}

/// All that has been published on the first channel. A message's time is ten times its sequence number.
pub(crate) struct Day {
    pub(crate) random: fastrand::Rng,
    pub(crate) log: BTreeMap<Seq, OwnedMessage>,
    /// Ids are below this, so about so many orders rest in a book.
    pub(crate) ids: u64,
    open: BTreeSet<&'static str>,
}

impl Day {
    pub(crate) fn new(random: fastrand::Rng) -> Self {
        Self { random, log: BTreeMap::new(), ids: 40, open: BTreeSet::new() }
    }

    pub(crate) fn next(&self) -> Seq {
        self.log.last_key_value().map_or(Seq::FIRST, |(seq, _)| *seq + 1)
    }

    /// In one frame. Some have a stamp, and some a reserved byte that is set, as a later release might send.
    pub(crate) fn send(&mut self, publisher: &mut Publisher, messages: &[(&str, Body<'_>)]) {
        let ((_, builder, ring), mut buffer) = (&mut publisher.rings[0], [0; 1472]);
        for (topic, body) in messages {
            let seq = builder.next_seq().0;
            let stamp = if self.random.bool() { SourceStamp::new(Timestamp(seq), seq) } else { SourceStamp::NONE };
            let tick = Tick::new(topic, Timestamp(10 * seq), *body).unwrap().with_source_stamp(stamp);
            assert!(builder.push(&mut buffer, &tick, self.random.u32(..3)));
        }
        if let (Some(_), 0) = (ends_event(messages[0].1), self.random.u8(..10)) {
            buffer[FrameHeader::BYTES + 16 + messages[0].1.encoded().1.len() - 1] = 7;
        }
        let send_time = Timestamp(builder.next_seq().0);
        let length = builder.seal(&mut buffer, send_time);
        until("the gate", || ring.can_append(length + 32, publisher.gate.held(ZERO)));
        ring.append(&buffer[..length]);
        let frame = Frame::parse(&buffer[..length]).unwrap();
        self.log.extend(frame.messages(Via::Live).map(|message| (message.seq(), OwnedMessage::from(&message))));
    }

    /// Events overlap and span frames. Orders are added, changed, moved and removed, whether or not they rest.
    pub(crate) fn publish(&mut self, publisher: &mut Publisher, frames: usize) {
        for _ in 0..frames {
            let messages: Vec<_> = (0..self.random.usize(1..12)).map(|_| self.message()).collect();
            self.send(publisher, &messages);
        }
    }

    /// Ends every event.
    pub(crate) fn settle(&mut self, publisher: &mut Publisher) {
        for topic in std::mem::take(&mut self.open) {
            self.send(publisher, &[(topic, bid(0, 0).into())]);
        }
    }

    fn message(&mut self) -> (&'static str, Body<'static>) {
        let random = &mut self.random;
        let topic =
            self.open.first().copied().filter(|_| random.bool()).unwrap_or(TOPICS[random.usize(..TOPICS.len())]);
        let (side, price) = ([Side::Bid, Side::Ask][random.usize(..2)], Decimal::from(random.u32(1..3)));
        let (size, last) = (Decimal::from(random.u32(..4)), random.u8(..4) > 0);
        let body: Body<'_> = match random.u64(..20 * self.ids) {
            0 => Clear::new().with_partial(random.u8(..4) == 0).with_last(last).into(),
            draw if draw % 10 == 1 => Quote::new().with_bid(price, size).into(),
            draw if draw % 10 == 2 => Level::new(side, price, size).with_orders(random.u64(..3)).with_last(last).into(),
            _ => Order::new(random.u64(..self.ids), side, price, size)
                .with_keeps_place(random.bool())
                .with_last(last)
                .into(),
        };
        match ends_event(body) {
            Some(true) => _ = self.open.remove(topic),
            Some(false) => _ = self.open.insert(topic),
            None => {}
        }
        (topic, body)
    }

    fn messages(&self, range: Range<Seq>, topics: &[&str]) -> impl Iterator<Item = Message<'_>> {
        self.log.range(range).map(|(_, message)| message.as_message()).filter(move |it| topics.contains(&it.topic()))
    }

    /// The last point up to `end` at which none of these topics is in mid-event.
    pub(crate) fn calm_before(&self, end: Seq, topics: &[&str]) -> Seq {
        let (mut open, mut since) = (BTreeSet::new(), end);
        for message in self.messages(Seq::FIRST..end, topics) {
            since = if open.is_empty() { message.seq() } else { since };
            match ends_event(message.body()) {
                Some(true) => _ = open.remove(message.topic()),
                Some(false) => _ = open.insert(message.topic()),
                None => {}
            }
        }
        if open.is_empty() { end } else { since }
    }

    pub(crate) fn state_before(&self, end: Seq, topics: &[&str]) -> Naive {
        self.messages(Seq::FIRST..end, topics).collect()
    }

    /// That a snapshot is exactly the messages that are still true at the end of an event, and that it and the rest of
    /// the stream are the whole stream.
    pub(crate) fn check(&self, given: &Given, topics: &[&str]) {
        assert_eq!(given.holes, []);
        assert_eq!(self.calm_before(given.next, topics), given.next, "it is in mid-event");
        let seqs: Vec<_> = given.messages.iter().map(|it| it.as_message().seq()).collect();
        assert_eq!(seqs, self.state_before(given.next, topics).still_true(), "before {}", given.next);
        for message in given.messages.iter().map(OwnedMessage::as_message) {
            let sent = self.log[&message.seq()].as_message();
            assert_eq!((message.as_bytes(), message.send_time()), (sent.as_bytes(), sent.send_time()));
        }
        let rest = self.messages(given.next..Seq::MAX, topics);
        let joined: Naive = given.messages.iter().map(OwnedMessage::as_message).chain(rest).collect();
        assert_eq!(joined, self.state_before(Seq::MAX, topics));
    }
}

#[derive(Debug, PartialEq)]
struct Resting {
    id: u64,
    place: (Side, Decimal),
    /// The message that gave it its place, and the last that kept it.
    seqs: Vec<Seq>,
}

#[derive(Debug, Default, PartialEq)]
struct NaiveTopic {
    quote: Option<Seq>,
    clear: Option<Seq>,
    levels: BTreeMap<(u8, Decimal), Seq>,
    /// In the order of the queues.
    orders: Vec<Resting>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Naive(BTreeMap<String, NaiveTopic>);

impl<'a> FromIterator<Message<'a>> for Naive {
    fn from_iter<I: IntoIterator<Item = Message<'a>>>(messages: I) -> Self {
        let mut all = Self::default();
        messages.into_iter().for_each(|it| all.0.entry(it.topic().into()).or_default().apply(it.seq(), it.body()));
        all.0.retain(|_, topic| *topic != NaiveTopic::default());
        all
    }
}

impl NaiveTopic {
    fn apply(&mut self, seq: Seq, body: Body<'_>) {
        match body {
            Body::Clear(_) => *self = Self { quote: self.quote, clear: Some(seq), ..Self::default() },
            Body::Level(level) => {
                let key = (level.side().unwrap() as u8, level.price().unwrap());
                self.levels.remove(&key);
                self.levels.extend((level.size() != Some(Decimal::ZERO)).then_some((key, seq)));
            }
            Body::Order(order) => {
                let (id, place) = (order.id(), (order.side().unwrap(), order.price().unwrap()));
                let rests = order.size() != Some(Decimal::ZERO);
                match self.orders.iter_mut().find(|it| it.id == id) {
                    Some(it) if rests && order.keeps_place() && it.place == place => it.seqs = vec![it.seqs[0], seq],
                    _ => {
                        self.orders.retain(|it| it.id != id);
                        self.orders.extend(rests.then(|| Resting { id, place, seqs: vec![seq] }));
                    }
                }
            }
            _ => self.quote = Some(seq),
        }
    }
}

impl Naive {
    fn still_true(&self) -> Vec<Seq> {
        let mut seqs = Vec::new();
        for NaiveTopic { quote, clear, levels, orders } in self.0.values() {
            seqs.extend(quote.iter().chain(clear).chain(levels.values()).chain(orders.iter().flat_map(|it| &it.seqs)));
        }
        seqs.sort();
        seqs
    }
}

/// A snapshot, as a reader gets it.
#[derive(Default)]
pub(crate) struct Given {
    pub(crate) messages: Vec<OwnedMessage>,
    pub(crate) holes: Vec<Range<Seq>>,
    pub(crate) next: Seq,
}

impl Given {
    pub(crate) fn of(mut snapshot: Snapshot) -> Self {
        let mut given = Self { next: snapshot.next_seq(), ..Self::default() };
        while let Some(piece) = snapshot.next_piece() {
            match piece {
                Piece::Frame(frame) => {
                    given.messages.extend(frame.messages(Via::Snapshot).map(|it| OwnedMessage::from(&it)))
                }
                Piece::Hole(hole) => given.holes.push(hole),
            }
        }
        given
    }

    /// What a replay opens with. Its `next` is the first message after that, or else `end`.
    pub(crate) fn of_replay(replay: ReplayBuilder, end: Seq) -> Self {
        let (mut replay, mut given) = (replay.snapshot(true).open().unwrap(), Self::default());
        loop {
            match replay.next_event().unwrap().expect("caught_up comes") {
                Event::Message(message) => {
                    assert_eq!(message.via(), Via::Snapshot);
                    given.messages.push(OwnedMessage::from(&message));
                }
                Event::Notice(Notice::CaughtUp { .. }) => break,
                Event::Notice(Notice::Lost { first, last, .. }) => given.holes.push(first..last + 1),
                Event::Notice(Notice::Break { after, next, .. }) => given.holes.push(after + 1..next),
                Event::Notice(other) => panic!("{other:?} in a snapshot"),
            }
        }
        given.next = match replay.next_event().unwrap() {
            Some(Event::Message(message)) if message.via() == Via::Replay => message.seq(),
            None | Some(Event::Notice(Notice::End { .. })) => end,
            other => panic!("{other:?} after a snapshot"),
        };
        given
    }

    /// A topic's depth, in a word for each message: an order's id, `clear` or `partial`.
    pub(crate) fn book(&self, topic: &str) -> String {
        let bodies = self.messages.iter().map(OwnedMessage::as_message).filter(|it| it.topic() == topic);
        let words = bodies.filter_map(|message| match message.body() {
            Body::Order(order) => Some(order.id().to_string()),
            Body::Clear(clear) => Some(if clear.partial() { "partial" } else { "clear" }.into()),
            _ => None,
        });
        words.collect::<Vec<_>>().join(" ")
    }
}
