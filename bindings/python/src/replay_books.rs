//! A replay's books. Events are read ahead without the GIL, but a book takes each only as Python does.

use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use tickcast_subscriber::{BookReader, BookSource, Books};
use tickcast_wire::{Channel, Coverage, Event, Source};

use crate::errors::{invalid, raise};
use crate::event::{OwnedEvent, Taken};
use crate::replay_reader::SharedReplay;
use crate::stream::{Deadline, Stream};

struct Lender {
    replay: Arc<SharedReplay>,
    lent: Option<OwnedEvent>,
}

impl Source for Lender {
    type Error = PyErr;

    fn next_event(&mut self) -> PyResult<Option<Event<'_>>> {
        self.lent = Python::attach(|py| self.replay.next(py))?;
        Ok(self.lent.as_ref().map(OwnedEvent::view))
    }

    fn coverage(&self, channel: Channel) -> Coverage {
        self.replay.with(|reader| Ok(reader.coverage(channel))).unwrap_or(Coverage::Late)
    }
}

pub(crate) struct ReplayBooks {
    reader: Mutex<BookReader<Lender>>,
    replay: Arc<SharedReplay>,
}

impl ReplayBooks {
    pub(crate) fn new(replay: Arc<SharedReplay>) -> Self {
        Self { reader: BookReader::new(Lender { replay: replay.clone(), lent: None }).into(), replay }
    }

    /// Never waits for the lock, whose holder may want the GIL.
    fn with<R>(&self, work: impl FnOnce(&mut BookReader<Lender>) -> PyResult<R>) -> PyResult<R> {
        work(&mut *self.reader.try_lock().map_err(|_| invalid("another thread is reading the replay"))?)
    }
}

impl Stream for ReplayBooks {
    /// The books of a replay that stopped short must not pass for its last.
    fn read_books(&self, _: Python<'_>, read: &mut (dyn FnMut(&Books) + Send)) -> PyResult<()> {
        self.replay.with(|reader| reader.check()).map_err(raise)?;
        self.with(|reader| {
            read(reader.books());
            Ok(())
        })
    }

    fn next_taken(&self, py: Python<'_>, deadline: Deadline) -> PyResult<Option<Taken>> {
        if !self.replay.is_ready(py, deadline)? {
            return Ok(None);
        }
        self.with(|reader| Ok(reader.next_update()?.map(Taken::of_update)))
    }

    fn wait_on(&self, py: Python<'_>) -> PyResult<Option<RawFd>> {
        self.replay.wait_on(py)
    }
}
