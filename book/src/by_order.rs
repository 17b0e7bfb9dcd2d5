//! A book that is given as orders. Each level's queue is a linked list, and its size is always the sum of that list.
//!
//! The orders lie in one array. The last place freed is the first reused, so the many short-lived orders stay in cache.

use prefetch_index::prefetch_index;
use tickcast_wire::{Decimal, Order, Side};

use crate::id_index::IdIndex;
use crate::ladder::Ladder;
use crate::limits::Limits;
use crate::run::LevelData;
use crate::values::{Applied, Oddity, Place, PriceLevel, RestingOrder, decimal, price_of, rank_of, side_index};

const SIDES: [Side; 2] = [Side::Bid, Side::Ask];
/// The end of a list. It is past the end of the array.
const NONE: u32 = u32::MAX;
/// An array that is no longer than this is kept, however empty.
const KEPT_NODES: usize = if cfg!(test) { 4 } else { 128 };

#[derive(Clone, Copy)]
struct Node {
    id: u64,
    rank: i64,
    size: i64,
    ahead: u32,
    /// In a free node, the next free one.
    behind: u32,
}

#[derive(Clone, Copy)]
struct Queue {
    size: i64,
    count: u32,
    front: u32,
    back: u32,
}

impl Default for Queue {
    #[inline]
    fn default() -> Self {
        Self { size: 0, count: 0, front: NONE, back: NONE }
    }
}

impl LevelData for Queue {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.count == 0
    }
}

impl Queue {
    #[inline]
    fn level(self, side: Side, rank: i64) -> PriceLevel {
        PriceLevel { price: price_of(side, rank), size: decimal(self.size), orders: Some(self.count.into()) }
    }

    /// Links a node that is already in the array.
    #[inline]
    fn push(&mut self, nodes: &mut [Node], at: u32) {
        match nodes.get_mut(self.back as usize) {
            Some(back) => back.behind = at,
            None => self.front = at,
        }
        let node = &mut nodes[at as usize];
        node.ahead = self.back;
        node.behind = NONE;
        self.back = at;
        self.count += 1;
        self.size += node.size;
    }

    #[inline]
    fn unlink(&mut self, nodes: &mut [Node], node: Node) {
        match nodes.get_mut(node.ahead as usize) {
            Some(ahead) => ahead.behind = node.behind,
            None => self.front = node.behind,
        }
        match nodes.get_mut(node.behind as usize) {
            Some(behind) => behind.ahead = node.ahead,
            None => self.back = node.ahead,
        }
        self.count -= 1;
        self.size -= node.size;
    }
}

/// An order that the index has.
#[derive(Clone, Copy)]
struct Found {
    slot: usize,
    at: u32,
    side: Side,
    node: Node,
}

/// What the index keeps of an order. The side is here so that a node is half a cache line.
#[inline]
fn handle(at: u32, side: Side) -> u32 {
    at << 1 | side_index(side) as u32
}

#[inline]
fn resting(side: Side, node: &Node) -> RestingOrder {
    RestingOrder { id: node.id, side, price: price_of(side, node.rank), size: decimal(node.size) }
}

#[derive(Clone)]
#[repr(C)]
pub(crate) struct ByOrder {
    index: IdIndex,
    nodes: Vec<Node>,
    free: u32,
    sides: [Ladder<Queue>; 2],
}

impl Default for ByOrder {
    fn default() -> Self {
        Self { index: IdIndex::default(), nodes: Vec::new(), free: NONE, sides: Default::default() }
    }
}

impl ByOrder {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub(crate) fn apply(&mut self, order: &Order, limits: &Limits) -> Applied {
        // What the message will need is asked for at once, and not each part when the one before has come.
        self.sides[order.side().map_or(0, side_index)].prefetch_near();
        let (id, hash) = (order.id(), self.index.hash(order.id()));
        self.index.prefetch(hash);
        self.prefetch_free();
        if let Some((side, price)) = order.side().zip(order.price()) {
            self.sides[side_index(side)].prefetch_tree(rank_of(side, price));
        }
        let found = self.find(id, hash);
        let mut applied = Applied { was: found.map(|found| resting(found.side, &found.node)), ..Applied::default() };
        match (order.size().map(Decimal::billionths), order.side(), order.price(), found) {
            (Some(0), _, _, Some(found)) => self.remove(found, &mut applied),
            (Some(0), _, _, None) => applied.oddity = Some(Oddity::UnknownOrder),
            (Some(size @ 1..), Some(side), Some(price), _) => {
                let node = Node { id, rank: rank_of(side, price), size, ahead: NONE, behind: NONE };
                match found {
                    None if order.keeps_place() => applied.oddity = Some(Oddity::UnknownOrder),
                    None => {}
                    Some(found) if found.side == side && found.node.rank == node.rank => {
                        self.resize(found, size, order.keeps_place(), &mut applied);
                        return applied;
                    }
                    Some(found) => {
                        applied.oddity = (found.side != side).then_some(Oddity::DuplicateId);
                        self.remove(found, &mut applied);
                    }
                }
                self.add(hash, side, node, limits, &mut applied);
            }
            _ => applied.oddity = Some(Oddity::Malformed),
        }
        applied
    }

