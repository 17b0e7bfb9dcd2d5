//! What the engine says about itself: to the servers, and to a driver, a monitor or a mirror. Nothing here changes a
//! channel.

use std::net::SocketAddr;
use std::time::Duration;

use tickcast_wire::Channel;
use tickcast_wire::internal::control::{FeedStatus, Losses, Report};

use super::channel::{ChannelState, ChannelSummary, Channels, Phase, Sequencer};
use super::context::Context;
use super::membership::Membership;
use super::servers::Role;
use crate::{Health, Stats};

/// Asks each server for its status when that is due, and tells it how this subscriber is doing.
pub(super) fn ask_statuses(is_finished: bool, channels: &Channels, membership: Option<&Membership>, cx: &mut Context) {
    // While the live feed is silent or in doubt, gap-fill is the only source of news. And a large snapshot takes the
    // server a while, during which only its status shows that it is alive.
    let is_asking = channels.iter().any(|state| matches!(state.phase(), Phase::Asking(_)));
    let is_urgent = is_asking || cx.sessions.has_candidate() || channels.any_is_quiet(cx.clock.now);
    // The first message that the application has yet to take or, in a member's slots, to commit.
    let needed_from = |state: &ChannelState| {
        let (channel, sequencer) = (state.channel(), state.sequencer());
        if !sequencer.is_running() {
            return sequencer.has_ended().then_some((channel, sequencer.pending().end));
        }
        let own = cx.delivery.first_queued(channel).unwrap_or(sequencer.pending().start);
        Some((channel, membership.and_then(|it| it.lowest_held_offset(channel)).map_or(own, |offset| offset.min(own))))
    };
    let Stats { gaps, echoed, repaired, lost, .. } = cx.stats;
    cx.servers.ask_statuses(is_urgent, is_finished, cx.clock, || Report {
        client: cx.settings.client,
        satisfied: is_finished,
        positions: channels.iter().filter_map(needed_from).collect(),
        name: cx.settings.name.clone(),
        losses: Losses { gaps, echoed, repaired, lost },
    });
}

/// What can be asked about an engine, beside its events.
#[derive(Clone, Copy)]
pub struct EngineView<'a> {
    channels: &'a Channels,
    cx: &'a Context,
}

/// What is needed, beside the counters, to say why nothing arrives.
pub(crate) struct Symptoms<'a> {
    pub(crate) server_answered: bool,
    pub(crate) heard_live: bool,
    pub(crate) has_ended: bool,
    /// The multicast group of the feed that gap-fill serves, if no server has this one.
    pub(crate) other_feed: Option<SocketAddr>,
    pub(crate) unwanted_topic: Option<&'a str>,
}

impl<'a> EngineView<'a> {
    pub(super) fn new(channels: &'a Channels, cx: &'a Context) -> Self {
        Self { channels, cx }
    }

    /// How many messages are known to exist and are not yet in order, on all channels.
    pub(crate) fn lag(self) -> u64 {
        self.channels.iter().map(ChannelState::lag).sum()
    }

    /// Allocates only when there are more channels than `health` has had.
    pub(crate) fn describe(self, health: &mut Health) {
        health.session = self.cx.sessions.current();
        health.servers = self.cx.servers.iter().filter(|it| it.role() == Role::Primary && it.is_up()).count();
        health.channels.clear();
        health.channels.extend(self.channels.iter().map(|state| state.health(self.cx)));
    }

    pub(crate) fn symptoms(self) -> Symptoms<'a> {
        let servers = &self.cx.servers;
        Symptoms {
            server_answered: servers.any_has_answered(),
            heard_live: self.channels.any_is_heard(),
            has_ended: self.channels.sequencers().all(Sequencer::has_ended),
            other_feed: servers.other_feed().filter(|_| servers.with_feed().is_empty()),
            unwanted_topic: self.cx.delivery.unwanted_topic(),
        }
    }

    /// `None` until the channel has started. A mirror's channels all start together.
    pub fn summary(self, channel: Channel) -> Option<ChannelSummary> {
        self.channels.get(channel)?.summary(self.cx)
    }

    /// What the servers that have the feed last said, each with its place among the feed's.
    pub fn statuses(self) -> impl Iterator<Item = (usize, &'a FeedStatus)> {
        self.cx.servers.iter().filter_map(|connection| Some((connection.server().0, connection.status()?)))
    }

    /// Whether every server has given its status, or is out of reach.
    pub fn all_have_answered(self) -> bool {
        self.cx.servers.all_have_answered()
    }

    /// How many messages are missing, if no origin answers and the publisher has been silent for this long.
    pub fn missing_without_origin(self, silence: Duration) -> Option<u64> {
        let is_silent = Duration::from_nanos(self.cx.clock.now - self.channels.silent_since()) >= silence;
        (is_silent && self.cx.servers.origins().is_empty()).then(|| self.channels.missing())
    }
}
