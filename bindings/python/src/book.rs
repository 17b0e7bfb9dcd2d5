//! Order books as Python sees them. A `Book` holds its source and its topic, and looks the book up for each call, so it
//! can neither dangle nor fall behind.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use tickcast_subscriber::{self as native, Books, PriceLevel, RestingOrder};
use tickcast_wire::internal::Column;

use crate::decimals::to_decimal;
use crate::errors::invalid;
use crate::event::Taken;
use crate::stream::{Deadline, Item, Source, await_next};
use crate::values::{Object, book_side, decimal, id};

fn read_books<R: Send>(py: Python<'_>, source: &Source, read: impl FnOnce(&Books) -> R + Send) -> PyResult<R> {
    let (mut read, mut found) = (Some(read), None);
    source.read_books(py, &mut |books| found = read.take().map(|read| read(books)))?;
    found.ok_or_else(|| invalid("the source is closed"))
}

pub(crate) fn find(py: Python<'_>, source: Source, topic: &str) -> PyResult<Option<Book>> {
    let exists = read_books(py, &source, |books| books.get(topic).is_some())?;
    Ok(exists.then(|| Book { topic: topic.into(), origin: Origin::Source(source) }))
}

pub(crate) fn all(py: Python<'_>, source: Source) -> PyResult<Vec<Book>> {
    let topics: Vec<_> = read_books(py, &source, |books| books.iter().map(|book| book.topic().into()).collect())?;
    Ok(views(&source, topics).collect())
}

fn views(source: &Source, topics: Vec<Box<str>>) -> impl ExactSizeIterator<Item = Book> {
    topics.into_iter().map(|topic| Book { topic, origin: Origin::Source(source.clone()) })
}

enum Origin {
    Source(Source),
    Copy(Box<native::Book>),
}

/// A topic's order book, as of the last event that was taken from its source. `copy` keeps one as it is.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Book {
    topic: Box<str>,
    origin: Origin,
}

impl Book {
    fn read<R: Send>(&self, py: Python<'_>, read: impl FnOnce(&native::Book) -> R + Send) -> PyResult<R> {
        match &self.origin {
            Origin::Copy(book) => Ok(read(book)),
            Origin::Source(source) => read_books(py, source, |books| books.get(&self.topic).map(read))?
                .ok_or_else(|| invalid(format_args!("the source no longer has a book of {:?}", self.topic))),
        }
    }
}

