//! The open windows of one channel's topics. An event updates one piece, however many windows it is in.
//!
//! A piece is a pane, or a whole session. Windows close in the order of their ends, and the caller adds no event to a
//! window that has closed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use prefetch_index::prefetch_index;

use crate::recent::Recent;
use crate::shape::{Kind, Pane};
use crate::tallies::Tallies;
use crate::topics::{TopicId, Topics};
use crate::totals::Sample;
use crate::{Shape, Totals};

pub(crate) const NEVER: u64 = u64::MAX;

#[derive(Clone, Debug)]
pub(crate) struct Windows {
    shape: Shape,
    /// That of the last event, which spares the next one a division.
    pane: Pane,
    series: Vec<Series>,
    /// Only windows on a grid use them.
    tallies: Tallies,
    /// When to look at each series. An entry that differs from its series' `due` is out of date.
    agenda: BinaryHeap<Reverse<(u64, TopicId)>>,
    /// The topics whose windows are being closed, with their ranks.
    batch: Vec<(u32, TopicId)>,
    /// For each series, its place when it was last closed.
    ranks: Vec<u32>,
    pieces: usize,
}

/// One topic's windows.
#[derive(Clone, Debug)]
struct Series {
    /// The pieces that no closed window has used, in the order of time.
    waiting: VecDeque<Piece>,
    /// The pieces that one has, and that a later one may.
    recent: Option<Box<Recent>>,
    due: u64,
}

#[derive(Clone, Debug)]
struct Piece {
    start: u64,
    /// The end of the first window that it is in.
    end: u64,
    totals: Totals,
}

impl Piece {
    fn prefetch(&self) {
        prefetch_index(std::slice::from_ref(&self.end), 0);
        prefetch_index(std::slice::from_ref(&self.totals.reported), 0);
        self.totals.prefetch();
    }
}

pub(crate) struct Closed {
    pub(crate) start: u64,
    pub(crate) totals: Totals,
    /// A window in its place was reported at an end mark.
    pub(crate) revised: bool,
}

impl Windows {
    pub(crate) fn new(shape: Shape) -> Self {
        let (series, tallies, agenda, batch, ranks) = Default::default();
        Self { shape, pane: Pane::default(), series, tallies, agenda, batch, ranks, pieces: 0 }
    }

    pub(crate) fn pieces(&self) -> usize {
        self.pieces
    }

    pub(crate) fn holds(&self, topic: TopicId) -> bool {
        self.series.get(topic as usize).is_some_and(|series| series.due != NEVER)
    }

    /// No window ends before this.
    #[inline]
    pub(crate) fn next_due(&self) -> u64 {
        self.agenda.peek().map_or(NEVER, |entry| entry.0.0)
    }

    /// No window that an event from `time` on opens can end before this.
    pub(crate) fn first_end(&self, time: u64) -> u64 {
        match self.shape.kind {
            Kind::Session => time + self.shape.length_ns,
            _ if self.pane.has(time) => self.pane.first_end,
            _ => self.shape.pane_at(time).first_end,
        }
    }

    /// Whether a window that an event at `time` could belong to has closed.
    #[inline]
    pub(crate) fn is_late(&self, time: u64, watermark: u64) -> bool {
        time < watermark && self.shape.pane_at(time).first_end <= watermark
    }

    /// Asks the memory for what [`Self::add`] will read.
    #[inline(always)]
    pub(crate) fn prefetch(&self, topic: TopicId, is_quote: bool) {
        self.tallies.prefetch(topic, is_quote);
    }

    /// Returns whether it may have taken more memory.
    #[inline(always)]
    pub(crate) fn add(&mut self, topic: TopicId, time: u64, sample: &Sample) -> bool {
        if self.pane.has(time) && self.tallies.add(topic, self.pane.start, time, sample) {
            return false;
        }
        self.add_to_piece(topic, time, sample);
        true
    }

