//! Tells servers the patterns, so that with the TCP transport they send only what matches.
//!
//! A connection is told all the patterns before it is first asked for messages, and then each change. Every addition begins
//! a revision. What a server has left out under an earlier one may be wanted by now, so its word for that is not taken.

use tickcast_wire::Pattern;
use tickcast_wire::internal::Filter;
use tickcast_wire::internal::control::{MAX_PATTERNS, PATTERNS_ID, Request, encode_patterns, too_many_patterns};

use super::Servers;
use super::connection::Filtering;
use crate::Stats;
use crate::engine::time::EngineTime;

/// What holds for all connections.
#[derive(Default)]
pub(super) struct ServerFilter {
    /// `None` unless the transport is TCP. It is never 0.
    revision: Option<u32>,
    has_warned: bool,
}

impl ServerFilter {
    pub(super) fn new(is_used: bool) -> Self {
        Self { revision: is_used.then_some(1), has_warned: false }
    }
}

impl Servers {
    /// The revision of the patterns as they are now, if servers are told of them.
    #[inline]
    pub(crate) fn revision(&self) -> Option<u32> {
        self.filter.revision
    }

    /// Tells a connection the patterns, unless it knows them, all topics are wanted, or they are too many.
    pub(crate) fn tell_patterns(&mut self, connection: usize, filter: &Filter, stats: &mut Stats) {
        let Some(revision) = self.filter.revision else { return };
        if self[connection].filtering != Filtering::Untold || filter.has_everything() {
            return;
        }
        match filter.patterns().len() {
            0 => {}
            1..=MAX_PATTERNS => {
                self[connection].filtering = Filtering::Told;
                encode_patterns(filter.patterns(), revision, self[connection].outbox());
            }
            _ => self.note_unfiltered(connection, &too_many_patterns(), stats),
        }
    }

    /// Passes on a change to the connections that know the patterns.
    pub(crate) fn change_pattern(&mut self, pattern: &Pattern, wanted: bool) {
        let Some(revision) = &mut self.filter.revision else { return };
        *revision = revision.wrapping_add(wanted.into()).max(1);
        let change =
            Request::Patterns { id: PATTERNS_ID, revision: *revision, wanted, patterns: vec![pattern.to_string()] };
        for connection in self.connections.iter_mut().filter(|connection| connection.filtering == Filtering::Told) {
            change.encode(connection.outbox());
        }
        self.deadline = EngineTime::ZERO;
    }

    /// A server will send everything on this connection, for as long as that lasts.
    pub(crate) fn note_unfiltered(&mut self, connection: usize, why: &str, stats: &mut Stats) {
        if !std::mem::replace(&mut self.filter.has_warned, true) {
            tracing::warn!("gap-fill does not filter for this subscriber, and sends whole channels: {why}");
        }
        let before = std::mem::replace(&mut self[connection].filtering, Filtering::Refused);
        stats.unfiltered += u64::from(before != Filtering::Refused);
    }
}
