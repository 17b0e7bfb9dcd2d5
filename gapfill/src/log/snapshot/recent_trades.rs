//! One topic's latest trades that no cancel has taken.
//!
//! It forgets only what is older than every price that it keeps but the first. So a cancel whose trade is forgotten
//! takes at worst that first, and the last price here is the true one or there is none, unless the cancel also names a
//! later trade.

use std::collections::VecDeque;

use tickcast_wire::internal::Fit;
use tickcast_wire::{Cancel, Timestamp, Trade};

/// How many trades are remembered.
pub(super) const HORIZON: usize = 16;

/// Up to 16 trades, each with a `T`. Those that set no price are among them, since a cancel may mean one of those.
#[derive(Clone, Debug)]
pub struct RecentTrades<T>(VecDeque<(Trade, T)>);

impl<T> Default for RecentTrades<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> RecentTrades<T> {
    /// Adds the newest. Unless it `may_grow`, it keeps no more than it has room for, or than one.
    #[inline]
    pub fn push(&mut self, trade: Trade, with: T, may_grow: bool) {
        let count = self.0.len();
        if count == self.0.capacity().min(HORIZON) {
            if count == 0 || (may_grow && count < HORIZON) {
                self.0.reserve_exact(count.max(1));
            } else {
                // The last price outlives any number of trades that set none.
                let has_later_price = trade.sets_price() || self.0.iter().skip(1).any(|(it, _)| it.sets_price());
                let first_is_needed = !has_later_price && self.0[0].0.sets_price();
                if self.0.remove(first_is_needed.into()).is_none() {
                    return;
                }
            }
        }
        self.0.push_back((trade, with));
    }

    /// Removes the trade that the cancel means.
    pub fn cancel(&mut self, cancel: &Cancel) {
        if let Some((_, place)) = self.best_fit(cancel) {
            self.0.remove(place);
        }
    }

    /// Whether the right trade of a correction, which has this time, is older than the last price and so is not to be added.
    /// The trades before it are then forgotten, so that no cancel uncovers one of them in its place.
    pub fn is_outdated(&mut self, time: Timestamp, time_of: impl Fn(&T) -> Timestamp) -> bool {
        let is_outdated = self.last_price().is_some_and(|(_, with)| time < time_of(with));
        while is_outdated && self.0.front().is_some_and(|(_, with)| time_of(with) <= time) {
            self.0.pop_front();
        }
        is_outdated
    }

    /// The best fit, and the place of the latest trade that has it.
    pub(super) fn best_fit(&self, cancel: &Cancel) -> Option<(Fit, usize)> {
        self.0.iter().enumerate().filter_map(|(place, (trade, _))| Some((Fit::of(cancel, trade)?, place))).max()
    }

    /// The latest that sets a price.
    pub fn last_price(&self) -> Option<&(Trade, T)> {
        self.0.iter().rfind(|(trade, _)| trade.sets_price())
    }

    /// The oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &(Trade, T)> {
        self.0.iter()
    }

    pub(super) fn forget_while(&mut self, is_old: impl Fn(&T) -> bool) {
        self.0.drain(..self.0.partition_point(|(_, with)| is_old(with)));
    }

    pub(super) fn room(&self) -> usize {
        self.0.capacity()
    }
}
