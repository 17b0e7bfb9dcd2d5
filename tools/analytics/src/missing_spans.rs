//! The spans of event time from which one channel may be missing events. They may cover too much, never too little.

use std::collections::VecDeque;
use std::ops::Range;

use crate::shape::NEVER;

#[derive(Clone, Debug)]
pub(crate) struct MissingSpans {
    /// Each is a start and an end. They are in order, and do not touch.
    spans: VecDeque<(u64, u64)>,
    /// Beyond this many, the oldest two become one.
    max_spans: usize,
    /// All before this time is missing too.
    pub(crate) before: u64,
    /// And all from this time on.
    pub(crate) from: u64,
}

impl MissingSpans {
    pub(crate) fn new(max_spans: usize) -> Self {
        Self { spans: VecDeque::new(), max_spans, before: 0, from: NEVER }
    }

    pub(crate) fn add(&mut self, mut start: u64, mut end: u64) {
        let first = self.spans.partition_point(|span| span.1 < start);
        let touching = first..self.spans.partition_point(|span| span.0 <= end);
        for span in self.spans.drain(touching) {
            start = start.min(span.0);
            end = end.max(span.1);
        }
        self.spans.insert(first, (start, end));
        if self.spans.len() > self.max_spans {
            self.spans[1].0 = self.spans[0].0;
            self.spans.pop_front();
        }
    }

    /// Makes each span longer at both ends. `before` is exact, and stays.
    pub(crate) fn widen(&mut self, by_ns: u64) {
        for (start, end) in std::mem::take(&mut self.spans) {
            self.add(start.saturating_sub(by_ns), end.saturating_add(by_ns));
        }
        if self.from != NEVER {
            self.from = self.from.saturating_sub(by_ns);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.spans.iter().map(|&(start, end)| start..end)
    }

    /// The first time from `time` on that is in no span.
    pub(crate) fn first_outside(&self, time: u64) -> u64 {
        let next = self.spans.get(self.spans.partition_point(|span| span.1 <= time));
        next.filter(|span| span.0 <= time).map_or(time, |span| span.1)
    }

    pub(crate) fn overlap(&self, start: u64, end: u64) -> bool {
        let next = self.spans.get(self.spans.partition_point(|span| span.1 <= start));
        start < self.before || end > self.from || next.is_some_and(|span| span.0 < end)
    }
}
