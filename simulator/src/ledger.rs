//! The truth: every message that any publisher logged. Checkers compare what subscribers were given with this.

use std::collections::HashMap;

use tickcast_wire::internal::{Frame, FrameKind};
use tickcast_wire::{Body, Channel, Message, Mode, Seq, Session, Timestamp, Via};

use crate::depth::NaiveBook;

/// Topics are `A/00` to `C/19`, and are known by their index.
pub(crate) const TOPICS: usize = 60;

/// Stands for the topic of a watermark, which every pattern matches.
pub(crate) const WATERMARK: usize = TOPICS;

pub(crate) fn topic_name(topic: usize) -> String {
    format!("{}/{:02}", ["A", "B", "C"][topic / 20], topic % 20)
}

pub(crate) fn topic_index(name: &str) -> usize {
    name.bytes()
        .next()
        .map_or(WATERMARK, |letter| usize::from(letter - b'A') * 20 + name[2..].parse::<usize>().unwrap())
}

/// A bit for each topic that a pattern matches. It is written apart from the real filter, to check it.
pub(crate) fn topics_of(pattern: &str) -> u64 {
    let level =
        |wanted: &str, level: &str| wanted.strip_suffix('*').map_or(wanted == level, |it| level.starts_with(it));
    let (first, second) = pattern.split_once('/').unwrap_or(("*", ">"));
    let matches = |name: String| level(first, &name[..1]) && (second == ">" || level(second, &name[2..]));
    (0..TOPICS).fold(0, |bits, topic| bits | u64::from(matches(topic_name(topic))) << topic)
}

pub(crate) struct Record {
    pub(crate) seq: Seq,
    pub(crate) topic: usize,
    /// The index of the topic's previous record.
    pub(crate) previous: Option<usize>,
    pub(crate) time: Timestamp,
    pub(crate) logged_ns: u64,
    pub(crate) key_slot: usize,
    /// A power loss took it from every server.
    pub(crate) destroyed: bool,
    is_depth: bool,
    bytes: Vec<u8>,
}

impl Record {
    /// Whether a snapshot must have it, if it is the last such of its topic.
    pub(crate) fn has_last_value(&self) -> bool {
        self.topic != WATERMARK && !self.is_depth
    }
}

/// A book after each of its messages, unless it was partial or in mid-event.
type Digests = Vec<(Seq, Option<u64>)>;

/// One channel of one session.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) records: Vec<Record>,
    pub(crate) end_marks: Vec<Seq>,
    latest: HashMap<usize, usize>,
    /// By topic.
    books: HashMap<usize, (NaiveBook, Digests)>,
}

impl History {
    /// The index of the first record at or after a sequence number.
    pub(crate) fn index(&self, seq: Seq) -> usize {
        self.records.partition_point(|record| record.seq < seq)
    }

    /// Whether a record is the last of its topic.
    pub(crate) fn is_latest(&self, index: usize) -> bool {
        self.latest[&self.records[index].topic] == index
    }

    /// The digest of a topic's book after a sequence number, unless it was partial or in mid-event then.
    pub(crate) fn book_at(&self, topic: usize, seq: Seq) -> Option<u64> {
        let digests = self.books.get(&topic).map_or(&[][..], |(_, digests)| digests);
        let last = digests[..digests.partition_point(|(at, _)| *at <= seq)].last();
        last.map_or(Some(NaiveBook::default().digest()), |(_, digest)| *digest)
    }

    /// Whether a topic's book is now whole, and not empty. A snapshot may not name an empty one.
    pub(crate) fn has_book(&self, topic: usize) -> bool {
        self.book_at(topic, Seq::MAX).is_some_and(|digest| digest != NaiveBook::default().digest())
    }

    /// The index of a delivered message, which must be the one that was published under its sequence number.
    pub(crate) fn identify(&self, message: &Message<'_>) -> usize {
        let (index, seq) = (self.index(message.seq()), message.seq());
        let genuine = self.records.get(index).is_some_and(|it| it.seq == seq && it.bytes == message.as_bytes());
        assert!(genuine, "{seq} was never published with this content");
        index
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    histories: HashMap<(Session, Channel), History>,
    empty: History,
    /// Frames have claimed sequence numbers that were never used. If the log is lost then, nobody can say otherwise.
    pub(crate) has_strays: bool,
}

impl Ledger {
    pub(crate) fn history(&self, session: Session, channel: Channel) -> &History {
        self.histories.get(&(session, channel)).unwrap_or(&self.empty)
    }

    pub(crate) fn log(&mut self, frame: Frame<'_>, now_ns: u64) {
        let history = self.histories.entry((frame.session(), frame.channel())).or_default();
        history.end_marks.extend((frame.kind() == FrameKind::End).then_some(frame.first()));
        for message in frame.messages(Via::Live) {
            let (seq, name) = (message.seq(), message.topic());
            assert!(history.records.last().is_none_or(|last| last.seq < seq), "{seq} is used twice");
            let topic = topic_index(name);
            let is_last = match message.body() {
                Body::Order(order) => Some(order.last()),
                Body::Level(level) => Some(level.last()),
                Body::Clear(clear) => Some(clear.last()),
                _ => None,
            };
            if let Some(is_last) = is_last {
                let (book, digests) = history.books.entry(topic).or_default();
                book.apply(&message.body());
                digests.push((seq, (is_last && !book.is_partial).then(|| book.digest())));
            }
            history.records.push(Record {
                seq,
                topic,
                previous: history.latest.insert(topic, history.records.len()),
                time: message.time(),
                logged_ns: now_ns,
                key_slot: Mode::KeyShared.slot_of(&message),
                destroyed: false,
                is_depth: is_last.is_some(),
                bytes: message.as_bytes().into(),
            });
        }
    }

    pub(crate) fn destroy(&mut self, frame: Frame<'_>) {
        let history = self.histories.entry((frame.session(), frame.channel())).or_default();
        let range = history.index(frame.first())..history.index(frame.end());
        history.records[range].iter_mut().for_each(|record| record.destroyed = true);
    }
}