fn level_object(py: Python<'_>, PriceLevel { price, size, orders }: PriceLevel) -> PyResult<Object<'_>> {
    static TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    TYPE.import(py, "tickcast._types", "Level")?.call1((to_decimal(py, price)?, to_decimal(py, size)?, orders))
}

fn order_object(py: Python<'_>, RestingOrder { id, side, price, size }: RestingOrder) -> PyResult<Object<'_>> {
    static TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let fields = (id, Column::Side.names()[side as usize], to_decimal(py, price)?, to_decimal(py, size)?);
    TYPE.import(py, "tickcast._types", "Order")?.call1(fields)
}

fn at_most(depth: Option<i64>) -> PyResult<usize> {
    let wrong = |depth| invalid(format_args!("depth is {depth}; give 0 or more, or None for all"));
    depth.map_or(Ok(usize::MAX), |depth| depth.try_into().map_err(|_| wrong(depth)))
}

#[pymethods]
impl Book {
    #[getter]
    fn topic(&self) -> &str {
        &self.topic
    }

    /// Whether it is the source's whole book. Do not trade on one that is not.
    #[getter]
    fn is_valid(&self, py: Python<'_>) -> PyResult<bool> {
        self.read(py, native::Book::is_valid)
    }

    /// None if it is valid, or else a word such as "loss".
    #[getter]
    fn why_invalid(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        self.read(py, |book| book.why_invalid().map(native::Invalid::name))
    }

    /// Whether the best bid is at or above the best ask. A valid book can be, as before an auction.
    #[getter]
    fn is_crossed(&self, py: Python<'_>) -> PyResult<bool> {
        self.read(py, native::Book::is_crossed)
    }

    /// The event time of its last message.
    #[getter]
    fn time_ns(&self, py: Python<'_>) -> PyResult<u64> {
        self.read(py, |book| book.time().0)
    }

    /// The sequence number of its last message.
    #[getter]
    fn seq(&self, py: Python<'_>) -> PyResult<u64> {
        self.read(py, |book| book.seq().0)
    }

    /// How many orders rest in it.
    #[getter]
    fn order_count(&self, py: Python<'_>) -> PyResult<usize> {
        self.read(py, native::Book::order_count)
    }

    /// The highest "bid" or the lowest "ask", or None if that side is empty.
    fn best<'py>(&self, py: Python<'py>, side: &str) -> PyResult<Option<Object<'py>>> {
        let side = book_side(side)?;
        self.read(py, |book| book.best(side))?.map(|level| level_object(py, level)).transpose()
    }

    /// A side's levels, the best first: all of them, or at most `depth`.
    #[pyo3(signature = (side, depth=None))]
    fn levels<'py>(&self, py: Python<'py>, side: &str, depth: Option<i64>) -> PyResult<Vec<Object<'py>>> {
        let (side, depth) = (book_side(side)?, at_most(depth)?);
        let levels: Vec<_> = self.read(py, |book| book.levels(side).take(depth).collect())?;
        levels.into_iter().map(|level| level_object(py, level)).collect()
    }

    /// What rests at a price, or None.
    fn level<'py>(&self, py: Python<'py>, side: &str, price: &Object<'_>) -> PyResult<Option<Object<'py>>> {
        let (side, price) = (book_side(side)?, decimal(price, "price")?);
        self.read(py, |book| book.level(side, price))?.map(|level| level_object(py, level)).transpose()
    }

    /// The orders at a price, from the front of the queue: all of them, or at most `depth`.
    #[pyo3(signature = (side, price, depth=None))]
    fn queue<'py>(
        &self,
        py: Python<'py>,
        side: &str,
        price: &Object<'_>,
        depth: Option<i64>,
    ) -> PyResult<Vec<Object<'py>>> {
        let (side, price, depth) = (book_side(side)?, decimal(price, "price")?, at_most(depth)?);
        let orders: Vec<_> = self.read(py, |book| book.queue(side, price).take(depth).collect())?;
        orders.into_iter().map(|order| order_object(py, order)).collect()
    }

    /// The resting order with this id, or None.
    fn order<'py>(&self, py: Python<'py>, order_id: &Object<'_>) -> PyResult<Option<Object<'py>>> {
        let order_id = id(order_id, "order_id")?;
        self.read(py, |book| book.order(order_id))?.map(|order| order_object(py, order)).transpose()
    }

    /// What is ahead of an order at its price, or None if it is not in the book.
    fn place<'py>(&self, py: Python<'py>, order_id: &Object<'_>) -> PyResult<Option<Object<'py>>> {
        static TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let order_id = id(order_id, "order_id")?;
        let Some(place) = self.read(py, |book| book.place(order_id))? else { return Ok(None) };
        let fields = (place.orders_ahead, to_decimal(py, place.size_ahead)?);
        TYPE.import(py, "tickcast._types", "Place")?.call1(fields).map(Some)
    }

    /// The book as it is now, which never changes and outlives its source.
    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self { topic: self.topic.clone(), origin: Origin::Copy(self.read(py, |book| book.clone().into())?) })
    }

    fn __repr__(&self, py: Python<'_>) -> String {
        let state = self.read(py, |book| {
            let [bid, ask] = [native::Side::Bid, native::Side::Ask]
                .map(|side| book.best(side).map_or("none".into(), |best| format!("{} at {}", best.size, best.price)));
            let doubt = book.why_invalid().map(|why| format!(", not valid: {why}")).unwrap_or_default();
            format!("bid {bid}, ask {ask}{doubt}")
        });
        format!("<Book {:?}: {}>", self.topic, state.unwrap_or_else(|_| "cannot be read".into()))
    }
}

/// An event, and the books that it made visible, changed, or made invalid.
#[pyclass(frozen, get_all, module = "tickcast")]
pub(crate) struct Update {
    /// A message or a notice; or None, if books changed for another reason, as when a snapshot has repaired them.
    event: Option<Py<PyAny>>,
    changed: Py<PyTuple>,
}

pub(crate) fn next_update(py: Python<'_>, source: &Source, deadline: Deadline) -> Item {
    let Some(Taken { event, changed }) = source.next_taken(py, deadline)? else { return Ok(None) };
    let changed = PyTuple::new(py, views(source, changed))?.unbind();
    let event = event.map(|event| event.into_object(py)).transpose()?;
    Ok(Some(Py::new(py, Update { event, changed })?.into_any()))
}

#[pymethods]
impl Update {
    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let event = self.event.as_ref().into_pyobject(py)?;
        Ok(format!("Update(event={}, changed={})", event.repr()?, self.changed.bind(py).repr()?))
    }
}

/// An iterator over updates, in stream order, for `for` or `async for`.
#[pyclass(frozen, module = "tickcast._native")]
pub(crate) struct Updates(Source);

impl Updates {
    /// It fails now for a source without books, and not by giving none.
    pub(crate) fn new(py: Python<'_>, source: Source) -> PyResult<Self> {
        read_books(py, &source, |_| ()).map(|()| Self(source))
    }
}

#[pymethods]
impl Updates {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        next_update(py, &self.0, Deadline::Never)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        await_next(py, &self.0, next_update)
    }
}
