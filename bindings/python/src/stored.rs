//! Events as bytes: a chunk of them on its way from a reading thread, and the one message that a Python object holds.
//!
//! Both have the same layout, so that making an object is one copy of a fixed size.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tickcast_formats::internal::LentTick;
use tickcast_wire::internal::{Column, Content, FrameBuilder, FrameHeader, Kind, ValueType};
use tickcast_wire::{Body, Channel, Decimal, Event, Message, Notice, Seq, Session, Timestamp, Via};

use crate::texts::ShortText;

/// Before each message: its sequence number, its send time, and a byte each for its channel, its `via` and its kind, then
/// its record's length. It is as long as a frame's header, since a `FrameBuilder` writes after one.
const HEADER_BYTES: usize = FrameHeader::BYTES;
const CHANNEL_AT: usize = 16;
const VIA_AT: usize = 17;
const KIND_AT: usize = 18;
const LENGTH_AT: usize = 20;
/// The wire's header of a message: its length in two bytes, its kind, its topic's length, four more bytes, and its time.
const TIME_AT: usize = HEADER_BYTES + 8;
const BODY_AT: usize = HEADER_BYTES + 16;
/// In place of a kind.
const NOTICE: u8 = u8::MAX;
/// Enough for a quote or a trade with its source's stamp and a topic of 32 bytes.
const INLINE_BYTES: usize = HEADER_BYTES + 96;
/// Large, since handing one over may wake a thread, which costs as much as a few hundred messages.
const CHUNK_BYTES: usize = 384 << 10;
/// How much of a chunk is zeroed at a time, ahead of its records.
const CLAIMED_BYTES: usize = 8 << 10;
const CACHE_LINE_BYTES: usize = 64;

pub(crate) const VIAS: [Via; 4] = [Via::Live, Via::Repair, Via::Replay, Via::Snapshot];
const KINDS: [Kind; 256] = {
    let (mut kinds, mut at) = ([Kind::Unknown; _], 0);
    while at < Kind::ALL.len() {
        kinds[Kind::ALL[at] as usize] = Kind::ALL[at];
        at += 1;
    }
    kinds
};

/// By kind, the words of a record that are decimals, as bits: those of one column, or of any. Reading a word is several
/// times quicker than decoding a body.
pub(crate) const fn decimal_words(only: Option<Column>) -> [u16; 256] {
    let (mut words, mut code) = ([0; _], 0);
    while code < KINDS.len() {
        let mut fields = KINDS[code].fields();
        while let [field, rest @ ..] = fields {
            let is_wanted = if let Some(only) = only { only as u8 == field.column as u8 } else { true };
            if is_wanted && matches!(field.column.body_type(), ValueType::Decimal(_)) {
                assert!(field.offset % 8 == 0 && field.bytes == 8 && BODY_AT + field.offset < INLINE_BYTES);
                words[code] |= 1 << ((BODY_AT + field.offset) / 8);
            }
            fields = rest;
        }
        code += 1;
    }
    words
}

type Header = [u8; HEADER_BYTES];

#[inline(always)]
fn header(seq: Seq, send_time: Timestamp, channel: Channel, via: Via, kind: u8, length: usize) -> Header {
    let small = u32::from_le_bytes([channel.0, via as u8, kind, 0]);
    let mut header = [0; _];
    header[..8].copy_from_slice(&seq.0.to_le_bytes());
    header[8..16].copy_from_slice(&send_time.0.to_le_bytes());
    header[CHANNEL_AT..][..8].copy_from_slice(&(u64::from(small) | (length as u64) << 32).to_le_bytes());
    header
}

#[inline(always)]
fn header_of(message: &Message<'_>) -> Header {
    let (kind, length) = (Kind::of(&message.body()) as u8, HEADER_BYTES + message.stride());
    header(message.seq(), message.send_time(), message.channel(), message.via(), kind, length)
}

#[inline(always)]
fn bytes_at<const N: usize>(record: &[u8], at: usize) -> [u8; N] {
    *record[at..].first_chunk().expect("a record has its header")
}

#[inline(always)]
fn view(record: &[u8]) -> Message<'_> {
    let [seq, send_time] = [0, 8].map(|at| u64::from_le_bytes(bytes_at(record, at)));
    let (channel, via) = (Channel(record[CHANNEL_AT]), VIAS[usize::from(record[VIA_AT]) % VIAS.len()]);
    Message::parse(&record[HEADER_BYTES..], channel, Seq(seq), Timestamp(send_time), via).expect("it was a message")
}

/// A message that needs no allocation, with whatever follows it.
#[derive(Clone, Copy)]
pub(crate) struct Short<'a>(&'a [u8; INLINE_BYTES]);

impl<'a> Short<'a> {
    #[inline(always)]
    fn at_start_of(bytes: &'a [u8]) -> Option<Self> {
        let record = Self(bytes.first_chunk()?);
        (record.0[KIND_AT] != NOTICE && record.length() <= INLINE_BYTES).then_some(record)
    }

