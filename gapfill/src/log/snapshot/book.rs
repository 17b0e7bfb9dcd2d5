//! The messages of one topic's book that are still true: its last `clear`, each level's last message, and for each
//! resting order the one that gave it its place and the last that kept it.
//!
//! They are in no order, since their sequence numbers give the queues. A snapshot shares them with the book, which
//! copies them if it changes while the snapshot is being sent.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use hashbrown::HashTable;
use tickcast_wire::{Message, Seq};

use super::entry::{Effect, Entry, Key, NO_LINK, Scratch};

/// A book may have this many vacant entries whatever its size, so that a small one is not rebuilt again and again.
const SPARE_ENTRIES: usize = 32;
/// What the bytes of an irregular message take beside their length.
const IRREGULAR_OVERHEAD_BYTES: usize = 64;

/// Where a book's messages begin.
#[derive(Clone, Copy)]
pub(super) enum Start {
    /// It has had none.
    Nothing,
    /// With its channel. The entry only marks the place of its first message.
    First(Entry),
    Clear(Entry),
    /// It is not whole, and keeps nothing until a `clear`. The entry is its stand-in.
    Refused(Entry),
}

#[derive(Clone, Default)]
struct Messages {
    entries: Vec<Entry>,
    irregular: BTreeMap<Seq, Box<[u8]>>,
}

pub(super) struct Book {
    topic: Arc<[u8]>,
    /// Empty while they are `shared`.
    own: Messages,
    shared: Option<Arc<Messages>>,
    /// The place of each level, and of the message that gave each order its place.
    places: HashTable<u32>,
    first_vacant: u32,
    vacant: u32,
    /// Its entries that are in use, and as many more as its irregular messages take room for.
    weight: usize,
    pub(super) start: Start,
    /// In mid-event: a stand-in in the place of the event's first message.
    pub(super) open: Option<Entry>,
    /// The end of an event of this book is awaited, among messages that are yet to be applied.
    pub(super) is_awaited: bool,
}

/// A book at one moment.
pub(super) struct FrozenBook {
    topic: Arc<[u8]>,
    messages: Arc<Messages>,
    pub(super) start: Start,
    pub(super) open: Option<Entry>,
}

