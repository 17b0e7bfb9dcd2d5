//! What to replay, and how that becomes a range of numbers on each channel. A start that is not there is an error,
//! never a silent jump.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tickcast_wire::internal::Filter;
use tickcast_wire::{Channel, Feed, Notice, Pattern, Seq, Timestamp};

use super::client::Patience;
use super::lane::{ALL_TIME, Lane, OnProgress, Selection};
use super::origin::{Origin, Place};
use super::{Replay, ReplayError, Verification, verify};
use crate::log::archive::objects::Opener;
use crate::{ObjectStore, StoreError};

/// One end of a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// A number, which is taken on every channel that is read.
    Seq(Seq),
    /// An event time.
    Time(Timestamp),
}

impl From<Seq> for Point {
    fn from(seq: Seq) -> Self {
        Self::Seq(seq)
    }
}

impl From<Timestamp> for Point {
    fn from(time: Timestamp) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seq(seq) => write!(f, "number {seq}"),
            Self::Time(time) => time.fmt(f),
        }
    }
}

/// The options of a [`Replay`]. By default it reads every message that has not expired.
#[must_use]
pub struct ReplayBuilder {
    place: Place,
    feed: Feed,
    from: Option<Point>,
    to: Option<Point>,
    patterns: Vec<Pattern>,
    channels: Vec<Channel>,
    patience: Patience,
    on_progress: Option<OnProgress>,
    opener: Option<Opener>,
}

impl ReplayBuilder {
    pub(super) fn new(place: Place) -> Self {
        let patience = Patience { timeout: Duration::from_secs(10), is_stopping: Arc::new(|| false) };
        Self {
            place,
            feed: Feed::default(),
            from: None,
            to: None,
            patterns: Vec::new(),
            channels: Vec::new(),
            patience,
            on_progress: None,
            opener: None,
        }
    }

    /// Starts at this number, or leaves out the events before this time.
    pub fn from(self, point: impl Into<Point>) -> Self {
        Self { from: Some(point.into()), ..self }
    }

    /// Ends with this number, or leaves out the events after this time.
    pub fn to(self, point: impl Into<Point>) -> Self {
        Self { to: Some(point.into()), ..self }
    }

    /// Reads the topics that match one of these, besides any that were named before. With none at all, every topic.
    pub fn patterns(mut self, patterns: impl IntoIterator<Item = Pattern>) -> Self {
        self.patterns.extend(patterns);
        self
    }

    /// Reads these channels, besides any that were named before. With none at all, every channel.
    pub fn channels(mut self, channels: impl IntoIterator<Item = Channel>) -> Self {
        self.channels.extend(channels);
        self
    }

    /// Reaches a server as this feed says: with its TLS directory, if it has one.
    pub fn feed(self, feed: &Feed) -> Self {
        Self { feed: feed.clone(), ..self }
    }

    /// Has it read offloaded segments, through the store that `open` gives for a location. The path may then be such a
    /// location itself, followed by `/SESSION` if several are there. `tickcast_objects::open` is one such function.
    pub fn object_stores(
        self,
        open: impl Fn(&str) -> io::Result<Arc<dyn ObjectStore>> + Send + Sync + 'static,
    ) -> Self {
        Self { opener: Some(Arc::new(open)), ..self }
    }

