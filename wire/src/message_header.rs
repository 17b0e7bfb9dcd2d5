//! The first 16 bytes of a message, and the lengths that they give.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Timestamp;

/// Followed by the body, the topic, and zeros up to a multiple of 8.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct MessageHeader {
    /// Header, body and topic, without the padding.
    pub(crate) length: U16,
    pub(crate) kind: u8,
    pub(crate) topic_length: u8,
    pub(crate) back: U32,
    pub(crate) event_time_ns: U64,
}

pub(crate) const HEADER_BYTES: usize = 16;
const _: () = assert!(size_of::<MessageHeader>() == HEADER_BYTES);

impl MessageHeader {
    #[inline(always)]
    pub(crate) fn new(length: usize, kind: u8, topic: &[u8], time: Timestamp, back: u32) -> Self {
        let (length, topic_length) = ((length as u16).into(), topic.len() as u8);
        Self { length, kind, topic_length, back: back.into(), event_time_ns: time.0.into() }
    }
}

/// Whether `bytes` are exactly `count` messages that `Message::parse` takes, each with its padding.
#[inline]
pub(crate) fn are_messages(bytes: &[u8], count: u8) -> bool {
    // Each step waits for the last one's length, so it does as little with it as it can. One that overshoots is caught
    // by the next, or at the end.
    let mut at = 0;
    for _ in 0..count {
        let Some(Ok(header)) = bytes.get(at..at + HEADER_BYTES).map(MessageHeader::ref_from_bytes) else {
            return false;
        };
        let length = usize::from(header.length.get());
        if length < HEADER_BYTES + usize::from(header.topic_length) {
            return false;
        }
        at += padded(length);
    }
    at == bytes.len()
}

/// Fewer instructions than `next_multiple_of`, on the path from each message to the next.
#[inline]
pub(crate) fn padded(length: usize) -> usize {
    (length + 7) & !7
}
