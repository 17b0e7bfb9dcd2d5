//! A live subscription. It waits in short slices, without the GIL, and runs signal handlers between them. An event that
//! comes in the same slice as an interrupt is held for the next call, and is not committed meanwhile.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tickcast_bindings::{Error, Live, open_subscriber};
use tickcast_options::Role;
use tickcast_subscriber::{Books, XdpMode};
use tickcast_wire::Pattern;

use crate::book::{self, Book, KeepsBooks, Source, Update, Updates};
use crate::errors::{invalid, raise};
use crate::event::{self, Message, Taken};
use crate::pending::{WAIT_SLICE, handle_pending};
use crate::shared::{Closable, lock};
use crate::values::{self, Keywords, Object};

const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

type Attempt<T> = Result<T, Error>;

/// A live feed, as an iterator of messages. `tickcast.subscribe` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Subscription {
    feed: Arc<SharedFeed>,
    commits_on_close: bool,
    keeps_books: bool,
}

/// What a subscription shares with its books.
struct SharedFeed {
    subscriber: Closable<Live>,
    /// Taken from the subscriber, and not yet handed over. Only a thread that has the GIL locks it.
    held: Mutex<VecDeque<Taken>>,
}

#[pyfunction]
pub(crate) fn open_subscription(py: Python<'_>, keywords: Keywords) -> PyResult<Subscription> {
    let options = values::options(Role::Subscriber, keywords)?;
    let (subscriber, commits_on_close) = py.detach(|| open_subscriber(&options)).map_err(raise)?;
    let keeps_books = subscriber.books().is_ok();
    let feed = Arc::new(SharedFeed { subscriber: Closable::new(subscriber), held: Mutex::default() });
    handle_pending(py).map(|()| Subscription { feed, commits_on_close, keeps_books })
}

fn take(live: &mut Live, timeout: Duration) -> Attempt<Option<Taken>> {
    match live {
        Live::Plain(subscriber) => Ok(subscriber.next_timeout(timeout)?.map(Taken::of)),
        Live::WithBooks(subscriber, failure) => match subscriber.next_timeout(timeout) {
            Ok(update) => Ok(update.map(Taken::of_update)),
            Err(error) => Err(failure.insert(error.into()).clone()),
        },
    }
}

impl KeepsBooks for SharedFeed {
    fn read_books(&self, py: Python<'_>, read: &mut (dyn FnMut(&Books) + Send)) -> PyResult<()> {
        match self.subscriber.try_with(|live| live.books().map(&mut *read)) {
            Some(outcome) => outcome.map_err(raise),
            None => self.with(py, |live| live.books().map(read)),
        }
    }

    fn next_taken(&self, py: Python<'_>) -> PyResult<Option<Taken>> {
        self.next(py, Instant::now(), Duration::MAX)
    }
}

impl SharedFeed {
    fn with<R: Send>(&self, py: Python<'_>, work: impl Send + FnOnce(&mut Live) -> Attempt<R>) -> PyResult<R> {
        let outcome = py.detach(|| self.subscriber.with(work)).map_err(raise)?;
        outcome.ok_or_else(|| invalid("the subscription is closed"))
    }

    /// `None` once `timeout` has passed, counted from `since`, at the end, or once it is closed.
    fn next(&self, py: Python<'_>, since: Instant, timeout: Duration) -> PyResult<Option<Taken>> {
        handle_pending(py)?;
        if let Some(event) = lock(&self.held).pop_front() {
            return Ok(Some(event));
        }
        // Getting the GIL back from a busy thread takes milliseconds, so it is kept while events are ready.
        let ready = self.subscriber.try_with(|live| take(live, Duration::ZERO));
        if let Some(event) = ready.transpose().map_err(raise)?.flatten() {
            return Ok(Some(event));
        }
        loop {
            let left = timeout.saturating_sub(since.elapsed());
            let wait = |live: &mut Live| Ok((take(live, left.min(WAIT_SLICE))?, live.is_finished()));
            match py.detach(|| self.subscriber.with(wait)).map_err(raise)?.unwrap_or((None, true)) {
                // Python would raise a pending interrupt as this call returns, and drop what it returned.
                (Some(event), _) => {
                    lock(&self.held).push_back(event);
                    py.check_signals()?;
                    if let Some(event) = lock(&self.held).pop_front() {
                        return Ok(Some(event));
                    }
                }
                (None, is_over) if is_over || left <= WAIT_SLICE => return handle_pending(py).map(|()| None),
                _ => handle_pending(py)?,
            }
        }
    }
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

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Message>> {
        self.next_message(py, None)
    }

