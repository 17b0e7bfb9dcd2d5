//! The latest message for each state key, in bounded memory and with no allocation for a key that it has seen.
//!
//! The messages lie in one arena. The hash table holds only their places, and reads each key from its message.
//! A value's id is the first place that it had, which keeps its key even if the value has since moved.
//!
//! A topic's trades and cancels have one key. The latest is its value, whether or not that is a trade that stands.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use tickcast_wire::internal::{Kind, StateKey, StateRule};
use tickcast_wire::{Body, Channel, Message, Seq, Timestamp, Via};

use super::earlier_trades::{EarlierTrades, pack, unpack};
use super::index::TopicIndex;
use super::selection::Selection;
use crate::log::archive::format::take_words;

/// The arena may take this much for each value that is allowed, or `MIN_ARENA_BYTES` if that is more.
const BYTES_PER_VALUE: usize = 128;
const MIN_ARENA_BYTES: usize = 96 << 20;
/// A value's sequence number and send time, which come before its message.
pub(super) const PREFIX_BYTES: usize = 16;

/// A value's place in the arena.
#[derive(Clone, Copy)]
struct Place {
    /// Where it starts, in words of 8 bytes.
    word: u32,
    /// How many bytes it may take.
    room: u16,
}

#[derive(Default)]
pub(super) struct Table {
    places: HashTable<Place>,
    arena: Vec<u8>,
    index: TopicIndex,
    /// Some value has outgrown its first place.
    has_moved: bool,
    pub(super) earlier: EarlierTrades,
}

/// The table is at one of its limits.
pub(super) struct Full;

/// The value at the start of `bytes`, as the arena and a checkpoint hold it.
#[inline]
pub(super) fn decode(mut bytes: &[u8]) -> Option<Message<'_>> {
    let [seq, send_time] = take_words(&mut bytes)?;
    Message::parse(bytes, Channel(0), Seq(seq), Timestamp(send_time), Via::Snapshot)
}

#[inline]
pub(super) fn encoded_bytes(message: &Message<'_>) -> usize {
    PREFIX_BYTES + message.stride()
}

#[inline]
fn encode(message: &Message<'_>, out: &mut [u8]) {
    out[..8].copy_from_slice(&message.seq().0.to_le_bytes());
    out[8..PREFIX_BYTES].copy_from_slice(&message.send_time().0.to_le_bytes());
    out[PREFIX_BYTES..][..message.as_bytes().len()].copy_from_slice(message.as_bytes());
}

#[inline]
pub(super) fn append(message: &Message<'_>, out: &mut Vec<u8>) {
    let at = out.len();
    out.resize(at + encoded_bytes(message), 0);
    encode(message, &mut out[at..]);
}

/// The messages that have been appended to `bytes`.
#[inline]
pub(super) fn messages_in(mut bytes: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || decode(bytes).inspect(|message| bytes = &bytes[encoded_bytes(message)..]))
}

fn topic_at(arena: &[u8], word: u32) -> &[u8] {
    decode(&arena[word as usize * 8..]).map_or(&[], |value| value.topic_bytes())
}

/// What the message is the latest value of, if anything.
#[inline(always)]
fn key_of<'a>(message: &Message<'a>) -> Option<StateKey<'a>> {
    match Kind::of(&message.body()).state_rule() {
        StateRule::Latest { key, conflates: _ } => Some(StateKey::new(message, key)),
        StateRule::Trade => Some(StateKey::new(message, &[])),
        StateRule::Book | StateRule::Stateless | StateRule::Source => None,
    }
}

/// Whether it is a cancel or a trade that sets no price. As a value it shows only that its topic exists.
pub(super) fn is_no_last_trade(message: &Message<'_>) -> bool {
    match message.body() {
        Body::Trade(trade) => !trade.sets_price(),
        body => matches!(body, Body::Cancel(_)),
    }
}

