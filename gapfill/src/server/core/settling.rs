//! Who still needs the server, and how far each has got.

use std::time::Duration;

use tickcast_wire::internal::control::Reply;

use super::Core;
use crate::server::audience::TIME_TO_START;
use crate::server::client::{Client, Phase};
use crate::server::job::Job;
use crate::server::{Demand, Shelves};

/// A connection that does not report counts as busy for this long after its last request or data.
const ACTIVE_GRACE: Duration = Duration::from_secs(1);

impl Core {
    pub(crate) fn is_settled(&self, shelves: &mut Shelves<'_>) -> bool {
        !self.groups.is_committing()
            && self.clients.values().all(|client| self.is_served(client, shelves))
            && self.audience.needs(shelves, self.workshop.now).iter().all(|need| need.has_left)
    }

    fn is_served(&self, client: &Client, shelves: &mut Shelves<'_>) -> bool {
        let at_head = |job: &Job| job.following() >= Some(shelves.extent(job.channel).available.end);
        (client.subscriber.is_some() || self.workshop.now >= client.active_at + ACTIVE_GRACE)
            && client.outbox.is_empty()
            && client.jobs().all(at_head)
    }

    pub(crate) fn demand(&self, shelves: &mut Shelves<'_>) -> Demand {
        let (now, counters) = (self.workshop.now, &self.workshop.counters);
        let others = || self.clients.values().filter(|client| client.subscriber.is_none());
        Demand {
            needs: self.audience.needs(shelves, now),
            has_newcomer: others().any(|client| client.requests == 0 && now < client.opened_at + TIME_TO_START),
            is_busy: self.groups.is_committing() || !others().all(|client| self.is_served(client, shelves)),
            work_done: counters.ring_bytes + counters.archive_bytes + counters.commits,
        }
    }

    /// Asks these subscribers to report now, with a status that they did not ask for.
    pub(crate) fn prompt(&mut self, subscribers: &[u64], shelves: &mut Shelves<'_>) {
        for (&connection, client) in &mut self.clients {
            if let Some(subscriber) = client.subscriber.filter(|it| subscribers.binary_search(it).is_ok())
                && client.phase == Phase::Open
                && client.outbox.is_empty()
                && self.audience.take_prompt(subscriber, self.workshop.now)
            {
                client.outbox.reply(&Reply::Status { id: 0, feed: shelves.status() });
                self.woken.push(connection);
            }
        }
    }
}
