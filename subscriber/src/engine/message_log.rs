//! Copies of one channel's messages, and the holes among them, in little more than their own bytes.
//!
//! Memory is freed as the oldest are taken.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::{Channel, Message, Seq, Timestamp, Via};

const CHUNK_BYTES: usize = 64 << 10;
/// Some 50 million orders.
const MAX_BYTES: u64 = 4 << 30;
/// A record is a sequence number, a send time, a length and the message. A hole has its end for a time, and length 0.
const HEADER_BYTES: usize = 8 + 8 + 2;

#[inline]
pub(crate) fn is_depth(message: &Message<'_>) -> bool {
    message.body().is_depth()
}

pub(crate) enum Piece<'a> {
    Message(Message<'a>),
    Hole(Range<Seq>),
}

/// Messages and holes, in the order in which they were added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MessageLog {
    chunks: VecDeque<Vec<u8>>,
    /// How much of the first chunk has been taken.
    taken_bytes: usize,
    /// Of the records that have not.
    bytes: u64,
}

impl MessageLog {
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub(crate) fn push(&mut self, message: &Message<'_>) {
        self.push_record(message.seq(), message.send_time().0, message.as_bytes());
    }

    pub(crate) fn push_hole(&mut self, hole: Range<Seq>) {
        self.push_record(hole.start, hole.end.0, &[]);
    }

    fn push_record(&mut self, seq: Seq, word: u64, message: &[u8]) {
        let length = HEADER_BYTES + message.len();
        if self.chunks.back().is_none_or(|last| last.len() + length > CHUNK_BYTES) {
            self.chunks.push_back(Vec::with_capacity(CHUNK_BYTES));
        }
        let chunk = self.chunks.back_mut().expect("there is one now");
        chunk.extend(seq.0.to_le_bytes());
        chunk.extend(word.to_le_bytes());
        chunk.extend((message.len() as u16).to_le_bytes());
        chunk.extend_from_slice(message);
        self.bytes += length as u64;
    }

    /// Takes the oldest.
    pub(crate) fn pop(&mut self, channel: Channel, via: Via) -> Option<Piece<'_>> {
        if self.taken_bytes == self.chunks.front()?.len() {
            self.chunks.pop_front();
            self.taken_bytes = 0;
        }
        let (piece, length) = decode(&self.chunks.front()?[self.taken_bytes..], channel, via)?;
        self.taken_bytes += length;
        self.bytes -= length as u64;
        Some(piece)
    }

    /// Its messages, from the oldest.
    pub(crate) fn messages(&self, channel: Channel) -> impl Iterator<Item = Message<'_>> {
        let untaken = (0..).zip(&self.chunks).map(|(at, chunk)| &chunk[if at == 0 { self.taken_bytes } else { 0 }..]);
        let pieces = untaken.flat_map(move |mut rest| {
            std::iter::from_fn(move || {
                let (piece, length) = decode(rest, channel, Via::Snapshot)?;
                rest = &rest[length..];
                Some(piece)
            })
        });
        pieces.filter_map(|piece| if let Piece::Message(message) = piece { Some(message) } else { None })
    }
}

fn decode(bytes: &[u8], channel: Channel, via: Via) -> Option<(Piece<'_>, usize)> {
    let (seq, rest) = bytes.split_first_chunk()?;
    let (word, rest) = rest.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (seq, word) = (Seq(u64::from_le_bytes(*seq)), u64::from_le_bytes(*word));
    let message = &rest[..u16::from_le_bytes(*length).into()];
    let piece = match message {
        [] => Piece::Hole(seq..Seq(word)),
        _ => Piece::Message(Message::parse(message, channel, seq, Timestamp(word), via)?),
    };
    Some((piece, HEADER_BYTES + message.len()))
}
