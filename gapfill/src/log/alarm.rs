//! Keeps a lasting fault from flooding the log.

use std::fmt;
use std::time::{Duration, Instant};

/// Logs an error at once, and then every five seconds for as long as it recurs.
#[derive(Default)]
pub(crate) struct Alarm {
    quiet_until: Option<Instant>,
    is_raised: bool,
}

impl Alarm {
    pub(crate) fn raise(&mut self, now: Instant, error: impl fmt::Display) {
        if self.quiet_until.is_none_or(|until| now >= until) {
            self.quiet_until = Some(now + Duration::from_secs(5));
            self.is_raised = true;
            tracing::error!("{error}");
        }
    }

    /// Whether it has logged anything since this was last asked.
    pub(crate) fn take_raised(&mut self) -> bool {
        std::mem::take(&mut self.is_raised)
    }
}
