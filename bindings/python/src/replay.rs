//! A feed's past, as Python sees it.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tickcast_options::Role;

use crate::arrow::{Batches, Capsule, DEFAULT_ROWS};
use crate::event::{self, Message};
use crate::replay_reader::SharedReplay;
use crate::values::{self, Keywords};

/// A feed's past, as an iterator of messages or as an Arrow stream. It can be read once. `tickcast.replay` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Replay(Arc<SharedReplay>);

#[pyfunction]
pub(crate) fn open_replay(py: Python<'_>, source: PathBuf, keywords: Keywords) -> PyResult<Replay> {
    Ok(Replay(Arc::new(SharedReplay::open(py, &source, &values::options(Role::Replay, keywords)?)?)))
}

#[pymethods]
impl Replay {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Message>> {
        event::next_message(py, || self.0.next(py))
    }

    /// Iterates over messages and notices. A loss is a notice.
    fn events(&self) -> ReplayEvents {
        ReplayEvents(self.0.clone())
    }

    /// The rest as Arrow batches of at most `rows`. A loss is an error, unless `notices` makes each notice a row.
    #[pyo3(signature = (*, rows=65536, notices=false))]
    fn batches(&self, rows: i64, notices: bool) -> PyResult<Batches> {
        Batches::new(self.0.clone(), rows, notices)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__(&self, py: Python<'_>, requested_schema: Option<Py<PyAny>>) -> PyResult<Capsule> {
        self.batches(DEFAULT_ROWS, false)?.__arrow_c_stream__(py, requested_schema)
    }

    /// The session that it reads.
    #[getter]
    fn session(&self) -> &str {
        &self.0.session
    }

    /// Closes it, from any thread. Reading it is then an error.
    fn close(&self) {
        self.0.close();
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
pub(crate) struct ReplayEvents(Arc<SharedReplay>);

#[pymethods]
impl ReplayEvents {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        event::event_object(py, self.0.next(py)?)
    }
}
