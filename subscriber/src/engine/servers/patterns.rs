//! Tells servers the patterns, so that with the TCP transport they send only what matches.
//!
//! A connection is told all the patterns before it is first asked for messages, and then each change. Every addition begins
//! a revision. What a server has left out under an earlier one may be wanted by now, so its word for that is not taken.

use tickcast_wire::Pattern;
use tickcast_wire::internal::Filter;
use tickcast_wire::internal::control::{MAX_PATTERNS, PATTERNS_ID, Request, encode_patterns, too_many_patterns};

use super::connection::{Filtering, ServerConnection};
use crate::Stats;

#[derive(Default)]
pub(super) struct ServerFilter {
    /// Of the patterns as they are now; `None` unless the transport is TCP. It is never 0.
    revision: Option<u32>,
    has_warned: bool,
}

impl ServerFilter {
    pub(super) fn new(is_used: bool) -> Self {
        Self { revision: is_used.then_some(1), has_warned: false }
    }

    #[inline]
    pub(super) fn revision(&self) -> Option<u32> {
        self.revision
    }

    /// Tells a connection the patterns, unless it knows them, all topics are wanted, or they are too many.
    pub(super) fn tell(&mut self, connection: &mut ServerConnection, filter: &Filter, stats: &mut Stats) {
        let Some(revision) = self.revision else { return };
        if connection.filtering != Filtering::Untold || filter.has_everything() {
            return;
        }
        match filter.patterns().len() {
            0 => {}
            1..=MAX_PATTERNS => {
                connection.filtering = Filtering::Told;
                encode_patterns(filter.patterns(), revision, connection.outbox());
            }
            _ => self.note_unfiltered(connection, &too_many_patterns(), stats),
        }
    }

    /// Passes on a change to the connections that know the patterns.
    pub(super) fn change(&mut self, connections: &mut [ServerConnection], pattern: &Pattern, wanted: bool) {
        let Some(revision) = &mut self.revision else { return };
        *revision = revision.wrapping_add(wanted.into()).max(1);
        let change =
            Request::Patterns { id: PATTERNS_ID, revision: *revision, wanted, patterns: vec![pattern.to_string()] };
        for connection in connections.iter_mut().filter(|connection| connection.filtering == Filtering::Told) {
            change.encode(connection.outbox());
        }
    }

    /// A server will send everything on this connection, for as long as that lasts.
    pub(super) fn note_unfiltered(&mut self, connection: &mut ServerConnection, why: &str, stats: &mut Stats) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("gap-fill does not filter for this subscriber, and sends whole channels: {why}");
        }
        let before = std::mem::replace(&mut connection.filtering, Filtering::Refused);
        stats.unfiltered += u64::from(before != Filtering::Refused);
    }
}
