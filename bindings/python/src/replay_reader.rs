//! A replay that its iterators, its books and Arrow consumers share, on any thread. Once it is closed or interrupted it
//! raises: it never looks complete.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pyo3::prelude::*;
use tickcast_bindings::Error;
use tickcast_subscriber::Books;
use try_lock::TryLock;

use crate::at_hand::AtHand;
use crate::errors::raise;
use crate::event::{OwnedEvent, Taken};
use crate::past::{Origin, Reader, StopCheck};
use crate::pending::handle_pending;
use crate::read_ahead::ReadAhead;
use crate::shared::refuse_after_fork;
use crate::stream::{Deadline, Item, Stream};

pub(crate) struct SharedReplay {
    /// Nothing waits for it, so it need not pay for waking a waiter, as a mutex does for each message.
    reader: TryLock<(ReadAhead, AtHand)>,
    stop: Arc<StopCheck>,
    /// An Arrow consumer has taken rows from it.
    pub(crate) is_streamed: AtomicBool,
    pub(crate) session: String,
    pub(crate) keeps_books: bool,
    process: u32,
}

impl SharedReplay {
    pub(crate) fn open(py: Python<'_>, origin: &Origin) -> PyResult<Self> {
        let (stop, keeps_books) = (StopCheck::new(), origin.keeps_books());
        let past = py.detach(|| origin.open(origin.part(), &stop)).map_err(|error| stop.explain(error))?;
        let session =
            if let Reader::Log(replay) = &past.reader { replay.info().session.to_string() } else { String::new() };
        let reader = TryLock::new((ReadAhead::start(past, stop.clone(), true).map_err(raise)?, AtHand::new()));
        Ok(Self { reader, stop, is_streamed: false.into(), session, keeps_books, process: std::process::id() })
    }

    pub(crate) fn close(&self) {
        self.stop.stop();
        // If another thread is reading, this fails, and that read ends the replay.
        let _ = self.with(|_| Ok(()));
    }

    /// Never waits for the lock, whose holder may want the GIL.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut ReadAhead) -> Result<R, Error>) -> Result<R, Error> {
        let (reader, _) =
            &mut *self.reader.try_lock().ok_or_else(|| Error::invalid("another thread is reading the replay"))?;
        if let Err(stopped) = self.stop.check() {
            reader.fail(stopped);
        }
        work(reader)
    }

    /// As [`with`](Self::with), for work that waits for the reading thread, which a forked child lacks.
    pub(crate) fn reading<R>(&self, work: impl FnOnce(&mut ReadAhead) -> Result<R, Error>) -> Result<R, Error> {
        refuse_after_fork(self.process).and_then(|()| self.with(work))
    }

    /// What a signal handler raised in mid-read, once.
    pub(crate) fn interruption(&self) -> Option<PyErr> {
        self.stop.interruption()
    }

    /// Reads without the GIL. Python would raise a pending interrupt as the call returns, and drop what was read; so
    /// one that came meanwhile stops the replay, as if it had come in mid-read.
    pub(crate) fn detached<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut ReadAhead) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| self.reading(work));
        self.interruption().map_or_else(|| handle_pending(py), Err).inspect_err(|_| self.stop.stop())?;
        outcome.map_err(raise)
    }

    /// Whether to read now. A replay either waits for its next event for as long as it takes, or not at all.
    pub(crate) fn is_ready(&self, py: Python<'_>, deadline: Deadline) -> PyResult<bool> {
        if matches!(deadline, Deadline::Never) || self.with(|reader| Ok(!reader.chunk.is_drained())).map_err(raise)? {
            return Ok(true);
        }
        let is_ready = self.reading(|reader| Ok(reader.is_ready(Deadline::Now))).map_err(raise)?;
        handle_pending(py).map(|()| is_ready)
    }

    pub(crate) fn next(&self, py: Python<'_>) -> PyResult<Option<OwnedEvent>> {
        handle_pending(py)?;
        loop {
            if let Some(event) = self.with(|reader| Ok(reader.chunk.pop().map(OwnedEvent::of))).map_err(raise)? {
                return Ok(Some(event));
            } else if !self.detached(py, ReadAhead::fetch)? {
                return Ok(None);
            }
        }
    }
}

impl Stream for SharedReplay {
    fn next_taken(&self, py: Python<'_>, deadline: Deadline) -> PyResult<Option<Taken>> {
        Ok(if self.is_ready(py, deadline)? { self.next(py)?.map(Taken::of) } else { None })
    }

    fn wait_on(&self, _: Python<'_>) -> PyResult<Option<RawFd>> {
        self.with(|reader| Ok(reader.wait_on())).map_err(raise)
    }

    /// This is all that most turns of a `for` loop need.
    #[inline(always)]
    fn message_at_hand(&self, py: Python<'_>) -> Item {
        let Some(mut both) = self.reader.try_lock().filter(|_| !self.stop.is_stopped()) else { return Ok(None) };
        let (reader, at_hand) = &mut *both;
        at_hand.next(py, &mut reader.chunk)
    }

    fn read_books(&self, _: Python<'_>, _: &mut (dyn FnMut(&Books) + Send)) -> PyResult<()> {
        Err(raise(Error::without_books()))
    }
}
