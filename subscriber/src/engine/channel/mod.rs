//! The channels that are followed, each a [`ChannelState`], and what is done to all of them at once.
//!
//! A channel is followed exactly while some pattern needs it.

mod gaps;
mod lines;
mod reorder;
mod rollback;
mod sequencer;
mod start;
mod state;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub(crate) use lines::STALE_AFTER_NS;
use rollback::RollbackDetector;
use sequencer::Sequencer;
use start::History;
pub(crate) use start::{Decision, Phase, Query};
pub(crate) use state::ChannelState;
pub use state::ChannelSummary;
use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::{Channel, Feed, Notice, Pattern, Seq, Session};

use super::context::Context;
use super::delivery::Delivery;
use super::sets::ChannelSet;
use super::settings::check_pattern_count;
use super::share::Share;
use super::signal::Change;
use super::time::EngineTime;
use crate::{Error, Start, Transport};

pub(crate) struct Channels {
    /// By channel; `None` for one that is not followed.
    states: Vec<Option<ChannelState>>,
    /// By channel, how far it had got when it was last followed.
    reached: Vec<Seq>,
    /// By channel, where it was last known to be while it was not followed.
    unfollowed_ends: Vec<Option<Seq>>,
    /// Where the channels were in each session that was left, and what they knew of its publishers.
    bookmarks: HashMap<Session, HashMap<Channel, (Phase, RollbackDetector)>>,
}

fn channels_for(pattern: &Pattern, feed: &Feed) -> Result<ChannelSet, Error> {
    let channels: ChannelSet = feed.channels_for(pattern).collect();
    let problem = || format!("no channel of the feed carries {pattern}; check it against the feed file");
    if channels.is_empty() { Err(Error::Options(problem())) } else { Ok(channels) }
}

impl Channels {
    pub(crate) fn new(cx: &mut Context) -> Result<Self, Error> {
        let count = cx.settings.feed.channels.len();
        let states = (0..count).map(|_| None).collect();
        let mut channels = Self {
            states,
            reached: vec![Seq::FIRST; count],
            unfollowed_ends: vec![None; count],
            bookmarks: HashMap::new(),
        };
        let mut needed = ChannelSet::EMPTY;
        for pattern in cx.delivery.filter().patterns() {
            needed = needed.union(channels_for(pattern, &cx.settings.feed)?);
        }
        channels.follow(needed, &cx.settings.start, cx);
        Ok(channels)
    }

    fn follow(&mut self, channels: ChannelSet, start: &Start, cx: &Context) {
        for channel in channels.iter() {
            let phase = Phase::Undecided { start: start.clone(), since: cx.clock.monotonic };
            self.states[channel.index()] = Some(ChannelState::new(channel, phase, cx));
        }
    }

    /// Returns whether the pattern is new.
    pub(crate) fn add_pattern(&mut self, pattern: Pattern, cx: &mut Context) -> Result<bool, Error> {
        check_pattern_count(cx.delivery.filter().patterns().len() + 1)?;
        let needed = channels_for(&pattern, &cx.settings.feed)?;
        if !cx.delivery.filter().add(pattern.clone()) {
            return Ok(false);
        }
        cx.change_scope(needed, || Change::Added(pattern.clone()));
        if cx.servers.revision().is_some() {
            cx.servers.change_pattern(&pattern, true);
            needed.iter().for_each(|channel| self.fetch_skipped(channel, cx));
        }
        let new = needed - self.followed();
        if !new.is_empty() {
            // With no server, the past could not be fetched. Nor is it needed, while the feed itself is heard.
            if cx.servers.with_feed().is_empty()
                && cx.settings.transport != Transport::Tcp
                && !self.any_is_quiet(cx.clock.now)
            {
                new.iter().for_each(|channel| self.unfollowed_ends[channel.index()] = None);
            }
            self.follow(new, &Start::Live, cx);
            // A new channel starts where the feed is now, not where a server last said that it was.
            cx.servers.forget_statuses();
        }
        Ok(true)
    }

