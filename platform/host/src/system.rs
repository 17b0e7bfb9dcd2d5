//! The few system calls that no dependency wraps.
#![allow(unsafe_code)]

use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::slice::Chunks;
use std::{io, mem, os::unix::net::UnixDatagram};

/// Nanoseconds on the host's monotonic clock, which every process on it shares and which never steps.
#[inline]
pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write for the length of the call.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Sets a socket option whose value is an integer.
pub fn set_socket_option(socket: impl AsFd, level: i32, name: i32, value: i32) -> io::Result<()> {
    set_option(socket, level, name, &value)
}

fn set_option<T>(socket: impl AsFd, level: i32, name: i32, value: &T) -> io::Result<()> {
    let (descriptor, length) = (socket.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the descriptor is open, and the kernel reads only `length` bytes of `value`.
    match unsafe { libc::setsockopt(descriptor, level, name, std::ptr::from_ref(value).cast(), length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Sets one of the `MCAST_` options, which serve both families.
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
        None => set_option(socket, level, name, &Request(interface_index, [group].map(stored))),
        Some(source) => set_option(socket, level, name, &Request(interface_index, [group, source].map(stored))),
    }
}

fn stored(address: IpAddr) -> libc::sockaddr_storage {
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

/// Confines the calling thread to these CPUs, each below `CPU_SETSIZE`. Returns whether the kernel agreed.
pub(crate) fn set_affinity(cpus: &[usize]) -> bool {
    // SAFETY: zeros are an empty set, `CPU_SET` checks its bounds, and the kernel reads only the size that it is given.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set) == 0
    }
}

/// Sends the first few of these datagrams on a connected socket, in one call. Returns how many bytes that was, or why
/// the first was refused.
pub fn send_datagrams(socket: impl AsFd, datagrams: Chunks<'_, u8>) -> io::Result<usize> {
    const MOST: usize = 16;
    // SAFETY: these are C structs of integers and pointers, for which zeros are valid.
    let (mut places, mut headers): ([libc::iovec; MOST], [libc::mmsghdr; MOST]) = unsafe { mem::zeroed() };
    let mut count = 0;
    for ((datagram, place), header) in datagrams.zip(&mut places).zip(&mut headers) {
        *place = libc::iovec { iov_base: datagram.as_ptr().cast_mut().cast(), iov_len: datagram.len() };
        (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (place, 1);
        count += 1;
    }
    // SAFETY: the first `count` headers point to live bytes of the lengths that they state, which are only read.
    let sent = unsafe { libc::sendmmsg(socket.as_fd().as_raw_fd(), headers.as_mut_ptr(), count, 0) };
    let sent = usize::try_from(sent).map_err(|_| io::Error::last_os_error())?;
    Ok(places[..sent].iter().map(|place| place.iov_len).sum())
}

/// Lets a connection resend a lost segment after 10 ms instead of 200, on kernels that have the option. The
/// kernel still waits longer if the round trip is longer. Set it on both ends, since it also bounds delayed ACKs.
pub fn shorten_retransmission(socket: impl AsFd) {
    const TCP_RTO_MIN_US: i32 = 45;
    let _ = set_socket_option(socket, libc::IPPROTO_TCP, TCP_RTO_MIN_US, 10_000);
}

/// Asked of a socket, since `/sys` may show another network namespace.
pub(crate) fn mtu_of(name: &str) -> Option<usize> {
    let socket = UnixDatagram::unbound().ok()?;
    // SAFETY: zeros are a valid ifreq. The name stays terminated, the kernel writes only within the struct, and on
    // success it has set the union's MTU.
    unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
            *to = from as libc::c_char;
        }
        let found = libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU as _, &mut request) == 0;
        found.then_some(request.ifr_ifru.ifru_mtu as usize)
    }
}
