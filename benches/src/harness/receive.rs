//! The subscriber's loop: reads every field of every message, checks the order, and times it.

use anyhow::Result;
use hdrhistogram::Histogram;
use tickcast_host::monotonic_ns;

use super::board::{Board, Slot};
use super::market::Market;
use super::worker::{Tally, histogram, recorded};
use super::{Pace, Receiver, Seen, Worker};

/// Enough for a system to have opened all its connections.
const PROBES_TO_CONNECT: u64 = 20;
/// Prime, so that the samples fall on all places in a batch.
const SAMPLE_EVERY: u64 = 1021;
/// How long to wait for what is missing at the end, with and without repair.
const PATIENCE_NS: u64 = 3_000_000_000;
const PATIENCE_WITHOUT_REPAIR_NS: u64 = 200_000_000;
/// A crowd may be short of CPU, so it waits until after its system would have given up.
const CROWD_PATIENCE_NS: u64 = 15_000_000_000;

struct Sink {
    board: Board,
    warm_up: u64,
    sample_every: u64,
    until_sample: u64,
    probes: u64,
    /// Messages of any kind, to tell whether a poll brought one.
    taken: u64,
    highest: u64,
    /// Each topic's latest number, when only topics are kept in order.
    latest_by_topic: Vec<u64>,
    latencies: Histogram<u64>,
    tally: Tally,
}

impl Sink {
    #[inline(always)]
    fn take(&mut self, seen: Seen<'_>) {
        self.taken += 1;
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
            self.board.set(Slot::Progress, seen.number);
        }
        let before = match self.latest_by_topic.len() {
            0 => self.highest,
            topics => {
                std::mem::replace(&mut self.latest_by_topic[Market::topic_index(seen.number, topics)], seen.number)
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
            self.board.count(Slot::Connected);
        } else if number.is_multiple_of(256) || number == self.warm_up {
            self.board.set(Slot::Progress, number);
        }
    }
}

pub(super) fn run<R: Receiver>(worker: &Worker, receiver: &mut R) -> Result<Tally> {
    let (job, board) = (&worker.job, worker.board);
    let sampled = matches!(job.pace, Pace::Sampled(_) | Pace::Unpaced);
    let by_topic = job.workload.topic_order;
    let mut sink = Sink {
        board,
        warm_up: job.warm_up(),
        sample_every: if sampled { SAMPLE_EVERY } else { 1 },
        until_sample: 1,
        probes: 0,
        taken: 0,
        highest: 0,
        latest_by_topic: vec![0; if by_topic { job.workload.topics as usize } else { 0 }],
        latencies: histogram(),
        tally: Tally::default(),
    };
    let patience_ns = match job.pace {
        Pace::Fanout { .. } => CROWD_PATIENCE_NS,
        _ if R::REPAIRS => PATIENCE_NS,
        _ => PATIENCE_WITHOUT_REPAIR_NS,
    };
    let mut heard_ns = None;
    loop {
        let before = sink.taken;
        receiver.poll(|seen| sink.take(seen))?;
        worker.check()?;
        let quiet = sink.taken == before;
        if quiet && job.crowded {
            std::thread::yield_now();
        }
        let end = board.get(Slot::End);
        if end == 0 {
            continue;
        }
        let now_ns = monotonic_ns();
        if !quiet {
            (sink.tally.time_ns, heard_ns) = (now_ns, Some(now_ns));
        }
        let complete = sink.tally.messages + sink.warm_up + 1 >= end || !R::REPAIRS && sink.highest + 1 == end;
        if complete && heard_ns.is_none() {
            sink.tally.time_ns = now_ns;
        }
        if complete || now_ns - *heard_ns.get_or_insert(now_ns) > patience_ns {
            break;
        }
    }
    board.count(Slot::Done);
    let counters = receiver.counters().into_iter().map(|(name, count)| (name.into(), count)).collect();
    Ok(Tally { latencies: recorded(&sink.latencies), counters, ..sink.tally })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Workload;

    fn tally_of(numbers: &[u64], topics_in_order: usize) -> Tally {
        let market = Market::new(&Workload::default());
        let mut sink = Sink {
            board: Board::create().unwrap().0,
            warm_up: 0,
            sample_every: 1,
            until_sample: 1,
            probes: 0,
            taken: 0,
            highest: 0,
            latest_by_topic: vec![0; topics_in_order],
            latencies: histogram(),
            tally: Tally::default(),
        };
        numbers.iter().for_each(|&number| sink.take(market.quote(number, 0).seen()));
        sink.tally
    }

    #[test]
    fn a_swap_is_disorder_only_within_what_is_kept_in_order() {
        let [channel, same_topic, other_topics] = [0, 1, 1000].map(|topics| tally_of(&[1, 3, 2, 4], topics));
        assert_eq!((channel.out_of_order, same_topic.out_of_order, other_topics.out_of_order), (1, 1, 0));
        assert_eq!(channel.digest, tally_of(&[1, 2, 3, 4], 0).digest);
    }

    #[test]
    fn a_repeat_cannot_stand_in_for_a_loss() {
        assert_ne!(tally_of(&[1, 2, 2, 4], 0).digest, tally_of(&[1, 2, 3, 4], 0).digest);
    }
}
