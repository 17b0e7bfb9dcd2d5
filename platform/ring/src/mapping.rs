//! Memory mapped as atomic words, the only sound way to see memory that another process changes.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

#[derive(Debug)]
pub(crate) struct Mapping {
    map: MmapRaw,
    file: Option<File>,
}

impl Mapping {
    /// Every page is touched now, so that none faults later. Nothing may store to a mapping that is not `writable`.
    /// With no file it is zeros, which only this process can see.
    pub(crate) fn new(file: Option<File>, bytes: u64, writable: bool) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.len(bytes as usize).populate();
        let map = match &file {
            Some(file) if writable => options.map_raw(file)?,
            Some(file) => options.map_raw_read_only(file)?,
            None => options.map_anon()?.into(),
        };
        Ok(Self { map, file })
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and any bits are a valid AtomicU64. Ring files
        // are allocated in full and never truncated. On a read-only mapping this crate makes only Relaxed loads of
        // word size, which are allowed on read-only memory.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) }
    }

    pub(crate) fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// A mapping outlives its file's name in silence; this shows it.
    pub(crate) fn is_removed(&self) -> bool {
        self.file.iter().flat_map(File::metadata).any(|metadata| metadata.nlink() == 0)
    }
}

/// Asks the processor to fetch a word's cache line, without waiting for it.
#[inline]
pub(crate) fn prefetch(_word: &AtomicU64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it changes no memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_word.as_ptr().cast());
    }
}
