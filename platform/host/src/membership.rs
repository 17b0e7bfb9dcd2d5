//! A socket's membership of a multicast group, from any source or from named ones.

use std::net::IpAddr;
use std::os::fd::AsFd;
use std::{fs, io};

use crate::system::set_group_option;

/// One group on one interface.
#[derive(Clone, Debug)]
pub struct Membership {
    /// The group's address.
    pub group: IpAddr,
    /// The senders that are wanted. With none, all are.
    pub sources: Vec<IpAddr>,
    /// See [`Interface::index`](crate::Interface::index).
    pub interface_index: u32,
}

impl Membership {
    /// Makes the socket a member.
    pub fn join(&self, socket: impl AsFd) -> io::Result<()> {
        let join = |name, source| set_group_option(&socket, name, self.interface_index, self.group, source);
        if self.sources.is_empty() {
            return join(libc::MCAST_JOIN_GROUP, None);
        }
        self.sources.iter().try_for_each(|&source| join(libc::MCAST_JOIN_SOURCE_GROUP, Some(source)))
    }

    /// Joins for these senders instead, if they are others.
    pub fn set_sources(&mut self, socket: impl AsFd, sources: Vec<IpAddr>) -> io::Result<()> {
        if std::mem::replace(&mut self.sources, sources) == self.sources {
            Ok(())
        } else {
            self.rejoin(socket, self.interface_index)
        }
    }

    /// Joins on the interface that now has this index, unless the membership there is sound: leaving would have the
    /// switches prune the group, and cut the feed just when it returns.
    pub fn restore(&mut self, socket: impl AsFd, interface_index: u32) -> io::Result<()> {
        if interface_index == self.interface_index && !self.is_forgotten() {
            return Ok(());
        }
        self.rejoin(socket, interface_index)
    }

    fn rejoin(&mut self, socket: impl AsFd, interface_index: u32) -> io::Result<()> {
        let _ = set_group_option(&socket, libc::MCAST_LEAVE_GROUP, self.interface_index, self.group, None);
        self.interface_index = interface_index;
        self.join(socket)
    }

    /// An interface that is made again may get its old index. It has no memberships then, and no socket is told.
    fn is_forgotten(&self) -> bool {
        let (table, group) = match self.group {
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
            index == Some(self.interface_index) && row.split_whitespace().any(|word| word == group)
        })
    }
}