    pub(crate) fn clear(&mut self) {
        if self.nodes.len() > KEPT_NODES {
            *self = Self::default();
            return;
        }
        self.index.clear();
        self.nodes.clear();
        self.free = NONE;
        self.sides.iter_mut().for_each(Ladder::clear);
    }

    #[inline]
    pub(crate) fn best(&self, side: Side) -> Option<PriceLevel> {
        self.sides[side_index(side)].best().map(|(rank, queue)| queue.level(side, rank))
    }

    #[inline]
    pub(crate) fn levels(&self, side: Side) -> impl Iterator<Item = PriceLevel> {
        self.sides[side_index(side)].iter().map(move |(rank, queue)| queue.level(side, rank))
    }

    #[inline]
    pub(crate) fn level(&self, side: Side, price: Decimal) -> Option<PriceLevel> {
        let rank = rank_of(side, price);
        self.sides[side_index(side)].get(rank).map(|queue| queue.level(side, rank))
    }

    #[inline]
    pub(crate) fn order(&self, id: u64) -> Option<RestingOrder> {
        self.find(id, self.index.hash(id)).map(|found| resting(found.side, &found.node))
    }

    pub(crate) fn queue(&self, side: Side, price: Decimal) -> impl Iterator<Item = RestingOrder> {
        let queue = self.sides[side_index(side)].get(rank_of(side, price)).unwrap_or_default();
        let nodes = std::iter::successors(self.node(queue.front), |node| self.node(node.behind));
        nodes.map(move |node| resting(side, node))
    }

    /// Walks towards both ends at once, since either gives the answer.
    pub(crate) fn place(&self, id: u64) -> Option<Place> {
        let Found { side, node, .. } = self.find(id, self.index.hash(id))?;
        let queue = self.sides[side_index(side)].get(node.rank)?;
        let (mut forward, mut backward) = (&node, &node);
        let (mut steps, mut size_ahead, mut size_from_here) = (0, 0, node.size);
        loop {
            let Some(ahead) = self.node(forward.ahead) else {
                return Some(Place { orders_ahead: steps, size_ahead: decimal(size_ahead) });
            };
            let Some(behind) = self.node(backward.behind) else {
                let orders_ahead = u64::from(queue.count) - steps - 1;
                return Some(Place { orders_ahead, size_ahead: decimal(queue.size - size_from_here) });
            };
            (forward, backward) = (ahead, behind);
            steps += 1;
            size_ahead += ahead.size;
            size_from_here += behind.size;
        }
    }

    /// The first of the steps, each of which reads what the one before has asked for.
    #[inline]
    pub(crate) fn prefetch_self(&self) {
        prefetch_index(std::slice::from_ref(self), 0);
        self.sides.iter().for_each(Ladder::prefetch_near);
    }

    #[inline]
    pub(crate) fn prefetch_slot(&self, id: u64) {
        self.index.prefetch(self.index.hash(id));
    }

    #[inline]
    pub(crate) fn prefetch_node(&self, id: u64) {
        match self.index.find(self.index.hash(id), |_| true) {
            Some((_, handle)) => prefetch_index(&self.nodes, handle as usize >> 1),
            None => self.prefetch_free(),
        }
    }

    #[inline]
    pub(crate) fn prefetch_neighbours(&self, id: u64) {
        let Some(Found { at, side, node, .. }) = self.find(id, self.index.hash(id)) else { return };
        for neighbour in [node.ahead, node.behind] {
            prefetch_index(&self.nodes, if neighbour == NONE { at } else { neighbour } as usize);
        }
        self.sides[side_index(side)].prefetch_tree(node.rank);
    }

    #[inline]
    pub(crate) fn prefetch_leaf(&self, id: u64) {
        if let Some(Found { side, node, .. }) = self.find(id, self.index.hash(id)) {
            self.sides[side_index(side)].prefetch_leaf(node.rank);
        }
    }

    /// For a new order, the first of two steps. Its side need not be known, since a price is far on one side at most.
    #[inline]
    pub(crate) fn prefetch_tree_at(&self, price: Decimal) {
        SIDES.into_iter().zip(&self.sides).for_each(|(side, ladder)| ladder.prefetch_tree(rank_of(side, price)));
        self.prefetch_free();
    }

