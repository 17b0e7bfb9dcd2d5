//! One connection: its half-read request, its jobs, the order in which they run, and its deadlines.

use std::mem;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tickcast_wire::internal::control::{Refusal, Reply};
use tickcast_wire::{Channel, Seq};

use super::job::{Job, JobContext, JobStatus, Turn};
use super::limits::MIN_FETCH_BYTES;
use super::outbox::Outbox;
use super::patterns::Patterns;
use super::progress::Progress;
use crate::log::LogState;
use crate::request::{ConnectionId, Refused};

/// The most requests that a connection may have unanswered.
const MAX_JOBS: usize = 1024;
/// The most fetches that a connection may have at once, for repairs and for bulk.
const MAX_FETCHES: [usize; 2] = [4, 64];
/// Reading stops long before this. Only replies that it did not ask for, such as assignments, can reach it.
const MAX_OUTBOX_BYTES: usize = 8 << 20;
/// What an idle connection keeps for its input, so that a repair allocates nothing.
const IDLE_INPUT_BYTES: usize = 256;
/// The time allowed for a first request, for the rest of a request, and for reading any of what is waiting.
const DEADLINE: Duration = Duration::from_secs(10);
/// The time allowed to a client that has made a request, and now neither asks for nor is sent any data.
const SILENCE: Duration = Duration::from_secs(60);
/// A connection that does not report counts as busy for this long after its last request or data.
const ACTIVE_GRACE: Duration = Duration::from_secs(1);

/// How much one turn may do.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub(crate) bytes: usize,
    /// Otherwise only repairs.
    pub(crate) bulk: bool,
}

/// What could be done at once, if the socket took what is waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Backlog {
    pub(crate) repairs: bool,
    pub(crate) bulk: bool,
    /// A bit for each channel on which a job waits for a change.
    pub(super) watching: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// It sends no more requests, and is closed once it has its answers.
    Draining,
    /// It is closed after one more try at writing.
    Closing,
}

pub(super) struct Client {
    pub(super) address: SocketAddr,
    pub(super) is_operator: bool,
    pub(super) phase: Phase,
    pub(super) subscriber: Option<u64>,
    pub(super) requests: u64,
    /// The start of a frame, and when it came.
    pub(super) partial: Vec<u8>,
    pub(super) partial_since: Duration,
    pub(super) outbox: Outbox,
    pub(super) patterns: Patterns,
    /// When the outbox was last seen empty, or the socket took something.
    pub(super) flowing_at: Duration,
    /// When it last asked for something, or was given data; before that, when it connected.
    pub(super) active_at: Duration,
    /// Repairs and bulk, each in the order asked.
    jobs: [Vec<Job>; 2],
    /// The bulk job that goes next.
    rotation: usize,
    /// Set if this stands in for a client that is lent. The outbox then holds only the replies that have come since.
    lent: Option<Arc<Progress>>,
    /// It was taken back with output unsent, which is still the borrower's to send.
    has_bulk_output: bool,
}

impl Client {
    pub(super) fn new(address: SocketAddr, is_operator: bool, now: Duration) -> Self {
        Self {
            address,
            is_operator,
            phase: Phase::Open,
            subscriber: None,
            requests: 0,
            partial: Vec::new(),
            partial_since: now,
            outbox: Outbox::default(),
            patterns: Patterns::None,
            flowing_at: now,
            active_at: now,
            jobs: Default::default(),
            rotation: 0,
            lent: None,
            has_bulk_output: false,
        }
    }

    fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().flatten()
    }

    pub(super) fn job(&mut self, serial: u64) -> Option<&mut Job> {
        self.jobs.iter_mut().flatten().find(|job| job.serial == serial)
    }

    pub(super) fn check_room(&self) -> Result<(), Refused> {
        if self.jobs.iter().map(Vec::len).sum::<usize>() < MAX_JOBS {
            return Ok(());
        }
        Err((Refusal::Busy, format!("a connection may have {MAX_JOBS} requests unanswered; wait for some")))
    }

    pub(super) fn admit(&mut self, job: Job) {
        self.jobs[usize::from(!job.is_repair())].push(job);
    }

    /// Ends the following of a channel. Returns how far that had been sent, or 0 if there was none.
    pub(super) fn unfollow(&mut self, channel: Channel) -> Seq {
        let ended = self.jobs[1].extract_if(.., |job| job.channel == channel && job.following().is_some());
        ended.filter_map(|job| job.untold().map(|untold| untold.start).or(job.following())).max().unwrap_or(Seq(0))
    }

    /// What it has been spared of the channels that it follows, and has yet to be told of.
    pub(super) fn untold(&self) -> impl Iterator<Item = (Channel, Range<Seq>)> {
        self.jobs[1].iter().filter_map(|job| Some((job.channel, job.untold()?)))
    }

    /// The peer has shut its side. A follower would never finish, so it is dropped.
    pub(super) fn drain(&mut self) {
        self.phase = if self.phase == Phase::Open { Phase::Draining } else { self.phase };
        self.partial.clear();
        self.jobs[1].retain(|job| job.following().is_none());
    }

    pub(super) fn is_over(&self) -> bool {
        let is_idle = || self.outbox.is_empty() && self.jobs().next().is_none();
        !self.is_lent() && (self.phase == Phase::Closing || self.phase == Phase::Draining && is_idle())
    }

    pub(super) fn has_bulk(&self, log: &mut LogState<'_>) -> bool {
        self.has_bulk_output || self.jobs().any(|job| job.is_bulk(log))
    }

    pub(super) fn is_lent(&self) -> bool {
        self.lent.is_some()
    }

    /// Gives the whole client away, to a holder who is to report its progress, and leaves a stand-in with no jobs.
    pub(super) fn lend(&mut self) -> (Self, Arc<Progress>) {
        let mut borrowed = mem::replace(self, Self::new(self.address, self.is_operator, self.active_at));
        self.take_records(&mut borrowed);
        borrowed.has_bulk_output = false;
        // The buffer that repairs use stays here.
        if borrowed.outbox.is_empty() {
            mem::swap(&mut self.outbox, &mut borrowed.outbox);
        }
        let progress = self.lent.insert(Arc::default());
        progress.note(false, borrowed.outbox.len());
        (borrowed, progress.clone())
    }

    pub(super) fn take_back(&mut self, borrowed: Self, now: Duration) {
        self.note_progress(now);
        let mut stand_in = mem::replace(self, borrowed);
        self.take_records(&mut stand_in);
        self.has_bulk_output = !self.outbox.is_empty();
        if self.has_bulk_output {
            self.outbox.mark(stand_in.outbox.unsent());
        } else {
            self.outbox = stand_in.outbox;
        }
    }

    /// Takes over what the core goes on using while a client is lent.
    fn take_records(&mut self, from: &mut Self) {
        self.phase = from.phase;
        self.subscriber = from.subscriber;
        self.requests = from.requests;
        self.partial = mem::take(&mut from.partial);
        self.partial_since = from.partial_since;
        self.flowing_at = from.flowing_at;
        self.active_at = from.active_at;
    }

    fn note_progress(&mut self, now: Duration) {
        if self.lent.as_ref().is_some_and(|progress| progress.take_has_sent()) {
            self.flowing_at = now;
            self.active_at = now;
        }
    }

    /// With those that are lent.
    pub(super) fn unsent_bytes(&self) -> usize {
        self.outbox.len() + self.lent.as_ref().map_or(0, |progress| progress.unsent_bytes())
    }

    /// Whether it has all that it asked for, and is not likely to ask for more.
    pub(super) fn is_served(&self, log: &mut LogState<'_>, now: Duration) -> bool {
        let at_head = |job: &Job| job.following() >= Some(log.next_seq(job.channel));
        (self.subscriber.is_some() || now >= self.active_at + ACTIVE_GRACE)
            && !self.is_lent()
            && self.outbox.is_empty()
            && self.jobs().all(at_head)
    }

    /// Adds to the outbox: repairs while it holds less than two shares, and bulk only if it is empty, so that a
    /// repair never waits behind more than one piece of bulk.
    pub(super) fn produce(
        &mut self,
        connection: ConnectionId,
        budget: Budget,
        share_bytes: usize,
        log: &mut LogState<'_>,
        context: &mut JobContext,
    ) -> Backlog {
        let [repairs, bulk] = &mut self.jobs;
        let (outbox, budget_bytes) = (&mut self.outbox, budget.bytes.min(share_bytes));
        let full_at = (outbox.len() + budget_bytes).min(2 * share_bytes);
        let spare = |jobs: &[Job], limit: usize| limit.saturating_sub(jobs.iter().filter(|it| it.has_fetch()).count());
        let fetches = spare(repairs, MAX_FETCHES[0]);
        let fetch_bytes = (share_bytes / MAX_FETCHES[0]).max(MIN_FETCH_BYTES);
        let patterns = self.patterns.in_force();
        let mut turn =
            Turn { connection, outbox, log, context, patterns, budget_bytes, left_out_bytes: 0, fetch_bytes, fetches };
        let mut backlog = Backlog::default();
        let (count, mut starved) = (repairs.len(), false);
        repairs.retain_mut(|job| {
            let has_room = turn.spent_bytes() < full_at;
            let step = if has_room { run(job, &mut turn, &mut backlog.watching) } else { JobStatus::Continues };
            backlog.repairs |= step == JobStatus::Continues;
            starved |= step == JobStatus::Fetching && !job.has_fetch();
            step != JobStatus::Finished
        });
        // One that has finished may have left a fetch for one that was passed over.
        backlog.repairs |= starved && repairs.len() < count;

        backlog.bulk = !bulk.is_empty();
        if backlog.bulk && budget.bulk && turn.outbox.is_empty() {
            let channels = bulk.iter().fold(0u64, |channels, job| channels | 1 << job.channel.0).count_ones();
            turn.fetch_bytes = (share_bytes / channels as usize).max(MIN_FETCH_BYTES);
            turn.fetches = spare(bulk, MAX_FETCHES[1]);
            backlog.bulk = run_bulk(bulk, &mut self.rotation, &mut turn, &mut backlog.watching);
        }
        if mem::take(&mut self.outbox.has_new_data) {
            self.active_at = context.now;
        }
        backlog
    }

    /// The deadline that it has missed, if any. `reading`: the server is willing to read from it.
    pub(super) fn check_deadlines(&mut self, reading: bool, now: Duration) -> Option<&'static str> {
        self.note_progress(now);
        if self.unsent_bytes() == 0 {
            self.flowing_at = now;
        }
        if self.partial.is_empty() || !reading {
            self.partial_since = now;
        }
        if now > self.active_at + Duration::from_secs(1) {
            self.outbox.shrink();
            self.partial.shrink_to(IDLE_INPUT_BYTES);
        }
        if now >= self.flowing_at + DEADLINE || self.unsent_bytes() > MAX_OUTBOX_BYTES {
            Some("it has read nothing for 10 s")
        } else if now >= self.partial_since + DEADLINE {
            Some("it has not completed a request in 10 s")
        } else if self.requests == 0 && now >= self.active_at + DEADLINE {
            Some("it has asked for nothing in its first 10 s")
        } else {
            (now >= self.active_at + SILENCE).then_some("it has been silent for 60 s")
        }
    }
}

