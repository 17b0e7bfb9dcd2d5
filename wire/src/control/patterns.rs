//! How a client tells a server its patterns, in as many requests as they need.

use super::Request;
use crate::Pattern;

/// The most patterns that a server keeps for one connection.
pub const MAX_PATTERNS: usize = 100_000;
/// The id of every `Patterns` request that this release sends, by which its refusal is told from any other.
pub const PATTERNS_ID: u64 = u64::MAX;
/// This many of the longest patterns fit in a frame.
const PATTERNS_PER_REQUEST: usize = 32;

/// Why more than [`MAX_PATTERNS`] are not filtered by, and the cure.
pub fn too_many_patterns() -> String {
    format!("a server keeps at most {MAX_PATTERNS} patterns for a connection; use wildcards")
}

/// Appends the requests that give a connection its first patterns. Only the last has
/// the `revision`, so that the server never filters by a part of them.
pub fn encode_patterns<'a>(patterns: impl Iterator<Item = &'a Pattern>, revision: u32, out: &mut Vec<u8>) {
    let mut rest = patterns.map(Pattern::to_string).peekable();
    while rest.peek().is_some() {
        let patterns = rest.by_ref().take(PATTERNS_PER_REQUEST).collect();
        let revision = if rest.peek().is_some() { 0 } else { revision };
        Request::Patterns { id: PATTERNS_ID, revision, wanted: true, patterns }.encode(out);
    }
}