    /// Asks again for what servers have left out of a channel, as far back as the application has yet to pass.
    fn fetch_skipped(&mut self, channel: Channel, cx: &mut Context) {
        let Some(state) = self.get_mut(channel) else { return };
        state.sequencer.fetch_skipped(cx);
        // A snapshot's frames name no revision, and its stream might start after a value that it left out.
        if let Phase::Asking(Query { time: None, request: Some((connection, _)), .. }) = state.phase {
            self.close_connection(connection, cx);
            cx.servers.hurry();
        }
    }

    /// Returns whether the pattern was there.
    pub(crate) fn remove_pattern(&mut self, pattern: &Pattern, cx: &mut Context) -> bool {
        if !cx.delivery.filter().remove(pattern) {
            return false;
        }
        cx.change_scope(ChannelSet::EMPTY, || Change::Removed(pattern.clone()));
        cx.servers.change_pattern(pattern, false);
        let feed = &cx.settings.feed;
        for channel in feed.channels_for(pattern) {
            if !cx.delivery.filter().patterns().any(|kept| feed.channels_for(kept).any(|of| of == channel)) {
                if let Some(state) = self.states[channel.index()].take().filter(|state| state.sequencer.is_running()) {
                    self.reached[channel.index()] = state.sequencer.undelivered_from().max(Seq::FIRST);
                    self.unfollowed_ends[channel.index()] = Some(state.sequencer.pending().end);
                }
                cx.delivery.discard(channel);
                cx.delivery.stop_awaiting_time(channel);
            }
        }
        true
    }

    pub(crate) fn followed(&self) -> ChannelSet {
        self.iter().map(ChannelState::channel).collect()
    }

    pub(crate) fn get(&self, channel: Channel) -> Option<&ChannelState> {
        self.states.get(channel.index())?.as_ref()
    }

