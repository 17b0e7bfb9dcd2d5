//! The sources of `tickcast publish`: files or stdin, and the synthetic market.

use std::time::Duration;

use anyhow::Context;
use tickcast_formats::{Arrivals, BookDepth, Input, Next, Synthetic};
use tickcast_station::{Timestamp, monotonic_ns};

use crate::progress::DelayedBar;
use crate::pump::{EventSource, Polled, Pump};

pub(super) struct FileSource<'a> {
    input: &'a mut Input,
    bar: DelayedBar,
    warnings_logged: usize,
}

impl<'a> FileSource<'a> {
    pub(super) fn new(input: &'a mut Input) -> Self {
        Self { input, bar: DelayedBar::of_bytes(), warnings_logged: 0 }
    }
}

impl EventSource for FileSource<'_> {
    #[inline]
    fn poll(&mut self, timeout: Duration, pump: &mut Pump<'_>) -> anyhow::Result<Polled> {
        match self.input.next_timeout(timeout)? {
            Next::Tick(tick) => drop(pump.publish(&tick).with_context(|| self.input.position())?),
            Next::Loss(_) => {
                let position = self.input.position();
                tracing::warn!("{position} records a loss, which subscribers cannot see; any books become partial");
            }
            Next::Idle => return Ok(Polled::Idle),
            Next::End => return Ok(Polled::End),
        }
        Ok(Polled::Busy)
    }

    fn report_progress(&mut self) {
        self.bar.update(self.input);
        // An endless input has no summary in which to report them.
        let warnings = &self.input.summary().warnings[self.warnings_logged..];
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.warnings_logged += warnings.len();
    }
}

/// With a rate, each event is stamped with a random time of arrival, to be published at the events' own pace. Without
/// one, it is stamped with the present.
pub(super) struct SyntheticSource {
    market: Synthetic,
    arrivals: Option<Arrivals>,
    /// The start, on the wall clock and on the monotonic one.
    origin: (Timestamp, u64),
    /// The next event's time, from the start.
    offset_ns: u64,
}

impl SyntheticSource {
    pub(super) fn new(seed: u64, book: BookDepth, rate: Option<f64>) -> Self {
        let (market, arrivals) = (Synthetic::new(seed).with_book(book), rate.map(|rate| Arrivals::new(seed, rate)));
        Self { market, arrivals, origin: (Timestamp::now(), monotonic_ns()), offset_ns: 0 }
    }
}

impl EventSource for SyntheticSource {
    #[inline]
    fn poll(&mut self, _: Duration, pump: &mut Pump<'_>) -> anyhow::Result<Polled> {
        let (origin, origin_ns) = self.origin;
        pump.publish(&self.market.next_tick(Timestamp(origin.0 + self.offset_ns)))?;
        self.offset_ns = match &mut self.arrivals {
            Some(arrivals) => self.offset_ns + arrivals.next_gap().as_nanos() as u64,
            None => pump.now_ns.saturating_sub(origin_ns),
        };
        Ok(Polled::Busy)
    }
}
