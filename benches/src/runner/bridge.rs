//! Many hosts on one switch, each a private network namespace. It changes nothing of the real host's, and keeps within
//! the limits that all namespaces share.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result};

use super::namespace::Namespace;
use super::tools::{add_table, ip, take_table};
use crate::report::Traffic;

pub(super) const GROUP: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(239, 254, 77, 1), 7701);
pub(super) const TRIGGER: SocketAddrV4 = SocketAddrV4::new(*GROUP.ip(), 7700);
/// The host whose bytes are counted. Subscribers are the hosts from 1.
pub(super) const PUBLISHER: usize = 0;
const ETHERNET_HEADER_BYTES: u64 = 14;
/// A datagram whose first frame is of the kind for repairs.
const IS_REPAIR: &str = "ip protocol udp @th,120,8 5";
/// A segment with a control frame that is a status, and no room for another reply. Its header has timestamps.
const IS_STATUS: &str = "ip protocol tcp ip length < 200 @th,312,8 4 @th,512,8 129";
const CLOSES: &str = "tcp flags & (fin | rst) != 0";
const NO_NAMESPACE: &str = "cannot make a network namespace; run as root, or allow unprivileged user namespaces, and \
                            see that user.max_net_namespaces is above the number of subscribers";

pub(super) struct Bridge {
    pub(super) hosts: Vec<Namespace>,
    switch: Namespace,
    /// The publisher's interface's counter when the run began.
    bytes_before: u64,
}

/// From the range that is set aside for benchmarks.
pub(super) fn address(host: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + host as u32)
}

fn hardware_address(host: usize) -> String {
    format!("02:00:00:00:{:02x}:{:02x}", host >> 8, host & 255)
}

/// The kernel's table of neighbours is one for all namespaces, and by default holds 1,024 that it has learned.
/// Permanent ones do not count.
fn neighbour(host: usize) -> String {
    format!("neighbour add {} lladdr {} dev eth0 nud permanent\n", address(host), hardware_address(host))
}

/// With no IPv6 address, an interface sends nothing unasked and learns no neighbours.
fn bring_up(device: &str) -> String {
    format!("link set {device} addrgenmode none\nlink set {device} up\n")
}

impl Bridge {
    /// The switch, and the publisher's host.
    pub(super) fn new() -> Result<Self> {
        let switch = Namespace::new().context(NO_NAMESPACE)?;
        // Every host wants the group, and with snooping the first datagrams would depend on IGMP's timers.
        ip(&switch, &format!("link add switch type bridge mcast_snooping 0\n{}", bring_up("switch")))?;
        let mut bridge = Self { hosts: Vec::new(), switch, bytes_before: 0 };
        bridge.add_host()?;
        // So that each packet is counted with its own headers, as on a wire.
        ip(&bridge.hosts[PUBLISHER], "link set eth0 gso_max_segs 1\n")?;
        // A firewall that is missing or cannot do this should show before a hundred hosts are made.
        bridge.start_counting(1)?;
        bridge.end_counting()?;
        Ok(bridge)
    }

    pub(super) fn add_host(&mut self) -> Result<()> {
        let (number, host) = (self.hosts.len(), self.switch.sibling().context(NO_NAMESPACE)?);
        let (port, hardware, far) = (format!("port{number}"), hardware_address(number), host.holder.id());
        let cable = format!("link add {port} master switch type veth peer name eth0 address {hardware} netns {far}\n");
        ip(&self.switch, &(cable + &bring_up(&port)))?;
        let mut lines = format!("link set lo up\n{}", bring_up("eth0"));
        lines += &format!("address add {}/16 dev eth0\nroute add 224.0.0.0/4 dev eth0\n", address(number));
        if number != PUBLISHER {
            lines += &neighbour(PUBLISHER);
            ip(&self.hosts[PUBLISHER], &neighbour(number))?;
        }
        ip(&host, &lines)?;
        self.hosts.push(host);
        Ok(())
    }

    /// Counts from now on. After a datagram to [`TRIGGER`], the switch drops so many in a row to [`GROUP`], before it
    /// has copied them, so that every subscriber loses the same ones. All TCP counts as repair, bare acknowledgements
    /// too, but for statuses and the closing of connections.
    pub(super) fn start_counting(&mut self, to_drop: u32) -> Result<()> {
        let (group, trigger) = (GROUP.ip(), TRIGGER.port());
        let table = format!(
            "set armed {{ type inet_proto; flags dynamic; size 1024; }}; \
             set closed {{ type ipv4_addr . inet_service; flags dynamic; size 65535; }}; \
             counter to_group {{}}; counter by_tcp {{}}; counter repairs {{}}; counter dropped {{}}; \
             chain entry {{ type filter hook prerouting priority 0; \
             iifname != port{PUBLISHER} {CLOSES} add @closed {{ ip saddr . tcp sport }}; \
             iifname != port{PUBLISHER} accept; \
             udp dport {trigger} add @armed {{ ip protocol }} drop; \
             ip protocol tcp counter name by_tcp; ip daddr {group} counter name to_group; \
             ip daddr {group} {IS_REPAIR} counter name repairs; \
             ip daddr {group} ip protocol @armed numgen inc mod 1000000000 < {to_drop} counter name dropped drop; \
             {CLOSES} accept; ip daddr . tcp dport @closed accept; {IS_STATUS} accept; \
             ip protocol tcp counter name repairs; }};"
        );
        add_table(&self.switch, "bridge", &table)?;
        self.bytes_before = self.interface_bytes()?;
        Ok(())
    }

    pub(super) fn end_counting(&self) -> Result<Traffic> {
        let total_bytes = self.interface_bytes()? - self.bytes_before;
        let count = take_table(&self.switch, "bridge")?;
        let bytes = |name| anyhow::Ok(count(name, "bytes")? + ETHERNET_HEADER_BYTES * count(name, "packets")?);
        Ok(Traffic {
            total_bytes,
            multicast_bytes: bytes("to_group")?,
            tcp_bytes: bytes("by_tcp")?,
            repair_bytes: bytes("repairs")?,
            datagrams_dropped: count("dropped", "packets")?,
        })
    }

    fn interface_bytes(&self) -> Result<u64> {
        let table = std::fs::read_to_string(format!("/proc/{}/net/dev", self.hosts[PUBLISHER].holder.id()))?;
        // Eight columns of what was received come first.
        let column = table.lines().find_map(|line| line.trim().strip_prefix("eth0:")?.split_whitespace().nth(8));
        column.and_then(|text| text.parse().ok()).context("the publisher's interface has no counters")
    }
}