/// As `==`, which calls `memcmp`. That costs more than comparing a short topic does.
#[inline(always)]
pub(super) fn is_same_topic(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        length if length != b.len() => false,
        8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        17..=32 => a.first_chunk::<16>() == b.first_chunk() && a.last_chunk::<16>() == b.last_chunk(),
        _ => a == b,
    }
}

impl Place {
    #[inline]
    fn value(self, arena: &[u8]) -> Option<Message<'_>> {
        decode(&arena[self.word as usize * 8..][..self.room.into()])
    }
}

impl Table {
    pub(super) fn bytes(&self) -> usize {
        self.arena.len() + self.earlier.bytes()
    }

    /// Mostly in the order of their topics, which spares the sorting in a table that is made of them.
    pub(super) fn ids(&self) -> &[u32] {
        self.index.ids()
    }

    pub(super) fn find(&mut self, selection: &Selection) -> Vec<u32> {
        self.index.find(selection, |word| topic_at(&self.arena, word))
    }

    #[inline]
    fn place_of(&self, key: StateKey<'_>) -> Option<Place> {
        let key_at = |place: &Place| key_of(&place.value(&self.arena)?);
        self.places.find(key.hash(), |place| key_at(place) == Some(key)).copied()
    }

    /// The word at which a value now is, and its message.
    fn value(&self, id: u32) -> Option<(u32, Message<'_>)> {
        let first = decode(&self.arena[id as usize * 8..])?;
        if !self.has_moved {
            return Some((id, first));
        }
        let place = self.place_of(key_of(&first)?)?;
        Some((place.word, place.value(&self.arena)?))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Message<'_>> {
        self.ids().iter().filter_map(|&id| Some(self.value(id)?.1))
    }

    /// Appends a value. Of trades that is the last that stands, if any does.
    pub(super) fn append_value(&self, id: u32, out: &mut Vec<u8>) {
        let Some((word, value)) = self.value(id) else { return };
        match is_no_last_trade(&value).then(|| self.earlier.of(word)?.last_price()).flatten() {
            Some(trade) => unpack(trade, value.topic(), |trade| append(trade, out)),
            None => append(&value, out),
        }
    }

    /// Shows `visit` all from which [`restore`](Self::restore) makes this table again.
    pub(super) fn visit_all(&self, mut visit: impl FnMut(&Message<'_>)) {
        for (word, value) in self.ids().iter().filter_map(|&id| self.value(id)) {
            let earlier = self.earlier.of(word).into_iter().flat_map(|trades| trades.iter());
            earlier.for_each(|trade| unpack(trade, value.topic(), &mut visit));
            visit(&value);
        }
    }

    /// Keeps the message unless it has a later one, within a limit on the number of values.
    #[inline]
    pub(super) fn put(&mut self, message: &Message<'_>, limit: usize) -> Result<(), Full> {
        let columns = match Kind::of(&message.body()).state_rule() {
            StateRule::Latest { key, conflates: _ } if message.kind_code() != Kind::Trade.wire_code() => key,
            // A body that is too short for a trade has the key of one too.
            StateRule::Trade | StateRule::Latest { key: _, conflates: _ } => {
                return self.put_trade(message, limit, true);
            }
            StateRule::Book | StateRule::Stateless | StateRule::Source => return Ok(()),
        };
        let key = StateKey::new(message, columns);
        // Nearly every message replaces an older one of its own size.
        let is_replaced = |held: Message<'_>| {
            (held.kind_code(), held.stride()) == (message.kind_code(), message.stride())
                && held.seq() <= message.seq()
                && is_same_topic(held.topic_bytes(), message.topic_bytes())
                && (columns.is_empty() || StateKey::new(&held, columns) == key)
        };
        match self.places.find(key.hash(), |place| place.value(&self.arena).is_some_and(is_replaced)) {
            Some(place) => encode(message, &mut self.arena[place.word as usize * 8..]),
            None => self.insert(message, limit)?,
        }
        Ok(())
    }

