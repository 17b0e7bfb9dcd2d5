//! The memory that a socket shares with the kernel: its rings, and the buffers that their entries name.
//!
//! A ring has one producer and one consumer, of which one is the kernel. The producer fills entries and then releases its
//! index; the consumer acquires that index, and releases its own when it is done. All of a ring is atomic. A buffer is
//! plain bytes: it is the kernel's from when it is put in one ring until it comes back in another.
#![allow(unsafe_code)]

use std::os::fd::AsFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::io::Result;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::net::xdp::XdpRingOffset;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(super) struct Mapping(NonNull<[u8]>);

// SAFETY: it only owns the memory, and gives out raw pointers to it.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Memory for buffers.
    pub(super) fn anonymous(bytes: usize) -> Result<Self> {
        // SAFETY: the kernel chooses the address, so nothing is replaced. The advice changes no contents.
        unsafe {
            let start = mm::mmap_anonymous(ptr::null_mut(), bytes, READ_WRITE, MapFlags::PRIVATE)?;
            // Buffers are used in turn, so with small pages most datagrams would miss the TLB.
            let _ = mm::madvise(start, bytes, Advice::LinuxHugepage);
            // After a fork, a write would move this process to a copy of the page that the kernel uses.
            let _ = mm::madvise(start, bytes, Advice::LinuxDontFork);
            Ok(Self::at(start.cast(), bytes))
        }
    }

    fn at(start: *mut u8, bytes: usize) -> Self {
        Self(NonNull::slice_from_raw_parts(NonNull::new(start).expect("a mapping is never at 0"), bytes))
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Panics unless the part lies within the mapping.
    #[inline]
    pub(super) fn part(&self, offset: usize, bytes: usize) -> NonNull<[u8]> {
        assert!(offset <= self.0.len() && bytes <= self.0.len() - offset);
        // SAFETY: that was just checked.
        NonNull::slice_from_raw_parts(unsafe { self.0.cast::<u8>().add(offset) }, bytes)
    }

    /// Starts to fetch a cache line. Any offset will do.
    #[inline]
    pub(super) fn prefetch(&self, offset: usize) {
        let _place = self.0.as_ptr().cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has the instruction, and it neither reads for the program nor faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_place);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is this value's own mapping. The kernel keeps the pages for as long as it needs them.
        let _ = unsafe { mm::munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

/// An entry of a receive or a transmit ring: the kernel's `xdp_desc`.
#[repr(C)]
pub(super) struct Descriptor {
    pub(super) offset: AtomicU64,
    pub(super) bytes: AtomicU32,
    /// Always 0.
    options: AtomicU32,
}

/// What a ring may hold. A fill or a completion ring holds the offsets of buffers.
///
/// # Safety
/// It is made of atomic integers alone.
pub(super) unsafe trait Entry: Sync {}
// SAFETY: it is one.
unsafe impl Entry for AtomicU64 {}
// SAFETY: its fields are.
unsafe impl Entry for Descriptor {}

/// A view of a ring, whose indexes only grow, and wrap round.
pub(super) struct Ring<T> {
    producer: NonNull<AtomicU32>,
    consumer: NonNull<AtomicU32>,
    entries: NonNull<T>,
    mask: u32,
    mapping: Arc<Mapping>,
}

// SAFETY: it gives only shared references to atomics, in memory that it keeps mapped.
unsafe impl<T: Entry> Send for Ring<T> {}

impl<T: Entry> Ring<T> {
    /// Maps a socket's ring, which was given this many entries: a power of two.
    pub(super) fn map(socket: impl AsFd, page_offset: u64, layout: XdpRingOffset, entries: u32) -> Result<Self> {
        let entry_bytes = entries as usize * size_of::<T>();
        let (bytes, flags) = (layout.desc as usize + entry_bytes, MapFlags::SHARED | MapFlags::POPULATE);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mm::mmap(ptr::null_mut(), bytes, READ_WRITE, flags, socket, page_offset)? };
        // SAFETY: the advice changes no contents. In a forked child the mapping would keep the socket bound to its queue.
        let _ = unsafe { mm::madvise(start, bytes, Advice::LinuxDontFork) };
        let mapping = Arc::new(Mapping::at(start.cast(), bytes));
        Ok(Self {
            producer: mapping.part(layout.producer as usize, size_of::<u32>()).cast(),
            consumer: mapping.part(layout.consumer as usize, size_of::<u32>()).cast(),
            entries: mapping.part(layout.desc as usize, entry_bytes).cast(),
            mask: entries - 1,
            mapping,
        })
    }

    #[inline]
    pub(super) fn producer(&self) -> &AtomicU32 {
        // SAFETY: it lies in the mapping, where the kernel aligned it.
        unsafe { self.producer.as_ref() }
    }

    #[inline]
    pub(super) fn consumer(&self) -> &AtomicU32 {
        // SAFETY: as for the producer.
        unsafe { self.consumer.as_ref() }
    }

    #[inline]
    pub(super) fn entry(&self, index: u32) -> &T {
        // SAFETY: the mask keeps it among the entries, which the kernel aligned, and any bytes are a valid `Entry`.
        unsafe { self.entries.add((index & self.mask) as usize).as_ref() }
    }
}

impl<T> Clone for Ring<T> {
    fn clone(&self) -> Self {
        Self { mapping: self.mapping.clone(), ..*self }
    }
}