fn run(job: &mut Job, turn: &mut Turn<'_, '_>, watching: &mut u64) -> JobStatus {
    let step = job.step(turn).unwrap_or_else(|(refusal, why)| {
        turn.context.counters.refused += 1;
        turn.outbox.reply(&Reply::Refused { id: job.id, refusal, why });
        JobStatus::Finished
    });
    *watching |= u64::from(step == JobStatus::Watching) << job.channel.0;
    step
}

/// Steps jobs in rotation until the budget is spent. Returns whether there may be more to do.
///
/// Channels take turns, but each answers in the order asked: data frames do not name their request, so the pieces of
/// one replay must not interleave.
fn run_bulk(jobs: &mut Vec<Job>, rotation: &mut usize, turn: &mut Turn<'_, '_>, watching: &mut u64) -> bool {
    let mut first_in_line = [usize::MAX; 64];
    for (at, job) in jobs.iter().enumerate().rev().filter(|(_, job)| job.following().is_none()) {
        first_in_line[job.channel.index()] = at;
    }
    let mut more = false;
    for _ in 0..jobs.len() {
        if turn.spent_bytes() >= turn.budget_bytes {
            return true;
        }
        let at = *rotation % jobs.len();
        *rotation = at + 1;
        if at <= first_in_line[jobs[at].channel.index()] {
            match run(&mut jobs[at], turn, watching) {
                JobStatus::Finished => {
                    jobs.remove(at);
                    *rotation = at;
                    return !jobs.is_empty();
                }
                step => more |= step == JobStatus::Continues,
            }
        }
    }
    more
}
