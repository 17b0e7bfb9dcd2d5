//! Orders behind the invented market's quotes. They follow its quotes and trades, so those are the same with any depth.

use fastrand::Rng;
use tickcast_book::RestingOrder;
use tickcast_wire::{Aggressor, Body, Decimal, Side, Tick, Timestamp, Trade};

use crate::BookDepth;
use crate::batch::{Batch, Item};
use crate::depth::{BookId, Depth, NewBook};

pub(super) const CENT_BILLIONTHS: i64 = 10_000_000;
/// How many cents behind the best price have orders.
const DEPTH_CENTS: i64 = 12;

#[derive(Clone, Debug)]
pub(super) struct Orders {
    rng: Rng,
    depth: Depth,
    last_id: u64,
    /// The messages of the latest event, of which `cursor` have been taken.
    batch: Batch,
    cursor: usize,
}

impl Orders {
    pub(super) fn new(seed: u64, wanted: BookDepth) -> Self {
        Self { rng: Rng::with_seed(seed), depth: Depth::new(wanted), last_id: 0, batch: Batch::default(), cursor: 0 }
    }

    /// The next message of the latest event.
    pub(super) fn next_body(&mut self) -> Option<Body<'static>> {
        let entry = self.batch.entries.get(self.cursor)?;
        self.cursor += 1;
        let Item::Tick(stored) = &entry.item else { return None };
        Some(stored.body)
    }

    /// Makes the messages of this quote or trade.
    pub(super) fn follow(&mut self, tick: &Tick<'static>) {
        let (topic, time) = (tick.topic().as_bytes(), tick.time());
        let new = NewBook { topic, has_orders: true, is_whole: true, line: 0 };
        let book = self.depth.find_or_add(topic, new).expect("there are few listings, each with its own topic");
        self.batch.clear();
        self.cursor = 0;
        match tick.body() {
            Body::Quote(quote) => {
                for (side, price, size) in
                    [(Side::Bid, quote.bid(), quote.bid_size()), (Side::Ask, quote.ask(), quote.ask_size())]
                {
                    self.set_top(book, side, price.unwrap_or_default(), size.unwrap_or_default(), time);
                    self.fill_behind(book, side, price.unwrap_or_default(), time);
                }
            }
            Body::Trade(trade) => {
                self.batch.push(topic, time, (*trade).into());
                self.execute(book, trade, time);
            }
            _ => {}
        }
        self.depth.end(book, time, &mut self.batch);
        // The market repeats a quote now and then, which a book would not.
        self.batch
            .entries
            .retain(|entry| !matches!(&entry.item, Item::Tick(tick) if matches!(tick.body, Body::Quote(_))));
        if let Body::Quote(quote) = tick.body() {
            self.batch.push(topic, time, (*quote).into());
        }
    }

    fn set_top(&mut self, book: BookId, side: Side, price: Decimal, size: Decimal, time: Timestamp) {
        while let Some(best) = self.depth.book(book).best(side).filter(|best| cents_behind(side, price, best.price) < 0)
        {
            self.take(book, side, best.price, best.size, time);
        }
        let there = self.depth.book(book).level(side, price).map_or(Decimal::ZERO, |level| level.size);
        match size.checked_sub(there).filter(|&more| more >= Decimal::ZERO) {
            Some(more) => self.add(book, side, price, more, time),
            None => self.take(book, side, price, there.checked_sub(size).unwrap_or_default(), time),
        }
    }

    /// Fills the prices behind the best, drops those that it has left far behind, and changes one at random.
    fn fill_behind(&mut self, book: BookId, side: Side, best: Decimal, time: Timestamp) {
        while let Some(far) = { self.depth.book(book).levels(side).last() }
            && cents_behind(side, best, far.price) > 2 * DEPTH_CENTS
        {
            self.take(book, side, far.price, far.size, time);
        }
        let changed = self.rng.i64(1..=2 * DEPTH_CENTS);
        for cents in 1..=DEPTH_CENTS {
            let away = if side == Side::Bid { -cents } else { cents };
            let price = Decimal::from_billionths(best.billionths() + away * CENT_BILLIONTHS).unwrap_or_default();
            let (count, front) = {
                let mut queue = self.depth.book(book).queue(side, price).peekable();
                let front = queue.peek().copied();
                (queue.count(), front)
            };
            match front {
                Some(_) if cents != changed => {}
                Some(front) if count > self.rng.usize(1..6) => self.take(book, side, price, front.size, time),
                _ => {
                    let size = Decimal::from(100 * self.rng.u32(1..=6));
                    self.add(book, side, price, size, time);
                }
            }
        }
    }

    /// What is traded is shown again at the back of the queue, as by a reserve order, since the quote stays as it is.
    fn execute(&mut self, book: BookId, trade: &Trade, time: Timestamp) {
        let side = if trade.aggressor() == Some(Aggressor::Buyer) { Side::Ask } else { Side::Bid };
        if let Some((best, size)) = self.depth.book(book).best(side).zip(trade.size()) {
            self.take(book, side, best.price, size.min(best.size), time);
            self.add(book, side, best.price, size.min(best.size), time);
        }
    }

    fn add(&mut self, book: BookId, side: Side, price: Decimal, size: Decimal, time: Timestamp) {
        self.last_id += 1;
        self.depth.add_order(book, RestingOrder { id: self.last_id, side, price, size }, time, &mut self.batch);
    }

    /// Takes `size` from the front of a queue.
    fn take(&mut self, book: BookId, side: Side, price: Decimal, mut size: Decimal, time: Timestamp) {
        while size > Decimal::ZERO
            && let Some(front) = { self.depth.book(book).queue(side, price).next() }
        {
            let taken = size.min(front.size);
            self.depth.reduce_order(book, front, taken, time, &mut self.batch);
            size = size.checked_sub(taken).unwrap_or_default();
        }
    }
}

fn cents_behind(side: Side, best: Decimal, price: Decimal) -> i64 {
    (price.billionths() - best.billionths()) / CENT_BILLIONTHS * if side == Side::Bid { -1 } else { 1 }
}
