//! Turns a source's depth into what was asked for: orders, levels or only the top.
//!
//! A source changes a book, and then ends the venue's event. At each such end, whoever has applied what was given holds
//! the same book as is held here, and knows whether it is whole. Quotes and trades never depend on the depth asked for.

mod event;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use foldhash::fast::RandomState;
use tickcast_book::{Applied, Book, Oddity, PriceLevel, RestingOrder};
use tickcast_wire::{Body, Clear, Decimal, Level, Order, Quote, Side, SourceStamp, Timestamp};

use crate::BookDepth;
use crate::batch::Batch;
use crate::error::quoted;
use crate::market::{self, MAX_SYMBOLS};
use crate::parser::Context;
use event::Event;

/// Orders and levels in all of a source's books. A busy day on Nasdaq has a few million at once.
const MAX_RESTING: usize = if cfg!(test) { 100 } else { 100_000_000 };
pub(crate) const SIDES: [Side; 2] = [Side::Bid, Side::Ask];
pub(crate) const UNKNOWN_ORDER: &str = "messages about an unknown order, which the books and trades lack";

/// One of a source's books.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BookId(u32);

impl BookId {
    /// Books are numbered from 0, in the order in which they were added.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a source says of a book when it first names it.
#[derive(Clone, Copy)]
pub(crate) struct NewBook<'a> {
    pub(crate) topic: &'a [u8],
    pub(crate) has_orders: bool,
    /// Nothing rests in it that the source has not given.
    pub(crate) is_whole: bool,
    /// The books of one line share its gaps.
    pub(crate) line: u32,
}

#[derive(Clone, Debug)]
struct Tracked {
    book: Book,
    topic: Range<u32>,
    /// Its place in `events`.
    event: Option<u32>,
    resting: u32,
    line: u32,
    is_whole: bool,
    /// What has been given adds up to this book. If not, its next change starts with a `clear` and all that it has.
    is_given: bool,
    is_listed_as_whole: bool,
    is_crossed: bool,
    quoted: Option<Quote>,
}

/// The books of one source.
#[derive(Clone, Debug, Default)]
pub(crate) struct Depth {
    wanted: BookDepth,
    quotes_partial_books: bool,
    /// Another file of the input may have left a quote on any topic.
    has_other_files: bool,
    books: Vec<Tracked>,
    by_key: HashMap<Box<[u8]>, BookId, RandomState>,
    /// All topics, together for the cache's sake.
    topics: Vec<u8>,
    taken_topics: HashSet<Box<[u8]>, RandomState>,
    /// By line: every book that is whole, and some that were. A run of gaps then costs no more than one.
    whole: HashMap<u32, Vec<BookId>>,
    /// The first `open_events` are in use, and the rest are kept for their memory.
    events: Vec<Event>,
    open_events: usize,
    resting: usize,
    latest_time: Timestamp,
}

fn no_quote() -> Quote {
    market::quote(market::side(None, None), market::side(None, None))
}

#[inline]
fn level_message(side: Side, level: PriceLevel) -> Level {
    Level::new(side, level.price, level.size).with_orders(level.orders).with_last(false)
}

#[inline]
fn order_message(order: RestingOrder) -> Order {
    Order::new(order.id, order.side, order.price, order.size).with_last(false)
}

/// Finding books.
impl Depth {
    pub(crate) fn new(wanted: BookDepth) -> Self {
        Self { wanted, ..Self::default() }
    }

    pub(crate) fn of_file(context: &Context) -> Self {
        Self { has_other_files: context.has_other_files, ..Self::new(context.options.book) }
    }

    /// Gives the top of a partial book too, which is otherwise held back.
    pub(crate) fn quoting_partial_books(self) -> Self {
        Self { quotes_partial_books: true, ..self }
    }

    /// The book that the source calls `key`.
    #[inline]
    pub(crate) fn find(&self, key: &[u8]) -> Option<BookId> {
        self.by_key.get(key).copied()
    }

    /// As [`find`](Self::find), but adds it if it is new. An error is not the fault of one row, so it ends the file.
    #[inline]
    pub(crate) fn find_or_add(&mut self, key: &[u8], new: NewBook<'_>) -> Result<BookId, String> {
        self.find(key).map_or_else(|| self.add_book(key, new), Ok)
    }

