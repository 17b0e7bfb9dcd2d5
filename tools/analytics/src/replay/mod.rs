//! Analyzes a stream that can be read again. Each window is reported once, final and in order, however the events lie.
//!
//! A survey comes first, then a reading that pairs cancels with trades if there are any, and then the windows.

mod cancels;
mod error;
mod in_order;
mod last_reading;
mod sorter;
mod survey;

use tickcast_wire::internal::Kind;
use tickcast_wire::{Event, Source};

use crate::record::Emit;
use crate::sample::Sample;
use crate::{Edge, Options, Record, Stats};
use cancels::Cancels;
pub use error::AnalysisError;
use error::Fault;
use last_reading::LastReading;
use survey::Survey;

/// The most events in a step.
const STEP_EVENTS: usize = 4096;

type Open<'a, S> = Box<dyn FnMut() -> Result<S, <S as Source>::Error> + Send + 'a>;

/// Turns a replay into [`Record`]s that are never revised. No event is late, and cancelled trades are in no window.
///
/// It reads the replay twice, or three times if there are cancels. Events that are out of order are sorted, on disk
/// if they pass [`Options::sort_bytes`].
///
/// ```no_run
/// use std::time::Duration;
/// use tickcast_analytics::{Options, Record, ReplayAnalyzer, Shape};
/// use tickcast_gapfill::Replay;
///
/// let options = Options::new(Shape::tumbling(Duration::from_secs(60))?);
/// ReplayAnalyzer::new(options, || Replay::of_directory("state").open()).run(|record| {
///     if let Record::Window(bar) = record {
///         println!("{} {} {:?} {}", bar.span.start, bar.topic, bar.totals.close(), bar.span.incomplete);
///     }
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ReplayAnalyzer<'a, S: Source> {
    options: Options,
    open: Open<'a, S>,
    open_later: Option<Open<'a, S>>,
    end: Edge,
    count: Option<u64>,
    reading: Reading,
    source: Option<S>,
    /// How many more market events this reading may take, if there is a `count`.
    count_left: u64,
    survey: Survey,
    cancels: Cancels,
    last: Option<LastReading>,
}

/// In their order. Those of what comes later are only for its cancels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    Survey,
    SurveyLater,
    Pair,
    PairLater,
    Last,
    Done,
}

impl<'a, S: Source> ReplayAnalyzer<'a, S> {
    /// `open` must give the same events each time, though more may follow them.
    pub fn new(options: Options, open: impl FnMut() -> Result<S, S::Error> + Send + 'a) -> Self {
        Self {
            open: Box::new(open),
            open_later: None,
            end: Edge::Cut,
            count: None,
            reading: Reading::Survey,
            source: None,
            count_left: 0,
            survey: Survey::new(&options),
            cancels: Cancels::default(),
            last: None,
            options,
        }
    }

    /// Says what lies beyond the last event. By default it is [`Edge::Cut`], which spares a channel that has its end mark.
    #[must_use]
    pub fn end(self, end: Edge) -> Self {
        Self { end, ..self }
    }

    /// Also applies the cancels among the events that `open` gives, which follow the replay's. They make no windows.
    #[must_use]
    pub fn cancels_from(self, open: impl FnMut() -> Result<S, S::Error> + Send + 'a) -> Self {
        Self { open_later: Some(Box::new(open)), ..self }
    }

    /// Cuts the replay after this many messages that have a topic.
    #[must_use]
    pub fn count(self, count: impl Into<Option<u64>>) -> Self {
        Self { count: count.into(), ..self }
    }

