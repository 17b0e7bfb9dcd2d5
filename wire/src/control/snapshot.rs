//! How a client asks for a snapshot of its patterns.

use super::Request;
use super::codec::MAX_ITEMS;
use crate::{Channel, Kinds, Pattern, Seq, Session};

/// This much of the patterns' text fits in a frame with the rest.
const MAX_PATTERN_BYTES: usize = 8000;

impl Request {
    /// Asks for the last values and the books of the topics that match the `patterns`, or with none of every topic. If
    /// the patterns do not fit, the answer may have any topic that starts as they all do.
    pub fn snapshot<'a>(
        id: u64,
        session: Session,
        channel: Channel,
        patterns: impl Iterator<Item = &'a Pattern>,
        before: Option<Seq>,
    ) -> Self {
        let patterns: Vec<_> = patterns.collect();
        let shared = patterns.iter().map(|pattern| pattern.literal_prefix()).reduce(|one, other| {
            let length = one.chars().zip(other.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
            &one[..length]
        });
        let fits = patterns.len() <= MAX_ITEMS
            && patterns.iter().map(|pattern| pattern.as_str().len()).sum::<usize>() <= MAX_PATTERN_BYTES;
        let patterns = patterns.iter().filter(|_| fits).map(|pattern| pattern.to_string()).collect();
        Self::Snapshot {
            id,
            session,
            channel,
            prefix: shared.unwrap_or_default().into(),
            books: true,
            patterns,
            before,
        }
    }

    /// A request for a snapshot, without its books unless some of these `kinds` are depth.
    #[must_use]
    pub fn for_kinds(mut self, kinds: Kinds) -> Self {
        if let Self::Snapshot { books, .. } = &mut self {
            *books = [Kinds::ORDER, Kinds::LEVEL, Kinds::CLEAR].into_iter().any(|kind| kinds | kind == kinds);
        }
        self
    }
}
