//! The subscriber's loop: reads every field of every message, checks the order, and times it.

use anyhow::Result;
use hdrhistogram::Histogram;
use tickcast_host::monotonic_ns;

use super::control_page::{ControlPage, Signal};
use super::market::Market;
use super::tally::{Tally, histogram, recorded};
use super::{Job, Pace, Seen, Workload, parent};

/// Enough for a system to have opened all its connections.
const PROBES_TO_CONNECT: u64 = 20;
/// Prime, so that the samples fall on all places in a batch.
const SAMPLE_EVERY: u64 = 1021;
/// How long to wait for what is missing at the end, with and without repair.
const TIMEOUT_NS: u64 = 3_000_000_000;
const TIMEOUT_WITHOUT_REPAIR_NS: u64 = 200_000_000;
/// A fan-out's subscribers may be short of CPU, so each waits until after its system would have given up.
const FANOUT_TIMEOUT_NS: u64 = 15_000_000_000;

/// A system's subscribing side.
pub trait Receiver {
    /// Whether what is missing may yet come, so that it is worth waiting for.
    const REPAIRS: bool = true;

    /// Gives `take` the messages that are ready, or a batch of them.
    fn poll(&mut self, take: impl FnMut(Seen<'_>)) -> Result<()>;

    /// Its own counters, by name, which are summed over the rounds.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

struct Recorder {
    control: ControlPage,
    warm_up: u64,
    sample_every: u64,
    until_sample: u64,
    probes: u64,
    highest: u64,
    /// Each topic's place in `latest`. It is empty when all messages are in one order.
    streams: Vec<u32>,
    latest: Vec<u64>,
    latencies: Histogram<u64>,
    tally: Tally,
}

impl Recorder {
    fn new(control: ControlPage, warm_up: u64, sample_every: u64, workload: &Workload) -> Self {
        let streams =
            if workload.topic_order || workload.channels > 1 { Market::streams(workload) } else { Vec::new() };
        Self {
            control,
            warm_up,
            sample_every,
            until_sample: 1,
            probes: 0,
            highest: 0,
            latest: vec![0; streams.len().max(workload.channels as usize)],
            streams,
            latencies: histogram(),
            tally: Tally::default(),
        }
    }

    #[inline(always)]
    fn take(&mut self, seen: Seen<'_>) {
        if seen.number <= self.warm_up {
            return self.take_unmeasured(seen.number);
        }
        self.until_sample -= 1;
        if self.until_sample == 0 {
            self.until_sample = self.sample_every;
            self.tally.time_ns = monotonic_ns();
            if seen.time_ns != 0 {
                self.latencies.saturating_record(self.tally.time_ns.saturating_sub(seen.time_ns));
            }
            self.control.set(Signal::Progress, seen.number.max(self.highest));
        }
        let before = match self.streams.len() {
            0 => self.highest,
            topics => {
                let stream = self.streams[Market::topic_index(seen.number, topics)];
                std::mem::replace(&mut self.latest[stream as usize], seen.number)
            }
        };
        self.tally.out_of_order += u64::from(seen.number <= before);
        self.highest = self.highest.max(seen.number);
        self.tally.messages += 1;
        self.tally.digest = self.tally.digest.wrapping_add(seen.digest());
    }

    #[cold]
    fn take_unmeasured(&mut self, number: u64) {
        self.probes += u64::from(number == 0);
        if number == 0 && self.probes == PROBES_TO_CONNECT {
            self.control.increment(Signal::Connected);
        } else if number.is_multiple_of(256) || number == self.warm_up {
            self.control.set(Signal::Progress, number);
        }
    }
}

pub(super) fn run<R: Receiver>(job: &Job, control: ControlPage, receiver: &mut R) -> Result<Tally> {
    let sampled = matches!(job.pace, Pace::Sampled(_) | Pace::Unpaced);
    let mut recorder = Recorder::new(control, job.warm_up(), if sampled { SAMPLE_EVERY } else { 1 }, &job.workload);
    let timeout_ns = match job.pace {
        Pace::Fanout { .. } => FANOUT_TIMEOUT_NS,
        _ if R::REPAIRS => TIMEOUT_NS,
        _ => TIMEOUT_WITHOUT_REPAIR_NS,
    };
    let (mut heard_ns, mut expected) = (None, None);
    loop {
        let before = recorder.tally.messages;
        receiver.poll(|seen| recorder.take(seen))?;
        parent::check()?;
        let quiet = recorder.tally.messages == before;
        if quiet && job.shares_cpu {
            std::thread::yield_now();
        }
        let end = control.get(Signal::End);
        if end == 0 {
            continue;
        }
        let now_ns = monotonic_ns();
        if !quiet {
            recorder.tally.time_ns = now_ns;
            heard_ns = Some(now_ns);
        }
        let expected = *expected.get_or_insert_with(|| Market::expected_count(job, end));
        let complete = recorder.tally.messages >= expected || !R::REPAIRS && recorder.highest + 1 == end;
        if complete && heard_ns.is_none() {
            recorder.tally.time_ns = now_ns;
        }
        if complete || now_ns - *heard_ns.get_or_insert(now_ns) > timeout_ns {
            break;
        }
    }
    control.increment(Signal::Done);
    let counters = receiver.counters().into_iter().map(|(name, count)| (name.into(), count)).collect();
    Ok(Tally { latencies: recorded(&recorder.latencies), counters, ..recorder.tally })
}

#[cfg(test)]
mod tests;
