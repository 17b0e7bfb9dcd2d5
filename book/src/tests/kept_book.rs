use fastrand::Rng;
use tickcast_wire::{Body, Clear, Side};

use super::{Mix, SIDES, for_seeds, level, order};
use crate::kept_book::KeptBook;
use crate::limits::Limits;
use crate::{Applied, Book, Oddity};

/// A book that is kept for its top, beside a full one.
struct Pair {
    kept: KeptBook,
    book: Book,
    limits: Limits,
}

impl Pair {
    fn new(limits: Limits) -> Self {
        Self { kept: KeptBook::Top(Box::default()), book: Book::new(), limits }
    }

    /// Checks that both do the same.
    fn apply(&mut self, body: Body<'_>) -> Option<Oddity> {
        let said = |applied: Applied| (applied.oddity, applied.was, applied.top_changed);
        let applied = self.book.apply_within(&body, &self.limits);
        assert_eq!(said(self.kept.apply_within(&body, &self.limits)), said(applied), "{body:?}");
        for side in SIDES {
            assert_eq!(self.kept.best(side), self.book.best(side).map(|level| (level.price, level.size)), "{body:?}");
        }
        if let Body::Order(order) = body {
            KeptBook::prefetch([(&self.kept, order.id(), None)].into_iter());
            assert_eq!(self.kept.order(order.id()), self.book.order(order.id()));
        }
        applied.oddity
    }

    /// Fills and drains by turns.
    fn churn(&mut self, rng: &mut Rng, mut mix: Mix, steps: usize) {
        for step in 0..steps {
            mix.percent_removals = [10, 97][step / 1000 % 2];
            self.apply(if rng.u16(..2000) == 0 { Clear::new().into() } else { mix.draw(rng, true) });
        }
        let orders = self.kept.orders();
        assert_eq!(orders.len(), self.book.order_count());
        assert!(orders.iter().all(|&order| self.book.order(order.id) == Some(order)));
    }
}

#[test]
fn a_book_that_is_kept_for_its_top_has_the_top_of_a_full_one() {
    for_seeds(60, |rng| {
        let (mut pair, mix) = (Pair::new(Limits::STATED), Mix { percent_levels: 0, ..Mix::new(rng) });
        pair.churn(rng, mix, 5000);
        assert!(pair.kept.full().is_none());
    });
}

#[test]
fn it_finds_each_next_level_of_a_deep_book() {
    let mut pair = Pair::new(Limits::STATED);
    for size in [1, 0] {
        (0..5000).for_each(|id| assert_eq!(pair.apply(order(id, Side::Ask, id as i64 / 2, size).into()), None));
    }
    assert!(pair.kept.full().is_none() && pair.book.is_empty());
}

#[test]
fn it_meets_each_limit_where_a_full_one_does() {
    for_seeds(10, |rng| {
        let mix = Mix { ids: 300, prices: 100, percent_levels: 0, percent_removals: 0 };
        for limits in [Limits { orders: 50, ..Limits::STATED }, Limits { levels: 20, ..Limits::STATED }] {
            let mut pair = Pair::new(limits);
            assert!((0..500).any(|_| pair.apply(mix.draw(rng, true)) == Some(Oddity::TooLarge)));
            pair.churn(rng, mix, 2000);
        }
    });
}

#[test]
fn it_becomes_full_for_what_it_cannot_judge() {
    let cases: [(Body<'_>, _); 4] = [
        (order(10, Side::Ask, 9, 1_000_000_000).into(), Some(Oddity::TooLarge)),
        (order(10, Side::Ask, 8, 1_000_000_000).into(), None),
        (order(1, Side::Ask, 1, -1).into(), Some(Oddity::Malformed)),
        (level(Side::Bid, 1, 1).into(), None),
    ];
    for (body, oddity) in cases {
        let mut pair = Pair::new(Limits::STATED);
        for id in 1..10 {
            pair.apply(order(id, Side::Ask, id as i64, if id == 9 { 9_000_000_000 } else { 1 }).into());
        }
        assert!(pair.kept.full().is_none());
        assert_eq!((pair.apply(body), pair.kept.full().is_some()), (oddity, true));
        for id in 1..=10 {
            pair.apply(order(id, Side::Ask, 0, 0).into());
        }
    }
}
