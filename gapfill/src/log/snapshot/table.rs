//! The last message of each topic and kind, in bounded memory and with no allocation for a topic that it has seen.

use tickcast_wire::{Channel, Message, Seq, Timestamp, Via};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::log::archive::record::take_words;

/// The arena has this much for each value that is allowed, and no less than the least.
const BYTES_PER_VALUE: usize = 128;
const LEAST_BYTES: usize = 96 << 20;
/// A value's number and send time, which come before its message.
const PREFIX_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Where the value is in the arena, in words of 8 bytes.
    word: u32,
    /// How many bytes it may take there; 0 if the slot is free.
    room: u16,
    /// Part of its key's hash, to pass over other keys without touching the arena.
    tag: u16,
}

/// An open-addressed hash table whose keys are read from its values, which a map would have to store again.
#[derive(Default)]
pub(super) struct Table {
    slots: Vec<Slot>,
    arena: Vec<u8>,
    count: usize,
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
pub(super) fn encode(message: &Message<'_>, out: &mut [u8]) {
    out[..8].copy_from_slice(&message.seq().0.to_le_bytes());
    out[8..PREFIX_BYTES].copy_from_slice(&message.send_time().0.to_le_bytes());
    out[PREFIX_BYTES..][..message.as_bytes().len()].copy_from_slice(message.as_bytes());
}

impl Table {
    pub(super) fn bytes(&self) -> usize {
        self.arena.len()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Message<'_>> {
        self.slots.iter().filter_map(|slot| self.value(*slot))
    }

    #[inline]
    fn value(&self, slot: Slot) -> Option<Message<'_>> {
        decode(&self.arena[slot.word as usize * 8..][..slot.room.into()])
    }

    /// The slot of this message's topic and kind, or the free one where it belongs; and its tag.
    #[inline]
    fn find(&self, message: &Message<'_>) -> (usize, u16) {
        let hash = xxh3_64_with_seed(message.topic_bytes(), message.kind_code().into());
        let (mut place, tag) = (hash as usize & (self.slots.len() - 1), (hash >> 48) as u16);
        let is_same =
            |it: Message<'_>| it.topic_bytes() == message.topic_bytes() && it.kind_code() == message.kind_code();
        loop {
            let slot = self.slots[place];
            if slot.room == 0 || slot.tag == tag && self.value(slot).is_some_and(is_same) {
                return (place, tag);
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
    }

    /// Keeps the message unless it has a later one, within a limit on the number of values.
    #[inline]
    pub(super) fn put(&mut self, message: &Message<'_>, limit: usize) -> Result<(), Full> {
        if self.count * 2 >= self.slots.len() {
            self.grow();
        }
        let ((place, tag), bytes) = (self.find(message), encoded_bytes(message));
        let slot = &mut self.slots[place];
        let held = self.arena[slot.word as usize * 8..][..slot.room.into()].first_chunk();
        if held.is_some_and(|seq| u64::from_le_bytes(*seq) > message.seq().0) {
            return Ok(());
        }
        if usize::from(slot.room) < bytes {
            // Doubling bounds what a payload that keeps growing leaves behind.
            let (room, is_new) = (bytes.max(2 * usize::from(slot.room)), slot.room == 0);
            if self.arena.len() + room > LEAST_BYTES.max(limit * BYTES_PER_VALUE) || is_new && self.count >= limit {
                return Err(Full);
            }
            *slot = Slot { word: (self.arena.len() / 8) as u32, room: room as u16, tag };
            self.arena.resize(self.arena.len() + room, 0);
            self.count += usize::from(is_new);
        }
        encode(message, &mut self.arena[slot.word as usize * 8..]);
        Ok(())
    }

    /// A table of the values that are `wanted`.
    #[cold]
    pub(super) fn select(&self, wanted: impl Fn(&Message<'_>) -> bool) -> Self {
        let mut table = Self::default();
        self.values().filter(wanted).for_each(|value| drop(table.put(&value, u32::MAX as usize)));
        table
    }

    /// The number after the oldest eighth of the values.
    #[cold]
    pub(super) fn oldest_end(&self) -> Seq {
        let mut numbers: Vec<_> = self.values().map(|value| value.seq()).collect();
        *numbers.select_nth_unstable(self.count / 8).1 + 1
    }

    #[cold]
    fn grow(&mut self) {
        let slots = vec![Slot::default(); (self.slots.len() * 2).max(256)];
        for slot in std::mem::replace(&mut self.slots, slots) {
            if let Some((place, _)) = self.value(slot).map(|value| self.find(&value)) {
                self.slots[place] = slot;
            }
        }
    }
}