    /// As `put`, but a cancel has already taken its trade.
    pub(super) fn restore(&mut self, message: &Message<'_>, limit: usize) -> Result<(), Full> {
        match message.body() {
            Body::Cancel(_) => self.put_trade(message, limit, false),
            _ => self.put(message, limit),
        }
    }

    /// Takes a trade or a cancel. If there is no room for it, nothing changes.
    #[inline(never)]
    fn put_trade(&mut self, message: &Message<'_>, limit: usize, cancels: bool) -> Result<(), Full> {
        let key = StateKey::new(message, &[]);
        let Some((Place { mut word, room }, latest)) =
            self.place_of(key).and_then(|place| Some((place, place.value(&self.arena)?)))
        else {
            return self.insert(message, limit);
        };
        if message.seq() <= latest.seq() {
            // It fills a hole. Which trades the cancels since then took is no longer known, unless they are later still.
            self.earlier.forget_before(word, message.seq());
            return Ok(());
        }
        let may_correct = message.seq() == latest.seq() + 1 && matches!(latest.body(), Body::Cancel(_));
        if may_correct && message.as_trade().is_some() && self.earlier.is_outdated(word, message.time()) {
            return Ok(());
        }
        let replaced = pack(&latest);
        if encoded_bytes(message) <= room.into() {
            encode(message, &mut self.arena[word as usize * 8..]);
        } else {
            self.insert(message, limit)?;
            let moved_to = self.place_of(key).map_or(word, |place| place.word);
            self.earlier.moved(std::mem::replace(&mut word, moved_to), moved_to);
        }
        let cancel = if let Body::Cancel(cancel) = message.body() { cancels.then_some(cancel) } else { None };
        self.earlier.follow(word, replaced, cancel);
        Ok(())
    }

    /// Makes the message its key's value, unless that is later.
    #[inline(never)]
    fn insert(&mut self, message: &Message<'_>, limit: usize) -> Result<(), Full> {
        let Some(key) = key_of(message) else { return Ok(()) };
        let (arena, count) = (&mut self.arena, self.places.len());
        let key_at = |place: &Place| key_of(&place.value(arena)?);
        let hash_at = |place: &Place| key_at(place).map_or(0, |key| key.hash());
        let entry = self.places.entry(key.hash(), |place| key_at(place) == Some(key), hash_at);
        let mut place = match &entry {
            Entry::Occupied(held) if held.get().value(arena).is_some_and(|it| it.seq() > message.seq()) => {
                return Ok(());
            }
            Entry::Occupied(held) => *held.get(),
            Entry::Vacant(_) if count >= limit => return Err(Full),
            Entry::Vacant(_) => Place { word: 0, room: 0 },
        };
        let is_new = place.room == 0;
        if usize::from(place.room) < encoded_bytes(message) {
            // Doubling bounds what a payload that keeps growing leaves behind.
            let room = encoded_bytes(message).max(2 * usize::from(place.room));
            if arena.len() + room > MIN_ARENA_BYTES.max(limit * BYTES_PER_VALUE) {
                return Err(Full);
            }
            place = Place { word: (arena.len() / 8) as u32, room: room as u16 };
            arena.resize(arena.len() + room, 0);
            entry.insert(place);
            self.has_moved |= !is_new;
        }
        encode(message, &mut arena[place.word as usize * 8..]);
        if is_new {
            self.index.add(place.word, |word| topic_at(arena, word));
        }
        Ok(())
    }

    /// A table of the messages that are `wanted`.
    #[cold]
    pub(super) fn select(&self, wanted: impl Fn(&Message<'_>) -> bool) -> Self {
        let mut table = Self::default();
        self.visit_all(|message| {
            if wanted(message) {
                _ = table.restore(message, u32::MAX as usize);
            }
        });
        table
    }

    /// The sequence number after the oldest eighth of the values.
    #[cold]
    pub(super) fn oldest_end(&self) -> Seq {
        let mut seqs: Vec<_> = self.values().map(|value| value.seq()).collect();
        *seqs.select_nth_unstable(self.places.len() / 8).1 + 1
    }
}

#[cfg(test)]
mod tests;
