//! What waits for room in the queue under conflation: everything in order, but of a kind that conflates, only the
//! newest message for each key.
//!
//! The newer message goes to the end, not into the old one's place, so sequence numbers still only rise. The busiest
//! topics would then never reach the front, so entries leave in rounds, and those of the current round are not
//! replaced.

use std::collections::{HashMap, VecDeque};

use tickcast_wire::Event;
use tickcast_wire::internal::{Kind, StateKey, StateRule};

use crate::queue::Entry;

const MAX_ENTRIES: usize = 1 << 17;
/// Of a member's progress, too, only the newest matters.
const PROGRESS_KEY: u128 = 0;

#[derive(Default)]
pub(super) struct ConflationBuffer {
    /// `None` where an entry was superseded.
    entries: VecDeque<Option<Entry>>,
    live: usize,
    /// How many of the first entries belong to the current round.
    round: usize,
    /// Where the entries that can be superseded are, counted from the end of that round.
    places: HashMap<u128, usize>,
}

fn key_of(entry: &Entry) -> Option<u128> {
    match entry.event() {
        Some(Event::Message(message)) => match Kind::of(&message.body()).state_rule() {
            StateRule::Latest { key, conflates } => conflates.then(|| StateKey::new(&message, key).fingerprint()),
            StateRule::Book | StateRule::Stateless => None,
        },
        Some(Event::Notice(_)) => None,
        None => Some(PROGRESS_KEY),
    }
}

impl ConflationBuffer {
    pub(super) fn len(&self) -> usize {
        self.live
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.live >= MAX_ENTRIES
    }

    /// Appends an entry, and returns the one that it supersedes.
    pub(super) fn push(&mut self, entry: Entry) -> Option<Entry> {
        if self.entries.len() - self.live > (self.live / 4).max(1024) {
            self.entries.retain(Option::is_some);
            for (place, entry) in self.entries.range(self.round..).flatten().enumerate() {
                key_of(entry).and_then(|key| self.places.insert(key, place));
            }
        }
        let earlier = key_of(&entry).and_then(|key| self.places.insert(key, self.entries.len() - self.round));
        let superseded = earlier.and_then(|place| self.entries[self.round + place].take());
        self.entries.push_back(Some(entry));
        self.live += usize::from(superseded.is_none());
        superseded
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        if self.round == 0 {
            self.entries.retain(Option::is_some);
            self.places.clear();
            self.round = self.live;
        }
        let entry = self.entries.pop_front()?;
        self.round -= 1;
        self.live -= 1;
        entry
    }
}
