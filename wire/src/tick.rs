//! An event before it has a sequence number. A `Tick` that exists can be encoded: the limits are checked here.

use crate::kinds::table::Kind;
use crate::message_header::{HEADER_BYTES, padded};
use crate::{Body, Timestamp, Topic, TopicError};

/// A topic, an event time and a body: what a file reader yields and a publisher takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick<'a> {
    topic: Topic<'a>,
    time: Timestamp,
    body: Body<'a>,
}

/// Why an event cannot be published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TickError {
    /// The topic is not valid.
    #[error(transparent)]
    Topic(#[from] TopicError),
    /// The body is longer than [`Body::MAX_PAYLOAD_BYTES`].
    #[error("a payload has at most 1024 bytes, and this one has {0}; split it")]
    PayloadTooLong(usize),
}

impl<'a> Tick<'a> {
    /// Checks the topic and the body's size.
    #[inline]
    pub fn new(topic: &'a str, time: Timestamp, body: impl Into<Body<'a>>) -> Result<Self, TickError> {
        let body = body.into();
        Self::on(if Kind::of(&body).has_topic() { Topic::new(topic)? } else { Topic::NONE }, time, body)
    }

    /// As [`Tick::new`], on a topic that is already checked.
    #[inline]
    pub fn on(topic: Topic<'a>, time: Timestamp, body: impl Into<Body<'a>>) -> Result<Self, TickError> {
        let body = body.into();
        let topic = if Kind::of(&body).has_topic() { topic } else { Topic::NONE };
        message_bytes(topic.as_str().as_bytes(), &body).map(|_| Self { topic, time, body })
    }

    /// A [`Body::Watermark`]. A publisher puts it on every channel.
    #[inline]
    pub fn watermark(time: Timestamp) -> Self {
        Self { topic: Topic::NONE, time, body: Body::Watermark }
    }

    /// The topic; empty for a watermark.
    #[inline]
    pub fn topic(&self) -> &'a str {
        self.topic.as_str()
    }

    /// When the event happened, by its source's clock.
    #[inline]
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// What happened.
    #[inline]
    pub fn body(&self) -> &Body<'a> {
        &self.body
    }

    /// The bytes that it takes in a frame.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        padded(HEADER_BYTES + self.body.encoded().1.len() + self.topic().len())
    }
}

/// The bytes that a message takes in a frame, unless its body is too long.
#[inline(always)]
pub fn message_bytes(topic: &[u8], body: &Body<'_>) -> Result<usize, TickError> {
    match body.payload() {
        Some(bytes) if bytes.len() > Body::MAX_PAYLOAD_BYTES => Err(TickError::PayloadTooLong(bytes.len())),
        _ => Ok(padded(HEADER_BYTES + body.encoded().1.len() + topic.len())),
    }
}
