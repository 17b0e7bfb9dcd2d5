//! The subscriber's pure core: bytes and the time in; events, and bytes for gap-fill, out. No socket, clock or thread.
//!
//! A live datagram goes through `live.rs` to its channel's `stream.rs`, and from there to `ready.rs`, where the
//! application takes it. The other files are for when something is missing, in doubt, or shared with a group.

mod admission;
mod commits;
mod gaps;
mod health;
mod held;
mod links;
mod listener;
mod live;
mod member;
mod ready;
mod refusals;
mod relay;
mod repair;
mod replies;
mod restarts;
mod rewind;
mod share;
mod start;
mod state;
mod stream;

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

pub use commits::CommitState;
pub use links::LinkCommand;
pub use relay::Standing;
pub(crate) use share::Progress;
use state::Core;
pub use state::Settings;
pub(crate) use state::Symptoms;
use tickcast_wire::internal::Frame;
use tickcast_wire::{Channel, Event, Pattern, Session};

use crate::{Error, Stats};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;

/// The core. Live frames stay in the buffer that the transport has lent, which is passed to each call that needs it.
///
/// A driver's turn: [`set_time`](Self::set_time); pass on what the connections brought; [`tick`](Self::tick); carry out
/// each link's command and write its outbox; receive; then [`advance`](Self::advance) until it returns `false`.
pub struct Engine {
    core: Core,
}

impl Engine {
    /// A core that starts listening at `now_ns`, on any monotonic clock.
    pub fn new(settings: Settings, now_ns: u64) -> Result<Self, Error> {
        Ok(Self { core: Core::new(settings, now_ns)? })
    }

    /// Moves the clock.
    #[inline]
    pub fn set_time(&mut self, now_ns: u64) {
        self.core.set_time(now_ns);
    }

    /// Moves the clock over time that the application took, while live frames were not received.
    pub fn skip_to(&mut self, now_ns: u64) {
        self.core.skip_to(now_ns);
    }

    /// The time that was last set.
    #[inline]
    pub fn time_ns(&self) -> u64 {
        self.core.real_ns
    }

    /// Whether nothing waits to be taken from the receive buffer, so that it may be given back to the transport.
    #[inline]
    pub fn can_receive(&self) -> bool {
        !self.core.ready.lends_from_receive_buffer
    }

    /// Whether everything has been taken.
    #[inline]
    pub fn is_drained(&self) -> bool {
        self.core.ready.is_empty()
    }

    /// Takes the datagram at `place` in the receive buffer, from line 0 or 1 of a channel.
    #[inline]
    pub fn datagram(&mut self, channel: Channel, line: usize, buffer: &[u8], place: Range<usize>) {
        self.core.stats.datagrams += 1;
        self.core.frames(channel, line, &buffer[place.clone()], place.start, true);
    }

    /// Takes frames that were copied from a channel's ring to the start of the receive buffer.
    #[inline]
    pub(crate) fn ring_frames(&mut self, channel: Channel, frames: &[u8]) {
        self.core.frames(channel, 0, frames, 0, false);
    }

    /// How many connections it uses.
    pub fn link_count(&self) -> usize {
        self.core.links.all.len()
    }

    /// What to do with a connection, if anything.
    #[inline]
    pub fn link_command(&mut self, link: usize) -> Option<LinkCommand> {
        self.core.links.all[link].command.take()
    }

    /// The bytes to write to a connection. The driver removes what it has written.
    #[inline]
    pub fn link_outbox(&mut self, link: usize) -> &mut Vec<u8> {
        &mut self.core.links.all[link].outbox
    }

    /// A connection has been made.
    pub fn link_connected(&mut self, link: usize) {
        self.core.links.connected(link, self.core.now_ns);
        self.core.chores_due_ns = 0;
    }

    /// A connection has failed or closed.
    pub fn link_closed(&mut self, link: usize) {
        self.core.close_link(link);
        self.core.chores_due_ns = 0;
    }

    /// A checked frame has come over a connection.
    #[inline]
    pub fn link_frame(&mut self, link: usize, frame: Frame<'_>) {
        self.core.link_frame(link, frame);
    }

    /// Whether an answer from gap-fill is expected soon.
    #[inline]
    pub(crate) fn awaits_answer(&self) -> bool {
        self.core.links.owe_answers()
    }

