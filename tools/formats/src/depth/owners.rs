//! Which source gives each topic's book, when there are several files or sessions. Each builds its own books, so the
//! depth of two must never add up to one.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use tickcast_wire::Body;

struct Owner {
    source: usize,
    is_whole: bool,
}

#[derive(Default)]
pub(crate) struct Owners(HashMap<Box<[u8]>, Owner, RandomState>);

impl Owners {
    /// Takes a message. Fails with the other source if it is depth, and that has cleared the book since this one did.
    #[inline]
    pub(crate) fn admit(&mut self, source: usize, topic: &[u8], body: &Body<'_>) -> Result<(), usize> {
        match body {
            Body::Clear(clear) => drop(self.0.insert(topic.into(), Owner { source, is_whole: !clear.partial() })),
            Body::Order(_) | Body::Level(_) => {
                return self
                    .0
                    .get(topic)
                    .filter(|owner| owner.source != source)
                    .map_or(Ok(()), |owner| Err(owner.source));
            }
            _ => {}
        }
        Ok(())
    }

    /// The topics, in order, whose books are whole and were left by sources that have ended.
    pub(crate) fn left_behind(&self, has_ended: impl Fn(usize) -> bool) -> Vec<String> {
        let left = self.0.iter().filter(|(_, owner)| owner.is_whole && has_ended(owner.source));
        let mut topics: Vec<_> = left.map(|(topic, _)| String::from_utf8_lossy(topic).into_owned()).collect();
        topics.sort_unstable();
        topics
    }
}
