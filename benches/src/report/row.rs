//! From runs to figures: a row holds the median over rounds of each percentile and rate, and the total of each count.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::table::grouped;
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
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row {
    pub(super) system: String,
    /// The rate as text, `max`, `gap` or `tail`.
    pub(super) case: String,
    pub(super) rate: Option<u64>,
    #[serde(flatten)]
    pub(super) figures: Figures,
    pub(super) max_ns: u64,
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
    rounds: Vec<Figures>,
    #[serde(skip)]
    pub(super) runs: Vec<Run>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Figures {
    pub(super) p50_ns: u64,
    pub(super) p90_ns: u64,
    pub(super) p99_ns: u64,
    pub(super) p999_ns: u64,
    pub(super) per_second: u64,
}

impl Figures {
    fn new(latency_at: impl Fn(f64) -> u64, per_second: u64) -> Self {
        let [p50_ns, p90_ns, p99_ns, p999_ns] = [0.5, 0.9, 0.99, 0.999].map(latency_at);
        Self { p50_ns, p90_ns, p99_ns, p999_ns, per_second }
    }
}

impl Row {
    /// With `pool`, percentiles are of all rounds together, for cases that time only a few messages in each. With no
    /// runs there is no row.
    pub(crate) fn new(system: &str, pace: Pace, runs: Vec<Run>, pool: bool) -> Option<Self> {
        let all = pooled(&runs);
        let mut rounds = Vec::new();
        for run in &runs {
            let latencies = run.latencies();
            rounds.push(Figures::new(|share| latencies.value_at_quantile(share), run.per_second().round() as u64));
        }
        let latency_at = |share| match pool {
            true => all.value_at_quantile(share),
            false => median(runs.iter().map(|run| run.latencies().value_at_quantile(share))),
        };
        let total = |pick: fn(&Run) -> u64| runs.iter().map(pick).sum();
        let peak = |pick: fn(&Run) -> u64| runs.iter().map(pick).max();
        let (case, rate) = match pace {
            Pace::Timed(rate) | Pace::Sampled(rate) | Pace::Fanout { rate, .. } => (rate.to_string(), Some(rate)),
            Pace::Unpaced => ("max".into(), None),
            Pace::Repair { tail } => (if tail { "tail" } else { "gap" }.into(), None),
        };
        Some(Self {
            system: system.into(),
            case,
            rate,
            figures: Figures::new(latency_at, median(rounds.iter().map(|round| round.per_second))),
            max_ns: all.max(),
            sent: total(|run| run.sent.messages),
            delivered: total(|run| run.received.messages),
            unsent: total(|run| run.sent.unsent),
            timed: all.len(),
            out_of_order: total(|run| run.received.out_of_order),
            intact: runs.iter().all(|run| run.received.is_all_of(&run.sent)),
            packets: runs.iter().map(|run| Some(run.drops?.packets)).sum(),
            packets_dropped: runs.iter().map(|run| Some(run.drops?.dropped)).sum(),
            publisher_rss_bytes: peak(|run| run.sent.peak_rss_bytes)?,
            subscriber_rss_bytes: peak(|run| run.received.peak_rss_bytes)?,
            counters: summed_counters(runs.iter().map(|run| &run.received)),
            rounds,
            runs,
        })
    }

    pub(super) fn case_label(&self) -> String {
        self.rate.map_or_else(|| self.case.clone(), |rate| format!("{}/s", grouped(rate)))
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
