//! What a parser makes of one read: ticks and remarks, in the file's order. Batches are reused, so a tick costs no
//! allocation.

mod entry;
mod gaps;

use std::ops::{Range, RangeInclusive};

use tickcast_wire::internal::Kind;
use tickcast_wire::{Body, Notice, SourceGap, SourceStamp, Tick, TickError, Timestamp, Topic};

use crate::error::{Fault, Place};
use crate::summary::Summary;
pub(crate) use entry::{Entry, Item, Stored};
pub(crate) use gaps::GapState;

#[derive(Clone, Debug, Default)]
pub(crate) struct Batch {
    pub(crate) entries: Vec<Entry>,
    /// Topics, as they are added. [`Batch::seal`] moves them to `topics`, with one check that they are UTF-8.
    new_topics: Vec<u8>,
    topics: String,
    payloads: Vec<u8>,
    /// What is new since the last batch. Only its assumptions and counts are used.
    pub(crate) remarks: Summary,
    /// The texts of the `Skipped` and `Gap` entries.
    pub(crate) problems: Vec<String>,
    /// The place of whatever is added next.
    pub(crate) place: Place,
    /// The stamp of whatever is added next.
    pub(crate) stamp: SourceStamp,
    /// The file starts in the middle of a whole market's session, so it may change books that it cannot name.
    pub(crate) joins_market_late: bool,
    /// As the batches before have left it.
    pub(crate) gaps: GapState,
    /// Its rows are tickcast's own, or are written after their pattern.
    pub(crate) has_own_lines: bool,
    /// The read ended in the middle of a record, which is at `place`.
    pub(crate) ends_in_record: bool,
    /// In a file's last batch, how many entries there were before its end was met.
    pub(crate) entries_before_end: usize,
    /// Set in a file's last batch.
    pub(crate) end: Option<Result<(), Fault>>,
}

impl Batch {
    pub(crate) fn clear(&mut self) {
        self.clear_ticks();
        self.remarks.assumptions.clear();
        self.remarks.counts.clear();
    }

    /// Leaves the remarks, to add up.
    #[inline]
    pub(crate) fn clear_ticks(&mut self) {
        self.gaps = self.gap_state();
        self.entries.clear();
        self.stamp = SourceStamp::NONE;
        self.joins_market_late = false;
        self.has_own_lines = false;
        self.new_topics = std::mem::take(&mut self.topics).into_bytes();
        self.new_topics.clear();
        self.payloads.clear();
        self.problems.clear();
    }

    /// Adds a tick. The caller has checked the topic and the size of a payload.
    #[inline(always)]
    pub(crate) fn push(&mut self, topic: &[u8], time: Timestamp, body: Body<'_>) {
        self.push_stamped(topic, time, body, self.stamp);
    }

    /// For a caller that has the stamp at hand, which is slow to read back just after it was set.
    #[inline(always)]
    pub(crate) fn push_stamped(&mut self, topic: &[u8], time: Timestamp, body: Body<'_>, stamp: SourceStamp) {
        let append = |all: &mut Vec<u8>, bytes: &[u8]| {
            all.extend_from_slice(bytes);
            (all.len() - bytes.len()) as u32..all.len() as u32
        };
        let payload = body.payload().map_or(0..0, |payload| append(&mut self.payloads, payload));
        let stored =
            Stored { time, body: body.with_payload(&[]), stamp, topic: append(&mut self.new_topics, topic), payload };
        self.entries.push(Entry { place: self.place, item: Item::Tick(stored) });
    }

    /// The topic and body of each tick from this entry on, with its index, before the batch is sealed.
    pub(crate) fn added_since(&self, start: usize) -> impl Iterator<Item = (usize, &[u8], &Body<'static>)> {
        self.entries.iter().enumerate().skip(start).filter_map(|(index, entry)| {
            let Item::Tick(Stored { topic, body, .. }) = &entry.item else { return None };
            Some((index, &self.new_topics[span(topic)], body))
        })
    }

    /// Puts ticks that have no payload before the entry at `index`, once the batch is sealed.
    #[cold]
    pub(crate) fn insert(&mut self, index: usize, ticks: impl Iterator<Item = (String, Timestamp, Body<'static>)>) {
        let place = self.entries.get(index).map_or(self.place, |entry| entry.place);
        let entries = ticks.map(|(topic, time, body)| {
            self.topics.push_str(&topic);
            let topic = (self.topics.len() - topic.len()) as u32..self.topics.len() as u32;
            Entry { place, item: Item::Tick(Stored { time, body, stamp: SourceStamp::NONE, topic, payload: 0..0 }) }
        });
        self.entries.splice(index..index, entries);
    }

    /// Ends the adding of ticks.
    pub(crate) fn seal(&mut self) {
        if !self.problems.is_empty() {
            gaps::end_gaps(&mut self.entries);
        }
        self.topics = String::from_utf8(std::mem::take(&mut self.new_topics)).unwrap_or_default();
    }

    #[inline(always)]
    pub(crate) fn tick(&self, stored: &Stored) -> Result<Tick<'_>, TickError> {
        let topic = self.topics.get(span(&stored.topic)).unwrap_or_default();
        let body = if stored.payload.is_empty() { stored.body } else { self.body_with_payload(stored) };
        Tick::new(topic, stored.time, body).map(|tick| tick.with_source_stamp(stored.stamp))
    }

