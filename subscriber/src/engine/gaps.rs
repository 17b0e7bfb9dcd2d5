//! The ranges that a stream is missing, sorted and apart, each with what has been done about it.
//!
//! Gaps are parted by held frames, so the reorder buffer's limit bounds them too.

use std::collections::VecDeque;
use std::ops::Range;

use tickcast_wire::Seq;

/// The most gaps that servers' answers can split the list into.
const SPLIT_LIMIT: usize = 1 << 18;

#[derive(Clone, Debug)]
pub(super) struct Gap {
    pub(super) range: Range<Seq>,
    pub(super) opened_ns: u64,
    /// The first request waits until then, in case the frames are only late.
    pub(super) ask_at_ns: u64,
    pub(super) asked: Option<Asked>,
    /// A bit for each server that has said that it does not have it.
    pub(super) refused_by: u16,
    /// A bit for each server that has answered that it has not got that far.
    pub(super) unreached_by: u16,
    /// No server has it: it is reported when its turn comes.
    pub(super) hopeless: bool,
}

/// The latest request for a gap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Asked {
    pub(super) id: u64,
    pub(super) link: usize,
    pub(super) at_ns: u64,
    /// Where the request ended, which is before the gap does if that is long.
    pub(super) until: Seq,
    pub(super) repeats: u32,
    pub(super) answered: bool,
}

pub(super) struct Gaps {
    pub(super) list: VecDeque<Gap>,
}

impl Gaps {
    pub(super) fn new() -> Self {
        Self { list: VecDeque::with_capacity(1024) }
    }

    /// Adds a range that lies before or after all the others. Returns whether it is a gap of its own.
    pub(super) fn open(&mut self, range: Range<Seq>, opened_ns: u64, ask_at_ns: u64) -> bool {
        let gap = Gap { range, opened_ns, ask_at_ns, asked: None, refused_by: 0, unreached_by: 0, hopeless: false };
        match self.list.back_mut() {
            Some(last) if gap.range.start < last.range.start => self.list.push_front(gap),
            // Never across an era's start: numbers known to exist are `lost`, and the rest is a `break`.
            Some(last)
                if last.range.end == gap.range.start
                    && last.refused_by == 0
                    && last.range.start.era() == gap.range.end.era() =>
            {
                last.range.end = gap.range.end;
                return false;
            }
            _ => self.list.push_back(gap),
        }
        true
    }

    /// The first gap that overlaps a range.
    pub(super) fn overlapping(&self, range: &Range<Seq>) -> Option<&Gap> {
        self.list.get(self.first_past(range.start)).filter(|gap| gap.range.start < range.end)
    }

    /// Takes a range out of every gap.
    pub(super) fn fill(&mut self, range: Range<Seq>) {
        self.split(range.end);
        let index = self.first_past(range.start);
        let index = match self.list.get_mut(index) {
            Some(gap) if gap.range.start < range.start => {
                gap.range.end = range.start;
                index + 1
            }
            _ => index,
        };
        self.list.drain(index..self.first_past(range.end).max(index));
    }

    /// Notes that a server does not have a range.
    pub(super) fn refuse(&mut self, range: Range<Seq>, server: usize) {
        if self.list.len() < SPLIT_LIMIT {
            self.split(range.start);
            self.split(range.end);
        }
        let index = self.first_past(range.start);
        let within = self.list.range_mut(index..).take_while(|gap| gap.range.end <= range.end);
        for gap in within.filter(|gap| gap.range.start >= range.start) {
            (gap.refused_by, gap.asked) = (gap.refused_by | 1 << server, None);
        }
    }

    fn first_past(&self, seq: Seq) -> usize {
        self.list.partition_point(|gap| gap.range.end <= seq)
    }

    /// Makes `seq` a boundary, if it is inside a gap.
    fn split(&mut self, seq: Seq) {
        let index = self.first_past(seq);
        if let Some(gap) = self.list.get_mut(index).filter(|gap| gap.range.start < seq) {
            let before = Gap { range: gap.range.start..seq, ..gap.clone() };
            gap.range.start = seq;
            self.list.insert(index, before);
        }
    }
}
