//! Tells the user why gap-fill keeps refusing requests. A refusal that soon clears gets no warning.

use crate::engine::time::{EngineTime, SECOND};

const WARN_AFTER_NS: u64 = SECOND;
/// Refusals that are further apart than this have nothing to do with each other.
const FORGET_AFTER_NS: u64 = 5 * SECOND;

/// The latest run of refusals.
#[derive(Default)]
pub(super) struct Refusals {
    why: Option<String>,
    since: EngineTime,
    latest: EngineTime,
    has_warned: bool,
}

impl Refusals {
    pub(super) fn note(&mut self, why: &str, now: EngineTime) {
        if self.reason(now).is_none() {
            *self = Self { since: now, ..Self::default() };
        }
        self.why = Some(why.into());
        self.latest = now;
        if now - self.since >= WARN_AFTER_NS && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("gap-fill refuses this subscriber's requests, which it keeps making: {why}");
        }
    }

    /// The reason for the latest, if they are still coming.
    pub(super) fn reason(&self, now: EngineTime) -> Option<&str> {
        self.why.as_deref().filter(|_| now - self.latest < FORGET_AFTER_NS)
    }
}
