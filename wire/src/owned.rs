//! A message that owns its bytes, so that it can outlive its receive buffer or cross threads.

use std::fmt;

use crate::kinds::columns::Column;
use crate::kinds::table::Kind;
use crate::message_header::HEADER_BYTES;
use crate::{Channel, Message, Seq, Timestamp, Via};

/// A copy of a [`Message`]. One of up to [`INLINE_BYTES`](Self::INLINE_BYTES) needs no allocation.
///
/// ```
/// # use tickcast_wire::{Message, OwnedMessage};
/// fn keep(message: &Message<'_>, kept: &mut Vec<OwnedMessage>) {
///     kept.push(message.into());
///     assert_eq!(kept.last().unwrap().as_message().body(), message.body());
/// }
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct OwnedMessage {
    seq: Seq,
    send_time: Timestamp,
    storage: Storage,
}

/// The channel and `via` share a word with the tag, which makes each entry of a queue 8 bytes smaller.
#[derive(Clone, PartialEq, Eq)]
enum Storage {
    Inline(Channel, Via, [u8; OwnedMessage::INLINE_BYTES]),
    Heap(Channel, Via, Vec<u8>),
}

impl OwnedMessage {
    /// Enough for a quote or a trade with a topic of 40 bytes.
    pub const INLINE_BYTES: usize = 88;

    /// Copies a message. `buffer` is called only if it does not fit inline, and may give one from
    /// [`into_buffer`](Self::into_buffer) to avoid an allocation.
    #[inline]
    pub fn with_buffer(message: &Message<'_>, buffer: impl FnOnce() -> Vec<u8>) -> Self {
        let (source, mut inline) = (message.as_bytes(), [0; Self::INLINE_BYTES]);
        let storage = if let Some(room) = inline.get_mut(..source.len()) {
            room.copy_from_slice(source);
            Storage::Inline(message.channel(), message.via(), inline)
        } else {
            let mut buffer = buffer();
            buffer.clear();
            buffer.extend_from_slice(source);
            Storage::Heap(message.channel(), message.via(), buffer)
        };
        Self { seq: message.seq(), send_time: message.send_time(), storage }
    }

    /// The message.
    #[inline]
    pub fn as_message(&self) -> Message<'_> {
        let (channel, via, bytes) = match &self.storage {
            Storage::Inline(channel, via, bytes) => (*channel, *via, &bytes[..]),
            Storage::Heap(channel, via, bytes) => (*channel, *via, &bytes[..]),
        };
        Message::parse(bytes, channel, self.seq, self.send_time, via).expect("these bytes are a copy of a message")
    }

    /// Takes `last` off a depth message, for a reader that is not given all that came before it.
    #[doc(hidden)]
    pub fn unset_last(&mut self) {
        let fields = Kind::of(&self.as_message().body()).fields();
        let Some(last) = fields.iter().find(|field| field.column == Column::Last) else { return };
        match &mut self.storage {
            Storage::Inline(.., bytes) => bytes[HEADER_BYTES + last.offset] = 0,
            Storage::Heap(.., bytes) => bytes[HEADER_BYTES + last.offset] = 0,
        }
    }

    /// Its buffer, if it has one, to be used again.
    #[inline]
    pub fn into_buffer(self) -> Option<Vec<u8>> {
        if let Storage::Heap(.., buffer) = self.storage { Some(buffer) } else { None }
    }
}

impl From<&Message<'_>> for OwnedMessage {
    #[inline]
    fn from(message: &Message<'_>) -> Self {
        Self::with_buffer(message, Vec::new)
    }
}

impl fmt::Debug for OwnedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_message().fmt(f)
    }
}
