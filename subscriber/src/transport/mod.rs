//! The narrow seam where live frames come in. A transport owns the receive buffer, and lends it to the engine.

mod batch;
mod bounds;
mod multicast;
mod shared_memory;

pub(crate) use batch::queue_of;
use mio::Registry;
pub(crate) use multicast::{Multicast, SocketOptions};
pub(crate) use shared_memory::SharedMemory;

use crate::Error;
use crate::engine::Engine;

#[allow(clippy::large_enum_variant, reason = "there is one, and a box would be a pointer more on every receive")]
pub(crate) enum Live {
    Multicast(Multicast),
    SharedMemory(SharedMemory),
    /// The frames come over a connection to gap-fill.
    Tcp {
        buffer: Box<[u8]>,
    },
}

impl Live {
    pub(crate) fn tcp() -> Self {
        Self::Tcp { buffer: Box::default() }
    }

    /// What the last [`receive`](Self::receive) lent.
    #[inline]
    pub(crate) fn buffer(&self) -> &[u8] {
        match self {
            Self::Multicast(multicast) => &multicast.buffer,
            Self::SharedMemory(rings) => &rings.buffer,
            Self::Tcp { buffer } => buffer,
        }
    }

    /// Receives what is waiting, into a core that can take it. Returns whether there was anything.
    #[inline]
    pub(crate) fn receive(&mut self, engine: &mut Engine) -> bool {
        match self {
            Self::Multicast(multicast) => multicast.receive(engine),
            Self::SharedMemory(rings) => rings.receive(engine),
            Self::Tcp { .. } => false,
        }
    }

    /// Follows the core's channels and session, and mends what has fallen silent.
    pub(crate) fn maintain(&mut self, engine: &Engine, registry: &Registry, now_ns: u64) -> Result<(), Error> {
        match self {
            Self::Multicast(multicast) => return multicast.maintain(engine, registry, now_ns),
            Self::SharedMemory(rings) => rings.maintain(engine, now_ns),
            Self::Tcp { .. } => {}
        }
        Ok(())
    }

    pub(crate) fn rejected(&self) -> u64 {
        if let Self::Multicast(multicast) = self { multicast.rejected } else { 0 }
    }

    pub(crate) fn kernel_drops(&self) -> u64 {
        if let Self::Multicast(multicast) = self { multicast.kernel_drops() } else { 0 }
    }
}