    /// The next message, or None after `timeout` seconds or at the end. A loss raises LossError.
    #[pyo3(signature = (timeout=None))]
    fn next_message(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Message>> {
        let (since, timeout) = (Instant::now(), values::timeout(timeout)?);
        event::next_message(py, || event::next_event(|| self.feed.next(py, since, timeout)))
    }

    /// The next message or notice, or None after `timeout` seconds or at the end. A loss is a notice.
    #[pyo3(signature = (timeout=None))]
    fn next_event(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Py<PyAny>>> {
        let (since, timeout) = (Instant::now(), values::timeout(timeout)?);
        event::event_object(py, event::next_event(|| self.feed.next(py, since, timeout))?)
    }

    /// Iterates over messages and notices. A loss is a notice.
    fn events(this: Py<Self>) -> SubscriptionEvents {
        SubscriptionEvents(this)
    }

    /// With books=True: the next event and the books that it changed, or None after `timeout` seconds or at the end.
    #[pyo3(signature = (timeout=None))]
    fn next_update(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Update>> {
        let (source, timeout) = (self.feed.clone() as Source, values::timeout(timeout)?);
        if !self.keeps_books {
            return Err(raise(Error::without_books()));
        }
        self.feed.next(py, Instant::now(), timeout)?.map(|taken| Update::new(py, &source, taken)).transpose()
    }

    /// With books=True: iterates over messages and notices, each with the books that it changed.
    fn updates(&self, py: Python<'_>) -> PyResult<Updates> {
        Updates::new(py, self.feed.clone())
    }

    /// With books=True: a topic's book, or None until the topic has had depth.
    fn book(&self, py: Python<'_>, topic: &str) -> PyResult<Option<Book>> {
        book::find(py, self.feed.clone(), topic)
    }

    /// With books=True: every book so far.
    fn books(&self, py: Python<'_>) -> PyResult<Vec<Book>> {
        book::all(py, self.feed.clone())
    }

    /// Whether nothing more will come: it is closed, or has reached the end with until_end.
    #[getter]
    fn finished(&self, py: Python<'_>) -> PyResult<bool> {
        let is_over =
            py.detach(|| self.feed.subscriber.with(|it| Ok(it.is_finished()))).map_err(raise)?.unwrap_or(true);
        Ok(is_over && lock(&self.feed.held).is_empty())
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
        self.feed.with(py, |it| it.add_pattern(Pattern::new(pattern)?))
    }

    /// Removes a pattern. Returns whether it was there.
    fn remove_pattern(&self, py: Python<'_>, pattern: &str) -> PyResult<bool> {
        self.feed.with(py, |it| it.remove_pattern(&Pattern::new(pattern)?))
    }

    /// Whether a member with manual_commit should commit now.
    #[getter]
    fn commit_is_due(&self, py: Python<'_>) -> PyResult<bool> {
        let is_due = self.feed.subscriber.try_with(|it| it.commit_is_due());
        is_due.map_or_else(|| self.feed.with(py, |it| Ok(it.commit_is_due())), Ok)
    }

    /// Commits all that has been taken, and waits until that would survive power loss. With timeout=0 it only starts to.
    #[pyo3(signature = (timeout=10.0))]
    fn commit(&self, py: Python<'_>, timeout: f64) -> PyResult<()> {
        if !lock(&self.feed.held).is_empty() {
            return Err(invalid("an interrupt held back a message, which this would commit; read it first"));
        }
        match values::timeout(Some(timeout))? {
            Duration::ZERO => self.feed.with(py, |it| {
                it.commit();
                Ok(())
            }),
            timeout => await_commit(py, timeout, || self.feed.with(py, |it| Ok(it.commit_and_wait(WAIT_SLICE)))),
        }
    }

    /// Closes it, from any thread. A member that commits by itself first commits all that was taken, unless told not to.
    #[pyo3(signature = (*, commit=true))]
    fn close(&self, py: Python<'_>, commit: bool) -> PyResult<()> {
        let all_were_seen = std::mem::take(&mut *lock(&self.feed.held)).is_empty();
        match py.detach(|| self.feed.subscriber.take()) {
            Some(mut it) if commit && self.commits_on_close && all_were_seen => {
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
}

/// An iterator over messages and notices, in stream order.
#[pyclass(frozen, module = "tickcast._native")]
pub(crate) struct SubscriptionEvents(Py<Subscription>);

#[pymethods]
impl SubscriptionEvents {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.0.get().next_event(py, None)
    }
}
