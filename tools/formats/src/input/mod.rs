//! One stream of ticks from any number of files. Each file keeps its own order; among files the earliest tick goes
//! first, and ticks with equal times go in the order that their files were named.

mod decoder;
mod pipe;
mod stream;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tickcast_wire::{Body, Clear, Notice, Tick, Timestamp};

use crate::batch::Item;
use crate::depth::Owners;
use crate::error::{Fault, Place, quoted};
use crate::{BookDepth, InputError, InputOptions, Position, Summary};
use decoder::Shared;
use stream::{Head, Stream};

/// Reads market data files of any supported format. The crate's page has an example.
pub struct Input {
    streams: Vec<Stream>,
    /// The streams whose next tick is known, by its time.
    ready: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// The streams whose next tick must be found before any can be yielded.
    unready: Vec<usize>,
    latest: (usize, Place),
    bytes_read: Arc<AtomicU64>,
    summary: Summary,
    wants_depth: bool,
    owners: Owners,
    /// Of the last tick, if there are several streams.
    latest_time: Timestamp,
}

/// What [`Input::next_timeout`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next<'a> {
    /// The next event.
    Tick(Tick<'a>),
    /// The input is tickcast's own output, and holds this `lost` or `break`. It is in the summary too.
    Loss(Notice),
    /// Nothing yet: flush, do other work, and ask again.
    Idle,
    /// Every file has ended.
    End,
}

/// How far reading has come, in bytes as they are in the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Read so far.
    pub bytes_read: u64,
    /// Unknown if an input is a pipe.
    pub total_bytes: Option<u64>,
}

impl Input {
    /// Opens files, where `-` is stdin. Regular files are read up to their first event, so a bad one fails here.
    /// Each pipe gets a thread, which stays off pinned cores, and its errors come with its first event.
    pub fn open(paths: &[impl AsRef<Path>], options: &InputOptions) -> Result<Self, InputError> {
        if paths.iter().filter(|path| stream::is_stdin(path.as_ref())).count() > 1 {
            return Err(Fault::in_file("it can be read only once; give one -").of(&stream::name(Path::new("-"))));
        }
        let shared = Shared::new(paths.len());
        let open = |path: &Path| Stream::open(path, options, &shared).map_err(|fault| fault.of(&stream::name(path)));
        Self::start(paths.iter().map(|path| open(path.as_ref())).collect::<Result<_, _>>()?, options, shared.bytes_read)
    }

    /// Reads `bytes` on the caller's thread, as if they were a regular file called `name`.
    pub fn from_reader(
        name: &str,
        bytes: impl Read + Send + 'static,
        options: &InputOptions,
    ) -> Result<Self, InputError> {
        let (path, shared) = (Path::new(name), Shared::new(1));
        let stream = Stream::direct(path, Box::new(bytes), options, &shared);
        Self::start(vec![stream.map_err(|fault| fault.of(&stream::name(path)))?], options, shared.bytes_read)
    }

    fn start(mut streams: Vec<Stream>, options: &InputOptions, bytes_read: Arc<AtomicU64>) -> Result<Self, InputError> {
        let mut summary = Summary::default();
        streams.iter_mut().try_for_each(|stream| stream.check(&mut summary))?;
        let unready = (0..streams.len()).rev().collect();
        let (ready, latest, wants_depth) = (BinaryHeap::new(), (0, Place::File), options.book != BookDepth::Top);
        let (owners, latest_time) = (Owners::default(), Timestamp(0));
        Ok(Self { streams, ready, unready, latest, bytes_read, summary, wants_depth, owners, latest_time })
    }

