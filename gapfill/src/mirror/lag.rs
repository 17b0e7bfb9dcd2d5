//! Decides whether a mirror is behind on a channel. Its server then says so, and serves no live stream.
//!
//! It is behind while it has more to log, and a second has passed since the newest time of which it has everything. So a
//! mirror whose publisher has stopped is not behind, and one that was cut off is from the first old frame that it fetches.

#[cfg(test)]
mod tests;

use tickcast_wire::{Seq, Timestamp};

use super::freshness::Freshness;

/// The time after which a subscriber calls a channel stale.
const BEHIND_AFTER_NS: u64 = 1_000_000_000;
/// Less, so that a mirror near the limit does not keep turning its clients away and taking them back.
const CURRENT_WITHIN_NS: u64 = BEHIND_AFTER_NS / 2;

/// All its times are on the monotonic clock.
pub(super) struct Lag {
    freshness: Freshness,
    /// The log has all that had been published by then.
    complete_at: Option<u64>,
    /// When it last had something to log, and where the log then ended.
    busy: (u64, Seq),
    pub(super) is_behind: bool,
    /// It has had no news for so long that the next frame may be old. Call `note` before that is logged.
    pub(super) is_out_of_touch: bool,
}

impl Lag {
    /// A mirror that starts cannot know what it has missed, so it is behind until it learns, or finds nobody to ask.
    pub(super) fn new(now_ns: u64) -> Self {
        let freshness = Freshness::default();
        Self { freshness, complete_at: None, busy: (now_ns, Seq(0)), is_behind: true, is_out_of_touch: false }
    }

    /// The log ends before `next`, and the channel before `known_end`. `informed_ns` changes whenever it is told where
    /// the channel is now, and is 0 until then.
    pub(super) fn note(&mut self, next: Seq, known_end: Seq, informed_ns: u64, now_ns: u64) {
        let complete_at = self.freshness.note(next, known_end, informed_ns, Timestamp(now_ns));
        self.complete_at = complete_at.map(|time| time.0).or(self.complete_at);
        let is_busy = next < known_end || next != self.busy.1;
        if is_busy {
            self.busy = (now_ns, next);
        }
        let age_ns = self.complete_at.map_or(u64::MAX, |at_ns| now_ns - at_ns);
        self.is_behind = match self.is_behind {
            true => age_ns >= CURRENT_WITHIN_NS && now_ns - self.busy.0 < BEHIND_AFTER_NS,
            false => age_ns >= BEHIND_AFTER_NS && is_busy,
        };
        self.is_out_of_touch = !self.is_behind && age_ns >= CURRENT_WITHIN_NS;
    }
}
