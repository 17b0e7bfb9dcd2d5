//! When a file's latest trades happened. A correction has only the time of its own message, and its price belongs to the
//! time of the trade that it corrects.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use tickcast_wire::{Cancel, Timestamp};

/// How many trades back a correction finds its own. They take 12 MB.
const MAX_TRADES: usize = 500_000;

#[derive(Default)]
pub(super) struct TradeTimes {
    /// The oldest first, each with the hashes of both ways in which a cancel may name it.
    trades: VecDeque<([u64; 2], Timestamp)>,
    hasher: RandomState,
}

impl TradeTimes {
    pub(super) fn is_empty(&self) -> bool {
        self.trades.is_empty()
    }

    /// Remembers the trade that `name` would take back.
    pub(super) fn add(&mut self, topic: &[u8], name: Cancel, time: Timestamp) {
        if self.trades.len() == MAX_TRADES {
            self.trades.pop_front();
        }
        self.trades.push_back((self.keys(topic, name), time));
    }

    /// The time of the latest trade with this id or, with none, this price and size.
    pub(super) fn find(&self, topic: &[u8], name: Cancel) -> Option<Timestamp> {
        let (keys, way) = (self.keys(topic, name), usize::from(name.id() == 0));
        self.trades.iter().rev().find(|(other, _)| other[way] == keys[way]).map(|&(_, time)| time)
    }

    fn keys(&self, topic: &[u8], name: Cancel) -> [u64; 2] {
        [self.hasher.hash_one((topic, name.id())), self.hasher.hash_one((topic, name.price(), name.size()))]
    }
}
