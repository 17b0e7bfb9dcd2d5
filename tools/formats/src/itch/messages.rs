//! What each ITCH 5.0 message does. A quote is given exactly when a stock's best price or size has changed.

use prefetch_index::prefetch_index;
use tickcast_wire::{Aggressor, Body, Decimal, Timestamp, Trade, TradeFlags};

use super::book::Book;
use super::orders::{MAX_OPEN_ORDERS, Order};
use super::stocks::Stocks;
use crate::batch::Batch;
use crate::clock::Clock;
use crate::error::{Fault, quoted};
use crate::market::{self, bytes_at};
use crate::parser::Context;
use crate::time::{DAY_NS, TimeError};

/// How many messages are prepared at once.
pub(super) const GROUP: usize = 64;

/// The length of each type of message, with its type byte.
#[inline]
pub(super) fn known_length(kind: u8) -> Option<usize> {
    #[rustfmt::skip]
    const LENGTHS: [u8; 256] = {
        let known = [
            (b'S', 12), (b'R', 39), (b'H', 25), (b'Y', 20), (b'L', 26), (b'V', 35), (b'W', 12), (b'K', 28), (b'J', 35),
            (b'h', 21), (b'A', 36), (b'F', 40), (b'E', 31), (b'C', 36), (b'X', 23), (b'D', 19), (b'U', 35), (b'P', 44),
            (b'Q', 40), (b'B', 19), (b'I', 50), (b'N', 20), (b'O', 48),
        ];
        let (mut lengths, mut at) = ([0; 256], 0);
        while at < known.len() {
            lengths[known[at].0 as usize] = known[at].1;
            at += 1;
        }
        lengths
    };
    Some(LENGTHS[usize::from(kind)].into()).filter(|&length| length > 0)
}

/// One day of one ITCH feed.
pub(crate) struct Itch {
    pub(crate) clock: Clock,
    skip_bad: bool,
    book: Book,
    stocks: Stocks,
}

enum Problem {
    /// The message is bad, and may be skipped.
    Bad(String),
    Fatal(String),
}

#[inline(always)]
fn u32_at(message: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(bytes_at(message, offset))
}

#[inline(always)]
fn u64_at(message: &[u8], offset: usize) -> u64 {
    u64::from_be_bytes(bytes_at(message, offset))
}

#[inline]
fn dollars(price: u32) -> Decimal {
    Decimal::from_billionths(i64::from(price) * 100_000).unwrap_or_default()
}

#[inline]
fn size(shares: u64) -> Result<Decimal, Problem> {
    let billionths = i64::try_from(shares).ok().and_then(|shares| shares.checked_mul(Decimal::ONE.billionths()));
    billionths
        .and_then(Decimal::from_billionths)
        .ok_or_else(|| Problem::Bad(format!("{shares} shares are too many for a size")))
}

/// The order that an A or F message adds.
#[inline(always)]
fn new_order(message: &[u8], stock: u32) -> Order {
    let is_bid = bytes_at(message, 19) == *b"B";
    Order { id: u64_at(message, 11), stock, is_bid, price: u32_at(message, 32), shares: u32_at(message, 20) }
}

impl Itch {
    pub(crate) fn new(context: &Context) -> Self {
        let mut clock = Clock::new(context);
        clock.set_us_exchange();
        let stocks = Stocks::new(context.options.topic.clone());
        Self { clock, skip_bad: context.options.skip_bad_rows, book: Book::default(), stocks }
    }

    /// Prefetches what these messages will need. A prefetch still waits for its address to be translated, and such waits
    /// overlap only in a tight loop, so each table has a loop of its own.
    #[inline(never)]
    pub(super) fn prepare(&self, messages: &[&[u8]]) {
        let (mut ids, mut id_count) = ([0; 2 * GROUP], 0);
        let (mut stocks, mut stock_count, mut last_stock) = ([0; GROUP], 0, None);
        for message in messages {
            (ids[id_count], ids[id_count + 1]) = (u64_at(message, 11), u64_at(message, 19));
            id_count += 1 + usize::from(message.first() == Some(&b'U'));
            let stock = self.stocks.located(message);
            stocks[stock_count] = stock.unwrap_or_default();
            stock_count += usize::from(stock.is_some() & (std::mem::replace(&mut last_stock, stock) != stock));
        }
        let (ids, stocks) = (&mut ids[..id_count], &stocks[..stock_count]);
        self.book.orders.prefetch_young(ids);
        self.book.prefetch(stocks);
        self.book.orders.prefetch_old(ids);
        stocks.iter().for_each(|&stock| prefetch_index(self.stocks.topic(stock), 0));
    }

