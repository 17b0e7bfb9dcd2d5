//! Where live frames come from. Each transport owns its receive buffer, and lends it to the engine until the next
//! receive, so that a live message is never copied on its way to the application.

mod bounds;
mod multicast;
mod shared_memory;

use std::io;

use mio::Registry;
use multicast::Multicast;
pub(crate) use multicast::SocketOptions;
use shared_memory::SharedMemory;
use tickcast_host::{DatagramReceiver, QueueGauge, UdpReceiver, XdpReceiver, XdpStatus};
use tickcast_ring::NoRing;
use tickcast_trust::Keys;
use tickcast_wire::Feed;

use crate::engine::Engine;
use crate::{Error, Transport, Wait};

/// Every variant starts with its buffer, in a fixed layout. [`buffer`](Self::buffer), which is called for each event,
/// then compiles to a load with no branch.
#[repr(u8)]
#[allow(clippy::large_enum_variant, reason = "there is one, and a box would be a pointer more on every receive")]
pub(crate) enum Live {
    Multicast(Multicast<UdpReceiver>),
    Xdp(Multicast<XdpReceiver>),
    SharedMemory(SharedMemory),
    /// The frames come over a connection to gap-fill, so the buffer is empty.
    Tcp {
        buffer: Box<[u8]>,
    },
}

impl Live {
    pub(crate) fn new(
        transport: Transport,
        feed: Feed,
        keys: &Keys,
        options: SocketOptions,
        wait: Wait,
    ) -> Result<Self, Error> {
        check_xdp(&options, transport)?;
        Ok(match transport {
            Transport::Multicast if options.xdp => {
                let receiver = XdpReceiver::new(options.udp, feed.mtu, wait == Wait::Block).map_err(Error::Poll)?;
                Self::Xdp(Multicast::new(receiver, feed, keys, options, wait == Wait::Block))
            }
            Transport::Multicast => {
                Self::Multicast(Multicast::new(UdpReceiver::new(options.udp), feed, keys, options, wait == Wait::Block))
            }
            Transport::SharedMemory => Self::SharedMemory(SharedMemory::new(wait == Wait::Spin)),
            Transport::Tcp => Self::Tcp { buffer: Box::default() },
        })
    }

    /// Gives the engine what is waiting, and returns whether there was anything. This takes back the buffer, so the
    /// engine must be done with it: see [`Engine::can_receive`].
    #[inline]
    pub(crate) fn receive(&mut self, engine: &mut Engine) -> bool {
        match self {
            Self::Multicast(multicast) => multicast.receive(engine),
            Self::Xdp(multicast) => multicast.receive(engine),
            Self::SharedMemory(rings) => rings.receive(engine),
            Self::Tcp { .. } => false,
        }
    }

    /// What the last [`receive`](Self::receive) lent.
    #[inline(always)]
    pub(crate) fn buffer(&self) -> &[u8] {
        match self {
            Self::Multicast(multicast) => multicast.transport.buffer(),
            Self::Xdp(multicast) => multicast.transport.buffer(),
            Self::SharedMemory(rings) => &rings.buffer,
            Self::Tcp { buffer } => buffer,
        }
    }

    /// Follows the engine's channels and session, and restores what has fallen silent.
    pub(crate) fn maintain(&mut self, engine: &Engine, registry: &Registry, now_ns: u64) -> Result<(), Error> {
        match self {
            Self::Multicast(multicast) => return multicast.maintain(engine, registry, now_ns),
            Self::Xdp(multicast) => return multicast.maintain(engine, registry, now_ns),
            Self::SharedMemory(rings) => rings.maintain(engine, registry, now_ns),
            Self::Tcp { .. } => {}
        }
        Ok(())
    }

    /// Why a ring that is on this host is not read.
    pub(crate) fn no_ring(&self) -> Option<&NoRing> {
        if let Self::SharedMemory(rings) = self { rings.no_ring.as_ref() } else { None }
    }

    /// Whether a ring has frames that wait their turn, as behind a long replay.
    pub(crate) fn has_unread(&self) -> bool {
        matches!(self, Self::SharedMemory(rings) if rings.has_unread())
    }

    pub(crate) fn kernel_drops(&self) -> u64 {
        match self {
            Self::Multicast(multicast) => multicast.transport.drops(),
            Self::Xdp(multicast) => multicast.transport.drops(),
            Self::SharedMemory(_) | Self::Tcp { .. } => 0,
        }
    }

    pub(crate) fn gauge(&self) -> io::Result<QueueGauge> {
        match self {
            Self::Multicast(multicast) => multicast.transport.gauge(),
            Self::Xdp(multicast) => multicast.transport.gauge(),
            Self::SharedMemory(_) | Self::Tcp { .. } => Ok(QueueGauge::default()),
        }
    }

    pub(crate) fn xdp(&self) -> Vec<XdpStatus> {
        if let Self::Xdp(multicast) = self { multicast.transport.status() } else { Vec::new() }
    }

    pub(crate) fn xdp_passed(&self) -> u64 {
        if let Self::Xdp(multicast) = self { multicast.transport.passed() } else { 0 }
    }
}

fn check_xdp(options: &SocketOptions, transport: Transport) -> Result<(), Error> {
    let problem = if options.xdp && transport != Transport::Multicast {
        "AF_XDP is a way to receive multicast; leave it out, or the other transport"
    } else if options.xdp && options.udp.busy_poll.is_some() {
        "busy polling is done in a read, and AF_XDP makes none; give only one of the two"
    } else {
        return Ok(());
    };
    Err(Error::Options(problem.into()))
}
