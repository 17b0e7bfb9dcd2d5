//! A live subscription, as Python sees it. `live_feed.rs` does the reading.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tickcast_bindings::{Error, open_subscriber};
use tickcast_options::{NamedOptions, Role, SubscriberArgs};
use tickcast_subscriber::XdpMode;
use tickcast_wire::Pattern;

use crate::arrow::{refuse_with_books, row_limit};
use crate::bar;
use crate::book::{self, Book, Updates};
use crate::errors::{invalid, raise};
use crate::live_bars::LiveBars;
use crate::live_batches::LiveBatches;
use crate::live_feed::{Attempt, BatchLimits, LiveFeed};
use crate::pending::{WAIT_SLICE, handle_pending};
use crate::shared::lock;
use crate::stream::{self, Deadline, Events, Item, Source, await_next, coroutines};
use crate::values::{self, Keywords, Object, optional_seconds, seconds};

const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// A live feed, as an iterator of messages for `for` or `async for`. `tickcast.subscribe` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Subscription {
    feed: Arc<LiveFeed>,
    /// The same feed.
    source: Source,
    keeps_books: bool,
    options: NamedOptions,
}

#[pyfunction]
pub(crate) fn open_subscription(py: Python<'_>, keywords: Keywords) -> PyResult<Subscription> {
    let options = values::options(Role::Subscriber, keywords)?;
    // The subscriber cannot know which of its events are still held, so the commits are made here.
    let subscriber = py.detach(|| open_subscriber(&options, true)).map_err(raise)?;
    let own: SubscriberArgs = options.read().map_err(raise)?;
    let feed = Arc::new(LiveFeed::new(subscriber, own.group.is_some() && !own.manual_commit));
    handle_pending(py).map(|()| Subscription { source: feed.clone(), feed, keeps_books: own.books, options })
}

/// `attempt` commits and waits one slice. An attempt that fails sooner is a real failure, and is not retried.
fn await_commit(py: Python<'_>, timeout: Duration, mut attempt: impl FnMut() -> PyResult<Attempt<()>>) -> PyResult<()> {
    let began = Instant::now();
    loop {
        let tried = Instant::now();
        match attempt()? {
            Err(_) if tried.elapsed() >= WAIT_SLICE && began.elapsed() < timeout => handle_pending(py)?,
            outcome => return outcome.map_err(raise),
        }
    }
}

#[pymethods]
impl Subscription {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Item {
        stream::next_message(py, &self.source, Deadline::Never)
    }

