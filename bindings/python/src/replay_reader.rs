//! Reads a replay for an iterator or an Arrow consumer. One that stops short, for any reason, raises from then on: it
//! never looks complete.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Instant;

use pyo3::prelude::*;
use tickcast_bindings::{Error, prepare_replay};
use tickcast_options::NamedOptions;
use tickcast_wire::{Channel, Coverage, Event, Source};

use crate::errors::raise;
use crate::event::OwnedEvent;
use crate::pending::{WAIT_SLICE, handle_pending};
use crate::shared::{lock, refuse_after_fork};

/// This many events are read each time that the GIL is released.
const READ_AHEAD: usize = 1024;

/// Tells a replay when to stop: it is closed, or a signal handler has raised.
struct StopCheck {
    /// Only this thread takes the GIL in mid-read. A consumer's own thread might wait for it for ever.
    opener: ThreadId,
    checked: Mutex<Instant>,
    is_stopped: AtomicBool,
    raised: Mutex<Option<PyErr>>,
}

impl StopCheck {
    fn is_stopping(&self) -> bool {
        if thread::current().id() == self.opener && lock(&self.checked).elapsed() >= WAIT_SLICE {
            *lock(&self.checked) = Instant::now();
            if let Some(Err(raised)) = Python::try_attach(handle_pending) {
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

pub(crate) struct ReplayReader {
    /// `None` after its end.
    pub(crate) replay: Result<Option<tickcast_gapfill::Replay>, Error>,
    pub(crate) ahead: VecDeque<OwnedEvent>,
    /// An Arrow consumer has taken rows from it.
    pub(crate) is_streamed: bool,
    stop: Arc<StopCheck>,
    /// By channel, what the replay said before it was dropped. Events that were read ahead outlast it.
    last_coverage: Vec<Coverage>,
}

impl ReplayReader {
    pub(crate) fn coverage(&self, channel: Channel) -> Coverage {
        match &self.replay {
            Ok(Some(replay)) => replay.coverage(channel),
            _ => self.last_coverage.get(channel.index()).copied().unwrap_or(Coverage::Late),
        }
    }

    /// Gives `take` the replay's events until it returns `false`, or there are no more, or the replay has failed.
    pub(crate) fn read(&mut self, mut take: impl FnMut(Event<'_>) -> bool) {
        let Ok(Some(replay)) = &mut self.replay else { return };
        let ending = loop {
            match replay.next_event() {
                Ok(Some(event)) if take(event) => {}
                Ok(Some(_)) => return,
                Ok(None) if self.stop.is_stopped.load(Relaxed) => break Err(stopped()),
                Ok(None) => break Ok(None),
                Err(error) => break Err(error.into()),
            }
        };
        self.last_coverage = Channel::all(replay.info().multicast.len()).map(|it| replay.coverage(it)).collect();
        self.replay = ending;
    }

    /// Drops what was read ahead, and gives this error from now on.
    pub(crate) fn fail(&mut self, error: Error) -> Error {
        self.ahead.clear();
        self.replay = Err(error.clone());
        error
    }

    /// When there is no next event: fails unless the replay has reached its end.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.replay.as_ref().map(drop).map_err(Error::clone)
    }
}

pub(crate) struct SharedReplay {
    reader: Mutex<ReplayReader>,
    stop: Arc<StopCheck>,
    pub(crate) session: String,
    pub(crate) keeps_books: bool,
    process: u32,
}

impl SharedReplay {
    pub(crate) fn open(py: Python<'_>, source: &Path, options: &NamedOptions) -> PyResult<Self> {
        let (opener, checked) = (thread::current().id(), Mutex::new(Instant::now()));
        let stop = Arc::new(StopCheck { opener, checked, is_stopped: false.into(), raised: None.into() });
        let asked = stop.clone();
        let open = || {
            let (builder, keeps_books) = prepare_replay(source, options)?;
            Ok::<_, Error>((builder.stop_when(move || asked.is_stopping()).open()?, keeps_books))
        };
        let (replay, keeps_books) =
            py.detach(open).map_err(|error| lock(&stop.raised).take().unwrap_or_else(|| raise(error)))?;
        let session = replay.info().session.to_string();
        let reader = ReplayReader {
            replay: Ok(Some(replay)),
            ahead: VecDeque::new(),
            is_streamed: false,
            stop: stop.clone(),
            last_coverage: Vec::new(),
        };
        Ok(Self { reader: reader.into(), stop, session, keeps_books, process: std::process::id() })
    }

    pub(crate) fn close(&self) {
        self.stop.is_stopped.store(true, Relaxed);
        // If another thread is reading, this fails, and that read ends the replay.
        let _ = self.with(|_| Ok(()));
    }

    /// Never waits for the lock, whose holder may want the GIL.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut ReplayReader) -> Result<R, Error>) -> Result<R, Error> {
        let mut reader = self.reader.try_lock().map_err(|_| Error::invalid("another thread is reading the replay"))?;
        if self.stop.is_stopped.load(Relaxed) {
            reader.fail(stopped());
        }
        work(&mut reader)
    }

    /// As [`with`](Self::with), for work that reads. A forked child would take its parent's bytes from a connection.
    pub(crate) fn reading<R>(&self, work: impl FnOnce(&mut ReplayReader) -> Result<R, Error>) -> Result<R, Error> {
        refuse_after_fork(self.process).and_then(|()| self.with(work))
    }

    /// What a signal handler raised in mid-read, once.
    pub(crate) fn interruption(&self) -> Option<PyErr> {
        lock(&self.stop.raised).take()
    }

    /// Reads without the GIL. Python would raise a pending interrupt as the call returns, and drop what was read; so
    /// one that came meanwhile stops the replay, as if it had come in mid-read.
    pub(crate) fn detached<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut ReplayReader) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| self.reading(work));
        self.interruption().map_or_else(|| py.check_signals(), Err).inspect_err(|_| {
            self.stop.is_stopped.store(true, Relaxed);
        })?;
        outcome.map_err(raise)
    }

    pub(crate) fn next(&self, py: Python<'_>) -> PyResult<Option<OwnedEvent>> {
        handle_pending(py)?;
        if let Some(event) = self.with(|reader| Ok(reader.ahead.pop_front())).map_err(raise)? {
            return Ok(Some(event));
        }
        let refill = |reader: &mut ReplayReader| {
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
