//! When each event is due. The schedule is open loop: a late event does not delay the ones after it.

use std::time::Duration;

use tickcast_wire::Timestamp;

/// Spaces events at a rate, or by their own times. It reads no clock: times are from the first event.
///
/// ```
/// # use std::time::Duration;
/// # use tickcast_wire::Timestamp;
/// let mut pacer = tickcast_publisher::Pacer::at_speed(2.0, None);
/// assert_eq!(pacer.due(Timestamp(7_000)), Duration::ZERO);
/// assert_eq!(pacer.due(Timestamp(9_000)), Duration::from_nanos(1_000));
/// ```
#[derive(Clone, Debug)]
pub struct Pacer {
    pace: Pace,
    /// Events, or nanoseconds of event time, since the first.
    progress: u64,
    nanoseconds_each: f64,
}

#[derive(Clone, Debug)]
enum Pace {
    Rate,
    EventTime { latest: Option<Timestamp>, longest_step_ns: u64 },
}

impl Pacer {
    /// So many events a second.
    pub fn at_rate(per_second: f64) -> Self {
        Self { pace: Pace::Rate, progress: 0, nanoseconds_each: 1e9 / per_second }
    }

    /// A multiple of the events' own pace, keeping their bursts. No wait is longer than `longest_wait`, if given.
    pub fn at_speed(speed: f64, longest_wait: Option<Duration>) -> Self {
        let longest_step_ns = longest_wait.map_or(u64::MAX, |wait| (wait.as_nanos() as f64 * speed) as u64);
        Self { pace: Pace::EventTime { latest: None, longest_step_ns }, progress: 0, nanoseconds_each: 1.0 / speed }
    }

    /// How long after the first event the next one, which has this `time`, is due. An event whose time steps back is
    /// due at once.
    #[inline]
    pub fn due(&mut self, time: Timestamp) -> Duration {
        let progress = match &mut self.pace {
            Pace::Rate => {
                self.progress += 1;
                self.progress - 1
            }
            Pace::EventTime { latest, longest_step_ns } => {
                let latest = latest.get_or_insert(time);
                self.progress += time.0.saturating_sub(latest.0).min(*longest_step_ns);
                *latest = time.max(*latest);
                self.progress
            }
        };
        Duration::from_nanos((progress as f64 * self.nanoseconds_each) as u64)
    }
}

#[cfg(test)]
mod tests;
