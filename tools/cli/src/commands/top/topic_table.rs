//! Each topic's last values. It holds a bounded number of topics, and marks any price that a loss may have outdated.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use tickcast_gapfill::internal::RecentTrades;
use tickcast_wire::internal::{Filter, Kind};
use tickcast_wire::{Body, Channel, Message, Pattern, Seq, Timestamp, Via};

use super::view::{Query, TopicPage, TopicRow};

const MAX_TOPICS: usize = 100_000;

#[derive(Default)]
struct TopicState {
    row: TopicRow,
    trades: RecentTrades<(Seq, Timestamp)>,
    /// Where the right trade of a correction would be.
    after_cancel: Option<Seq>,
    channel: u8,
    /// The sequence number of its last quote, or with none of its last trade, or else of its last message.
    seq: u64,
    messages: u64,
    this_second: u64,
    /// The table's count of messages when this topic last had one.
    touched: u64,
}

#[derive(Default)]
pub(super) struct TopicTable {
    entries: HashMap<Box<str>, TopicState>,
    /// The last sequence number that each channel has lost.
    lost: HashMap<u8, u64>,
    messages: u64,
    evicted: u64,
}

impl TopicTable {
    pub(super) fn take(&mut self, message: &Message<'_>) {
        let (topic, body) = (message.topic(), message.body());
        if !Kind::of(&body).has_topic() {
            return;
        }
        self.messages += 1;
        let entry = match self.entries.get_mut(topic) {
            Some(entry) => entry,
            None => {
                self.make_room();
                self.entries.entry(topic.into()).or_default()
            }
        };
        match body {
            Body::Quote(quote) => entry.row.quote = Some(quote),
            Body::Trade(trade) => {
                let may_correct = entry.after_cancel == Some(message.seq());
                if !(may_correct && entry.trades.is_outdated(message.time(), |&(_, time)| time)) {
                    entry.trades.push(trade, (message.seq(), message.time()), true);
                }
            }
            Body::Cancel(cancel) => {
                entry.trades.cancel(&cancel);
                entry.after_cancel = Some(message.seq() + 1);
            }
            Body::Status(status) => entry.row.state = Some(status.state()),
            _ => {}
        }
        if matches!(body, Body::Quote(_)) {
            entry.seq = message.seq().0;
        } else {
            let last = entry.trades.last_price();
            entry.row.last_price = last.and_then(|(trade, _)| trade.price());
            if entry.row.quote.is_none() {
                entry.seq = last.map_or(message.seq(), |&(_, (seq, _))| seq).0;
            }
        }
        let is_new = u64::from(message.via() != Via::Snapshot);
        entry.messages += is_new;
        entry.this_second += is_new;
        entry.channel = message.channel().0;
        entry.touched = self.messages;
    }

    /// Drops the quietest quarter at once, so that an endless run of new topics costs little for each.
    fn make_room(&mut self) {
        if self.entries.len() >= MAX_TOPICS {
            let mut touched: Vec<_> = self.entries.values().map(|entry| entry.touched).collect();
            let (_, &mut oldest_kept, _) = touched.select_nth_unstable(MAX_TOPICS / 4);
            self.entries.retain(|_, entry| entry.touched >= oldest_kept);
            self.evicted += MAX_TOPICS as u64 / 4;
        }
    }

    pub(super) fn note_loss(&mut self, channel: Channel, last: Seq) {
        self.lost.insert(channel.0, last.0);
    }

    pub(super) fn end_second(&mut self, length: Duration) {
        for entry in self.entries.values_mut() {
            entry.row.per_second = std::mem::take(&mut entry.this_second) as f64 / length.as_secs_f64();
        }
    }

    /// A filter with a wildcard is a pattern. Any other is looked for anywhere in a topic, in either case.
    pub(super) fn page(&self, query: &Query) -> TopicPage {
        let pattern = Pattern::new(&query.filter).ok().filter(|_| query.filter.contains(['*', '>']));
        let (mut pattern, wanted) = (pattern.map(|it| Filter::from_iter([it])), query.filter.as_bytes());
        let mut is_wanted = |topic: &[u8]| match &mut pattern {
            Some(pattern) => pattern.matches(topic),
            None => wanted.is_empty() || topic.windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted)),
        };
        let found = self.entries.iter().filter(|(topic, _)| is_wanted(topic.as_bytes()));
        // Sort by total messages, since an order by rate would change every second.
        let mut found: Vec<_> =
            found.map(|(topic, it)| (Reverse(if query.by_name { 0 } else { it.messages }), &**topic)).collect();
        let (matching, first) = (found.len(), query.first.min(found.len().saturating_sub(query.rows)));
        for (cut, keep_before) in [(first + query.rows, true), (first, false)] {
            if cut < found.len() {
                found.select_nth_unstable(cut);
                found.drain(if keep_before { cut..found.len() } else { 0..cut });
            }
        }
        found.sort_unstable();
        let row = |(_, topic): (_, &str)| {
            let entry = &self.entries[topic];
            let may_be_outdated = self.lost.get(&entry.channel).is_some_and(|&lost| lost > entry.seq);
            (topic.to_owned(), TopicRow { may_be_outdated, ..entry.row })
        };
        let rows = found.into_iter().map(row).collect();
        TopicPage { rows, first, matching, topics: self.entries.len(), evicted: self.evicted }
    }
}

#[cfg(test)]
mod tests;
