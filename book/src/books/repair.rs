//! What a subscriber tells its books when its topics change, and how it repairs them from a snapshot beside the stream.

use tickcast_wire::Channel;

use super::{Books, Changed};
use crate::values::Invalid;

impl Books {
    /// Says, before the first depth message, that the stream leaves some out with no notice. No book is then ever valid.
    pub fn distrust(&mut self) {
        self.is_filtered = true;
    }

    /// Says that a channel will bring topics whose earlier messages were left out. The books that it has stay valid.
    pub fn widen(&mut self, channel: Channel) {
        let state = self.channel(channel);
        state.start.get_or_insert(Invalid::JoinedLate);
        state.trusts_snapshot = false;
    }

    /// Empties the books of the topics that no longer come, makes them invalid, and gives those that this changed.
    pub fn narrow(&mut self, mut still_comes: impl FnMut(&str) -> bool) -> Changed<'_> {
        self.changed.clear();
        for (at, entry) in (0..).zip(&mut self.entries).filter(|(_, entry)| !still_comes(entry.book.topic())) {
            let changes = entry.forget(&mut self.account);
            entry.is_fresh = false;
            entry.book.set_invalid(Some(Invalid::Filtered));
            if changes {
                entry.show(&mut self.account.stats);
                self.changed.push(at);
            }
        }
        self.changes()
    }

    /// Replaces a channel's invalid books with those of `rebuilt`, which was given a snapshot and then the stream up to the
    /// same event. It has the topics for which `covers` holds. Gives the books that were replaced.
    pub fn restore(
        &mut self,
        channel: Channel,
        mut rebuilt: Self,
        mut covers: impl FnMut(&str) -> bool,
    ) -> Changed<'_> {
        self.changed.clear();
        self.end_snapshot(channel);
        let start = rebuilt.channel(channel).start;
        self.channel(channel).start = start;
        for entry in &rebuilt.entries {
            let topic = entry.book.topic();
            self.find(topic.as_bytes()).or_else(|| self.insert(topic.as_bytes(), channel));
        }
        let state = &mut self.channels[channel.index()];
        for (at, entry) in (0..).zip(&mut self.entries).filter(|(_, entry)| entry.channel == channel) {
            if !entry.book.is_valid() && covers(entry.book.topic()) {
                let other = rebuilt.find(entry.book.topic().as_bytes()).map(|at| &mut rebuilt.entries[at as usize]);
                state.expose(at, entry);
                if entry.restore(other, start, &mut self.account) {
                    entry.show(&mut self.account.stats);
                    self.changed.push(at);
                }
            }
        }
        self.changed.sort_unstable();
        self.changed.dedup();
        self.changes()
    }
}
