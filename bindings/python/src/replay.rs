//! A feed's past, as Python sees it.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tickcast_bindings::Error;
use tickcast_options::Role;

use crate::arrow::{Batches, Capsule, DEFAULT_ROWS};
use crate::book::{self, Book, Source, Updates};
use crate::errors::{invalid, raise};
use crate::event::{self, Message, OwnedEvent};
use crate::replay_books::ReplayBooks;
use crate::replay_reader::SharedReplay;
use crate::values::{self, Keywords};

/// A feed's past, as an iterator of messages or as an Arrow stream. It can be read once. `tickcast.replay` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Replay {
    shared: Arc<SharedReplay>,
    books: Option<Source>,
}

#[pyfunction]
pub(crate) fn open_replay(py: Python<'_>, source: PathBuf, keywords: Keywords) -> PyResult<Replay> {
    let shared = Arc::new(SharedReplay::open(py, &source, &values::options(Role::Replay, keywords)?)?);
    let books = shared.keeps_books.then(|| Arc::new(ReplayBooks::new(shared.clone())) as Source);
    Ok(Replay { shared, books })
}

impl Replay {
    fn next(&self, py: Python<'_>) -> PyResult<Option<OwnedEvent>> {
        match &self.books {
            Some(books) => event::next_event(|| books.next_taken(py)),
            None => self.shared.next(py),
        }
    }

    fn source(&self) -> PyResult<Source> {
        self.books.clone().ok_or_else(|| raise(Error::without_books()))
    }
}

#[pymethods]
impl Replay {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Message>> {
        event::next_message(py, || self.next(py))
    }

    /// Iterates over messages and notices. A loss is a notice.
    fn events(this: Py<Self>) -> ReplayEvents {
        ReplayEvents(this)
    }

    /// With books=True: iterates over messages and notices, each with the books that it changed.
    fn updates(&self, py: Python<'_>) -> PyResult<Updates> {
        Updates::new(py, self.source()?)
    }

    /// With books=True: a topic's book, or None until the topic has had depth.
    fn book(&self, py: Python<'_>, topic: &str) -> PyResult<Option<Book>> {
        book::find(py, self.source()?, topic)
    }

    /// With books=True: every book so far.
    fn books(&self, py: Python<'_>) -> PyResult<Vec<Book>> {
        book::all(py, self.source()?)
    }

    /// The rest as Arrow batches of at most `rows`. A loss is an error, unless `notices` makes each notice a row.
    #[pyo3(signature = (*, rows=65536, notices=false))]
    fn batches(&self, rows: i64, notices: bool) -> PyResult<Batches> {
        if self.books.is_some() {
            return Err(invalid("the books would miss what Arrow takes; open another replay, without books"));
        }
        Batches::new(self.shared.clone(), rows, notices)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__(&self, py: Python<'_>, requested_schema: Option<Py<PyAny>>) -> PyResult<Capsule> {
        self.batches(DEFAULT_ROWS, false)?.__arrow_c_stream__(py, requested_schema)
    }

    /// The session that it reads.
    #[getter]
    fn session(&self) -> &str {
        &self.shared.session
    }

    /// Closes it, from any thread. Reading it is then an error.
    fn close(&self) {
        self.shared.close();
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(&self, _kind: Py<PyAny>, _error: Py<PyAny>, _traceback: Py<PyAny>) {
        self.close();
    }
}

/// An iterator over messages and notices, in stream order.
#[pyclass(frozen, module = "tickcast._native")]
pub(crate) struct ReplayEvents(Py<Replay>);

#[pymethods]
impl ReplayEvents {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        event::event_object(py, self.0.get().next(py)?)
    }
}
