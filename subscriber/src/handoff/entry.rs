//! What the queue carries from the receiving thread to the application.

use crossbeam_queue::ArrayQueue;
use tickcast_wire::{Event, Notice, OwnedMessage};

use crate::engine::Progress;

/// The most messages in flight that are too long to be stored inline. Their buffers are used again.
pub(super) const MAX_BUFFERS: usize = 8192;

pub(super) enum Entry {
    Message {
        message: OwnedMessage,
        /// The epoch in which taking it moves a member's position past it; 0 if it does not.
        epoch: u32,
    },
    Notice(Notice),
    /// A member has got this far once everything before this entry is processed.
    Progress(Box<Progress>),
}

impl Entry {
    #[inline]
    pub(super) fn event(&self) -> Option<Event<'_>> {
        match self {
            Self::Message { message, .. } => Some(Event::Message(message.as_message())),
            Self::Notice(notice) => Some(Event::Notice(*notice)),
            Self::Progress(_) => None,
        }
    }

    /// Sends its buffer, if it has one, back to be used again.
    #[inline]
    pub(super) fn recycle(self, spare_buffers: &ArrayQueue<Vec<u8>>) {
        if let Self::Message { message, .. } = self
            && let Some(buffer) = message.into_buffer()
        {
            let _ = spare_buffers.push(buffer);
        }
    }
}