    /// How long a server or an object store may make no progress before that is an error: by default ten seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.patience.timeout = timeout;
        self
    }

    /// Ends the stream early once `is_stopping` says so. It is asked every 64 KiB or sooner, and while waiting.
    pub fn stop_when(mut self, is_stopping: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.patience.is_stopping = Arc::new(is_stopping);
        self
    }

    /// Calls `report` for each frame with how many numbers have been read, whether or not they matched, and how many
    /// there are in all. That is not known if they span eras.
    pub fn on_progress(self, report: impl FnMut(u64, Option<u64>) + Send + 'static) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    /// Finds the range on each channel.
    pub fn open(self) -> Result<Replay, ReplayError> {
        let patience = self.patience.clone();
        self.origin().and_then(|mut origin| self.open_at(&mut origin)).map_err(|error| patience.explain(error))
    }

    /// Reads all that [`open`](Self::open) would, and reports on it. Of a directory it also checks every byte of the
    /// channels' segments.
    ///
    /// ```no_run
    /// let verification = tickcast_gapfill::Replay::of_directory("state").verify()?;
    /// println!("whole: {}, digest: {}", verification.is_whole(), verification.digest());
    /// # Ok::<(), tickcast_gapfill::ReplayError>(())
    /// ```
    pub fn verify(self) -> Result<Verification, ReplayError> {
        let patience = self.patience.clone();
        let verified = self.origin().and_then(|mut origin| {
            let channels = self.chosen_channels(&origin)?;
            verify::verify(self.open_at(&mut origin)?, &origin, &channels, &*patience.is_stopping)
        });
        verified.map_err(|error| patience.explain(error))
    }

    fn origin(&self) -> Result<Origin, ReplayError> {
        Origin::open(&self.place, &self.feed, &self.patience, self.opener.as_ref())
    }

    fn chosen_channels(&self, origin: &Origin) -> Result<Vec<Channel>, StoreError> {
        let channels = origin.extents.len();
        match self.channels.iter().find(|channel| channel.index() >= channels) {
            Some(&channel) => Err(StoreError::NoChannel { channel, channels }),
            None => {
                Ok(Channel::all(channels).filter(|it| self.channels.is_empty() || self.channels.contains(it)).collect())
            }
        }
    }

    fn open_at(self, origin: &mut Origin) -> Result<Replay, ReplayError> {
        match (self.from, self.to) {
            (Some(from @ Point::Seq(first)), Some(to @ Point::Seq(last))) if first > last => Err((from, to)),
            (Some(from), Some(to)) if self.times().is_empty() => Err((from, to)),
            _ => Ok(()),
        }
        .map_err(|(from, to)| ReplayError::Reversed { from, to })?;
        let (channels, mut lanes, mut total) = (self.chosen_channels(origin)?, Vec::new(), Some(0_u64));
        for &channel in &channels {
            let Some(range) = self.range_on(origin, channel)? else { continue };
            let count = (range.start.era() == range.end.era()).then_some(range.end - range.start);
            total = total.zip(count).map(|(total, count)| total + count);
            let end_notice = self.end_notice(origin, channel, range.end);
            lanes.push(Lane::new(origin.supply(channel, range.clone())?, channel, range, end_notice));
        }
        // One channel may well have stopped sooner than another.
        let longest = channels.into_iter().max_by_key(|channel| origin.extents[channel.index()].available.end);
        if let (true, Some(asked), Some(channel)) = (lanes.is_empty(), self.from, longest) {
            let available = origin.extents[channel.index()].available.clone();
            return Err(ReplayError::Future { asked, channel, available });
        }
        let (filter, times) =
            ((!self.patterns.is_empty()).then(|| Filter::or_everything(&self.patterns)), self.times());
        let selection =
            Selection { filter, times, patience: self.patience, on_progress: self.on_progress, done: 0, total };
        Ok(Replay { info: origin.info.clone(), lanes, selection })
    }

    /// What follows a range that stops before `next`.
    fn end_notice(&self, origin: &Origin, channel: Channel, next: Seq) -> Option<Notice> {
        let extent = &origin.extents[channel.index()];
        if extent.ended {
            return self.to.is_none().then_some(Notice::End { channel, next });
        }
        let wants_more = next >= extent.available.end && !matches!(self.to, Some(Point::Seq(last)) if last < next);
        let is_own = |notice: &Notice| matches!(notice, Notice::Break { channel: of, .. } if *of == channel);
        origin.breaks_to_come.iter().copied().find(is_own).filter(|_| wants_more)
    }

    fn times(&self) -> RangeInclusive<Timestamp> {
        let time = |point, otherwise: &Timestamp| if let Some(Point::Time(time)) = point { time } else { *otherwise };
        time(self.from, ALL_TIME.start())..=time(self.to, ALL_TIME.end())
    }

    /// `None` if the start is past the channel's end.
    fn range_on(&self, origin: &mut Origin, channel: Channel) -> Result<Option<Range<Seq>>, ReplayError> {
        let (available, times) = (origin.extents[channel.index()].available.clone(), self.times());
        if let Some(asked) = self.from.or(self.to).filter(|_| available.start > Seq::FIRST) {
            let has_expired = match asked {
                Point::Seq(seq) => seq < available.start,
                Point::Time(time) => origin.locate(channel, *ALL_TIME.start(), time)?.is_empty(),
            };
            if has_expired {
                return Err(ReplayError::Expired { asked, channel, available });
            }
        }
        let located =
            if times == ALL_TIME { available.clone() } else { origin.locate(channel, *times.start(), *times.end())? };
        let start = match self.from {
            Some(Point::Seq(seq)) if seq > available.end => return Ok(None),
            Some(Point::Time(_)) if located.start >= available.end => return Ok(None),
            Some(Point::Seq(seq)) => seq.max(located.start),
            _ => located.start,
        };
        let end = if let Some(Point::Seq(last)) = self.to { located.end.min(last + 1) } else { located.end };
        Ok(Some(start..end.min(available.end)))
    }
}
