//! A socket that has joined one multicast group. It is bound to the group, so that it hears no other on its port.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::{fs, io};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::Membership;
use crate::socket_options::{self, set_group_option, set_option};

/// A socket that never blocks, and its membership.
pub struct GroupSocket {
    socket: UdpSocket,
    pub(super) membership: Membership,
}

impl GroupSocket {
    /// Binds and joins, asking for a receive buffer of this size.
    pub fn open(membership: Membership, buffer_bytes: usize) -> io::Result<Self> {
        let mut address = membership.group;
        let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
        let socket = net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
        // Not SO_REUSEPORT, which would share the datagrams out among the sockets.
        sockopt::set_socket_reuseaddr(&socket, true)?;
        sockopt::set_socket_recv_buffer_size(&socket, buffer_bytes)?;
        match &mut address {
            SocketAddr::V4(_) => set_option(&socket, libc::IPPROTO_IP, libc::IP_MULTICAST_ALL, 0)?,
            SocketAddr::V6(address) => {
                address.set_scope_id(membership.interface_index);
                // Older kernels lack it, and binding to the group does most of its work.
                let _ = set_option(&socket, libc::IPPROTO_IPV6, libc::IPV6_MULTICAST_ALL, 0);
            }
        }
        net::bind(&socket, &address)?;
        let opened = Self { socket: socket.into(), membership };
        opened.join().map(|()| opened)
    }

    /// The socket, to read from.
    #[inline]
    pub fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    /// The receive buffer that the kernel granted, which it caps in silence.
    pub fn buffer_bytes(&self) -> io::Result<usize> {
        // It reports twice that, to cover its own overhead.
        Ok(sockopt::socket_recv_buffer_size(&self.socket)? / 2)
    }

    /// How many datagrams, or offloaded batches, the kernel has dropped because the buffer was full.
    pub fn drops(&self) -> u64 {
        socket_options::drops(&self.socket)
    }

    /// Joins for these senders instead, if they differ.
    pub fn set_sources(&mut self, sources: Vec<IpAddr>) -> io::Result<()> {
        let is_same = std::mem::replace(&mut self.membership.sources, sources) == self.membership.sources;
        if is_same { Ok(()) } else { self.rejoin(self.membership.interface_index) }
    }

    /// A link-local IPv6 group binds its socket to one interface permanently.
    pub(super) fn can_move_to(&self, interface_index: u32) -> bool {
        let is_bound = matches!(self.membership.group.ip(), IpAddr::V6(group) if group.segments()[0] & 0xf <= 2);
        !is_bound || interface_index == self.membership.interface_index
    }

    /// Joins on the interface that now has this index, unless the membership there is sound: leaving would have the
    /// switches prune the group, and cut the feed just when it returns.
    pub(super) fn restore(&mut self, interface_index: u32) -> io::Result<()> {
        let is_sound = interface_index == self.membership.interface_index && !self.is_forgotten();
        if is_sound { Ok(()) } else { self.rejoin(interface_index) }
    }

    fn join(&self) -> io::Result<()> {
        if self.membership.sources.is_empty() {
            return self.set(libc::MCAST_JOIN_GROUP, None);
        }
        self.membership.sources.iter().try_for_each(|&source| self.set(libc::MCAST_JOIN_SOURCE_GROUP, Some(source)))
    }

    fn rejoin(&mut self, interface_index: u32) -> io::Result<()> {
        let _ = self.set(libc::MCAST_LEAVE_GROUP, None);
        self.membership.interface_index = interface_index;
        self.join()
    }

    fn set(&self, option: i32, source: Option<IpAddr>) -> io::Result<()> {
        set_group_option(&self.socket, option, self.membership.interface_index, self.membership.group.ip(), source)
    }

    /// An interface that is made again may get its old index. It has no memberships then, and no socket is told.
    fn is_forgotten(&self) -> bool {
        let (table, group) = match self.membership.group.ip() {
            IpAddr::V4(group) => ("igmp", format!("{:08X}", group.to_bits().to_be())),
            IpAddr::V6(group) => ("igmp6", format!("{:032x}", group.to_bits())),
        };
        // With no /proc there is no telling, and a needless join does less harm than a missing one.
        let table = fs::read_to_string(format!("/proc/thread-self/net/{table}")).unwrap_or_default();
        let mut index = None;
        !table.lines().any(|row| {
            // A row that is indented belongs to the interface above it.
            if !row.starts_with('\t') {
                index = row.split_whitespace().next().and_then(|word| word.parse().ok());
            }
            index == Some(self.membership.interface_index) && row.split_whitespace().any(|word| word == group)
        })
    }
}
