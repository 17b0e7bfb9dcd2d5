//! The channels that are followed, each a [`ChannelState`], and what is done to all of them at once.
//!
//! A channel is followed exactly while some pattern needs it.

mod gaps;
mod lines;
mod reorder;
mod repair;
mod rollback;
mod sequencer;
mod start;
mod state;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub(crate) use lines::STALE_AFTER_NS;
pub(crate) use sequencer::{LiveFrame, Sequencer};
pub(crate) use start::{Decision, Phase, Query};
use state::Bookmark;
pub(crate) use state::ChannelState;
pub use state::ChannelSummary;
use tickcast_wire::internal::control::{FeedStatus, Refusal};
use tickcast_wire::{Channel, Feed, Notice, Pattern, Seq, Session};

use super::context::Context;
use super::delivery::Delivery;
use super::sets::ChannelSet;
use super::settings::check_pattern_count;
use super::time::EngineTime;
use crate::{Error, Start};

pub(crate) struct Channels {
    /// By channel; `None` for one that is not followed.
    states: Vec<Option<ChannelState>>,
    /// By channel, how far it had got when it was last followed.
    reached: Vec<Seq>,
    /// Where the channels were in each session that was left.
    bookmarks: HashMap<Session, HashMap<Channel, Bookmark>>,
}

fn channels_for(pattern: &Pattern, feed: &Feed) -> Result<ChannelSet, Error> {
    let problem = || format!("no channel of the feed carries {pattern}; check it against the feed file");
    Some(ChannelSet::from_iter(feed.channels_for(pattern)))
        .filter(|it| !it.is_empty())
        .ok_or_else(|| Error::Options(problem()))
}