    /// Whether to read from a connection.
    pub fn wants_input(&self, link: usize) -> bool {
        self.core.wants_input(link)
    }

    /// Whether a connection is a member's. That is read to its end, so that no event is given after it has closed.
    pub fn is_member_link(&self, link: usize) -> bool {
        self.core.is_member_link(link)
    }

    /// Does whatever is due. Returns `false` if that was nothing, so that no link has a new command or new bytes.
    #[inline]
    pub fn tick(&mut self) -> bool {
        let is_due = self.core.next_tick_ns() <= self.core.now_ns;
        if is_due {
            self.core.tick();
        }
        is_due
    }

    /// How soon [`tick`](Self::tick) has something to do.
    pub fn time_to_tick(&self) -> Duration {
        Duration::from_nanos(self.core.next_tick_ns().saturating_sub(self.core.now_ns))
    }

    /// Moves to the next event. Returns `false` if there is none yet.
    #[inline]
    pub fn advance(&mut self, buffer: &[u8]) -> bool {
        self.core.ready.advance(buffer, &mut self.core.stats)
    }

    /// The event that [`advance`](Self::advance) moved to.
    #[inline]
    pub fn current<'a>(&'a self, buffer: &'a [u8]) -> Option<Event<'a>> {
        self.core.ready.current(buffer)
    }

    /// Why it cannot go on, once.
    #[inline]
    pub fn take_error(&mut self) -> Option<Error> {
        self.core.error.take().map(|error| *error)
    }

    /// Whether every channel has ended and been taken; for a member, whether its whole group has committed that far. With
    /// `until_end`, also once the feed has been given up.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.core.is_finished()
    }

    /// The session, once there has been contact.
    #[inline]
    pub fn session(&self) -> Option<Session> {
        self.core.session
    }

    /// The addresses that origins have said the feed is sent from, if it has a group that needs them.
    pub(crate) fn publishers(&self) -> &[IpAddr] {
        self.core.publishers.as_deref().unwrap_or_default()
    }

    /// The channels that it follows, a bit for each.
    pub fn channels(&self) -> u64 {
        stream::channel_bits(&self.core.streams)
    }

    /// Whether it follows a channel.
    pub fn follows(&self, channel: Channel) -> bool {
        self.channels() >> channel.0 & 1 == 1
    }

    /// How many numbers are known to exist and are not yet in order, on all channels.
    pub fn lag(&self) -> u64 {
        self.core
            .streams
            .iter()
            .flatten()
            .filter(|stream| stream.is_running())
            .map(|stream| stream.next.lag_behind(stream.horizon))
            .sum()
    }

    /// How long a line of a channel has been silent.
    pub fn silence(&self, channel: Channel, line: usize) -> Duration {
        let stream = self.core.streams.get(channel.index()).and_then(Option::as_ref);
        Duration::from_nanos(stream.map_or(0, |stream| self.core.now_ns - stream.listener.heard_ns(line).unwrap_or(0)))
    }

    /// Adds or removes a pattern, and follows just the channels that are then needed. Returns whether anything changed.
    pub fn change_pattern(&mut self, pattern: Pattern, wanted: bool) -> Result<bool, Error> {
        self.core.change_pattern(pattern, wanted)
    }

    /// Whether a member should commit now.
    #[inline]
    pub fn commit_is_due(&self) -> bool {
        self.core.commit_is_due()
    }

    /// While this is set, what a member has taken does not count as processed, and hand-overs wait for it.
    #[inline]
    pub fn set_working(&mut self, is_working: bool) {
        self.core.is_working = is_working;
    }

    /// Commits every event that has been taken.
    pub fn commit(&mut self) {
        self.core.commit(None);
    }

    /// How the latest commit stands.
    pub fn commit_state(&self) -> CommitState {
        self.core.commit_state()
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        self.core.stats
    }

    /// A member's progress, for committing later, once another thread has processed that far.
    #[inline]
    pub(crate) fn progress(&self) -> Option<&Progress> {
        self.core.ready.share.as_ref().map(|share| &share.progress)
    }

    pub(crate) fn commit_progress(&mut self, progress: Progress) {
        self.core.commit(Some(progress));
    }

    pub(crate) fn symptoms(&self) -> Symptoms<'_> {
        self.core.symptoms()
    }
}