    /// Takes one message, without its length.
    #[inline]
    pub(crate) fn read(&mut self, message: &[u8], out: &mut Batch) -> Result<(), Fault> {
        match self.apply(message, out) {
            Ok(()) => Ok(()),
            Err(Problem::Bad(problem)) => out.bad_row(self.skip_bad, problem),
            Err(Problem::Fatal(problem)) => Err(out.fault(problem)),
        }
    }

    #[inline]
    fn apply(&mut self, message: &[u8], out: &mut Batch) -> Result<(), Problem> {
        let Some(&kind) = message.first() else { return Ok(()) };
        let Some(length) = known_length(kind) else {
            out.count("ITCH messages of an unknown type");
            return Ok(());
        };
        if message.len() < length {
            let (kind, found) = (char::from(kind), message.len());
            return Err(Problem::Bad(format!("in ITCH 5.0 a message {kind} has {length} bytes, and this one {found}")));
        }
        let ns = (u64_at(message, 3) & 0xffff_ffff_ffff) as i64;
        let time = match self.clock.local(None, ns, &mut out.remarks) {
            Ok(time) if ns < DAY_NS => time,
            Err(error) if error.needs_option() => return Err(Problem::Fatal(error.to_string())),
            time => return Err(Problem::Bad(time.err().unwrap_or(TimeError::Impossible).to_string())),
        };
        match kind {
            b'A' | b'F' if !matches!(message[19], b'B' | b'S') => {
                Err(Problem::Bad(format!("its side is {}, not B or S", quoted(&message[19..20]))))
            }
            b'A' | b'F' => {
                let order = new_order(message, self.stock(message, 24)?);
                if self.add(order, time, out)? { self.quote(order.stock, time, out) } else { Ok(()) }
            }
            b'D' | b'X' | b'E' | b'C' => self.reduce(message, time, out),
            b'U' => self.replace(message, time, out),
            _ => self.apply_other(message, time, out),
        }
    }

    #[inline]
    fn replace(&mut self, message: &[u8], time: Timestamp, out: &mut Batch) -> Result<(), Problem> {
        let Some(old) = self.book.orders.get(u64_at(message, 11)) else {
            return self.unknown_order(message, time, out);
        };
        let before = self.book.top(old.stock);
        self.book.reduce(old.id, u32::MAX);
        let new = Order { id: u64_at(message, 19), shares: u32_at(message, 27), price: u32_at(message, 31), ..old };
        self.add(new, time, out)?;
        if self.book.top(old.stock) == before { Ok(()) } else { self.quote(old.stock, time, out) }
    }

    #[inline]
    fn reduce(&mut self, message: &[u8], time: Timestamp, out: &mut Batch) -> Result<(), Problem> {
        let shares = if message[0] == b'D' { u32::MAX } else { u32_at(message, 19) };
        let Some((order, moved)) = self.book.reduce(u64_at(message, 11), shares) else {
            return self.unknown_order(message, time, out);
        };
        let price = match message[0] {
            b'E' => Some(order.price),
            b'C' if message[31] == b'Y' => Some(u32_at(message, 32)),
            _ => None,
        };
        if let Some(price) = price {
            let aggressor = if order.is_bid { Aggressor::Seller } else { Aggressor::Buyer };
            let trade = Trade::new(dollars(price), Decimal::from(shares)).with_id(u64_at(message, 23));
            out.push(self.stocks.topic(order.stock), time, trade.with_aggressor(aggressor).into());
        }
        if moved { self.quote(order.stock, time, out) } else { Ok(()) }
    }

