//! What each of Databento's records does. An event ends at the record that has the flag for it, whatever its action.

use std::collections::{HashMap, HashSet};

use dbn::flags::{BAD_TS_RECV, LAST, MAYBE_BAD_BOOK, SNAPSHOT, TOB};
use foldhash::fast::RandomState;
use tickcast_book::{PriceLevel, RestingOrder};
use tickcast_wire::{Body, Decimal, Quote, Side, SourceStamp, Timestamp, Trade};

use super::fields::{EMPTY_AUCTION, Meaning};
use crate::batch::Batch;
use crate::depth::{BookId, Depth, NewBook, SIDES};
use crate::market::MAX_SYMBOLS;
use crate::parser::Context;

/// A record, apart from its stamp, which is the batch's.
pub(crate) struct Record<'a> {
    pub(crate) topic: &'a [u8],
    pub(crate) symbol: &'a [u8],
    pub(crate) time: Timestamp,
    pub(crate) publisher: Option<u64>,
    pub(crate) channel: u8,
    pub(crate) flags: u8,
    pub(crate) content: Content,
    pub(crate) trade: Option<Trade>,
}

pub(crate) enum Content {
    /// No more than its trade.
    Trade,
    Quote(Quote),
    /// The best few levels, which are in [`Records::levels`].
    Levels,
    Order(OrderRecord),
    Other(Meaning),
}

pub(crate) struct OrderRecord {
    pub(crate) action: u8,
    pub(crate) id: u64,
    pub(crate) side: Option<Side>,
    pub(crate) price: Option<Decimal>,
    pub(crate) size: Decimal,
}

/// Where a topic's latest quote is kept.
#[derive(Clone, Copy)]
pub(super) struct QuoteSlot(u32);

/// Turns records into ticks.
#[derive(Default)]
pub(crate) struct Records {
    pub(crate) depth: Depth,
    /// The bids and the asks of the record that is being read.
    pub(crate) levels: [Vec<PriceLevel>; 2],
    pub(super) venue_is_publisher: bool,
    /// A source's own quotes, by slot, and each topic's slot.
    latest: Vec<Quote>,
    quote_slots: HashMap<Vec<u8>, QuoteSlot, RandomState>,
    publisher: Option<u64>,
    key: Vec<u8>,
    has_orders: bool,
    /// The event time and the receive time of the latest record of levels.
    levels_at: (Timestamp, Option<Timestamp>),
    lines_with_gaps: HashSet<u32>,
    /// By book, for books of orders.
    stages: Vec<Stage>,
    /// Some record of orders has had the flag that ends an event. Some files never set it.
    marks_ends: bool,
}

/// What a book of orders is in the middle of.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Settled,
    Event,
    Snapshot,
}

impl Record<'_> {
    fn line(&self) -> u32 {
        u32::from(self.publisher.unwrap_or(0) as u16) << 8 | u32::from(self.channel)
    }

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

impl Records {
    pub(crate) fn new(context: &Context) -> Self {
        let venue_is_publisher = context.options.mappings.iter().any(|mapping| mapping.is_venue_from_publisher());
        Self { depth: Depth::of_file(context), venue_is_publisher, ..Self::default() }
    }

    /// An error ends the file.
    pub(crate) fn push(&mut self, record: &Record<'_>, out: &mut Batch) -> Result<(), String> {
        let slot = match &record.content {
            Content::Order(order) => return self.push_order(record, order, out),
            Content::Levels => return self.push_levels(record, out),
            Content::Quote(_) => self.quote_slot(record.topic),
            Content::Trade | Content::Other(_) => None,
        };
        self.push_top(record, slot, out.stamp, out);
        Ok(())
    }

    /// As [`push`](Self::push), for a record that has no depth. A quote comes with its topic's slot, and
    /// `stamp` is the batch's.
    #[inline(always)]
    pub(super) fn push_top(
        &mut self,
        record: &Record<'_>,
        slot: Option<QuoteSlot>,
        stamp: SourceStamp,
        out: &mut Batch,
    ) {
        match record.content {
            Content::Quote(quote) => {
                // A trade's record also has the quote before it. In most schemas that is a repeat, but in TBBO it is
                // the only one.
                let latest = slot.map(|QuoteSlot(slot)| &mut self.latest[slot as usize]);
                if record.trade.is_none() || latest.as_deref().copied().unwrap_or_default() != quote {
                    latest.into_iter().for_each(|latest| *latest = quote);
                    out.push_stamped(record.topic, record.time, Body::Quote(quote), stamp);
                }
                self.note_publisher(record, out);
            }
            Content::Other(Ok(body)) => out.push(record.topic, record.time, body),
            Content::Other(Err(what)) => out.count(what),
            Content::Trade if record.trade.is_none() => out.count(EMPTY_AUCTION),
            Content::Trade | Content::Order(_) | Content::Levels => {}
        }
        self.check_for_gap(record, None, out);
        if let Some(trade) = record.trade {
            out.push_stamped(record.topic, record.time, Body::Trade(trade), stamp);
        }
    }

