//! Sets of channels, of servers and of a group's slots. Each is one word, and cannot be taken for another.

use std::ops::Sub;

use tickcast_wire::Channel;

/// A gap-fill server, by its place in the feed's list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ServerId(pub(crate) usize);

/// One of the parts into which a group divides each channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(crate) usize);

macro_rules! bit_set {
    ($visibility:vis $set:ident of $member:ident) => {
        /// A set with a bit for each possible member, as on the wire.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        $visibility struct $set(pub(crate) u64);

        #[allow(dead_code, reason = "not every set needs every method")]
        impl $set {
            pub(crate) const EMPTY: Self = Self(0);
            pub(crate) const ALL: Self = Self(u64::MAX);

            #[inline]
            pub(crate) fn is_empty(self) -> bool {
                self.0 == 0
            }

            /// Whether it has this member.
            #[inline]
            $visibility fn contains(self, member: $member) -> bool {
                self.0 >> member.0 & 1 == 1
            }

            pub(crate) fn union(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            pub(crate) fn insert(&mut self, member: $member) {
                self.0 |= 1 << member.0;
            }

            #[inline]
            pub(crate) fn remove(&mut self, member: $member) {
                self.0 &= !(1 << member.0);
            }

            /// Its members, in order.
            #[inline]
            $visibility fn iter(self) -> impl Iterator<Item = $member> + Clone {
                let count = (u64::BITS - self.0.leading_zeros()) as _;
                (0..count).map($member).filter(move |&member| self.contains(member))
            }
        }

        impl FromIterator<$member> for $set {
            fn from_iter<I: IntoIterator<Item = $member>>(members: I) -> Self {
                Self(members.into_iter().fold(0, |bits, member| bits | 1 << member.0))
            }
        }

        impl Sub for $set {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self(self.0 & !other.0)
            }
        }
    };
}

bit_set!(pub ChannelSet of Channel);
bit_set!(pub(crate) ServerSet of ServerId);
bit_set!(pub SlotSet of Slot);
