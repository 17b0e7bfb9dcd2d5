//! The descriptor on which an event loop waits for a replay's thread. It is readable unless a reader has found nothing at
//! hand, and nothing has happened since.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

/// Dropping any copy signals, so that the end of the thread is noticed even if it panics.
#[derive(Clone)]
pub(crate) struct Arrivals(Arc<OwnedFd>);

impl Arrivals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into()))
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    pub(crate) fn signal(&self) {
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Look for an arrival after this, and not before.
    pub(crate) fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        self.signal();
    }
}
