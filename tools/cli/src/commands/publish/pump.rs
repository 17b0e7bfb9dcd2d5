//! Moves events from their source to the station, each at its time.

use std::time::Duration;

use anyhow::Context;
use tickcast_formats::{Arrivals, Input, Next, Synthetic};
use tickcast_host::monotonic_ns;
use tickcast_publisher::Pacer;
use tickcast_station::{Error, Station};
use tickcast_wire::{Tick, Timestamp};

use super::watermarks::Watermarks;
use crate::progress::DelayedBar;
use crate::signals::stopping;

/// The longest wait before signals are looked at.
const PATIENCE_NS: u64 = 50_000_000;
/// At full speed, the clock is read once for this many events.
const EVENTS_PER_CLOCK_READ: u64 = 256;
const PROGRESS_EVERY_NS: u64 = 100_000_000;

pub(super) struct Pace {
    pacer: Pacer,
    /// How fast event time passes. With none it is a rate, whose schedule starts afresh after the input has been idle,
    /// so that no burst makes up for that.
    speed: Option<f64>,
}

impl Pace {
    /// `None` is flat out.
    pub(super) fn of(rate: Option<f64>, speed: Option<f64>, longest_wait: Option<Duration>) -> Option<Self> {
        let by_speed = speed.map(|speed| Pacer::at_speed(speed, longest_wait));
        by_speed.or(rate.map(Pacer::at_rate)).map(|pacer| Self { pacer, speed })
    }
}

pub(super) struct Pump<'a> {
    station: &'a mut Station,
    watermarks: Option<Watermarks>,
    published: u64,
    limit: u64,
    holds_back: bool,
    /// When the clock was last read. All that is due by then goes into one batch.
    now_ns: u64,
}

impl<'a> Pump<'a> {
    pub(super) fn new(station: &'a mut Station, limit: Option<u64>, watermarks: Option<Watermarks>) -> Self {
        Self {
            station,
            watermarks,
            published: 0,
            limit: limit.unwrap_or(u64::MAX),
            holds_back: false,
            now_ns: monotonic_ns(),
        }
    }

    /// Has it go no faster than its subscribers.
    pub(super) fn hold_back(self, holds_back: bool) -> Self {
        Self { holds_back, ..self }
    }

    pub(super) fn published(&self) -> u64 {
        self.published
    }

    /// Returns whether it got to the end of the input, or to its limit.
    pub(super) fn files(&mut self, input: &mut Input, mut pace: Option<Pace>) -> anyhow::Result<bool> {
        let (mut progress, mut shown_ns, mut warnings_told) = (DelayedBar::of_bytes(), 0, 0);
        let (mut timeout, mut origin_ns, mut idle_since_ns) = (Duration::ZERO, None, None);
        while self.goes_on() {
            match input.next_timeout(std::mem::take(&mut timeout))? {
                Next::Tick(tick) => {
                    let was_idle = idle_since_ns.take().is_some();
                    if let Some(Pace { pacer, speed }) = &mut pace {
                        let offset_ns = pacer.due(tick.time()).as_nanos() as u64;
                        let origin_ns = origin_ns.get_or_insert_with(monotonic_ns);
                        if was_idle && speed.is_none() {
                            *origin_ns = monotonic_ns().saturating_sub(offset_ns).max(*origin_ns);
                        }
                        self.wait_until(origin_ns.saturating_add(offset_ns), tick.time(), *speed)?;
                    }
                    if self.holds_back {
                        self.station.hold_back(&tick, stopping)?;
                    }
                    if !stopping() {
                        self.publish(&tick).with_context(|| input.position())?;
                    }
                }
                Next::Loss(notice) => {
                    tracing::warn!("{} records a loss, which subscribers cannot see: {notice:?}", input.position())
                }
                Next::Idle => {
                    timeout = self.station.poll()?;
                    self.now_ns = monotonic_ns();
                    let quiet_ns = self.now_ns - *idle_since_ns.get_or_insert(self.now_ns);
                    self.mark(|watermarks| watermarks.after_quiet(quiet_ns))?;
                    self.station.flush();
                }
                Next::End => return Ok(true),
            }
            if self.now_ns - shown_ns >= PROGRESS_EVERY_NS {
                shown_ns = self.now_ns;
                progress.update(input);
                // An endless input has no end at which to tell of them.
                let untold = &input.summary().warnings[warnings_told..];
                untold.iter().for_each(|warning| tracing::warn!("{warning}"));
                warnings_told += untold.len();
            }
        }
        Ok(self.published == self.limit)
    }

    /// Each event is stamped with the time at which it was due. Returns whether it got to its limit.
    pub(super) fn synthetic(&mut self, seed: u64, rate: Option<f64>) -> anyhow::Result<bool> {
        let (mut market, mut arrivals) = (Synthetic::new(seed), rate.map(|rate| Arrivals::new(seed, rate)));
        let (wall_origin, origin_ns) = (Timestamp::now(), monotonic_ns());
        let time_at = |due_ns: u64| Timestamp(wall_origin.0 + (due_ns - origin_ns));
        let mut due_ns = origin_ns;
        while self.goes_on() {
            self.publish(&market.next_tick(time_at(due_ns)))?;
            match &mut arrivals {
                Some(arrivals) if self.goes_on() => {
                    due_ns += arrivals.next_gap().as_nanos() as u64;
                    self.wait_until(due_ns, time_at(due_ns), Some(1.0))?;
                }
                _ => due_ns = due_ns.max(self.now_ns),
            }
        }
        Ok(self.published == self.limit)
    }

    fn goes_on(&self) -> bool {
        self.published < self.limit && !stopping()
    }

    /// Waits for an event that has this `time`. If event time passes at a `speed`, watermarks follow it meanwhile.
    #[inline]
    fn wait_until(&mut self, due_ns: u64, time: Timestamp, speed: Option<f64>) -> Result<(), Error> {
        while self.now_ns < due_ns && !stopping() {
            if let Some(speed) = speed {
                let reached = Timestamp(time.0.saturating_sub(((due_ns - self.now_ns) as f64 * speed) as u64));
                self.mark(|watermarks| watermarks.after_event(reached))?;
            }
            self.now_ns = self.station.wait_until(due_ns.min(self.now_ns + PATIENCE_NS))?;
        }
        Ok(())
    }

    #[inline]
    fn publish(&mut self, tick: &Tick<'_>) -> Result<(), Error> {
        self.station.publish_tick(tick)?;
        self.published += 1;
        if self.published.is_multiple_of(EVENTS_PER_CLOCK_READ) {
            self.now_ns = monotonic_ns();
        }
        self.mark(|watermarks| watermarks.after_event(tick.time()))
    }

    /// Publishes the watermark that `due` gives, if there are watermarks.
    #[inline]
    fn mark(&mut self, due: impl FnOnce(&mut Watermarks) -> Option<Tick<'static>>) -> Result<(), Error> {
        let watermark = self.watermarks.as_mut().and_then(due);
        let Some(watermark) = watermark else { return Ok(()) };
        if self.holds_back {
            self.station.hold_back(&watermark, stopping)?;
        }
        self.station.publish_tick(&watermark).map(drop)
    }
}
