//! Sets of channels, of servers and of a group's slots. Each is one word, and cannot be taken for another.

use std::marker::PhantomData;
use std::ops::{BitOr, Sub};

use tickcast_wire::Channel;

/// A gap-fill server, by its place in the feed's list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ServerId(pub(crate) usize);

/// One of the parts into which a group divides each channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(pub(crate) usize);

/// A set of channels.
pub type ChannelSet = BitSet<Channel>;
pub(crate) type ServerSet = BitSet<ServerId>;
pub(crate) type SlotSet = BitSet<Slot>;

/// What a [`BitSet`] can hold: something with an index below 64.
pub trait Indexed: Copy {
    /// The one with this index.
    fn at(index: usize) -> Self;
    /// Its index.
    fn index(self) -> usize;
}

macro_rules! indexed {
    ($($name:ident),*) => {$(
        impl Indexed for $name {
            fn at(index: usize) -> Self {
                Self(index as _)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as _
            }
        }
    )*};
}

indexed!(Channel, ServerId, Slot);

/// A set with a bit for each possible member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BitSet<T>(u64, PhantomData<T>);

impl<T: Indexed> BitSet<T> {
    pub(crate) const EMPTY: Self = Self::from_bits(0);
    pub(crate) const ALL: Self = Self::from_bits(u64::MAX);

    /// The wire's form of a set.
    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether it has this member.
    pub fn contains(self, member: T) -> bool {
        self.0 >> member.index() & 1 == 1
    }

    pub(crate) fn insert(&mut self, member: T) {
        self.0 |= 1 << member.index();
    }

    pub(crate) fn remove(&mut self, member: T) {
        self.0 &= !(1 << member.index());
    }

    /// Its members, in order.
    pub fn iter(self) -> impl Iterator<Item = T> + Clone {
        (0..64).map(T::at).filter(move |&member| self.contains(member))
    }
}

impl<T: Indexed> FromIterator<T> for BitSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> Self {
        Self::from_bits(members.into_iter().fold(0, |bits, member| bits | 1 << member.index()))
    }
}

impl<T: Indexed> BitOr for BitSet<T> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::from_bits(self.0 | other.0)
    }
}

impl<T: Indexed> Sub for BitSet<T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_bits(self.0 & !other.0)
    }
}
