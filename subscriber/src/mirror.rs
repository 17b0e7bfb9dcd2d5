//! A subscriber that works for a mirror.

use std::time::Duration;

use tickcast_wire::internal::Frame;
use tickcast_wire::{Event, Feed, Notice, Seq, Session};

use crate::engine::EngineView;
use crate::{Error, Monitor, Subscriber};

/// Gives every frame of a feed, whole and in order, or a notice.
///
/// What a mirror writes is permanent, so this has no timeout: a gap is given up only when the servers lack it or the
/// mirror says so, and only a server moves it to another session.
pub struct MirrorSubscriber(Subscriber);

impl MirrorSubscriber {
    /// Continues a session from where each channel's log `ends`. With no log, it starts at the earliest.
    pub fn open(feed: Feed, session: Option<Session>, ends: &[Seq]) -> Result<Self, Error> {
        let mut builder = Subscriber::builder(feed);
        builder.settings.mirror(session, ends);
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

    /// The state of its channels and servers.
    pub fn view(&self) -> EngineView<'_> {
        self.0.engine.view()
    }

    /// See [`Subscriber::monitor`].
    pub fn monitor(&mut self) -> Monitor {
        self.0.monitor()
    }

    /// Gives up every gap that is open, so that what is held behind them comes.
    pub fn abandon_gaps(&mut self) {
        self.0.engine.abandon_gaps();
    }
}
