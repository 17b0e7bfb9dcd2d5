//! What a subscription and a replay have in common, and the reading of messages and events that is built on it.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tickcast_subscriber::Books;

use crate::event::{self, OwnedEvent, Taken};
use crate::kinds::message_object;
use crate::values::{self, Object};

/// How long a call may wait.
#[derive(Clone, Copy)]
pub(crate) enum Deadline {
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    /// `None`, like infinity, is for ever.
    pub(crate) fn after(seconds: Option<f64>) -> PyResult<Self> {
        Ok(match values::timeout(seconds)? {
            Duration::ZERO => Self::Now,
            timeout => Instant::now().checked_add(timeout).map_or(Self::Never, Self::At),
        })
    }

    pub(crate) fn left(self) -> Duration {
        match self {
            Self::Now => Duration::ZERO,
            Self::At(end) => end.saturating_duration_since(Instant::now()),
            Self::Never => Duration::MAX,
        }
    }
}

/// A subscription or a replay.
pub(crate) trait Stream: Send + Sync {
    /// The next event with the books that it changed, or `None` at the deadline or the end.
    fn next_taken(&self, py: Python<'_>, deadline: Deadline) -> PyResult<Option<Taken>>;

    /// Calls `read` once, perhaps without the GIL, unless it fails.
    fn read_books(&self, py: Python<'_>, read: &mut (dyn FnMut(&Books) + Send)) -> PyResult<()>;

    /// After it gave nothing: the descriptor to wait on, or `None` if that was the end.
    fn wait_on(&self, py: Python<'_>) -> PyResult<Option<RawFd>>;

    /// The next event, if it is an ordinary message that there is a quicker way to give.
    fn message_at_hand(&self, _: Python<'_>) -> Item {
        Ok(None)
    }
}

pub(crate) type Source = Arc<dyn Stream>;
/// What an iterator gives: `None` at the deadline or the end.
pub(crate) type Item = PyResult<Option<Py<PyAny>>>;

pub(crate) fn next_owned(py: Python<'_>, source: &Source, deadline: Deadline) -> PyResult<Option<OwnedEvent>> {
    loop {
        match source.next_taken(py, deadline)? {
            Some(Taken { event: None, .. }) => {}
            taken => return Ok(taken.and_then(|taken| taken.event)),
        }
    }
}

pub(crate) fn next_event(py: Python<'_>, source: &Source, deadline: Deadline) -> Item {
    if let Some(message) = source.message_at_hand(py)? {
        return Ok(Some(message));
    }
    next_owned(py, source, deadline)?.map(|event| event.into_object(py)).transpose()
}

/// A loss is raised, and other notices are logged.
pub(crate) fn next_message(py: Python<'_>, source: &Source, deadline: Deadline) -> Item {
    if let Some(message) = source.message_at_hand(py)? {
        return Ok(Some(message));
    }
    loop {
        match next_owned(py, source, deadline)? {
            None => return Ok(None),
            Some(OwnedEvent::Message(message)) => return message_object(py, message).map(Some),
            Some(OwnedEvent::Notice(notice)) if notice.is_loss() => return Err(event::loss(py, &notice)),
            Some(OwnedEvent::Notice(notice)) => event::log(&notice),
        }
    }
}

type Take = Box<dyn Fn(Python<'_>, &Source, Deadline) -> Item + Send + Sync>;

/// An iterator over what a source has now, for `tickcast/_asyncio.py`.
#[pyclass(frozen, module = "tickcast._native")]
pub(crate) struct Ready(Source, Take);

#[pymethods]
impl Ready {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        self.1(py, &self.0, Deadline::Now)
    }

    /// The descriptor to wait on, or None at the end.
    fn wait_on(&self, py: Python<'_>) -> PyResult<Option<RawFd>> {
        self.0.wait_on(py)
    }
}

/// What `__anext__` returns: a coroutine that waits until `take` gives something.
pub(crate) fn await_next<'py>(
    py: Python<'py>,
    source: &Source,
    take: impl Fn(Python<'_>, &Source, Deadline) -> Item + Send + Sync + 'static,
) -> PyResult<Object<'py>> {
    static NEXT_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    NEXT_OF.import(py, "tickcast._asyncio", "next_of")?.call1((Ready(source.clone(), Box::new(take)),))
}

/// The module that has the coroutines. Only a program that awaits pays for importing asyncio.
pub(crate) fn coroutines(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tickcast._asyncio")
}

/// An iterator over messages and notices, in stream order, for `for` or `async for`.
#[pyclass(frozen, module = "tickcast._native")]
pub(crate) struct Events(pub(crate) Source);

#[pymethods]
impl Events {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        next_event(py, &self.0, Deadline::Never)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        await_next(py, &self.0, next_event)
    }
}
