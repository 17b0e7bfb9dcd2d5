//! Gives each event to its channel, and reports a market summary once every channel has passed its end.

use tickcast_wire::{Body, Channel, Event, Message, Notice, Session, Timestamp, Via};

use crate::backlog::{BACKLOG_EVENTS, Backlog};
use crate::lane::Lane;
use crate::market::Summaries;
use crate::shape::TIME_LIMIT_NS;
use crate::topics::NO_TOPIC;
use crate::totals::Sample;
use crate::windows::NEVER;
use crate::{Edge, Late, Options, Record, Span};

/// Turns a stream's events into [`Record`]s. Each channel's events must come in the order of their numbers.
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
    options: Options,
    lanes: Vec<Lane>,
    /// For each channel's number, its place in `lanes`.
    places: [Option<u8>; 256],
    market: Summaries,
    stats: Stats,
    backlog: Backlog,
    /// The sessions that the stream has left. One that comes back does not start at its first message.
    left: Vec<Session>,
}

/// What became of the messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Quotes and trades that are in windows.
    pub analyzed: u64,
    /// Quotes and trades that came too late.
    pub late: u64,
    /// Other kinds but watermarks, values from a snapshot, trades with no price, and times after the year 2262.
    pub ignored: u64,
    /// Windows that are in no market summary, since it could not wait for their channel.
    pub unsummarized: u64,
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
        let (lanes, market, stats, left) = Default::default();
        let mut analyzer = Self { options, lanes, places: [None; 256], market, stats, backlog: Backlog::new(), left };
        for channel in analyzer.options.channels.clone() {
            analyzer.place_of(channel);
        }
        analyzer
    }

    /// What became of the messages so far.
    pub fn stats(&self) -> Stats {
        Stats { unsummarized: self.stats.unsummarized + self.market.missed, ..self.stats }
    }

    /// Says, before a channel's first event, that it is read from its first number although the start is
    /// [`Edge::Cut`]. The first message shows this by itself, unless a pattern leaves it out.
    pub fn starts_whole(&mut self, channel: Channel) {
        let place = self.place_of(channel);
        self.lanes[place].join(true);
    }

    /// Takes the next event, and gives `emit` the records that follow from it.
    pub fn push(&mut self, event: &Event<'_>, mut emit: impl FnMut(Record<'_>)) -> Result<(), LimitError> {
        self.push_buffered(event, &mut emit).and(self.flush(emit))
    }

    /// As [`push`](Self::push), and faster with many topics, but the records of up to 63 messages may wait for a later
    /// call. Call [`flush`](Self::flush) before waiting for more events. A notice never waits.
    #[inline(always)]
    pub fn push_buffered(&mut self, event: &Event<'_>, mut emit: impl FnMut(Record<'_>)) -> Result<(), LimitError> {
        match event {
            Event::Message(message) => {
                let place = self.place_of(message.channel());
                let Some(entry) = self.lanes[place].defer(message) else {
                    return self.push_undeferred(place, message, &mut emit);
                };
                self.stats.analyzed += 1;
                if self.backlog.push(place, entry) { self.work_off_backlog(&mut emit) } else { Ok(()) }
            }
            Event::Notice(notice) => {
                let within_limit = self.work_off_backlog(&mut emit);
                self.push_notice(notice, &mut emit);
                within_limit
            }
        }
    }

    /// Gives `emit` the records that [`push_buffered`](Self::push_buffered) still owes.
    pub fn flush(&mut self, mut emit: impl FnMut(Record<'_>)) -> Result<(), LimitError> {
        self.work_off_backlog(&mut emit)
    }

    /// Reports all that is open. `edge` says what would have come next on the channels that have not ended.
    pub fn finish(mut self, edge: Edge, mut emit: impl FnMut(Record<'_>)) -> Stats {
        // Nothing more will be held, so the limit no longer matters.
        let _ = self.work_off_backlog(&mut emit);
        self.close_all(edge, &mut emit);
        self.stats()
    }

    #[inline(always)]
    fn place_of(&mut self, channel: Channel) -> usize {
        self.places[channel.index()].unwrap_or_else(|| self.follow(channel)).into()
    }

    #[cold]
    fn follow(&mut self, channel: Channel) -> u8 {
        self.lanes.push(Lane::new(channel, &self.options));
        *self.places[channel.index()].insert((self.lanes.len() - 1) as u8)
    }

    /// Most of an event's cost would be waiting for its topic's state. In tight loops, many such waits overlap.
    #[inline(never)]
    fn work_off_backlog(&mut self, emit: &mut dyn FnMut(Record<'_>)) -> Result<(), LimitError> {
        let (entries, mut guesses, mut grew) = (self.backlog.take(), [NO_TOPIC; BACKLOG_EVENTS], false);
        for ((place, entry), guess) in entries.clone().zip(&mut guesses) {
            *guess = self.lanes[place].guess(entry);
        }
        for ((place, entry), &guess) in entries.clone().zip(&guesses) {
            self.lanes[place].prefetch(entry, guess);
        }
        for ((place, entry), &guess) in entries.zip(&guesses) {
            grew |= self.lanes[place].add_deferred(entry, guess, emit);
        }
        if grew { self.check_limit() } else { Ok(()) }
    }

    #[inline(never)]
    fn push_undeferred(
        &mut self,
        place: usize,
        message: &Message<'_>,
        emit: &mut dyn FnMut(Record<'_>),
    ) -> Result<(), LimitError> {
        let within_limit = self.work_off_backlog(emit).and(self.push_message(place, message, emit));
        self.lanes[place].foresee_calm();
        within_limit
    }

    fn push_message(
        &mut self,
        place: usize,
        message: &Message<'_>,
        emit: &mut dyn FnMut(Record<'_>),
    ) -> Result<(), LimitError> {
        let time = message.time().0;
        // A snapshot has only each topic's last value, and a window made of that would be wrong.
        if message.via() == Via::Snapshot || time >= TIME_LIMIT_NS {
            self.stats.ignored += 1;
            return Ok(());
        }
        let lane = &mut self.lanes[place];
        lane.hear(message.seq());
        let Some(sample) = Sample::of(message) else {
            if !matches!(message.body(), Body::Watermark) {
                self.stats.ignored += 1;
            } else if lane.raise_watermark(time, message, emit) {
                self.close_due(place, emit);
            }
            return Ok(());
        };
        if lane.is_late(time) {
            self.stats.late += 1;
            emit(Record::Late(Late { message: *message, watermark: Timestamp(lane.watermark) }));
            return Ok(());
        }
        if lane.advance(message, emit) {
            self.close_due(place, emit);
        }
        self.stats.analyzed += 1;
        if self.lanes[place].add(message, &sample, emit) { self.check_limit() } else { Ok(()) }
    }

    fn check_limit(&mut self) -> Result<(), LimitError> {
        let limit = self.options.max_open.min(u32::MAX as usize / 2);
        let held = |lanes: &[Lane]| lanes.iter().map(Lane::held).sum::<usize>();
        if held(&self.lanes) <= limit {
            return Ok(());
        }
        self.lanes.iter_mut().for_each(Lane::sweep);
        if held(&self.lanes) <= limit { Ok(()) } else { Err(LimitError(limit)) }
    }

    fn push_notice(&mut self, notice: &Notice, emit: &mut dyn FnMut(Record<'_>)) {
        self.lanes.iter_mut().for_each(Lane::end_calm);
        match *notice {
            Notice::Lost { channel, .. } | Notice::Break { channel, .. } => {
                let place = self.place_of(channel);
                let lane = &mut self.lanes[place];
                lane.miss_from(lane.watermark);
                lane.ended = false;
            }
            Notice::End { channel, .. } => {
                let place = self.place_of(channel);
                let news = !std::mem::replace(&mut self.lanes[place].ended, true);
                if news && self.options.report_at_end && self.lanes.iter().all(|lane| lane.ended) {
                    // The stream may yet go on, and a run that never saw this mark must come to the same windows.
                    self.clone().close_all(Edge::Whole, emit);
                    self.lanes.iter_mut().for_each(Lane::mark_reported);
                    self.market.mark_reported();
                }
            }
            Notice::Session { previous, current } => {
                self.close_all(Edge::Cut, emit);
                let mut left = std::mem::take(&mut self.left);
                let returns = left.extract_if(.., |session| *session == current).count() > 0;
                left.push(previous);
                let options = Options { start: if returns { Edge::Cut } else { Edge::Whole }, ..self.options.clone() };
                *self = Self { stats: self.stats(), left, ..Self::new(options) };
            }
            _ => {}
        }
    }

    /// One end at a time, so that summaries leave as fast as they are made.
    #[inline(never)]
    fn close_due(&mut self, place: usize, emit: &mut dyn FnMut(Record<'_>)) {
        self.release_summaries(emit);
        while self.lanes[place].next_due() <= self.lanes[place].watermark {
            self.lanes[place].close_next(&mut self.market, emit);
            self.release_summaries(emit);
        }
    }

    fn close_all(&mut self, edge: Edge, emit: &mut dyn FnMut(Record<'_>)) {
        for lane in &mut self.lanes {
            match edge {
                Edge::Cut if !lane.ended => lane.miss_from(lane.watermark),
                Edge::At(last) => lane.miss_from(last.0.saturating_add(1)),
                Edge::Cut | Edge::Whole => {}
            }
            lane.watermark = NEVER;
        }
        self.release_summaries(emit);
        while let Some(lane) =
            self.lanes.iter_mut().filter(|lane| lane.next_due() != NEVER).min_by_key(|lane| lane.next_due())
        {
            lane.close_next(&mut self.market, emit);
            self.release_summaries(emit);
        }
    }

    fn release_summaries(&mut self, emit: &mut dyn FnMut(Record<'_>)) {
        let passed = || self.lanes.iter().map(Lane::passed).min().unwrap_or(NEVER);
        while let Some((end, summary)) = self.market.release(passed, self.options.max_open) {
            let start = end.saturating_sub(self.options.shape.length_ns);
            let incomplete = end > passed() || self.lanes.iter().any(|lane| lane.holes.overlap(start, end));
            let was_incomplete = self.lanes.iter().any(|lane| lane.reported_holes.overlap(start, end));
            if summary.messages > summary.reported || incomplete != was_incomplete {
                let revised = summary.reported > 0;
                summary.report(Span { start: Timestamp(start), end: Timestamp(end), incomplete, revised }, emit);
            }
        }
    }
}
