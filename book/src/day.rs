//! A generated day of orders, for benchmarks. A seed always gives the same day, and every message of it is right: no
//! id is unknown or used twice, and no book is crossed.

use tickcast_wire::{Decimal, Order, Side};

use crate::values::decimal;

const CENT: i64 = 10_000_000;
/// How many short-lived orders are open at once, at most.
const MAX_YOUNG: usize = 20_000;

#[derive(Clone, Copy)]
struct Open {
    id: u64,
    symbol: u32,
    side: Side,
    cents: u32,
    shares: u32,
}

impl Open {
    fn message(self) -> (u32, Order) {
        let price = decimal(i64::from(self.cents) * CENT);
        (self.symbol, Order::new(self.id, self.side, price, Decimal::from(self.shares)))
    }
}

/// An endless stream of symbols' numbers and their orders.
///
/// The first `resting` messages each add an order, and about that many rest from then on. After them, one message in
/// five changes a random long-lived order, and the others are about short-lived ones near the top. Activity falls with
/// a symbol's number: the first 1% have a tenth of it.
pub struct Day {
    random: u64,
    symbols: u32,
    to_open: usize,
    next_id: u64,
    old: Vec<Open>,
    young: Vec<Open>,
    max_young: usize,
    /// The second half of a replacement.
    pending: Option<Open>,
}

impl Day {
    /// The symbols of the benchmarks' day.
    pub const SYMBOLS: u32 = 8_000;
    /// Its resting orders.
    pub const RESTING: usize = 3_000_000;

    /// A day of at least one symbol and one resting order.
    pub fn new(seed: u64, symbols: u32, resting: usize) -> Self {
        Self {
            random: seed,
            symbols: symbols.max(1),
            to_open: resting.max(1),
            next_id: 1,
            old: Vec::with_capacity(resting),
            young: Vec::new(),
            max_young: (resting / 100).clamp(2, MAX_YOUNG),
            pending: None,
        }
    }

    /// A symbol's topic.
    pub fn topic(symbol: u32) -> String {
        format!("EQ/US/NASDAQ/S{symbol:04}")
    }

    /// SplitMix64, scaled to the range.
    fn below(&mut self, limit: usize) -> usize {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ mixed >> 31) * limit as u128) >> 64) as usize
    }

    /// Below the limit, and more often small.
    fn skewed(&mut self, limit: u32) -> u32 {
        let fraction = self.below(1 << 16) as u64;
        ((fraction * fraction * u64::from(limit)) >> 32) as u32
    }

    fn open(&mut self, symbol: u32, side: Side, max_ticks: u32) -> Open {
        let (middle, ticks) = (2_000 + symbol % 400 * 100, 1 + self.skewed(max_ticks));
        let cents = if side == Side::Bid { middle - ticks } else { middle + ticks };
        self.next_id += 1 + self.below(4) as u64;
        Open { id: self.next_id, symbol, side, cents, shares: 100 * (1 + self.skewed(10)) }
    }

    fn open_anywhere(&mut self, max_ticks: u32) -> Open {
        let (symbol, side) = (self.skewed(self.symbols), [Side::Bid, Side::Ask][self.below(2)]);
        self.open(symbol, side, max_ticks)
    }

    /// Fills a part of an open order, or replaces it.
    fn change(&mut self, order: Open, max_ticks: u32) -> (Open, (u32, Order)) {
        if order.shares > 100 && self.below(4) == 0 {
            let rest = Open { shares: order.shares - 100, ..order };
            return (rest, (order.symbol, rest.message().1.with_keeps_place(true)));
        }
        let new = self.open(order.symbol, order.side, max_ticks);
        self.pending = Some(new);
        (new, (order.symbol, Open { shares: 0, ..order }.message().1.with_last(false)))
    }
}

impl Iterator for Day {
    type Item = (u32, Order);

    fn next(&mut self) -> Option<(u32, Order)> {
        const DEEP_TICKS: u32 = 1_000;
        const TOP_TICKS: u32 = 10;
        if let Some(order) = self.pending.take() {
            return Some(order.message());
        }
        if self.to_open > 0 {
            self.to_open -= 1;
            let order = self.open_anywhere(DEEP_TICKS);
            self.old.push(order);
            return Some(order.message());
        }
        let (choice, young) = (self.below(100), self.below(self.max_young));
        let message;
        if choice < 13 {
            let at = self.below(self.old.len());
            (self.old[at], message) = self.change(self.old[at], DEEP_TICKS);
        } else if young >= self.young.len() {
            let order = self.open_anywhere(TOP_TICKS);
            self.young.push(order);
            message = order.message();
        } else if choice < 30 {
            (self.young[young], message) = self.change(self.young[young], TOP_TICKS);
        } else {
            message = Open { shares: 0, ..self.young.swap_remove(young) }.message();
        }
        Some(message)
    }
}
