//! A mirror: a subscriber that logs the very frames it gets, and runs the same server on them.
//!
//! Its log is always a prefix of the feed. It steps over a number only on a server's word, or when the origin's host
//! is gone. So a client that asks for what has not come yet is told how far the log goes, and not that it is missing.

mod copy;
mod review;
mod sources;
mod tail;

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use copy::Copy;
use review::{Finding, Review};
use sources::Sources;
use tickcast_host::HostError;
use tickcast_ring::RingError;
use tickcast_subscriber::Monitor;
use tickcast_subscriber::internal::MirrorSubscriber;
use tickcast_wire::{Channel, Feed, Notice, Seq, Session};

use crate::{ArchiveOptions, Server, ServerError, ServerMonitor, ServerStats, Service, Store, StoreError};

/// So that a call returns even while a long history is fetched.
const FRAMES_A_CALL: usize = 1024;
const ARCHIVER_NAP: Duration = Duration::from_micros(500);
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// How long the servers are waited for, and how long a backlog may stand still, while it counts as catching up.
const GREETING_PATIENCE: Duration = Duration::from_millis(500);
const BACKLOG_PATIENCE: Duration = Duration::from_millis(200);
const STUCK_WARNING_EVERY: Duration = Duration::from_secs(10);
/// When the origin's host has been gone this long, what waits behind a gap may be the only copy, and is logged.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
/// But a longer backlog is never given up: it may be the mirror that is cut off, and its holes are for good.
const MOST_GIVEN_UP: u64 = 65_536;
const ROLLED_BACK: &str = "the mirror is ahead of its publisher's start: the publisher has gone back, and renumbers";

/// Why a mirror cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum MirrorError {
    #[error(transparent)]
    Directory(#[from] RingError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error(transparent)]
    Subscriber(#[from] tickcast_subscriber::Error),
    #[error("a mirror needs a server to repair from, and the feed names only the mirror's own; name the publisher's")]
    NoOrigin,
    #[error("cannot archive what the last publisher left in its ring; mend the disk, and start again")]
    Unarchived,
}

/// A copy of a feed in a directory of its own, with a gap-fill server on another thread.
///
/// ```no_run
/// use std::time::Duration;
/// use tickcast_gapfill::{ArchiveOptions, Mirror, Server};
///
/// let mut feed = tickcast_wire::Feed::default();
/// feed.gapfill = vec!["198.18.0.1:7702".into()];
/// let address = "198.18.0.2:7702".parse()?;
/// let mut mirror = Mirror::open(feed, "copy", ArchiveOptions::default(), move |store| Server::bind(address, store))?;
/// loop {
///     mirror.poll(Duration::from_millis(100))?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Mirror {
    /// Its servers are those that `sources` last chose.
    feed: Feed,
    copy: Copy,
    sources: Sources,
    review: Review,
    /// With when it was opened. Dropping it starts the stream again from the end of the log.
    subscriber: Option<(MirrorSubscriber, Instant)>,
    /// When it last logged something, or last had nothing to wait for.
    progress_at: Instant,
    warned_at: Instant,
}

impl Mirror {
    /// Serves what `directory` has, and follows the feed from where that ends. It repairs from all of the feed's
    /// gap-fill servers but its own.
    ///
    /// `bind` makes the server. It is called again whenever the history changes, as for a new session.
    pub fn open(
        feed: Feed,
        directory: impl AsRef<Path>,
        options: ArchiveOptions,
        bind: impl FnMut(Store) -> Result<Server, ServerError> + Send + 'static,
    ) -> Result<Self, MirrorError> {
        let copy = Copy::open(directory.as_ref(), &feed, false, options, Box::new(bind))?;
        let mirror = Self::of(feed, copy)?;
        if mirror.feed.gapfill.is_empty() { Err(MirrorError::NoOrigin) } else { Ok(mirror) }
    }

    /// As [`open`](Self::open), for a standby: the directory may be a publisher's, and the origin is named later.
    #[doc(hidden)]
    pub fn stand_by(
        feed: Feed,
        directory: &Path,
        options: ArchiveOptions,
        bind: impl FnMut(Store) -> Result<Server, ServerError> + Send + 'static,
    ) -> Result<Self, MirrorError> {
        let copy = Copy::open(directory, &feed, true, options, Box::new(bind))?;
        Self::of(feed, copy)
    }

    fn of(mut feed: Feed, copy: Copy) -> Result<Self, MirrorError> {
        let (sources, now) = (Sources::new(&feed, copy.address)?, Instant::now());
        feed.gapfill.clear();
        let review = Review::of_log_ending(copy.ends());
        let mut mirror = Self { feed, copy, sources, review, subscriber: None, progress_at: now, warned_at: now };
        mirror.choose_sources();
        mirror.open_subscriber(None).map(|()| mirror)
    }

    /// Repairs from this server too, unless it is its own. Past the limit on servers, it takes the place of the last.
    #[doc(hidden)]
    pub fn add_source(&mut self, name: &str) -> Result<(), MirrorError> {
        self.sources.add(name)?;
        self.choose_sources();
        Ok(())
    }