    pub(crate) fn get_mut(&mut self, channel: Channel) -> Option<&mut ChannelState> {
        self.states.get_mut(channel.index())?.as_mut()
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &ChannelState> {
        self.states.iter().flatten()
    }

    #[inline]
    fn sequencers(&self) -> impl Iterator<Item = &Sequencer> {
        self.iter().map(|state| &state.sequencer)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut ChannelState> {
        self.states.iter_mut().flatten()
    }

    #[inline]
    pub(crate) fn next_deadline(&self, delivery: &Delivery) -> EngineTime {
        self.sequencers().fold(EngineTime::NEVER, |deadline, sequencer| deadline.min(sequencer.next_deadline(delivery)))
    }

    pub(crate) fn run_timers(&mut self, cx: &mut Context) {
        self.iter_mut().for_each(|state| state.sequencer.run_timers(cx));
    }

    /// Returns what [`ChannelState::start`] does, if the channel starts now.
    pub(crate) fn try_to_start(&mut self, channel: Channel, cx: &mut Context) -> Option<Seq> {
        if cx.sessions.current().is_none() || self.get(channel)?.sequencer.is_running() {
            return None;
        }
        let is_from_first = |state: &ChannelState| {
            state.sequencer.pending().start == Seq::FIRST || *state.phase() == Phase::Running { first: Seq::FIRST }
        };
        let (not_before, is_feed_new) = (self.reached[channel.index()], self.iter().any(is_from_first));
        let history = History { not_before, before_joining: self.unfollowed_ends[channel.index()], is_feed_new };
        let state = self.get_mut(channel)?;
        let decision = state.phase.advance(&state.sequencer, history, cx)?;
        state.start(decision, cx)
    }

    pub(crate) fn report_stale(&mut self, cx: &mut Context) {
        for state in self.iter_mut().filter(|state| state.sequencer.is_running()) {
            let (sequencer, now) = (&mut state.sequencer, cx.clock.now);
            let waiting_since = sequencer.gaps.opened_at(&sequencer.pending());
            sequencer.lines.is_held_up = waiting_since.is_some_and(|since| now - since >= STALE_AFTER_NS)
                && cx.servers.are_behind(sequencer.channel);
            if !sequencer.has_ended() && sequencer.lines.goes_stale(now) {
                cx.delivery.push_notice(Notice::Stale { channel: state.channel() });
            }
        }
    }

    /// Whether an end mark is the last thing on every channel, and the application has taken everything.
    #[inline]
    pub(crate) fn are_at_end(&self, delivery: &Delivery) -> bool {
        delivery.is_empty() && self.sequencers().next().is_some() && self.sequencers().all(Sequencer::is_at_end)
    }

    pub(crate) fn have_ended(&self) -> bool {
        self.sequencers().all(Sequencer::has_ended)
    }

    pub(crate) fn any_is_heard(&self) -> bool {
        self.sequencers().any(|sequencer| sequencer.lines.has_heard())
    }

    /// Whether a channel that has not ended has missed a heartbeat.
    pub(crate) fn any_is_quiet(&self, now: EngineTime) -> bool {
        self.sequencers().any(|sequencer| !sequencer.has_ended() && sequencer.lines.is_quiet(now))
    }

    /// How long ago a channel that has not ended was last heard live.
    pub(crate) fn open_silence_ns(&self, now: EngineTime) -> Option<u64> {
        let heard = self.sequencers().filter(|sequencer| !sequencer.has_ended() && sequencer.lines.has_heard());
        heard.map(|sequencer| now - sequencer.lines.silent_since).min()
    }

    /// Since when every channel has been silent.
    pub(crate) fn silent_since(&self) -> EngineTime {
        self.sequencers().map(|sequencer| sequencer.lines.silent_since).max().unwrap_or_default()
    }

    /// Leaves this much time out of each channel's silence, since the live feed was not listened to. The count starts
    /// no later than `now`.
    pub(crate) fn excuse_silence(&mut self, span_ns: u64, now: EngineTime) {
        for lines in self.iter_mut().map(|state| &mut state.sequencer.lines) {
            lines.silent_since = now.min(lines.silent_since + span_ns);
        }
    }

    /// How many messages are in gaps.
    pub(crate) fn missing(&self) -> u64 {
        self.sequencers().map(|sequencer| sequencer.gaps.missing()).fold(0, u64::saturating_add)
    }

    /// Learns from the status that has just come on a connection, which `is_new` if it had none before.
    pub(crate) fn handle_status(&mut self, connection: usize, is_new: bool, cx: &mut Context) {
        let served = cx.servers[connection].status().into_iter().flat_map(|status| &status.channels);
        for ((served, end), _) in served.zip(&mut self.unfollowed_ends).zip(&self.states).filter(|(_, it)| it.is_none())
        {
            *end = (*end).max(Some(served.available.end));
        }
        for state in self.iter_mut() {
            let Some(status) = cx.servers[connection].status() else { return };
            let served = &status.channels[state.channel().index()];
            if is_new {
                state.sequencer.gaps.recheck();
            }
            state.sequencer.note_server_end(served.available.end, served.ended, status.origin, cx);
        }
    }

    /// A server has refused a request for a repair or for a start. Unless it is only busy, a start then fails.
    pub(crate) fn handle_refusal(&mut self, connection: usize, id: u64, is_busy: bool, why: String, cx: &mut Context) {
        let query = self.iter_mut().find_map(|state| state.query(connection, Some(id)));
        match query {
            Some(query) if is_busy => query.request = None,
            Some(_) => cx.fail(Error::Refused { what: "the start".into(), why }),
            None => self.iter_mut().for_each(|state| state.sequencer.repair_done(connection, id, None, cx)),
        }
    }

    /// Closes a connection. Whatever was asked on it is asked again.
    pub(crate) fn close_connection(&mut self, connection: usize, cx: &mut Context) {
        let had_feed = cx.servers[connection].status().is_some();
        cx.servers.close(connection, cx.clock.now);
        for state in self.iter_mut() {
            if had_feed {
                state.note_disconnection(cx.clock.monotonic);
            }
            state.sequencer.gaps.forget_requests_on(connection);
            state.query(connection, None).into_iter().for_each(|query| query.request = None);
        }
    }

    /// Reports a break, and follows the channel afresh from `next`.
    pub(crate) fn roll_back(&mut self, channel: Channel, next: Seq, cx: &mut Context) {
        self.reached[channel.index()] = next;
        self.unfollowed_ends.fill(None);
        let Some(state) = self.get_mut(channel) else { return };
        let pending = state.sequencer.pending();
        let position = if let Phase::From(first) = state.phase { first } else { pending.start };
        let superseded = Some((pending.end.max(position), state.sequencer.lines.newest_send_time));
        cx.delivery.push_notice(Notice::Break { channel, after: position.previous(), next });
        *state = ChannelState { superseded, ..ChannelState::new(channel, Phase::From(next), cx) };
    }

    /// Delivers what is buffered, and reports every gap.
    pub(crate) fn abandon_gaps(&mut self, delivery: &mut Delivery) {
        self.iter_mut().for_each(|state| state.sequencer.abandon_gaps(delivery));
    }

    /// Abandons the gaps. Nobody knows what followed on a channel that had not ended, so that gets a break, unless the
    /// whole session is to be set aside.
    pub(crate) fn abandon_feed(&mut self, share: Option<&Share>, cx: &mut Context) {
        for sequencer in self.iter_mut().map(|state| &mut state.sequencer) {
            sequencer.abandon_gaps(&mut cx.delivery);
            let channel = sequencer.channel;
            let reached = if sequencer.is_running() { sequencer.pending().start } else { Seq::FIRST };
            let next = share.and_then(|share| share.owed_from(channel)).map_or(reached, |owed| owed.min(reached));
            let is_whole = sequencer.is_at_end() && next == reached && share.is_none_or(|share| share.is_complete);
            if !is_whole && !cx.settings.policy.sets_sessions_aside {
                cx.delivery.push_notice(Notice::Break { channel, after: next.previous(), next });
            }
        }
    }

    /// Whether a status is of a session that was left, and the server has more of that than was taken.
    pub(crate) fn have_more_in(&self, status: &FeedStatus) -> bool {
        self.bookmarks.get(&status.session).into_iter().flatten().any(|(channel, (phase, _))| {
            let served = status.channels.get(channel.index());
            matches!(*phase, Phase::From(next) if served.is_some_and(|served| served.available.end > next))
        })
    }

    /// Starts each channel in the `current` session: where that was left, or else at its first message.
    pub(crate) fn change_session(&mut self, previous: Session, current: Session, cx: &mut Context) {
        cx.delivery.push_notice(Notice::Session { previous, current });
        self.reached.fill(Seq::FIRST);
        self.unfollowed_ends.fill(Some(Seq::FIRST).filter(|_| !self.bookmarks.contains_key(&current)));
        let mut resumed = self.bookmarks.remove(&current).filter(|_| !cx.settings.policy.sets_sessions_aside);
        self.bookmarks.retain(|&session, _| cx.sessions.left_at(session).is_some());
        let left = self.bookmarks.entry(previous).or_default();
        for state in self.states.iter_mut().flatten() {
            let (channel, since) = (state.channel(), cx.clock.monotonic);
            state.note_disconnection(since);
            match &mut state.phase {
                Phase::Running { .. } => state.phase = Phase::From(state.sequencer.pending().start),
                Phase::Asking(query) => query.request = None,
                Phase::Undecided { .. } | Phase::From(_) => {}
            }
            left.insert(channel, (state.phase.clone(), state.rollback.clone()));
            cx.delivery.stop_awaiting_time(channel);
            let (phase, rollback) = match resumed.as_mut().map(|bookmarks| bookmarks.remove(&channel)) {
                Some(Some(bookmark)) => bookmark,
                Some(None) => (Phase::Undecided { start: Start::Live, since }, RollbackDetector::default()),
                None => (Phase::From(Seq::FIRST), RollbackDetector::default()),
            };
            *state = ChannelState { rollback, ..ChannelState::new(channel, phase, cx) };
        }
    }
}
