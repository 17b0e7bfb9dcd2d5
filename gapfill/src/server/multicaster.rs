//! Sends the repairs that [`SharedLoss`] queues, on the lines of whichever publisher writes the rings.
//!
//! The core is given a route only while there are open lines that send as that publisher does.

use std::net::SocketAddr;
use std::time::Duration;

use tickcast_publisher::internal::RepairLines;
use tickcast_ring::RepairRoute;
use tickcast_trust::Keys;
use tickcast_wire::Channel;

use super::job::JobContext;
use crate::Store;

const MAINTAIN_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Multicaster {
    keys: Keys,
    /// The route and groups that were last tried, whether or not they opened.
    tried: Option<(RepairRoute, Vec<Vec<SocketAddr>>)>,
    lines: Option<RepairLines>,
    due: Duration,
}

impl Multicaster {
    pub(super) fn new(keys: Keys) -> Self {
        Self { keys, ..Self::default() }
    }

    /// Follows a change of publisher, and recovers a line that has failed, when it is time to.
    pub(super) fn maintain(&mut self, store: &Store, context: &mut JobContext, now: Duration) {
        if now < self.due {
            return;
        }
        self.due = now + MAINTAIN_EVERY;
        self.lines.iter_mut().for_each(|lines| lines.maintain(now.as_nanos() as u64));
        let Some(view) = store.view() else { return };
        let Some((ring, route)) = view.ring(Channel(0)).and_then(|ring| Some((ring, ring.repair_route()?))) else {
            return;
        };
        let groups = &view.info().multicast;
        if self.tried.as_ref().is_some_and(|tried| (tried.0, &tried.1) == (route, groups)) {
            return;
        }
        let Some(sender) = ring.sender() else { return };
        self.tried = Some((route, groups.clone()));
        self.lines = RepairLines::open(groups, &sender, route, &self.keys)
            .inspect_err(|why| tracing::warn!("gap-fill will repair by TCP alone, and not by multicast: {why}"))
            .ok();
        context.shared_loss.set_route(self.lines.as_ref().map(|lines| (route, lines.datagram_bytes())));
    }

    /// Call it before writing any reply, so that a repair leaves ahead of the answer that tells of it.
    pub(super) fn send(&mut self, JobContext { shared_loss, counters, .. }: &mut JobContext) {
        let Some(lines) = &mut self.lines else { return };
        shared_loss.drain(|channel, datagrams| {
            let stats = lines.send(channel, datagrams);
            counters.multicast_bytes += stats.sent_bytes;
            counters.multicast_errors += stats.send_errors;
        });
    }
}