    fn choose_sources(&mut self) {
        if !self
            .subscriber
            .as_ref()
            .is_some_and(|(subscriber, _)| subscriber.view().statuses().any(|(_, status)| status.origin))
        {
            self.sources.refresh();
        }
        if let Some(names) = self.sources.choose().filter(|names| *names != self.feed.gapfill) {
            self.feed.gapfill = names;
            self.subscriber = None;
        }
    }

    fn open_subscriber(&mut self, session: Option<Session>) -> Result<(), MirrorError> {
        if !self.feed.gapfill.is_empty() {
            let subscriber =
                MirrorSubscriber::open(self.feed.clone(), session.or(self.copy.session()), &self.copy.ends())?;
            self.subscriber = Some((subscriber, Instant::now()));
        }
        Ok(())
    }

    /// Logs what has come, waiting at most `timeout` for something. Call it at least every 100 ms.
    pub fn poll(&mut self, mut timeout: Duration) -> Result<(), MirrorError> {
        self.choose_sources();
        if self.subscriber.is_none() {
            self.open_subscriber(None)?;
        }
        if self.subscriber.is_none() {
            std::thread::sleep(timeout);
        }
        // A heartbeat is no event, and those who follow by TCP must hear of it.
        timeout = timeout.min(Duration::from_millis(20));
        for _ in 0..FRAMES_A_CALL {
            if !self.copy.has_room() {
                std::thread::sleep(ARCHIVER_NAP);
                return Ok(());
            } else if !self.step(std::mem::take(&mut timeout), true)? {
                break;
            }
        }
        self.note_summary()?;
        if self.review.is_due() { self.review_past() } else { Ok(()) }
    }

    fn review_past(&mut self) -> Result<(), MirrorError> {
        let Some(((subscriber, _), own)) = self.subscriber.as_ref().zip(self.copy.view()) else {
            return Ok(());
        };
        let servers: Vec<_> =
            subscriber.view().statuses().filter(|(_, status)| status.session == own.info().session).collect();
        let finding = self.review.look(&own, &self.feed, &servers);
        drop(own);
        match finding {
            None => Ok(()),
            Some(Finding::Superseded(channel, cut)) => self.set_tail_aside(channel, cut, ROLLED_BACK),
            Some(Finding::Fill(channel, numbers, frames)) => {
                self.subscriber = None;
                self.copy.fill(channel, numbers, &frames)
            }
        }
    }

    fn set_tail_aside(&mut self, channel: Channel, cut: Seq, why: &str) -> Result<(), MirrorError> {
        self.subscriber = None;
        self.copy.set_tail_aside(channel, cut, why)?;
        self.review.compare_again(channel, cut);
        Ok(())
    }

    /// Logs one frame or notice. Returns whether there was one.
    fn step(&mut self, timeout: Duration, may_ask: bool) -> Result<bool, MirrorError> {
        let Some((subscriber, _)) = &mut self.subscriber else { return Ok(false) };
        let has_moved = subscriber.advance(timeout)?;
        match self.copy.session() {
            Some(own) if subscriber.session() != Some(own) => {
                let session = subscriber.session();
                self.copy.leave_session()?;
                self.review = Review::of_log_ending(Vec::new());
                return self.open_subscriber(session).map(|()| false);
            }
            Some(_) => {}
            None => {
                let summaries =
                    Channel::all(self.feed.channels.len()).map(|channel| subscriber.view().summary(channel));
                let Some((summaries, session)) = summaries.collect::<Option<Vec<_>>>().zip(subscriber.session()) else {
                    if has_moved && subscriber.frame().is_some() {
                        self.subscriber = None;
                    }
                    return Ok(false);
                };
                self.copy.begin(session, &summaries)?;
            }
        }
        if may_ask && subscriber.view().statuses().any(|(_, status)| self.review.is_owed_by(status)) {
            self.review_past()?;
        }
        let Some((subscriber, _)) = &self.subscriber else { return Ok(false) };
        if !has_moved {
            return Ok(false);
        } else if let Some(frame) = subscriber.frame() {
            return self.copy.append(&frame).map(|()| true);
        }
        match subscriber.notice() {
            Some(Notice::End { channel, next }) => self.copy.mark(channel, next, true)?,
            Some(Notice::Lost { channel, last, .. }) => self.copy.mark(channel, last + 1, false)?,
            Some(Notice::Break { channel, after, next }) if next <= after => {
                return self.set_tail_aside(channel, next, ROLLED_BACK).map(|()| false);
            }
            Some(Notice::Break { channel, next, .. }) if may_ask => return self.cross_break(channel, next),
            Some(Notice::Break { channel, next, .. }) => self.copy.mark(channel, next, false)?,
            _ => {}
        }
        Ok(true)
    }

