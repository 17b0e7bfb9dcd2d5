//! One channel's analysis: its watermark, windows and alerts. Nothing here depends on another channel.

pub(crate) mod revisions;

use std::collections::BTreeMap;

use tickcast_wire::{Channel, Message, Seq, Timestamp};

use crate::alerts::{Alerts, Cause};
use crate::clock::{Clock, Step};
use crate::kept_trades::KeptTrades;
use crate::losses::Losses;
use crate::market::Summaries;
use crate::missing_spans::MissingSpans;
use crate::record::Emit;
use crate::sample::Sample;
use crate::shape::{NEVER, TIME_LIMIT_NS};
use crate::topics::{TopicId, TopicKey, Topics};
use crate::windows::{Closed, Past, Windows};
use crate::{Options, Record, Shape, Span, Totals, Window};

/// Idle topics are first evicted when there are this many.
const FIRST_EVICTION: usize = 1024;

/// More losses than this are not told apart.
const MAX_SPANS: usize = 1024;

/// All that windows and alerts need of a message that is deferred.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PendingEvent {
    pub(crate) key: TopicKey,
    sample: Sample,
    cause: Cause,
}

/// A cancel that took a trade.
#[derive(Clone, Copy, Debug)]
struct Taken {
    seq: Seq,
    topic: TopicId,
    time: u64,
    trade_time: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct ChannelAnalysis {
    channel: Channel,
    shape: Shape,
    pub(crate) clock: Clock,
    /// Windows that end by this time are closed. Live it follows the clock, and in a replay all channels share it.
    pub(crate) watermark: u64,
    /// The end of the market's next window, which this channel may be the last to pass.
    next_market_end: u64,
    /// An event from the watermark up to this time closes no window and starts no new second, so it can be deferred.
    defer_until: u64,
    pub(crate) topics: Topics,
    evict_at: usize,
    has_evicted: bool,
    /// How many topics had only a past, at the last eviction.
    dormant: usize,
    windows: Windows,
    /// The market's windows, if they are not the same.
    market_windows: Option<Windows>,
    alerts: Option<Alerts>,
    pub(crate) losses: Losses,
    /// The missing spans when open windows were last reported at an end mark.
    pub(crate) reported_missing: MissingSpans,
    /// The missing spans that closed windows were last marked by.
    revised_missing: MissingSpans,
    /// `None` in a replay, which knows its cancels beforehand.
    trades: Option<KeptTrades>,
    /// Live, the latest cancel that took a trade of another time.
    latest_cancel: Option<Taken>,
    /// Late events that the market is yet to be told of, by the start of their pane and their topic.
    late_counts: BTreeMap<(u64, TopicId), u64>,
}

impl ChannelAnalysis {
    /// A replay knows beforehand what is `missing`, and keeps no past.
    pub(crate) fn new(channel: Channel, options: &Options, missing: Option<MissingSpans>) -> Self {
        let (shape, horizon) =
            (options.shape, missing.is_none().then(|| options.horizon / options.channels.len().max(1)));
        let losses = missing.map_or_else(|| Losses::new(options.start, MAX_SPANS), Losses::known);
        Self {
            channel,
            shape,
            clock: Clock::new(options.lateness),
            watermark: 0,
            next_market_end: 0,
            defer_until: 0,
            topics: Topics::default(),
            evict_at: FIRST_EVICTION,
            has_evicted: false,
            dormant: 0,
            windows: Windows::new(shape, horizon.map(|trades| trades / 4)),
            market_windows: (shape.of_market() != shape).then(|| Windows::new(shape.of_market(), None)),
            alerts: options.alerts.map(Alerts::new),
            reported_missing: MissingSpans::new(MAX_SPANS),
            revised_missing: losses.missing.clone(),
            losses,
            trades: horizon.map(KeptTrades::new),
            latest_cancel: None,
            late_counts: BTreeMap::new(),
        }
    }

    /// How many topics and parts of open windows it holds.
    pub(crate) fn held(&self) -> usize {
        let market_parts = self.market_windows.as_ref().map_or(0, |windows| windows.parts);
        self.topics.len() - self.dormant + self.windows.parts + market_parts
    }

    pub(crate) fn note_loss(&mut self) {
        self.alerts.iter_mut().for_each(Alerts::note_loss);
    }

