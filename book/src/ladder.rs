//! One side's levels, in order of rank.
//!
//! Nearly all changes are close to the best price, so the best levels lie in a short array, and only a deep book has a
//! tree for the rest. Every far level is worse than every near one, and there is no far level without a near one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use prefetch_index::prefetch_index;

/// Bounds what one insertion has to move.
const MAX_NEAR: usize = if cfg!(test) { 8 } else { 256 };
/// How many of the best levels are tried one by one, before a binary search.
const SCANNED: usize = MAX_NEAR / 8;

/// What a ladder keeps for a price. The default is vacant, and a vacant level is never stored.
pub(crate) trait Rung: Copy + Default {
    fn is_vacant(&self) -> bool;
}

#[derive(Clone, Default)]
pub(crate) struct Ladder<T> {
    /// The best last.
    near: Vec<(i64, T)>,
    far: BTreeMap<i64, T>,
}

impl<T: Rung> Ladder<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.near.len() + self.far.len()
    }

    #[inline]
    pub(crate) fn best(&self) -> Option<(i64, T)> {
        self.near.last().copied()
    }

    /// The best first.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (i64, T)> {
        self.near.iter().rev().copied().chain(self.far.iter().rev().map(|(&rank, &level)| (rank, level)))
    }

    pub(crate) fn levels_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.near.iter_mut().map(|(_, level)| level).chain(self.far.values_mut())
    }

    #[inline]
    pub(crate) fn get(&self, rank: i64) -> Option<T> {
        if self.is_far(rank) { self.far.get(&rank).copied() } else { self.search(rank).ok().map(|at| self.near[at].1) }
    }

    /// Has `change` alter a level, which may be vacant before or after. Returns its answer, and whether the level is or
    /// was the best.
    #[inline]
    pub(crate) fn update<R>(&mut self, rank: i64, change: impl FnOnce(&mut T) -> R) -> (R, bool) {
        if self.is_far(rank) {
            return (self.update_far(rank, change), false);
        }
        let count = self.near.len();
        match self.search(rank) {
            Ok(at) => {
                let answer = change(&mut self.near[at].1);
                if self.near[at].1.is_vacant() {
                    self.near.remove(at);
                    if count == 1 && !self.far.is_empty() {
                        self.bring_near();
                    }
                }
                (answer, at + 1 == count)
            }
            Err(at) => {
                let mut level = T::default();
                let answer = change(&mut level);
                if level.is_vacant() {
                    return (answer, false);
                }
                self.near.insert(at, (rank, level));
                if count + 1 == MAX_NEAR {
                    self.send_far();
                }
                (answer, at == count)
            }
        }
    }

    /// Keeps the array, since some sources clear a book for every event.
    pub(crate) fn clear(&mut self) {
        self.near.clear();
        self.far.clear();
    }

    #[inline]
    pub(crate) fn prefetch_best(&self) {
        [1, 3, 5, 7].into_iter().for_each(|back| prefetch_index(&self.near, self.near.len().saturating_sub(back)));
    }

    #[inline]
    fn is_far(&self, rank: i64) -> bool {
        !self.far.is_empty() && rank < self.near[0].0
    }

    #[inline]
    fn search(&self, rank: i64) -> Result<usize, usize> {
        let unscanned = self.near.len().saturating_sub(SCANNED);
        match self.near[unscanned..].iter().rposition(|&(other, _)| other <= rank).map(|at| unscanned + at) {
            Some(at) if self.near[at].0 == rank => Ok(at),
            Some(at) => Err(at + 1),
            None => self.near[..unscanned].binary_search_by_key(&rank, |&(other, _)| other),
        }
    }

    #[inline(never)]
    fn update_far<R>(&mut self, rank: i64, change: impl FnOnce(&mut T) -> R) -> R {
        let mut entry = match self.far.entry(rank) {
            Entry::Occupied(entry) => entry,
            vacant => {
                let mut level = T::default();
                let answer = change(&mut level);
                if !level.is_vacant() {
                    vacant.or_insert(level);
                }
                return answer;
            }
        };
        let answer = change(entry.get_mut());
        if entry.get().is_vacant() {
            entry.remove();
        }
        answer
    }

    #[cold]
    fn send_far(&mut self) {
        self.far.extend(self.near.drain(..MAX_NEAR / 4));
    }

    #[cold]
    fn bring_near(&mut self) {
        self.near.extend(std::iter::from_fn(|| self.far.pop_last()).take(MAX_NEAR / 4));
        self.near.reverse();
    }
}
