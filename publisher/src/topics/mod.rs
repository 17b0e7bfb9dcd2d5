//! The topics that a publisher knows: each is checked and routed once, and has its last sequence number.
//!
//! A name is first sought among those with handles, so a topic's messages form one chain of predecessors however they
//! are published. A topic with a handle is kept. The others are forgotten when there are too many, which is safe: their next
//! message has no known predecessor, and a subscriber then waits for every earlier gap.

mod table;
#[cfg(test)]
mod tests;

use table::Table;
pub(crate) use table::TopicState;
use tickcast_wire::{Channel, Feed, Seq, TickError, Topic, TopicError};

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

pub(crate) struct Topics {
    feed: Feed,
    /// Random, and in every handle, so that that of another publisher or process is refused and not taken for another topic.
    publisher: u32,
    with_handles: Table,
    recent: Table,
}

impl Topics {
    pub(crate) fn new(feed: Feed) -> Self {
        let publisher = (tickcast_host::random() as u32).max(1);
        Self { feed, publisher, with_handles: Table::default(), recent: Table::default() }
    }

    #[inline(always)]
    pub(crate) fn by_name(&mut self, name: &[u8]) -> Result<&TopicState, Error> {
        if let Some(index) = self.with_handles.find(name) {
            return Ok(&self.with_handles.states()[index]);
        }
        let index = match self.recent.find(name) {
            Some(index) => index,
            None => self.add_recent(name)?,
        };
        Ok(&self.recent.states()[index])
    }

    /// It gives the topic's name too.
    #[inline(always)]
    pub(crate) fn by_handle(&self, handle: TopicHandle) -> Result<(&[u8], &TopicState), Error> {
        match self.with_handles.states().get(handle.index as usize) {
            Some(state) if handle.publisher == self.publisher => Ok((self.with_handles.name(state), state)),
            _ => Err(Error::UnknownHandle),
        }
    }

    /// A topic always gets the same handle.
    pub(crate) fn handle(&mut self, name: &[u8]) -> Result<TopicHandle, Error> {
        let index = match self.with_handles.find(name) {
            Some(index) => index,
            None if self.with_handles.states().len() == TopicHandle::LIMIT => {
                return Err(Error::TooManyHandles { limit: TopicHandle::LIMIT });
            }
            None => {
                let last = self.recent.find(name).map_or(Seq(0), |index| self.recent.states()[index].last());
                self.with_handles.insert(name, self.check_and_route(name)?, last)
            }
        };
        Ok(TopicHandle { publisher: self.publisher, index: index as u32 })
    }

    #[cold]
    fn add_recent(&mut self, name: &[u8]) -> Result<usize, Error> {
        let channel = self.check_and_route(name)?;
        if self.recent.states().len() == RECENT_TOPICS_PER_CHANNEL * self.feed.channels.len() {
            self.recent.clear();
        }
        Ok(self.recent.insert(name, channel, Seq(0)))
    }

    fn check_and_route(&self, name: &[u8]) -> Result<Channel, Error> {
        let topic = str::from_utf8(name).map_err(|_| TopicError::NotUtf8).and_then(Topic::new);
        let name = topic.map_err(TickError::from)?.as_str();
        self.feed.route(name).ok_or_else(|| Error::NoChannel(name.into()))
    }
}