    /// If the message can be deferred, moves the clock, and returns what is to be added later.
    #[inline(always)]
    pub(crate) fn defer(&mut self, message: &Message<'_>, sample: Sample) -> Option<PendingEvent> {
        let time = message.time().0;
        let is_plain = match sample {
            Sample::Trade(trade) => {
                !trade.is_left_out && self.latest_cancel.is_none_or(|it| it.seq + 1 != message.seq())
            }
            sample => !matches!(sample, Sample::Cancel { .. }),
        };
        if !(self.clock.watermark..self.defer_until).contains(&time) || !is_plain {
            return None;
        }
        let key = TopicKey::whole(message.topic_bytes())?;
        self.clock.observe_plain(time);
        Some(PendingEvent { key, sample, cause: message.into() })
    }

    /// Prefetches what [`Self::add_deferred`] will read.
    #[inline(always)]
    pub(crate) fn prefetch(&self, event: &PendingEvent, guess: TopicId) {
        self.topics.prefetch(guess);
        self.windows.pane_sums.prefetch(guess, matches!(event.sample, Sample::Quote { .. }));
        self.alerts.iter().for_each(|alerts| alerts.prefetch(guess));
    }

    /// Returns whether it may have taken more memory.
    #[inline(always)]
    pub(crate) fn add_deferred(&mut self, event: &mut PendingEvent, guess: TopicId, emit: &mut Emit<'_>) -> bool {
        let topic = if self.topics.has(guess, &event.key) { guess } else { self.id_of_key(&event.key) };
        self.add(topic, &mut event.sample, event.cause, false, emit)
    }

    /// Nothing closes before the watermark reaches this, whatever events come meanwhile.
    pub(crate) fn next_close(&self) -> u64 {
        self.next_market_end.min(self.windows.next_due()).min(self.windows.first_end(self.watermark))
    }

    /// To be called after any message that was not deferred, with when this channel's own clock next closes a window.
    pub(crate) fn update_defer_limit(&mut self, due: u64) {
        let (clock, next_second) = (&self.clock, self.alerts.as_ref().map_or(NEVER, Alerts::next_second_ns));
        let is_behind = clock.watermark >= due || clock.now() >= next_second;
        let is_unsettled = clock.ahead.is_some() || !self.losses.is_settled();
        let until = due.saturating_add(clock.lateness_ns).min(next_second).min(clock.least_reach()).min(TIME_LIMIT_NS);
        self.defer_until = if is_behind || is_unsettled { 0 } else { until };
    }

    pub(crate) fn stop_deferring(&mut self) {
        self.defer_until = 0;
    }

    /// Takes the time of a quote, a trade or a cancel.
    #[inline(always)]
    pub(crate) fn observe(&mut self, by: &Message<'_>, emit: &mut Emit<'_>) -> Step {
        let step = self.clock.observe(by.time().0);
        self.losses.observe(by.time().0, step, &self.clock);
        self.advance_alerts(step, by, emit);
        step
    }

    pub(crate) fn observe_watermark(&mut self, by: &Message<'_>, emit: &mut Emit<'_>) {
        let confirmed = self.clock.observe_watermark(by.time().0);
        self.losses.confirm(confirmed, &self.clock);
        self.advance_alerts(Step { confirmed, ..Step::default() }, by, emit);
    }

    #[inline(always)]
    fn advance_alerts(&mut self, step: Step, by: &Message<'_>, emit: &mut Emit<'_>) {
        let Some(alerts) = &mut self.alerts else { return };
        let mut advance = |alerts: &mut Alerts, time| {
            if time >= alerts.next_second_ns() {
                alerts.advance(time, by.into(), &self.topics, emit);
            }
        };
        if let Some(time) = step.confirmed {
            advance(alerts, time);
            alerts.confirm_ahead();
        } else if self.clock.ahead.is_none() {
            alerts.drop_ahead();
        }
        advance(alerts, self.clock.now());
    }

    /// Whether something closes if the watermark is raised to this.
    #[inline(always)]
    pub(crate) fn is_due(&self, watermark: u64) -> bool {
        watermark >= self.next_market_end.min(self.windows.next_due())
    }

    #[inline(always)]
    pub(crate) fn raise_watermark(&mut self, to: u64) {
        self.watermark = self.watermark.max(to);
        if self.watermark >= self.next_market_end {
            self.next_market_end = self.shape.of_market().pane_at(self.watermark).first_end;
        }
    }

    #[inline(always)]
    fn keep(&mut self, topic: TopicId, time: u64, sample: &mut Sample) {
        if let Some(trades) = &mut self.trades
            && let Sample::Trade(trade) = sample
        {
            trades.push(topic, time, trade);
        }
    }

