//! Moves events from a source to a station, each at its time. Pacing, watermarks and holding back for slow subscribers
//! are done here, so a source only says what its next events are.

mod watermarks;

use std::time::Duration;

use tickcast_station::{Error, Linger, Pacer, Station, Tick, Timestamp, monotonic_ns};
pub(crate) use watermarks::Watermarks;

use crate::signals::stopping;

/// The longest wait before signals are checked.
const LONGEST_WAIT_NS: u64 = 50_000_000;
/// At full speed, the clock is read once for this many events.
const EVENTS_PER_CLOCK_READ: u64 = 256;
const PROGRESS_EVERY_NS: u64 = 100_000_000;

/// Where published events come from. It runs on the publisher's thread.
pub(crate) trait EventSource {
    /// Gives [`Pump::publish`] the next event, or the next few. If there is none yet, it waits at most `timeout`, which
    /// is when the station next has work to do.
    fn poll(&mut self, timeout: Duration, pump: &mut Pump<'_>) -> anyhow::Result<Polled>;

    /// Is called about every 100 ms.
    fn report_progress(&mut self) {}
}

/// What a poll of a source found.
pub(crate) enum Polled {
    /// It made progress, and is to be polled again at once.
    Busy,
    /// It has nothing yet, so what has been published is sent.
    Idle,
    End,
}

/// When events are published.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// As soon as the source has them.
    Immediate,
    /// No faster than subscribers take them. This is never for live data.
    Subscribers,
    /// So many a second. The schedule starts afresh after the source has been idle, so that no burst makes up for that.
    Rate(f64),
    /// At a multiple of the events' own pace, with no wait longer than the duration.
    Speed(f64, Option<Duration>),
}

pub(crate) struct Pump<'a> {
    station: &'a mut Station,
    pace: Pace,
    pacer: Option<Pacer>,
    watermarks: Option<Watermarks>,
    /// How many of the source's events have been published.
    pub(crate) published: u64,
    limit: u64,
    /// When the clock was last read. All that is due by then goes into one batch.
    pub(crate) now_ns: u64,
    /// When the pacer's schedule starts.
    origin_ns: Option<u64>,
    idle_since_ns: Option<u64>,
}

impl<'a> Pump<'a> {
    pub(crate) fn new(station: &'a mut Station, pace: Pace, limit: u64, watermarks: Option<Watermarks>) -> Self {
        let pacer = match pace {
            Pace::Immediate | Pace::Subscribers => None,
            Pace::Rate(rate) => Some(Pacer::at_rate(rate)),
            Pace::Speed(speed, longest_wait) => Some(Pacer::at_speed(speed, longest_wait)),
        };
        let now_ns = monotonic_ns();
        Self { station, pace, pacer, watermarks, published: 0, limit, now_ns, origin_ns: None, idle_since_ns: None }
    }

    /// Returns whether it got to the end of the source or to its limit, before a signal came.
    pub(crate) fn run(&mut self, source: &mut impl EventSource) -> anyhow::Result<bool> {
        let (mut timeout, mut reported_ns) = (Duration::ZERO, 0);
        while self.published < self.limit && !stopping() {
            match source.poll(std::mem::take(&mut timeout), self)? {
                Polled::Busy => {}
                Polled::Idle => timeout = self.idle()?,
                Polled::End => return Ok(true),
            }
            if self.now_ns - reported_ns >= PROGRESS_EVERY_NS {
                reported_ns = self.now_ns;
                source.report_progress();
            }
        }
        Ok(self.published == self.limit)
    }

    /// Waits until the event is due, and publishes it. Returns `false` if a signal or the limit came first.
    #[inline]
    pub(crate) fn publish(&mut self, tick: &Tick<'_>) -> Result<bool, Error> {
        let was_idle = self.idle_since_ns.take().is_some();
        if let Some(pacer) = &mut self.pacer {
            let offset_ns = pacer.due(tick.time()).as_nanos() as u64;
            let origin_ns = self.origin_ns.get_or_insert_with(monotonic_ns);
            if was_idle && matches!(self.pace, Pace::Rate(_)) {
                *origin_ns = monotonic_ns().saturating_sub(offset_ns).max(*origin_ns);
            }
            let due_ns = origin_ns.saturating_add(offset_ns);
            self.wait_until(due_ns, tick.time())?;
        }
        self.hold_back(tick)?;
        if self.published == self.limit || stopping() {
            return Ok(false);
        }
        self.station.publish_tick(tick)?;
        self.published += 1;
        if self.published.is_multiple_of(EVENTS_PER_CLOCK_READ) {
            self.now_ns = monotonic_ns();
        }
        self.publish_watermark(|watermarks| watermarks.after_event(tick.time())).map(|()| true)
    }

    /// Returns how long the source may block.
    fn idle(&mut self) -> Result<Duration, Error> {
        let timeout = self.station.poll()?;
        self.now_ns = monotonic_ns();
        let quiet_ns = self.now_ns - *self.idle_since_ns.get_or_insert(self.now_ns);
        self.publish_watermark(|watermarks| watermarks.after_quiet(quiet_ns))?;
        self.station.flush();
        Ok(timeout)
    }

    /// Waits for an event that has this `time`. At the events' own pace, watermarks follow event time meanwhile.
    #[inline]
    fn wait_until(&mut self, due_ns: u64, time: Timestamp) -> Result<(), Error> {
        while self.now_ns < due_ns && !stopping() {
            if let Pace::Speed(speed, _) = self.pace {
                let reached = Timestamp(time.0.saturating_sub(((due_ns - self.now_ns) as f64 * speed) as u64));
                self.publish_watermark(|watermarks| watermarks.after_event(reached))?;
            }
            self.now_ns = self.station.wait_until(due_ns.min(self.now_ns + LONGEST_WAIT_NS))?;
        }
        Ok(())
    }

    #[inline]
    fn hold_back(&mut self, tick: &Tick<'_>) -> Result<(), Error> {
        if matches!(self.pace, Pace::Subscribers) { self.station.hold_back(tick, stopping) } else { Ok(()) }
    }

    /// Publishes the watermark that `due` gives, if there are watermarks.
    #[inline]
    fn publish_watermark(&mut self, due: impl FnOnce(&mut Watermarks) -> Option<Tick<'static>>) -> Result<(), Error> {
        let Some(watermark) = self.watermarks.as_mut().and_then(due) else { return Ok(()) };
        self.hold_back(&watermark)?;
        self.station.publish_tick(&watermark).map(drop)
    }
}

/// Marks the end of a complete stream, and returns how long to linger. One that failed or was cut short gets no end
/// mark, so subscribers see it go stale.
pub(crate) fn end_stream(station: &mut Station, is_complete: bool, linger: Option<Linger>) -> Linger {
    if !is_complete {
        return Linger::For(Duration::from_secs(1));
    }
    station.end();
    linger.unwrap_or_default()
}
