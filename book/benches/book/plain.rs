//! The book that one would write first: the standard collections, with no tuning. It keeps all that `Book` needs to
//! answer for orders: each order, each level's size, and each queue.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use tickcast_book::{Place, PriceLevel};
use tickcast_wire::{Decimal, Order, Side};

#[derive(Clone, Copy)]
struct Resting {
    side: Side,
    price: Decimal,
    size: i64,
    arrival: u64,
}

#[derive(Default)]
struct Level {
    size: i64,
    /// Ids, by arrival.
    queue: BTreeMap<u64, u64>,
}

#[derive(Default)]
pub(crate) struct Plain {
    orders: HashMap<u64, Resting>,
    sides: [BTreeMap<Decimal, Level>; 2],
    arrivals: u64,
}

impl Plain {
    pub(crate) fn apply(&mut self, order: &Order) -> Option<()> {
        let (id, side, price, size) = (order.id(), order.side()?, order.price()?, order.size()?.billionths());
        if size > 0
            && order.keeps_place()
            && let Some(old) = self.orders.get_mut(&id).filter(|old| (old.side, old.price) == (side, price))
        {
            self.sides[side as usize - 1].get_mut(&price)?.size += size - std::mem::replace(&mut old.size, size);
            return Some(());
        }
        self.arrivals += 1;
        let new = Resting { side, price, size, arrival: self.arrivals };
        let old = if size == 0 { self.orders.remove(&id) } else { self.orders.insert(id, new) };
        if let Some(old) = old
            && let Entry::Occupied(mut level) = self.sides[old.side as usize - 1].entry(old.price)
        {
            level.get_mut().size -= old.size;
            level.get_mut().queue.remove(&old.arrival);
            if level.get().queue.is_empty() {
                level.remove();
            }
        }
        if size > 0 {
            let level = self.sides[side as usize - 1].entry(price).or_default();
            level.size += size;
            level.queue.insert(new.arrival, id);
        }
        Some(())
    }

    pub(crate) fn levels(&self, side: Side) -> Vec<PriceLevel> {
        let levels = self.sides[side as usize - 1].iter().map(|(&price, level)| PriceLevel {
            price,
            size: Decimal::from_billionths(level.size).unwrap(),
            orders: Some(level.queue.len() as u64),
        });
        if side == Side::Bid { levels.rev().collect() } else { levels.collect() }
    }

    pub(crate) fn place(&self, id: u64) -> Option<Place> {
        let order = self.orders.get(&id)?;
        let ahead = self.sides[order.side as usize - 1][&order.price].queue.range(..order.arrival);
        let size_ahead = Decimal::from_billionths(ahead.clone().map(|(_, id)| self.orders[id].size).sum())?;
        Some(Place { orders_ahead: ahead.count() as u64, size_ahead })
    }
}
