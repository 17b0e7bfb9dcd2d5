//! Every open order of a feed, and each stock's levels. The shares at a level are always the sum of its open orders.

use prefetch_index::prefetch_index;

use super::levels::{Change, Levels};
use super::orders::{Order, Orders};

/// The price and shares of the best bid, and of the best ask.
pub(super) type Top = [Option<(u32, u64)>; 2];

/// How many changes to far levels are logged at once.
const MAX_UNLOGGED: usize = 64;

#[derive(Default)]
pub(super) struct Book {
    pub(super) orders: Orders,
    /// Each stock's bids, and then its asks.
    sides: Vec<Levels>,
    /// Changes to far levels, with their sides. Each log's end is a cache miss, and many at once cost little more than one.
    unlogged: Vec<(usize, Change)>,
}

/// An order's side in `sides`, and its rank there.
#[inline]
fn level(order: Order) -> (usize, u32) {
    (2 * order.stock as usize + usize::from(!order.is_bid), if order.is_bid { order.price } else { !order.price })
}

impl Book {
    pub(super) fn add_stock(&mut self) {
        self.sides.resize_with(self.sides.len() + 2, Levels::default);
    }

    /// Prefetches both sides of these stocks.
    #[inline]
    pub(super) fn prefetch(&self, stocks: &[u32]) {
        stocks.iter().for_each(|&stock| prefetch_index(&self.sides, 2 * stock as usize));
        for &stock in stocks {
            self.sides[2 * stock as usize..][..2].iter().for_each(Levels::prefetch_near);
        }
    }

    /// Returns whether the stock's top changed; `None` if the order's number is in use, and then nothing is added.
    #[inline]
    pub(super) fn add(&mut self, order: Order) -> Option<bool> {
        if order.shares == 0 {
            return Some(false);
        }
        let (side, rank) = level(order);
        self.orders.insert(order).then_some(())?;
        let moved = self.sides[side].add(rank, order.shares, |change| self.unlogged.push((side, change)));
        if self.unlogged.len() >= MAX_UNLOGGED {
            self.log();
        }
        Some(moved)
    }

    /// Takes up to `shares` from an order. Returns the order as it was, and whether its stock's top changed.
    #[inline]
    pub(super) fn reduce(&mut self, id: u64, shares: u32) -> Option<(Order, bool)> {
        let order = self.orders.reduce(id, shares)?;
        let (side, rank) = level(order);
        let (levels, shares) = (&mut self.sides[side], shares.min(order.shares));
        let moved = shares > 0 && levels.remove(rank, shares, |change| self.unlogged.push((side, change)));
        if levels.has_only_far() {
            self.log();
            self.sides[side].bring_near();
        } else if self.unlogged.len() >= MAX_UNLOGGED {
            self.log();
        }
        Some((order, moved))
    }

    #[inline(never)]
    fn log(&mut self) {
        self.unlogged.iter().for_each(|&(side, _)| self.sides[side].prefetch_log());
        self.unlogged.drain(..).for_each(|(side, change)| self.sides[side].log(change));
    }

    #[inline]
    pub(super) fn top(&self, stock: u32) -> Top {
        let (bids, asks) = (&self.sides[2 * stock as usize], &self.sides[2 * stock as usize + 1]);
        [bids.best(), asks.best().map(|(rank, shares)| (!rank, shares))]
    }
}
