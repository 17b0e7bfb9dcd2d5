//! A subscriber that works for a mirror.

use std::time::Duration;

use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::{Channel, Event, Feed, Notice, Seq, Session};

use crate::engine::Standing;
use crate::{Error, Monitor, Start, Subscriber};

/// Gives every frame of a feed, whole and in order, or a notice.
///
/// What a mirror writes is for good, so this has no deadline: a gap is given up only on the servers' word or the
/// mirror's, and only a server moves it to another session.
pub struct Relay(Subscriber);

impl Relay {
    /// Goes on in a session from a number on each channel. With no numbers, it starts at the earliest.
    pub fn open(feed: Feed, session: Option<Session>, from: &[Seq]) -> Result<Self, Error> {
        let offsets = Channel::all(from.len()).zip(from.iter().copied()).collect();
        let start = session.map_or(Start::Earliest, |session| Start::Offsets(session, offsets));
        let mut builder = Subscriber::builder(feed).start(start).give_up(Duration::MAX);
        builder.settings.relays = true;
        builder.open().map(Self)
    }

    /// Moves to the next frame or notice, waiting at most `timeout`. Returns whether there is one.
    pub fn advance(&mut self, timeout: Duration) -> Result<bool, Error> {
        Ok(self.0.advance()? || self.0.wait_for_event(timeout)?)
    }

    /// The frame that it is at. A part of a frame, which one publisher's frames never lead to, is not given.
    pub fn frame(&self) -> Option<Frame<'_>> {
        self.0.engine.current_frame(self.0.live.buffer())
    }

    /// The notice that it is at.
    pub fn notice(&self) -> Option<Notice> {
        if let Event::Notice(notice) = self.0.engine.current(self.0.live.buffer())? { Some(notice) } else { None }
    }

    /// Whether all that is queued has been taken.
    pub fn is_drained(&self) -> bool {
        self.0.engine.is_drained()
    }

    /// The session that it is on.
    pub fn session(&self) -> Option<Session> {
        self.0.session()
    }

    /// How a channel stands; `None` until it has started. All channels start together.
    pub fn standing(&self, channel: Channel) -> Option<Standing> {
        self.0.engine.standing(channel)
    }

    /// What the servers that have the feed last said, each with its place among the feed's.
    pub fn statuses(&self) -> impl Iterator<Item = (usize, &FeedStatus)> {
        self.0.engine.statuses()
    }

    /// Whether every server has given its status, or is out of reach.
    pub fn all_have_spoken(&self) -> bool {
        self.0.engine.all_have_spoken()
    }

    /// See [`Subscriber::monitor`].
    pub fn monitor(&mut self) -> Monitor {
        self.0.monitor()
    }

    /// How many numbers it lacks, if no origin answers and the publisher has been silent for this long.
    pub fn missing_if_orphaned(&self, silence: Duration) -> Option<u64> {
        self.0.engine.missing_if_orphaned(silence.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// Gives up every gap that is open, so that what is held behind them comes.
    pub fn abandon_gaps(&mut self) {
        self.0.engine.abandon_gaps();
    }
}