    /// Gives `emit` every record. After an error, the last are the windows that were open, marked as incomplete.
    pub fn run(mut self, mut emit: impl FnMut(Record<'_>)) -> Result<Stats, AnalysisError<S::Error>> {
        let outcome = std::iter::repeat_with(|| self.step(&mut emit)).find(|more| !matches!(more, Ok(true)));
        let stats = self.finish(emit);
        outcome.transpose().map(|_| stats)
    }

    /// Takes a few thousand events, and returns whether there is more to do. Early steps give no records. After `false`
    /// or an error, or to stop early, call [`finish`](Self::finish).
    pub fn step(&mut self, mut emit: impl FnMut(Record<'_>)) -> Result<bool, AnalysisError<S::Error>> {
        let has_more = match self.reading {
            Reading::Done => return Ok(false),
            _ => self.read(&mut emit)?,
        };
        if !has_more {
            self.source.take_if(|_| self.reading != Reading::Last);
            self.reading = self.next_reading().map_err(|fault| fault.explain(&self.options))?;
        }
        Ok(self.reading != Reading::Done)
    }

    /// The replay that is being read or, at the end, was read last.
    pub fn source(&self) -> Option<&S> {
        self.source.as_ref()
    }

    /// What became of the messages so far.
    pub fn stats(&self) -> Stats {
        self.last
            .as_ref()
            .map(|last| Stats { reordered: last.reordered, ..last.in_order.analyzer.stats() })
            .unwrap_or_default()
    }

    /// Reports the windows that are open. If [`step`](Self::step) has not come to the end, they are incomplete.
    pub fn finish(self, mut emit: impl FnMut(Record<'_>)) -> Stats {
        let Some(LastReading { in_order, reordered, .. }) = self.last else { return Stats::default() };
        Stats { reordered, ..in_order.finish(self.reading == Reading::Done, &mut emit) }
    }

    /// Returns whether this reading has more.
    fn read(&mut self, emit: &mut Emit<'_>) -> Result<bool, AnalysisError<S::Error>> {
        let is_later = matches!(self.reading, Reading::SurveyLater | Reading::PairLater);
        let source = match (&mut self.source, &mut self.open_later) {
            (Some(source), _) => source,
            (_, None) if is_later => return Ok(false),
            (none, later) => {
                self.count_left = self.count.filter(|_| !is_later).unwrap_or(u64::MAX);
                let open = later.as_mut().filter(|_| is_later).unwrap_or(&mut self.open);
                none.insert(open().map_err(AnalysisError::Source)?)
            }
        };
        let (options, survey, cancels) = (&self.options, &mut self.survey, &mut self.cancels);
        let mut events = Events { source, count_left: self.count.map(|_| &mut self.count_left), options };
        match (self.reading, &mut self.last) {
            (_, Some(last)) if last.is_behind() => {
                for _ in 0..STEP_EVENTS {
                    if last.is_behind() {
                        last.put_back(cancels, emit).map_err(|fault| fault.explain(options))?;
                    }
                }
                Ok(true)
            }
            (_, Some(last)) => events.take(|event| {
                match event {
                    Event::Message(message) => last.take_message(message, cancels, emit)?,
                    Event::Notice(notice) => last.take_notice(notice, emit)?,
                }
                Ok(!last.is_behind())
            }),
            (Reading::Survey, _) => events.take(|event| match event {
                Event::Message(message) => survey.take_message(message, cancels).map(|()| true),
                Event::Notice(notice) => survey.take_notice(notice).map(|()| true),
            }),
            (Reading::SurveyLater, _) => events.take(|event| survey.take_later(event, cancels).map(|()| true)),
            _ => events.take(|event| {
                if let Event::Message(message) = event
                    && let Some(sample) = Sample::of(message, options.leave_out)
                {
                    cancels.pair(message, &sample);
                }
                Ok(true)
            }),
        }
    }

    fn next_reading(&mut self) -> Result<Reading, Fault> {
        Ok(match self.reading {
            Reading::Survey => {
                if self.count.is_some() && self.count_left == 0 {
                    self.end = Edge::Cut;
                    self.open_later = None;
                }
                Reading::SurveyLater
            }
            Reading::SurveyLater if self.cancels.count > 0 => Reading::Pair,
            Reading::Pair => Reading::PairLater,
            Reading::SurveyLater | Reading::PairLater => {
                self.cancels.finish_pairing();
                let aside = self.survey.sorter.finish().map_err(Fault::Spill)?;
                self.last = Some(LastReading::new(&self.options, self.survey.finish(self.end, &self.cancels), aside));
                Reading::Last
            }
            _ if self.last.as_ref().is_some_and(LastReading::has_read_all) => Reading::Done,
            Reading::Last | Reading::Done => return Err(Fault::Changed),
        })
    }
}

/// One step's part of a reading.
struct Events<'a, S> {
    source: &'a mut S,
    count_left: Option<&'a mut u64>,
    options: &'a Options,
}

impl<S: Source> Events<'_, S> {
    /// Gives `each` events for as long as it asks for more. Returns whether the reading has more.
    #[inline(always)]
    fn take(
        &mut self,
        mut each: impl FnMut(&Event<'_>) -> Result<bool, Fault>,
    ) -> Result<bool, AnalysisError<S::Error>> {
        for _ in 0..STEP_EVENTS {
            if self.count_left.as_deref() == Some(&0) {
                return Ok(false);
            }
            // By reference, since moving an event that was just written costs as much as reading it.
            let next = self.source.next_event();
            let Ok(Some(event)) = &next else { return next.map(|_| false).map_err(AnalysisError::Source) };
            if let (Some(left), Event::Message(message)) = (&mut self.count_left, event) {
                **left -= u64::from(Kind::of(&message.body()).has_topic());
            }
            if !each(event).map_err(|fault| fault.explain(self.options))? {
                break;
            }
        }
        Ok(true)
    }
}
