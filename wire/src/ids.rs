//! The three parts of a message's identity: a (session, channel, sequence number) has one content for ever.

use std::{fmt, num::ParseIntError, ops, str::FromStr};

/// One history of a feed. Random and never 0; it changes only when the publisher's directory is wiped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Session(pub u32);

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl FromStr for Session {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u32::from_str_radix(text, 16).map(Self)
    }
}

/// A part of a feed with its own multicast group and its own sequence, numbered from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel(pub u8);

impl Channel {
    /// The most channels that a feed can have.
    pub const LIMIT: usize = 64;

    /// The channel's number, for indexing.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The first `count` channels.
    pub fn all(count: usize) -> impl Iterator<Item = Self> {
        (0..count.min(Self::LIMIT) as u8).map(Self)
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A message's sequence number on its channel, and the offset that consumers store. It starts at 1 and only grows.
///
/// A publisher that cannot know its last sequence number starts a new *era*, at the next multiple of 10^12, plus one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seq(pub u64);

impl Seq {
    /// The first sequence number of a session.
    pub const FIRST: Self = Self(1);
    /// Above every sequence number in use. Decoders refuse more, so adding a count to one cannot overflow.
    pub const MAX: Self = Self(1 << 62);
    /// How many sequence numbers an era has.
    pub const ERA_LENGTH: u64 = 1_000_000_000_000;

    /// The era of this sequence number, from 0.
    #[inline]
    pub const fn era(self) -> u64 {
        self.0.saturating_sub(1) / Self::ERA_LENGTH
    }

    /// The first sequence number of an era.
    #[inline]
    pub const fn first_of_era(era: u64) -> Self {
        Self(era.saturating_mul(Self::ERA_LENGTH).saturating_add(1))
    }

    /// How many messages lie from this position up to `next`. Across eras that is not known, so only the last counts.
    #[inline]
    pub fn lag_behind(self, next: Self) -> u64 {
        next - self.max(Self::first_of_era(next.era()))
    }

    /// The sequence number before this one; 0 before the first.
    #[inline]
    pub const fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl ops::Add<u64> for Seq {
    type Output = Self;

    #[inline]
    fn add(self, count: u64) -> Self {
        Self(self.0.saturating_add(count))
    }
}

/// How many sequence numbers lie from `earlier` up to this one; 0 if it is not earlier.
impl ops::Sub for Seq {
    type Output = u64;

    #[inline]
    fn sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