    /// `None` if there are too many topics.
    pub(super) fn quote_slot(&mut self, topic: &[u8]) -> Option<QuoteSlot> {
        let known = self.quote_slots.get(topic).copied();
        if known.is_some() || self.latest.len() == MAX_SYMBOLS {
            return known;
        }
        let slot = QuoteSlot(self.latest.len() as u32);
        self.latest.push(Quote::default());
        self.quote_slots.insert(topic.into(), slot);
        Some(slot)
    }

    /// The input has ended. A book whose event was never said to end may lack the rest of it.
    pub(crate) fn finish(&mut self, out: &mut Batch) {
        for (book, stage) in self.depth.ids().zip(std::mem::take(&mut self.stages)) {
            if stage == Stage::Snapshot || (stage == Stage::Event && self.marks_ends) {
                out.count("books in the middle of an event when the file ends, which are partial");
                self.depth.lose(book, out);
            }
        }
        self.depth.end_all(out);
    }

    /// The gateway has left records out.
    pub(crate) fn skipped_by_gateway(&mut self, out: &mut Batch) {
        out.gap("Databento reports that it skipped records here".into(), None);
        self.depth.gap(None, out);
    }

    /// Whether an event may be over though no record has said so. A file of levels lacks the records of deeper ones,
    /// and with them their flag.
    pub(crate) fn awaits_quiet(&self) -> bool {
        !self.has_orders && self.depth.is_in_event()
    }

    /// The book of such a record, if there is one yet.
    pub(crate) fn find(
        &mut self,
        topic: &[u8],
        symbol: &[u8],
        publisher: Option<u64>,
        has_orders: bool,
    ) -> Option<BookId> {
        self.key.clear();
        self.key.extend_from_slice(&publisher.unwrap_or(0).to_le_bytes());
        self.key.extend_from_slice(topic);
        self.key.push(has_orders.into());
        self.key.extend_from_slice(symbol);
        self.depth.find(&self.key)
    }

    fn book(&mut self, record: &Record<'_>, has_orders: bool, out: &mut Batch) -> Result<BookId, String> {
        self.note_publisher(record, out);
        let found = self.find(record.topic, record.symbol, record.publisher, has_orders);
        self.check_for_gap(record, found, out);
        // Orders may have rested before the file began, unless it begins by clearing them.
        let is_whole = (!has_orders || record.has(TOB)) && !record.has(MAYBE_BAD_BOOK);
        let new = NewBook { topic: record.topic, has_orders, is_whole, line: record.line() };
        found.map_or_else(|| self.depth.find_or_add(&self.key, new), Ok)
    }

    /// The flag tells of a gap in a whole channel, and may stay on for a long time.
    #[inline(always)]
    fn check_for_gap(&mut self, record: &Record<'_>, book: Option<BookId>, out: &mut Batch) {
        if record.has(MAYBE_BAD_BOOK) {
            self.note_gap(record.line(), book, out);
        }
    }

    fn note_gap(&mut self, line: u32, book: Option<BookId>, out: &mut Batch) {
        if self.lines_with_gaps.insert(line) || book.is_some_and(|book| self.depth.is_whole(book)) {
            out.gap("Databento marks a gap in the venue's feed, so its books may be wrong from here on".into(), None);
            self.depth.gap(Some(line), out);
            book.into_iter().for_each(|book| self.depth.lose(book, out));
        }
    }

    #[inline(always)]
    fn note_publisher(&mut self, record: &Record<'_>, out: &mut Batch) {
        let previous = std::mem::replace(&mut self.publisher, record.publisher);
        if previous.is_some() && previous != record.publisher && !self.venue_is_publisher {
            out.remarks
                .assume("the quotes of several publishers share topics (--column venue=publisher_id parts them)");
        }
    }

