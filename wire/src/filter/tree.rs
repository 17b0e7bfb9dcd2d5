//! Patterns as a tree of levels. Adding or removing one costs only its own levels, so a server can do it between two
//! requests. Every node but the root leads to a pattern.

use std::collections::{BTreeSet, HashMap};

use crate::Pattern;
use crate::pattern::Level;

/// What a node may take beside its text: its place in a half-empty table.
const NODE_BYTES: usize = 112;
/// What a node's tables take when they are at their smallest.
const CHILDREN_BYTES: usize = 512;
/// What the copy of a pattern may take beside its text.
const PATTERN_BYTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    root: Node,
    bytes: usize,
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// A pattern ends here.
    terminal: bool,
    /// A pattern goes on from here with `>`.
    rest: bool,
    /// Most nodes have none.
    children: Option<Box<Children>>,
}

#[derive(Clone, Debug, Default)]
struct Children {
    exact: HashMap<Box<[u8]>, Node>,
    by_prefix: HashMap<Box<[u8]>, Node>,
    /// The length of every key of `by_prefix`, and perhaps of some that are gone.
    prefix_lengths: BTreeSet<usize>,
}

impl Tree {
    /// The pattern must not be there.
    pub(super) fn insert(&mut self, pattern: &Pattern) {
        self.bytes += PATTERN_BYTES + pattern.as_str().len();
        let mut node = &mut self.root;
        for level in pattern.levels() {
            self.bytes += if node.children.is_none() && !matches!(level, Level::Rest) { CHILDREN_BYTES } else { 0 };
            let (table, text) = match level {
                Level::Exact(text) => (&mut node.children.get_or_insert_default().exact, text),
                Level::Prefix(text) => {
                    let children = node.children.get_or_insert_default();
                    children.prefix_lengths.insert(text.len());
                    (&mut children.by_prefix, text)
                }
                Level::Rest => return node.rest = true,
            };
            node = table.entry(text.into()).or_insert_with(|| {
                self.bytes += NODE_BYTES + text.len();
                Node::default()
            });
        }
        node.terminal = true;
    }

    /// The pattern must be there.
    pub(super) fn remove(&mut self, pattern: &Pattern) {
        self.bytes -= PATTERN_BYTES + pattern.as_str().len() + self.root.remove(&mut pattern.levels());
    }

    pub(super) fn has_everything(&self) -> bool {
        self.root.rest
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn matches(&self, topic: &[u8]) -> bool {
        self.root.matches(topic)
    }
}

impl Node {
    /// Removes the pattern whose remaining levels these are. Returns the bytes of the nodes that went with it.
    fn remove<'a>(&mut self, levels: &mut impl Iterator<Item = Level<'a>>) -> usize {
        let (table, text) = match (levels.next(), &mut self.children) {
            (Some(Level::Exact(text)), Some(children)) => (&mut children.exact, text),
            (Some(Level::Prefix(text)), Some(children)) => (&mut children.by_prefix, text),
            (last, _) => {
                *(if last.is_some() { &mut self.rest } else { &mut self.terminal }) = false;
                return 0;
            }
        };
        let Some(child) = table.get_mut(text) else { return 0 };
        let freed_bytes = child.remove(levels);
        if child.terminal || child.rest || child.children.is_some() {
            return freed_bytes;
        }
        table.remove(text);
        if table.len() < table.capacity() / 4 {
            table.shrink_to_fit();
        }
        let emptied = self.children.take_if(|children| children.exact.is_empty() && children.by_prefix.is_empty());
        freed_bytes + NODE_BYTES + text.len() + emptied.map_or(0, |_| CHILDREN_BYTES)
    }

    /// `topic` is the one or more levels that are left.
    fn matches(&self, topic: &[u8]) -> bool {
        let Some(children) = self.children.as_ref().filter(|_| !self.rest) else { return self.rest };
        let mut parts = topic.splitn(2, |&byte| byte == b'/');
        let (level, further) = (parts.next().unwrap_or_default(), parts.next());
        let by_prefix =
            children.prefix_lengths.iter().filter_map(|&length| children.by_prefix.get(level.get(..length)?));
        let mut candidates = children.exact.get(level).into_iter().chain(by_prefix);
        candidates.any(|child| further.map_or(child.terminal, |further| child.matches(further)))
    }
}
