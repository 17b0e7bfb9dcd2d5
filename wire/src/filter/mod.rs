//! Matches topics against many patterns at once: a tree of levels, behind a cache of results.
//!
//! The cache stores whole topics, never just hashes, so a collision costs time and cannot give a wrong result.

mod prefix;
mod tree;

use std::collections::BTreeSet;

use prefix::Prefix;
use tree::Tree;

use crate::Pattern;

/// A set of patterns that can change while it is in use. An empty one matches no topic.
///
/// ```
/// # use tickcast_wire::internal::Filter;
/// # use tickcast_wire::Pattern;
/// let mut filter: Filter = [Pattern::new("EQ/US/*/AA*")?].into_iter().collect();
/// assert!(filter.matches(b"EQ/US/NASDAQ/AAPL") && !filter.matches(b"EQ/US/NYSE/IBM"));
/// # Ok::<(), tickcast_wire::PatternError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Filter {
    patterns: BTreeSet<Pattern>,
    tree: Tree,
    /// The patterns as prefixes, if there are few and each is a plain prefix.
    prefixes: Option<Vec<Prefix>>,
    /// The patterns as topics, if there are few and none has a wildcard.
    topics: Option<Vec<Box<[u8]>>>,
    /// A topic can be in either half of its set.
    cache: Vec<CacheSet>,
    evictions: usize,
    max_cache_sets: usize,
    /// The patterns changed since the cache was filled.
    cache_outdated: bool,
}

/// The topic, zeros, its length in byte 30, and the result in the top bit of byte 31.
type Entry = [u64; 4];

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct CacheSet([Entry; 2]);

const MATCHES: u64 = 1 << 63;
const MAX_CACHED_BYTES: usize = 30;
/// The cache grows only while topics evict each other, since a larger one misses the CPU's cache more. At its
/// limit of 4 MiB, few of a whole market's topics share a set with two others.
const INITIAL_CACHE_SETS: usize = 1 << 8;
const LARGE_CACHE_SETS: usize = 1 << 13;
const MAX_CACHE_SETS: usize = 1 << 16;
/// Comparing with this many prefixes or topics is quicker than the cache.
const FEW_PATTERNS: usize = 2;

/// A filter for every topic.
impl Default for Filter {
    fn default() -> Self {
        Self::or_everything(&[])
    }
}

impl Filter {
    /// A filter for these patterns; with none, for every topic.
    pub fn or_everything(patterns: &[Pattern]) -> Self {
        patterns.iter().cloned().chain(patterns.is_empty().then(Pattern::everything)).collect()
    }

    /// Keeps its cache of results from growing past this size, or past the 16 KiB that it starts with.
    #[must_use]
    pub fn with_cache_limit(self, bytes: usize) -> Self {
        Self { max_cache_sets: (bytes / size_of::<CacheSet>()).min(MAX_CACHE_SETS), ..self }
    }

    /// Adds a pattern. Returns whether it is new.
    pub fn add(&mut self, pattern: Pattern) -> bool {
        if self.patterns.contains(&pattern) {
            return false;
        }
        self.tree.insert(&pattern);
        self.cache_outdated = true;
        self.patterns.insert(pattern)
    }

    /// Removes a pattern. Returns whether it was there.
    pub fn remove(&mut self, pattern: &Pattern) -> bool {
        let found = self.patterns.remove(pattern);
        if found {
            self.tree.remove(pattern);
            self.cache_outdated = true;
        }
        found
    }

    /// Whether one of its patterns is [`Pattern::everything`].
    pub fn has_everything(&self) -> bool {
        self.tree.has_everything()
    }

    /// An estimate, on the high side, of the memory that its patterns take.
    pub fn pattern_bytes(&self) -> usize {
        self.tree.bytes()
    }

    /// The patterns, sorted.
    pub fn patterns(&self) -> impl ExactSizeIterator<Item = &Pattern> {
        self.patterns.iter()
    }

    /// Whether any pattern matches. The empty topic of a watermark always does.
    #[inline(always)]
    pub fn matches(&mut self, topic: &[u8]) -> bool {
        if self.cache_outdated {
            self.refresh();
        }
        match &self.prefixes {
            Some(prefixes) => prefixes.iter().any(|prefix| prefix.is_continued_by(topic)) || topic.is_empty(),
            None => self.look_up(topic),
        }
    }

