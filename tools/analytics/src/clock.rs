//! How far event time has come. It never steps back, and no single event moves it much further than those before did.

use std::time::Duration;

use crate::shape::TIME_LIMIT_NS;

/// An event moves the clock only once the next bears it out, if it is further ahead than the lateness, and than a recent
/// run of so many events moved the clock.
const PACE_EVENTS: u64 = 64;
/// The bounds of that last distance. It starts at the greater.
const MIN_JUMP_NS: u64 = 10_000_000_000;
const MAX_JUMP_NS: u64 = 600_000_000_000;
/// Two events that are out of order within this many are a sign, for about as many again, of how far others may be.
const LAG_EVENTS: u64 = 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    pub(crate) lateness_ns: u64,
    jump_ns: u64,
    /// How many events there will have been when `jump_ns` is next set, and the newest time when it last was.
    paced: (u64, u64),
    pub(crate) newest: u64,
    pub(crate) watermark: u64,
    /// The time of an event that is an outlier or the first after a jump.
    pub(crate) ahead: Option<u64>,
    /// The time of the last event, whatever its order.
    pub(crate) last: u64,
    /// A publisher's watermarks follow its outliers, so after one, those that jump are passed over.
    had_outlier: bool,
    events: u64,
    lag_ns: u64,
    /// How many events there had been when `lag_ns` was seen.
    lag_at: u64,
    pub(crate) greatest_lag_ns: u64,
    /// How far out of order the last such event was, and how many events there had been.
    stray: (u64, u64),
}

/// What an event showed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// The event that was ahead, with this time, was the first after a real jump.
    pub(crate) confirmed: Option<u64>,
    /// This event has not moved the clock, since it is too far ahead.
    pub(crate) is_ahead: bool,
    /// It is so far ahead that what came before says nothing of it.
    pub(crate) is_far_ahead: bool,
}

impl Clock {
    pub(crate) fn new(lateness: Duration) -> Self {
        let lateness_ns = lateness.as_nanos().min(TIME_LIMIT_NS as u128 - 1) as u64;
        Self { lateness_ns, jump_ns: MAX_JUMP_NS.max(lateness_ns), ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> u64 {
        self.newest.max(self.watermark)
    }

    /// An event up to this time is believed at once.
    #[inline(always)]
    fn reach(&self) -> u64 {
        self.now() + self.jump_ns
    }

    /// The reach will not be less than this, whatever events come.
    pub(crate) fn least_reach(&self) -> u64 {
        self.now() + MIN_JUMP_NS.max(self.lateness_ns)
    }

    /// How far out of order, beyond the lateness, recent events have been. One alone does not count.
    pub(crate) fn lag_ns(&self) -> u64 {
        if self.events - self.lag_at <= 2 * LAG_EVENTS { self.lag_ns } else { 0 }
    }

    pub(crate) fn last_was_behind(&self) -> bool {
        self.stray.1 == self.events && self.last < self.watermark && self.events > 0
    }

    /// Takes an event from the watermark up to the reach, when none is ahead.
    #[inline(always)]
    pub(crate) fn observe_plain(&mut self, time: u64) {
        self.events += 1;
        self.last = time;
        self.move_to(time);
        if self.events >= self.paced.0 {
            self.jump_ns = (self.newest - self.paced.1).clamp(MIN_JUMP_NS, MAX_JUMP_NS).max(self.lateness_ns);
            self.paced = (self.events + PACE_EVENTS, self.newest);
        }
    }

    #[inline(always)]
    pub(crate) fn observe(&mut self, time: u64) -> Step {
        if self.ahead.is_none() && (self.watermark..=self.reach()).contains(&time) {
            self.observe_plain(time);
            return Step::default();
        }
        self.observe_unusual(time)
    }

    #[inline(never)]
    fn observe_unusual(&mut self, time: u64) -> Step {
        self.events += 1;
        self.last = time;
        let (earlier, mut confirmed) = (self.ahead.take(), None);
        if time <= self.reach() {
            self.had_outlier |= earlier.is_some();
            let watermark = earlier.map_or(self.watermark, |earlier| earlier.saturating_sub(self.lateness_ns));
            self.note_stray(watermark.saturating_sub(time));
        } else if let Some(earlier) = earlier {
            self.had_outlier = false;
            self.move_to(earlier.min(time));
            if earlier <= self.reach() {
                self.move_to(earlier);
                confirmed = Some(earlier);
            } else {
                self.ahead = Some(earlier);
            }
        }
        if time > self.reach() {
            self.ahead = Some(time);
            return Step { confirmed, is_ahead: true, is_far_ahead: time > self.now() + MAX_JUMP_NS };
        }
        self.move_to(time);
        Step { confirmed, ..Step::default() }
    }

    fn note_stray(&mut self, by_ns: u64) {
        let (other_ns, other_at) = std::mem::replace(&mut self.stray, (by_ns, self.events));
        let lag_ns = if self.events - other_at <= LAG_EVENTS { by_ns.min(other_ns) } else { 0 };
        if lag_ns > 0 && (lag_ns >= self.lag_ns || self.events - self.lag_at > LAG_EVENTS) {
            self.lag_ns = lag_ns;
            self.lag_at = self.events;
            self.greatest_lag_ns = self.greatest_lag_ns.max(lag_ns);
        }
    }

    /// Takes a watermark message, and returns the time of an event that it bears out. One that has not passed the event
    /// that is ahead may only be its echo.
    pub(crate) fn observe_watermark(&mut self, time: u64) -> Option<u64> {
        if time > self.reach() && (self.had_outlier || self.ahead.is_some_and(|ahead| time <= ahead)) {
            return None;
        }
        self.had_outlier &= time <= self.watermark;
        self.watermark = self.watermark.max(time);
        self.ahead.take_if(|ahead| *ahead < time).inspect(|&ahead| self.move_to(ahead))
    }

    #[inline(always)]
    fn move_to(&mut self, time: u64) {
        self.newest = self.newest.max(time);
        self.watermark = self.watermark.max(time.saturating_sub(self.lateness_ns));
    }
}