    /// A trade's record has the levels before it.
    fn push_levels(&mut self, record: &Record<'_>, out: &mut Batch) -> Result<(), String> {
        let now = (record.time, out.stamp.receive_time());
        let before = std::mem::replace(&mut self.levels_at, now);
        if self.awaits_quiet() && before.0 != now.0 && (before.1 != now.1 || now.1.is_none()) {
            self.depth.end_all(out);
        }
        let (book, time) = (self.book(record, false, out)?, time_of_depth(record, out));
        if !self.depth.is_whole(book) && !record.has(MAYBE_BAD_BOOK) {
            self.depth.clear(book, time, out);
        }
        for (side, levels) in SIDES.into_iter().zip(&mut self.levels) {
            self.depth.replace_side(book, side, levels, time, out);
        }
        if record.has(LAST) {
            self.depth.end(book, time, out);
        }
        record.trade.into_iter().for_each(|trade| self.depth.push(book, record.time, trade.into(), out));
        Ok(())
    }

    fn push_order(&mut self, record: &Record<'_>, order: &OrderRecord, out: &mut Batch) -> Result<(), String> {
        self.has_orders = true;
        let (book, time) = (self.book(record, true, out)?, time_of_depth(record, out));
        match (order.action, record.trade) {
            (_, Some(trade)) => self.depth.push(book, record.time, trade.into(), out),
            (b'R', _) => {
                self.depth.clear(book, time, out);
                if record.has(MAYBE_BAD_BOOK) {
                    self.depth.mark_partial(book, time, out);
                }
            }
            (b'A' | b'M' | b'C', _) if record.has(TOB) => self.set_top(book, order, time, out)?,
            (b'A' | b'M' | b'C', _) => self.change_order(book, order, time, out),
            (b'T', None) => out.count(EMPTY_AUCTION),
            (b'F', _) => out.count("Databento fills (F), whose trades and cancels are read, passed over"),
            _ => out.count("Databento records with no action (N), passed over"),
        }
        self.note_stage(book, record, order.action);
        if record.has(LAST) {
            self.depth.end(book, time, out);
        }
        Ok(())
    }

    fn note_stage(&mut self, book: BookId, record: &Record<'_>, action: u8) {
        self.marks_ends |= record.has(LAST);
        if book.index() >= self.stages.len() {
            self.stages.resize(book.index() + 1, Stage::Settled);
        }
        self.stages[book.index()] = match action {
            _ if record.has(LAST) => Stage::Settled,
            b'T' | b'F' | b'N' => return,
            _ if record.has(SNAPSHOT) => Stage::Snapshot,
            // The clear that Databento makes up at the start of a session stands alone, with no flag for its end.
            b'R' if record.has(BAD_TS_RECV) => Stage::Settled,
            _ => Stage::Event,
        };
    }

    fn change_order(&mut self, book: BookId, order: &OrderRecord, time: Timestamp, out: &mut Batch) {
        let (depth, &OrderRecord { action, id, side, price, size }) = (&mut self.depth, order);
        let new = side.zip(price).map(|(side, price)| RestingOrder { id, side, price, size });
        match (action, depth.book(book).order(id), new) {
            (b'A', _, Some(new)) => depth.add_order(book, new, time, out),
            (b'C', Some(old), _) => depth.reduce_order(book, old, size, time, out),
            (b'M', Some(old), Some(new)) if size > Decimal::ZERO => {
                let keeps_place = (old.side, old.price) == (new.side, new.price) && size <= old.size;
                depth.change_order(book, new, keeps_place, time, out);
            }
            (b'M', Some(old), _) => depth.reduce_order(book, old, old.size, time, out),
            (_, _, None) => out.count("Databento orders with no side or no price, passed over"),
            (_, _, Some(new)) => {
                depth.unknown_order(book, time, out);
                if action == b'M' {
                    depth.add_order(book, new, time, out);
                }
            }
        }
    }

    /// From a venue that shows only its best prices, an "order" replaces its whole side.
    fn set_top(&mut self, book: BookId, order: &OrderRecord, time: Timestamp, out: &mut Batch) -> Result<(), String> {
        self.depth.accept_levels()?;
        let (levels, price) = (&mut self.levels[0], order.price.filter(|_| order.action != b'C'));
        levels.clear();
        levels.extend(price.map(|price| PriceLevel { price, size: order.size, orders: None }));
        order.side.into_iter().for_each(|side| self.depth.replace_side(book, side, levels, time, out));
        Ok(())
    }
}

/// In the snapshot that opens a day's file, each event time is that of an order's last change, which may be days back.
fn time_of_depth(record: &Record<'_>, out: &Batch) -> Timestamp {
    let is_made_up = record.has(SNAPSHOT) && record.has(BAD_TS_RECV);
    out.stamp.receive_time().filter(|_| is_made_up).unwrap_or(record.time)
}
