//! A book that is given as levels. Each is what its last message said.

use tickcast_wire::{Decimal, Level, Side};

use crate::ladder::Ladder;
use crate::limits::Limits;
use crate::run::LevelData;
use crate::values::{Applied, Oddity, PriceLevel, price_of, rank_of, side_index};

#[derive(Clone, Copy, Default, PartialEq)]
struct Stated {
    size: Decimal,
    /// 0 if the source does not say.
    orders: u64,
}

impl LevelData for Stated {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.size == Decimal::ZERO
    }
}

impl Stated {
    #[inline]
    fn level(self, side: Side, rank: i64) -> PriceLevel {
        PriceLevel { price: price_of(side, rank), size: self.size, orders: (self.orders > 0).then_some(self.orders) }
    }
}

#[derive(Clone, Default)]
pub(crate) struct ByLevel {
    sides: [Ladder<Stated>; 2],
}

impl ByLevel {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.sides[0].len() + self.sides[1].len()
    }

    #[inline]
    pub(crate) fn apply(&mut self, level: &Level, limits: &Limits) -> Applied {
        let size = level.size().filter(|&size| size >= Decimal::ZERO);
        let (Some(side), Some(price), Some(size)) = (level.side(), level.price(), size) else {
            return Applied::odd(Oddity::Malformed);
        };
        let new = Stated { size, orders: level.orders().filter(|_| size > Decimal::ZERO).unwrap_or(0) };
        let (ladder, rank) = (&mut self.sides[side_index(side)], rank_of(side, price));
        if ladder.len() >= limits.levels && !new.is_vacant() && ladder.get(rank).is_none() {
            return Applied::odd(Oddity::TooLarge);
        }
        let (old, is_best) = ladder.update(rank, |stated| std::mem::replace(stated, new));
        let touched = [None, Some((side, new.level(side, rank)))];
        Applied { touched, top_changed: is_best && old != new, ..Applied::default() }
    }

    pub(crate) fn clear(&mut self) {
        self.sides.iter_mut().for_each(Ladder::clear);
    }

    #[inline]
    pub(crate) fn best(&self, side: Side) -> Option<PriceLevel> {
        self.sides[side_index(side)].best().map(|(rank, stated)| stated.level(side, rank))
    }

    #[inline]
    pub(crate) fn levels(&self, side: Side) -> impl Iterator<Item = PriceLevel> {
        self.sides[side_index(side)].iter().map(move |(rank, stated)| stated.level(side, rank))
    }

    #[inline]
    pub(crate) fn level(&self, side: Side, price: Decimal) -> Option<PriceLevel> {
        let rank = rank_of(side, price);
        self.sides[side_index(side)].get(rank).map(|stated| stated.level(side, rank))
    }
}
