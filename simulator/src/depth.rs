//! A seeded market of orders and levels, and a naive book that is written apart from the real one, to check it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use tickcast_subscriber::Book;
use tickcast_wire::{Body, Clear, Decimal, Level, Order, Side};

/// The topics that have depth: some on each channel, and in each of the scenarios' patterns.
pub(crate) const BOOK_TOPICS: [usize; 9] = [0, 7, 15, 23, 27, 33, 41, 47, 52];
const SIDES: [Side; 2] = [Side::Bid, Side::Ask];

/// A level's price and size, and the id and size of each order in its queue.
type Rung = (Decimal, Decimal, Vec<(u64, Decimal)>);

fn digest(sides: [Vec<Rung>; 2]) -> u64 {
    let mut hasher = DefaultHasher::new();
    sides.hash(&mut hasher);
    hasher.finish()
}

/// Stands for all that a book has, with each queue's order.
pub(crate) fn digest_of(book: &Book) -> u64 {
    digest(SIDES.map(|side| {
        let queue = |price| book.queue(side, price).map(|order| (order.id, order.size)).collect();
        book.levels(side).map(|level| (level.price, level.size, queue(level.price))).collect()
    }))
}

/// A topic has orders or levels, and never both.
#[derive(Clone, Default)]
pub(crate) struct NaiveBook {
    /// In the order in which they got their places.
    orders: Vec<Order>,
    levels: Vec<Level>,
    pub(crate) is_partial: bool,
}

impl NaiveBook {
    pub(crate) fn apply(&mut self, body: &Body<'_>) {
        let zero = Some(Decimal::default());
        match *body {
            Body::Order(new) => {
                let is_it =
                    |old: &&mut Order| (old.id(), old.side(), old.price()) == (new.id(), new.side(), new.price());
                match self.orders.iter_mut().find(is_it).filter(|_| new.keeps_place() && new.size() != zero) {
                    Some(old) => *old = new,
                    None => {
                        self.orders.retain(|old| old.id() != new.id());
                        self.orders.extend((new.size() != zero).then_some(new));
                    }
                }
            }
            Body::Level(new) => {
                self.levels.retain(|old| (old.side(), old.price()) != (new.side(), new.price()));
                self.levels.extend((new.size() != zero).then_some(new));
            }
            Body::Clear(clear) => *self = Self { is_partial: clear.partial(), ..Self::default() },
            _ => {}
        }
    }

    pub(crate) fn digest(&self) -> u64 {
        digest(SIDES.map(|side| {
            let mut by_price = BTreeMap::<_, (Decimal, Vec<_>)>::new();
            for order in self.orders.iter().filter(|order| order.side() == Some(side)) {
                let (total, queue) = by_price.entry(order.price().unwrap()).or_default();
                *total = total.checked_add(order.size().unwrap()).unwrap();
                queue.push((order.id(), order.size().unwrap()));
            }
            for level in self.levels.iter().filter(|level| level.side() == Some(side)) {
                by_price.entry(level.price().unwrap()).or_default().0 = level.size().unwrap();
            }
            let rungs = by_price.into_iter().map(|(price, (size, queue))| (price, size, queue));
            if side == Side::Bid { rungs.rev().collect() } else { rungs.collect() }
        }))
    }
}

/// Makes depth messages. Few prices and reused ids make the rare cases common.
pub(crate) struct DepthMarket {
    /// The share of messages that are depth.
    pub(crate) share: f64,
    /// The chance that a message is a `clear`. One in four of those is partial.
    pub(crate) clears: f64,
    /// About the most orders in a book.
    pub(crate) orders: usize,
    books: [NaiveBook; BOOK_TOPICS.len()],
    /// The books whose event has yet to end.
    open: Vec<usize>,
    last_id: u64,
}

impl DepthMarket {
    pub(crate) fn new(share: f64, clears: f64) -> Self {
        Self { share, clears, orders: 16, books: Default::default(), open: Vec::new(), last_id: 0 }
    }

    /// The next message, and its topic. The events of two topics may overlap.
    pub(crate) fn next(&mut self, rng: &mut Rng) -> (usize, Body<'static>) {
        let book = match self.open.len() {
            0 => rng.usize(..BOOK_TOPICS.len()),
            1 if rng.u8(..8) == 0 => rng.usize(..BOOK_TOPICS.len()),
            _ => self.open[0],
        };
        let is_last = rng.u8(..3) > 0;
        self.change(book, is_last, rng)
    }

    /// A message that ends an open event, if there is one.
    pub(crate) fn close(&mut self, rng: &mut Rng) -> Option<(usize, Body<'static>)> {
        Some(self.change(*self.open.first()?, true, rng))
    }

    /// A whole `clear` of each topic.
    pub(crate) fn clear_all(&mut self) -> Vec<(usize, Body<'static>)> {
        self.books = Default::default();
        self.open.clear();
        BOOK_TOPICS.map(|topic| (topic, Clear::new().into())).into()
    }

    fn change(&mut self, book: usize, is_last: bool, rng: &mut Rng) -> (usize, Body<'static>) {
        let (side, price) = (rng.choice(SIDES).unwrap(), Decimal::from(rng.u32(100..104)));
        let size = Decimal::from(rng.u32(1..1000));
        let body = if rng.f64() < self.clears {
            Clear::new().with_partial(rng.u8(..4) == 0).with_last(is_last).into()
        } else if book % 3 == 2 {
            Level::new(side, price, if rng.u8(..3) == 0 { 0.into() } else { size }).with_last(is_last).into()
        } else {
            self.order(book, Order::new(0, side, price, size), rng).with_last(is_last).into()
        };
        self.books[book].apply(&body);
        self.open.retain(|&open| open != book);
        self.open.extend((!is_last).then_some(book));
        (BOOK_TOPICS[book], body)
    }

    /// `drawn` has a side, a price and a size to use.
    fn order(&mut self, book: usize, drawn: Order, rng: &mut Rng) -> Order {
        let make = |id, at: Order, size| Order::new(id, at.side().unwrap(), at.price().unwrap(), size);
        let (resting, size) = (&self.books[book].orders, drawn.size().unwrap());
        // The newest half of the time, since most orders are short-lived.
        let old = if rng.bool() { resting.last() } else { rng.choice(resting) };
        match old.copied().filter(|_| rng.usize(..self.orders) < resting.len()).map(|old| (old, rng.u8(..10))) {
            Some((old, 0..5)) => make(old.id(), old, 0.into()),
            Some((old, 5..8)) => make(old.id(), old, size).with_keeps_place(true),
            Some((old, 8)) => make(old.id(), old, size),
            Some((old, _)) => make(old.id(), drawn, size).with_keeps_place(rng.bool()),
            None if rng.u8(..4) == 0 => make(rng.u64(..4), drawn, size).with_keeps_place(rng.u8(..4) == 0),
            None => {
                self.last_id += 1;
                make(4 + self.last_id, drawn, size)
            }
        }
    }
}
