//! Each topic's last values. It holds a bounded number of topics, and marks any price that a loss may have outdated.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use tickcast_wire::internal::Filter;
use tickcast_wire::{Body, Channel, Message, Pattern, Seq, TradeFlags, Via};

use super::view::{Page, Query, Row};

const MAX_TOPICS: usize = 100_000;

#[derive(Default)]
struct Entry {
    row: Row,
    channel: u8,
    /// Its last quote's number, or with no quote its last message's.
    seq: u64,
    messages: u64,
    this_second: u64,
    /// The board's count of messages when it last had one.
    touched: u64,
}

#[derive(Default)]
pub(super) struct Board {
    entries: HashMap<Box<str>, Entry>,
    /// The last number that each channel has lost.
    lost: HashMap<u8, u64>,
    messages: u64,
    evicted: u64,
}

impl Board {
    pub(super) fn take(&mut self, message: &Message<'_>) {
        let (topic, body) = (message.topic(), message.body());
        if body == Body::Watermark {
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
            Body::Trade(trade) if trade.flags().contains(TradeFlags::BROKEN) => {
                entry.row.trade.take_if(|(_, id)| *id == trade.id());
            }
            Body::Trade(trade) => entry.row.trade = Some((trade.price(), trade.id())),
            Body::Status(status) => entry.row.state = Some(status.state()),
            _ => {}
        }
        if matches!(body, Body::Quote(_)) || entry.row.quote.is_none() {
            entry.seq = message.seq().0;
        }
        let is_news = u64::from(message.via() != Via::Snapshot);
        (entry.messages, entry.this_second) = (entry.messages + is_news, entry.this_second + is_news);
        (entry.channel, entry.touched) = (message.channel().0, self.messages);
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
    pub(super) fn page(&self, query: &Query) -> Page {
        let pattern = Pattern::new(&query.filter).ok().filter(|_| query.filter.contains(['*', '>']));
        let (mut pattern, wanted) = (pattern.map(|it| Filter::from_iter([it])), query.filter.as_bytes());
        let mut is_wanted = |topic: &[u8]| match &mut pattern {
            Some(pattern) => pattern.matches(topic),
            None => wanted.is_empty() || topic.windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted)),
        };
        let found = self.entries.iter().filter(|(topic, _)| is_wanted(topic.as_bytes()));
        // By all of their messages so far, since an order by rate would never hold still.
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
            let is_doubtful = self.lost.get(&entry.channel).is_some_and(|&lost| lost > entry.seq);
            (topic.to_owned(), Row { is_doubtful, ..entry.row })
        };
        Page { rows: found.into_iter().map(row).collect(), matching, topics: self.entries.len(), evicted: self.evicted }
    }
}

#[cfg(test)]
mod tests {
    use tickcast_wire::internal::{Frame, FrameBuilder};
    use tickcast_wire::{Decimal, Quote, Session, Tick, Timestamp, Trade};

    use super::*;

    fn give<'a>(board: &mut Board, topic: &'a str, body: impl Into<Body<'a>>) {
        let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(0), Seq(board.messages + 1)), [0; 256]);
        assert!(builder.push(&mut buffer, &Tick::new(topic, Timestamp(1), body).unwrap(), 0));
        let length = builder.seal(&mut buffer, Timestamp(2));
        board.take(&Frame::parse(&buffer[..length]).unwrap().messages(Via::Live).next().unwrap());
    }

    fn topics(board: &Board, filter: &str, by_name: bool, first: usize) -> Vec<String> {
        let page = board.page(&Query { filter: filter.into(), by_name, first, rows: 2 });
        page.rows.into_iter().map(|(topic, _)| topic).collect()
    }

    #[test]
    fn pages_are_sorted_filtered_and_never_past_the_end() {
        let mut board = Board::default();
        ["X/AA", "X/B", "Y/AAL", "Y/C", "Y/C", "Y/C", "X/B"].iter().for_each(|it| give(&mut board, it, Quote::new()));
        assert_eq!(topics(&board, "", false, 0), ["Y/C", "X/B"]);
        assert_eq!(topics(&board, "", true, 1), ["X/B", "Y/AAL"]);
        assert_eq!(topics(&board, "", true, usize::MAX), ["Y/AAL", "Y/C"]);
        assert_eq!(topics(&board, "aa", true, 0), ["X/AA", "Y/AAL"]);
        assert_eq!(topics(&board, "*/AA", true, 0), ["X/AA"]);
        assert!(topics(&board, "none", true, 5).is_empty());
    }

    #[test]
    fn endless_topics_push_out_the_quiet_and_not_the_busy() {
        let mut board = Board::default();
        for number in 0..MAX_TOPICS * 3 / 2 {
            give(&mut board, &if number % 1000 == 0 { "BUSY".into() } else { format!("T/{number}") }, Quote::new());
            assert!(board.entries.len() <= MAX_TOPICS);
        }
        assert!(board.evicted > 0 && !board.entries.contains_key("T/1"));
        assert_eq!(board.entries["BUSY"].messages, 150);
    }

    #[test]
    fn no_price_is_shown_as_sound_that_may_not_be() {
        let (mut board, trade) = (Board::default(), Trade::new(Decimal::ONE, None).with_id(7));
        let row = |board: &Board| board.page(&Query { rows: 1, ..Query::default() }).rows[0].1;
        give(&mut board, "A", Quote::new());
        board.note_loss(Channel(0), Seq(2));
        board.messages += 1;
        give(&mut board, "A", trade);
        assert!(row(&board).is_doubtful && row(&board).trade.is_some());
        give(&mut board, "A", trade.with_flags(TradeFlags::BROKEN));
        give(&mut board, "A", Quote::new());
        assert!(!row(&board).is_doubtful && row(&board).trade.is_none());
    }
}
