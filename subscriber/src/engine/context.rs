//! The parts of the engine that every channel, and a group's membership, work with.

use tickcast_wire::Channel;
use tickcast_wire::internal::Filter;

use super::delivery::Delivery;
use super::servers::Servers;
use super::session::SessionTracker;
use super::settings::Settings;
use super::time::{Clock, EngineTime, MonotonicTime, SECOND};
use crate::{Error, Stats};

pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    pub(crate) servers: Servers,
    pub(crate) sessions: SessionTracker,
    pub(crate) delivery: Delivery,
    pub(crate) stats: Stats,
    error: Option<Box<Error>>,
}

impl Context {
    pub(crate) fn new(mut settings: Settings, monotonic: MonotonicTime) -> Self {
        let filter = Filter::or_everything(&std::mem::take(&mut settings.patterns));
        Self {
            clock: Clock { now: EngineTime::ZERO, monotonic },
            servers: Servers::new(&settings),
            sessions: SessionTracker::new(&settings),
            delivery: Delivery::new(filter, settings.policy),
            stats: Stats::default(),
            error: None,
            settings,
        }
    }

    /// Stops the subscriber. Only the first error is kept.
    pub(crate) fn fail(&mut self, error: Error) {
        self.error.get_or_insert_with(|| error.into());
    }

    #[inline]
    pub(crate) fn take_error(&mut self) -> Option<Error> {
        self.error.take().map(|error| *error)
    }

    /// How long it has been on the current session.
    pub(crate) fn session_age_ns(&self) -> u64 {
        self.clock.now - self.sessions.since()
    }

    /// Whether every server has answered, or has had long enough. One may have what another lacks.
    pub(crate) fn has_heard_the_servers(&self) -> bool {
        self.servers.all_have_answered() || self.session_age_ns() >= (2 * SECOND).min(self.settings.give_up_ns / 2)
    }

    /// Whether the servers agree that a channel has ended. A mirror alone may not have heard of the next publisher.
    pub(crate) fn is_served_to_its_end(&self, channel: Channel) -> bool {
        self.servers.served(channel).is_some_and(|served| served.ended)
            && (!self.servers.origins().is_empty() || self.has_heard_the_servers())
    }
}
