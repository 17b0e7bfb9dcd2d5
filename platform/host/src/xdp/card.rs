//! What AF_XDP must know of an interface before it takes it.

use std::fs;
use std::os::unix::net::UnixDatagram;

use rustix::net::netdevice::index_to_name;

use super::headers::ETHERNET_BYTES;
use crate::HostError;
use crate::interface::calls::{self, DriverQuery};

/// The kernel leaves this much of each buffer free before a packet that it receives.
pub(super) const HEADROOM_BYTES: usize = 256;
const SMALL_BUFFER_BYTES: usize = 2048;
/// A buffer is at most a page.
const LARGE_BUFFER_BYTES: usize = 4096;
/// What a buffer needs besides the IP packet: a driver allows for a VLAN tag or two, and for Ethernet's checksum.
const OVERHEAD_BYTES: usize = HEADROOM_BYTES + ETHERNET_BYTES + 26;

pub(super) struct Card {
    pub(super) name: String,
    pub(super) index: u32,
    pub(super) ethernet_address: [u8; 6],
    pub(super) is_loopback: bool,
    pub(super) receive_queues: u32,
    pub(super) send_queues: u32,
    /// How many buffers the driver takes for itself from a socket with zero-copy, with some to spare.
    pub(super) driver_buffers: u32,
    /// A bond takes a native program, and runs it on its members, whose packets no socket on the bond may receive.
    pub(super) allows_native: bool,
    /// With zero-copy, a buffer must hold any packet of the interface, and not only the feed's.
    pub(super) allows_zero_copy: bool,
    pub(super) has_jumbo_frames: bool,
    /// The feed's longest packet here, with its Ethernet header.
    pub(super) longest_packet: usize,
    pub(super) buffer_bytes: usize,
}

impl Card {
    pub(super) fn find(index: u32, feed_mtu: u16) -> Result<Self, HostError> {
        let gone = || HostError(format!("AF_XDP cannot find interface number {index}; check that it still exists"));
        let socket =
            UnixDatagram::unbound().map_err(|cause| HostError(format!("cannot ask about interfaces: {cause}")))?;
        let name = index_to_name(&socket, index).map_err(|_| gone())?;
        let (kind, ethernet_address) = calls::hardware_address(&socket, &name).ok_or_else(gone)?;
        let own_mtu = calls::mtu(&socket, &name).ok_or_else(gone)?;
        let mtu = own_mtu.min(feed_mtu.into());
        let refuse = |why: String| Err(HostError(format!("cannot use AF_XDP on {name}: {why}")));
        if ![libc::ARPHRD_ETHER, libc::ARPHRD_LOOPBACK].contains(&kind) {
            return refuse("it is not Ethernet; name another interface, or do without AF_XDP".into());
        } else if mtu + OVERHEAD_BYTES > LARGE_BUFFER_BYTES {
            let most = LARGE_BUFFER_BYTES - OVERHEAD_BYTES;
            return refuse(format!(
                "an MTU of {mtu} is too large for its buffers; set the feed's mtu to {most} or less"
            ));
        }
        let buffer_bytes =
            if mtu + OVERHEAD_BYTES > SMALL_BUFFER_BYTES { LARGE_BUFFER_BYTES } else { SMALL_BUFFER_BYTES };
        let ask = |query| calls::ask_driver(&socket, &name, query);
        let driver = ask(DriverQuery::Info).map(|words| words.map(u32::to_ne_bytes).concat());
        // A queue is combined, or for one direction only. The numbers are places in `ethtool_channels` and `_ringparam`.
        let channels = ask(DriverQuery::Channels);
        let queues = |own: usize, prefix| {
            let from_driver = channels.map(|words| words[own] + words[8]).filter(|&count| count > 0);
            from_driver.or_else(|| queues_in_sys(&name, index, prefix)).unwrap_or(1)
        };
        let ring_entries = ask(DriverQuery::Rings).map(|words| words[5]);
        let allows_zero_copy = own_mtu + OVERHEAD_BYTES <= buffer_bytes;
        Ok(Self {
            index,
            ethernet_address,
            is_loopback: kind == libc::ARPHRD_LOOPBACK,
            receive_queues: queues(5, b"rx-"),
            send_queues: queues(6, b"tx-"),
            driver_buffers: ring_entries.filter(|_| allows_zero_copy).map_or(0, |entries| entries + 128),
            allows_native: !driver.is_some_and(|driver| driver[4..].starts_with(b"bonding\0")),
            allows_zero_copy,
            has_jumbo_frames: own_mtu > 1500,
            longest_packet: ETHERNET_BYTES + mtu,
            buffer_bytes,
            name,
        })
    }
}

/// For a driver that does not say. `/sys` may show another network namespace, so the index is compared.
fn queues_in_sys(name: &str, index: u32, prefix: &[u8]) -> Option<u32> {
    let is_same = fs::read_to_string(format!("/sys/class/net/{name}/ifindex")).ok()?.trim().parse() == Ok(index);
    let queues = fs::read_dir(format!("/sys/class/net/{name}/queues")).ok()?.flatten();
    let count = queues.filter(|queue| queue.file_name().as_encoded_bytes().starts_with(prefix)).count();
    (is_same && count > 0).then_some(count as u32)
}
