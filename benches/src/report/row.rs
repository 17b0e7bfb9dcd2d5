//! From runs to figures: a row holds the median over rounds of each percentile and rate, and the total of each count.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::harness::Pace;
use crate::harness::tally::{Tally, histogram};

/// The firewall's own counts, for one run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Drops {
    pub(crate) packets: u64,
    pub(crate) dropped: u64,
}

/// One run of one system.
#[derive(Clone, Debug, Default)]
pub(crate) struct Run {
    pub(crate) sent: Tally,
    pub(crate) received: Tally,
    pub(crate) drops: Option<Drops>,
}

impl Run {
    /// Messages delivered, from when the first was due until the last arrived.
    pub(crate) fn per_second(&self) -> f64 {
        self.received.messages as f64 * 1e9 / self.received.time_ns.saturating_sub(self.sent.time_ns).max(1) as f64
    }

    pub(super) fn latencies(&self) -> Histogram<u64> {
        pooled([self])
    }
}

pub(super) fn pooled<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Histogram<u64> {
    let mut all = histogram();
    for &(latency_ns, count) in runs.into_iter().flat_map(|run| &run.received.latencies) {
        all.saturating_record_n(latency_ns, count);
    }
    all
}

/// Every round of one case of one system.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub(super) system: String,
    pub(super) pace: Pace,
    pub(crate) runs: Vec<Run>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Row {
    pub(super) system: String,
    /// The rate as text, `max`, `gap` or `tail`.
    pub(super) case: String,
    pub(super) rate: Option<u64>,
    pub(super) p50_ns: u64,
    pub(super) p90_ns: u64,
    pub(super) p99_ns: u64,
    pub(super) p999_ns: u64,
    pub(super) max_ns: u64,
    pub(super) per_second: u64,
    pub(super) sent: u64,
    pub(super) delivered: u64,
    pub(super) unsent: u64,
    pub(super) timed: u64,
    pub(super) out_of_order: u64,
    /// Whether every message came once, unchanged and in order.
    pub(super) intact: bool,
    pub(super) packets: Option<u64>,
    pub(super) packets_dropped: Option<u64>,
    pub(super) publisher_rss_bytes: u64,
    pub(super) subscriber_rss_bytes: u64,
    pub(super) counters: BTreeMap<String, u64>,
    pub(super) rounds: Vec<Round>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Round {
    p50_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    p999_ns: u64,
    per_second: u64,
}

impl Round {
    fn new(latencies: &Histogram<u64>, per_second: f64) -> Self {
        let [p50_ns, p90_ns, p99_ns, p999_ns] = [0.5, 0.9, 0.99, 0.999].map(|share| latencies.value_at_quantile(share));
        Self { p50_ns, p90_ns, p99_ns, p999_ns, per_second: per_second.round() as u64 }
    }
}

impl Series {
    pub(crate) fn new(system: &str, pace: Pace) -> Self {
        Self { system: system.into(), pace, runs: Vec::new() }
    }

    /// With `pool`, percentiles are of all rounds together, for cases that time only a few messages in each.
    pub(super) fn row(&self, pool: bool) -> Row {
        let (runs, all) = (&self.runs, pooled(&self.runs));
        let rounds: Vec<_> = runs.iter().map(|run| Round::new(&run.latencies(), run.per_second())).collect();
        let together = [Round::new(&all, 0.0)];
        let percentile = |pick: fn(&Round) -> u64| median(if pool { &together[..] } else { &rounds }.iter().map(pick));
        let total = |pick: fn(&Run) -> u64| runs.iter().map(pick).sum();
        let peak = |pick: fn(&Run) -> u64| runs.iter().map(pick).max().unwrap_or(0);
        let (case, rate) = match self.pace {
            Pace::Timed(rate) | Pace::Sampled(rate) | Pace::Fanout { rate, .. } => (rate.to_string(), Some(rate)),
            Pace::Unpaced => ("max".into(), None),
            Pace::Repair { tail } => (if tail { "tail" } else { "gap" }.into(), None),
        };
        Row {
            system: self.system.clone(),
            case,
            rate,
            p50_ns: percentile(|round| round.p50_ns),
            p90_ns: percentile(|round| round.p90_ns),
            p99_ns: percentile(|round| round.p99_ns),
            p999_ns: percentile(|round| round.p999_ns),
            max_ns: all.max(),
            per_second: median(rounds.iter().map(|round| round.per_second)),
            sent: total(|run| run.sent.messages),
            delivered: total(|run| run.received.messages),
            unsent: total(|run| run.sent.unsent),
            timed: all.len(),
            out_of_order: total(|run| run.received.out_of_order),
            intact: runs.iter().all(|run| run.received.is_all_of(&run.sent)),
            packets: runs.iter().map(|run| Some(run.drops?.packets)).sum(),
            packets_dropped: runs.iter().map(|run| Some(run.drops?.dropped)).sum(),
            publisher_rss_bytes: peak(|run| run.sent.peak_rss_bytes),
            subscriber_rss_bytes: peak(|run| run.received.peak_rss_bytes),
            counters: summed_counters(runs.iter().map(|run| &run.received)),
            rounds,
        }
    }
}

pub(super) fn summed_counters<'a>(tallies: impl Iterator<Item = &'a Tally>) -> BTreeMap<String, u64> {
    let mut counters = BTreeMap::new();
    for (name, count) in tallies.flat_map(|tally| &tally.counters) {
        *counters.entry(name.clone()).or_default() += count;
    }
    counters
}

pub(super) fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).map_or(0, |&upper| upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests;
