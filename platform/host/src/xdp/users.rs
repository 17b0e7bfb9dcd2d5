//! Which tickcast processes use AF_XDP on an interface. The kernel does not say, so each holds a local socket with an
//! abstract name that does. Such a name belongs to the network namespace, and goes with the process.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::{fmt, fs};

use super::fork::CloseOnFork;
use super::socket::Direction;

const PREFIX: &str = "tickcast-xdp";

/// A tickcast process that uses AF_XDP on an interface. Any process can claim to, so this is for messages only.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct XdpUser {
    /// Such as `pricer[4242]`.
    pub process: String,
    /// Otherwise it sends.
    pub receives: bool,
}

impl XdpUser {
    /// Those on the interface with this index.
    pub fn all(interface_index: u32) -> Vec<Self> {
        let (table, start) = (fs::read("/proc/thread-self/net/unix"), format!(" @{PREFIX}/{interface_index}/"));
        let user = |row: &str| {
            let (role, rest) = row.split_once(&start)?.1.split_once('/')?;
            Some(Self { process: rest.rsplit_once('/')?.0.escape_debug().collect(), receives: role == "receives" })
        };
        String::from_utf8_lossy(&table.unwrap_or_default()).lines().filter_map(user).collect()
    }
}

impl fmt::Display for XdpUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} by AF_XDP", self.process, if self.receives { "receives" } else { "sends" })
    }
}

/// Makes this process one of the interface's users, for as long as the socket is kept.
pub(super) fn announce(interface_index: u32, direction: Direction) -> Option<CloseOnFork> {
    let role = if direction == Direction::Receive { "receives" } else { "sends" };
    let program = fs::read_to_string("/proc/self/comm").unwrap_or_default();
    let (program, id, unique) = (program.trim(), std::process::id(), crate::random());
    let name = format!("{PREFIX}/{interface_index}/{role}/{program}[{id}]/{unique:x}");
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
    socket.shutdown(std::net::Shutdown::Both).ok().map(|()| CloseOnFork::new(socket))
}
