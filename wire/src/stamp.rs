//! What a message's source knew of it besides its content. It follows a body of fixed layout, only if there is any.

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Timestamp;
use crate::kinds::columns::{Column, Describe, Value};

/// When the source received an event, and the venue's number for it. The default has neither, and takes no room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct SourceStamp {
    receive_time: U64,
    venue_seq: U64,
}

impl SourceStamp {
    /// The stamp of a message that has none.
    pub const NONE: Self = Self { receive_time: U64::ZERO, venue_seq: U64::ZERO };

    /// A stamp. A time or a number of 0 counts as absent.
    #[inline]
    pub fn new(receive_time: impl Into<Option<Timestamp>>, venue_seq: impl Into<Option<u64>>) -> Self {
        let receive_time = receive_time.into().map_or(0, |time| time.0).into();
        Self { receive_time, venue_seq: venue_seq.into().unwrap_or(0).into() }
    }

    /// When the event reached the source, by the clock of whoever captured it.
    #[inline]
    pub fn receive_time(&self) -> Option<Timestamp> {
        (self.receive_time != 0).then(|| Timestamp(self.receive_time.get()))
    }

    /// The venue's sequence number. Messages that come from one of the venue's share it.
    #[inline]
    pub fn venue_seq(&self) -> Option<u64> {
        (self.venue_seq != 0).then(|| self.venue_seq.get())
    }

    #[inline(always)]
    pub(crate) fn encoded(&self) -> &[u8] {
        if self.receive_time.get() | self.venue_seq.get() == 0 { &[] } else { self.as_bytes() }
    }
}

impl Describe for SourceStamp {
    #[inline(always)]
    fn describe(&self, mut to: impl FnMut(Column, Value<'_>)) {
        if let Some(time) = self.receive_time() {
            to(Column::ReceiveTime, Value::Time(time));
        }
        if let Some(seq) = self.venue_seq() {
            to(Column::VenueSeq, Value::Count(seq));
        }
    }
}