    /// Finds or makes the event's piece, and has the topic's tally follow it.
    #[inline(never)]
    fn add_to_piece(&mut self, topic: TopicId, time: u64, sample: &Sample) {
        let topics = self.series.len().max(topic as usize + 1);
        self.series.resize_with(topics, || Series { waiting: VecDeque::new(), recent: None, due: NEVER });
        self.ranks.resize(topics, u32::MAX);
        let series = &mut self.series[topic as usize];
        let before = series.waiting.len();
        let at = if self.shape.kind == Kind::Session {
            series.join_session(time, time + self.shape.length_ns)
        } else {
            self.pane = if self.pane.has(time) { self.pane } else { self.shape.pane_at(time) };
            self.tallies.prefetch(topic, false);
            series.waiting.back().into_iter().for_each(Piece::prefetch);
            series.find(self.pane.start).unwrap_or_else(|at| series.insert(at, self.pane.start, self.pane.first_end))
        };
        self.pieces = self.pieces + series.waiting.len() - before;
        if series.waiting[at].end < series.due {
            series.due = series.waiting[at].end;
            self.agenda.push(Reverse((series.due, topic)));
        }
        if matches!(self.shape.kind, Kind::Grid { .. }) {
            series.settle(self.tallies.take(topic, NEVER));
            self.tallies.begin(topic, self.pane.start);
        }
        series.waiting[at].totals.add(time, sample);
    }

    /// Closes the windows that end at [`Self::next_due`], in the order of their topics.
    pub(crate) fn close_next(&mut self, topics: &Topics, mut closed: impl FnMut(TopicId, Closed)) {
        let end = self.next_due();
        while let Some(&Reverse((_, topic))) = self.agenda.peek().filter(|entry| entry.0.0 == end) {
            if self.batch.len() > 16 + self.agenda.len() / 16 {
                // When a whole market's windows end together, one pass is quicker than a pop for each.
                self.agenda.retain(|&Reverse((due, topic))| {
                    self.batch.extend((due == end).then_some((0, topic)));
                    due != end
                });
                break;
            }
            self.agenda.pop();
            self.batch.push((0, topic));
        }
        // Their last order is nearly always their order, and then sorting by name only checks it.
        self.batch.iter_mut().for_each(|(rank, topic)| *rank = self.ranks[*topic as usize]);
        self.batch.sort_unstable_by_key(|&(rank, _)| rank);
        self.batch.sort_by_key(|&(_, topic)| topics.bytes(topic));
        for (at, &(_, topic)) in self.batch.iter().enumerate() {
            self.ranks[topic as usize] = at as u32;
            if let Some(&[(_, soon), .., (_, later)]) = self.batch.get(at + 2..at + 6) {
                self.series[soon as usize].waiting.front().into_iter().for_each(Piece::prefetch);
                prefetch_index(topics.bytes(soon), 0);
                prefetch_index(&self.series, later as usize);
                self.tallies.prefetch(later, false);
            }
            let series = &mut self.series[topic as usize];
            if series.due != end {
                continue;
            }
            series.settle(self.tallies.take(topic, end));
            self.pieces -= series.len();
            if let Some(window) = series.close(self.shape, end) {
                closed(topic, window);
            }
            self.pieces += series.len();
            if series.due != NEVER {
                self.agenda.push(Reverse((series.due, topic)));
            }
        }
        self.batch.clear();
    }

    pub(crate) fn mark_reported(&mut self) {
        for (series, topic) in self.series.iter_mut().zip(0..) {
            series.settle(self.tallies.take(topic, NEVER));
            series.waiting.iter_mut().for_each(|piece| piece.totals.mark_reported());
            series.recent.iter_mut().for_each(|recent| recent.mark_reported());
        }
    }
}

impl Series {
    fn len(&self) -> usize {
        self.waiting.len() + self.recent.as_ref().map_or(0, |recent| recent.len())
    }

