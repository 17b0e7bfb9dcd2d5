//! The driver: gives the plan events and the time, and its steps to the store, which has a thread of its own.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tickcast_wire::{Channel, Event, Kinds, Pattern, Seq, Session, Timestamp};

use crate::error::{Error, at, damaged};
use crate::layout::DAY_NS;
use crate::plan::{Limits, Plan, Step, Summary};
use crate::position::Position;
use crate::store::Store;

/// Past this many steps, the caller waits for the disk.
const QUEUED_STEPS: usize = 2;
/// At the end, so that the last commit, which a caller in a hurry must wait for, has few files to sync.
const PERIODS_PER_COMMIT: usize = 16;
const QUOTED_CHARACTERS: usize = 200;

/// What is recorded, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How much event time a file covers: 1 ms to a day, and by default an hour.
    pub every: Duration,
    /// What the caller subscribes to, with none for every topic. Once there is a message, a run with others is refused.
    pub patterns: Vec<Pattern>,
    /// Likewise.
    pub kinds: Kinds,
    /// The event time that a new recording's subscription starts at, if it does.
    pub start_time: Option<Timestamp>,
}

impl Default for Options {
    fn default() -> Self {
        Self { every: Duration::from_secs(3600), patterns: Vec::new(), kinds: Kinds::ALL, start_time: None }
    }
}

impl Options {
    fn selection(&self) -> String {
        let patterns = Vec::from_iter(BTreeSet::from_iter(self.patterns.iter().map(Pattern::as_str)));
        let topics = if patterns.is_empty() { "every topic".into() } else { patterns.join("\n") };
        if self.kinds == Kinds::ALL { topics } else { format!("{topics}\nwith the kinds {}", self.kinds) }
    }
}

enum Job {
    Step(Step),
    /// Answered once all before it is done.
    Report(SyncSender<()>),
}

/// Writes one directory. Subscribe from its [`offsets`](Self::offsets), in each channel's order; [`join`](Self::join) the
/// session; then [`push`](Self::push) each event, and [`tick`](Self::tick) several times a second.
///
/// Dropping it is as safe as a crash. The crate's page has an example.
pub struct Recorder {
    plan: Plan,
    is_new: bool,
    began: Instant,
    jobs: Option<SyncSender<Job>>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

/// Recovers a directory, or starts a recording in it. The flag says that no earlier run had the same selection.
pub(crate) fn open(directory: &Path, options: &Options, limits: Limits) -> Result<(Plan, Store, bool), Error> {
    let every_ns = u64::try_from(options.every.as_nanos()).ok().filter(|ns| (1_000_000..=DAY_NS).contains(ns));
    let every_ns = every_ns.ok_or(Error::Period)?;
    let (mut store, state, journal) = Store::open(directory)?;
    let (recorded, wanted) = (store.selection()?, options.selection());
    let is_new = recorded != wanted;
    let plan = match state {
        Some(state) if !is_new && state.position.session().is_some() => {
            let mut plan = Plan::new(every_ns, limits, state.position, state.next_file);
            let files = state.open.iter().map(|(file, ends)| (*file, ends.len()));
            plan.restore(files, &journal).ok_or_else(|| damaged(&store.journal_path(), "is damaged"))?;
            plan
        }
        Some(state) if state.position.has_message() => {
            let quote = |text: String| text.replace('\n', " ").chars().take(QUOTED_CHARACTERS).collect();
            let (recorded, wanted) = (quote(recorded), quote(wanted));
            return Err(Error::OtherSelection { directory: directory.into(), recorded, wanted });
        }
        _ => {
            let position = Position::starting_at(options.start_time);
            store.begin(&wanted, position.clone())?;
            Plan::new(every_ns, limits, position, 0)
        }
    };
    Ok((plan, store, is_new))
}

impl Recorder {
    /// Makes the directory if need be, and locks it. It starts a thread, so call it before pinning this one.
    pub fn open(directory: &Path, options: &Options) -> Result<Self, Error> {
        let (mut plan, mut store, is_new) = open(directory, options, Limits::default())?;
        plan.tick(Duration::ZERO, Timestamp::now());
        let (jobs, queue) = mpsc::sync_channel(QUEUED_STEPS);
        let work = move || {
            queue.into_iter().try_for_each(|job| match job {
                Job::Step(step) => store.run(step),
                Job::Report(done) => done.send(()).or(Ok(())),
            })
        };
        let thread = tickcast_host::spawn_background("recorder", work).map_err(at(directory))?;
        Ok(Self { plan, is_new, began: Instant::now(), jobs: Some(jobs), thread: Some(thread) })
    }

