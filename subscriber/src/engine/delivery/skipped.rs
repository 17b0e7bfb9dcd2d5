//! Messages that a server left out, as they wait in the queue.
//!
//! They keep their place among the others until the application passes it. So a pattern that is added before then can still
//! have them: the queue is taken back to there, and the rest is fetched again.

use std::ops::Range;

use tickcast_wire::{Channel, Notice, Seq};

use super::{Delivery, Item};
use crate::Stats;
use crate::engine::share::{Share, position_after};

/// What was taken out of the queue.
pub(crate) struct TakenBack {
    pub(crate) from: Seq,
    /// It included the end of a replay.
    pub(crate) had_caught_up: bool,
}

impl Item {
    /// Whether the stream that follows it on a channel is not the one before it, which can then not be fetched again.
    fn starts_stream(&self, channel: Channel) -> bool {
        match self {
            Self::Position(about, _) => *about == channel,
            Self::Notice(Notice::Session { .. }) => true,
            Self::Notice(it @ Notice::Break { channel: about, .. }) => {
                *about == channel && position_after(it).is_none()
            }
            _ => false,
        }
    }

    /// Whether it has a place in a channel's sequence.
    pub(super) fn is_placed_in(&self, channel: Channel) -> bool {
        match self {
            Self::Span(span) => span.channel == channel,
            Self::Position(about, _) | Self::Skipped(about, _) => *about == channel,
            Self::Notice(notice) => position_after(notice).is_some_and(|(about, _)| about == channel),
        }
    }
}

impl Delivery {
    /// Queues the place of messages that are next in order, and that a server left out.
    pub(crate) fn push_skipped(&mut self, channel: Channel, skipped: Range<Seq>) {
        if !skipped.is_empty() {
            self.items.push_back(Item::Skipped(channel, skipped));
        }
    }

    /// Notes where a server found the first message of the time that a channel awaits. It may be one that is left out.
    pub(crate) fn note_time_found(&mut self, channel: Channel, seq: Option<Seq>) {
        self.time_found_at.retain(|(of, _)| *of != channel);
        self.time_found_at.extend(seq.map(|seq| (channel, seq)));
    }

    /// The application has come to messages that were left out.
    #[inline(never)]
    pub(super) fn pass_skipped(
        &mut self,
        channel: Channel,
        skipped: Range<Seq>,
        share: Option<&mut Share>,
        stats: &mut Stats,
    ) {
        if self.awaits_time(channel) && self.time_found_at.iter().any(|&(of, seq)| of == channel && seq < skipped.end) {
            self.stop_awaiting_time(channel);
        }
        if !self.awaits_time(channel) && share.as_ref().is_none_or(|share| !share.owned().is_empty()) {
            self.unwanted_topic.get_or_insert_default();
        }
        share.into_iter().for_each(|share| share.progress.move_to(channel, skipped.end));
        stats.filtered += skipped.end - skipped.start;
        stats.skipped += skipped.end - skipped.start;
    }

    /// Removes a channel's present stream from the first place, `not_before` or later, where messages were left out.
    pub(crate) fn take_back(&mut self, channel: Channel, not_before: Seq) -> Option<TakenBack> {
        let stream_at = self.items.iter().rposition(|item| item.starts_stream(channel)).unwrap_or(0);
        let (at, from) = self.items.iter().enumerate().skip(stream_at).find_map(|(at, item)| match item {
            Item::Skipped(about, skipped) if *about == channel && skipped.start >= not_before => {
                Some((at, skipped.start))
            }
            _ => None,
        })?;
        let is_caught_up = |item: &Item| matches!(item, Item::Notice(it) if *it == Notice::CaughtUp { channel });
        let later = self.items.drain(at..).collect::<Vec<_>>();
        let had_caught_up = later.iter().any(is_caught_up);
        self.items.extend(later.into_iter().filter(|item| !item.is_placed_in(channel) && !is_caught_up(item)));
        Some(TakenBack { from, had_caught_up })
    }
}
