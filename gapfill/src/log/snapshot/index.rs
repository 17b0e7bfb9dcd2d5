//! Finds things by their topics, at a cost that follows how many match and not how many there are.
//!
//! It holds only their ids, four bytes each, in runs that are sorted by topic. A run is sorted when it is full or is
//! searched, so a message of a known topic costs nothing here, and no one sort takes long.

use super::selection::Selection;

const RUN_IDS: usize = 1 << 16;
/// Up to this many new ids are put in their places one by one, which spares comparing all the others.
const FEW_IDS: usize = 64;

#[derive(Default)]
pub(super) struct TopicIndex {
    ids: Vec<u32>,
    /// The ids from here on are new, and all in the last run.
    sorted: usize,
}

impl TopicIndex {
    pub(super) fn ids(&self) -> &[u32] {
        &self.ids
    }

    pub(super) fn add<'a>(&mut self, id: u32, topic_of: impl Fn(u32) -> &'a [u8]) {
        self.ids.push(id);
        if self.ids.len().is_multiple_of(RUN_IDS) {
            self.sort(&topic_of);
        }
    }

    /// The ids whose topics are selected, each once.
    pub(super) fn find<'a>(&mut self, selection: &Selection, topic_of: impl Fn(u32) -> &'a [u8]) -> Vec<u32> {
        self.sort(&topic_of);
        let mut search = Search { topic_of, found: Vec::new() };
        for run in self.ids.chunks(RUN_IDS) {
            let run = search.narrow(run, 0, selection.prefix.as_bytes());
            if selection.patterns.is_empty() {
                search.found.extend_from_slice(run);
            }
            selection.patterns.iter().for_each(|pattern| search.follow(run, 0, pattern.as_str().as_bytes()));
        }
        if selection.patterns.len() > 1 {
            search.found.sort_unstable();
            search.found.dedup();
        }
        search.found
    }

    fn sort<'a>(&mut self, topic_of: &impl Fn(u32) -> &'a [u8]) {
        let (start, end) = (self.sorted / RUN_IDS * RUN_IDS, self.ids.len());
        if end - self.sorted > FEW_IDS {
            // The stable sort is the one that is quick on what is mostly in order.
            self.ids[start..].sort_by_key(|&id| topic_of(id));
        } else {
            for at in self.sorted..end {
                let topic = topic_of(self.ids[at]);
                let place = start + self.ids[start..at].partition_point(|&id| topic_of(id) <= topic);
                self.ids[place..=at].rotate_right(1);
            }
        }
        self.sorted = end;
    }
}

/// In its methods, `ids` are sorted, and their topics have their first `shared` bytes in common.
struct Search<F> {
    topic_of: F,
    found: Vec<u32>,
}

impl<'a, F: Fn(u32) -> &'a [u8]> Search<F> {
    /// Those whose topics go on with `text`.
    fn narrow<'b>(&self, ids: &'b [u32], shared: usize, text: &[u8]) -> &'b [u32] {
        let rest = |&id: &u32| &(self.topic_of)(id)[shared..];
        // Most topics have the same first levels.
        if text.is_empty() || ids.first().into_iter().chain(ids.last()).all(|id| rest(id).starts_with(text)) {
            return ids;
        }
        let ids = &ids[ids.partition_point(|id| rest(id) < text)..];
        // Few match, as a rule, so their end is sought from their start.
        let mut bound = 1;
        while ids.get(bound).is_some_and(|id| rest(id).starts_with(text)) {
            bound *= 2;
        }
        &ids[..ids[..bound.min(ids.len())].partition_point(|id| rest(id).starts_with(text))]
    }

    /// Finds those whose topics go on as what is left of a pattern says.
    fn follow(&mut self, ids: &[u32], shared: usize, pattern: &[u8]) {
        let (text, wild) = pattern.split_at(pattern.iter().take_while(|byte| !b"*>".contains(byte)).count());
        let (mut ids, shared) = (self.narrow(ids, shared, text), shared + text.len());
        let (ended, longer) = ids.split_at(ids.iter().take_while(|&&id| (self.topic_of)(id).len() == shared).count());
        match wild {
            [] => self.found.extend_from_slice(ended),
            [b'>'] => self.found.extend_from_slice(longer),
            // A `*` ends its level. Each text that the level has is visited once, however many topics have it.
            [_, after @ ..] => {
                while let [first, others @ ..] = ids {
                    let rest = &(self.topic_of)(*first)[shared..];
                    let Some(slash) = rest.iter().position(|&byte| byte == b'/') else {
                        self.found.extend(after.is_empty().then_some(first));
                        ids = others;
                        continue;
                    };
                    let alike = self.narrow(ids, shared, &rest[..=slash]);
                    if let [b'/', further @ ..] = after {
                        self.follow(alike, shared + slash + 1, further);
                    }
                    ids = &ids[alike.len()..];
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