    #[inline(always)]
    fn length(self) -> usize {
        u32::from_le_bytes(bytes_at(self.0, LENGTH_AT)) as usize
    }

    #[inline(always)]
    pub(crate) fn for_each_decimal(self, among: u16, mut take: impl FnMut(Decimal)) {
        let mut words = among & const { &decimal_words(None) }[usize::from(self.0[KIND_AT])];
        while words != 0 {
            let word = bytes_at(self.0, 8 * words.trailing_zeros() as usize);
            Decimal::from_billionths(i64::from_le_bytes(word)).into_iter().for_each(&mut take);
            words &= words - 1;
        }
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> Kind {
        KINDS[usize::from(self.0[KIND_AT])]
    }
}

/// A message that owns its bytes, or borrows those of a long one.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Stored<Long = Box<[u8]>> {
    inline: [u8; INLINE_BYTES],
    /// The whole record, if only its start fits inline.
    long: Option<Long>,
}

impl Stored {
    pub(crate) fn of(message: &Message<'_>) -> Self {
        let (header, bytes, mut inline) = (header_of(message), message.as_bytes(), [0; INLINE_BYTES]);
        inline[..HEADER_BYTES].copy_from_slice(&header);
        let fitting = bytes.len().min(INLINE_BYTES - HEADER_BYTES);
        inline[HEADER_BYTES..][..fitting].copy_from_slice(&bytes[..fitting]);
        Self { inline, long: (fitting < bytes.len()).then(|| [&header, bytes].concat().into()) }
    }
}

impl From<Short<'_>> for Stored {
    #[inline(always)]
    fn from(record: Short<'_>) -> Self {
        Self { inline: *record.0, long: None }
    }
}

impl<Long: Deref<Target = [u8]>> Stored<Long> {
    #[inline(always)]
    pub(crate) fn kind(&self) -> Kind {
        Short(&self.inline).kind()
    }

    #[inline(always)]
    pub(crate) fn as_message(&self) -> Message<'_> {
        view(self.long.as_deref().unwrap_or(&self.inline))
    }
}

/// A message inside a Python object. Its words are atomic only so that the object can be used again with no lock.
pub(crate) struct Held {
    words: [AtomicU64; INLINE_BYTES / 8],
    long: Option<Box<[u8]>>,
}

impl From<Stored> for Held {
    #[inline(always)]
    fn from(Stored { inline, long }: Stored) -> Self {
        Self { words: std::array::from_fn(|at| u64::from_ne_bytes(bytes_at(&inline, 8 * at)).into()), long }
    }
}

impl Held {
    #[inline(always)]
    pub(crate) fn load(&self) -> Stored<&[u8]> {
        let mut inline = [0; INLINE_BYTES];
        for (bytes, word) in inline.as_chunks_mut::<8>().0.iter_mut().zip(&self.words) {
            *bytes = word.load(Relaxed).to_ne_bytes();
        }
        Stored { inline, long: self.long.as_deref() }
    }

    #[inline(always)]
    fn word_at(&self, at: usize) -> [u8; 8] {
        self.words[at / 8].load(Relaxed).to_ne_bytes()
    }

    #[inline(always)]
    pub(crate) fn kind(&self) -> Kind {
        KINDS[usize::from(self.word_at(KIND_AT)[KIND_AT % 8])]
    }

    #[inline(always)]
    pub(crate) fn time(&self) -> Timestamp {
        Timestamp(u64::from_le_bytes(self.word_at(TIME_AT)))
    }

    /// Its topic, if that is short and starts at a word, as it does after any body of a fixed size.
    #[inline(always)]
    pub(crate) fn short_topic(&self) -> Option<ShortText> {
        let [low, high, _, length, ..] = self.word_at(HEADER_BYTES);
        let start = HEADER_BYTES + usize::from(u16::from_le_bytes([low, high])) - usize::from(length);
        let word = |at: usize| u64::from_le_bytes(self.word_at((start + 8 * at).min(INLINE_BYTES - 8)));
        ShortText::new(std::array::from_fn(word), length.into())
            .filter(|_| start.is_multiple_of(8) && self.long.is_none())
    }

    /// The decimal that `words` has for its kind, with its word's bit, if it is short and has one there.
    #[inline(always)]
    pub(crate) fn decimal(&self, words: &[u16; 256]) -> Option<(Decimal, u16)> {
        let bit = words[usize::from(self.word_at(KIND_AT)[KIND_AT % 8])];
        let word = self.words.get(bit.trailing_zeros() as usize).filter(|_| self.long.is_none())?;
        Some((Decimal::from_billionths(i64::from_le_bytes(word.load(Relaxed).to_ne_bytes()))?, bit))
    }

    /// Only for one that was made from a short record of the same kind, and that nothing else can reach.
    #[inline(always)]
    pub(crate) fn overwrite(&self, record: Short<'_>) {
        for (bytes, word) in record.0.as_chunks::<8>().0.iter().zip(&self.words) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
    }
}

