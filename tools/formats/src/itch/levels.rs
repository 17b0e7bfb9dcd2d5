//! One side of one symbol's book: the shares at each price.
//!
//! Only the best few levels are kept up to date. A change further down is handed back, to be appended to a log,
//! and the log is summed when its levels are needed or it has grown long. Each change costs O(log n) over time.

use std::collections::BinaryHeap;

use prefetch_index::prefetch_index;

/// The most levels that are kept up to date, chosen so that a side fills three cache lines.
const NEAR: usize = 11;

/// A rank, and the shares that it gains.
pub(super) type Change = (u32, i64);

/// Prices are ranks here: the higher, the better. Levels from `floor` up are near, and all others far. With no near
/// level there is no far one either, once [`Levels::bring_near`] has been called.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Levels {
    /// The best first, then zeros.
    ranks: [u32; NEAR],
    count: u8,
    floor: u32,
    shares: [u64; NEAR],
    /// Changes of shares, by rank. A far level is the sum of its changes in both.
    log: Vec<Change>,
    far: BinaryHeap<Change>,
}

impl Levels {
    /// The best rank and its shares.
    #[inline]
    pub(super) fn best(&self) -> Option<(u32, u64)> {
        (self.count > 0).then(|| (self.ranks[0], self.shares[0]))
    }

    /// Prefetches each of its cache lines.
    #[inline]
    pub(super) fn prefetch_near(&self) {
        [0, 1, NEAR - 1].into_iter().for_each(|at| prefetch_index(&self.shares[..], at));
    }

    #[inline]
    pub(super) fn prefetch_log(&self) {
        prefetch_index(&self.log, self.log.len());
    }

    #[inline]
    fn place(&self, rank: u32) -> usize {
        self.ranks.iter().map(|&other| u32::from(other > rank)).sum::<u32>() as usize
    }

    /// Returns whether the best level changed.
    #[inline]
    pub(super) fn add(&mut self, rank: u32, shares: u32, far: impl FnOnce(Change)) -> bool {
        if rank < self.floor {
            far((rank, shares.into()));
            return false;
        }
        let at = self.place(rank);
        if at == usize::from(self.count) || self.ranks[at] != rank {
            for to in (at + 1..=self.count.into()).rev() {
                (self.ranks[to], self.shares[to]) = (self.ranks[to - 1], self.shares[to - 1]);
            }
            (self.ranks[at], self.shares[at]) = (rank, 0);
            self.count += 1;
        }
        self.shares[at] += u64::from(shares);
        if usize::from(self.count) == NEAR {
            self.count -= 1;
            let worst = std::mem::take(&mut self.ranks[NEAR - 1]);
            self.floor = worst + 1;
            far((worst, self.shares[NEAR - 1] as i64));
        }
        at == 0
    }

    /// Takes away shares that were added at this rank. Returns whether the best level changed.
    #[inline]
    pub(super) fn remove(&mut self, rank: u32, shares: u32, far: impl FnOnce(Change)) -> bool {
        if rank < self.floor {
            far((rank, -i64::from(shares)));
            return false;
        }
        let at = self.place(rank);
        self.shares[at] -= u64::from(shares);
        if self.shares[at] == 0 {
            for to in at..self.count.into() {
                (self.ranks[to], self.shares[to]) = (self.ranks[to + 1], self.shares[to + 1]);
            }
            self.count -= 1;
        }
        at == 0
    }

    #[inline]
    pub(super) fn has_only_far(&self) -> bool {
        self.count == 0 && self.floor > 0
    }

    #[inline]
    pub(super) fn log(&mut self, change: Change) {
        self.log.push(change);
        if self.log.len() > self.far.len() / 2 + 16 {
            self.sum_far();
        }
    }

    /// Leaves one entry for each far level, so that memory follows the book and not the day's length.
    #[cold]
    fn sum_far(&mut self) {
        let mut changes = std::mem::take(&mut self.far).into_vec();
        changes.append(&mut self.log);
        // The stable sort makes use of the order that the last sum left.
        changes.sort_by_key(|&(rank, _)| !rank);
        changes.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        changes.retain(|&(_, shares)| shares != 0);
        self.far = changes.into();
    }

    /// Every change that was handed back must have been logged.
    #[cold]
    pub(super) fn bring_near(&mut self) {
        self.far.extend(self.log.drain(..));
        while usize::from(self.count) < NEAR / 2 {
            let Some((rank, mut shares)) = self.far.pop() else { break };
            while self.far.peek().is_some_and(|&(next, _)| next == rank) {
                shares += self.far.pop().map_or(0, |(_, more)| more);
            }
            if shares > 0 {
                (self.ranks[usize::from(self.count)], self.shares[usize::from(self.count)]) = (rank, shares as u64);
                self.count += 1;
            }
        }
        self.floor = self.far.peek().map_or(0, |&(rank, _)| rank + 1);
    }
}
