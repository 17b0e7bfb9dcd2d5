//! Gives each event to its channel, and reports a market summary once every channel has passed its end.

use tickcast_wire::{Body, Channel, Event, Message, Notice, Seq, Session, Timestamp};

use crate::channel::{ChannelAnalysis, PendingEvent, revisions};
use crate::market::{KEPT_SUMMARIES, Summaries};
use crate::missing_spans::MissingSpans;
use crate::record::Emit;
use crate::sample::{Sample, cancel_of, is_timed};
use crate::shape::NEVER;
use crate::topics::NO_TOPIC;
use crate::{Edge, Late, Options, Record, Stats};

/// Enough for many cache misses to overlap, and few enough that what was prefetched is still cached when it is used.
const MAX_PENDING: usize = 64;

/// Revisions wait for at most this many late events and cancels, so that a burst of them revises a window only once.
const MAX_AMENDMENTS: usize = 4096;

/// Turns a live stream's events into [`Record`]s. Each channel's events must come in the order of their sequence numbers.
///
/// A late event, a cancel or a loss revises windows that were reported, as far back as [`Options::horizon`] keeps them.
/// For a replay, [`ReplayAnalyzer`](crate::ReplayAnalyzer) needs no revisions and has no horizon.
///
/// ```
/// # use std::time::Duration;
/// # use tickcast_analytics::{Analyzer, Edge, Options, Record, Shape};
/// # use tickcast_wire::{*, internal::*};
/// # let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(0), Seq::FIRST), [0; 256]);
/// # for (price, size) in [(10, 1), (14, 3)] {
/// #     let trade = Trade::new(Decimal::from(price), Decimal::from(size));
/// #     assert!(builder.push(&mut buffer, &Tick::new("EQ/US/NYSE/IBM", Timestamp(1), trade)?, 0));
/// # }
/// # builder.seal(&mut buffer, Timestamp(1));
/// # let one_at_10_and_three_at_14 = Frame::parse(&buffer)?.messages(Via::Live).map(Event::Message);
/// let mut analyzer = Analyzer::new(Options::new(Shape::tumbling(Duration::from_secs(60))?));
/// let mut prices = Vec::new();
/// let mut keep = |record: Record<'_>| {
///     if let Record::Window(window) = record {
///         prices.extend(window.totals.vwap());
///     }
/// };
/// for event in one_at_10_and_three_at_14 {
///     analyzer.push(&event, &mut keep)?;
/// }
/// analyzer.finish(Edge::Whole, &mut keep);
/// assert_eq!(prices, [Decimal::from(13)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Analyzer {
    pub(crate) options: Options,
    pub(crate) channels: Vec<ChannelAnalysis>,
    /// For each channel's number, its index in `channels`.
    indexes: [Option<u8>; 256],
    market: Summaries,
    pub(crate) stats: Stats,
    /// Events that are held back, each with its channel's index, so that their topics' state is prefetched all at once.
    pending: Vec<(usize, PendingEvent)>,
    /// The sessions that the stream has left. One that comes back does not start at its first message.
    past_sessions: Vec<Session>,
    amendments: usize,
}

/// More is open than [`Options::max_open`] allows. The event was taken, and [`Analyzer::finish`] reports what is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "more than {0} topics and parts of windows are open; use fewer topics, a shorter window or less lateness, or raise the limit"
)]
pub struct LimitError(usize);

impl Analyzer {
    /// An analysis that has seen nothing.
    pub fn new(options: Options) -> Self {
        let mut analyzer = Self::empty(options, KEPT_SUMMARIES);
        for channel in analyzer.options.channels.clone() {
            analyzer.index_of(channel);
        }
        analyzer
    }

    pub(crate) fn empty(options: Options, kept_summaries: usize) -> Self {
        let (channels, stats, pending, past_sessions, amendments) = Default::default();
        let market = Summaries::new(kept_summaries);
        Self { options, channels, indexes: [None; 256], market, stats, pending, past_sessions, amendments }
    }

