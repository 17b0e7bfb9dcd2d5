//! A plain order book, which shares nothing with the real one.

use std::collections::BTreeMap;

use tickcast_wire::{Body, Decimal, Quote, Side};

/// A price and a size in billionths, and a count of orders.
pub(crate) type Level = (i64, i64, Option<u64>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Model {
    /// Id, side, price and size, in the order of their queues.
    pub(crate) orders: Vec<(u64, Side, i64, i64)>,
    /// By whether it is a bid, and price.
    stated: BTreeMap<(bool, i64), Level>,
    pub(crate) is_whole: bool,
    pub(crate) is_in_event: bool,
}

impl Model {
    pub(crate) fn apply(&mut self, body: &Body<'_>) {
        let raw = |number: Option<Decimal>| number.unwrap().billionths();
        self.is_in_event = !match body {
            Body::Clear(clear) => {
                *self = Self { is_whole: !clear.partial(), ..Self::default() };
                clear.last()
            }
            Body::Order(order) => {
                let new = (order.id(), order.side().unwrap(), raw(order.price()), raw(order.size()));
                match self.orders.iter().position(|old| old.0 == new.0) {
                    Some(at) if order.keeps_place() => self.orders[at] = new,
                    Some(at) => {
                        self.orders.remove(at);
                        self.orders.extend((new.3 > 0).then_some(new));
                    }
                    None => {
                        assert!(new.3 > 0 && !order.keeps_place(), "{order:?} is unknown");
                        self.orders.push(new);
                    }
                }
                order.last()
            }
            Body::Level(level) => {
                let price = raw(level.price());
                self.stated
                    .insert((level.side() == Some(Side::Bid), price), (price, raw(level.size()), level.orders()));
                self.stated.retain(|_, level| level.1 > 0);
                level.last()
            }
            other => panic!("{other:?} is not depth"),
        };
    }

    /// The best first.
    pub(crate) fn levels(&self, side: Side) -> Vec<Level> {
        let (mut levels, is_bid) = (self.stated.clone(), side == Side::Bid);
        for &(_, side, price, size) in &self.orders {
            let level = levels.entry((side == Side::Bid, price)).or_insert((price, 0, Some(0)));
            *level = (price, level.1 + size, level.2.map(|count| count + 1));
        }
        let mut levels: Vec<_> =
            levels.into_iter().filter(|(key, _)| key.0 == is_bid).map(|(_, level)| level).collect();
        levels.sort_by_key(|level| if is_bid { -level.0 } else { level.0 });
        levels
    }

    pub(crate) fn queues(&self) -> Vec<(u64, Side, i64, i64)> {
        let mut orders = self.orders.clone();
        orders.sort_by_key(|&(_, side, price, _)| (side as u8, price));
        orders
    }

    pub(crate) fn quote(&self) -> Quote {
        let [bid, ask] = [Side::Bid, Side::Ask].map(|side| {
            let best = self.levels(side).first().copied();
            (
                best.and_then(|best| Decimal::from_billionths(best.0)),
                Decimal::from_billionths(best.map_or(0, |best| best.1)),
            )
        });
        Quote::new().with_bid(bid.0, bid.1).with_ask(ask.0, ask.1)
    }
}
