//! A live subscription. It waits in short slices, without the GIL, and runs signal handlers between them. An event that
//! comes in the same slice as an interrupt is held for the next call, and is not committed meanwhile.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tickcast_bindings::{Error, open_subscriber};
use tickcast_options::Role;
use tickcast_subscriber::{Subscriber, XdpMode};
use tickcast_wire::Pattern;

use crate::errors::{invalid, raise};
use crate::event::{self, Message, OwnedEvent};
use crate::pending::{WAIT_SLICE, handle_pending};
use crate::shared::{Closable, lock};
use crate::values::{self, Keywords, Object};

const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

type Attempt<T> = Result<T, Error>;

/// A live feed, as an iterator of messages. `tickcast.subscribe` makes one.
#[pyclass(frozen, module = "tickcast")]
pub(crate) struct Subscription {
    subscriber: Closable<Subscriber>,
    /// Taken from the subscriber, and not yet handed over. Only a thread that has the GIL locks it.
    held: Mutex<VecDeque<OwnedEvent>>,
    commits_on_close: bool,
}

#[pyfunction]
pub(crate) fn open_subscription(py: Python<'_>, keywords: Keywords) -> PyResult<Subscription> {
    let options = values::options(Role::Subscriber, keywords)?;
    let (subscriber, commits_on_close) = py.detach(|| open_subscriber(&options)).map_err(raise)?;
    let subscriber = Closable::new(subscriber);
    handle_pending(py).map(|()| Subscription { subscriber, held: Mutex::default(), commits_on_close })
}

impl Subscription {
    fn with<R: Send>(&self, py: Python<'_>, work: impl Send + FnOnce(&mut Subscriber) -> Attempt<R>) -> PyResult<R> {
        let outcome = py.detach(|| self.subscriber.with(work)).map_err(raise)?;
        outcome.ok_or_else(|| invalid("the subscription is closed"))
    }

    /// `None` once `timeout` has passed, counted from `since`, at the end, or once it is closed.
    fn next(&self, py: Python<'_>, since: Instant, timeout: Duration) -> PyResult<Option<OwnedEvent>> {
        handle_pending(py)?;
        if let Some(event) = lock(&self.held).pop_front() {
            return Ok(Some(event));
        }
        // Getting the GIL back from a busy thread takes milliseconds, so it is kept while events are ready.
        let ready = self.subscriber.try_with(|subscriber| subscriber.try_next().map(|event| event.map(OwnedEvent::of)));
        if let Some(event) = ready.transpose().map_err(raise)?.flatten() {
            return Ok(Some(event));
        }
        loop {
            let left = timeout.saturating_sub(since.elapsed());
            let wait = |subscriber: &mut Subscriber| {
                Ok((subscriber.next_timeout(left.min(WAIT_SLICE))?.map(OwnedEvent::of), subscriber.is_finished()))
            };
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
        event::next_message(py, || self.next(py, since, timeout))
    }

    /// The next message or notice, or None after `timeout` seconds or at the end. A loss is a notice.
    #[pyo3(signature = (timeout=None))]
    fn next_event(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Py<PyAny>>> {
        event::event_object(py, self.next(py, Instant::now(), values::timeout(timeout)?)?)
    }

    /// Iterates over messages and notices. A loss is a notice.
    fn events(this: Py<Self>) -> SubscriptionEvents {
        SubscriptionEvents(this)
    }

    /// Whether nothing more will come: it is closed, or has reached the end with until_end.
    #[getter]
    fn finished(&self, py: Python<'_>) -> PyResult<bool> {
        let is_over = py.detach(|| self.subscriber.with(|it| Ok(it.is_finished()))).map_err(raise)?.unwrap_or(true);
        Ok(is_over && lock(&self.held).is_empty())
    }

    /// The feed's session, once there has been contact. Store it with offsets that you keep yourself.
    #[getter]
    fn session(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |it| Ok(it.session().map(|session| session.to_string())))
    }

    /// With xdp=True, "zero-copy", "native" or "generic": the slowest that it got on any interface.
    #[getter]
    fn xdp_mode(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        self.with(py, |it| Ok(XdpMode::slowest(&it.xdp()).map(XdpMode::name)))
    }

    /// Its counters, by name.
    fn stats(&self, py: Python<'_>) -> PyResult<BTreeMap<&'static str, u64>> {
        self.with(py, |it| Ok(it.stats().named().collect()))
    }

    /// Adds a pattern, from the next message on. Returns whether it is new.
    fn add_pattern(&self, py: Python<'_>, pattern: &str) -> PyResult<bool> {
        self.with(py, |it| Ok(it.add_pattern(Pattern::new(pattern)?)?))
    }

    /// Removes a pattern. Returns whether it was there.
    fn remove_pattern(&self, py: Python<'_>, pattern: &str) -> PyResult<bool> {
        self.with(py, |it| Ok(it.remove_pattern(&Pattern::new(pattern)?)?))
    }

    /// Whether a member with manual_commit should commit now.
    #[getter]
    fn commit_is_due(&self, py: Python<'_>) -> PyResult<bool> {
        let is_due = self.subscriber.try_with(|it| it.commit_is_due());
        is_due.map_or_else(|| self.with(py, |it| Ok(it.commit_is_due())), Ok)
    }

    /// Commits all that has been taken, and waits until that would survive power loss. With timeout=0 it only starts to.
    #[pyo3(signature = (timeout=10.0))]
    fn commit(&self, py: Python<'_>, timeout: f64) -> PyResult<()> {
        if !lock(&self.held).is_empty() {
            return Err(invalid("an interrupt held back a message, which this would commit; read it first"));
        }
        match values::timeout(Some(timeout))? {
            Duration::ZERO => self.with(py, |it| {
                it.commit();
                Ok(())
            }),
            timeout => {
                await_commit(py, timeout, || self.with(py, |it| Ok(it.commit_and_wait(WAIT_SLICE).map_err(Into::into))))
            }
        }
    }

    /// Closes it, from any thread. A member that commits by itself first commits all that was taken, unless told not to.
    #[pyo3(signature = (*, commit=true))]
    fn close(&self, py: Python<'_>, commit: bool) -> PyResult<()> {
        let all_were_seen = std::mem::take(&mut *lock(&self.held)).is_empty();
        match py.detach(|| self.subscriber.take()) {
            Some(mut it) if commit && self.commits_on_close && all_were_seen => {
                await_commit(py, COMMIT_TIMEOUT, || Ok(py.detach(|| Ok(it.commit_and_wait(WAIT_SLICE)?))))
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
