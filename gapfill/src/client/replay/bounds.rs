//! Turns the bounds that a user gave into a range of sequence numbers on each channel. A start that is not there is an
//! error, never a silent jump.

use std::ops::Range;

use tickcast_wire::{Channel, Notice, Pattern, Seq, Timestamp};

use super::history::{History, TimeSpan};
use super::reader::{ALL_TIME, ChannelReader};
use super::{Point, ReplayError};
use crate::StoreError;

#[derive(Default)]
pub(super) struct Bounds {
    pub(super) from: Option<Point>,
    pub(super) to: Option<Point>,
    /// With none, every channel.
    pub(super) channels: Vec<Channel>,
    /// Each channel opens with the snapshot as of its start.
    pub(super) with_snapshot: bool,
}

impl Bounds {
    pub(super) fn chosen_channels(&self, history: &History) -> Result<Vec<Channel>, StoreError> {
        let channels = history.extents.len();
        if let Some(&channel) = self.channels.iter().find(|channel| channel.index() >= channels) {
            return Err(StoreError::NoChannel { channel, channels });
        }
        Ok(Channel::all(channels).filter(|it| self.channels.is_empty() || self.channels.contains(it)).collect())
    }

    /// A reader for each channel that reaches the start; and how many messages they cover, unless that spans eras.
    pub(super) fn open_readers(
        &self,
        history: &mut History,
        patterns: &[Pattern],
    ) -> Result<(Vec<ChannelReader>, Option<u64>), ReplayError> {
        if let (Some(from), Some(to)) = (self.from, self.to)
            && (self.times().is_empty() || matches!((from, to), (Point::Seq(first), Point::Seq(last)) if first > last))
        {
            return Err(ReplayError::Reversed { from, to });
        }
        let (channels, mut readers, mut total) = (self.chosen_channels(history)?, Vec::new(), Some(0_u64));
        // After the last event, the state at any time is the last state.
        let mut is_reached = self.with_snapshot && matches!(self.from, Some(Point::Time(_)));
        for &channel in &channels {
            let end = history.extents[channel.index()].available.end;
            let range = self.range_on(history, channel)?;
            is_reached |= range.is_some();
            // A channel that has stopped before the start still has its books.
            let Some(mut range) = range.or(self.with_snapshot.then_some(end..end)) else { continue };
            let opening = self.with_snapshot.then(|| history.snapshot(channel, range.start, patterns)).transpose()?;
            range.start = opening.as_ref().map_or(range.start, |opening| opening.next);
            let count = (range.start.era() == range.end.era()).then_some(range.end - range.start);
            total = total.zip(count).map(|(total, count)| total + count);
            let end_notice = self.end_notice(history, channel, range.end);
            readers.push(ChannelReader::new(
                history.frames(channel, range.clone(), patterns)?,
                channel,
                range,
                opening,
                end_notice,
            ));
        }
        // One channel may well have stopped sooner than another.
        let longest = channels.into_iter().max_by_key(|channel| history.extents[channel.index()].available.end);
        if let (false, Some(asked), Some(channel)) = (is_reached, self.from, longest) {
            let available = history.extents[channel.index()].available.clone();
            return Err(ReplayError::Future { asked, channel, available });
        }
        Ok((readers, total))
    }

    /// What follows a range that stops before `next`.
    fn end_notice(&self, history: &History, channel: Channel, next: Seq) -> Option<Notice> {
        let extent = &history.extents[channel.index()];
        if extent.ended {
            return self.to.is_none().then_some(Notice::End { channel, next });
        }
        let wants_more = next >= extent.available.end && !matches!(self.to, Some(Point::Seq(last)) if last < next);
        let is_own = |notice: &Notice| matches!(notice, Notice::Break { channel: of, .. } if *of == channel);
        history.breaks_to_come.iter().copied().find(is_own).filter(|_| wants_more)
    }

    /// The times of the events to give. All that follows a snapshot is needed, even if its time is before the start.
    pub(super) fn wanted_times(&self) -> TimeSpan {
        if self.with_snapshot { *ALL_TIME.start()..=*self.times().end() } else { self.times() }
    }

    fn times(&self) -> TimeSpan {
        let time = |point, otherwise: &Timestamp| if let Some(Point::Time(time)) = point { time } else { *otherwise };
        time(self.from, ALL_TIME.start())..=time(self.to, ALL_TIME.end())
    }

    /// `None` if the start is past the channel's end.
    fn range_on(&self, history: &mut History, channel: Channel) -> Result<Option<Range<Seq>>, ReplayError> {
        let (available, times) = (history.extents[channel.index()].available.clone(), self.times());
        if let Some(asked) = self.from.or(self.to).filter(|_| available.start > Seq::FIRST) {
            let has_expired = match asked {
                Point::Seq(seq) => seq < available.start,
                Point::Time(time) => history.locate(channel, *ALL_TIME.start()..=time)?.is_empty(),
            };
            if has_expired {
                return Err(ReplayError::Expired { asked, channel, available });
            }
        }
        let located = if times == ALL_TIME { available.clone() } else { history.locate(channel, times)? };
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