    /// Fetches the results for topics that are about to be asked for, so that their cache misses overlap. It does
    /// nothing while the cache is small.
    #[inline]
    pub fn prepare<'a>(&self, topics: impl Iterator<Item = &'a [u8]>) {
        if self.cache.len() >= LARGE_CACHE_SETS && self.prefixes.is_none() && self.topics.is_none() {
            let mut sets = [0; 32];
            let cached = topics.filter(|topic| topic.len() <= MAX_CACHED_BYTES);
            sets.iter_mut().zip(cached).for_each(|(set, topic)| *set = self.set_of(entry_of(topic)));
            std::hint::black_box(sets.iter().fold(0, |sum, &set| sum ^ self.cache[set].0[0][0]));
        }
    }

    #[inline]
    fn look_up(&mut self, topic: &[u8]) -> bool {
        if let Some(topics) = &self.topics {
            return topics.iter().any(|wanted| **wanted == *topic) || topic.is_empty();
        } else if topic.is_empty() || topic.len() > MAX_CACHED_BYTES {
            return topic.is_empty() || self.tree.matches(topic);
        }
        let key = entry_of(topic);
        let index = self.set_of(key);
        let CacheSet(set) = &self.cache[index];
        // With no branch on which half it is in, which cannot be predicted.
        let [first, second] = set.map(|entry| {
            (entry[0] ^ key[0]) | (entry[1] ^ key[1]) | (entry[2] ^ key[2]) | (entry[3] & !MATCHES ^ key[3]) == 0
        });
        if first | second {
            return set[usize::from(second)][3] & MATCHES != 0;
        }
        self.insert_in_cache(topic, key, index)
    }

    #[inline]
    fn set_of(&self, key: Entry) -> usize {
        let mixed =
            (key[0] ^ key[2].rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ key[1] ^ key[3].rotate_left(41);
        let index = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 48;
        index as usize & (self.cache.len() - 1)
    }

    #[cold]
    fn insert_in_cache(&mut self, topic: &[u8], key: Entry, index: usize) -> bool {
        let (result, sets) = (self.tree.matches(topic), self.cache.len());
        let CacheSet(set) = &mut self.cache[index];
        self.evictions += usize::from(set[1] != Entry::default());
        *set = [[key[0], key[1], key[2], key[3] | if result { MATCHES } else { 0 }], set[0]];
        if self.evictions > sets && 2 * sets <= self.max_cache_sets {
            // The index gains a bit, so each topic is still found in one of the two copies of its set.
            self.cache.extend_from_within(..);
            self.evictions = 0;
        }
        result
    }

    #[cold]
    fn refresh(&mut self) {
        let plain = |pattern: &Pattern| {
            let prefix = pattern.as_str().strip_suffix('>').filter(|prefix| !prefix.contains('*'))?;
            Some(prefix.as_bytes().into())
        };
        let literal = |it: &Pattern| (it.literal_prefix() == it.as_str()).then(|| it.as_str().as_bytes().into());
        let few = Some(&self.patterns).filter(|patterns| patterns.len() <= FEW_PATTERNS);
        self.prefixes = few.and_then(|patterns| patterns.iter().map(plain).collect());
        self.topics = few.and_then(|patterns| patterns.iter().map(literal).collect());
        self.cache.fill(CacheSet::default());
        self.cache_outdated = false;
    }
}

/// Read in whole words, since a copy of variable length followed by wide loads stalls the processor.
#[inline]
fn entry_of(topic: &[u8]) -> Entry {
    let word = |at: usize| match (topic.get(at..).unwrap_or_default(), topic.last_chunk::<8>()) {
        ([], _) => 0,
        (rest, Some(last)) => rest
            .first_chunk()
            .map_or_else(|| u64::from_le_bytes(*last) >> (64 - 8 * rest.len()), |whole| u64::from_le_bytes(*whole)),
        (rest, None) => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    [word(0), word(8), word(16), word(24) | (topic.len() as u64) << 48]
}

impl FromIterator<Pattern> for Filter {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> Self {
        let mut filter = Self {
            patterns: patterns.into_iter().collect(),
            tree: Tree::default(),
            prefixes: None,
            topics: None,
            cache: vec![CacheSet::default(); INITIAL_CACHE_SETS],
            evictions: 0,
            max_cache_sets: MAX_CACHE_SETS,
            cache_outdated: true,
        };
        filter.patterns.iter().for_each(|pattern| filter.tree.insert(pattern));
        filter.refresh();
        filter
    }
}
