//! Reads a feed's past or files on a thread of their own, so that Python's work on the events goes on meanwhile. The
//! thread is a few chunks ahead at most. A reading that stops short, for any reason, fails from then on.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use tickcast_bindings::Error;
use tickcast_formats::Summary;
use tickcast_wire::{Channel, Coverage, Event, Source};

use crate::arrivals::Arrivals;
use crate::past::{Past, Reader, StopCheck};
use crate::pending::{WAIT_SLICE, keep_warning};
use crate::stored::Chunk;
use crate::stream::Deadline;

const CHUNKS_AHEAD: usize = 3;
/// About how long a quick source takes to fill a chunk.
const POLL_TIME: Duration = Duration::from_micros(400);

/// What is known of the source once a chunk's events have been read from it.
#[derive(Default)]
struct Progress {
    /// By channel.
    coverage: Vec<Coverage>,
    summary: Option<Summary>,
    hints: Vec<String>,
    ending: Option<Result<(), Error>>,
}

/// Returns whether there may be more.
fn fill(reader: &mut Reader, chunk: &mut Chunk) -> Result<bool, Error> {
    let replay = match reader {
        Reader::Log(replay) => replay,
        Reader::Files(files) => return files.fill(chunk),
    };
    while !chunk.is_full() {
        // By reference, since moving an event that was just written costs as much as reading it.
        let next = replay.next_event();
        let Ok(Some(event)) = &next else { return next.map(|_| false).map_err(Error::from) };
        chunk.push(event);
    }
    Ok(true)
}

fn progress(reader: &Reader, ending: Option<Result<(), Error>>) -> Progress {
    let is_whole = matches!(ending, Some(Ok(())));
    match reader {
        Reader::Log(replay) => Progress {
            coverage: Channel::all(replay.info().multicast.len()).map(|it| replay.coverage(it)).collect(),
            summary: None,
            hints: if is_whole { replay.hints() } else { Vec::new() },
            ending,
        },
        Reader::Files(files) => Progress {
            // A file that begins in the middle of a book says so with a partial clear.
            coverage: vec![Coverage::Whole],
            summary: Some(files.summary().clone()),
            hints: if is_whole { files.hints() } else { Vec::new() },
            ending,
        },
    }
}

fn run(mut reader: Reader, filled: SyncSender<(Chunk, Progress)>, spare: &Receiver<Chunk>, arrivals: &Arrivals) {
    loop {
        let mut chunk = spare.try_recv().unwrap_or_default();
        chunk.clear();
        let ending = fill(&mut reader, &mut chunk).map(|has_more| (!has_more).then_some(())).transpose();
        let is_last = ending.is_some();
        if filled.send((chunk, progress(&reader, ending))).is_err() || is_last {
            return;
        }
        arrivals.signal();
    }
}

/// Dropping it ends the thread.
struct Link {
    filled: Receiver<(Chunk, Progress)>,
    spare: Sender<Chunk>,
    /// Ends its waits.
    abandoned: Arc<StopCheck>,
}

impl Link {
    /// It polls before it sleeps. A thread that is woken for each chunk is often put on the waker's core, and then the two
    /// only take turns.
    fn receive(&self, timeout: Duration) -> Result<(Chunk, Progress), RecvTimeoutError> {
        let began = Instant::now();
        while began.elapsed() < POLL_TIME.min(timeout) {
            match self.filled.try_recv() {
                Ok(filled) => return Ok(filled),
                Err(_) => std::thread::yield_now(),
            }
        }
        self.filled.recv_timeout(timeout.saturating_sub(began.elapsed()))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.abandoned.stop();
    }
}

pub(crate) struct ReadAhead {
    /// The events that are at hand.
    pub(crate) chunk: Chunk,
    progress: Progress,
    /// `None` once it has failed.
    link: Option<Link>,
    arrivals: Arrivals,
    stop: Arc<StopCheck>,
    /// How many of the summary's assumptions have been logged; `None` if it logs nothing.
    logged: Option<usize>,
}

impl ReadAhead {
    pub(crate) fn start(Past { reader, abandoned }: Past, stop: Arc<StopCheck>, logs: bool) -> Result<Self, Error> {
        let ((for_filled, filled), (spare, for_spare)) = (mpsc::sync_channel(CHUNKS_AHEAD), mpsc::channel());
        let progress = progress(&reader, None);
        let arrivals = Arrivals::new().map_err(Error::failed)?;
        // The job drops its copy last, when the reader can see that it has ended.
        let copy = arrivals.clone();
        let job = move || run(reader, for_filled, &for_spare, &copy);
        tickcast_host::spawn_background("tickcast-read", job).map_err(Error::failed)?;
        let link = Some(Link { filled, spare, abandoned });
        Ok(Self { chunk: Chunk::default(), progress, link, arrivals, stop, logged: logs.then_some(0) })
    }