    /// Not inlined, or every body would be copied in the pieces of all its variants, which are slow to read back.
    #[cold]
    #[inline(never)]
    fn body_with_payload(&self, stored: &Stored) -> Body<'_> {
        stored.body.with_payload(&self.payloads[span(&stored.payload)])
    }

    /// The topic, if it has one and the stored body is all of the tick's. Whoever added it has checked it.
    #[inline(always)]
    pub(crate) fn plain_topic(&self, stored: &Stored) -> Option<&str> {
        let topic = self.topics.get(span(&stored.topic)).filter(|it| (1..=Topic::MAX_BYTES).contains(&it.len()))?;
        debug_assert!(Topic::new(topic).is_ok());
        (stored.payload.is_empty() && Kind::of(&stored.body).has_topic()).then_some(topic)
    }

    /// Lends a tick's topic, body and stamp, with none of the checks that make a [`Tick`].
    #[inline(always)]
    pub(crate) fn with_parts<T>(&self, stored: &Stored, with: impl FnOnce(&[u8], &Body<'_>, SourceStamp) -> T) -> T {
        let topic = self.topics.as_bytes().get(span(&stored.topic)).unwrap_or_default();
        let with_payload;
        let body = match stored.payload.is_empty() {
            true => &stored.body,
            false => {
                with_payload = self.body_with_payload(stored);
                &with_payload
            }
        };
        with(topic, body, stored.stamp)
    }

    /// Stops at a bad row or, if the user asked for that, skips it. Rows with no event between them are one gap.
    #[cold]
    pub(crate) fn bad_row(&mut self, skip: bool, problem: String) -> Result<(), Fault> {
        if !skip {
            return Err(self.fault(format!("{problem} (--skip-bad-rows skips such rows)")));
        }
        let starts_gap = !self.gaps.follows_bad_row_after(&self.entries);
        self.add_problem(problem, Item::Skipped);
        if starts_gap {
            self.push_notice(None, Body::SourceGap(self.own_gap()));
        }
        Ok(())
    }

    /// Records that the file lacks data here, which has these `numbers` in it. The caller marks the books that it spoils.
    #[cold]
    pub(crate) fn gap(&mut self, problem: String, numbers: Option<RangeInclusive<u64>>) {
        self.source_gap(problem, self.own_gap().with_numbers(numbers));
    }

    /// As [`gap`](Self::gap), for any source.
    #[cold]
    pub(crate) fn source_gap(&mut self, problem: String, gap: SourceGap) {
        self.gap_since(problem, None, gap);
    }

    /// As [`source_gap`](Self::source_gap), for one that may have a time of its own.
    #[cold]
    pub(crate) fn gap_since(&mut self, problem: String, since: Option<Timestamp>, gap: SourceGap) {
        self.add_problem(problem, |problem| Item::Gap(problem, None));
        self.push_notice(since, Body::SourceGap(gap));
    }

    /// Records a `lost` or a `break` that is copied as it is.
    #[cold]
    pub(crate) fn copy_loss(&mut self, problem: String, notice: Notice) {
        self.add_problem(problem, |problem| Item::Gap(problem, Some(notice)));
    }

    /// Adds what tells of a source. With no time of its own, it has that of the last tick.
    #[cold]
    pub(crate) fn push_notice(&mut self, time: Option<Timestamp>, body: Body<'_>) {
        self.push(b"", time.unwrap_or_else(|| self.gaps.latest_time_after(&self.entries)), body);
    }

    fn own_gap(&self) -> SourceGap {
        SourceGap::new(self.gaps.source).with_marks_books(true)
    }

    fn add_problem(&mut self, problem: String, item: impl FnOnce(usize) -> Item) {
        self.entries.push(Entry { place: self.place, item: item(self.problems.len()) });
        self.problems.push(problem);
    }

    /// What the next batch starts with.
    pub(crate) fn gap_state(&self) -> GapState {
        self.gaps.after(&self.entries)
    }

    /// Whether more must be read to know when its last gap ends.
    pub(crate) fn ends_in_gap(&self) -> bool {
        !self.problems.is_empty() && gaps::end_in_gap(&self.entries)
    }

    pub(crate) fn count(&mut self, what: &'static str) {
        self.remarks.count(what, 1);
    }

    pub(crate) fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault::at(self.place, problem)
    }
}

#[inline(always)]
fn span(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
