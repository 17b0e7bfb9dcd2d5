//! Which file gives each topic's book, when there are several. Each file builds its own books, so the depth of two must
//! never add up to one, and one that a file has left must not stay valid while the market goes on in the next.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tickcast_wire::{Body, Tick};

struct Owner {
    stream: usize,
    is_whole: bool,
}

#[derive(Default)]
pub(super) struct Owners(HashMap<Box<str>, Owner, RandomState>);

impl Owners {
    /// Takes a depth message. Fails with the other stream if that has cleared the book since this one did.
    pub(super) fn admit(&mut self, stream: usize, tick: &Tick<'_>) -> Result<(), usize> {
        match (self.0.get_mut(tick.topic()), tick.body()) {
            (Some(owner), Body::Clear(clear)) => *owner = Owner { stream, is_whole: !clear.partial() },
            (None, Body::Clear(clear)) => {
                self.0.insert(tick.topic().into(), Owner { stream, is_whole: !clear.partial() });
            }
            (Some(owner), _) if owner.stream != stream => return Err(owner.stream),
            _ => {}
        }
        Ok(())
    }

    /// The topics, in order, whose books are whole and were left by streams that have ended.
    pub(super) fn left_behind(&self, has_ended: impl Fn(usize) -> bool) -> Vec<Box<str>> {
        let left = self.0.iter().filter(|(_, owner)| owner.is_whole && has_ended(owner.stream));
        let mut topics: Vec<_> = left.map(|(topic, _)| topic.clone()).collect();
        topics.sort_unstable();
        topics
    }
}