    /// Of files, as far as they have been read.
    pub(crate) fn summary(&self) -> Option<&Summary> {
        self.progress.summary.as_ref()
    }

    /// Waits until an event is at hand. Returns `false` at the end.
    #[inline]
    pub(crate) fn fetch(&mut self) -> Result<bool, Error> {
        if self.chunk.is_drained() { self.next_chunk() } else { Ok(true) }
    }

    fn next_chunk(&mut self) -> Result<bool, Error> {
        while self.must_wait() {
            self.receive(WAIT_SLICE);
            self.stop.is_stopping();
            self.stop.check().map_err(|stopped| self.fail(stopped))?;
        }
        self.check().map(|()| !self.chunk.is_drained())
    }

    #[inline]
    fn must_wait(&self) -> bool {
        self.chunk.is_drained() && self.progress.ending.is_none()
    }

    /// Whether `fetch` would not wait, by the deadline. If it would, `wait_on` tells when to ask again.
    #[inline]
    pub(crate) fn is_ready(&mut self, deadline: Deadline) -> bool {
        !self.must_wait() || matches!(deadline, Deadline::Never) || self.becomes_ready(deadline)
    }

    fn becomes_ready(&mut self, deadline: Deadline) -> bool {
        self.arrivals.clear();
        while self.must_wait() {
            if !self.receive(deadline.left()) {
                return false;
            }
        }
        // Another task may be waiting.
        self.arrivals.signal();
        true
    }

    /// `None` at the end.
    pub(crate) fn wait_on(&self) -> Option<RawFd> {
        (!self.is_over()).then(|| self.arrivals.descriptor())
    }

    /// Takes the next chunk, or fails. Returns `false` if neither has happened in time.
    fn receive(&mut self, timeout: Duration) -> bool {
        let Some(link) = &self.link else { return false };
        let received = link.receive(timeout);
        // Afterwards, since a reader that was told to stop seems to have ended.
        match (self.stop.check(), received) {
            (Err(stopped), _) => drop(self.fail(stopped)),
            (_, Ok((chunk, progress))) => {
                drop(link.spare.send(std::mem::replace(&mut self.chunk, chunk)));
                self.progress = progress;
                self.log();
            }
            (_, Err(RecvTimeoutError::Timeout)) => return false,
            (_, Err(RecvTimeoutError::Disconnected)) => drop(self.fail(Error::failed("reading met a bug in tickcast"))),
        }
        true
    }

    fn log(&mut self) {
        let Some(logged) = &mut self.logged else { return };
        for assumption in self.progress.summary.iter().flat_map(|summary| &summary.assumptions).skip(*logged) {
            *logged += 1;
            // A layout that was recognised leaves nothing for the user to check.
            if !assumption.starts_with("the layout is") {
                keep_warning(format!("assumed: {assumption}"));
            }
        }
        self.progress.hints.drain(..).for_each(keep_warning);
    }

    /// Drops what was read ahead, and gives this error from now on.
    pub(crate) fn fail(&mut self, error: Error) -> Error {
        self.chunk.clear();
        self.link = None;
        self.progress.ending = Some(Err(error.clone()));
        self.arrivals.signal();
        error
    }

    /// Fails if an error is all that is left.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.progress.ending.clone().filter(|_| self.chunk.is_drained()).unwrap_or(Ok(()))
    }

    /// For a reader of all the rest, to which one that is used up must not look empty.
    pub(crate) fn check_has_more(&self) -> Result<(), Error> {
        self.check()?;
        if self.is_over() { Err(Error::invalid("the replay has been read to its end; open another")) } else { Ok(()) }
    }

    fn is_over(&self) -> bool {
        self.chunk.is_drained() && self.progress.ending.is_some()
    }
}

impl Source for ReadAhead {
    type Error = Error;

    #[inline]
    fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        self.fetch()?;
        Ok(self.chunk.pop())
    }

    fn coverage(&self, channel: Channel) -> Coverage {
        self.progress.coverage.get(channel.index()).copied().unwrap_or(Coverage::Late)
    }
}
