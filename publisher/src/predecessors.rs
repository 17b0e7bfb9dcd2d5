//! Remembers each topic's last sequence number, in bounded memory. A message's `back` field holds the distance to its
//! predecessor: the previous message of its topic.
//!
//! Forgetting is safe: 0 means "not known", and a subscriber then waits for every earlier gap. So is a collision of
//! hashes: the two topics form one chain, which holds every earlier message of each.

use tickcast_wire::Seq;
use xxhash_rust::xxh3::xxh3_64;

/// The table starts small and doubles, since its size costs misses of the processor's caches.
const INITIAL_SLOTS: usize = 1 << 10;
/// 4 MiB, half full at 131,072 topics. When more come, everything is forgotten.
const MAX_SLOTS: usize = 1 << 18;

/// A topic's hash. It is never 0, which marks a free slot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Key(u64);

impl Key {
    #[inline(always)]
    fn of(topic: &str) -> Self {
        let bytes = topic.as_bytes();
        let hash = match (bytes.first_chunk(), bytes.last_chunk()) {
            // Most topics are two words that overlap. The constants' bytes are not UTF-8, so neither factor can be 0.
            (Some(first), Some(last)) if bytes.len() <= 16 => {
                let first = u64::from_le_bytes(*first) ^ 0xff37_79b9_7f4a_7c15;
                let last = u64::from_le_bytes(*last) ^ 0xfee8_d6b8_6659_fd93;
                let product = u128::from(first) * u128::from(last);
                ((product >> 64) as u64 ^ product as u64)
                    .wrapping_add(bytes.len() as u64 * 2)
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            }
            _ => xxh3_64(bytes),
        };
        Self(hash | 1)
    }
}

/// A message of the open frame, whose `back` is yet to be found.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unlinked {
    key: Key,
    offset: u32,
    /// The slot that probably has its topic.
    likely: u32,
}

impl Unlinked {
    #[inline(always)]
    pub(crate) fn new(topic: &str, offset: usize) -> Self {
        Self { key: Key::of(topic), offset: offset as u32, likely: 0 }
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    key: Key,
    last: u64,
}

/// One channel's table: open addressing, at most half full.
pub(crate) struct PredecessorTable {
    slots: Vec<Slot>,
    topics: usize,
}

impl PredecessorTable {
    pub(crate) fn new() -> Self {
        Self { slots: vec![Slot::default(); INITIAL_SLOTS], topics: 0 }
    }

    /// Records that these messages start at sequence number `first`, and gives `link` each one's offset and its
    /// distance to its predecessor. A whole frame is looked up before any change, so that cache misses overlap.
    #[inline]
    pub(crate) fn advance(&mut self, messages: &mut [Unlinked], first: Seq, mut link: impl FnMut(usize, u32)) {
        for message in &mut *messages {
            // Nearly every topic is in one of its first two slots, but which of them cannot be predicted.
            let home = self.home(message.key);
            message.likely =
                ((home + usize::from(self.slots[home].key != message.key)) & (self.slots.len() - 1)) as u32;
        }
        for (&Unlinked { key, offset, likely }, seq) in messages.iter().zip(first.0..) {
            let last = match &mut self.slots[likely as usize] {
                slot if slot.key == key => std::mem::replace(&mut slot.last, seq),
                _ => self.replace(key, seq),
            };
            link(offset as usize, u32::try_from(seq - last).unwrap_or(0));
        }
    }

    /// Returns the topic's last sequence number, or `seq` itself if it is new.
    #[cold]
    fn replace(&mut self, key: Key, seq: u64) -> u64 {
        let place = self.place(key);
        if self.slots[place].key != key {
            self.insert(Slot { key, last: seq });
            return seq;
        }
        std::mem::replace(&mut self.slots[place].last, seq)
    }

    #[inline]
    fn home(&self, key: Key) -> usize {
        (key.0 >> 32) as usize & (self.slots.len() - 1)
    }

    /// The slot that has this key, or the free one where it belongs.
    #[inline]
    fn place(&self, key: Key) -> usize {
        let mut place = self.home(key);
        while self.slots[place].key != key && self.slots[place].key != Key::default() {
            place = (place + 1) & (self.slots.len() - 1);
        }
        place
    }

    #[cold]
    fn insert(&mut self, slot: Slot) {
        // While it can grow it is kept a quarter full, so that most topics are in their first slot.
        if self.topics * 4 >= self.slots.len() && self.slots.len() < MAX_SLOTS {
            let larger = vec![Slot::default(); self.slots.len() * 2];
            for old in std::mem::replace(&mut self.slots, larger).into_iter().filter(|old| old.key != Key::default()) {
                let place = self.place(old.key);
                self.slots[place] = old;
            }
        } else if self.topics * 2 >= self.slots.len() {
            self.slots.fill(Slot::default());
            self.topics = 0;
        }
        let place = self.place(slot.key);
        self.slots[place] = slot;
        self.topics += 1;
    }
}

#[cfg(test)]
mod tests;
