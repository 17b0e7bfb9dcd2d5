//! A few neighbouring levels, in order of rank, with no pointer to follow. Each unused place has the highest rank.

use prefetch_index::prefetch_index;

const CACHE_LINE_BYTES: usize = 64;

/// What is kept for a price. The default is vacant, and a vacant level is never stored.
pub(crate) trait LevelData: Copy + Default {
    fn is_vacant(&self) -> bool;
}

/// A caller that has filled it must make room before the next update.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Run<T, const N: usize> {
    len: usize,
    ranks: [i64; N],
    levels: [T; N],
}

impl<T: LevelData, const N: usize> Default for Run<T, N> {
    fn default() -> Self {
        Self { len: 0, ranks: [i64::MAX; N], levels: [T::default(); N] }
    }
}

impl<T: LevelData, const N: usize> Run<T, N> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (i64, T)> {
        self.ranks.iter().zip(&self.levels).take(self.len).map(|(&rank, &level)| (rank, level))
    }

    #[inline]
    pub(crate) fn last_rank(&self) -> Option<i64> {
        self.ranks[..self.len].last().copied()
    }

    pub(crate) fn levels_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.levels.iter_mut().take(self.len)
    }

    #[inline]
    pub(crate) fn get(&self, rank: i64) -> Option<T> {
        let at = self.place(rank);
        (at < self.len && self.ranks[at] == rank).then(|| self.levels[at])
    }

    /// Has `change` alter a level, which may be vacant before or after. Returns its answer, and whether the level is or
    /// was the first.
    #[inline]
    pub(crate) fn update<R>(&mut self, rank: i64, change: impl FnOnce(&mut T) -> R) -> (R, bool) {
        let (at, len) = (self.place(rank), self.len);
        let was_there = at < len && self.ranks[at] == rank;
        let mut level = if was_there { self.levels[at] } else { T::default() };
        let answer = change(&mut level);
        match (was_there, level.is_vacant()) {
            (false, true) => return (answer, false),
            (true, false) => self.levels[at] = level,
            (true, true) => {
                self.ranks.copy_within(at + 1..len, at);
                self.levels.copy_within(at + 1..len, at);
                self.ranks[len - 1] = i64::MAX;
                self.len -= 1;
            }
            (false, false) => {
                self.ranks.copy_within(at..len, at + 1);
                self.levels.copy_within(at..len, at + 1);
                self.ranks[at] = rank;
                self.levels[at] = level;
                self.len += 1;
            }
        }
        (answer, at == 0)
    }

    /// Adds a level whose rank is above all the others.
    pub(crate) fn push(&mut self, (rank, level): (i64, T)) {
        self.ranks[self.len] = rank;
        self.levels[self.len] = level;
        self.len += 1;
    }

    /// Takes the last level of a run that has one.
    pub(crate) fn pop(&mut self) -> (i64, T) {
        self.len -= 1;
        (std::mem::replace(&mut self.ranks[self.len], i64::MAX), self.levels[self.len])
    }

    /// Prefetches its ranks, and this many of its levels.
    #[inline]
    pub(crate) fn prefetch(&self, levels: usize) {
        let words = 1 + N + levels * size_of::<T>() / size_of::<i64>();
        for word in (0..words).step_by(CACHE_LINE_BYTES / size_of::<i64>()) {
            prefetch_index(std::slice::from_ref(&self.len), word);
        }
    }

    /// Counts, since a search would have branches that cannot be predicted.
    #[inline]
    fn place(&self, rank: i64) -> usize {
        self.ranks.iter().map(|&other| usize::from(other < rank)).sum()
    }
}
