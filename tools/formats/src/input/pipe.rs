//! A pipe whose read can give up. Some formats show the end of an event only by the start of the next, and a live
//! source must not wait for that.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Longer than a writer's pause within one event, and too short for a person to notice.
const QUIET: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub(super) struct Pipe {
    pub(super) file: File,
    /// While it is set, a read fails with `WouldBlock` once the pipe has been quiet.
    pub(super) awaits_quiet: Arc<AtomicBool>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.awaits_quiet.load(Relaxed) && poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&QUIET))? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.file.read(buffer)
    }
}
