//! What every role needs of the host: clocks, CPUs, interfaces, names and sockets.
//!
//! This crate is internal: a program takes what it needs of it from `tickcast-subscriber` or `tickcast-station`.
//!
//! System calls go through `rustix`. The few that it lacks are `unsafe` calls to `libc`, in four files:
//! `interface/calls.rs`, `socket_options.rs`, `udp/batch.rs` and `xdp/bpf.rs`. The only other `unsafe` is for the memory
//! that AF_XDP shares with the kernel, which `xdp/memory.rs` explains.

mod clock;
mod cpus;
mod datagram;
#[cfg(feature = "toml")]
mod feed_file;
mod interface;
mod resolver;
mod servers;
mod socket_options;
mod spin_clock;
mod udp;
mod xdp;

pub use clock::{monotonic_ns, random, wall_clock_ns};
pub use cpus::{allowed_cpus, background_shares_core, check_core, enter_background, pin_to_core, spawn_background};
pub use datagram::{
    DatagramReceiver, DatagramSender, Membership, QueueGauge, Read, Received, SendError, Watch, datagrams_per_send,
};
#[cfg(feature = "toml")]
pub use feed_file::read_feed;
pub use interface::{Interface, InterfaceEntry};
pub use resolver::Resolver;
pub use servers::{
    await_lookups, gapfill_addresses, gapfill_name, gapfill_servers, is_own_address, own_gapfill_address,
};
pub use socket_options::{
    enable_receive_offload, limit_unsent_bytes, set_segment_bytes, shorten_retransmission, unsent_bytes,
};
pub use spin_clock::SpinClock;
pub use udp::{GroupSocket, UdpReceiver, UdpReceiverOptions, UdpSender};
pub use xdp::{XdpMode, XdpReceiver, XdpSender, XdpStatus, XdpUser};

/// Why the host cannot do what was asked, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HostError(String);

/// So that a transport can give a cause with its own cure. [`downcast`](std::io::Error::downcast) gets it back.
impl From<HostError> for std::io::Error {
    fn from(error: HostError) -> Self {
        Self::other(error)
    }
}
