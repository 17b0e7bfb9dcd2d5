//! A feed's past. A replay that stops short, for any reason, raises from then on: it never looks complete.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tickcast_bindings::{Error, prepare_replay};
use tickcast_options::Role;
use tickcast_wire::{Event, Source};

use crate::arrow::{Batches, DEFAULT_ROWS};
use crate::event::{self, Events, Message, Origin, OwnedEvent};
use crate::shared::lock;
use crate::subscription::SLICE;
use crate::values::{self, Keywords};
use crate::{attend, raise};

/// So many events are read each time that the GIL is given up.
const READ_AHEAD: usize = 1024;

/// Tells a replay when to stop: it is closed, or a signal handler has raised.
struct Watch {
    /// Only this thread takes the GIL in mid-read. A consumer's own thread might wait for it for ever.
    opener: ThreadId,
    checked: Mutex<Instant>,
    is_stopped: AtomicBool,
    raised: Mutex<Option<PyErr>>,
}

impl Watch {
    fn is_stopping(&self) -> bool {
        if thread::current().id() == self.opener && lock(&self.checked).elapsed() >= SLICE {
            *lock(&self.checked) = Instant::now();
            if let Some(Err(raised)) = Python::try_attach(attend) {
                *lock(&self.raised) = Some(raised);
                self.is_stopped.store(true, Relaxed);
            }
        }
        self.is_stopped.load(Relaxed)
    }
}

fn stopped() -> Error {
    Error::failed("the replay was closed or interrupted before its end; open another")
}

pub(crate) struct Reader {
    /// `None` after its end.
    pub(crate) replay: Result<Option<tickcast_gapfill::Replay>, Error>,
    pub(crate) ahead: VecDeque<OwnedEvent>,
    /// An Arrow consumer has begun on it.
    pub(crate) is_streamed: bool,
    watch: Arc<Watch>,
}

impl Reader {
    /// Gives `take` the replay's events until it returns `false`, or there are no more, or the replay has failed.
    pub(crate) fn read(&mut self, mut take: impl FnMut(Event<'_>) -> bool) {
        let Ok(Some(replay)) = &mut self.replay else { return };
        self.replay = loop {
            match replay.next_event() {
                Ok(Some(event)) if take(event) => {}
                Ok(Some(_)) => return,
                Ok(None) if self.watch.is_stopped.load(Relaxed) => break Err(stopped()),
                Ok(None) => break Ok(None),
                Err(error) => break Err(error.into()),
            }
        };
    }

    /// Fails if the reason why there is no next event is not the end.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.replay.as_ref().map(drop).map_err(Error::clone)
    }
}

pub(crate) struct Past {
    reader: Mutex<Reader>,
    watch: Arc<Watch>,
    session: String,
    process: u32,
}

impl Past {
    /// Never waits for the lock, whose holder may want the GIL.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Reader) -> Result<R, Error>) -> Result<R, Error> {
        let mut reader = self.reader.try_lock().map_err(|_| Error::invalid("another thread is reading the replay"))?;
        if self.watch.is_stopped.load(Relaxed) {
            (reader.replay, reader.ahead) = (Err(stopped()), VecDeque::new());
        }
        work(&mut reader)
    }

    /// As [`with`](Self::with), for work that reads. A forked child would take its parent's bytes from a connection.
    pub(crate) fn reading<R>(&self, work: impl FnOnce(&mut Reader) -> Result<R, Error>) -> Result<R, Error> {
        if self.process != std::process::id() {
            return Err(Error::invalid("this was opened before a fork; open another in the new process"));
        }
        self.with(work)
    }

    /// What a signal handler raised in mid-read, once.
    pub(crate) fn interruption(&self) -> Option<PyErr> {
        lock(&self.watch.raised).take()
    }

    /// Reads without the GIL. Python would raise a pending interrupt as the call returns, and drop what was read; so
    /// one that came meanwhile stops the replay, as if it had come in mid-read.
    pub(crate) fn detached<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Reader) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| self.reading(work));
        self.interruption().map_or_else(|| py.check_signals(), Err).inspect_err(|_| {
            self.watch.is_stopped.store(true, Relaxed);
        })?;
        outcome.map_err(raise)
    }

    pub(crate) fn next(&self, py: Python<'_>) -> PyResult<Option<OwnedEvent>> {
        attend(py)?;
        if let Some(event) = self.with(|reader| Ok(reader.ahead.pop_front())).map_err(raise)? {
            return Ok(Some(event));
        }
        let refill = |reader: &mut Reader| {
            let mut ahead = std::mem::take(&mut reader.ahead);
            reader.read(|event| {
                ahead.push_back(OwnedEvent::of(event));
                ahead.len() < READ_AHEAD
            });
            reader.ahead = ahead;
            reader.ahead.pop_front().map_or_else(|| reader.check().map(|()| None), |event| Ok(Some(event)))
        };
        self.detached(py, refill)
    }
}

/// A feed's past, as an iterator of messages or as an Arrow stream. It can be read once. `tickcast.replay` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Replay(pub(crate) Arc<Past>);

#[pyfunction]
pub(crate) fn open_replay(py: Python<'_>, source: PathBuf, keywords: Keywords) -> PyResult<Replay> {
    let (opener, checked) = (thread::current().id(), Mutex::new(Instant::now()));
    let watch = Arc::new(Watch { opener, checked, is_stopped: false.into(), raised: None.into() });
    let (options, asked) = (values::options(Role::Replay, keywords)?, watch.clone());
    let open = || Ok::<_, Error>(prepare_replay(&source, &options)?.stop_when(move || asked.is_stopping()).open()?);
    let replay = py.detach(open).map_err(|error| lock(&watch.raised).take().unwrap_or_else(|| raise(error)))?;
    let session = replay.info().session.to_string();
    let reader = Reader { replay: Ok(Some(replay)), ahead: VecDeque::new(), is_streamed: false, watch: watch.clone() };
    Ok(Replay(Arc::new(Past { reader: reader.into(), watch, session, process: std::process::id() })))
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
    fn events(this: Py<Self>) -> Events {
        Events(Origin::Past(this))
    }

    /// The rest as Arrow batches of at most `rows`. A loss is an error, unless `notices` makes each notice a row.
    #[pyo3(signature = (*, rows=65536, notices=false))]
    fn batches(&self, rows: i64, notices: bool) -> PyResult<Batches> {
        Batches::new(self.0.clone(), rows, notices)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        self.batches(DEFAULT_ROWS, false)?.__arrow_c_stream__(py, requested_schema)
    }

    /// The session that it reads.
    #[getter]
    fn session(&self) -> &str {
        &self.0.session
    }

    /// Closes it, from any thread. Reading it is then an error.
    fn close(&self) {
        self.0.watch.is_stopped.store(true, Relaxed);
        // If it is being read, that read ends it.
        let _ = self.0.with(|_| Ok(()));
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(&self, _kind: Py<PyAny>, _error: Py<PyAny>, _traceback: Py<PyAny>) {
        self.close();
    }
}
