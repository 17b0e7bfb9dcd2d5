//! One side's levels, the best first.
//!
//! Nearly all changes are close to the best price, and a market's books do not fit in the CPU's cache. So the best few
//! levels lie in the ladder itself, and only the rest are in a tree. There is no far level without a near one.

use std::collections::BTreeMap;
use std::slice::from_ref;

use prefetch_index::prefetch_index;

use crate::run::{LevelData, Run};

const NEAR: usize = if cfg!(test) { 4 } else { 16 };
const LEAF: usize = if cfg!(test) { 8 } else { 32 };
/// Most leaves have no more levels than this.
const PREFETCHED_OF_LEAF: usize = LEAF * 7 / 8;

type Leaf<T> = Box<Run<T, LEAF>>;

#[derive(Clone)]
#[repr(C)]
pub(crate) struct Ladder<T> {
    far: Far<T>,
    /// A level up to this rank is near, and any other is far.
    worst_near: i64,
    near: Run<T, NEAR>,
}

impl<T: LevelData> Default for Ladder<T> {
    fn default() -> Self {
        Self { far: Far::default(), worst_near: i64::MAX, near: Run::default() }
    }
}

impl<T: LevelData> Ladder<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.near.len() + self.far.len
    }

    #[inline]
    pub(crate) fn best(&self) -> Option<(i64, T)> {
        self.near.iter().next()
    }

    /// The rank of the worst level.
    #[inline]
    pub(crate) fn worst(&self) -> Option<i64> {
        self.far.leaves.last_key_value().and_then(|(_, leaf)| leaf.last_rank()).or_else(|| self.near.last_rank())
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (i64, T)> {
        self.near.iter().chain(self.far.leaves.values().flat_map(|leaf| leaf.iter()))
    }

    pub(crate) fn levels_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.near.levels_mut().chain(self.far.leaves.values_mut().flat_map(|leaf| leaf.levels_mut()))
    }

    #[inline]
    pub(crate) fn get(&self, rank: i64) -> Option<T> {
        if rank <= self.worst_near { self.near.get(rank) } else { self.far.leaf(rank)?.get(rank) }
    }

    /// Has `change` alter a level, which may be vacant before or after. Returns its answer, and whether the level is or
    /// was the best.
    #[inline]
    pub(crate) fn update<R>(&mut self, rank: i64, change: impl FnOnce(&mut T) -> R) -> (R, bool) {
        if rank > self.worst_near {
            return (self.far.update(rank, change), false);
        }
        let outcome = self.near.update(rank, change);
        if self.near.len() == NEAR {
            self.send_far();
        } else if self.near.len() < NEAR / 4 && self.worst_near < i64::MAX {
            self.bring_near();
        }
        outcome
    }

    /// Keeps one leaf, since some sources clear a book for every event.
    pub(crate) fn clear(&mut self) {
        self.near = Run::default();
        self.worst_near = i64::MAX;
        self.far.len = 0;
        self.far.leaves.retain(|&worst, leaf| {
            **leaf = Run::default();
            worst == i64::MAX
        });
    }

    #[inline]
    pub(crate) fn prefetch_near(&self) {
        prefetch_index(from_ref(self), 0);
        self.near.prefetch(NEAR);
    }

    /// The tree does not say where it is, so this has to read from it. Nothing depends on that read, and so the CPU goes on.
    #[inline]
    pub(crate) fn prefetch_tree(&self, rank: i64) {
        if rank > self.worst_near
            && let Some((worst, leaf)) = self.far.leaves.first_key_value()
        {
            for at in [0, 8] {
                prefetch_index(from_ref(worst), at);
                prefetch_index(from_ref(leaf), at);
            }
        }
    }

    #[inline]
    pub(crate) fn prefetch_leaf(&self, rank: i64) {
        if rank > self.worst_near {
            self.far.leaf(rank).inspect(|leaf| leaf.prefetch(PREFETCHED_OF_LEAF));
        }
    }

    #[cold]
    fn send_far(&mut self) {
        let (rank, level) = self.near.pop();
        self.worst_near = rank - 1;
        self.far.put(rank, level);
    }

    #[cold]
    fn bring_near(&mut self) {
        while self.near.len() < NEAR * 3 / 4
            && let Some(rank) = self.far.best()
        {
            self.near.push((rank, self.far.update(rank, std::mem::take)));
        }
        self.worst_near = self.far.best().map_or(i64::MAX, |rank| rank - 1);
    }
}

/// A tree of runs. The standard tree alone has small nodes, and so would be deeper and would often allocate.
#[derive(Clone, Default)]
struct Far<T> {
    /// By the worst rank that each may have. The last has any, and unless it is the only one, each is a quarter full.
    leaves: BTreeMap<i64, Leaf<T>>,
    len: usize,
}

impl<T: LevelData> Far<T> {
    fn best(&self) -> Option<i64> {
        self.leaves.values().next()?.iter().next().map(|(rank, _)| rank)
    }

    #[inline]
    fn leaf(&self, rank: i64) -> Option<&Leaf<T>> {
        self.leaves.range(rank..).next().map(|(_, leaf)| leaf)
    }

    #[inline(never)]
    fn update<R>(&mut self, rank: i64, change: impl FnOnce(&mut T) -> R) -> R {
        let (worst, leaf) = match self.leaves.range_mut(rank..).next() {
            Some((&worst, leaf)) => (worst, leaf),
            None => (i64::MAX, self.leaves.entry(i64::MAX).or_default()),
        };
        leaf.prefetch(PREFETCHED_OF_LEAF);
        let before = leaf.len();
        let (answer, _) = leaf.update(rank, change);
        let after = leaf.len();
        self.len = self.len + after - before;
        if after == LEAF {
            let worse: [_; LEAF / 2] = std::array::from_fn(|_| leaf.pop());
            let better = std::mem::take(leaf);
            worse.into_iter().rev().for_each(|level| leaf.push(level));
            self.leaves.insert(worse[LEAF / 2 - 1].0 - 1, better);
        } else if after < LEAF / 4 && self.leaves.len() > 1 {
            self.dissolve(worst);
        }
        answer
    }

    /// Gives a leaf's ranks and levels to a neighbour.
    #[cold]
    fn dissolve(&mut self, worst: i64) {
        let Some(leaf) = self.leaves.remove(&worst) else { return };
        if worst == i64::MAX
            && let Some((_, last)) = self.leaves.pop_last()
        {
            self.leaves.insert(i64::MAX, last);
        }
        self.len -= leaf.len();
        leaf.iter().for_each(|(rank, level)| self.put(rank, level));
    }

    fn put(&mut self, rank: i64, level: T) {
        self.update(rank, |vacant| *vacant = level);
    }
}