    /// The next event, waiting for it no longer than `timeout`, which may be zero. An error ends its file.
    #[inline(always)]
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Next<'_>, InputError> {
        match self.find(timeout)? {
            Head::Tick(_) => self.take().map(Next::Tick),
            Head::Loss(notice) => Ok(Next::Loss(notice)),
            Head::Idle => Ok(Next::Idle),
            Head::End => Ok(Next::End),
        }
    }

    /// Waits for the next tick; `None` at the end. Loss notices are left to the summary.
    #[inline]
    pub fn next_tick(&mut self) -> Result<Option<Tick<'_>>, InputError> {
        loop {
            match self.find(Duration::from_secs(60))? {
                Head::Tick(_) => return self.take().map(Some),
                Head::End => return Ok(None),
                Head::Loss(_) | Head::Idle => {}
            }
        }
    }

    /// Where the last tick or loss came from.
    pub fn position(&self) -> Position {
        let file = self.streams.get(self.latest.0).map_or_else(|| "no input".into(), |stream| stream.name.clone());
        Position { file, place: self.latest.1 }
    }

    /// How far reading has come.
    pub fn progress(&self) -> Progress {
        let total_bytes = self.streams.iter().map(|stream| stream.total_bytes).sum();
        Progress { bytes_read: self.bytes_read.load(Relaxed), total_bytes }
    }

    /// What has been read so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// If a tick is next, its stream is left as the only one in `unready`.
    #[inline(always)]
    fn find(&mut self, timeout: Duration) -> Result<Head, InputError> {
        while let Some(&index) = self.unready.last() {
            match self.streams[index].head(timeout, &mut self.summary)? {
                Head::Tick(time) => {
                    let first = self.ready.peek().is_none_or(|&Reverse(other)| (time, index) < other);
                    if first && self.unready.len() == 1 {
                        return Ok(Head::Tick(time));
                    }
                    self.ready.push(Reverse((time, index)));
                }
                Head::End => {}
                Head::Loss(notice) => {
                    let stream = &self.streams[index];
                    self.latest = (index, stream.batch.entries[stream.cursor - 1].place);
                    return Ok(Head::Loss(notice));
                }
                other => return Ok(other),
            }
            self.unready.pop();
        }
        let Some(Reverse((time, index))) = self.ready.pop() else {
            if self.wants_depth && self.summary.depth == 0 && self.summary.quotes == 0 {
                self.summary.assume("--book is meant to add nothing, since the input has no depth");
            }
            return Ok(Head::End);
        };
        self.unready.push(index);
        Ok(Head::Tick(time))
    }

    #[inline(always)]
    fn take(&mut self) -> Result<Tick<'_>, InputError> {
        let (index, merging) = (self.unready[0], self.streams.len() > 1);
        if merging {
            self.merge(index)?;
        }
        let stream = &mut self.streams[index];
        let entry = &stream.batch.entries[stream.cursor];
        stream.cursor += 1;
        self.latest = (index, entry.place);
        let Item::Tick(stored) = &entry.item else { unreachable!("a stream is taken from only when a tick is next") };
        match stored.body {
            Body::Quote(_) => {
                // A quote that comes from depth follows it.
                if self.wants_depth && !std::mem::replace(&mut stream.depth_is_settled, true) {
                    let name = &stream.name;
                    self.summary
                        .assume(&format!("--book is meant to add nothing to {name}, which has quotes and no depth"));
                }
                self.summary.quotes += 1;
            }
            Body::Trade(_) => self.summary.trades += 1,
            Body::Order(_) | Body::Level(_) | Body::Clear(_) => {
                stream.depth_is_settled = true;
                self.summary.depth += 1;
            }
            _ => self.summary.others += 1,
        }
        stream.batch.tick(stored).map_err(|error| Fault::at(entry.place, error.to_string()).of(&stream.name))
    }

    /// Checks the next tick of one of several streams against those before it.
    fn merge(&mut self, index: usize) -> Result<(), InputError> {
        if std::mem::take(&mut self.streams[index].joins_market_late) {
            let left = self.owners.left_behind(|stream| self.streams[stream].has_ended());
            let (time, clear) = (self.latest_time, Body::Clear(Clear::new().with_partial(true)));
            let stream = &mut self.streams[index];
            stream.batch.insert(stream.cursor, left.into_iter().map(|topic| (topic, time, clear)));
        }
        let stream = &mut self.streams[index];
        let entry = &stream.batch.entries[stream.cursor];
        let Item::Tick(stored) = &entry.item else { return Ok(()) };
        self.latest_time = stored.time;
        if stored.time < std::mem::replace(&mut stream.latest_time, stored.time) {
            self.summary.count("steps back in time within a file, which merging does not sort", 1);
        }
        if self.wants_depth
            && let Ok(tick) = stream.batch.tick(stored)
            && let Err(other) = self.owners.admit(index, tick.topic().as_bytes(), tick.body())
        {
            let (place, topic) = (entry.place, quoted(tick.topic().as_bytes()));
            let problem = format!(
                "{} gives the book of {topic} at the same time; read each with its own --topic or, if one continues the \
                 other, join them with cat",
                self.streams[other].name
            );
            return Err(Fault::at(place, problem).of(&self.streams[index].name));
        }
        Ok(())
    }
}
