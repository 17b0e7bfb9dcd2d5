//! Gives Python the messages that were read ahead, as cheaply as it can. A message that Python can reach never changes.

use pyo3::prelude::*;

use crate::decimals;
use crate::kinds::message_object;
use crate::message::Message;
use crate::stored::{Chunk, Stored};
use crate::stream::Item;

/// Enough for their waits for memory to overlap, and few enough to stay in the nearest cache.
const MESSAGES_WARMED: usize = 64;

pub(crate) struct AtHand {
    /// By its kind's code, the last two objects, the older first. A loop still has the newer while it asks for the next.
    given: [[Option<Py<Message>>; 2]; 256],
    count: usize,
}

impl AtHand {
    pub(crate) fn new() -> Self {
        Self { given: [const { [None, None] }; _], count: 0 }
    }

    /// The next event, if it is an ordinary message. As `zip` does with its tuples, it fills an object again that the
    /// program has let go of, since making and freeing one takes a third of a loop's time.
    #[inline(always)]
    pub(crate) fn next(&mut self, py: Python<'_>, chunk: &mut Chunk) -> Item {
        if self.count.is_multiple_of(MESSAGES_WARMED) {
            chunk.warm(MESSAGES_WARMED);
            decimals::warm(py, chunk.upcoming().take(MESSAGES_WARMED));
        }
        self.count += 1;
        let Some(record) = chunk.pop_short() else { return Ok(None) };
        let given = &mut self.given[record.kind() as usize];
        given.swap(0, 1);
        #[expect(deprecated, reason = "what replaces it is unsafe")]
        if let Some(object) = given[1].as_ref().filter(|object| object.get_refcnt(py) == 1) {
            object.get().0.overwrite(record);
            return Ok(Some(object.clone_ref(py).into_any()));
        }
        let object = message_object(py, Stored::from(record))?;
        if let Some(old) = given[1].replace(object.bind(py).cast::<Message>()?.clone().unbind()) {
            old.drop_ref(py);
        }
        Ok(Some(object))
    }
}
