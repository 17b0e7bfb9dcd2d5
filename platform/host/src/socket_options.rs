//! The socket options and counters that `rustix` lacks.
#![allow(unsafe_code)]

use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::{io, mem, ptr};

pub(crate) const UDP_SEGMENT: i32 = 103;
pub(crate) const UDP_GRO: i32 = 104;
const TCP_RTO_MIN_US: i32 = 45;
const SO_MEMINFO: i32 = 55;
const MEMINFO_QUEUED: usize = 0;
const MEMINFO_DROPS: usize = 8;

pub(crate) fn check(status: i32) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(crate) fn set_option<T>(socket: impl AsFd, level: i32, name: i32, value: T) -> io::Result<()> {
    let (descriptor, length) = (socket.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the descriptor is open, and the kernel reads only `length` bytes of `value`.
    check(unsafe { libc::setsockopt(descriptor, level, name, ptr::from_ref(&value).cast(), length) })
}

/// Has the kernel cut each send on a UDP socket into datagrams of this size. 0 turns that off.
pub fn set_segment_bytes(socket: impl AsFd, bytes: u16) -> io::Result<()> {
    set_option(socket, libc::SOL_UDP, UDP_SEGMENT, i32::from(bytes))
}

/// Lets the kernel return many datagrams in one read of a UDP socket.
pub fn enable_receive_offload(socket: impl AsFd) -> io::Result<()> {
    set_option(socket, libc::SOL_UDP, UDP_GRO, 1)
}

/// Lets a connection resend a lost segment after 10 ms instead of 200, on kernels that have the option. The
/// kernel still waits longer if the round trip is longer. Set it on both ends, since it also bounds delayed ACKs.
pub fn shorten_retransmission(socket: impl AsFd) {
    let _ = set_option(socket, libc::IPPROTO_TCP, TCP_RTO_MIN_US, 10_000);
}

/// Makes a TCP socket refuse writes while this much waits to be sent.
pub fn limit_unsent_bytes(socket: impl AsFd, bytes: i32) -> io::Result<()> {
    set_option(socket, libc::IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT, bytes)
}

/// How much waits in a local socket for its reader, or in a TCP socket for the other host.
pub fn unsent_bytes(socket: impl AsFd) -> io::Result<u64> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and this request writes one `int`, which outlives the call.
    check(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &mut bytes) }).map(|()| bytes as u64)
}

/// Sets one of the `MCAST_` options. Unlike the older ones in `rustix`, they take a source in either family.
pub(crate) fn set_group_option(
    socket: impl AsFd,
    name: i32,
    interface_index: u32,
    group: IpAddr,
    source: Option<IpAddr>,
) -> io::Result<()> {
    /// A `group_req` with one address, and a `group_source_req` with two.
    #[repr(C)]
    struct Request<const N: usize>(u32, [libc::sockaddr_storage; N]);

    let level = if group.is_ipv6() { libc::IPPROTO_IPV6 } else { libc::IPPROTO_IP };
    match source {
        None => set_option(socket, level, name, Request(interface_index, [group].map(to_storage))),
        Some(source) => set_option(socket, level, name, Request(interface_index, [group, source].map(to_storage))),
    }
}

fn to_storage(address: IpAddr) -> libc::sockaddr_storage {
    // SAFETY: zeros are a valid sockaddr_storage, which has the size and alignment for an address of any family.
    unsafe {
        let mut storage: libc::sockaddr_storage = mem::zeroed();
        storage.ss_family = if address.is_ipv6() { libc::AF_INET6 } else { libc::AF_INET } as _;
        let place = &raw mut storage;
        match address {
            IpAddr::V4(address) => (*place.cast::<libc::sockaddr_in>()).sin_addr.s_addr = address.to_bits().to_be(),
            IpAddr::V6(address) => (*place.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr = address.octets(),
        }
        storage
    }
}

/// The memory that a socket's unread datagrams take up.
pub(crate) fn queued_bytes(socket: impl AsFd) -> u64 {
    memory_info(socket)[MEMINFO_QUEUED].into()
}

/// How many datagrams, or offloaded batches, the kernel has dropped because a socket's buffer was full.
pub(crate) fn drops(socket: impl AsFd) -> u64 {
    memory_info(socket)[MEMINFO_DROPS].into()
}

fn memory_info(socket: impl AsFd) -> [u32; MEMINFO_DROPS + 1] {
    let mut values = [0; MEMINFO_DROPS + 1];
    let (descriptor, mut length) = (socket.as_fd().as_raw_fd(), size_of_val(&values) as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes to `values`. On failure it writes none, and the counts are 0.
    unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, SO_MEMINFO, values.as_mut_ptr().cast(), &mut length) };
    values
}
