//! Where things are in a ring: a header page, the frames, and an index with one entry for each block of frames.
//!
//! An entry is the position of the first frame that starts at or after its block's start. It lets a reader search by
//! sequence number, and lets the writer move the tail once a block without reading old frames.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tickcast_wire::Timestamp;

use crate::mapping::Mapping;
use crate::words::Words;

/// The smallest ring.
pub const MIN_RING_BYTES: u64 = 64 << 10;
/// The largest ring.
pub const MAX_RING_BYTES: u64 = 1 << 40;

pub(crate) const HEADER_BYTES: u64 = 4096;
/// The byte of the header that a wake call rewrites. It is always 0.
pub(crate) const WAKE_BYTE_AT: u64 = 896;
pub(crate) const BLOCK_BYTES: u64 = 4096;
/// So that the entries which one frame sets never replace any that are still in use.
const SPARE_INDEX_ENTRIES: u64 = 8;

/// A place in a ring: the number of bytes written before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

/// What gap-fill needs, beside the ring's sender, to multicast as the ring's publisher does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepairRoute {
    /// The feed's.
    pub mtu: u16,
    /// Whether to use segmentation offload.
    pub offload: bool,
    /// Of all that must be the same: interfaces, addresses, groups, TTL, datagram size and the key's id.
    pub digest: u64,
}

/// Words of the header. Those that change are in groups, on cache lines of their own; `file.rs` writes the rest.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Id = 3,
    /// 1 in a mirror's ring.
    IsCopy = 5,
    Head = 16,
    Tail = 32,
    Pulse = 48,
    RunFirst = 49,
    RunStartedNs = 50,
    /// 0 unless a publisher writes the ring. Then the TTL is its low byte, and one more than its lines the next.
    Sender = 51,
    /// Each line's address as IPv6, in two words.
    AddressAHigh = 52,
    AddressALow = 53,
    AddressBHigh = 54,
    AddressBLow = 55,
    /// A [`RepairRoute`]: 0 for none, or the MTU with the offload in bit 16; its digest; and the `RunStartedNs` of the
    /// run that it is for, since the next publisher may be of a release that leaves these alone.
    Route = 56,
    RouteDigest = 57,
    RouteRun = 58,
    /// 1 while the writer wakes sleepers, and its count of checks for their leases: see `waker.rs`.
    Waking = 64,
    Round = 65,
    /// In a mirror's ring: the wall-clock time up to which all that it heard of the publisher is logged.
    FreshAt = 72,
    /// 1 while a mirror is catching up. Unlike `FreshAt`, this does not depend on its hearing multicast.
    Behind = 73,
}

pub(crate) const ADDRESS_FIELDS: [[Field; 2]; 2] =
    [[Field::AddressAHigh, Field::AddressALow], [Field::AddressBHigh, Field::AddressBLow]];

/// A ring's memory. Only the one writer ever stores to it.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    pub(crate) mapping: Arc<Mapping>,
    pub(crate) capacity_bytes: u64,
}

/// How long ago a [`Field::FreshAt`] is. The wall clock is the one that every container shares, but it may step back.
pub(crate) fn age_of(fresh_at: u64) -> Duration {
    Duration::from_nanos(Timestamp::now().0.abs_diff(fresh_at))
}

pub(crate) fn total_bytes(capacity_bytes: u64) -> u64 {
    HEADER_BYTES + capacity_bytes + (capacity_bytes / BLOCK_BYTES + SPARE_INDEX_ENTRIES) * 8
}

impl Memory {
    /// The file, if there is one, has `total_bytes(capacity_bytes)`.
    pub(crate) fn map(file: Option<File>, capacity_bytes: u64, writable: bool) -> io::Result<Self> {
        Ok(Self { mapping: Arc::new(Mapping::new(file, total_bytes(capacity_bytes), writable)?), capacity_bytes })
    }

    #[inline]
    pub(crate) fn get(&self, field: Field) -> u64 {
        self.mapping.words()[field as usize].load(Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, field: Field, value: u64) {
        self.mapping.words()[field as usize].store(value, Relaxed);
    }

    /// Cut to a size that any lock can reach, even in a damaged header. That lasts for 3,000 years.
    pub(crate) fn round(&self) -> u64 {
        self.get(Field::Round) % (1 << 40)
    }

    #[inline]
    pub(crate) fn words(&self) -> Words<'_, AtomicU64> {
        let (header, rest) = self.mapping.words().split_at(HEADER_BYTES as usize / 8);
        let data = &rest[..self.capacity_bytes as usize / 8];
        Words { head: &header[Field::Head as usize], tail: &header[Field::Tail as usize], data }
    }

    #[inline]
    pub(crate) fn index(&self, block: u64) -> &AtomicU64 {
        let index = &self.mapping.words()[(HEADER_BYTES + self.capacity_bytes) as usize / 8..];
        &index[(block % index.len() as u64) as usize]
    }
}
