//! A feed's past, or files, as Python sees them.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use tickcast_options::Role;

use crate::arrow::{Capsule, DEFAULT_ROWS, refuse_with_books, row_limit};
use crate::bar;
use crate::book::{self, Book, Updates};
use crate::errors::raise;
use crate::frame::Library;
use crate::past::Origin;
use crate::replay_bars::Bars;
use crate::replay_batches::Batches;
use crate::replay_books::ReplayBooks;
use crate::replay_reader::SharedReplay;
use crate::stream::{self, Deadline, Events, Item, Source, Stream, await_next, coroutines};
use crate::values::{self, Keywords, Object};

/// A feed's past or files, as an iterator of messages, a frame or an Arrow stream. It can be read once.
/// `tickcast.replay` and `tickcast.read` make one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Replay {
    shared: Arc<SharedReplay>,
    /// The same replay, behind its books if it has any.
    source: Source,
    origin: Origin,
}

#[pyfunction]
pub(crate) fn open_replay(py: Python<'_>, source: PathBuf, keywords: Keywords) -> PyResult<Replay> {
    Replay::open(py, Origin::of_log(source, &values::options(Role::Replay, keywords)?).map_err(raise)?)
}

#[pyfunction]
pub(crate) fn open_files(py: Python<'_>, paths: Vec<PathBuf>, keywords: Keywords) -> PyResult<Replay> {
    Replay::open(py, Origin::of_files(paths, &values::options(Role::File, keywords)?).map_err(raise)?)
}

impl Replay {
    fn open(py: Python<'_>, origin: Origin) -> PyResult<Self> {
        let shared = Arc::new(SharedReplay::open(py, &origin)?);
        let source: Source =
            if shared.keeps_books { Arc::new(ReplayBooks::new(shared.clone())) } else { shared.clone() };
        Ok(Self { shared, source, origin })
    }
}

#[pymethods]
impl Replay {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        if !self.shared.keeps_books
            && let Some(message) = self.shared.message_at_hand(py)?
        {
            return Ok(Some(message));
        }
        stream::next_message(py, &self.source, Deadline::Never)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        await_next(py, &self.source, stream::next_message)
    }

    /// Iterates over messages and notices. A loss is a notice.
    fn events(&self) -> Events {
        Events(self.source.clone())
    }

    /// With books=True: iterates over messages and notices, each with the books that it changed.
    fn updates(&self, py: Python<'_>) -> PyResult<Updates> {
        Updates::new(py, self.source.clone())
    }

    /// With books=True: a topic's book, or None until the topic has had depth.
    fn book(&self, py: Python<'_>, topic: &str) -> PyResult<Option<Book>> {
        book::find(py, self.source.clone(), topic)
    }

    /// With books=True: every book so far.
    fn books(&self, py: Python<'_>) -> PyResult<Vec<Book>> {
        book::all(py, self.source.clone())
    }

    /// The rest as Arrow batches of at most `rows`. A loss is an error, unless `notices` makes each notice a row.
    #[pyo3(signature = (*, rows=65536, notices=false))]
    fn batches(&self, rows: i64, notices: bool) -> PyResult<Batches> {
        refuse_with_books(self.shared.keeps_books)?;
        Ok(Batches { replay: self.shared.clone(), rows: row_limit(rows)?, notices })
    }

    /// Each topic's bars, final and in order. They are of the whole replay, which is read anew and stays as it is.
    #[pyo3(signature = (window, *, odd_lots=true, extended_hours=true))]
    fn bars(&self, window: &Object<'_>, odd_lots: bool, extended_hours: bool) -> PyResult<Bars> {
        let options = bar::options(window, odd_lots, extended_hours)?;
        Bars::open(window.py(), self.origin.clone(), options)
    }

    /// The rest as a frame that is indexed by time, with the columns of the kinds that it has. Prices and sizes are floats,
    /// or with `exact` decimals. A loss raises LossError, unless `notices` makes each notice a row.
    #[pyo3(signature = (*, exact=false, notices=false))]
    fn to_pandas<'py>(&self, py: Python<'py>, exact: bool, notices: bool) -> PyResult<Object<'py>> {
        Library::Pandas.frame(py, || self.batches(DEFAULT_ROWS, notices)?.table(py, exact))
    }

    /// As `to_pandas`, with the time as the first column.
    #[pyo3(signature = (*, exact=false, notices=false))]
    fn to_polars<'py>(&self, py: Python<'py>, exact: bool, notices: bool) -> PyResult<Object<'py>> {
        Library::Polars.frame(py, || self.batches(DEFAULT_ROWS, notices)?.table(py, exact))
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__(&self, py: Python<'_>, requested_schema: Option<Py<PyAny>>) -> PyResult<Capsule> {
        self.batches(DEFAULT_ROWS, false)?.__arrow_c_stream__(py, requested_schema)
    }

    /// What has been read of files, assumed, skipped or found missing so far. A feed's past has none.
    #[getter]
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(it) = self.shared.with(|reader| Ok(reader.summary().cloned())).map_err(raise)? else {
            return Ok(None);
        };
        let (assumptions, warnings) = (PyTuple::new(py, &it.assumptions)?, PyTuple::new(py, &it.warnings)?);
        let (counts, text) = (it.counts.iter().copied().into_py_dict(py)?, it.to_string());
        let fields =
            (it.quotes, it.trades, it.depth, it.others, it.skipped_rows, it.gaps, assumptions, warnings, counts, text);
        py.import("tickcast._types")?.call_method1("Summary", fields).map(Some)
    }

    /// The session that it reads. That of files is empty.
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

    fn __aenter__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        coroutines(this.py())?.call_method1("at_once", (this,))
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __aexit__<'py>(&self, _kind: Object<'py>, _error: Py<PyAny>, _traceback: Py<PyAny>) -> PyResult<Object<'py>> {
        self.close();
        coroutines(_kind.py())?.call_method1("at_once", (_kind.py().None(),))
    }
}
