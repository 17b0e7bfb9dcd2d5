//! Merges a replay's channels by event time.

use tickcast_wire::Event;

use super::ReplayError;
use super::reader::{ChannelReader, Head, Selection};

pub(super) struct Merge {
    /// Those that are not yet over, in the order of their channels.
    pub(super) readers: Vec<ChannelReader>,
    pub(super) selection: Selection,
}

impl Merge {
    #[inline]
    pub(super) fn next_event(&mut self) -> Result<Option<Event<'_>>, ReplayError> {
        if matches!(&self.readers[..], [only] if only.is_next_wanted()) {
            return Ok(self.readers[0].take().map(Event::Message));
        }
        self.next_of_several()
    }

    /// Gives a notice if any channel has one, or else the earliest of the channels' next messages.
    fn next_of_several(&mut self) -> Result<Option<Event<'_>>, ReplayError> {
        let (mut place, mut earliest) = (0, None);
        while let Some(reader) = self.readers.get_mut(place) {
            match reader.head(&mut self.selection) {
                Ok(Head::Message(time)) => {
                    if earliest.is_none_or(|(earliest, _)| time < earliest) {
                        earliest = Some((time, place));
                    }
                    place += 1;
                }
                Ok(Head::Notice(notice)) => return Ok(Some(Event::Notice(notice))),
                Ok(Head::Over) => drop(self.readers.remove(place)),
                Err(ReplayError::Stopped) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(earliest.and_then(|(_, place)| self.readers[place].take()).map(Event::Message))
    }
}
