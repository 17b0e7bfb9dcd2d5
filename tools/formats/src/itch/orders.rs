//! The open orders, by number.
//!
//! Reading a day is bound by cache misses, so this is not the standard hash map. Numbers rise and most orders are short
//! lived, so new ones lie in a small array, in order, and only those that outlast it go to a large table. In both an
//! order's place follows from its number alone, so the places of many can be loaded at once, before any is needed.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use foldhash::quality::RandomState;
use prefetch_index::prefetch_index;

/// A busy day on Nasdaq has a few million open at once. At the limit they take about 1 GiB.
pub(super) const MAX_OPEN_ORDERS: usize = 20_000_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    pub(super) id: u64,
    pub(super) stock: u32,
    pub(super) is_bid: bool,
    /// In 1/10,000 of a dollar.
    pub(super) price: u32,
    /// Zero only in a free slot.
    pub(super) shares: u32,
}

/// A few seconds of a busy day's numbers.
const MAX_YOUNG_SLOTS: usize = 1 << 17;

pub(super) struct Orders {
    /// By the low bits of the number. A new order pushes the one in its place to `old`.
    young: Box<[Order]>,
    old: Table,
    /// No order in `old` has a higher number.
    newest_old: u64,
    count: usize,
}

impl Default for Orders {
    fn default() -> Self {
        Self { young: vec![Order::default(); 64].into(), old: Table::default(), newest_old: 0, count: 0 }
    }
}

impl Orders {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.count
    }

    #[inline]
    fn young_slot(&self, id: u64) -> usize {
        id as usize & (self.young.len() - 1)
    }

    /// Orders in different slots stay in different slots.
    #[cold]
    fn grow_young(&mut self) {
        let larger = vec![Order::default(); 2 * self.young.len()].into();
        for &order in std::mem::replace(&mut self.young, larger).iter().filter(|order| order.shares > 0) {
            self.young[self.young_slot(order.id)] = order;
        }
    }

    /// Prefetches the first slots that adding or changing these orders will need.
    #[inline]
    pub(super) fn prefetch_young(&self, ids: &[u64]) {
        ids.iter().for_each(|&id| prefetch_index(&self.young, self.young_slot(id)));
    }

    /// Reads those slots, and prefetches the ones that they lead to. It overwrites `ids`.
    #[inline]
    pub(super) fn prefetch_old(&self, ids: &mut [u64]) {
        // A needless prefetch of slot 0 costs less than a branch that cannot be predicted.
        const UNNEEDED: u64 = u64::MAX;
        for id in ids.iter_mut() {
            // Either the order is young, or it is old, or it is new and may make another old.
            let there = &self.young[self.young_slot(*id)];
            let displaced = select_unpredictable(there.shares > 0, there.id, UNNEEDED);
            let other = select_unpredictable(*id <= self.newest_old, *id, displaced);
            *id = select_unpredictable(there.id == *id, UNNEEDED, other);
        }
        for id in ids.iter_mut() {
            *id = select_unpredictable(*id == UNNEEDED, 0, self.old.home(*id) as u64);
        }
        for further in [0, 2, 4, 6] {
            ids.iter().for_each(|&home| prefetch_index(&self.old.slots, home as usize + further));
        }
    }

    #[inline]
    pub(super) fn get(&self, id: u64) -> Option<Order> {
        let young = self.young[self.young_slot(id)];
        if young.id == id && young.shares > 0 { Some(young) } else { self.old.get(id) }
    }

    /// Adds an order that has shares, unless its number is in use.
    #[inline]
    pub(super) fn insert(&mut self, order: Order) -> bool {
        let slot = self.young_slot(order.id);
        let there = self.young[slot];
        if (there.id == order.id && there.shares > 0)
            || (order.id <= self.newest_old && self.old.get(order.id).is_some())
        {
            return false;
        }
        if there.shares > 0 {
            self.newest_old = self.newest_old.max(there.id);
            self.old.insert(there);
        }
        self.young[slot] = order;
        self.count += 1;
        if self.count > self.young.len() && self.young.len() < MAX_YOUNG_SLOTS {
            self.grow_young();
        }
        true
    }

    /// Takes up to `shares` from an order, which goes when it has none. Returns the order as it was.
    #[inline]
    pub(super) fn reduce(&mut self, id: u64, shares: u32) -> Option<Order> {
        let slot = self.young_slot(id);
        let young = &mut self.young[slot];
        let order = if young.id == id && young.shares > 0 {
            std::mem::replace(young, Order { shares: young.shares.saturating_sub(shares), ..*young })
        } else {
            self.old.reduce(id, shares)?
        };
        self.count -= usize::from(shares >= order.shares);
        Some(order)
    }
}

/// A hash table with linear probing. No free slot lies between an order and its home, and at most 5/8 of the slots are in use.
struct Table {
    slots: Vec<Order>,
    count: usize,
    hasher: RandomState,
}

impl Default for Table {
    fn default() -> Self {
        Self { slots: vec![Order::default(); 256], count: 0, hasher: RandomState::default() }
    }
}

impl Table {
    #[inline]
    fn wrap(&self, slot: usize) -> usize {
        slot & (self.slots.len() - 1)
    }

    #[inline]
    fn home(&self, id: u64) -> usize {
        self.wrap(self.hasher.hash_one(id) as usize)
    }

    /// The order's slot, or else the free one that it would take.
    #[inline]
    fn slot(&self, id: u64) -> usize {
        let mut slot = self.home(id);
        while self.slots[slot].id != id && self.slots[slot].shares > 0 {
            slot = self.wrap(slot + 1);
        }
        slot
    }

    #[inline]
    fn get(&self, id: u64) -> Option<Order> {
        Some(self.slots[self.slot(id)]).filter(|order| order.shares > 0)
    }

    #[inline]
    fn insert(&mut self, order: Order) {
        let slot = self.slot(order.id);
        self.slots[slot] = order;
        self.count += 1;
        if self.count > self.slots.len() / 8 * 5 {
            self.grow();
        }
    }

    #[inline]
    fn reduce(&mut self, id: u64, shares: u32) -> Option<Order> {
        let slot = self.slot(id);
        let order = Some(self.slots[slot]).filter(|order| order.shares > 0)?;
        if shares < order.shares {
            self.slots[slot].shares -= shares;
        } else {
            self.remove(slot);
        }
        Some(order)
    }

    /// Closes the hole with later orders that have come past it, so that no tombstones pile up.
    #[inline]
    fn remove(&mut self, mut hole: usize) {
        let mut slot = self.wrap(hole + 1);
        while self.slots[slot].shares > 0 {
            if self.wrap(slot.wrapping_sub(self.home(self.slots[slot].id))) >= self.wrap(slot.wrapping_sub(hole)) {
                self.slots[hole] = self.slots[slot];
                hole = slot;
            }
            slot = self.wrap(slot + 1);
        }
        self.slots[hole].shares = 0;
        self.count -= 1;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Order::default(); 2 * self.slots.len()];
        for order in std::mem::replace(&mut self.slots, larger).into_iter().filter(|order| order.shares > 0) {
            let slot = self.slot(order.id);
            self.slots[slot] = order;
        }
    }
}
