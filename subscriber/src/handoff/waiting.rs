//! A queue of entries from which any can be taken in constant time. It allocates only when it is longer than ever before.

use crate::queue::Entry;

/// Where an entry is, until it is taken. Places compare in the order of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    ordinal: u64,
    node: u32,
}

#[derive(Default)]
struct Node {
    entry: Option<Entry>,
    previous: u32,
    next: u32,
}

/// A ring of nodes, in which node 0 is both before the first and after the last.
pub(super) struct Waiting {
    nodes: Vec<Node>,
    free: Vec<u32>,
    pushed: u64,
}

impl Default for Waiting {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], free: Vec::new(), pushed: 0 }
    }
}

impl Waiting {
    pub(super) fn len(&self) -> usize {
        self.nodes.len() - 1 - self.free.len()
    }

    pub(super) fn push(&mut self, entry: Entry) -> Place {
        let node = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        });
        let previous = std::mem::replace(&mut self.nodes[0].previous, node);
        self.nodes[previous as usize].next = node;
        self.nodes[node as usize] = Node { entry: Some(entry), previous, next: 0 };
        self.pushed += 1;
        Place { ordinal: self.pushed, node }
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        self.unlink(self.nodes[0].next)
    }

    pub(super) fn take(&mut self, place: Place) -> Entry {
        self.unlink(place.node).expect("a place is forgotten when its entry is taken")
    }

    pub(super) fn get_mut(&mut self, place: Place) -> Option<&mut Entry> {
        self.nodes[place.node as usize].entry.as_mut()
    }

    fn unlink(&mut self, node: u32) -> Option<Entry> {
        let Node { entry, previous, next } = &mut self.nodes[node as usize];
        let (entry, previous, next) = (entry.take()?, *previous, *next);
        self.nodes[previous as usize].next = next;
        self.nodes[next as usize].previous = previous;
        self.free.push(node);
        Some(entry)
    }
}