    /// Adds an event that is not late. Returns whether it may have taken more memory.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        topic: TopicId,
        sample: &mut Sample,
        by: Cause,
        is_far_ahead: bool,
        emit: &mut Emit<'_>,
    ) -> bool {
        self.keep(topic, by.time.0, sample);
        if sample.is_left_out() {
            return true;
        }
        let mut grew = self.windows.add(topic, by.time.0, sample);
        if let Some(windows) = &mut self.market_windows {
            grew |= windows.add(topic, by.time.0, sample);
        }
        match &mut self.alerts {
            Some(alerts) if is_far_ahead => alerts.add_ahead(topic, sample, by, &self.topics, emit),
            Some(alerts) => alerts.add(topic, sample, by, &self.topics, emit),
            None => {}
        }
        grew
    }

    #[cold]
    fn id_of_key(&mut self, key: &TopicKey) -> TopicId {
        self.id_of(key.topic(&mut Default::default()))
    }

    pub(crate) fn id_of(&mut self, name: &[u8]) -> TopicId {
        if let Some(topic) = self.topics.find(name) {
            return topic;
        }
        if self.topics.len() >= self.evict_at {
            self.evict_idle_topics();
        }
        let topic = self.topics.insert(name);
        self.alerts.iter_mut().for_each(|alerts| alerts.insert_topic(topic));
        self.trades.iter_mut().for_each(|trades| trades.insert_topic(topic, self.has_evicted));
        self.windows.past.iter_mut().for_each(|past| past.insert_topic(topic, self.has_evicted));
        topic
    }

    /// Forgets the topics of which nothing is held. No figure depends on when this is done.
    pub(crate) fn evict_idle_topics(&mut self) {
        let (before, mut dormant) = (self.topics.len(), 0);
        self.topics.retain(|topic| {
            let is_active = self.windows.holds(topic)
                || self.market_windows.as_ref().is_some_and(|windows| windows.holds(topic))
                || self.alerts.as_ref().is_some_and(|alerts| alerts.remembers(topic));
            let has_past = self.windows.holds_closed(topic) || self.trades.as_ref().is_some_and(|it| it.holds(topic));
            dormant += usize::from(has_past && !is_active);
            is_active || has_past
        });
        self.dormant = dormant;
        self.has_evicted |= self.topics.len() < before;
        self.evict_at = FIRST_EVICTION.max(2 * self.topics.len());
    }

    pub(crate) fn next_due(&self) -> u64 {
        self.windows.next_due().min(self.market_windows.as_ref().map_or(NEVER, Windows::next_due))
    }

    /// Every window that ends by this time has been reported.
    pub(crate) fn passed(&self) -> u64 {
        self.watermark.min(self.next_due() - 1)
    }

    /// Closes the windows that end at [`Self::next_due`].
    pub(crate) fn close_next(&mut self, market: &mut Summaries, emit: &mut Emit<'_>) {
        let (end, channel, topics) = (self.next_due(), self.channel, &self.topics);
        let mut summarize =
            |topic, totals: &Totals| market.add(channel, end, topic, totals.messages(), totals.reported);
        if let Some(windows) = self.market_windows.as_mut().filter(|windows| windows.next_due() == end) {
            return windows.close_next(topics, |id, closed| summarize(topics.name(id), &closed.totals));
        }
        self.windows.close_next(topics, |id, Closed { start, totals, revised }| {
            let (topic, reach) = (topics.name(id), start.saturating_sub(self.shape.reach_ns()));
            let is_missing = self.losses.missing.overlap(reach, end);
            let has_changed = totals.messages() > totals.reported || totals.is_amended;
            if has_changed || is_missing != self.reported_missing.overlap(reach, end) {
                let incomplete = is_missing || totals.is_doubtful();
                let span = Span { start: Timestamp(start), end: Timestamp(end), incomplete, revised };
                emit(Record::Window(Window { channel, topic, span, totals: &totals }));
            }
            if self.market_windows.is_none() {
                summarize(topic, &totals);
            }
        });
    }

    #[inline]
    pub(crate) fn has_revisions(&self) -> bool {
        self.windows.past.as_ref().is_some_and(Past::is_amended)
            || self.losses.changes.any.is_some()
            || !self.late_counts.is_empty()
    }

    /// To be called after windows have closed.
    pub(crate) fn forget(&mut self) {
        self.windows.past.iter_mut().for_each(|past| past.forget(self.shape, self.watermark));
    }

    pub(crate) fn mark_reported(&mut self) {
        self.market_windows.iter_mut().chain([&mut self.windows]).for_each(Windows::mark_reported);
        self.reported_missing.clone_from(&self.losses.missing);
    }
}
