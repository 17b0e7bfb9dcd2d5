//! Where the events come from, and what is known of those before the first and after the last.

use std::path::Path;
use std::time::Duration;

use tickcast_analytics::{Edge, Options};
use tickcast_gapfill::{Point, Replay, ReplayError};
use tickcast_subscriber::{Order, Start, Stats, Subscription};
use tickcast_wire::{Channel, Event, Feed, Pattern, Seq, Source, Timestamp};

use crate::census;
use crate::exit::Usage;
use crate::options::past::replay_of;
use crate::options::subscription::{Opened, SlowArg, SubscriptionArgs};

/// A subscription or a replay.
pub(super) trait EventStream {
    fn next(&mut self, timeout: Duration) -> anyhow::Result<Option<Event<'_>>>;
    /// After `next` has given nothing: what lies beyond the last event, if there will be no more.
    fn end(&self) -> Option<Edge>;
    fn subscriber_stats(&self) -> Option<Stats>;
}

impl<S: Subscription> EventStream for S {
    #[inline]
    fn next(&mut self, timeout: Duration) -> anyhow::Result<Option<Event<'_>>> {
        Ok(self.next_timeout(timeout)?)
    }

    fn end(&self) -> Option<Edge> {
        self.is_finished().then_some(Edge::Whole)
    }

    fn subscriber_stats(&self) -> Option<Stats> {
        Some(self.stats())
    }
}

/// Tells `options` of the channels and the start.
pub(super) fn subscribe(
    live: &SubscriptionArgs,
    feed: &Feed,
    patterns: &[Pattern],
    options: &mut Options,
) -> anyhow::Result<Opened> {
    let refusal = if live.subscriber.group.is_some() {
        "--group would commit events whose windows are still open; resume with --from TIME, and split the work by patterns"
    } else if live.subscriber.order == Some(Order::Topic) {
        "--order topic would make lateness depend on packet loss; leave it out"
    } else if matches!(live.slow, SlowArg::Conflate) {
        "--slow conflate would leave quotes out of windows in silence; use catch-up, drop or fail"
    } else {
        options.channels = census::channels(feed, patterns);
        options.start = if let Some(Start::Time(time)) = live.subscriber.from { Edge::At(time) } else { Edge::Cut };
        return live.open(patterns);
    };
    Err(Usage(refusal.into()).into())
}

pub(super) struct BoundedReplay {
    replay: Replay,
    /// What lies beyond its last event.
    end: Edge,
}

impl BoundedReplay {
    /// Tells `options` of the channels and the start.
    pub(super) fn open(
        place: &Path,
        [from, to]: [Option<Point>; 2],
        feed: &Feed,
        patterns: &[Pattern],
        options: &mut Options,
    ) -> Result<Self, ReplayError> {
        let whole = || replay_of(place).feed(feed);
        let info = whole().open()?.info().clone();
        // An archive does not say which topics go where, but the feed file does.
        options.channels = match census::channels(feed, patterns) {
            channels if feed.routing_digest() == info.routing_digest && !channels.is_empty() => channels,
            _ => Channel::all(info.multicast.len()).collect(),
        };
        let chosen = || whole().channels(options.channels.clone());
        let start = match from {
            Some(Point::Time(time)) => Edge::At(time),
            Some(point) if point != Point::Seq(Seq::FIRST) => Edge::Cut,
            _ => chosen().from(Seq::FIRST).open().map_or(Edge::Cut, |_| Edge::Whole),
        };
        let is_reversed = |to| matches!(start, Edge::At(from) if from > to);
        let (to, end) = match to {
            Some(Point::Time(time)) if !is_reversed(time) => {
                match chosen().from(Timestamp(time.0.saturating_add(1))).open() {
                    // The stream stops short of that time, so whether it has ended decides.
                    Err(ReplayError::Future { .. }) => (None, Edge::Cut),
                    _ => (to, Edge::At(time)),
                }
            }
            to => (to, Edge::Cut),
        };
        let replay = from.into_iter().fold(chosen().patterns(patterns.to_vec()), |replay, from| replay.from(from));
        let replay = to.into_iter().fold(replay, |replay, to| replay.to(to)).open()?;
        options.start = start;
        Ok(Self { replay, end })
    }
}

impl EventStream for BoundedReplay {
    #[inline]
    fn next(&mut self, _: Duration) -> anyhow::Result<Option<Event<'_>>> {
        Ok(self.replay.next_event()?)
    }

    fn end(&self) -> Option<Edge> {
        Some(self.end)
    }

    fn subscriber_stats(&self) -> Option<Stats> {
        None
    }
}
