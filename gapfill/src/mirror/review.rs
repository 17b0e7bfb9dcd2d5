//! Compares a mirror's past with its servers': for messages that have been superseded, and holes to fill.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use tickcast_wire::internal::control::FeedStatus;
use tickcast_wire::{Channel, Feed, Seq};

use super::tail;
use crate::client::replay::first_run;
use crate::log::archive::frames_in;
use crate::{ReplayError, View};

/// The least time between two checks, during each of which the mirror logs nothing.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How soon a server that has not changed is asked for a hole again.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(60);

/// What the mirror must change.
pub(super) enum Finding {
    /// The origin has other contents from this sequence number on.
    Superseded(Channel, Seq),
    /// Frames of this range, which it lacks.
    Fill(Channel, Range<Seq>, Vec<u8>),
}

pub(super) struct Review {
    /// Where each channel's log ended when the mirror started or was cut, until it has been compared with an origin's.
    uncompared: HashMap<Channel, Seq>,
    /// When each server, in which run, was asked for each hole.
    asked: HashMap<(usize, Seq, Channel, Seq), Instant>,
    /// When each run was last found. One that could not be stored is not tried again at once.
    found: HashMap<(Channel, Seq), Instant>,
    checked_at: Instant,
    has_failed: bool,
}

impl Review {
    pub(super) fn of_log_ending(ends: Vec<Seq>) -> Self {
        let uncompared = Channel::all(ends.len()).zip(ends).collect();
        Self { uncompared, asked: HashMap::new(), found: HashMap::new(), checked_at: Instant::now(), has_failed: false }
    }

    pub(super) fn compare_again(&mut self, channel: Channel, end: Seq) {
        self.uncompared.insert(channel, end);
    }

    pub(super) fn is_due(&self) -> bool {
        self.checked_at.elapsed() >= CHECK_INTERVAL
    }

    /// Whether this server allows a comparison that is outstanding, which should come before anything more is logged.
    pub(super) fn can_compare_with(&self, status: &FeedStatus) -> bool {
        !self.has_failed && self.comparable(status).is_some()
    }

    fn comparable(&self, status: &FeedStatus) -> Option<(Channel, Seq)> {
        let mut outstanding = self.uncompared.iter().map(|(channel, end)| (*channel, *end));
        outstanding.find(|(channel, end)| status.origin && status.channels[channel.index()].available.end >= *end)
    }

    /// Asks one of the `servers`, each given with its place among the feed's, about one thing.
    pub(super) fn check(&mut self, own: &View, feed: &Feed, servers: &[(usize, &FeedStatus)]) -> Option<Finding> {
        self.asked.retain(|_, at| at.elapsed() < ASK_AGAIN_AFTER);
        self.found.retain(|_, at| at.elapsed() < ASK_AGAIN_AFTER);
        // A server that comes back may have more.
        self.asked.retain(|(asked, ..), _| servers.iter().any(|(server, _)| server == asked));
        let found = match self.compare(own, feed, servers) {
            Ok(None) => self.find_fill(own, feed, servers),
            found => found,
        };
        self.checked_at = Instant::now();
        self.has_failed = found.is_err();
        found.inspect_err(|error| tracing::warn!("{error}; the mirror will ask again")).ok().flatten()
    }

    fn compare(
        &mut self,
        own: &View,
        feed: &Feed,
        servers: &[(usize, &FeedStatus)],
    ) -> Result<Option<Finding>, ReplayError> {
        for (server, status) in servers {
            while let Some((channel, end)) = self.comparable(status) {
                let from = status.channels[channel.index()].available.start;
                let cut = tail::first_superseded(own, channel, from..end, feed, &feed.gapfill[*server])?;
                self.uncompared.remove(&channel);
                if let Some(cut) = cut {
                    return Ok(Some(Finding::Superseded(channel, cut)));
                }
            }
        }
        Ok(None)
    }

    fn find_fill(
        &mut self,
        own: &View,
        feed: &Feed,
        servers: &[(usize, &FeedStatus)],
    ) -> Result<Option<Finding>, ReplayError> {
        let is_archiving = |channel: &Channel| own.archive(*channel).is_some_and(|archive| archive.archiving);
        for channel in Channel::all(own.channels()).filter(is_archiving) {
            for hole in own.holes(channel) {
                for (server, status) in servers {
                    let theirs = &status.channels[channel.index()];
                    let wanted = hole.start.max(theirs.available.start)..hole.end;
                    let key = (*server, theirs.run_first, channel, hole.start);
                    // A server that has yet to enter the era may have a tail which it will set aside.
                    let may_have = theirs.available.end > wanted.start && theirs.available.end.era() >= hole.end.era();
                    if wanted.is_empty() || !may_have || self.asked.contains_key(&key) {
                        continue;
                    }
                    self.asked.insert(key, Instant::now());
                    let run = first_run(&feed.gapfill[*server], feed, (own.info().session, channel), wanted)?;
                    let (first, last) = (frames_in(&run).next(), frames_in(&run).last());
                    let range = first.zip(last).map(|(first, last)| first.first()..last.end());
                    let range = range.filter(|it| hole.start <= it.start && it.end <= hole.end);
                    let range = range.filter(|it| self.found.insert((channel, it.start), Instant::now()).is_none());
                    return Ok(range.map(|range| Finding::Fill(channel, range, run)));
                }
            }
        }
        Ok(None)
    }
}
