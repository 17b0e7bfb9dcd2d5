//! Asks the kernel about interfaces, with the calls that `rustix` lacks.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::{io, mem, ptr};

use crate::socket_options::check;

/// An interface with one of its IP addresses. Each interface also has an entry with none.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct InterfaceEntry {
    pub name: String,
    pub address: Option<IpAddr>,
    pub netmask: Option<IpAddr>,
    pub is_up: bool,
    pub has_carrier: bool,
    pub is_loopback: bool,
    pub can_multicast: bool,
}

impl InterfaceEntry {
    /// Every entry of this network namespace.
    pub fn all() -> io::Result<Vec<Self>> {
        let (mut list, mut entries) = (ptr::null_mut(), Vec::new());
        // SAFETY: on success the list's nodes, names and addresses are valid until it is freed, after the copying.
        unsafe {
            check(libc::getifaddrs(&mut list))?;
            for node in std::iter::successors(list.as_ref(), |node| node.ifa_next.as_ref()) {
                let has = |flag: i32| node.ifa_flags & flag as u32 != 0;
                entries.push(Self {
                    name: CStr::from_ptr(node.ifa_name).to_string_lossy().into(),
                    address: ip_of(node.ifa_addr),
                    netmask: ip_of(node.ifa_netmask),
                    is_up: has(libc::IFF_UP),
                    has_carrier: has(libc::IFF_RUNNING),
                    is_loopback: has(libc::IFF_LOOPBACK),
                    can_multicast: has(libc::IFF_MULTICAST),
                });
            }
            libc::freeifaddrs(list);
        }
        Ok(entries)
    }
}

/// Safety: `address` is null, or points to a whole socket address of the family that it states.
unsafe fn ip_of(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => Some((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into()),
            libc::AF_INET6 => Some((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
            _ => None,
        }
    }
}

/// Makes a request about an interface. It is asked of a socket, since `/sys` may show another network namespace.
///
/// Safety: the request reads and writes only the `ifreq`, and what `data` points to.
unsafe fn ask(socket: impl AsFd, name: &str, code: libc::c_ulong, data: *mut libc::c_char) -> Option<libc::ifreq> {
    // SAFETY: zeros are a valid ifreq, the name stays terminated, and the rest is the caller's promise.
    unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
            *to = from as libc::c_char;
        }
        request.ifr_ifru.ifru_data = data;
        check(libc::ioctl(socket.as_fd().as_raw_fd(), code as _, &mut request)).ok().map(|()| request)
    }
}

pub(crate) fn mtu(socket: impl AsFd, name: &str) -> Option<usize> {
    // SAFETY: the request uses no pointer, and on success it has set the union's MTU.
    unsafe { Some(ask(socket, name, libc::SIOCGIFMTU, ptr::null_mut())?.ifr_ifru.ifru_mtu as usize) }
}

/// Its kind, which is one of the `ARPHRD_` numbers, and its first six bytes.
pub(crate) fn hardware_address(socket: impl AsFd, name: &str) -> Option<(u16, [u8; 6])> {
    // SAFETY: the request uses no pointer, and on success it has set the union's hardware address.
    let address = unsafe { ask(socket, name, libc::SIOCGIFHWADDR, ptr::null_mut())?.ifr_ifru.ifru_hwaddr };
    Some((address.sa_family, std::array::from_fn(|at| address.sa_data[at] as u8)))
}

/// What a driver can be asked. Each is an `ETHTOOL_G` command, with an answer of at most 196 bytes.
#[derive(Clone, Copy)]
pub(crate) enum DriverQuery {
    Info = 0x03,
    Rings = 0x10,
    Channels = 0x3c,
}

/// The words of the answer's struct, of which the first is the command.
pub(crate) fn ask_driver(socket: impl AsFd, name: &str, query: DriverQuery) -> Option<[u32; 64]> {
    let mut words = [0; 64];
    words[0] = query as u32;
    // SAFETY: every query's answer fits the words, which outlive the call.
    unsafe { ask(socket, name, libc::SIOCETHTOOL, words.as_mut_ptr().cast()) }.map(|_| words)
}
