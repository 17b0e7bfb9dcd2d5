//! Market data files as a stream of events, numbered as a publisher with one channel would number them.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use tickcast_bindings::Error;
use tickcast_formats::internal::{LentTick, lend_ticks};
use tickcast_formats::{BookDepth, Input, InputOptions, Next, Summary};
use tickcast_gapfill::Point;
use tickcast_gapfill::internal::nearest::{self, Unmatched};
use tickcast_options::{InputArgs, ReadArgs};
use tickcast_wire::internal::Filter;
use tickcast_wire::{Body, Kinds, Seq};

use crate::pending::WAIT_SLICE;
use crate::stored::Chunk;

/// A chunk ends after about this many ticks even if none was wanted, which is when a reader that has gone is noticed.
const TICKS_PER_CHUNK: u64 = 1 << 16;

/// Which events to read, of the topics that were asked for.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) start: Option<Point>,
    pub(crate) end: Option<Point>,
    pub(crate) kinds: Kinds,
}

/// Fails if the options cannot work together.
pub(crate) fn input_options(paths: &[PathBuf], own: &ReadArgs, mut input: InputArgs) -> Result<InputOptions, Error> {
    let is_reversed = match (own.start.flatten(), own.end) {
        (Some(Point::Seq(start)), Some(Point::Seq(end))) => start > end,
        (Some(Point::Time(start)), Some(Point::Time(end))) => start > end,
        _ => false,
    };
    let refusal = if paths.is_empty() {
        "there is no file to read; give at least one"
    } else if is_reversed {
        "start is after end; swap them"
    } else if own.books && own.start.flatten().is_some() {
        "a file's books are built from its beginning; leave out start"
    } else if own.books && *input.book.get_or_insert(BookDepth::Levels) == BookDepth::Top {
        "books need depth; give book=\"levels\" or book=\"orders\""
    } else {
        return Ok(input.options()?);
    };
    Err(Error::invalid(refusal))
}

struct Selection {
    part: Part,
    /// `None` for every topic.
    filter: Option<Filter>,
    /// Books cannot do without an event, so they stop at the first that is past the end, whatever the times after it.
    keeps_books: bool,
    unmatched: Unmatched,
    /// The topics that were passed over while a pattern had matched none, to suggest from.
    others: BTreeSet<String>,
}

impl Selection {
    fn takes_all(&self) -> bool {
        self.filter.is_none() && matches!(self.part, Part { start: None, end: None, kinds: Kinds::ALL })
    }

    #[inline]
    fn is_past_end(&self, seq: Seq, tick: &LentTick<'_>) -> bool {
        self.part.end.is_some_and(|end| compare(seq, tick, end).is_gt())
    }

    #[inline]
    fn is_over(&self, seq: Seq, tick: &LentTick<'_>) -> bool {
        self.is_past_end(seq, tick) && (self.keeps_books || matches!(self.part.end, Some(Point::Seq(_))))
    }

    #[inline]
    fn passes(&mut self, seq: Seq, tick: &LentTick<'_>) -> bool {
        let has_begun = match (self.part.start, tick.body) {
            (None, _) => true,
            // A gap's time is that of the event before it, so one that begins before the start may reach beyond it.
            (Some(Point::Time(start)), Body::SourceGap(gap)) => gap.until().is_none_or(|until| until >= start),
            (Some(start), _) => compare(seq, tick, start).is_ge(),
        };
        self.has_topic(tick.topic) && has_begun && !self.is_past_end(seq, tick) && self.part.kinds.passes(tick.body)
    }

    #[inline]
    fn has_topic(&mut self, topic: &str) -> bool {
        let Some(filter) = self.filter.as_mut().filter(|_| !topic.is_empty()) else { return true };
        let matches = filter.matches(topic.as_bytes());
        if matches {
            self.unmatched.note(topic.as_bytes());
        } else if !self.unmatched.patterns().is_empty()
            && self.others.len() < nearest::MAX_TOPICS
            && !self.others.contains(topic)
        {
            self.others.insert(topic.into());
        }
        matches
    }
}

#[inline]
fn compare(seq: Seq, tick: &LentTick<'_>, point: Point) -> Ordering {
    match point {
        Point::Seq(other) => seq.cmp(&other),
        Point::Time(time) => tick.time.cmp(&time),
        _ => unreachable!("an option is a sequence number or a time"),
    }
}

pub(crate) struct Files {
    input: Input,
    selection: Selection,
    seq: Seq,
}

impl Files {
    pub(crate) fn open(paths: &[PathBuf], options: &InputOptions, own: &ReadArgs, part: Part) -> Result<Self, Error> {
        let filter = (!own.pattern.is_empty()).then(|| Filter::or_everything(&own.pattern));
        let (unmatched, others) = (Unmatched::new(&own.pattern), BTreeSet::new());
        let selection = Selection { part, filter, keeps_books: own.books, unmatched, others };
        Ok(Self { input: Input::open(paths, options).map_err(Error::failed)?, selection, seq: Seq::FIRST })
    }

    pub(crate) fn summary(&self) -> &Summary {
        self.input.summary()
    }

    /// As a replay's.
    pub(crate) fn hints(&self) -> Vec<String> {
        nearest::hints(self.selection.unmatched.patterns(), &self.selection.others)
    }

    /// Returns whether there may be more.
    pub(crate) fn fill(&mut self, chunk: &mut Chunk) -> Result<bool, Error> {
        let (Self { input, selection, seq }, mut is_over) = (self, false);
        let (end, takes_all) = (*seq + TICKS_PER_CHUNK, selection.takes_all());
        while !is_over && !chunk.is_full() && *seq < end {
            // What a pipe has given is passed on before it is waited for.
            let timeout = if chunk.is_drained() { WAIT_SLICE } else { Duration::ZERO };
            let lent = lend_ticks(input, timeout, |tick| {
                is_over = !takes_all && selection.is_over(*seq, tick);
                if takes_all || (!is_over && selection.passes(*seq, tick)) {
                    chunk.push_tick(*seq, tick);
                }
                *seq = *seq + 1;
                !is_over && !chunk.is_full()
            });
            match lent.map_err(Error::failed)? {
                None => {}
                Some(Next::Idle) => break,
                Some(Next::End) => return Ok(false),
                Some(_) => unreachable!("ticks are lent, and only a copy has losses"),
            }
        }
        Ok(!is_over)
    }
}
