//! The vocabulary of consumer groups: names, modes and slots.

use std::{fmt, str::FromStr, time::Duration};

use xxhash_rust::xxh3::xxh3_64;

use super::codec::Field;
use crate::{Message, Seq};

/// A group splits its messages into this many slots. A slot has one owner, and an offset on each channel.
pub const SLOTS: usize = 64;

/// A member that makes no progress for this long may lose its slots.
pub const LEASE: Duration = Duration::from_secs(3);

/// For each slot of one channel, the next sequence number to deliver. `Seq(0)` means none.
pub type SlotOffsets = Box<[Seq; SLOTS]>;

/// How the members of a group share its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// One member; a second is refused.
    #[default]
    Exclusive = 0,
    /// One active member; the others wait to take over.
    Failover = 1,
    /// The members split the messages.
    Shared = 2,
    /// The members split the topics.
    KeyShared = 3,
}

impl Mode {
    /// Every mode.
    pub const ALL: [Self; 4] = [Self::Exclusive, Self::Failover, Self::Shared, Self::KeyShared];

    /// The slot of a message.
    #[inline]
    pub fn slot_of(self, message: &Message<'_>) -> usize {
        match self {
            Self::KeyShared => Self::slot_of_topic(message.topic_bytes()),
            _ => (message.seq().0 % SLOTS as u64) as usize,
        }
    }

    /// The slot of a topic's messages in a key-shared group.
    #[doc(hidden)]
    #[inline]
    pub fn slot_of_topic(topic: &[u8]) -> usize {
        (xxh3_64(topic) % SLOTS as u64) as usize
    }

    /// The mode as the command line spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Failover => "failover",
            Self::Shared => "shared",
            Self::KeyShared => "key-shared",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A group's name: 1 to 128 ASCII letters, digits, `.`, `_` and `-`, not starting with `.`. It is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupName(String);

/// Why a text is not a [`GroupName`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a group name: use 1 to 128 letters, digits, '.', '_' and '-', and do not start with '.'")]
pub struct GroupNameError(String);

impl GroupName {
    /// The name's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GroupName {
    type Err = GroupNameError;

    fn from_str(text: &str) -> Result<Self, GroupNameError> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if plain && (1..=128).contains(&text.len()) && !text.starts_with('.') {
            Ok(Self(text.into()))
        } else {
            Err(GroupNameError(text.chars().take(160).collect()))
        }
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Field for Mode {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::ALL.get(usize::from(u8::take(input)?)).copied()
    }
}

impl Field for SlotOffsets {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|offset| offset.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..SLOTS).map(|_| Seq::take(input)).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}
