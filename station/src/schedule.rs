//! When a pinned station looks at gap-fill's sockets. Each look is a system call, which a quote may have to wait for.
//!
//! So it looks seldom while nothing is lost, and often for a while after a repair, since losses come in runs.

use tickcast_gapfill::internal::Activity;

/// The longest that a request waits to be seen while nothing is lost.
const CALM_INTERVAL_NS: u64 = 50_000;
const RUN_INTERVAL_NS: u64 = 2_000;
/// How long a run lasts after its last repair.
const RUN_NS: u64 = 100_000_000;

#[derive(Default)]
pub(crate) struct ServeSchedule {
    due_ns: u64,
    run_end_ns: u64,
    last: Activity,
    published: u64,
}

impl ServeSchedule {
    /// `published` counts the station's events, all of which are logged.
    #[inline]
    pub(crate) fn is_due(&self, now_ns: u64, published: u64) -> bool {
        now_ns >= self.due_ns || self.last.has_followers && published != self.published
    }

    pub(crate) fn has_bulk(&self) -> bool {
        self.last.has_bulk
    }

    pub(crate) fn note_served(&mut self, now_ns: u64, published: u64, activity: Activity) {
        if activity.repairs != self.last.repairs {
            self.run_end_ns = now_ns + RUN_NS;
        }
        self.due_ns = match activity.has_worked {
            true => now_ns,
            false if now_ns < self.run_end_ns => now_ns + RUN_INTERVAL_NS,
            false => now_ns + CALM_INTERVAL_NS,
        };
        self.published = published;
        self.last = activity;
    }
}

#[cfg(test)]
mod tests;