    /// Enters a new era, once its own log is known to end no later than the new publisher's.
    fn cross_break(&mut self, channel: Channel, next: Seq) -> Result<bool, MirrorError> {
        let statuses = self.subscriber.iter().flat_map(|(subscriber, _)| subscriber.view().statuses());
        let in_era = statuses.filter(|(_, status)| status.channels[channel.index()].available.end >= next);
        let best =
            in_era.max_by_key(|(_, status)| (status.channels[channel.index()].available.end.era(), status.origin));
        let found = best.zip(self.copy.view()).map(|((server, _), own)| {
            tail::start_of(&own, channel, next, &self.feed, &self.feed.gapfill[server])
                .inspect_err(|error| tracing::warn!("{error}; the mirror will ask again"))
        });
        match found {
            Some(Ok(None)) => return self.copy.mark(channel, next, false).map(|()| true),
            Some(Ok(Some(cut))) => self.set_tail_aside(channel, cut, "the new publisher never had")?,
            _ => std::thread::sleep(RETRY_AFTER),
        }
        self.subscriber = None;
        Ok(false)
    }

    fn note_summary(&mut self) -> Result<(), MirrorError> {
        let (now, mut is_behind) = (Instant::now(), false);
        if let Some((subscriber, _)) = self.subscriber.as_ref().filter(|(subscriber, _)| subscriber.is_drained()) {
            for channel in Channel::all(self.feed.channels.len()) {
                let Some(summary) = subscriber.view().summary(channel) else { continue };
                is_behind |= summary.is_behind;
                self.copy.note(channel, &summary)?;
            }
        }
        if self.copy.take_progress() || !is_behind {
            self.progress_at = now;
        } else if now - self.progress_at >= GIVE_UP_AFTER
            && let Some((subscriber, _)) = &mut self.subscriber
            && let Some(missing @ 1..=MOST_GIVEN_UP) = subscriber.view().missing_without_origin(GIVE_UP_AFTER)
        {
            tracing::warn!("the publisher and its server are gone; the mirror records {missing} messages as lost");
            subscriber.abandon_gaps();
        } else if now - self.progress_at.max(self.warned_at) >= STUCK_WARNING_EVERY {
            self.warned_at = now;
            let servers = self.feed.gapfill.join(", ");
            tracing::warn!(
                "the mirror waits at a gap, and logs nothing more until the origin answers; check {servers}"
            );
        }
        Ok(())
    }

    /// Whether waiting a little would give it more of the feed.
    #[doc(hidden)]
    pub fn is_catching_up(&self) -> bool {
        self.subscriber.as_ref().map_or(!self.feed.gapfill.is_empty(), |(subscriber, opened_at)| {
            let is_behind = |channel| subscriber.view().summary(channel).is_some_and(|summary| summary.is_behind);
            let is_starting = self.copy.session().is_none() && subscriber.view().statuses().next().is_some();
            is_starting
                || !subscriber.view().all_have_answered() && opened_at.elapsed() < GREETING_PATIENCE
                || (!subscriber.is_drained() || Channel::all(self.feed.channels.len()).any(is_behind))
                    && self.progress_at.elapsed() < BACKLOG_PATIENCE
        })
    }

    /// Its session, and the latest era that it has seen.
    #[doc(hidden)]
    pub fn seen(&self) -> Option<(Session, u64)> {
        self.copy.log.state().map(|state| (state.info.session, state.era))
    }

    /// Where its server listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.copy.address
    }

    /// See [`Server::stats`].
    pub fn stats(&self) -> ServerStats {
        self.copy.service.as_ref().map(Service::stats).unwrap_or_default()
    }

    /// See [`Server::monitor`]. It watches the present server, and not one that replaces it.
    pub fn monitor(&self) -> Option<ServerMonitor> {
        self.copy.service.as_ref().map(Service::monitor)
    }

    /// A monitor of the subscriber that feeds it now. It gets another whenever its servers or its session change.
    pub fn subscriber_monitor(&mut self) -> Option<Monitor> {
        self.subscriber.as_mut().map(|(subscriber, _)| subscriber.monitor())
    }

    /// Stops, and archives what it has logged. An archive that is not whole is [`ServerError::NotWhole`].
    pub fn finish(mut self) -> Result<(), MirrorError> {
        self.copy.stop()?.then_some(()).ok_or(ServerError::NotWhole.into())
    }

    /// Readies the directory for a publisher of `session`. What waits behind a gap is logged, since it is now or never.
    #[doc(hidden)]
    pub fn hand_over(mut self, session: Session) -> Result<(), MirrorError> {
        self.poll(Duration::ZERO)?;
        self.subscriber.iter_mut().for_each(|(subscriber, _)| subscriber.abandon_gaps());
        while self.subscriber.as_ref().is_some_and(|(subscriber, _)| !subscriber.is_drained()) {
            if !self.copy.has_room() {
                std::thread::sleep(ARCHIVER_NAP);
            } else if !self.step(Duration::ZERO, false)? {
                break;
            }
        }
        if self.copy.session().is_some_and(|own| own != session) {
            self.copy.leave_session()?;
        }
        self.copy.stop().map(drop)
    }
}
