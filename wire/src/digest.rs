//! A fingerprint of a set of messages, for comparing live, repaired and replayed streams.

use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

use crate::Message;

/// The sum of a hash of each message's channel, sequence number and content.
///
/// A sum does not depend on how channels interleave, while the sequence number in each hash still fixes the order. It
/// finds accidents; it is no defence against forgery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    sum: u128,
    messages: u64,
}

impl Digest {
    /// Adds a message.
    pub fn add(&mut self, message: &Message<'_>) {
        let (bytes, mut name) = (message.as_bytes(), [0; 29]);
        // Bytes 4 to 8 are `back`, which depends on what the publisher remembered and not on the event.
        name[..4].copy_from_slice(&bytes[..4]);
        name[4] = message.channel().0;
        name[5..13].copy_from_slice(&message.seq().0.to_le_bytes());
        name[13..].copy_from_slice(&xxh3_128(&bytes[8..]).to_le_bytes());
        self.sum = self.sum.wrapping_add(xxh3_128(&name));
        self.messages += 1;
    }

    /// Adds every message of another digest.
    pub fn merge(&mut self, other: Self) {
        self.sum = self.sum.wrapping_add(other.sum);
        self.messages += other.messages;
    }

    /// How many messages were added.
    pub fn messages(&self) -> u64 {
        self.messages
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.sum)
    }
}
