//! A publisher that remembers all it has published, to judge answers by. Its times are out of order, and some of its
//! payloads hold whole frames that would fit the stream.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tickcast_ring::RingWriter;
use tickcast_wire::internal::{FrameBuilder, FrameKind};
use tickcast_wire::{Body, Channel, Message, Quote, Seq, Session, Tick, Timestamp, Via};

use crate::log::archive::StreamId;
use crate::log::channel::{ChannelLog, Cursor, Piece};

pub(super) const STREAM: StreamId = StreamId { session: Session(7), channel: Channel(0) };

pub(super) struct Published {
    pub(super) key: (String, u8),
    pub(super) time: Timestamp,
    bytes: Vec<u8>,
}

pub(super) struct Market {
    random: fastrand::Rng,
    builder: FrameBuilder,
    pub(super) ring: RingWriter,
    pub(super) published: BTreeMap<Seq, Published>,
    /// The user's own kind that payloads are sent as, in place of `Opaque`.
    pub(super) payload_kind: Option<u8>,
}

impl Market {
    pub(super) fn new(random: fastrand::Rng) -> Self {
        let (builder, ring) = Self::start_at(Seq::FIRST);
        Self { random, builder, ring, published: BTreeMap::new(), payload_kind: None }
    }

    fn start_at(first: Seq) -> (FrameBuilder, RingWriter) {
        let (builder, mut ring) = (FrameBuilder::new(STREAM.session, STREAM.channel, first), RingWriter::in_memory(0));
        ring.append(&builder.mark(FrameKind::Heartbeat, Timestamp(0)));
        (builder, ring)
    }

    pub(super) fn lose_ring(&mut self) {
        (self.builder, self.ring) = Self::start_at(Seq::first_of_era(self.builder.next_seq().era() + 1));
    }

    pub(super) fn mark(&mut self, kind: FrameKind) {
        self.ring.append(&self.builder.mark(kind, Timestamp(0)));
    }

    /// Frames with the sequence numbers that come just after `seq`, and other content.
    fn forgery(&mut self, seq: Seq) -> Vec<u8> {
        let (mut forger, mut bytes) = (FrameBuilder::new(STREAM.session, STREAM.channel, seq + 1), Vec::new());
        for _ in 0..self.random.u8(1..4) {
            let mut frame = [0; 128];
            assert!(forger.push(&mut frame, &Tick::new("FORGED", Timestamp(0), Quote::new()).unwrap(), 0));
            let length = forger.seal(&mut frame, Timestamp(0));
            bytes.extend(&frame[..length]);
        }
        bytes
    }

    pub(super) fn publish(&mut self, frames: u32) {
        let mut buffer = [0; 4096];
        for _ in 0..frames {
            for _ in 0..self.random.u8(1..4) {
                let seq = self.builder.next_seq();
                // A few topics are busy, and many are seen once in a long while.
                let topics = if self.random.bool() { 4 } else { 300 };
                let topic = format!("T/{}", self.random.u32(..topics));
                let time = Timestamp(self.published.len() as u64 * 10 + self.random.u64(..200));
                let payload = if self.random.bool() { self.forgery(seq) } else { vec![1; self.random.usize(..300)] };
                let raw =
                    self.payload_kind.map_or(Body::Opaque(&payload), |kind| Body::Unknown { kind, bytes: &payload });
                let body = if self.random.u8(..3) == 0 { Body::Quote(Quote::new()) } else { raw };
                self.push(&mut buffer, topic, time, body);
            }
            self.seal(&mut buffer);
        }
    }

    /// Publishes a frame of one message.
    pub(super) fn publish_payload(&mut self, payload: &[u8]) {
        let mut buffer = [0; 4096];
        self.push(&mut buffer, "T/0".into(), Timestamp(0), Body::Opaque(payload));
        self.seal(&mut buffer);
    }

    fn push(&mut self, buffer: &mut [u8], topic: String, time: Timestamp, body: Body<'_>) {
        let (seq, (kind, bytes)) = (self.builder.next_seq(), body.encoded());
        assert!(self.builder.push(buffer, &Tick::new(&topic, time, body).unwrap(), 0));
        self.published.insert(seq, Published { key: (topic, kind), time, bytes: bytes.to_vec() });
    }

    fn seal(&mut self, buffer: &mut [u8]) {
        let length = self.builder.seal(buffer, Timestamp(1));
        self.ring.append(&buffer[..length]);
    }

    /// Checks that it is what was published under its sequence number.
    pub(super) fn check_message(&self, message: &Message<'_>) -> Seq {
        let (published, body) = (&self.published[&message.seq()], message.body());
        assert_eq!(
            (message.topic(), message.time(), body.encoded()),
            (&*published.key.0, published.time, (published.key.1, &*published.bytes))
        );
        message.seq()
    }

    /// The sequence numbers that a cursor gives, having checked that it accounts for all of `range`, in order and
    /// truly.
    pub(super) fn read(&self, log: &ChannelLog, range: Range<Seq>) -> BTreeSet<Seq> {
        let (mut cursor, mut found) = (Cursor::new(log.clone(), range.clone()), BTreeSet::new());
        let (mut next, mut was_hole) = (cursor.next_seq(), false);
        while let Some(piece) = cursor.next_piece().unwrap() {
            let (numbers, is_hole) = match piece {
                Piece::Hole(hole) => (hole, true),
                Piece::Frame(frame) => {
                    found.extend(frame.messages(Via::Replay).map(|message| self.check_message(&message)));
                    (frame.first()..frame.end(), false)
                }
            };
            assert!(numbers.contains(&next) && !(is_hole && was_hole), "{numbers:?} does not follow {next}");
            (next, was_hole) = (numbers.end, is_hole);
        }
        assert!(next >= range.end.min(log.extent().available.end));
        found.retain(|seq| range.contains(seq));
        found
    }
}