    #[cold]
    fn add_book(&mut self, key: &[u8], new: NewBook<'_>) -> Result<BookId, String> {
        if !new.has_orders {
            self.accept_levels()?;
        }
        if self.books.len() == MAX_SYMBOLS {
            return Err(format!("more than the limit of {MAX_SYMBOLS} books; is the file damaged?"));
        } else if self.wanted != BookDepth::Top && !self.taken_topics.insert(new.topic.into()) {
            let cure = "put {venue} and {symbol} in --topic, and for Databento give --column venue=publisher_id";
            return Err(format!("two books would share the topic {}; {cure}", quoted(new.topic)));
        }
        let (id, start) = (BookId(self.books.len() as u32), self.topics.len() as u32);
        self.topics.extend_from_slice(new.topic);
        self.by_key.insert(key.into(), id);
        self.books.push(Tracked {
            book: Book::new(),
            topic: start..self.topics.len() as u32,
            event: None,
            resting: 0,
            line: new.line,
            is_whole: false,
            is_given: false,
            is_listed_as_whole: false,
            is_crossed: false,
            quoted: None,
        });
        if new.is_whole {
            self.set_whole(id);
        }
        Ok(id)
    }

    /// Fails if levels are less than was asked for.
    pub(crate) fn accept_levels(&self) -> Result<(), &'static str> {
        match self.wanted {
            BookDepth::Orders => Err("it has only price levels, so --book orders cannot be had; give --book levels"),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn book(&self, id: BookId) -> &Book {
        &self.books[id.index()].book
    }

    #[inline]
    pub(crate) fn topic(&self, id: BookId) -> &[u8] {
        topic_of(&self.topics, &self.books[id.index()])
    }

    #[inline]
    pub(crate) fn is_whole(&self, id: BookId) -> bool {
        self.books[id.index()].is_whole
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = BookId> + use<> {
        (0..self.books.len() as u32).map(BookId)
    }

    /// Starts loading what changes to these orders will need.
    #[inline]
    pub(crate) fn prefetch(&self, upcoming: &[(BookId, u64)]) {
        upcoming.iter().for_each(|(id, _)| prefetch_index::prefetch_index(&self.books, id.index()));
        Book::prefetch(upcoming.iter().map(|&(id, order)| (self.book(id), order)));
    }

    fn set_whole(&mut self, id: BookId) {
        let tracked = &mut self.books[id.index()];
        tracked.is_whole = true;
        if !std::mem::replace(&mut tracked.is_listed_as_whole, true) {
            self.whole.entry(tracked.line).or_default().push(id);
        }
    }
}

#[inline]
fn topic_of<'a>(topics: &'a [u8], tracked: &Tracked) -> &'a [u8] {
    &topics[tracked.topic.start as usize..tracked.topic.end as usize]
}

/// Changing a book. Each of these begins an event, unless the book is in one, with the batch's stamp.
impl Depth {
    /// Adds an order that should be new.
    #[inline]
    pub(crate) fn add_order(&mut self, id: BookId, order: RestingOrder, time: Timestamp, out: &mut Batch) {
        if order.size > Decimal::ZERO && self.apply_order(id, order, false, time, out).is_some() {
            out.count("orders with a duplicate id, which replace the older one");
        }
    }

    /// Changes an order that rests in the book, or with size 0 removes it.
    #[inline]
    pub(crate) fn change_order(
        &mut self,
        id: BookId,
        order: RestingOrder,
        keeps_place: bool,
        time: Timestamp,
        out: &mut Batch,
    ) {
        self.apply_order(id, order, keeps_place && order.size > Decimal::ZERO, time, out);
    }

    /// Takes up to `size` from an order that rests in the book.
    #[inline]
    pub(crate) fn reduce_order(
        &mut self,
        id: BookId,
        old: RestingOrder,
        size: Decimal,
        time: Timestamp,
        out: &mut Batch,
    ) {
        if size > old.size {
            out.count("cancels and executions of more than their order had, which remove it");
        }
        let size = old.size.checked_sub(size).unwrap_or_default().max(Decimal::ZERO);
        self.change_order(id, RestingOrder { size, ..old }, true, time, out);
    }