    #[inline]
    pub(crate) fn prefetch_leaf_at(&self, price: Decimal) {
        SIDES.into_iter().zip(&self.sides).for_each(|(side, ladder)| ladder.prefetch_leaf(rank_of(side, price)));
    }

    #[inline]
    fn prefetch_free(&self) {
        prefetch_index(&self.nodes, (self.free as usize).min(self.nodes.len()));
    }

    #[inline]
    fn node(&self, at: u32) -> Option<&Node> {
        self.nodes.get(at as usize)
    }

    #[inline]
    fn find(&self, id: u64, hash: u32) -> Option<Found> {
        let (slot, handle) = self.index.find(hash, |handle| self.nodes[handle as usize >> 1].id == id)?;
        let side = if handle & 1 == 0 { Side::Bid } else { Side::Ask };
        Some(Found { slot, at: handle >> 1, side, node: self.nodes[handle as usize >> 1] })
    }

    #[inline]
    fn add(&mut self, hash: u32, side: Side, node: Node, limits: &Limits, applied: &mut Applied) {
        let ladder = &mut self.sides[side_index(side)];
        let (has_room, has_room_for_level) = (self.index.len() < limits.orders, ladder.len() < limits.levels);
        let (added, is_best) = ladder.update(node.rank, |queue| {
            (has_room && (has_room_for_level || !queue.is_vacant())).then_some(())?;
            queue.size.checked_add(node.size)?;
            let at = store(&mut self.nodes, &mut self.free, node);
            queue.push(&mut self.nodes, at);
            Some((at, *queue))
        });
        let Some((at, queue)) = added else {
            applied.oddity = Some(Oddity::TooLarge);
            return;
        };
        self.index.insert(hash, handle(at, side));
        applied.touched[1] = Some((side, queue.level(side, node.rank)));
        applied.top_changed |= is_best;
    }

    #[inline]
    fn remove(&mut self, Found { slot, at, side, node }: Found, applied: &mut Applied) {
        let (queue, is_best) = self.sides[side_index(side)].update(node.rank, |queue| {
            queue.unlink(&mut self.nodes, node);
            *queue
        });
        self.index.remove(slot);
        self.nodes[at as usize].behind = std::mem::replace(&mut self.free, at);
        applied.touched[0] = Some((side, queue.level(side, node.rank)));
        applied.top_changed = is_best;
        if self.nodes.len() > KEPT_NODES.max(4 * self.len()) {
            self.shrink();
        }
    }

    /// Changes an order that stays at its price.
    fn resize(&mut self, found: Found, size: i64, keeps_place: bool, applied: &mut Applied) {
        let Found { at, side, node, .. } = found;
        let (queue, is_best) = self.sides[side_index(side)].update(node.rank, |queue| {
            let total = (queue.size - node.size).checked_add(size)?;
            self.nodes[at as usize].size = size;
            if !keeps_place {
                queue.unlink(&mut self.nodes, node);
                queue.push(&mut self.nodes, at);
            }
            queue.size = total;
            Some(*queue)
        });
        let Some(queue) = queue else {
            applied.oddity = Some(Oddity::TooLarge);
            return self.remove(found, applied);
        };
        applied.touched[1] = Some((side, queue.level(side, node.rank)));
        applied.top_changed = is_best && size != node.size;
    }

    /// Moves the orders to an array and an index of their own size.
    #[cold]
    fn shrink(&mut self) {
        let room = Vec::with_capacity(self.len());
        let old = std::mem::replace(&mut self.nodes, room);
        self.index.reset(self.len());
        self.free = NONE;
        for (side, ladder) in SIDES.into_iter().zip(&mut self.sides) {
            for queue in ladder.levels_mut() {
                let mut next = std::mem::take(queue).front;
                while let Some(&node) = old.get(next as usize) {
                    let at = store(&mut self.nodes, &mut self.free, node);
                    queue.push(&mut self.nodes, at);
                    self.index.insert(self.index.hash(node.id), handle(at, side));
                    next = node.behind;
                }
            }
        }
    }
}

/// Puts a node in a free place, or else a new one.
#[inline]
fn store(nodes: &mut Vec<Node>, free: &mut u32, node: Node) -> u32 {
    if let Some(place) = nodes.get_mut(*free as usize) {
        return std::mem::replace(free, std::mem::replace(place, node).behind);
    }
    if nodes.len() == nodes.capacity() {
        // Doubling would leave a third of a market's memory unused.
        nodes.reserve_exact(nodes.len() / 4 + 4);
    }
    nodes.push(node);
    nodes.len() as u32 - 1
}
