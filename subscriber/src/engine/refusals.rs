//! Tells the user why gap-fill refuses what is asked again and again. A refusal that soon clears is not worth a word.

use super::SECOND;

const WARN_AFTER_NS: u64 = SECOND;
/// Refusals that are further apart than this have nothing to do with each other.
const FORGET_AFTER_NS: u64 = 5 * SECOND;

/// The latest run of refusals.
#[derive(Default)]
pub(super) struct Refusals {
    why: Option<String>,
    since_ns: u64,
    latest_ns: u64,
    has_warned: bool,
}

impl Refusals {
    pub(super) fn note(&mut self, why: &str, now_ns: u64) {
        if self.why.is_none() || now_ns - self.latest_ns >= FORGET_AFTER_NS {
            *self = Self { since_ns: now_ns, ..Self::default() };
        }
        self.why = Some(why.into());
        self.latest_ns = now_ns;
        if now_ns - self.since_ns >= WARN_AFTER_NS && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("gap-fill refuses this subscriber's requests, which it keeps making: {why}");
        }
    }

    /// The reason for the latest, if they are still coming.
    pub(super) fn latest(&self, now_ns: u64) -> Option<String> {
        self.why.clone().filter(|_| now_ns - self.latest_ns < FORGET_AFTER_NS)
    }
}
