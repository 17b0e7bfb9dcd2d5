//! One topic's book. Whatever it could not apply makes it invalid.
//!
//! Orders and stated levels are kept apart, so that a book depends only on which messages are still true, and a
//! snapshot, which has no others, gives the same one as the stream.

use std::fmt;

use tickcast_wire::{Body, Decimal, Message, Seq, Side, Timestamp};

use crate::by_level::ByLevel;
use crate::by_order::ByOrder;
use crate::limits::Limits;
use crate::values::{Applied, Invalid, Oddity, Place, PriceLevel, RestingOrder, rank_of};

/// The depth of one topic, from `order`, `level` and `clear` messages.
///
/// A source gives a topic as orders or as levels. If it gives both, a `level` hides the sum of the orders at its price
/// until a `level` of size 0 removes it. Neither kind ever removes the other.
///
/// ```
/// use tickcast_book::Book;
/// use tickcast_wire::{Level, Side};
///
/// let mut book = Book::new();
/// for (price, size) in [(101, 5), (103, 7), (102, 9), (101, 0)] {
///     book.apply(&Level::new(Side::Ask, price.into(), size.into()).into());
/// }
/// let asks: Vec<_> = book.levels(Side::Ask).map(|level| format!("{} at {}", level.size, level.price)).collect();
/// assert_eq!(asks, ["9 at 102", "7 at 103"]);
/// ```
#[derive(Clone, Default)]
pub struct Book {
    // Boxed, since an options market has over a million books, of which many are empty.
    by_order: Option<Box<ByOrder>>,
    by_level: Option<Box<ByLevel>>,
    topic: Box<str>,
    time: Timestamp,
    seq: Seq,
    invalid: Option<Invalid>,
}

impl Book {
    /// The most orders in one book.
    pub const MAX_ORDERS: usize = Limits::STATED.orders;
    /// The most levels on one side of a book.
    pub const MAX_LEVELS: usize = Limits::STATED.levels;

    /// An empty, valid book with no topic.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty, valid book of this topic.
    pub fn with_topic(topic: &str) -> Self {
        Self { topic: topic.into(), ..Self::default() }
    }

    /// Applies an `order`, a `level` or a `clear` at once, whether or not it ends its event. Other kinds do nothing.
    #[inline]
    pub fn apply(&mut self, body: &Body<'_>) -> Applied {
        self.apply_within(body, &Limits::STATED)
    }

    /// As [`apply`](Self::apply), and takes the time and sequence number of a depth message.
    #[inline]
    pub fn apply_message(&mut self, message: &Message<'_>) -> Applied {
        let body = message.body();
        if body.is_depth() {
            self.stamp(message.time(), message.seq());
        }
        self.apply(&body)
    }

    /// Marks it invalid until a whole `clear`. One that already is keeps its first reason.
    pub fn invalidate(&mut self, reason: Invalid) {
        self.invalid.get_or_insert(reason);
    }

