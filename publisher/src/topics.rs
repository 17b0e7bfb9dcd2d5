//! The topics that a publisher knows: each is checked and routed once, and has its last sequence number.
//!
//! A topic is in at most one place, so its messages form one chain of predecessors whether they are published by name or
//! by handle. A topic with a handle is kept. The others are forgotten when there are too many, which is safe: their next
//! message has no known predecessor, and a subscriber then waits for every earlier gap.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hashbrown::HashTable;
use tickcast_wire::internal::checked_topic;
use tickcast_wire::{Channel, Feed, Seq, TickError, Topic};
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;

/// How many topics without a handle are remembered, for each channel of the feed.
const RECENT_TOPICS_PER_CHANNEL: usize = 1 << 17;

/// A topic that one publisher has checked and routed. It is valid with that publisher only, for as long as that is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TopicHandle {
    publisher: u32,
    index: u32,
}

impl TopicHandle {
    /// The most handles that a publisher gives.
    pub const LIMIT: usize = 1 << 22;

    /// The handle as a number, which is never 0.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.publisher) << 32 | u64::from(self.index)
    }

    /// The handle that [`to_bits`](Self::to_bits) gave this number for. A publisher refuses any that it did not give.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self { publisher: (bits >> 32) as u32, index: bits as u32 }
    }
}

/// What is known of a topic.
pub(crate) struct TopicState {
    /// 0 before its first message.
    last: Seq,
    name_offset: u32,
    name_bytes: u8,
    pub(crate) channel: Channel,
}

impl TopicState {
    /// Records the topic's next message, and returns the distance back to its previous one, or 0 if that is not known.
    #[inline(always)]
    pub(crate) fn advance(&mut self, seq: Seq) -> u32 {
        let last = std::mem::replace(&mut self.last, seq);
        if last == Seq(0) { 0 } else { u32::try_from(seq.0 - last.0).unwrap_or(0) }
    }

    #[inline(always)]
    fn name<'a>(&self, names: &'a str) -> &'a str {
        &names[self.name_offset as usize..self.name_offset as usize + usize::from(self.name_bytes)]
    }
}

pub(crate) struct Topics {
    feed: Feed,
    /// In every handle, so that another publisher's is refused and not taken for another topic.
    publisher: u32,
    with_handles: Table,
    recent: Table,
}

impl Topics {
    pub(crate) fn new(feed: Feed) -> Self {
        static NEXT_PUBLISHER: AtomicU32 = AtomicU32::new(1);
        let publisher = NEXT_PUBLISHER.fetch_add(1, Relaxed);
        Self { feed, publisher, with_handles: Table::default(), recent: Table::default() }
    }

    #[inline(always)]
    pub(crate) fn by_name<'a>(&mut self, name: &'a str) -> Result<(Topic<'a>, &mut TopicState), Error> {
        let hash = hash(name);
        let state = if let Some(index) = self.recent.find(hash, name) {
            &mut self.recent.states[index]
        } else {
            self.find_or_add(hash, name)?
        };
        Ok((checked_topic(name), state))
    }

    #[inline(always)]
    pub(crate) fn by_handle(&mut self, handle: TopicHandle) -> Result<(Topic<'_>, &mut TopicState), Error> {
        match self.with_handles.states.get_mut(handle.index as usize) {
            Some(state) if handle.publisher == self.publisher => {
                Ok((checked_topic(state.name(&self.with_handles.names)), state))
            }
            _ => Err(Error::UnknownHandle),
        }
    }

    /// A topic always gets the same handle.
    pub(crate) fn handle(&mut self, name: &str) -> Result<TopicHandle, Error> {
        let hash = hash(name);
        let index = match self.with_handles.find(hash, name) {
            Some(index) => index,
            None if self.with_handles.states.len() == TopicHandle::LIMIT => {
                return Err(Error::TooManyHandles { limit: TopicHandle::LIMIT });
            }
            None => {
                let channel = self.check_and_route(name)?;
                let last = self.recent.remove(hash, name).unwrap_or(Seq(0));
                self.with_handles.insert(hash, name, channel, last)
            }
        };
        Ok(TopicHandle { publisher: self.publisher, index: index as u32 })
    }

    #[inline(never)]
    fn find_or_add(&mut self, hash: u64, name: &str) -> Result<&mut TopicState, Error> {
        if let Some(index) = self.with_handles.find(hash, name) {
            return Ok(&mut self.with_handles.states[index]);
        }
        let channel = self.check_and_route(name)?;
        if self.recent.states.len() == RECENT_TOPICS_PER_CHANNEL * self.feed.channels.len() {
            self.recent.clear();
        }
        let index = self.recent.insert(hash, name, channel, Seq(0));
        Ok(&mut self.recent.states[index])
    }

    fn check_and_route(&self, name: &str) -> Result<Channel, Error> {
        Topic::new(name).map_err(TickError::from)?;
        self.feed.route(name).ok_or_else(|| Error::NoChannel(name.into()))
    }
}

/// Topics in order of insertion, which can be found by name.
#[derive(Default)]
struct Table {
    states: Vec<TopicState>,
    /// End to end. The limits keep them below 4 GiB.
    names: String,
    indexes: HashTable<u32>,
}

impl Table {
    #[inline(always)]
    fn find(&self, hash: u64, name: &str) -> Option<usize> {
        // `HashTable::find` calls its test through a pointer.
        let mut candidates = self.indexes.iter_hash(hash).map(|&index| index as usize);
        candidates.find(
            #[inline(always)]
            |&index| is_same(self.states[index].name(&self.names), name),
        )
    }

    fn insert(&mut self, name_hash: u64, name: &str, channel: Channel, last: Seq) -> usize {
        let Self { states, names, indexes } = self;
        states.push(TopicState { last, name_offset: names.len() as u32, name_bytes: name.len() as u8, channel });
        names.push_str(name);
        indexes.insert_unique(name_hash, states.len() as u32 - 1, |&index| hash(states[index as usize].name(names)));
        states.len() - 1
    }

    /// Returns the topic's last sequence number.
    fn remove(&mut self, hash: u64, name: &str) -> Option<Seq> {
        let index = self.find(hash, name)?;
        self.indexes.find_entry(hash, |&other| other as usize == index).ok()?.remove();
        Some(self.states[index].last)
    }

    fn clear(&mut self) {
        self.states.clear();
        self.names.clear();
        self.indexes.clear();
    }
}

/// Most topics are two words that overlap.
#[inline(always)]
fn as_words(name: &str) -> Option<[u64; 2]> {
    let bytes = Some(name.as_bytes()).filter(|bytes| bytes.len() <= 16)?;
    Some([u64::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?)])
}

#[inline(always)]
fn is_same(known: &str, name: &str) -> bool {
    known.len() == name.len() && as_words(name).map_or_else(|| known == name, |words| as_words(known) == Some(words))
}

#[inline(always)]
fn hash(name: &str) -> u64 {
    let Some([first, last]) = as_words(name) else { return xxh3_64(name.as_bytes()) };
    // The constants' bytes are not UTF-8, so neither factor can be 0.
    let product = u128::from(first ^ 0xff37_79b9_7f4a_7c15) * u128::from(last ^ 0xfee8_d6b8_6659_fd93);
    (product >> 64) as u64 ^ product as u64
}

#[cfg(test)]
mod tests;
