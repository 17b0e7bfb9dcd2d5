//! One stream of ticks from any number of files. Each file keeps its own order; among files the earliest tick goes
//! first, and ticks with equal times go in the order that their files were named. Pipes can take turns with them
//! instead, so that none is waited for.

mod connection;
mod container;
mod decoder;
mod lending;
mod parquet;
mod pipe;
mod publishing;
mod resume;
mod stream;
mod zip;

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
use crate::{BookDepth, InputError, InputOptions, Merge, Position, Summary};
pub use connection::{ConnectionReader, Parsed, RowParser};
use decoder::Shared;
pub use lending::{LentTick, lend_ticks};
use pipe::Waker;
pub use publishing::{Ahead, DueBooks, PublishedInput, Upcoming};
pub use resume::{PositionLog, Resumed, Standing, Stopped};
pub use stream::FileStatus;
use stream::{Head, Stream};

/// How many ticks an input gives before the next has its turn, in order of arrival.
const TICKS_PER_TURN: u32 = 64;

/// Reads market data files of any supported format. The crate's page has an example.
pub struct Input {
    streams: Vec<Stream>,
    /// The streams whose next tick is known, by its time.
    ready: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// The streams whose next tick must be found before any can be yielded.
    unready: Vec<usize>,
    /// The pipes that are in neither, since they are not waited for.
    pipes: Vec<usize>,
    merge: Merge,
    /// Whose turn it is, among the pipes and then the rest, and how many ticks are left of it.
    turn: (usize, u32),
    waker: Option<Arc<Waker>>,
    /// The stream whose tick or error was last found.
    next: usize,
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
    /// Only with [`is_copy`](InputOptions::is_copy): tickcast's own output holds this `lost` or `break`. All else that
    /// an input lacks comes as a tick, with a [`Body::SourceGap`].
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
        Self::start(paths.iter().map(|path| open(path.as_ref())).collect::<Result<_, _>>()?, options, shared)
    }

    /// Reads `bytes` on the caller's thread, as if they were a regular file called `name`. Parquet and zip need
    /// [`open`](Self::open).
    pub fn from_reader(
        name: &str,
        bytes: impl Read + Send + 'static,
        options: &InputOptions,
    ) -> Result<Self, InputError> {
        let (path, shared) = (Path::new(name), Shared::new(1));
        let stream = Stream::of_bytes(path, Box::new(bytes), options, &shared);
        Self::start(vec![stream.map_err(|fault| fault.of(&stream::name(path)))?], options, shared)
    }

    fn start(mut streams: Vec<Stream>, options: &InputOptions, shared: Shared) -> Result<Self, InputError> {
        let mut summary = Summary::default();
        streams.iter_mut().try_for_each(|stream| stream.check(&mut summary))?;
        let takes_turns = |&index: &usize| options.merge != Merge::Time && streams[index].is_pipe();
        let (mut pipes, unready): (Vec<_>, _) = (0..streams.len()).rev().partition(takes_turns);
        pipes.reverse();
        Ok(Self {
            streams,
            ready: BinaryHeap::new(),
            unready,
            pipes,
            merge: options.merge,
            turn: (0, TICKS_PER_TURN),
            waker: shared.waker.into_inner(),
            next: 0,
            latest: (0, Place::File),
            bytes_read: shared.bytes_read,
            summary,
            wants_depth: options.book != BookDepth::Top,
            owners: Owners::default(),
            latest_time: Timestamp(0),
        })
    }

    /// The next event, waiting for it no longer than `timeout`, which may be zero. An error ends its file.
    #[inline(always)]
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Next<'_>, InputError> {
        match self.find(timeout)? {
            Head::Tick(_) => self.take().map(Next::Tick),
            Head::Loss(notice) => Ok(Next::Loss(notice)),
            Head::Busy | Head::Idle => Ok(Next::Idle),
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
                Head::Loss(_) | Head::Busy | Head::Idle => {}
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

    /// How far each file has come.
    pub fn files(&self) -> impl Iterator<Item = FileStatus> {
        self.streams.iter().map(Stream::status)
    }

    /// What has been read so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// If a tick is next, its stream is left in `next`.
    #[inline(always)]
    fn find(&mut self, timeout: Duration) -> Result<Head, InputError> {
        self.waker.iter().for_each(|waker| waker.clear());
        let head = if self.pipes.is_empty() { self.find_by_time(timeout)? } else { self.find_by_arrival(timeout)? };
        if matches!(head, Head::End) && self.wants_depth && self.summary.depth == 0 && self.summary.quotes == 0 {
            self.summary.assume("--book is meant to add nothing, since the input has no depth");
        }
        Ok(head)
    }

    /// If a tick is next, its stream is left as the only one in `unready`.
    #[inline(always)]
    fn find_by_time(&mut self, timeout: Duration) -> Result<Head, InputError> {
        while let Some(&index) = self.unready.last() {
            match self.head(index, timeout)? {
                Head::Tick(time) => {
                    let first = self.ready.peek().is_none_or(|&Reverse(other)| (time, index) < other);
                    if first && self.unready.len() == 1 {
                        return Ok(Head::Tick(time));
                    }
                    self.ready.push(Reverse((time, index)));
                }
                Head::End => {}
                other => return Ok(other),
            }
            self.unready.pop();
        }
        let Some(Reverse((time, index))) = self.ready.pop() else { return Ok(Head::End) };
        self.unready.push(index);
        self.next = index;
        Ok(Head::Tick(time))
    }

    #[inline(never)]
    fn find_by_arrival(&mut self, timeout: Duration) -> Result<Head, InputError> {
        let head = self.look_around()?;
        let Some(waker) = self.waker.as_ref().filter(|_| matches!(head, Head::Idle) && !timeout.is_zero()) else {
            return Ok(head);
        };
        waker.wait(timeout);
        waker.clear();
        self.look_around()
    }

    /// Looks at each pipe, and at the rest as one, from the one whose turn it is.
    fn look_around(&mut self) -> Result<Head, InputError> {
        if self.turn.1 == 0 {
            self.turn = (self.turn.0 + 1, TICKS_PER_TURN);
        }
        let (places, mut found, mut earliest) = (self.pipes.len() + 1, Head::End, None);
        for place in (self.turn.0..self.turn.0 + places).map(|place| place % places) {
            let head = match self.pipes.get(place) {
                Some(&index) => self.head(index, Duration::ZERO)?,
                None => self.find_by_time(Duration::ZERO)?,
            };
            match head {
                Head::Tick(time) if self.merge == Merge::EarliestArrived => {
                    earliest = earliest.into_iter().chain([(time, self.next)]).min();
                }
                Head::Tick(_) => {
                    self.turn = (place, if place == self.turn.0 { self.turn.1 } else { TICKS_PER_TURN } - 1);
                    return Ok(head);
                }
                Head::Loss(_) => return Ok(head),
                Head::Busy => found = head,
                Head::Idle if matches!(found, Head::End) => found = head,
                Head::Idle | Head::End => {}
            }
        }
        let Some((time, index)) = earliest else { return Ok(found) };
        self.next = index;
        Ok(Head::Tick(time))
    }

    #[inline(always)]
    fn head(&mut self, index: usize, timeout: Duration) -> Result<Head, InputError> {
        let stream = &mut self.streams[index];
        self.next = index;
        let head = stream.head(timeout, &mut self.summary)?;
        if let Head::Loss(_) = head {
            self.latest = (index, stream.batch.entries[stream.cursor - 1].place);
        }
        Ok(head)
    }

    #[inline(always)]
    fn take(&mut self) -> Result<Tick<'_>, InputError> {
        if self.streams.len() > 1 {
            self.merge(self.next)?;
        }
        self.pass();
        let stream = &self.streams[self.next];
        stream.tick_at(stream.cursor - 1)
    }

    /// Moves past the tick that was found, and counts it.
    #[inline(always)]
    fn pass(&mut self) {
        let (index, stream) = (self.next, &mut self.streams[self.next]);
        let entry = &stream.batch.entries[stream.cursor];
        stream.cursor += 1;
        self.latest = (index, entry.place);
        let Item::Tick(stored) = &entry.item else { unreachable!("a stream is taken from only when a tick is next") };
        count(&stored.body, &stream.name, self.wants_depth, &mut stream.depth_is_settled, &mut self.summary);
    }

    /// Checks the next tick of one of several streams against those before it. Doing so twice changes nothing.
    fn merge(&mut self, index: usize) -> Result<(), InputError> {
        let Stream { batch, cursor, .. } = &self.streams[index];
        if matches!(&batch.entries[*cursor].item, Item::Tick(stored) if stored.body.is_about_a_source()) {
            return Ok(());
        }
        if std::mem::take(&mut self.streams[index].joins_market_late) {
            let left = self.owners.left_behind(|stream| self.streams[stream].has_ended());
            let (time, clear) = (self.latest_time, Body::Clear(Clear::new().with_partial(true)));
            let stream = &mut self.streams[index];
            stream.tracker.iter_mut().for_each(|tracker| tracker.foreign_ticks = left.len());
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

/// Enters a tick of the stream called `name` in the summary.
#[inline(always)]
fn count(body: &Body<'_>, name: &str, wants_depth: bool, depth_is_settled: &mut bool, summary: &mut Summary) {
    match body {
        Body::Quote(_) => {
            // A quote that comes from depth follows it.
            if wants_depth && !std::mem::replace(depth_is_settled, true) {
                summary.assume(&format!("--book is meant to add nothing to {name}, which has quotes and no depth"));
            }
            summary.quotes += 1;
        }
        Body::Trade(_) => summary.trades += 1,
        Body::Order(_) | Body::Level(_) | Body::Clear(_) => {
            *depth_is_settled = true;
            summary.depth += 1;
        }
        _ => summary.others += u64::from(!body.is_about_a_source()),
    }
}
