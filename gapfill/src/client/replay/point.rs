//! A place in a feed's history, as a user names it.

use std::fmt;

use tickcast_wire::{Seq, Timestamp};

/// One end of a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// A sequence number, which is taken on every channel that is read.
    Seq(Seq),
    /// An event time.
    Time(Timestamp),
}

impl From<Seq> for Point {
    fn from(seq: Seq) -> Self {
        Self::Seq(seq)
    }
}

impl From<Timestamp> for Point {
    fn from(time: Timestamp) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seq(seq) => write!(f, "number {seq}"),
            Self::Time(time) => time.fmt(f),
        }
    }
}
