//! The record of what was taken off the front of a full queue. Messages become `lost` ranges; the rest is kept.

use std::collections::VecDeque;

use tickcast_wire::Notice;

use super::entry::Entry;

/// Notices are never dropped, so an application that lets this many pile up has failed.
const MAX_ENTRIES: usize = 65_536;

#[derive(Default)]
pub(super) struct DropLog {
    /// Each with the ordinal of the first queue entry that it stands for.
    entries: VecDeque<(u64, Entry)>,
    /// The latest run of ordinals with none between that the application took. Only within it may ranges merge.
    run: std::ops::Range<u64>,
}

impl DropLog {
    pub(super) fn is_full(&self) -> bool {
        self.entries.len() >= MAX_ENTRIES
    }

    /// Records an entry, and returns it if it is a message, which is not kept.
    pub(super) fn record(&mut self, ordinal: u64, entry: Entry) -> Option<Entry> {
        self.run = if self.run.end == ordinal { self.run.start } else { ordinal }..ordinal + 1;
        let (run_start, length) = (self.run.start, self.entries.len());
        let in_run = self.entries.iter_mut().rev().take_while(|(at, _)| *at >= run_start).map(|(_, entry)| entry);
        let mut mergeable =
            in_run.take_while(|entry| matches!(entry, Entry::Notice(Notice::Lost { .. }) | Entry::Progress(_)));
        match &entry {
            Entry::Message { message, .. } => {
                let (channel, seq) = (message.as_message().channel(), message.as_message().seq());
                match mergeable
                    .find(|entry| matches!(entry, Entry::Notice(notice) if notice.channel() == Some(channel)))
                {
                    Some(Entry::Notice(Notice::Lost { last, .. })) if *last < seq => *last = seq,
                    _ => self
                        .entries
                        .push_back((ordinal, Entry::Notice(Notice::Lost { channel, first: seq, last: seq }))),
                }
                return Some(entry);
            }
            Entry::Progress(_) => {
                if let Some(from_end) = mergeable.position(|entry| matches!(entry, Entry::Progress(_))) {
                    self.entries.remove(length - 1 - from_end);
                }
            }
            Entry::Notice(_) => {}
        }
        self.entries.push_back((ordinal, entry));
        None
    }

    /// Takes the next record of what came before `ordinal`.
    pub(super) fn take_before(&mut self, ordinal: u64) -> Option<Entry> {
        self.entries.front().filter(|(at, _)| *at < ordinal)?;
        self.entries.pop_front().map(|(_, entry)| entry)
    }
}
