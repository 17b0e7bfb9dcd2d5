//! The stocks of one feed, each with its book. A partial file has no directory, so any message that has a symbol can
//! introduce one.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tickcast_book::RestingOrder;

use crate::depth::{BookId, Depth, NewBook};
use crate::error::quoted;
use crate::market::{Halts, bytes_at};
use crate::topic::US_STOCKS;
use crate::{InputOptions, TopicTemplate};

/// As many as there are locate codes. Nasdaq has about 12,000.
const MAX_STOCKS: usize = 1 << 16;

pub(super) enum Problem {
    /// The message is bad, and may be skipped.
    Bad(String),
    Fatal(String),
}

/// How much of its day a feed has shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seen {
    /// A stock is whole if its first message is its directory entry, which comes before the day's orders.
    Unknown,
    All,
    Part,
}

pub(super) struct Stocks {
    pub(super) depth: Depth,
    pub(super) seen: Seen,
    /// By stock.
    pub(super) halts: Vec<Halts>,
    template: TopicTemplate,
    /// The symbol and stock that each locate code last stood for, which saves the hashing.
    by_locate: Vec<Option<([u8; 8], BookId)>>,
    /// The stock of each open order, once a locate code has stood for two stocks, as in some files that are made up.
    by_order: Option<HashMap<u64, BookId, RandomState>>,
}

#[inline]
fn locate(message: &[u8]) -> usize {
    u16::from_be_bytes(bytes_at(message, 1)).into()
}

impl Stocks {
    pub(super) fn new(options: &InputOptions) -> Self {
        let (depth, template) = (Depth::new(options.book).quoting_partial_books(), options.topic.clone());
        Self { depth, seen: Seen::Unknown, halts: Vec::new(), template, by_locate: Vec::new(), by_order: None }
    }

    /// The stock of a message's locate code.
    #[inline]
    pub(super) fn located(&self, message: &[u8]) -> Option<BookId> {
        self.by_locate.get(locate(message))?.map(|(_, stock)| stock)
    }

    /// The open order with this number, which the message is about.
    #[inline]
    pub(super) fn order(&self, message: &[u8], id: u64) -> Option<(BookId, RestingOrder)> {
        let stock = self.by_order.as_ref().map_or_else(|| self.located(message), |stocks| stocks.get(&id).copied())?;
        Some((stock, self.depth.kept(stock).order(id)?))
    }

    /// Is called after an order was added or changed.
    #[inline]
    pub(super) fn track(&mut self, stock: BookId, id: u64) {
        if let Some(stocks) = &mut self.by_order {
            match self.depth.kept(stock).order(id) {
                Some(_) => stocks.insert(id, stock),
                None => stocks.remove(&id),
            };
        }
    }

    /// Locate codes hold for one day.
    pub(super) fn forget_locates(&mut self) {
        self.by_locate.clear();
        self.by_order = None;
    }

    /// The stock whose symbol is at `offset`.
    #[inline(always)]
    pub(super) fn named(&mut self, message: &[u8], offset: usize) -> Result<BookId, Problem> {
        let (locate, symbol) = (locate(message), bytes_at(message, offset));
        match self.by_locate.get(locate) {
            Some(&Some((known, stock))) if known == symbol => Ok(stock),
            _ => self.introduce(locate, symbol, message[0] == b'R'),
        }
    }

    #[cold]
    fn introduce(&mut self, locate: usize, symbol: [u8; 8], in_directory: bool) -> Result<BookId, Problem> {
        let stock = self.depth.find(&symbol).map_or_else(|| self.add(symbol, in_directory), Ok)?;
        self.by_locate.resize(self.by_locate.len().max(locate + 1), None);
        if self.by_locate[locate].replace((symbol, stock)).is_some() && self.by_order.is_none() {
            let orders = |stock| self.depth.kept(stock).orders().into_iter().map(move |order| (order.id, stock));
            self.by_order = Some(self.depth.ids().flat_map(orders).collect());
        }
        Ok(stock)
    }

    fn add(&mut self, symbol: [u8; 8], in_directory: bool) -> Result<BookId, Problem> {
        if self.halts.len() == MAX_STOCKS {
            return Err(Problem::Bad(format!("more than the limit of {MAX_STOCKS} symbols; is the file damaged?")));
        }
        let mut topic = Vec::new();
        (self.template.render(US_STOCKS, b"NASDAQ", &symbol, &mut topic))
            .map_err(|cause| Problem::Bad(format!("symbol {}: {cause}", quoted(&symbol))))?;
        let is_whole = self.seen == Seen::All || (self.seen == Seen::Unknown && in_directory);
        let new = NewBook { topic: &topic, has_orders: true, is_whole, line: 0 };
        let stock = self.depth.find_or_add(&symbol, new).map_err(Problem::Fatal)?;
        self.depth.keep_only_what_is_wanted(stock);
        self.halts.push(Halts::default());
        Ok(stock)
    }
}