    fn __aiter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __anext__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        await_next(py, &self.source, stream::next_message)
    }

    /// A descriptor that is readable whenever it should be read, with timeout=0. Sometimes there is then nothing to give.
    fn fileno(&self, py: Python<'_>) -> PyResult<RawFd> {
        self.feed.descriptor(py)
    }

    /// The next message, or None after `timeout` seconds or at the end. A loss raises LossError.
    #[pyo3(signature = (timeout=None))]
    fn next_message(&self, py: Python<'_>, #[pyo3(from_py_with = optional_seconds)] timeout: Option<f64>) -> Item {
        stream::next_message(py, &self.source, Deadline::after(timeout)?)
    }

    /// The next message or notice, or None after `timeout` seconds or at the end. A loss is a notice.
    #[pyo3(signature = (timeout=None))]
    fn next_event(&self, py: Python<'_>, #[pyo3(from_py_with = optional_seconds)] timeout: Option<f64>) -> Item {
        stream::next_event(py, &self.source, Deadline::after(timeout)?)
    }

    /// Iterates over messages and notices. A loss is a notice.
    fn events(&self) -> Events {
        Events(self.source.clone())
    }

    /// Iterates over Arrow batches. One ends at `rows`, or `max_wait` seconds after its first. A loss raises LossError,
    /// unless `notices` makes each notice a row.
    #[pyo3(signature = (*, rows=65536, max_wait=0.1, notices=false))]
    fn batches(
        &self,
        rows: i64,
        #[pyo3(from_py_with = seconds)] max_wait: f64,
        notices: bool,
    ) -> PyResult<LiveBatches> {
        refuse_with_books(self.keeps_books)?;
        let limits = BatchLimits { rows: row_limit(rows)?, max_wait: values::timeout(Some(max_wait))?, notices };
        Ok(LiveBatches { feed: self.feed.clone(), limits })
    }

    /// Iterates over each topic's bars, in place of the messages. One is given once the feed is `lateness` seconds past its
    /// end, and again if it then changes.
    #[pyo3(signature = (window, *, lateness=1.0, odd_lots=true, extended_hours=true))]
    fn bars(
        &self,
        window: &Object<'_>,
        #[pyo3(from_py_with = seconds)] lateness: f64,
        odd_lots: bool,
        extended_hours: bool,
    ) -> PyResult<LiveBars> {
        let mut options = bar::options(window, odd_lots, extended_hours)?;
        options.lateness = values::timeout(Some(lateness))?.min(tickcast_options::units::MAX_DURATION);
        LiveBars::new(window.py(), self.feed.clone(), &self.options, options)
    }

    /// With books=True: the next event and the books that it changed, or None after `timeout` seconds or at the end.
    #[pyo3(signature = (timeout=None))]
    fn next_update(&self, py: Python<'_>, #[pyo3(from_py_with = optional_seconds)] timeout: Option<f64>) -> Item {
        if !self.keeps_books {
            return Err(raise(Error::without_books()));
        }
        book::next_update(py, &self.source, Deadline::after(timeout)?)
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

    /// Whether nothing more will come: it is closed, or has reached the end with until_end.
    #[getter]
    fn finished(&self, py: Python<'_>) -> PyResult<bool> {
        self.feed.is_finished(py)
    }

    /// The feed's session, once there has been contact. Store it with offsets that you keep yourself.
    #[getter]
    fn session(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.feed.with(py, |it| Ok(it.session().map(|session| session.to_string())))
    }

    /// With xdp=True, "zero-copy", "native" or "generic": the slowest that it got on any interface.
    #[getter]
    fn xdp_mode(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        self.feed.with(py, |it| Ok(XdpMode::slowest(&it.xdp()).map(XdpMode::name)))
    }

    /// Its counters, by name.
    fn stats(&self, py: Python<'_>) -> PyResult<BTreeMap<&'static str, u64>> {
        self.feed.with(py, |it| Ok(it.stats().named().collect()))
    }

    /// Adds a pattern, from the next message on. Returns whether it is new.
    fn add_pattern(&self, py: Python<'_>, pattern: &str) -> PyResult<bool> {
        self.feed.change(py, |it| it.add_pattern(Pattern::new(pattern)?))
    }

    /// Removes a pattern. Returns whether it was there.
    fn remove_pattern(&self, py: Python<'_>, pattern: &str) -> PyResult<bool> {
        self.feed.change(py, |it| it.remove_pattern(&Pattern::new(pattern)?))
    }

    /// Whether a member with manual_commit should commit now.
    #[getter]
    fn commit_is_due(&self, py: Python<'_>) -> PyResult<bool> {
        if self.feed.commits || !lock(&self.feed.held).events.is_empty() {
            return Ok(false);
        }
        let is_due = self.feed.subscriber.try_with(|it| it.commit_is_due());
        is_due.map_or_else(|| self.feed.with(py, |it| Ok(it.commit_is_due())), Ok)
    }

    /// Commits all that has been taken, and waits until that would survive power loss. With timeout=0 it only starts to.
    #[pyo3(signature = (timeout=10.0))]
    fn commit(&self, py: Python<'_>, #[pyo3(from_py_with = seconds)] timeout: f64) -> PyResult<()> {
        if !lock(&self.feed.held).events.is_empty() {
            return Err(invalid(
                "an event is held back, after an interrupt or a batch, and this would commit it; read it first",
            ));
        }
        match values::timeout(Some(timeout))? {
            Duration::ZERO => self.feed.change(py, |it| {
                it.commit();
                Ok(())
            }),
            timeout => await_commit(py, timeout, || self.feed.change(py, |it| Ok(it.commit_and_wait(WAIT_SLICE)))),
        }
    }

    /// Closes it, from any thread. A member that commits by itself first commits all that was taken, unless told not to.
    #[pyo3(signature = (*, commit=true))]
    fn close(&self, py: Python<'_>, commit: bool) -> PyResult<()> {
        let subscriber = py.detach(|| self.feed.subscriber.take());
        let all_were_seen = std::mem::take(&mut *lock(&self.feed.held)).events.is_empty();
        self.feed.wake();
        match subscriber {
            Some(mut it) if commit && self.feed.commits && all_were_seen => {
                await_commit(py, COMMIT_TIMEOUT, || Ok(py.detach(|| it.commit_and_wait(WAIT_SLICE))))
            }
            _ => Ok(()),
        }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// After an exception the last message may not have been processed, so it is not committed.
    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(&self, kind: Object<'_>, _error: Object<'_>, _traceback: Object<'_>) -> PyResult<()> {
        self.close(kind.py(), kind.is_none())
    }

    fn __aenter__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        coroutines(this.py())?.call_method1("at_once", (this,))
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __aexit__<'py>(
        this: &Bound<'py, Self>,
        kind: Object<'_>,
        _error: Object<'_>,
        _traceback: Object<'_>,
    ) -> PyResult<Object<'py>> {
        coroutines(this.py())?.call_method1("close", (this, kind.is_none()))
    }
}