    /// The source refers to an order that the book lacks, so it may lack others.
    #[cold]
    pub(crate) fn unknown_order(&mut self, id: BookId, time: Timestamp, out: &mut Batch) {
        out.count(UNKNOWN_ORDER);
        self.mark_partial(id, time, out);
    }

    /// Says what rests at a price.
    #[inline]
    pub(crate) fn set_level(&mut self, id: BookId, side: Side, level: PriceLevel, time: Timestamp, out: &mut Batch) {
        let (event, message) = (self.begin(id, time, out), level_message(side, level));
        let (was_there, is_there) = (self.book(id).level(side, level.price).is_some(), level.size > Decimal::ZERO);
        if self.resting >= MAX_RESTING && is_there && !was_there {
            return self.refuse(id, time, out);
        }
        let applied = self.books[id.index()].book.apply(&message.into());
        if applied.oddity.is_some() {
            return self.refuse(id, time, out);
        }
        self.account(event, &applied, was_there, is_there);
        self.give(event, message.into(), out);
    }

    /// Makes a side have these levels and no others, as a source of the best few says. It reorders them.
    pub(crate) fn replace_side(
        &mut self,
        id: BookId,
        side: Side,
        levels: &mut Vec<PriceLevel>,
        time: Timestamp,
        out: &mut Batch,
    ) {
        levels.retain(|level| level.size > Decimal::ZERO);
        if self.book(id).levels(side).eq(levels.iter().copied()) {
            return;
        }
        levels.sort_unstable_by_key(|level| level.price);
        let count = levels.len();
        for old in self.book(id).levels(side) {
            if levels[..count].binary_search_by_key(&old.price, |level| level.price).is_err() {
                levels.push(PriceLevel { size: Decimal::ZERO, orders: None, ..old });
            }
        }
        for &level in levels[count..].iter().chain(&levels[..count]) {
            if self.book(id).level(side, level.price) != Some(level) {
                self.set_level(id, side, level, time, out);
            }
        }
        levels.truncate(count);
    }

    /// The source says that the book is empty, which makes it whole.
    pub(crate) fn clear(&mut self, id: BookId, time: Timestamp, out: &mut Batch) {
        self.set_whole(id);
        let tracked = &mut self.books[id.index()];
        tracked.book.apply(&Clear::new().into());
        tracked.is_given = false;
        self.resting -= std::mem::take(&mut tracked.resting) as usize;
        self.begin(id, time, out);
    }

    /// The source starts over, as on another day. A book that nothing has been said of needs no message for that.
    pub(crate) fn clear_all(&mut self, time: Timestamp, out: &mut Batch) {
        for id in self.ids() {
            let tracked = &self.books[id.index()];
            if tracked.resting > 0 || (tracked.is_given && !tracked.is_whole) {
                self.clear(id, time, out);
                self.end(id, time, out);
            } else {
                self.set_whole(id);
            }
        }
    }

    /// The book may differ from the venue's. What it has is given again, after a `clear` that says so.
    #[cold]
    pub(crate) fn mark_partial(&mut self, id: BookId, time: Timestamp, out: &mut Batch) {
        let tracked = &mut self.books[id.index()];
        tracked.is_given &= !std::mem::take(&mut tracked.is_whole);
        self.begin(id, time, out);
    }

    /// Gives a message that is not depth, in its place among those of the book's event if it is in one.
    #[inline]
    pub(crate) fn push(&mut self, id: BookId, time: Timestamp, body: Body<'static>, out: &mut Batch) {
        let tracked = &self.books[id.index()];
        let topic = topic_of(&self.topics, tracked);
        match tracked.event {
            Some(event) => self.events[event as usize].hold_other(topic, time, body, out),
            None => out.push(topic, time, body),
        }
    }

