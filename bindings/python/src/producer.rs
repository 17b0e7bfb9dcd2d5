//! A named producer. It waits in short steps, with the GIL released, so that Ctrl-C and other threads get their turn.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tickcast_bindings::Error;
use tickcast_producer::internal::{Client, Goal, Options};
use tickcast_wire::Tick;

use crate::errors::{invalid, raise};
use crate::pending::handle_pending;
use crate::sender::{Destination, Sender};
use crate::shared::Closable;
use crate::values::{self, Object, id};

struct Connection(Closable<Client>);

impl Connection {
    fn call<R: Send>(
        &self,
        py: Python<'_>,
        work: impl Send + FnOnce(&mut Client) -> Result<R, tickcast_producer::Error>,
    ) -> PyResult<R> {
        let done = py.detach(|| self.0.with(|client| work(client).map_err(error)));
        done.map_err(raise)?.ok_or_else(|| invalid("the producer is closed"))
    }

    /// Queues something, waits for the goal, and gives the position that was next before.
    fn reach(
        &self,
        py: Python<'_>,
        goal: Goal,
        queue: impl Send + FnOnce(&mut Client) -> Result<(), tickcast_producer::Error>,
    ) -> PyResult<u64> {
        handle_pending(py)?;
        let (position, mut is_reached) = self.call(py, |client| {
            let position = client.position();
            queue(client)?;
            Ok((position, client.step(goal)?))
        })?;
        while !is_reached {
            handle_pending(py)?;
            is_reached = self.call(py, |client| client.step(goal))?;
        }
        Ok(position)
    }
}

fn error(cause: tickcast_producer::Error) -> Error {
    match cause {
        tickcast_producer::Error::Invalid(_) => Error::invalid(cause),
        _ => Error::failed(cause),
    }
}

fn goal_of(flush: bool) -> Goal {
    if flush { Goal::Written } else { Goal::Room }
}

impl Destination for Connection {
    fn send(&self, py: Python<'_>, tick: &Tick<'_>, flush: bool) -> PyResult<u64> {
        self.reach(py, goal_of(flush), |client| client.queue(tick))
    }
}

/// Sends rows to `tickcast publish --accept` under one name, exactly once. `tickcast.produce` makes one.
#[pyclass(frozen, extends = Sender, module = "tickcast")]
pub(crate) struct Producer(Arc<Connection>);

#[pyfunction]
pub(crate) fn open_producer(
    py: Python<'_>,
    name: &str,
    addresses: Vec<String>,
    tls_dir: Option<PathBuf>,
    #[pyo3(from_py_with = values::optional_seconds)] give_up: Option<f64>,
    keep_bytes: Option<usize>,
) -> PyResult<Py<Producer>> {
    let defaults = Options::new(name);
    let give_up = if give_up.is_some() { values::timeout(give_up)? } else { defaults.give_up };
    let keep_bytes = keep_bytes.unwrap_or(defaults.keep_bytes);
    let options = Options { addresses, tls_dir, give_up, keep_bytes, ..defaults };
    let connection = Arc::new(Connection(Closable::new(Client::new(options).map_err(error).map_err(raise)?)));
    connection.reach(py, Goal::Written, |_| Ok(()))?;
    Py::new(py, PyClassInitializer::from(Sender(connection.clone())).add_subclass(Producer(connection)))
}

#[pymethods]
impl Producer {
    /// Gives the position from which the feed needs this name's rows, and takes the next row to be that one. Call it
    /// before the first row, and then send the same rows from there on as an earlier run would have.
    fn resume(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.call(py, Client::resume)
    }

    /// The position of the next row.
    #[getter]
    fn position(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.call(py, |client| Ok(client.position()))
    }

    /// Gives the next row a position of your own, such as a vendor's sequence number. Those passed over are no loss.
    fn skip_to(&self, py: Python<'_>, position: &Object<'_>) -> PyResult<()> {
        let position = id(position, "position")?;
        self.0.call(py, |client| client.skip_to(position))
    }

    /// As `skip_to`, but the positions passed over, if any, are lost, and are a source_gap.
    fn gap_to(&self, py: Python<'_>, position: &Object<'_>) -> PyResult<()> {
        let position = id(position, "position")?;
        self.0.reach(py, Goal::Written, |client| client.queue_gap(Some(position))).map(drop)
    }

    /// Publishes a source_gap of unknown size. It takes no position.
    fn gap(&self, py: Python<'_>) -> PyResult<()> {
        self.0.reach(py, Goal::Written, |client| client.queue_gap(None)).map(drop)
    }

    /// Sends an object, or an array of them, in any layout that `publish` reads, as one row, and returns its position.
    #[pyo3(signature = (text, *, flush=true))]
    fn send_json(&self, py: Python<'_>, text: &str, flush: bool) -> PyResult<u64> {
        self.0.reach(py, goal_of(flush), |client| client.queue_json(text))
    }

    /// Waits until the publisher has logged every row. Call it when there is nothing to send, too: only within a call
    /// does a producer notice that the publisher has restarted, and send again what that lacks.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        let ask = |client: &mut Client| {
            client.ask_if_logged();
            Ok(())
        };
        self.0.reach(py, Goal::Logged, ask).map(drop)
    }

    /// As `flush`, and says goodbye, so that subscribers get no source_stale.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        if py.detach(|| self.0.0.with(|_| Ok(()))).map_err(raise)?.is_none() {
            return Ok(());
        }
        let closed = self.0.reach(py, Goal::Closed, |_| Ok(()));
        self.abandon(py).and(closed.map(drop))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// After an exception its rows are not complete, so it says no goodbye.
    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(&self, kind: Object<'_>, _error: Object<'_>, _traceback: Object<'_>) -> PyResult<()> {
        if kind.is_none() { self.close(kind.py()) } else { self.abandon(kind.py()) }
    }
}

impl Producer {
    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| drop(self.0.0.take()));
        handle_pending(py)
    }
}