impl Channels {
    pub(crate) fn new(cx: &mut Context) -> Result<Self, Error> {
        let count = cx.settings.feed.channels.len();
        let states = (0..count).map(|_| None).collect();
        let mut channels = Self { states, reached: vec![Seq::FIRST; count], bookmarks: HashMap::new() };
        let mut needed = ChannelSet::EMPTY;
        for pattern in cx.delivery.filter().patterns() {
            needed = needed | channels_for(pattern, &cx.settings.feed)?;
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
        let new = channels_for(&pattern, &cx.settings.feed)? - self.followed();
        if !new.is_empty() {
            self.follow(new, &Start::Live, cx);
            // A new channel starts where the feed is now, not where a server last said that it was.
            cx.servers.forget_statuses();
        }
        Ok(cx.delivery.filter().add(pattern))
    }

    /// Returns whether the pattern was there.
    pub(crate) fn remove_pattern(&mut self, pattern: &Pattern, cx: &mut Context) -> bool {
        let (was_there, feed) = (cx.delivery.filter().remove(pattern), &cx.settings.feed);
        for channel in feed.channels_for(pattern) {
            if !cx.delivery.filter().patterns().any(|kept| feed.channels_for(kept).any(|of| of == channel)) {
                if let Some(state) = self.states[channel.index()].take().filter(|state| state.sequencer.is_running()) {
                    self.reached[channel.index()] = state.sequencer.undelivered_from().max(Seq::FIRST);
                }
                cx.delivery.discard(channel);
                cx.delivery.stop_awaiting_time(channel);
            }
        }
        was_there
    }

    pub(crate) fn followed(&self) -> ChannelSet {
        self.iter().map(ChannelState::channel).collect()
    }

    pub(crate) fn get(&self, channel: Channel) -> Option<&ChannelState> {
        self.states.get(channel.index())?.as_ref()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, channel: Channel) -> Option<&mut ChannelState> {
        self.states.get_mut(channel.index())?.as_mut()
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &ChannelState> {
        self.states.iter().flatten()
    }

    #[inline]
    pub(crate) fn sequencers(&self) -> impl Iterator<Item = &Sequencer> {
        self.iter().map(ChannelState::sequencer)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut ChannelState> {
        self.states.iter_mut().flatten()
    }

    #[inline]
    pub(crate) fn next_deadline(&self, delivery: &Delivery) -> EngineTime {
        self.sequencers().fold(EngineTime::NEVER, |deadline, sequencer| deadline.min(sequencer.next_deadline(delivery)))
    }

    pub(crate) fn tick(&mut self, cx: &mut Context) {
        self.iter_mut().for_each(|state| state.sequencer.tick(cx));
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
        self.get_mut(channel)?.try_to_start(not_before, is_feed_new, cx)
    }

    pub(crate) fn report_stale(&mut self, cx: &mut Context) {
        for state in self.iter_mut().filter(|state| state.sequencer.is_running() && !state.sequencer.has_ended()) {
            if state.sequencer.lines.goes_stale(cx.clock.now) {
                cx.delivery.push_notice(Notice::Stale { channel: state.channel() });
            }
        }
    }

    /// Whether an end mark is the last thing on every channel, and the application has taken everything.
    #[inline]
    pub(crate) fn are_at_end(&self, delivery: &Delivery) -> bool {
        delivery.is_empty() && self.sequencers().next().is_some() && self.sequencers().all(Sequencer::is_at_end)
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
        heard.map(|sequencer| now - sequencer.lines.silent_since()).min()
    }

    /// Since when every channel has been silent.
    pub(crate) fn silent_since(&self) -> EngineTime {
        self.sequencers().map(|sequencer| sequencer.lines.silent_since()).max().unwrap_or_default()
    }

    /// Leaves this much time out of each channel's silence, since the live feed was not listened to. The count starts
    /// no later than `now`.
    pub(crate) fn excuse_silence(&mut self, span_ns: u64, now: EngineTime) {
        for lines in self.iter_mut().map(|state| &mut state.sequencer.lines) {
            lines.count_silence_from(now.min(lines.silent_since() + span_ns));
        }
    }

    /// How many messages are in gaps.
    pub(crate) fn missing(&self) -> u64 {
        self.sequencers().map(|sequencer| sequencer.gaps.missing()).fold(0, u64::saturating_add)
    }

    /// Learns from the status that has just come on a connection, which `is_new` if it had none before.
    pub(crate) fn handle_status(&mut self, connection: usize, is_new: bool, cx: &mut Context) {
        for state in self.iter_mut() {
            let Some(status) = cx.servers[connection].status() else { return };
            let served = &status.channels[state.channel().index()];
            if is_new {
                state.sequencer.gaps.recheck();
            }
            state.sequencer.note_served(served.available.end, served.ended, status.origin, cx);
        }
    }

    /// A server has refused a request for a repair or for a start.
    pub(crate) fn handle_refusal(
        &mut self,
        connection: usize,
        id: u64,
        refusal: Refusal,
        why: String,
        cx: &mut Context,
    ) {
        let query = self.iter_mut().find_map(|state| state.query(connection, id));
        match query {
            Some(query) if refusal == Refusal::Busy => query.retry(),
            Some(_) => cx.fail(Error::Refused { what: "the start".into(), why }),
            None => self.iter_mut().for_each(|state| state.sequencer.repair_done(connection, id, None, cx)),
        }
    }

    /// Closes a connection. Whatever was asked on it is asked again.
    pub(crate) fn close_connection(&mut self, connection: usize, cx: &mut Context) {
        let had_feed = cx.servers[connection].status().is_some();
        cx.servers.close(connection, cx.clock.now);
        self.iter_mut().for_each(|state| state.handle_closed(connection, had_feed, cx.clock.monotonic));
    }

    pub(crate) fn roll_back(&mut self, channel: Channel, next: Seq, cx: &mut Context) {
        self.reached[channel.index()] = next;
        self.get_mut(channel).into_iter().for_each(|state| state.roll_back(next, cx));
    }

    /// Delivers what is buffered, and reports every gap. Then calls `after` for each channel.
    pub(crate) fn abandon_gaps(
        &mut self,
        delivery: &mut Delivery,
        mut after: impl FnMut(&ChannelState, &mut Delivery),
    ) {
        for state in self.iter_mut() {
            state.sequencer.abandon_gaps(delivery);
            after(state, delivery);
        }
    }

    /// Whether a status is of a session that was left, and the server has more of that than was taken.
    pub(crate) fn have_more_in(&self, status: &FeedStatus) -> bool {
        self.bookmarks.get(&status.session).into_iter().flatten().any(|(channel, bookmark)| {
            let served = status.channels.get(channel.index());
            matches!(bookmark.phase, Phase::From(next) if served.is_some_and(|served| served.available.end > next))
        })
    }

    /// Starts each channel in the `current` session: where that was left, or else at its first message.
    pub(crate) fn change_session(&mut self, previous: Session, current: Session, cx: &mut Context) {
        cx.delivery.push_notice(Notice::Session { previous, current });
        self.reached.fill(Seq::FIRST);
        let mut resumed = self.bookmarks.remove(&current).filter(|_| !cx.settings.policy.sets_sessions_aside);
        self.bookmarks.retain(|&session, _| cx.sessions.left_at(session).is_some());
        let left = self.bookmarks.entry(previous).or_default();
        for slot in &mut self.states {
            let Some(old) = slot.take() else { continue };
            let (channel, since) = (old.channel(), cx.clock.monotonic);
            left.insert(channel, old.into_bookmark(since));
            cx.delivery.stop_awaiting_time(channel);
            *slot = Some(match resumed.as_mut().map(|bookmarks| bookmarks.remove(&channel)) {
                Some(Some(bookmark)) => ChannelState::resume(channel, bookmark, cx),
                Some(None) => ChannelState::new(channel, Phase::Undecided { start: Start::Live, since }, cx),
                None => ChannelState::new(channel, Phase::From(Seq::FIRST), cx),
            });
        }
    }
}
