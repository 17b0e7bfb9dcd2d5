//! The orders that a conflating reader may have, so that one which comes and goes while it is behind can be left out whole.
//!
//! An order's message does not say whether it is new. Without this, a reader would need a removal for every order, and could
//! never catch up.

use std::collections::{HashMap, HashSet};

use tickcast_wire::{Body, Channel, Decimal, Message};

use crate::Start;
use crate::engine::{ChannelSet, Settings, Signal};
use crate::queue::Entry;

/// Past this many it gives up. An order whose removal was lost stays until its book is cleared.
const MAX_ORDERS: usize = 20_000_000;

/// It may have too many, and never too few.
#[derive(Default)]
pub struct KnownOrders {
    by_topic: HashMap<Box<[u8]>, HashSet<u64>>,
    count: usize,
    /// A snapshot is wanted on these, and may bring any order that rests meanwhile.
    recovering: ChannelSet,
}

impl KnownOrders {
    /// `None` for a reader that resumes, since it may have kept books from before.
    pub fn new(settings: &Settings) -> Option<Self> {
        let is_fresh = matches!(settings.start, Start::Live | Start::Earliest | Start::Snapshot);
        (is_fresh && settings.group.is_none()).then(Self::default)
    }

    /// The reader has asked for a channel's snapshot.
    pub fn want_snapshot(&mut self, channel: Channel) {
        self.recovering.insert(channel);
    }

    /// Takes note of the stream's next entry, and says in it whether it is fleeting.
    #[inline]
    pub fn note(&mut self, entry: &mut Entry) {
        match entry {
            Entry::Message { message, is_fleeting, .. } => {
                let message = message.as_message();
                *is_fleeting = self.apply(&message) && !self.recovering.contains(message.channel());
            }
            Entry::Signal(signal) => {
                if let Signal::Snapshot { channel, pieces, .. } = &**signal {
                    self.recovering.remove(*channel);
                    // A `clear` in it is older than the orders that have come since.
                    for order in pieces.messages(*channel).filter(|it| matches!(it.body(), Body::Order(_))) {
                        self.apply(&order);
                    }
                }
            }
            Entry::Notice(_) | Entry::Progress(_) => {}
        }
    }

    /// Returns whether it is a removal, or adds an order that is surely new.
    #[inline]
    fn apply(&mut self, message: &Message<'_>) -> bool {
        let topic = message.topic_bytes();
        match message.body() {
            Body::Order(_) if self.count > MAX_ORDERS => false,
            Body::Order(order) if order.size() == Some(Decimal::default()) => {
                self.count -= usize::from(self.by_topic.get_mut(topic).is_some_and(|ids| ids.remove(&order.id())));
                true
            }
            Body::Order(order) => {
                let is_new = match self.by_topic.get_mut(topic) {
                    Some(ids) => ids.insert(order.id()),
                    None => self.by_topic.entry(topic.into()).or_default().insert(order.id()),
                };
                self.count += usize::from(is_new);
                if self.count > MAX_ORDERS {
                    self.by_topic = HashMap::new();
                }
                is_new
            }
            Body::Clear(_) => {
                self.count -= self.by_topic.remove(topic).map_or(0, |ids| ids.len());
                false
            }
            _ => false,
        }
    }
}
