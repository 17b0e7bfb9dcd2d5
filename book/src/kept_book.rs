//! A book that is kept in full, or only as far as its top needs. Both give the same top, orders and oddities.

use std::fmt;

use tickcast_wire::{Body, Decimal, Order, Side};

use crate::book::Book;
use crate::limits::Limits;
use crate::top_book::TopBook;
use crate::values::{Applied, RestingOrder};

#[derive(Clone)]
#[doc(hidden)]
pub enum KeptBook {
    Full(Book),
    /// Becomes full at the first message that it cannot judge. Its queues are then in no particular order.
    Top(Box<TopBook>),
}

#[doc(hidden)]
impl KeptBook {
    /// As [`Book::apply`], but only a full book names the levels that it touched.
    #[inline]
    pub fn apply(&mut self, body: &Body<'_>) -> Applied {
        self.apply_within(body, &Limits::STATED)
    }

    /// The best price, and the size there.
    #[inline]
    pub fn best(&self, side: Side) -> Option<(Decimal, Decimal)> {
        match self {
            Self::Full(book) => book.best(side).map(|level| (level.price, level.size)),
            Self::Top(top) => top.best(side),
        }
    }

    #[inline]
    pub fn order(&self, id: u64) -> Option<RestingOrder> {
        match self {
            Self::Full(book) => book.order(id),
            Self::Top(top) => top.order(id),
        }
    }

    /// In no particular order.
    pub fn orders(&self) -> Vec<RestingOrder> {
        match self {
            Self::Full(book) => [Side::Bid, Side::Ask]
                .into_iter()
                .flat_map(|side| book.levels(side).flat_map(move |level| book.queue(side, level.price)))
                .collect(),
            Self::Top(top) => top.orders().collect(),
        }
    }

    #[inline]
    pub fn full(&self) -> Option<&Book> {
        if let Self::Full(book) = self { Some(book) } else { None }
    }

    /// As [`Book::prefetch`].
    #[inline]
    pub fn prefetch<'a>(upcoming: impl Iterator<Item = (&'a Self, u64, Option<Decimal>)> + Clone) {
        let tops = upcoming.clone().filter_map(|(book, id, _)| Some((book.top()?, id)));
        tops.clone().for_each(|(top, _)| top.prefetch_self());
        tops.for_each(|(top, id)| top.prefetch_slots(id));
        Book::prefetch(upcoming.filter_map(|(book, id, price)| Some((book.full()?, id, price))));
    }

    #[inline]
    pub(crate) fn apply_within(&mut self, body: &Body<'_>, limits: &Limits) -> Applied {
        match (&mut *self, body) {
            (Self::Full(book), _) => book.apply_within(body, limits),
            (Self::Top(top), Body::Order(order)) => {
                top.apply(order, limits).unwrap_or_else(|| self.apply_in_full(body, limits))
            }
            (Self::Top(top), Body::Clear(_)) => {
                let top_changed = top.best(Side::Bid).or(top.best(Side::Ask)).is_some();
                **top = TopBook::default();
                Applied { top_changed, ..Applied::default() }
            }
            (Self::Top(_), _) => self.apply_in_full(body, limits),
        }
    }

    #[inline]
    fn top(&self) -> Option<&TopBook> {
        if let Self::Top(top) = self { Some(top) } else { None }
    }

    #[cold]
    fn apply_in_full(&mut self, body: &Body<'_>, limits: &Limits) -> Applied {
        let mut book = Book::new();
        for RestingOrder { id, side, price, size } in self.orders() {
            book.apply(&Order::new(id, side, price, size).into());
        }
        let applied = book.apply_within(body, limits);
        *self = Self::Full(book);
        applied
    }
}

impl Default for KeptBook {
    fn default() -> Self {
        Self::Full(Book::new())
    }
}

impl fmt::Debug for KeptBook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bid, ask) = (self.best(Side::Bid), self.best(Side::Ask));
        f.debug_struct("KeptBook").field("bid", &bid).field("ask", &ask).finish_non_exhaustive()
    }
}
