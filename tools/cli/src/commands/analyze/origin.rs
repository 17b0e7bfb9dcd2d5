//! Where the events come from, and what is known of those before the first and after the last.

use std::path::Path;
use std::time::Duration;

use tickcast_analytics::{Analyzer, Edge, Options};
use tickcast_gapfill::{Point, Replay, ReplayError};
use tickcast_subscriber::Start;
use tickcast_wire::{Channel, Event, Feed, Pattern, Seq, Source, Timestamp};

use super::Args;
use crate::exit::Usage;
use crate::options::past::{explain, replay_of};
use crate::options::subscription::{OrderArg, SlowArg};
use crate::subscription::Subscription;

pub(super) enum Origin {
    Live(Subscription),
    /// With what lies beyond its last event.
    Past(Box<Replay>, Edge),
}

/// The channels that a subscriber with these patterns follows.
fn followed(feed: &Feed, patterns: &[Pattern]) -> Vec<Channel> {
    let is_wanted =
        |channel: &Channel| patterns.iter().any(|pattern| feed.channels_for(pattern).any(|it| it == *channel));
    Channel::all(feed.channels.len()).filter(|channel| patterns.is_empty() || is_wanted(channel)).collect()
}

impl Origin {
    /// Tells `options` of the channels and the start.
    pub(super) fn open(args: &Args, options: &mut Options) -> anyhow::Result<Self> {
        let (live, feed) = (&args.subscription, args.subscription.feed.feed()?);
        options.report_at_end = args.replay.is_none() && !live.until_end;
        if let Some(place) = &args.replay {
            let from = match live.from {
                None | Some(Start::Earliest) => None,
                Some(Start::Seq(seq)) => Some(Point::Seq(seq)),
                Some(Start::Time(time)) => Some(Point::Time(time)),
                Some(_) => return Err(Usage("with --replay, --from is earliest, a number or a time".into()).into()),
            };
            return Self::open_past(args, place, from, &feed, options).map_err(explain);
        }
        let refusal = if live.group.is_some() {
            "--group would commit events whose windows are still open; resume with --from TIME, and split the work by patterns"
        } else if matches!(live.order, OrderArg::Topic) {
            "--order topic would make lateness depend on packet loss; leave it out"
        } else if matches!(live.slow, SlowArg::Conflate) {
            "--slow conflate would leave quotes out of windows in silence; use catch-up, drop or fail"
        } else {
            options.channels = followed(&feed, &args.patterns);
            options.start = if let Some(Start::Time(time)) = live.from { Edge::At(time) } else { Edge::Cut };
            return Ok(Self::Live(live.open(&args.patterns)?));
        };
        Err(Usage(refusal.into()).into())
    }

    fn open_past(
        args: &Args,
        place: &Path,
        from: Option<Point>,
        feed: &Feed,
        options: &mut Options,
    ) -> Result<Self, ReplayError> {
        let whole = || replay_of(place).feed(feed);
        let info = whole().open()?.info().clone();
        // An archive does not say which topics go where, but the feed file does.
        options.channels = match followed(feed, &args.patterns) {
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
        let (to, end) = match args.to {
            Some(Point::Time(time)) if !is_reversed(time) => {
                match chosen().from(Timestamp(time.0.saturating_add(1))).open() {
                    // The stream stops short of that time, so whether it has ended decides.
                    Err(ReplayError::Future { .. }) => (None, Edge::Cut),
                    _ => (args.to, Edge::At(time)),
                }
            }
            to => (to, Edge::Cut),
        };
        let replay = from.into_iter().fold(chosen().patterns(args.patterns.clone()), |replay, from| replay.from(from));
        let replay = to.into_iter().fold(replay, |replay, to| replay.to(to)).open()?;
        options.start = start;
        Ok(Self::Past(replay.into(), end))
    }

    #[inline]
    pub(super) fn next(&mut self, timeout: Duration) -> anyhow::Result<Option<Event<'_>>> {
        Ok(match self {
            Self::Live(subscription) => subscription.next_timeout(timeout)?,
            Self::Past(replay, _) => replay.next_event()?,
        })
    }

    /// After `next` has given nothing: what lies beyond the last event, if there will be no more.
    pub(super) fn edge(&self) -> Option<Edge> {
        match self {
            Self::Live(subscription) => subscription.is_finished().then_some(Edge::Whole),
            Self::Past(_, edge) => Some(*edge),
        }
    }

    /// Only once a live channel is heard is it known whether anything came before.
    pub(super) fn tell_start(&self, channel: Channel, analyzer: &mut Analyzer) {
        if matches!(self, Self::Live(subscription) if subscription.stats().started_at_first >> channel.0 & 1 == 1) {
            analyzer.starts_whole(channel);
        }
    }

    /// A subscriber's counters.
    pub(super) fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let stats = if let Self::Live(subscription) = self { Some(subscription.stats()) } else { None };
        stats.into_iter().flat_map(|stats| stats.named())
    }
}
