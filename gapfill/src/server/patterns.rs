//! One connection's patterns, within a limit of its own and one that all connections share.
//!
//! A client filters too, so it is always right to send it more. Once a request is refused the patterns are incomplete, and
//! the connection gets everything from then on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tickcast_wire::Pattern;
use tickcast_wire::internal::Filter;
use tickcast_wire::internal::control::{MAX_PATTERNS, Refusal, too_many_patterns};

use crate::request::Refused;

const MAX_CONNECTION_BYTES: usize = 64 << 20;
const MAX_SERVER_BYTES: usize = 1 << 30;
/// Copying more for a snapshot would hold up the server's own thread.
const MAX_SNAPSHOT_PATTERNS: usize = 4096;

/// The memory that all connections' patterns take.
#[derive(Clone, Default)]
pub(super) struct PatternMemory(Arc<AtomicUsize>);

#[derive(Default)]
pub(super) enum Patterns {
    #[default]
    None,
    Some(Box<PatternSet>),
    Refused,
}

pub(super) struct PatternSet {
    pub(super) filter: Filter,
    /// The client's name for these patterns; 0 while more are to come.
    pub(super) revision: u32,
    charged_bytes: usize,
    memory: PatternMemory,
}

/// One `Patterns` request.
pub(super) struct Change {
    pub(super) revision: u32,
    pub(super) wanted: bool,
    pub(super) patterns: Vec<String>,
}

impl Patterns {
    /// Those to filter by, unless everything is to be sent.
    pub(super) fn in_force(&mut self) -> Option<&mut PatternSet> {
        match self {
            Self::Some(set) if set.revision != 0 && !set.filter.has_everything() => Some(set),
            _ => None,
        }
    }

    /// Those that a snapshot need not go beyond; none if it is to have every topic, and be filtered as it is sent.
    pub(super) fn for_a_snapshot(&mut self) -> Vec<Pattern> {
        let few = self.in_force().map(|set| set.filter.patterns()).filter(|all| all.len() <= MAX_SNAPSHOT_PATTERNS);
        few.into_iter().flatten().cloned().collect()
    }

    /// Only the first request that fails is refused. `cache_bytes` is for remembering which topics match.
    pub(super) fn change(&mut self, change: Change, memory: &PatternMemory, cache_bytes: usize) -> Result<(), Refused> {
        if matches!(self, Self::None) {
            let (filter, memory) = (Filter::from_iter([]).with_cache_limit(cache_bytes), memory.clone());
            *self = Self::Some(PatternSet { filter, revision: 0, charged_bytes: 0, memory }.into());
        }
        let Self::Some(set) = self else { return Ok(()) };
        set.change(change).inspect_err(|_| *self = Self::Refused)
    }
}

impl PatternSet {
    fn change(&mut self, Change { revision, wanted, patterns }: Change) -> Result<(), Refused> {
        for text in patterns {
            let pattern = Pattern::new(&text).map_err(|cause| (Refusal::BadRequest, cause.to_string()))?;
            if wanted {
                self.filter.add(pattern);
            } else {
                self.filter.remove(&pattern);
            }
        }
        self.revision = revision;
        let server_bytes = self.charge(self.filter.pattern_bytes());
        let why = if self.filter.patterns().len() > MAX_PATTERNS {
            too_many_patterns()
        } else if self.charged_bytes > MAX_CONNECTION_BYTES {
            "a connection's patterns may take 64 MiB of gap-fill's memory; use fewer, or with fewer levels".into()
        } else if wanted && server_bytes > MAX_SERVER_BYTES {
            "gap-fill has its limit of 1 GiB of patterns; use wildcards, or another server".into()
        } else {
            return Ok(());
        };
        Err((Refusal::Full, why))
    }

    /// Replaces its share of the memory, and returns the total.
    fn charge(&mut self, bytes: usize) -> usize {
        self.memory.0.fetch_sub(std::mem::replace(&mut self.charged_bytes, bytes), Relaxed);
        self.memory.0.fetch_add(bytes, Relaxed) + bytes
    }
}

impl Drop for PatternSet {
    fn drop(&mut self) {
        self.charge(0);
    }
}

#[cfg(test)]
mod tests;
