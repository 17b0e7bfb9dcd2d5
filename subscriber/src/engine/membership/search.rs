//! The search for a server that will take the member. Its connection goes from server to server until one does.

use tickcast_wire::GroupName;
use tickcast_wire::internal::control::Refusal;

use crate::engine::context::Context;
use crate::engine::servers::ServerConnection;
use crate::engine::sets::{ServerId, ServerSet};
use crate::engine::time::{EngineTime, SECOND};

/// How long a server may take to show that it has the feed, while there are others to try.
const STATUS_TIMEOUT_NS: u64 = SECOND;
/// Being redirected is usual, and is worth a warning only once it has lasted this long.
const WARN_AFTER_NS: u64 = SECOND;

#[derive(Default)]
pub(super) struct Search {
    /// When it was first redirected, and the most useful reason since.
    redirected: Option<(EngineTime, String)>,
    has_warned: bool,
    without_groups: ServerSet,
    /// Since when its connection has been open with no status of the feed.
    without_status_since: Option<EngineTime>,
}

impl Search {
    /// The servers that have said that they keep no groups.
    pub(super) fn without_groups(&self) -> ServerSet {
        self.without_groups
    }

    /// Whether the server of this connection has had long enough to show that it has the feed.
    pub(super) fn check_timeout(&mut self, connection: &ServerConnection, now: EngineTime) -> bool {
        let is_waiting = connection.is_up() && connection.status().is_none();
        self.without_status_since = is_waiting.then(|| self.without_status_since.unwrap_or(now));
        self.without_status_since.is_some_and(|since| now - since >= STATUS_TIMEOUT_NS)
    }

    /// Notes a server that will not take the member now. Returns why, if there is no use in going on.
    pub(super) fn note_redirection(
        &mut self,
        server: ServerId,
        refusal: Refusal,
        why: String,
        cx: &Context,
    ) -> Option<&str> {
        let (since, reason) = self.redirected.get_or_insert_with(|| (cx.clock.now, why.clone()));
        match refusal {
            Refusal::Unsupported => self.without_groups.insert(server),
            _ => *reason = why,
        }
        (self.without_groups == cx.servers.all() || cx.clock.now - *since >= cx.settings.give_up_ns).then_some(reason)
    }

    pub(super) fn warn_if_long(&mut self, group: &GroupName, now: EngineTime) {
        if let Some((_, reason)) = self.redirected.as_ref().filter(|(since, _)| now - *since >= WARN_AFTER_NS)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!("waiting for a server to take the group {group}: {reason}");
        }
    }
}