/// Ids are often consecutive, or share their low bits.
#[inline]
fn hash((word, kind): Key) -> u64 {
    let product = u128::from(word ^ u64::from(kind) << 32 ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(26)
}

fn irregular_weight(bytes: &[u8]) -> usize {
    (bytes.len() + IRREGULAR_OVERHEAD_BYTES).div_ceil(size_of::<Entry>())
}

impl Book {
    pub(super) fn new(topic: &[u8]) -> Self {
        Self {
            topic: topic.into(),
            own: Messages::default(),
            shared: None,
            places: HashTable::new(),
            first_vacant: NO_LINK,
            vacant: 0,
            weight: 0,
            start: Start::Nothing,
            open: None,
            is_awaited: false,
        }
    }

    #[inline]
    pub(super) fn topic(&self) -> &[u8] {
        &self.topic
    }

    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    /// `entry` and `effect` are those of `message`.
    #[inline]
    pub(super) fn apply(&mut self, entry: Entry, effect: Effect, message: &Message<'_>) {
        match (effect, &self.start) {
            (Effect::Clear, _) => self.restart(Start::Clear(entry)),
            (_, Start::Refused(_)) => return,
            (Effect::Unknown, _) => return self.refuse(entry),
            (Effect::Remove, _) => return self.remove(entry.key()),
            (Effect::Put, _) => self.put(entry),
        }
        if entry.is_irregular() {
            self.weight += irregular_weight(message.as_bytes());
            self.own.irregular.insert(entry.seq, message.as_bytes().into());
        }
    }

    /// Gives it up until its next `clear`, with a stand-in in the place of this message of its own.
    #[cold]
    pub(super) fn refuse(&mut self, place: Entry) {
        self.restart(Start::Refused(place.as_clear(true)));
    }

    /// The latest message that it has kept.
    #[cold]
    pub(super) fn latest(&self) -> Option<Entry> {
        let entries = self.shared.as_deref().unwrap_or(&self.own).entries.iter().copied();
        entries.chain(self.start.entry()).max_by_key(|entry| entry.seq)
    }

    pub(super) fn freeze(&mut self) -> FrozenBook {
        let messages = self.shared.get_or_insert_with(|| Arc::new(mem::take(&mut self.own))).clone();
        FrozenBook { topic: self.topic.clone(), messages, start: self.start, open: self.open }
    }

    #[inline]
    fn thaw(&mut self) {
        if let Some(shared) = self.shared.take() {
            self.own = Arc::unwrap_or_clone(shared);
        }
    }

    fn restart(&mut self, start: Start) {
        // Some sources clear a shallow book with every event.
        if self.shared.take().is_some() || self.own.entries.capacity() > 4 * SPARE_ENTRIES {
            self.own.entries = Vec::new();
            self.places = HashTable::new();
        }
        self.own.entries.clear();
        self.own.irregular.clear();
        self.places.clear();
        self.first_vacant = NO_LINK;
        self.vacant = 0;
        self.weight = 0;
        self.start = start;
    }

    #[inline]
    fn put(&mut self, entry: Entry) {
        self.thaw();
        let key = entry.key();
        let Some(&at) = self.places.find(hash(key), |&at| self.own.entries[at as usize].key() == key) else {
            let at = self.occupy(entry);
            self.places.insert_unique(hash(key), at, |&at| hash(self.own.entries[at as usize].key()));
            return;
        };
        let placed = self.own.entries[at as usize];
        self.vacate(placed.link());
        if entry.keeps_place_of(&placed) {
            let link = self.occupy(entry);
            self.own.entries[at as usize].set_link(link);
        } else {
            self.forget_bytes(at);
            self.own.entries[at as usize] = entry;
        }
    }

    #[inline]
    fn remove(&mut self, key: Key) {
        self.thaw();
        let Ok(found) = self.places.find_entry(hash(key), |&at| self.own.entries[at as usize].key() == key) else {
            return;
        };
        let (at, _) = found.remove();
        self.vacate(self.own.entries[at as usize].link());
        self.vacate(at);
        if self.vacant as usize > self.own.entries.len() / 4 + SPARE_ENTRIES {
            self.compact();
        }
    }

    #[inline]
    fn occupy(&mut self, entry: Entry) -> u32 {
        let entries = &mut self.own.entries;
        self.weight += 1;
        if self.first_vacant != NO_LINK {
            self.vacant -= 1;
            let next = mem::replace(&mut entries[self.first_vacant as usize], entry).link();
            return mem::replace(&mut self.first_vacant, next);
        }
        // Doubling would leave a third of all the memory unused.
        if entries.len() == entries.capacity() {
            entries.reserve_exact(entries.len() / 8 + 4);
        }
        entries.push(entry);
        entries.len() as u32 - 1
    }

    #[inline]
    fn vacate(&mut self, at: u32) {
        if at != NO_LINK {
            self.forget_bytes(at);
            let entry = &mut self.own.entries[at as usize];
            entry.seq = Seq(0);
            entry.set_link(mem::replace(&mut self.first_vacant, at));
            self.vacant += 1;
            self.weight -= 1;
        }
    }

    #[inline]
    fn forget_bytes(&mut self, at: u32) {
        let entry = &self.own.entries[at as usize];
        if entry.is_irregular() {
            self.weight -= self.own.irregular.remove(&entry.seq).map_or(0, |bytes| irregular_weight(&bytes));
        }
    }

    /// Gives back the memory of what has been removed.
    #[cold]
    fn compact(&mut self) {
        let old = &self.own.entries;
        let mut entries = Vec::with_capacity(old.len() - self.vacant as usize);
        for place in &mut self.places {
            let mut placed = old[*place as usize];
            if placed.link() != NO_LINK {
                entries.push(old[placed.link() as usize]);
                placed.set_link(entries.len() as u32 - 1);
            }
            *place = entries.len() as u32;
            entries.push(placed);
        }
        self.places.shrink_to_fit(|&at| hash(entries[at as usize].key()));
        self.own.entries = entries;
        self.first_vacant = NO_LINK;
        self.vacant = 0;
    }
}

impl Start {
    pub(super) fn entry(self) -> Option<Entry> {
        match self {
            Self::Nothing => None,
            Self::First(entry) | Self::Clear(entry) | Self::Refused(entry) => Some(entry),
        }
    }
}

impl FrozenBook {
    /// Its orders and levels, among vacant entries.
    pub(super) fn entries(&self) -> &[Entry] {
        &self.messages.entries
    }

    /// What is given in its place, if it is not whole.
    pub(super) fn stand_in(&self) -> Option<Entry> {
        if let Start::Refused(stand_in) = self.start { Some(stand_in) } else { self.open }
    }

    #[inline]
    pub(super) fn message<'a>(&'a self, entry: &Entry, scratch: &'a mut Scratch) -> Message<'a> {
        let bytes = entry.is_irregular().then(|| self.messages.irregular.get(&entry.seq)).flatten();
        entry.message(&self.topic, bytes.map(|bytes| &**bytes), scratch)
    }
}
