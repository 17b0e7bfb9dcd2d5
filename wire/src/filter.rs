//! Matches topics against many patterns at once: a tree of levels, behind a cache of results.
//!
//! The cache stores whole topics, never just hashes, so a collision costs time and cannot give a wrong result.

use std::collections::{BTreeSet, HashMap};

use crate::Pattern;
use crate::pattern::Level;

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
    root: Node,
    /// The patterns as prefixes, if there are few and each is a plain prefix.
    prefixes: Option<Vec<Box<[u8]>>>,
    /// A topic can be in either half of its set.
    cache: Vec<CacheSet>,
    evictions: usize,
    /// The patterns changed since the cache was filled; after a removal, since the tree was built too.
    cache_outdated: bool,
    tree_outdated: bool,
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
/// Comparing with this many prefixes is quicker than the cache.
const FEW_PREFIXES: usize = 2;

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

    /// Adds a pattern. Returns whether it is new.
    pub fn add(&mut self, pattern: Pattern) -> bool {
        self.root.insert(&pattern);
        let new = self.patterns.insert(pattern);
        self.cache_outdated |= new;
        new
    }

    /// Removes a pattern. Returns whether it was there.
    pub fn remove(&mut self, pattern: &Pattern) -> bool {
        let found = self.patterns.remove(pattern);
        self.cache_outdated |= found;
        self.tree_outdated |= found;
        found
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
        let has = |prefix: &[u8]| topic.len() > prefix.len() && prefix.iter().zip(topic).all(|(a, b)| a == b);
        match &self.prefixes {
            Some(prefixes) => prefixes.iter().any(|prefix| has(prefix)) || topic.is_empty(),
            None => self.look_up(topic),
        }
    }

    /// Fetches the results for topics that are about to be asked for, so that their cache misses overlap. It does
    /// nothing while the cache is small.
    #[inline]
    pub fn prepare<'a>(&self, topics: impl Iterator<Item = &'a [u8]>) {
        if self.cache.len() >= LARGE_CACHE_SETS && self.prefixes.is_none() {
            let mut sets = [0; 32];
            let cached = topics.filter(|topic| topic.len() <= MAX_CACHED_BYTES);
            sets.iter_mut().zip(cached).for_each(|(set, topic)| *set = self.set_of(entry_of(topic)));
            std::hint::black_box(sets.iter().fold(0, |sum, &set| sum ^ self.cache[set].0[0][0]));
        }
    }

    #[inline]
    fn look_up(&mut self, topic: &[u8]) -> bool {
        if topic.is_empty() || topic.len() > MAX_CACHED_BYTES {
            return topic.is_empty() || self.root.matches(topic);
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
        let (result, sets) = (self.root.matches(topic), self.cache.len());
        let CacheSet(set) = &mut self.cache[index];
        self.evictions += usize::from(set[1] != Entry::default());
        *set = [[key[0], key[1], key[2], key[3] | if result { MATCHES } else { 0 }], set[0]];
        if self.evictions > sets && sets < MAX_CACHE_SETS {
            // The index gains a bit, so each topic is still found in one of the two copies of its set.
            self.cache.extend_from_within(..);
            self.evictions = 0;
        }
        result
    }

    #[cold]
    fn refresh(&mut self) {
        if std::mem::take(&mut self.tree_outdated) {
            self.root = Node::default();
            self.patterns.iter().for_each(|pattern| self.root.insert(pattern));
        }
        let plain = |pattern: &Pattern| {
            let prefix = pattern.as_str().strip_suffix('>').filter(|prefix| !prefix.contains('*'))?;
            Some(prefix.as_bytes().into())
        };
        self.prefixes =
            (self.patterns.len() <= FEW_PREFIXES).then(|| self.patterns.iter().map(plain).collect()).flatten();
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
            root: Node::default(),
            prefixes: None,
            cache: vec![CacheSet::default(); INITIAL_CACHE_SETS],
            evictions: 0,
            cache_outdated: true,
            tree_outdated: true,
        };
        filter.refresh();
        filter
    }
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// A pattern ends here.
    terminal: bool,
    /// A pattern goes on from here with `>`.
    rest: bool,
    exact: HashMap<Box<[u8]>, Node>,
    by_prefix: HashMap<Box<[u8]>, Node>,
    prefix_lengths: BTreeSet<usize>,
}

impl Node {
    fn insert(&mut self, pattern: &Pattern) {
        let mut node = self;
        for level in pattern.levels() {
            node = match level {
                Level::Exact(text) => node.exact.entry(text.into()).or_default(),
                Level::Prefix(text) => {
                    node.prefix_lengths.insert(text.len());
                    node.by_prefix.entry(text.into()).or_default()
                }
                Level::Rest => return node.rest = true,
            };
        }
        node.terminal = true;
    }

    /// `topic` is the one or more levels that are left.
    fn matches(&self, topic: &[u8]) -> bool {
        let mut parts = topic.splitn(2, |&byte| byte == b'/');
        let (level, further) = (parts.next().unwrap_or_default(), parts.next());
        let by_prefix = self.prefix_lengths.iter().filter_map(|&length| self.by_prefix.get(level.get(..length)?));
        let mut children = self.exact.get(level).into_iter().chain(by_prefix);
        self.rest || children.any(|child| further.map_or(child.terminal, |further| child.matches(further)))
    }
}