    /// Returns the order that had its id.
    #[inline]
    fn apply_order(
        &mut self,
        id: BookId,
        order: RestingOrder,
        keeps_place: bool,
        time: Timestamp,
        out: &mut Batch,
    ) -> Option<RestingOrder> {
        let (event, message) = (self.begin(id, time, out), order_message(order).with_keeps_place(keeps_place));
        let book = &mut self.books[id.index()].book;
        if self.resting >= MAX_RESTING && book.order(order.id).is_none() {
            self.refuse(id, time, out);
            return None;
        }
        let applied = book.apply(&message.into());
        let is_refused = applied.oddity == Some(Oddity::TooLarge);
        self.account(event, &applied, applied.was.is_some(), order.size > Decimal::ZERO && !is_refused);
        match self.wanted {
            BookDepth::Top => {}
            BookDepth::Levels => {
                applied.levels().for_each(|(side, level)| self.give(event, level_message(side, level).into(), out));
            }
            BookDepth::Orders if !is_refused => self.give(event, message.into(), out),
            BookDepth::Orders => {
                let removal = applied.was.map(|was| order_message(RestingOrder { size: Decimal::ZERO, ..was }));
                removal.into_iter().for_each(|removal| self.give(event, removal.into(), out));
            }
        }
        if is_refused {
            self.refuse(id, time, out);
        }
        applied.was
    }

    #[inline]
    fn account(&mut self, event: usize, applied: &Applied, was_there: bool, is_there: bool) {
        let event = &mut self.events[event];
        event.top_may_differ |= applied.top_changed;
        let tracked = &mut self.books[event.book as usize];
        tracked.resting = tracked.resting + u32::from(is_there) - u32::from(was_there);
        self.resting = self.resting + usize::from(is_there) - usize::from(was_there);
    }

    #[cold]
    fn refuse(&mut self, id: BookId, time: Timestamp, out: &mut Batch) {
        out.count("orders and levels past a limit, left out of books that are then partial");
        self.mark_partial(id, time, out);
    }
}

/// Events.
impl Depth {
    /// Ends the book's event, if it is in one, at a record with this time and the batch's stamp.
    #[inline]
    pub(crate) fn end(&mut self, id: BookId, time: Timestamp, out: &mut Batch) {
        let Some(at) = self.books[id.index()].event.take() else { return };
        let event = &mut self.events[at as usize];
        event.finish(topic_of(&self.topics, &self.books[id.index()]), out);
        if event.top_may_differ {
            self.quote(id, time, out);
        }
        self.open_events -= 1;
        if at as usize != self.open_events {
            self.events.swap(at as usize, self.open_events);
            self.books[self.events[at as usize].book as usize].event = Some(at);
        }
    }

    /// Ends every event, each at its own latest record.
    #[inline]
    pub(crate) fn end_all(&mut self, out: &mut Batch) {
        let current = out.stamp;
        while let Some(event) = self.events[..self.open_events].first() {
            out.stamp = event.stamp;
            self.end(BookId(event.book), event.time, out);
        }
        out.stamp = current;
    }

    pub(crate) fn is_in_event(&self) -> bool {
        self.open_events > 0
    }

    /// The source stops short, so the events that are open will never be whole.
    #[cold]
    pub(crate) fn cut_short(&mut self, out: &mut Batch) {
        while let Some(event) = self.events[..self.open_events].first() {
            self.lose(BookId(event.book), out);
        }
    }

    /// Messages are missing that may have changed any book of this line, or with `None` any book at all.
    #[cold]
    pub(crate) fn gap(&mut self, line: Option<u32>, out: &mut Batch) {
        let mut affected: Vec<BookId> = match line {
            Some(line) => self.whole.remove(&line).unwrap_or_default(),
            None => std::mem::take(&mut self.whole).into_values().flatten().collect(),
        };
        affected.sort_unstable_by_key(|id| id.0);
        for id in affected {
            self.books[id.index()].is_listed_as_whole = false;
            if self.is_whole(id) {
                self.lose(id, out);
            }
        }
    }

