//! What one side of a run counted and timed.

use std::collections::BTreeMap;
use std::fs;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

const LONGEST_LATENCY_NS: u64 = 1 << 40;

/// What one side did, which it prints as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) messages: u64,
    pub(crate) digest: u64,
    /// For a publisher, when the first measured message was due; for a subscriber, when the last arrived.
    pub(crate) time_ns: u64,
    pub(crate) out_of_order: u64,
    /// Messages that were scheduled, and given up since the publisher had fallen too far behind.
    pub(crate) unsent: u64,
    /// Each latency in nanoseconds, and how many messages had it.
    pub(crate) latencies: Vec<(u64, u64)>,
    pub(crate) counters: BTreeMap<String, u64>,
    pub(crate) peak_rss_bytes: u64,
}

impl Tally {
    /// Whether every message that was sent came once, unchanged and in order.
    pub(crate) fn is_all_of(&self, sent: &Self) -> bool {
        (sent.messages, sent.digest, 0) == (self.messages, self.digest, self.out_of_order)
    }
}

/// Nanoseconds, to three digits. Its memory is touched already.
pub(crate) fn histogram() -> Histogram<u64> {
    let mut histogram = Histogram::new_with_max(LONGEST_LATENCY_NS, 3).expect("the bounds are valid");
    histogram.clear();
    histogram
}

pub(crate) fn recorded(histogram: &Histogram<u64>) -> Vec<(u64, u64)> {
    histogram.iter_recorded().map(|step| (step.value_iterated_to(), step.count_at_value())).collect()
}

pub(crate) fn peak_rss_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.and_then(|text| text.parse::<u64>().ok()).unwrap_or(0) << 10
}
