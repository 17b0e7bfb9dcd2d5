//! Finds how recently a mirror had logged all that it had heard of a channel. Readers of its ring go by that.
//!
//! Under steady loss a mirror always has some gap open, so being behind says little. What counts is how long it takes to
//! log up to a place that it knew of.

#[cfg(test)]
mod tests;

use tickcast_wire::{Seq, Timestamp};

#[derive(Default)]
pub(super) struct Freshness {
    /// As in the last summary.
    heard_ns: u64,
    /// How far the channel was known to go, at a time when the publisher had just been heard.
    awaited: Option<(Seq, Timestamp)>,
}

impl Freshness {
    /// The log ends before `next`, and the channel before `known_end`. `heard_ns` changes whenever the publisher is heard,
    /// and is 0 until then. Returns a newer time, if there is one, up to which all that was heard has been logged.
    pub(super) fn note(&mut self, next: Seq, known_end: Seq, heard_ns: u64, now: Timestamp) -> Option<Timestamp> {
        // The known end goes back if only a stray frame had claimed it.
        let is_logged = |(end, _): &mut (Seq, Timestamp)| next >= known_end.min(*end);
        let earlier = self.awaited.take_if(is_logged);
        if self.awaited.is_none() && std::mem::replace(&mut self.heard_ns, heard_ns) != heard_ns && heard_ns != 0 {
            self.awaited = Some((known_end, now));
        }
        self.awaited.take_if(is_logged).or(earlier).map(|(_, heard_at)| heard_at)
    }
}