    /// What became of the messages so far.
    pub fn stats(&self) -> Stats {
        Stats { unsummarized: self.stats.unsummarized + self.market.missed, ..self.stats }
    }

    /// Says, before a channel's first event, that it is read from its first sequence number although the start is
    /// [`Edge::Cut`]. The first message shows this by itself, unless a pattern leaves it out.
    pub fn starts_whole(&mut self, channel: Channel) {
        let index = self.index_of(channel);
        self.channels[index].losses.join(true);
    }

    /// Takes the next event, and gives `emit` the records that follow from it.
    pub fn push(&mut self, event: &Event<'_>, mut emit: impl FnMut(Record<'_>)) -> Result<(), LimitError> {
        self.push_buffered(event, &mut emit).and(self.flush(emit))
    }

    /// As [`push`](Self::push), and faster with many topics, but the records of up to 63 messages may wait for a later
    /// call, and so may revisions, which are then fewer. Call [`flush`](Self::flush) before waiting for more events. A
    /// notice never waits.
    #[inline(always)]
    pub fn push_buffered(&mut self, event: &Event<'_>, mut emit: impl FnMut(Record<'_>)) -> Result<(), LimitError> {
        match event {
            Event::Message(message) => {
                let index = self.index_of(message.channel());
                let sample = Sample::of(message, self.options.leave_out);
                if let Some(event) = sample.and_then(|sample| self.channels[index].defer(message, sample)) {
                    return self.add_pending(index, event, &mut emit);
                }
                let result = self.process_pending(&mut emit).and(self.push_message(index, message, &mut emit));
                let analysis = &mut self.channels[index];
                analysis.update_defer_limit(analysis.next_close());
                result
            }
            Event::Notice(notice) => {
                let within_limit = self.process_pending(&mut emit);
                self.push_notice(notice, &mut emit);
                emit(Record::Notice(*notice));
                within_limit
            }
        }
    }

    /// Gives `emit` the records that [`push_buffered`](Self::push_buffered) still holds back.
    pub fn flush(&mut self, mut emit: impl FnMut(Record<'_>)) -> Result<(), LimitError> {
        let within_limit = self.process_pending(&mut emit);
        self.revise(&mut emit);
        within_limit
    }

    /// Reports all that is open. `edge` says what would have come next on the channels that have not ended.
    pub fn finish(mut self, edge: Edge, mut emit: impl FnMut(Record<'_>)) -> Stats {
        // Nothing more will be held, so the limit no longer matters.
        let _ = self.process_pending(&mut emit);
        self.close_at(edge, &mut emit);
        self.stats()
    }

    #[inline(always)]
    pub(crate) fn index_of(&mut self, channel: Channel) -> usize {
        self.indexes[channel.index()].unwrap_or_else(|| self.follow(channel, None)).into()
    }

    #[cold]
    pub(crate) fn follow(&mut self, channel: Channel, missing: Option<MissingSpans>) -> u8 {
        self.channels.push(ChannelAnalysis::new(channel, &self.options, missing));
        *self.indexes[channel.index()].insert((self.channels.len() - 1) as u8)
    }

    #[inline(always)]
    pub(crate) fn add_pending(
        &mut self,
        index: usize,
        event: PendingEvent,
        emit: &mut Emit<'_>,
    ) -> Result<(), LimitError> {
        self.stats.analyzed += 1;
        self.pending.push((index, event));
        if self.pending.len() == MAX_PENDING { self.process_pending(emit) } else { Ok(()) }
    }

    /// Most of an event's cost would be cache misses on its topic's state. In separate tight loops, many overlap.
    #[inline(never)]
    pub(crate) fn process_pending(&mut self, emit: &mut Emit<'_>) -> Result<(), LimitError> {
        let (mut guesses, mut grew) = ([NO_TOPIC; MAX_PENDING], false);
        for ((index, event), guess) in self.pending.iter().zip(&mut guesses) {
            *guess = self.channels[*index].topics.guess(&event.key);
        }
        for ((index, event), &guess) in self.pending.iter().zip(&guesses) {
            self.channels[*index].prefetch(event, guess);
        }
        for ((index, event), &guess) in self.pending.iter_mut().zip(&guesses) {
            grew |= self.channels[*index].add_deferred(event, guess, emit);
        }
        self.pending.clear();
        if grew { self.check_limit() } else { Ok(()) }
    }

    #[inline(never)]
    fn push_message(&mut self, index: usize, message: &Message<'_>, emit: &mut Emit<'_>) -> Result<(), LimitError> {
        let time = message.time().0;
        if !is_timed(message) {
            self.stats.ignored += 1;
            return Ok(());
        }
        let analysis = &mut self.channels[index];
        analysis.losses.ended = false;
        analysis.losses.join(message.seq() == Seq::FIRST);
        let Some(mut sample) = Sample::of(message, self.options.leave_out) else {
            if message.body() == Body::Watermark {
                analysis.observe_watermark(message, emit);
                self.follow_clock(index, emit);
            } else {
                self.stats.ignored += 1;
            }
            return Ok(());
        };
        let step = analysis.observe(message, emit);
        self.follow_clock(index, emit);
        let analysis = &mut self.channels[index];
        let topic = analysis.id_of(message.topic_bytes());
        if let Sample::Cancel { is_unmatched } = &mut sample
            && let Some(cancel) = cancel_of(message)
        {
            *is_unmatched = !revisions::cancel(analysis, topic, (message.seq(), time), cancel, &mut self.stats, emit);
            self.amendments += 1;
        } else if let Sample::Trade(trade) = &mut sample {
            revisions::check_correction(analysis, topic, (message.seq(), time), trade);
        }
        self.stats.count(&sample);
        let mut grew = true;
        if self.options.shape.is_late(time, analysis.watermark) {
            if !sample.is_left_out() {
                self.stats.late += 1;
                emit(Record::Late(Late { message: *message, watermark: Timestamp(analysis.watermark) }));
            }
            revisions::add_late(analysis, topic, time, sample, &mut self.stats, emit);
            self.amendments += 1;
        } else {
            grew = analysis.add(topic, &mut sample, message.into(), step.is_far_ahead, emit);
        }
        if self.amendments >= MAX_AMENDMENTS {
            self.revise(emit);
        }
        if grew { self.check_limit() } else { Ok(()) }
    }

    pub(crate) fn check_limit(&mut self) -> Result<(), LimitError> {
        let limit = self.options.max_open.min(u32::MAX as usize / 2);
        let held = |channels: &[ChannelAnalysis]| channels.iter().map(ChannelAnalysis::held).sum::<usize>();
        if held(&self.channels) <= limit {
            return Ok(());
        }
        self.channels.iter_mut().for_each(ChannelAnalysis::evict_idle_topics);
        if held(&self.channels) <= limit { Ok(()) } else { Err(LimitError(limit)) }
    }

    fn push_notice(&mut self, notice: &Notice, emit: &mut Emit<'_>) {
        self.channels.iter_mut().for_each(ChannelAnalysis::stop_deferring);
        let mut has_just_ended = false;
        if let Some(index) = notice.channel().filter(|_| affects_windows(notice)).map(|channel| self.index_of(channel))
        {
            let analysis = &mut self.channels[index];
            has_just_ended = !analysis.losses.ended;
            analysis.losses.take_notice(notice, &analysis.clock);
            if notice.is_loss() {
                analysis.note_loss();
            }
        }
        self.revise(emit);
        let has_ended = has_just_ended && self.channels.iter().all(|analysis| analysis.losses.ended);
        match *notice {
            Notice::End { .. } if has_ended && self.options.report_at_end => {
                // The stream may continue, and a run that never saw this mark must get the same windows.
                self.clone().close_all(emit);
                self.channels.iter_mut().for_each(ChannelAnalysis::mark_reported);
                self.market.mark_reported();
            }
            Notice::Session { previous, current } => {
                self.close_at(Edge::Cut, emit);
                let mut past_sessions = std::mem::take(&mut self.past_sessions);
                let returns = past_sessions.extract_if(.., |session| *session == current).count() > 0;
                past_sessions.push(previous);
                let options = Options { start: if returns { Edge::Cut } else { Edge::Whole }, ..self.options.clone() };
                *self = Self { stats: self.stats(), past_sessions, ..Self::new(options) };
            }
            _ => {}
        }
    }

    /// Reports again the closed windows and summaries that have changed.
    fn revise(&mut self, emit: &mut Emit<'_>) {
        self.amendments = 0;
        if self.channels.iter().any(ChannelAnalysis::has_revisions) {
            for analysis in self.channels.iter_mut().filter(|analysis| analysis.has_revisions()) {
                revisions::revise(analysis, &mut self.market, emit);
            }
            self.revise_summaries(emit);
        }
    }

    fn revise_summaries(&mut self, emit: &mut Emit<'_>) {
        let is_missing = |start, end| self.channels.iter().any(|analysis| analysis.losses.missing.overlap(start, end));
        self.market.revise(self.options.shape.length_ns, is_missing, emit);
        self.release_summaries(emit);
    }

    /// Raises a channel's watermark to its clock's, and closes what that passes.
    #[inline(always)]
    fn follow_clock(&mut self, index: usize, emit: &mut Emit<'_>) {
        let analysis = &mut self.channels[index];
        if analysis.is_due(analysis.clock.watermark) {
            self.close_due(index, emit);
        } else {
            analysis.raise_watermark(analysis.clock.watermark);
        }
    }

    /// Closes one end time after another, so that summaries are released as fast as they are made.
    #[inline(never)]
    fn close_due(&mut self, index: usize, emit: &mut Emit<'_>) {
        if self.channels[index].has_revisions() {
            revisions::revise(&mut self.channels[index], &mut self.market, emit);
            self.revise_summaries(emit);
        }
        let watermark = self.channels[index].clock.watermark;
        self.channels[index].raise_watermark(watermark);
        self.release_summaries(emit);
        while self.channels[index].next_due() <= watermark {
            self.channels[index].close_next(&mut self.market, emit);
            self.release_summaries(emit);
        }
        self.channels[index].forget();
    }

    fn close_at(&mut self, edge: Edge, emit: &mut Emit<'_>) {
        self.channels.iter_mut().for_each(|analysis| analysis.losses.finish(edge, &analysis.clock));
        self.revise(emit);
        self.close_all(emit);
    }

    pub(crate) fn close_all(&mut self, emit: &mut Emit<'_>) {
        self.channels.iter_mut().for_each(|analysis| analysis.watermark = NEVER);
        self.close_together(NEVER - 1, emit);
    }

    /// Closes every channel's windows that end by `watermark`, in the order of their ends.
    pub(crate) fn close_together(&mut self, watermark: u64, emit: &mut Emit<'_>) {
        self.release_summaries(emit);
        while let Some(analysis) = self.channels.iter_mut().min_by_key(|analysis| analysis.next_due())
            && analysis.next_due() <= watermark
        {
            analysis.close_next(&mut self.market, emit);
            self.release_summaries(emit);
        }
    }

    fn release_summaries(&mut self, emit: &mut Emit<'_>) {
        let passed = || self.channels.iter().map(ChannelAnalysis::passed).min().unwrap_or(NEVER);
        while let Some((end, summary)) = self.market.release(passed, self.options.max_open) {
            let start = end.saturating_sub(self.options.shape.length_ns);
            let is_missing = self.channels.iter().any(|analysis| analysis.losses.missing.overlap(start, end));
            let was_missing = self.channels.iter().any(|analysis| analysis.reported_missing.overlap(start, end));
            let mut figures = summary.into_figures(end > passed(), was_missing);
            figures.report(start, end, is_missing, emit);
            self.market.keep(end, figures);
        }
    }
}

/// Other notices do not make summaries wait for their channel.
fn affects_windows(notice: &Notice) -> bool {
    notice.is_loss() || matches!(notice, Notice::End { .. } | Notice::SourceStale { .. } | Notice::SourceLive { .. })
}
