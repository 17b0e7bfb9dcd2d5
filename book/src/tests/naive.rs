//! A book that is plainly right: two lists, searched and summed for every question.

use tickcast_wire::{Body, Decimal, Side};

use super::SIDES;
use crate::{Book, Place, PriceLevel, RestingOrder};

#[derive(Clone, Debug, Default)]
pub(super) struct Naive {
    /// In order of arrival.
    pub(super) orders: Vec<RestingOrder>,
    stated: Vec<(Side, PriceLevel)>,
}

fn total(orders: &[RestingOrder]) -> Decimal {
    orders.iter().fold(Decimal::ZERO, |sum, order| sum.checked_add(order.size).unwrap())
}

impl Naive {
    pub(super) fn apply(&mut self, body: &Body<'_>) {
        match body {
            Body::Order(order) => {
                let (side, price, size) = (order.side().unwrap(), order.price().unwrap(), order.size().unwrap());
                let new = RestingOrder { id: order.id(), side, price, size };
                match self.orders.iter_mut().find(|old| (old.id, old.side, old.price) == (new.id, side, price)) {
                    Some(old) if order.keeps_place() => *old = new,
                    _ => {
                        self.orders.retain(|old| old.id != new.id);
                        self.orders.push(new);
                    }
                }
                self.orders.retain(|order| order.size > Decimal::ZERO);
            }
            Body::Level(level) => {
                let (side, price, size) = (level.side().unwrap(), level.price().unwrap(), level.size().unwrap());
                self.stated.retain(|(of, old)| (*of, old.price) != (side, price));
                self.stated.extend(
                    (size > Decimal::ZERO).then_some((side, PriceLevel { price, size, orders: level.orders() })),
                );
            }
            Body::Clear(_) => *self = Self::default(),
            _ => {}
        }
    }

    pub(super) fn order(&self, id: u64) -> Option<RestingOrder> {
        self.orders.iter().find(|order| order.id == id).copied()
    }

    fn queue(&self, side: Side, price: Decimal) -> Vec<RestingOrder> {
        self.orders.iter().filter(|order| (order.side, order.price) == (side, price)).copied().collect()
    }

    pub(super) fn level(&self, side: Side, price: Decimal) -> Option<PriceLevel> {
        let stated = self.stated.iter().find(|(of, level)| (*of, level.price) == (side, price));
        let queue = self.queue(side, price);
        let summed = PriceLevel { price, size: total(&queue), orders: Some(queue.len() as u64) };
        stated.map(|&(_, level)| level).or((!queue.is_empty()).then_some(summed))
    }

    /// The best first.
    fn prices(&self, side: Side) -> Vec<Decimal> {
        let all = self.orders.iter().map(|order| (order.side, order.price));
        let all = all.chain(self.stated.iter().map(|(side, level)| (*side, level.price)));
        let mut prices: Vec<_> = all.filter(|&(of, _)| of == side).map(|(_, price)| price).collect();
        prices.sort_by(|a, b| if side == Side::Bid { b.cmp(a) } else { a.cmp(b) });
        prices.dedup();
        prices
    }

    pub(super) fn top(&self) -> [Option<PriceLevel>; 2] {
        SIDES.map(|side| self.level(side, *self.prices(side).first()?))
    }

    /// Asks a book every question.
    #[track_caller]
    pub(super) fn assert_same(&self, book: &Book) {
        assert_eq!(SIDES.map(|side| book.best(side)), self.top());
        assert_eq!(book.is_crossed(), matches!(self.top(), [Some(bid), Some(ask)] if bid.price >= ask.price));
        assert_eq!((book.order_count(), book.is_empty()), (self.orders.len(), self.top() == [None; 2]));
        for side in SIDES {
            let levels: Vec<_> = self.prices(side).into_iter().filter_map(|price| self.level(side, price)).collect();
            assert_eq!(book.levels(side).collect::<Vec<_>>(), levels);
            for level in levels {
                let queue = self.queue(side, level.price);
                assert_eq!(book.level(side, level.price), Some(level));
                assert_eq!(book.queue(side, level.price).collect::<Vec<_>>(), queue);
                for (at, order) in queue.iter().enumerate() {
                    let place = Place { orders_ahead: at as u64, size_ahead: total(&queue[..at]) };
                    assert_eq!((book.order(order.id), book.place(order.id)), (Some(*order), Some(place)));
                }
            }
        }
    }
}