    /// Starts loading what some messages will need, given each one's book, its order's id and, if that order is new, its
    /// price. A whole market does not fit in the CPU's cache, and a few dozen misses at once cost little more than one.
    /// It changes nothing.
    #[inline]
    pub fn prefetch<'a>(upcoming: impl Iterator<Item = (&'a Self, u64, Option<Decimal>)> + Clone) {
        let upcoming = upcoming.filter_map(|(book, id, price)| Some((book.by_order.as_deref()?, id, price)));
        upcoming.clone().for_each(|(orders, ..)| orders.prefetch_self());
        upcoming.clone().for_each(|(orders, id, _)| orders.prefetch_slot(id));
        upcoming.clone().for_each(|(orders, id, price)| match price {
            Some(price) => orders.prefetch_tree_at(price),
            None => orders.prefetch_node(id),
        });
        upcoming.clone().for_each(|(orders, id, price)| match price {
            Some(price) => orders.prefetch_leaf_at(price),
            None => orders.prefetch_neighbours(id),
        });
        upcoming.filter(|(.., price)| price.is_none()).for_each(|(orders, id, _)| orders.prefetch_leaf(id));
    }

    /// The highest bid, or the lowest ask.
    #[inline]
    pub fn best(&self, side: Side) -> Option<PriceLevel> {
        let summed = self.by_order.as_ref().and_then(|orders| orders.best(side));
        let Some(levels) = &self.by_level else { return summed };
        better(side, summed, levels.best(side))
    }

    /// A side's levels, the best first.
    pub fn levels(&self, side: Side) -> impl Iterator<Item = PriceLevel> {
        let mut summed = self.by_order.iter().flat_map(move |orders| orders.levels(side)).peekable();
        let mut stated = self.by_level.iter().flat_map(move |levels| levels.levels(side)).peekable();
        std::iter::from_fn(move || {
            let next = better(side, summed.peek().copied(), stated.peek().copied())?;
            summed.next_if(|level| level.price == next.price);
            stated.next_if(|level| level.price == next.price);
            Some(next)
        })
    }

    /// What rests at a price.
    #[inline]
    pub fn level(&self, side: Side, price: Decimal) -> Option<PriceLevel> {
        let stated = self.by_level.as_ref().and_then(|levels| levels.level(side, price));
        stated.or_else(|| self.by_order.as_ref()?.level(side, price))
    }

    /// The resting order with this id.
    #[inline]
    pub fn order(&self, id: u64) -> Option<RestingOrder> {
        self.by_order.as_ref()?.order(id)
    }

    /// The orders at a price, from the front of the queue.
    pub fn queue(&self, side: Side, price: Decimal) -> impl Iterator<Item = RestingOrder> {
        self.by_order.iter().flat_map(move |orders| orders.queue(side, price))
    }

    /// What is ahead of an order at its price. It takes a step for each order between it and the nearer end of its queue.
    pub fn place(&self, id: u64) -> Option<Place> {
        self.by_order.as_ref()?.place(id)
    }

    /// How many orders rest in it.
    #[inline]
    pub fn order_count(&self) -> usize {
        self.by_order.as_ref().map_or(0, |orders| orders.len())
    }

    /// Whether both sides are empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries() == 0
    }

    /// Whether it is the source's whole book, as of [`seq`](Self::seq).
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.invalid.is_none()
    }

    /// Why it is not valid.
    #[inline]
    pub fn why_invalid(&self) -> Option<Invalid> {
        self.invalid
    }

    /// Whether the best bid is at or above the best ask. A valid book can be, as before an auction.
    #[inline]
    pub fn is_crossed(&self) -> bool {
        self.best(Side::Bid).zip(self.best(Side::Ask)).is_some_and(|(bid, ask)| bid.price >= ask.price)
    }

    /// The event time of its last message; 0 if it was given only bodies. A snapshot has no removals, so after one this
    /// may be earlier than the book's last change.
    #[inline]
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The sequence number of that message.
    #[inline]
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// Its topic.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.topic
    }

    #[inline]
    pub(crate) fn apply_within(&mut self, body: &Body<'_>, limits: &Limits) -> Applied {
        let applied = match body {
            Body::Order(order) if self.by_level.is_none() => self.by_order.get_or_insert_default().apply(order, limits),
            Body::Level(level) if self.by_order.is_none() => self.by_level.get_or_insert_default().apply(level, limits),
            _ => self.apply_in_general(body, limits),
        };
        match applied.oddity {
            Some(Oddity::Malformed) => self.invalidate(Invalid::Malformed),
            Some(Oddity::TooLarge) => self.invalidate(Invalid::TooLarge),
            _ => {}
        }
        applied
    }

    #[inline]
    pub(crate) fn prefetch_top(&self) {
        self.by_order.iter().for_each(|orders| orders.prefetch_self());
    }

    /// Its orders and its stated levels.
    #[inline]
    pub(crate) fn entries(&self) -> usize {
        self.order_count() + self.by_level.as_ref().map_or(0, |levels| levels.len())
    }

    #[inline]
    pub(crate) fn stamp(&mut self, time: Timestamp, seq: Seq) {
        self.time = time;
        self.seq = seq;
    }

    pub(crate) fn set_invalid(&mut self, invalid: Option<Invalid>) {
        self.invalid = invalid;
    }

    /// For a `clear`, and for a book that has both orders and levels, where neither part knows what is seen.
    #[inline(never)]
    fn apply_in_general(&mut self, body: &Body<'_>, limits: &Limits) -> Applied {
        let top = |book: &Self| [book.best(Side::Bid), book.best(Side::Ask)];
        let top_before = top(self);
        let mut applied = match body {
            Body::Order(order) => self.by_order.get_or_insert_default().apply(order, limits),
            Body::Level(level) => self.by_level.get_or_insert_default().apply(level, limits),
            Body::Clear(clear) => {
                // A part that is in use keeps a little memory for what follows, and one that is not goes.
                self.by_order.take_if(|orders| orders.len() == 0);
                self.by_level.take_if(|levels| levels.len() == 0);
                self.by_order.iter_mut().for_each(|orders| orders.clear());
                self.by_level.iter_mut().for_each(|levels| levels.clear());
                self.invalid = clear.partial().then_some(Invalid::Partial);
                Applied::default()
            }
            _ => Applied::default(),
        };
        for (side, level) in applied.touched.iter_mut().flatten() {
            *level = self.level(*side, level.price).unwrap_or(*level);
        }
        applied.top_changed = top(self) != top_before;
        applied
    }
}

/// The one with the better price, or the stated one if they have the same.
#[inline]
fn better(side: Side, summed: Option<PriceLevel>, stated: Option<PriceLevel>) -> Option<PriceLevel> {
    [stated, summed].into_iter().flatten().min_by_key(|level| rank_of(side, level.price))
}

impl fmt::Debug for Book {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Book")
            .field("topic", &self.topic)
            .field("seq", &self.seq)
            .field("invalid", &self.invalid)
            .field("bid", &self.best(Side::Bid))
            .field("ask", &self.best(Side::Ask))
            .finish_non_exhaustive()
    }
}
