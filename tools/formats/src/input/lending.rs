//! An [`Input`]'s ticks where they lie, since moving one costs about as much as parsing a binary record. They are those
//! that [`Input::next_timeout`] gives. This is for the bindings, and is not part of the crate's API.

use std::time::Duration;

use tickcast_wire::{Body, SourceStamp, Timestamp};

use super::stream::Head;
use super::{Input, Next, count};
use crate::InputError;
use crate::batch::Item;

/// The parts of a tick.
pub struct LentTick<'a> {
    /// Empty if its kind has none.
    pub topic: &'a str,
    /// When the event happened.
    pub time: Timestamp,
    /// What happened.
    pub body: &'a Body<'a>,
    /// As its source had it.
    pub stamp: SourceStamp,
}

/// Lends the next tick and perhaps more, while `take` returns `true`. Returns what is next if that is no tick.
#[inline(always)]
pub fn lend_ticks(
    input: &mut Input,
    timeout: Duration,
    mut take: impl FnMut(&LentTick<'_>) -> bool,
) -> Result<Option<Next<'static>>, InputError> {
    match input.find(timeout)? {
        Head::Tick(_) => {}
        Head::Loss(notice) => return Ok(Some(Next::Loss(notice))),
        Head::Busy | Head::Idle => return Ok(Some(Next::Idle)),
        Head::End => return Ok(Some(Next::End)),
    }
    let is_alone = input.streams.len() == 1;
    if !is_alone {
        input.merge(input.next)?;
    }
    let Input { streams, next, summary, wants_depth, latest, .. } = input;
    let stream = &mut streams[*next];
    for entry in &stream.batch.entries[stream.cursor..] {
        let Item::Tick(stored) = &entry.item else { break };
        stream.cursor += 1;
        *latest = (*next, entry.place);
        count(&stored.body, &stream.name, *wants_depth, &mut stream.depth_is_settled, summary);
        let whole;
        let (topic, body) = match stream.batch.plain_topic(stored) {
            Some(topic) => (topic, &stored.body),
            None => {
                whole = stream.tick_at(stream.cursor - 1)?;
                (whole.topic(), whole.body())
            }
        };
        if !(take(&LentTick { topic, time: stored.time, body, stamp: stored.stamp }) && is_alone) {
            break;
        }
    }
    Ok(None)
}