    /// As a binary search for the piece that starts then, which is nearly always the last or a new last.
    #[inline]
    fn find(&self, start: u64) -> Result<usize, usize> {
        match self.waiting.back() {
            Some(last) if last.start > start => self.waiting.binary_search_by_key(&start, |piece| piece.start),
            Some(last) if last.start == start => Ok(self.waiting.len() - 1),
            _ => Err(self.waiting.len()),
        }
    }

    #[inline]
    fn settle(&mut self, tally: Option<(u64, Totals)>) {
        if let Some((pane_start, totals)) = &tally
            && let Ok(at) = self.find(*pane_start)
        {
            self.waiting[at].totals.merge(totals);
        }
    }

    fn insert(&mut self, at: usize, start: u64, end: u64) -> usize {
        if self.waiting.len() < 2 {
            // Most topics never have more than two, and the usual growth would make room for four.
            self.waiting.reserve_exact(1);
        }
        self.waiting.insert(at, Piece { start, end, totals: Totals::default() });
        at
    }

    /// An event starts a session, extends one, or bridges two.
    fn join_session(&mut self, start: u64, end: u64) -> usize {
        let at = self.waiting.partition_point(|session| session.end <= start);
        let overlaps = |session: &Piece| session.start < end;
        if !self.waiting.get(at).is_some_and(overlaps) {
            return self.insert(at, start, end);
        }
        let bridged = if self.waiting.get(at + 1).is_some_and(overlaps) { self.waiting.remove(at + 1) } else { None };
        let session = &mut self.waiting[at];
        (session.start, session.end) = (session.start.min(start), session.end.max(end));
        if let Some(later) = bridged {
            session.end = later.end;
            session.totals.merge(&later.totals);
        }
        at
    }

    fn take_due(&mut self, end: u64) -> Option<Piece> {
        self.waiting.front().filter(|piece| piece.end <= end)?;
        self.waiting.pop_front()
    }

    /// Closes the window that ends at `end`, if there is one, and sets the next `due`.
    fn close(&mut self, shape: Shape, end: u64) -> Option<Closed> {
        let (window, again) = match shape.kind {
            Kind::Grid { hop_ns } if hop_ns < shape.length_ns => self.close_overlapping(shape, end, Some(hop_ns)),
            Kind::Sliding => self.close_overlapping(shape, end, None),
            Kind::Grid { .. } | Kind::Session => {
                let whole = |Piece { start, totals, .. }| Closed { start, revised: totals.reported > 0, totals };
                (self.take_due(end).map(whole), NEVER)
            }
        };
        self.due = self.waiting.front().map_or(NEVER, |piece| piece.end).min(again);
        if self.waiting.capacity() > 4 * (self.waiting.len() + 1) {
            self.waiting.shrink_to(2 * self.waiting.len());
        }
        window
    }

    /// Also returns when the pieces that it keeps need another look.
    fn close_overlapping(&mut self, shape: Shape, end: u64, hop_ns: Option<u64>) -> (Option<Closed>, u64) {
        let (mut recent, start) = (self.recent.take().unwrap_or_default(), end.saturating_sub(shape.length_ns));
        let mut newest_reported = None;
        while let Some(piece) = self.take_due(end) {
            newest_reported = Some(piece.totals.reported);
            recent.push(piece.start, piece.totals);
        }
        recent.drop_before(start);
        let totals = recent.total();
        let (reported, again) = if let Some(hop_ns) = hop_ns {
            recent.drop_before((end + hop_ns).saturating_sub(shape.length_ns));
            (Some(totals.reported), end + hop_ns)
        } else {
            // A sliding window exists only where an event ends it. The next look just frees what has slid out.
            (newest_reported, end + shape.length_ns)
        };
        self.recent = (recent.len() > 0).then_some(recent);
        let window = reported.map(|reported| Closed { start, totals, revised: reported > 0 });
        (window, if self.recent.is_some() { again } else { NEVER })
    }
}
