//! The counters of an analysis.

use crate::sample::Sample;

/// What became of the messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Quotes, trades and cancels that are in windows.
    pub analyzed: u64,
    /// Live, those of them that came after one of their windows had closed.
    pub late: u64,
    /// In a replay, those that would have been late, and were put in order.
    pub reordered: u64,
    /// Cancels whose trade was not found. The windows that they are timed in, or may be meant for, are incomplete.
    pub unmatched: u64,
    /// Late events and cancels that reached past [`Options::horizon`](crate::Options::horizon), and so could only mark their windows.
    pub beyond_horizon: u64,
    /// Other kinds but watermarks, values from a snapshot, trades that are left out or have no price, and times after
    /// the year 2262.
    pub ignored: u64,
    /// Windows that are in no market summary, since it could not wait for their channel.
    pub unsummarized: u64,
}

impl Stats {
    pub(crate) fn count(&mut self, sample: &Sample) {
        *(if sample.is_left_out() { &mut self.ignored } else { &mut self.analyzed }) += 1;
        self.unmatched += u64::from(matches!(sample, Sample::Cancel { is_unmatched: true }));
    }
}