    /// A message of this book is missing. What the book has is given again only if it changes again, so that a gap in
    /// a whole market is not followed by millions of messages at once.
    #[cold]
    pub(crate) fn lose(&mut self, id: BookId, out: &mut Batch) {
        let (time, current) = (self.latest_time, std::mem::take(&mut out.stamp));
        if std::mem::take(&mut self.books[id.index()].is_whole) && self.books[id.index()].is_given {
            let event = self.open(id, time, SourceStamp::NONE);
            self.give_clear(event, out);
            self.books[id.index()].is_given = false;
        }
        self.end(id, time, out);
        out.stamp = current;
    }

    /// Returns the place of the book's event.
    #[inline]
    fn begin(&mut self, id: BookId, time: Timestamp, out: &mut Batch) -> usize {
        self.latest_time = time;
        let event = self.open(id, time, out.stamp);
        if !self.books[id.index()].is_given {
            self.give_book(event, out);
        }
        event
    }

    #[inline]
    fn open(&mut self, id: BookId, time: Timestamp, stamp: SourceStamp) -> usize {
        let at = *self.books[id.index()].event.get_or_insert_with(|| {
            if self.open_events == self.events.len() {
                self.events.push(Event::default());
            }
            self.events[self.open_events].book = id.0;
            self.events[self.open_events].top_may_differ = false;
            self.open_events += 1;
            self.open_events as u32 - 1
        }) as usize;
        self.events[at].time = time;
        self.events[at].stamp = stamp;
        at
    }

    #[inline]
    fn give(&mut self, event: usize, body: Body<'static>, out: &mut Batch) {
        if self.wanted != BookDepth::Top {
            let event = &mut self.events[event];
            event.hold_depth(topic_of(&self.topics, &self.books[event.book as usize]), body, out);
        }
    }

    fn give_clear(&mut self, event: usize, out: &mut Batch) {
        let is_whole = self.books[self.events[event].book as usize].is_whole;
        self.events[event].top_may_differ = true;
        self.give(event, Clear::new().with_partial(!is_whole).with_last(false).into(), out);
    }

    /// The `clear` also drops whatever an earlier file or an earlier run has left in its readers' books.
    #[cold]
    fn give_book(&mut self, event: usize, out: &mut Batch) {
        self.give_clear(event, out);
        let event = &mut self.events[event];
        self.books[event.book as usize].is_given = true;
        let tracked = &self.books[event.book as usize];
        let (book, topic) = (&tracked.book, topic_of(&self.topics, tracked));
        let levels = SIDES.into_iter().flat_map(|side| book.levels(side).map(move |level| (side, level)));
        let mut give = |body: Body<'static>| event.hold_depth(topic, body, out);
        match self.wanted {
            BookDepth::Top => {}
            BookDepth::Levels => levels.for_each(|(side, level)| give(level_message(side, level).into())),
            BookDepth::Orders => (levels.flat_map(|(side, level)| book.queue(side, level.price)))
                .for_each(|order| give(order_message(order).into())),
        }
    }

    /// A book that stops being whole withdraws its quote, which would otherwise stand for good.
    #[inline]
    fn quote(&mut self, id: BookId, time: Timestamp, out: &mut Batch) {
        let tracked = &mut self.books[id.index()];
        let [bid, ask] = SIDES.map(|side| tracked.book.best(side));
        let is_crossed = bid.zip(ask).is_some_and(|(bid, ask)| bid.price >= ask.price);
        if !std::mem::replace(&mut tracked.is_crossed, is_crossed) && is_crossed {
            out.count("times that a book became crossed or locked");
        }
        let side =
            |best: Option<PriceLevel>| best.map_or(market::side(None, None), |at| (Some(at.price), Some(at.size)));
        let mut quote = market::quote(side(bid), side(ask));
        let is_held_back = !tracked.is_whole && !self.quotes_partial_books;
        if is_held_back && quote != no_quote() {
            out.count("tops of partial books, held back since they may be wrong");
            quote = no_quote();
        }
        let at_first = || (!is_held_back || !self.has_other_files).then(no_quote);
        if tracked.quoted.replace(quote).or_else(at_first) != Some(quote) {
            if !tracked.is_whole && self.quotes_partial_books {
                out.count("quotes of partial books, which may not be the venue's best");
            }
            out.push(topic_of(&self.topics, tracked), time, quote.into());
        }
    }
}

#[cfg(test)]
mod tests;