    /// Whether this is the recording's first run. An earlier one may never have heard the feed.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// The session that the recording is on, once one has been joined.
    pub fn session(&self) -> Option<Session> {
        self.plan.position().session()
    }

    /// Where to go on, in a feed with this many channels; `None` without a session. A channel that is left out had not
    /// begun, and starts at the earliest.
    pub fn offsets(&self, channels: usize) -> Option<(Session, Vec<(Channel, Seq)>)> {
        let position = self.plan.position();
        Some((position.session()?, position.offsets(channels)))
    }

    /// Where one channel would go on, once that is known.
    pub fn offset(&self, channel: Channel) -> Option<Seq> {
        self.plan.position().offset(channel)
    }

    /// Says which session the feed is on. If the recording was on another, that gives a `session` row, after a `break`
    /// for each channel. Later changes come as notices.
    pub fn join(&mut self, session: Session) -> Result<(), Error> {
        self.plan.join(session);
        self.send_steps()
    }

    /// Records an event, unless it has been recorded before. Returns whether it made a row of a market event. It waits if
    /// the disk is behind.
    ///
    /// # Panics
    /// If no session has been [joined](Self::join).
    #[inline]
    pub fn push(&mut self, event: &Event<'_>) -> Result<bool, Error> {
        let is_new = self.plan.push(event);
        self.send_steps().map(|()| is_new)
    }

    /// Says that all that is wanted before `next` has been pushed. Without this, a channel with few wanted messages would
    /// go on from its last one, which may have expired.
    pub fn pass(&mut self, channel: Channel, next: Seq) {
        self.plan.pass(channel, next);
    }

    /// Ends the files whose time has come, and starts a commit each second.
    pub fn tick(&mut self) -> Result<(), Error> {
        if self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            return self.stop().and(Err(Error::Stopped));
        }
        self.plan.tick(self.began.elapsed(), Timestamp::now());
        self.send_steps()
    }

    /// Commits, and waits until all that has been pushed would survive a power cut.
    pub fn commit_and_wait(&mut self) -> Result<(), Error> {
        self.plan.commit();
        self.send_steps()?;
        let (done, is_done) = mpsc::sync_channel(1);
        self.send(Job::Report(done))?;
        is_done.recv().or_else(|_| self.stop().and(Err(Error::Stopped)))
    }

    /// What this run has done so far.
    pub fn summary(&self) -> Summary {
        self.plan.summary()
    }

    /// Commits, and ends every file, oldest first. Once `is_out_of_time` says so, it leaves the rest to the next run.
    pub fn finish(mut self, is_out_of_time: impl Fn() -> bool) -> Result<Summary, Error> {
        self.commit_and_wait()?;
        let mut ended = 0;
        while !is_out_of_time() && self.plan.end_oldest() {
            ended += 1;
            if ended % PERIODS_PER_COMMIT == 0 { self.commit_and_wait() } else { self.send_steps() }?;
        }
        self.commit_and_wait()?;
        self.stop().map(|()| self.summary())
    }

    #[inline]
    fn send_steps(&mut self) -> Result<(), Error> {
        while let Some(step) = self.plan.next_step() {
            self.send(Job::Step(step))?;
        }
        Ok(())
    }

    fn send(&mut self, job: Job) -> Result<(), Error> {
        match self.jobs.as_ref().is_some_and(|jobs| jobs.send(job).is_ok()) {
            true => Ok(()),
            false => self.stop().and(Err(Error::Stopped)),
        }
    }

    /// Lets the store finish what it has been given, and returns its error.
    fn stop(&mut self) -> Result<(), Error> {
        self.jobs = None;
        self.thread.take().map_or(Ok(()), |thread| thread.join().unwrap_or(Err(Error::Stopped)))
    }
}

impl Drop for Recorder {
    /// The lock is free once this returns.
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
