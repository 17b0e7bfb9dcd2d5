//! The ranges that a channel is missing, sorted and apart, and when they next need attention.
//!
//! Gaps are separated by frames in the reorder buffer, so its limit bounds them too.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::Seq;

use super::lines::LineMonitor;
use super::repair::{Gap, Situation};
use crate::engine::context::Context;
use crate::engine::sets::ServerId;
use crate::engine::time::{EngineTime, MILLISECOND};

/// The most gaps that servers' answers can split the list into.
const SPLIT_LIMIT: usize = 1 << 18;
/// Only the first gaps are worked on, which bounds both the requests in flight and the cost of a turn.
const WINDOW_GAPS: usize = 128;
/// How soon gaps are looked at again when they wait for something that has no time of its own.
const RECHECK_NS: u64 = 10 * MILLISECOND;

pub(super) struct Gaps {
    list: VecDeque<Gap>,
    deadline: EngineTime,
    /// When the channel last got further. A long replay that is making progress is not given up.
    progress_at: EngineTime,
}

impl Gaps {
    pub(super) fn new(now: EngineTime) -> Self {
        Self { list: VecDeque::with_capacity(1024), deadline: EngineTime::NEVER, progress_at: now }
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> EngineTime {
        self.deadline
    }

    pub(super) fn progress_at(&self) -> EngineTime {
        self.progress_at
    }

    pub(super) fn note_progress(&mut self, now: EngineTime) {
        self.progress_at = now;
    }

    /// Something that a gap may have been waiting for has happened.
    pub(super) fn recheck(&mut self) {
        if !self.list.is_empty() {
            self.deadline = EngineTime::ZERO;
        }
    }

    /// How many messages are missing.
    pub(super) fn missing(&self) -> u64 {
        self.list.iter().map(|gap| gap.range.end - gap.range.start).fold(0, u64::saturating_add)
    }

    /// Adds a range that lies before or after all the others. Returns whether it is a gap of its own.
    pub(super) fn open(&mut self, range: Range<Seq>, opened_at: EngineTime, ask_at: EngineTime) -> bool {
        self.deadline = EngineTime::ZERO;
        match self.list.back_mut() {
            Some(last) if range.start < last.range.start => self.list.push_front(Gap::new(range, opened_at, ask_at)),
            Some(last) if last.can_grow_by(&range) => {
                last.range.end = range.end;
                return false;
            }
            _ => self.list.push_back(Gap::new(range, opened_at, ask_at)),
        }
        true
    }

    /// When the first gap that overlaps a range opened.
    pub(super) fn opened_at(&self, range: &Range<Seq>) -> Option<EngineTime> {
        self.list.get(self.first_past(range.start)).filter(|gap| gap.range.start < range.end).map(|gap| gap.opened_at)
    }

    /// Takes a range out of every gap.
    pub(super) fn fill(&mut self, range: Range<Seq>) {
        self.deadline = EngineTime::ZERO;
        self.split(range.end);
        let mut index = self.first_past(range.start);
        if let Some(gap) = self.list.get_mut(index).filter(|gap| gap.range.start < range.start) {
            gap.range.end = range.start;
            index += 1;
        }
        self.list.drain(index..self.first_past(range.end).max(index));
    }

    pub(super) fn forget_before(&mut self, seq: Seq) {
        if self.list.front().is_some_and(|gap| gap.range.start < seq) {
            self.split(seq);
            self.list.drain(..self.first_past(seq));
        }
    }

    /// Works on the first gaps.
    pub(super) fn repair(&mut self, situation: &Situation, lines: &mut LineMonitor, cx: &mut Context) {
        if cx.delivery.has_enough() {
            // It is the application that holds things up, so nothing is overdue for as long as a server is there.
            self.progress_at = self.progress_at.max(cx.servers.last_heard());
        }
        let recheck_at = if self.list.is_empty() { EngineTime::NEVER } else { cx.clock.now + RECHECK_NS };
        let window = self.list.iter_mut().take(WINDOW_GAPS);
        let deadlines = window.filter_map(|gap| gap.repair(situation, self.progress_at, lines, cx));
        self.deadline = deadlines.fold(recheck_at, EngineTime::min);
    }

    /// Notes that a server does not have a range.
    pub(super) fn note_lacking(&mut self, range: Range<Seq>, server: ServerId, now: EngineTime) {
        if self.list.len() < SPLIT_LIMIT {
            self.split(range.start);
            self.split(range.end);
        }
        let index = self.first_past(range.start);
        let within = self.list.range_mut(index..).take_while(|gap| gap.range.end <= range.end);
        within.filter(|gap| gap.range.start >= range.start).for_each(|gap| gap.note_lacking(server));
        self.progress_at = now;
        self.recheck();
    }

    /// As [`Gap::note_answer`]. Returns whether the answer fell short of any gap.
    pub(super) fn note_answer(&mut self, id: u64, server: ServerId, next: Option<Seq>) -> bool {
        let answered = self.list.iter_mut().take(2 * WINDOW_GAPS).filter_map(|gap| gap.note_answer(id, server, next));
        answered.max().inspect(|_| self.recheck()) == Some(true)
    }

    pub(super) fn forget_requests_on(&mut self, connection: usize) {
        self.list.iter_mut().for_each(|gap| gap.forget_request_on(connection));
        self.recheck();
    }

    pub(super) fn give_up_all(&mut self) {
        self.list.iter_mut().for_each(|gap| gap.is_given_up = true);
    }

    /// Removes the gap that starts at `next`, if it has been given up.
    pub(super) fn take_given_up(&mut self, next: Seq) -> Option<Range<Seq>> {
        self.list.front().filter(|gap| gap.is_given_up && gap.range.start == next)?;
        self.recheck();
        self.list.pop_front().map(|gap| gap.range)
    }

    fn first_past(&self, seq: Seq) -> usize {
        self.list.partition_point(|gap| gap.range.end <= seq)
    }

    /// Makes `seq` a boundary, if it is inside a gap.
    fn split(&mut self, seq: Seq) {
        let index = self.first_past(seq);
        if let Some(gap) = self.list.get_mut(index).filter(|gap| gap.range.start < seq) {
            let mut before = gap.clone();
            before.range.end = seq;
            gap.range.start = seq;
            self.list.insert(index, before);
        }
    }
}
