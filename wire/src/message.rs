//! Messages: events with a sequence number, read in place.

use std::fmt;

use zerocopy::FromBytes;

use crate::kinds::layouts::Quote;
use crate::kinds::table::Kind;
use crate::message_header::{HEADER_BYTES, MessageHeader, padded};
use crate::{Body, Channel, Seq, SourceStamp, Tick, TickError, Timestamp, Trade};

/// How a message reached a subscriber.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// On the live feed.
    #[default]
    Live,
    /// From gap-fill, after the live copy was lost.
    Repair,
    /// From the log: it was published before the subscriber asked.
    Replay,
    /// As the last value of its topic.
    Snapshot,
}

/// An event with its sequence number: a view into the buffer that it arrived in. To keep one, make an
/// [`OwnedMessage`](crate::OwnedMessage) of it.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    header: &'a MessageHeader,
    /// Begins with the header, ends with the topic, and is long enough for both.
    bytes: &'a [u8],
    seq: Seq,
    send_time: Timestamp,
    channel: Channel,
    via: Via,
}

impl<'a> Message<'a> {
    /// The most bytes that a message made by this version takes in a frame.
    pub const MAX_BYTES: usize = (HEADER_BYTES + Body::MAX_PAYLOAD_BYTES + crate::Topic::MAX_BYTES).next_multiple_of(8);

    /// Views the message at the start of `bytes`, such as a copy of [`Message::as_bytes`]. The other arguments are
    /// what its frame said.
    #[inline]
    pub fn parse(bytes: &'a [u8], channel: Channel, seq: Seq, send_time: Timestamp, via: Via) -> Option<Self> {
        let (header, _) = MessageHeader::ref_from_prefix(bytes).ok()?;
        let bytes = bytes.get(..usize::from(header.length.get()))?;
        let fits = bytes.len() >= HEADER_BYTES + usize::from(header.topic_length);
        fits.then_some(Self { header, bytes, seq, send_time, channel, via })
    }

    /// The channel that carried it.
    #[inline]
    pub fn channel(&self) -> Channel {
        self.channel
    }

    /// Its sequence number on that channel.
    #[inline]
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// When the event happened, by its source's clock.
    #[inline]
    pub fn time(&self) -> Timestamp {
        Timestamp(self.header.event_time_ns.get())
    }

    /// The earliest and the latest event time that it tells of. They differ only for a source's gap.
    #[doc(hidden)]
    #[inline]
    pub fn times(&self) -> (Timestamp, Timestamp) {
        if self.is_about_a_source()
            && let Body::SourceGap(gap) = self.body()
        {
            return gap.times(self.time());
        }
        (self.time(), self.time())
    }

    /// When it was first sent, by the publisher's wall clock.
    #[inline]
    pub fn send_time(&self) -> Timestamp {
        self.send_time
    }

    /// How it arrived.
    #[inline]
    pub fn via(&self) -> Via {
        self.via
    }

    /// The topic. It is empty for a watermark, and U+FFFD if another implementation sent one that is not UTF-8.
    #[inline]
    pub fn topic(&self) -> &'a str {
        str::from_utf8(self.topic_bytes()).unwrap_or("\u{fffd}")
    }

    /// The topic, without the cost of checking that it is UTF-8.
    #[inline]
    pub fn topic_bytes(&self) -> &'a [u8] {
        &self.bytes[self.topic_offset()..]
    }

    /// What happened.
    #[inline]
    pub fn body(&self) -> Body<'a> {
        Body::decode(self.header.kind, &self.bytes[HEADER_BYTES..self.topic_offset()])
    }

    /// The body, if it is a quote. A loop over mostly quotes is quicker for not decoding every kind.
    #[doc(hidden)]
    #[inline(always)]
    pub fn as_quote(&self) -> Option<&'a Quote> {
        Quote::ref_from_prefix(self.body_of(Kind::Quote)?).ok().map(|(quote, _)| quote)
    }

    /// The same for a trade.
    #[doc(hidden)]
    #[inline(always)]
    pub fn as_trade(&self) -> Option<&'a Trade> {
        Trade::ref_from_prefix(self.body_of(Kind::Trade)?).ok().map(|(trade, _)| trade).filter(|it| !it.is_broken())
    }

    #[inline(always)]
    fn body_of(&self, kind: Kind) -> Option<&'a [u8]> {
        self.bytes.get(HEADER_BYTES..self.topic_offset()).filter(|_| self.header.kind == kind as u8)
    }

    /// The source's receive time and sequence number, as far as it had them.
    #[inline]
    pub fn source_stamp(&self) -> SourceStamp {
        let body = &self.bytes[HEADER_BYTES..self.topic_offset()];
        let rest = Body::stamp_offset(self.header.kind).and_then(|offset| body.get(offset..));
        rest.and_then(|rest| SourceStamp::read_from_prefix(rest).ok()).map_or(SourceStamp::NONE, |(stamp, _)| stamp)
    }

    /// The code of the body's kind on the wire.
    #[inline]
    pub fn kind_code(&self) -> u8 {
        self.header.kind
    }

    /// Whether it tells of a source, so that a reader is given it as a notice.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_about_a_source(&self) -> bool {
        Body::code_is_about_a_source(self.header.kind)
    }

    /// The sequence number of the topic's previous message, if the publisher knew it.
    #[inline]
    pub fn predecessor(&self) -> Option<Seq> {
        let back = u64::from(self.back());
        (back != 0).then(|| Seq(self.seq.0.saturating_sub(back)))
    }

    /// The field that [`predecessor`](Self::predecessor) comes from, as it is on the wire.
    #[doc(hidden)]
    #[inline]
    pub fn back(&self) -> u32 {
        self.header.back.get()
    }

    /// The event without its sequence number, to publish it again.
    #[inline]
    pub fn to_tick(&self) -> Result<Tick<'a>, TickError> {
        Tick::new(self.topic(), self.time(), self.body()).map(|tick| tick.with_source_stamp(self.source_stamp()))
    }

    /// The message as it is on the wire, without its padding.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The distance from its start to the next message's.
    #[inline]
    pub fn stride(&self) -> usize {
        padded(self.bytes.len())
    }

    #[inline]
    fn topic_offset(&self) -> usize {
        self.bytes.len() - usize::from(self.header.topic_length)
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}/{} {} {:?} {:?}", self.channel, self.seq, self.time(), self.topic(), self.body())
    }
}