    /// An execution that carries its own price is still a complete trade, if the stock is known.
    #[cold]
    fn unknown_order(&mut self, message: &[u8], time: Timestamp, out: &mut Batch) -> Result<(), Problem> {
        out.count("ITCH messages about an unknown order, which the books and trades lack");
        if let Some(stock) = self.stocks.located(message).filter(|_| message[0] == b'C' && message[31] == b'Y') {
            let trade = Trade::new(dollars(u32_at(message, 32)), Decimal::from(u32_at(message, 19)));
            out.push(self.stocks.topic(stock), time, trade.with_id(u64_at(message, 23)).into());
        }
        Ok(())
    }

    fn apply_other(&mut self, message: &[u8], time: Timestamp, out: &mut Batch) -> Result<(), Problem> {
        let (stock, body): (u32, Body<'_>) = match message[0] {
            b'R' => return self.stock(message, 11).map(drop),
            b'P' => {
                let trade = Trade::new(dollars(u32_at(message, 32)), Decimal::from(u32_at(message, 20)));
                (self.stock(message, 24)?, trade.with_id(u64_at(message, 36)).into())
            }
            // An auction that matched nothing is announced too.
            b'Q' if u64_at(message, 11) > 0 => {
                let trade = Trade::new(dollars(u32_at(message, 27)), size(u64_at(message, 11))?);
                (self.stock(message, 19)?, trade.with_id(u64_at(message, 31)).with_flags(TradeFlags::CROSS).into())
            }
            b'B' => {
                let Some(stock) = self.stocks.located(message) else {
                    out.count("ITCH broken trades in an unknown stock");
                    return Ok(());
                };
                (stock, market::cancellation(u64_at(message, 11)).into())
            }
            kind @ (b'H' | b'h') => {
                let stock = self.stock(message, 11)?;
                let halts = &mut self.stocks.halts[stock as usize];
                let status = match kind {
                    b'H' => Some(halts.set_regulatory(message[19], &message[21..25])),
                    _ => halts.set_operational(message[20] == b'H'),
                };
                let Some(status) = status else { return Ok(()) };
                (stock, status.into())
            }
            _ => return Ok(()),
        };
        out.push(self.stocks.topic(stock), time, body);
        Ok(())
    }

    /// Returns whether the order's stock has a new top.
    #[inline]
    fn add(&mut self, order: Order, time: Timestamp, out: &mut Batch) -> Result<bool, Problem> {
        if self.book.orders.len() >= MAX_OPEN_ORDERS {
            let limit = MAX_OPEN_ORDERS / 1_000_000;
            let problem = format!("more than the limit of {limit} million orders are open; are deletes missing?");
            return Err(Problem::Fatal(problem));
        }
        if let Some(moved) = self.book.add(order) {
            return Ok(moved);
        }
        // The message that ended the old order was missed.
        out.count("ITCH orders that replace an open one of the same number");
        let moved = self.book.reduce(order.id, u32::MAX).and_then(|(old, moved)| moved.then_some(old.stock));
        if let Some(other) = moved.filter(|&stock| stock != order.stock) {
            self.quote(other, time, out)?;
        }
        Ok(self.book.add(order) == Some(true) || moved == Some(order.stock))
    }

    #[inline]
    fn quote(&self, stock: u32, time: Timestamp, out: &mut Batch) -> Result<(), Problem> {
        let side = |best: Option<(u32, u64)>| match best {
            Some((price, shares)) => size(shares).map(|size| (Some(dollars(price)), Some(size))),
            None => Ok(market::side(None, None)),
        };
        let [bid, ask] = self.book.top(stock);
        out.push(self.stocks.topic(stock), time, market::quote(side(bid)?, side(ask)?).into());
        Ok(())
    }

    #[inline]
    fn stock(&mut self, message: &[u8], offset: usize) -> Result<u32, Problem> {
        self.stocks.named(message, offset, || self.book.add_stock()).map_err(Problem::Bad)
    }
}
