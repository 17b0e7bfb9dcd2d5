//! The network between the two sides: its addresses, its link and its loss. Nothing here changes the host's own.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};

use anyhow::{Context, Result};
use serde::Serialize;
use tickcast_host::random;

use super::namespace::Namespace;
use super::tools::{add_table, ip, take_table};
use crate::harness::Role;
use crate::report::Drops;

/// From the range that is set aside for benchmarks.
const VETH_ADDRESSES: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 18, 0, 1), Ipv4Addr::new(198, 18, 0, 2)];
/// What the groups of a feed's channels have in common.
const CHANNELS_MASK: Ipv4Addr = Ipv4Addr::new(255, 255, 0, 255);

/// What joins the two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topology {
    /// The loopback interface: the host's, or a private one if it must be changed.
    Loopback,
    /// A virtual cable between two private network namespaces.
    Veth,
}

/// Which packets are dropped, of all that go from the publisher's side to the subscriber's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// This many in a hundred, at random.
    Percent(f64),
    /// So many in a row.
    #[allow(missing_docs)]
    Burst { length: u32, every: u32 },
    /// One datagram each time that the harness asks.
    Triggered,
}

pub(super) struct Network {
    /// None, one for both sides, or the publisher's and the subscriber's.
    namespaces: Vec<Namespace>,
    /// The publisher's and the subscriber's.
    pub(super) addresses: [Ipv4Addr; 2],
    loss: Option<Loss>,
    pub(super) group: SocketAddrV4,
    pub(super) server: SocketAddrV4,
}

impl Network {
    /// With `split` or any loss, batches are cut into datagrams before they cross the link.
    pub(super) fn new(link: Topology, loss: Option<Loss>, split: bool) -> Result<Self> {
        // One of eight million groups, away from the 239.255/16 of feeds, and a port that is free on this host.
        let [a, b, c, ..] = random().to_le_bytes();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let port = port.map_or(7703, |address| address.port());
        let group = SocketAddrV4::new(Ipv4Addr::new(239, 1 + a % 250, b, (c % 254) | 1), port);
        let addresses = if link == Topology::Veth { VETH_ADDRESSES } else { [Ipv4Addr::LOCALHOST; 2] };
        // An address of its own on loopback, where another program may take the port between runs.
        let server = if link == Topology::Veth { addresses[0] } else { Ipv4Addr::new(127, 1 + a % 250, b, c) };
        let server = SocketAddrV4::new(server, port);
        let mut network = Self { namespaces: Vec::new(), addresses, loss, group, server };
        let split = split || loss.is_some();
        if link == Topology::Veth || split {
            network.make_private(link, split)?;
        }
        // A firewall that is missing should show before any process is started.
        network.start_loss()?;
        network.end_loss()?;
        Ok(network)
    }

    fn make_private(&mut self, link: Topology, split: bool) -> Result<()> {
        let cure = "cannot make a network namespace, which veth, loss and --split need; run as root, or allow \
                    unprivileged user namespaces";
        self.namespaces.push(Namespace::new().context(cure)?);
        let devices = if link == Topology::Veth { ["pub0", "sub0"] } else { ["lo"; 2] };
        if link == Topology::Veth {
            self.namespaces.push(self.namespaces[0].sibling().context(cure)?);
            let far = self.namespaces[1].holder.id();
            ip(&self.namespaces[0], &format!("link add pub0 type veth peer name sub0 netns {far}\n"))?;
        }
        for ((namespace, device), address) in self.namespaces.iter().zip(devices).zip(self.addresses) {
            if link == Topology::Veth {
                ip(namespace, &format!("link set lo up\naddress add {address}/24 dev {device}\n"))?;
            }
            ip(namespace, &format!("link set {device} mtu 1500 multicast on up\n"))?;
            ip(namespace, &format!("route add 224.0.0.0/4 dev {device}\n"))?;
        }
        if split { ip(&self.namespaces[0], &format!("link set {} gso_max_segs 1\n", devices[0])) } else { Ok(()) }
    }

    pub(super) fn trigger(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.addresses[1], self.group.port() ^ 1)
    }

    /// `None` on the host's own network.
    pub(super) fn namespace(&self, role: Role) -> Option<&Namespace> {
        if role == Role::Publisher { self.namespaces.first() } else { self.namespaces.last() }
    }

    /// Starts to drop packets. Systems connect first, since a lost handshake would measure only TCP's timers.
    pub(super) fn start_loss(&self) -> Result<()> {
        let Some((loss, namespace)) = self.loss.zip(self.namespace(Role::Subscriber)) else { return Ok(()) };
        let (group, server, trigger) = (self.group.ip(), self.server.ip(), self.trigger().port());
        let pick = match loss {
            Loss::Percent(percent) => format!("numgen random mod 1000000 < {}", (percent * 1e4).round()),
            Loss::Burst { length, every } => format!("numgen inc mod {every} >= {}", every - length),
            Loss::Triggered => format!("ip daddr {group} ip protocol @armed delete @armed {{ ip protocol }}"),
        };
        // Over veth the first rule takes everything. On loopback, multicast has the same source as the subscriber.
        let any_channel = format!("ip daddr & {CHANNELS_MASK} == {}", group & CHANNELS_MASK);
        let mut entry = format!("ip saddr {server} goto lossy; {any_channel} goto lossy;");
        let mut set = "";
        if loss == Loss::Triggered {
            entry = format!("udp dport {trigger} add @armed {{ ip protocol }} drop; {entry}");
            set = "set armed { type inet_proto; flags dynamic; size 1024; };";
        }
        let table = format!(
            "{set} counter passing {{}}; counter dropped {{}}; \
             chain lossy {{ counter name passing {pick} counter name dropped drop; }}; \
             chain entry {{ type filter hook prerouting priority 0; {entry} }};"
        );
        add_table(namespace, "ip", &table)
    }

    pub(super) fn end_loss(&self) -> Result<Option<Drops>> {
        let Some(namespace) = self.loss.and(self.namespace(Role::Subscriber)) else { return Ok(None) };
        let count = take_table(namespace, "ip")?;
        Ok(Some(Drops { packets: count("passing", "packets")?, dropped: count("dropped", "packets")? }))
    }
}
