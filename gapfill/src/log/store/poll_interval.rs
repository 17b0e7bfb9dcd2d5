//! How long a thread that follows a ring may sleep. Nothing wakes it, since the publisher makes no system call for
//! its readers; so it aims to find an eighth of the ring new each time.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_micros(50);

pub(super) struct PollInterval {
    length: Duration,
    longest: Duration,
}

impl PollInterval {
    pub(super) fn up_to(longest: Duration) -> Self {
        Self { length: SHORTEST, longest }
    }

    /// The next sleep, given the largest part of any ring that was new since the last.
    pub(super) fn after(&mut self, filled: f64) -> Duration {
        self.length = self.length.div_f64((filled * 8.0).clamp(0.5, 1000.0)).clamp(SHORTEST, self.longest);
        // The gate may have held the publisher back, so `filled` shows only that the last sleep was too long.
        if filled > 0.5 {
            self.length = SHORTEST;
        }
        self.length
    }
}