/// Events in order. It is filled, and then read.
#[derive(Default)]
pub(crate) struct Chunk {
    /// It goes on past the last record, since each is copied with what follows it.
    bytes: Vec<u8>,
    notices: VecDeque<Notice>,
    /// The records that are still to be read.
    at: usize,
    end: usize,
}

impl Chunk {
    /// Keeps the memory.
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.notices.clear();
        self.at = 0;
        self.end = 0;
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.end >= CHUNK_BYTES
    }

    /// Adds a record with this header, for the caller to complete.
    #[inline(always)]
    fn add(&mut self, header: Header) -> &mut [u8] {
        let (start, length) = (self.end, u32::from_le_bytes(bytes_at(&header, LENGTH_AT)) as usize);
        self.end += length;
        if self.bytes.len() < self.end + INLINE_BYTES {
            self.grow();
        }
        let record = &mut self.bytes[start..start + length];
        record[..HEADER_BYTES].copy_from_slice(&header);
        record
    }

    /// Zeroing takes many lines of memory at once from the core that last read them. Where the cores share no cache, taking
    /// them a record at a time doubles the time.
    #[cold]
    fn grow(&mut self) {
        self.bytes.resize((self.end + INLINE_BYTES).next_multiple_of(CLAIMED_BYTES), 0);
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, event: &Event<'_>) {
        match event {
            Event::Message(message) => {
                let bytes = message.as_bytes();
                self.add(header_of(message))[HEADER_BYTES..][..bytes.len()].copy_from_slice(bytes);
            }
            Event::Notice(notice) => self.push_notice(*notice),
        }
    }

    #[cold]
    fn push_notice(&mut self, notice: Notice) {
        self.add(header(Seq(0), Timestamp(0), Channel(0), Via::Live, NOTICE, HEADER_BYTES));
        self.notices.push_back(notice);
    }

    /// As a message of channel 0 that was never sent.
    #[inline(always)]
    pub(crate) fn push_tick(&mut self, seq: Seq, tick: &LentTick<'_>) {
        // With its kind known, a body is one copy of a fixed size.
        match *tick.body {
            Body::Quote(quote) => self.push_body(seq, tick, Body::Quote(quote)),
            Body::Trade(trade) => self.push_body(seq, tick, Body::Trade(trade)),
            body => match Notice::about_a_source(Channel(0), seq, tick.time, Via::Live, &body) {
                Some(notice) => self.push_notice(notice),
                None => self.push_body(seq, tick, body),
            },
        }
    }

    #[inline(always)]
    fn push_body(&mut self, seq: Seq, tick: &LentTick<'_>, body: Body<'_>) {
        let (topic, content) = (tick.topic.as_bytes(), Content::new(tick.time, body).with_source_stamp(tick.stamp));
        let length = HEADER_BYTES + content.message_bytes(topic).expect("it is a tick");
        let record = self.add(header(seq, Timestamp(0), Channel(0), Via::Live, Kind::of(&body) as u8, length));
        let fits = FrameBuilder::new(Session(0), Channel(0), seq).push_parts(record, topic, &content, 0);
        assert!(fits, "any tick fits an empty frame");
    }

    #[inline(always)]
    pub(crate) fn is_drained(&self) -> bool {
        self.at == self.end
    }

    /// The next event, which stays.
    #[inline(always)]
    pub(crate) fn first(&self) -> Option<Event<'_>> {
        match &self.bytes[self.at..] {
            _ if self.is_drained() => None,
            record if record[KIND_AT] == NOTICE => self.notices.front().copied().map(Event::Notice),
            record => Some(Event::Message(view(record))),
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<Event<'_>> {
        let record = self.bytes.get(self.at..self.end).filter(|rest| !rest.is_empty())?;
        self.at += u32::from_le_bytes(bytes_at(record, LENGTH_AT)) as usize;
        if record[KIND_AT] == NOTICE {
            self.notices.pop_front().map(Event::Notice)
        } else {
            Some(Event::Message(view(record)))
        }
    }

    /// The next event, if it is a short message.
    #[inline(always)]
    pub(crate) fn pop_short(&mut self) -> Option<Short<'_>> {
        let record = Short::at_start_of(self.bytes.get(self.at..).filter(|_| !self.is_drained())?)?;
        self.at += record.length();
        Some(record)
    }

    /// Fetches about this many short messages from the core that wrote them, with the waits overlapping.
    #[inline(always)]
    pub(crate) fn warm(&self, messages: usize) {
        let ahead = self.bytes.get(self.at..self.end).unwrap_or_default();
        let lines = ahead.as_chunks::<CACHE_LINE_BYTES>().0.iter().take(messages * INLINE_BYTES / CACHE_LINE_BYTES);
        std::hint::black_box(lines.fold(0, |all, line| all ^ line[0]));
    }

    /// What `pop_short` would give.
    #[inline(always)]
    pub(crate) fn upcoming(&self) -> impl Iterator<Item = Short<'_>> {
        let mut at = self.at;
        std::iter::from_fn(move || {
            let record = Short::at_start_of(self.bytes.get(at..).filter(|_| at < self.end)?)?;
            at += record.length();
            Some(record)
        })
    }
}
