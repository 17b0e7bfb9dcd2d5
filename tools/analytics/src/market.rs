//! Summaries across topics, from the windows that each channel closes.
//!
//! A sketch depends on the order of its input. So each channel fills its own, in its own order, and they are merged
//! in the order of the channels' numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use datasketches::frequencies::{ErrorType, FrequentItemsSketch};
use datasketches::hll::{HllSketch, HllType, HllUnion};
use tickcast_wire::Channel;

use crate::record::Emit;
use crate::{Activity, Market, Record, Span, Totals};

/// 2^14 registers give a standard error of 1.04 / 2^7.
const DISTINCT_BITS: u8 = 14;
/// Three quarters of these are used, and the error is at most 3.5 / 2,048 of all messages.
const COUNTERS: usize = 2048;
const LISTED: usize = 10;
/// The memory of empty sketches, in counters.
const EMPTY_WEIGHT: usize = 16;

/// The summaries that some channel has not yet passed, by their end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summaries {
    waiting: BTreeMap<u64, Summary>,
    weight: usize,
    released_until: u64,
    /// Windows that came after their summary was released.
    pub(crate) missed: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    channels: BTreeMap<Channel, Sketches>,
    pub(crate) messages: u64,
    pub(crate) reported: u64,
}

#[derive(Clone, Debug)]
struct Sketches {
    distinct: HllSketch,
    active: FrequentItemsSketch<String>,
    weight: usize,
}

impl Summaries {
    pub(crate) fn add(&mut self, channel: Channel, end: u64, topic: &str, totals: &Totals) {
        if end <= self.released_until {
            return self.missed += 1;
        }
        let summary = self.waiting.entry(end).or_default();
        summary.messages += totals.messages();
        summary.reported += totals.reported;
        let sketches = summary.channels.entry(channel).or_insert_with(|| Sketches {
            distinct: HllSketch::new(DISTINCT_BITS, HllType::Hll8).expect("the size is in range"),
            active: FrequentItemsSketch::new(COUNTERS).expect("the size is a power of two"),
            weight: 0,
        });
        let symbol = topic.rsplit('/').next().unwrap_or(topic);
        sketches.distinct.update(symbol);
        sketches.active.update_with_weight_ref(symbol, totals.messages());
        let weight = (sketches.weight + 1).clamp(EMPTY_WEIGHT, COUNTERS);
        self.weight += weight - std::mem::replace(&mut sketches.weight, weight);
    }

    /// The oldest summary and its end, if every channel has `passed` it, or if more than `max_weight` is waiting.
    pub(crate) fn release(&mut self, passed: impl FnOnce() -> u64, max_weight: usize) -> Option<(u64, Summary)> {
        let oldest = self.waiting.first_entry().filter(|oldest| self.weight > max_weight || *oldest.key() <= passed());
        let (end, summary) = oldest?.remove_entry();
        self.weight -= summary.channels.values().map(|sketches| sketches.weight).sum::<usize>();
        self.released_until = end;
        Some((end, summary))
    }

    pub(crate) fn mark_reported(&mut self) {
        self.waiting.values_mut().for_each(|summary| summary.reported = summary.messages);
    }
}

impl Summary {
    pub(crate) fn report(self, span: Span, emit: &mut Emit<'_>) {
        let mut channels = self.channels.into_values();
        let Some(Sketches { distinct, mut active, .. }) = channels.next() else { return };
        let mut union = HllUnion::new(DISTINCT_BITS).expect("the size is in range");
        union.update(&distinct);
        for other in channels {
            union.update(&other.distinct);
            active.merge(&other.active);
        }
        let mut rows = active.frequent_items(ErrorType::NoFalseNegatives);
        rows.sort_by(|a, b| (Reverse(a.lower_bound()), a.item()).cmp(&(Reverse(b.lower_bound()), b.item())));
        let listed = rows.iter().take(LISTED);
        let listed: Vec<_> =
            listed.map(|row| Activity { symbol: row.item().clone(), messages: row.lower_bound() }).collect();
        let error = active.maximum_error();
        let symbols = if error == 0 { rows.len() as u64 } else { self.messages.min(union.estimate().round() as u64) };
        emit(Record::Market(Market { span, messages: self.messages, symbols, most_active: &listed, error }));
    }
}
