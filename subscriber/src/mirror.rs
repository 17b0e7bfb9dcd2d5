//! A subscriber that works for a mirror.

use std::time::Duration;

use tickcast_wire::internal::Frame;
use tickcast_wire::{Event, Feed, Notice, Seq, Session};

use crate::driver::{Driver, DriverOptions};
use crate::engine::{EngineView, Settings};
use crate::{Error, Monitor};

/// Gives every frame of a feed, whole and in order, or a notice.
///
/// What a mirror writes is permanent, so this has no timeout: a gap is given up only when the servers lack it or the
/// mirror says so, and only a server moves it to another session.
pub struct MirrorSubscriber(Driver);

impl MirrorSubscriber {
    /// Continues a session from where each channel's log `ends`. With no log, it starts at the earliest.
    pub fn open(feed: Feed, session: Option<Session>, ends: &[Seq]) -> Result<Self, Error> {
        let mut options = DriverOptions { settings: Settings::new(feed), ..DriverOptions::default() };
        options.settings.mirror(session, ends);
        Driver::open(options).map(Self)
    }

    /// Moves to the next frame or notice, waiting at most `timeout`. Returns whether there is one.
    pub fn advance(&mut self, timeout: Duration) -> Result<bool, Error> {
        self.0.advance_within(timeout)
    }

    /// The frame that it is at. A part of a frame, which one publisher's frames never lead to, is not given.
    pub fn frame(&self) -> Option<Frame<'_>> {
        self.0.current_frame()
    }

    /// The notice that it is at.
    pub fn notice(&self) -> Option<Notice> {
        if let Event::Notice(notice) = self.0.current()? { Some(notice) } else { None }
    }

    /// Whether all that is queued has been taken.
    pub fn is_drained(&self) -> bool {
        self.0.engine.is_drained()
    }

    /// The session that it is on.
    pub fn session(&self) -> Option<Session> {
        self.0.engine.session()
    }

    /// The state of its channels and servers.
    pub fn view(&self) -> EngineView<'_> {
        self.0.engine.view()
    }

    /// See [`Subscriber::monitor`](crate::Subscriber::monitor).
    pub fn monitor(&mut self) -> Monitor {
        self.0.monitor()
    }

    /// Gives up every gap that is open, so that what is buffered behind them comes.
    pub fn abandon_gaps(&mut self) {
        self.0.engine.abandon_gaps();
    }
}
