//! The network between the two sides: its addresses, its link and its loss. Nothing here changes the host's own.

use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;
use tickcast_host::random;

use super::namespace::Namespace;
use crate::harness::Role;

/// From the range that is set aside for benchmarks.
const VETH_ADDRESSES: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 18, 0, 1), Ipv4Addr::new(198, 18, 0, 2)];

/// What joins the two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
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

/// The firewall's own counts, for one run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Drops {
    pub(crate) packets: u64,
    pub(crate) dropped: u64,
}

pub(super) struct Network {
    /// None, one for both sides, or the publisher's and the subscriber's.
    namespaces: Vec<Namespace>,
    addresses: [Ipv4Addr; 2],
    loss: Option<Loss>,
    pub(super) group: SocketAddrV4,
    pub(super) server: SocketAddrV4,
}

impl Network {
    /// With `split` or any loss, batches are cut into datagrams before they cross the link.
    pub(super) fn new(link: Link, loss: Option<Loss>, split: bool) -> Result<Self> {
        // One of eight million groups, away from the 239.255/16 of feeds, and a port that is free on this host.
        let [a, b, c, ..] = random().to_le_bytes();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let port = port.map_or(7703, |address| address.port());
        let group = SocketAddrV4::new(Ipv4Addr::new(239, 1 + a % 250, b, (c % 254) | 1), port);
        let addresses = if link == Link::Veth { VETH_ADDRESSES } else { [Ipv4Addr::LOCALHOST; 2] };
        // An address of its own on loopback, where another program may take the port between runs.
        let server = if link == Link::Veth { addresses[0] } else { Ipv4Addr::new(127, 1 + a % 250, b, c) };
        let server = SocketAddrV4::new(server, port);
        let mut network = Self { namespaces: Vec::new(), addresses, loss, group, server };
        let split = split || loss.is_some();
        if link == Link::Veth || split {
            network.make_private(link, split)?;
        }
        if loss.is_some() {
            network.start_loss()?;
            network.end_loss()?;
        }
        Ok(network)
    }

    fn make_private(&mut self, link: Link, split: bool) -> Result<()> {
        let cure = "cannot make a network namespace, which veth, loss and --split need; run as root, or allow \
                    unprivileged user namespaces";
        self.namespaces.push(Namespace::new().context(cure)?);
        let ip = |network: &Self, role, line: &str| network.tool(role, "ip", line.split(' ')).map(drop);
        let devices = if link == Link::Veth { ["pub0", "sub0"] } else { ["lo"; 2] };
        if link == Link::Veth {
            self.namespaces.push(self.namespaces[0].sibling().context(cure)?);
            let far = self.namespaces[1].process_id();
            ip(self, Role::Publisher, &format!("link add pub0 type veth peer name sub0 netns {far}"))?;
        }
        for (side, role) in [Role::Publisher, Role::Subscriber].into_iter().enumerate().take(self.namespaces.len()) {
            let device = devices[side];
            if link == Link::Veth {
                ip(self, role, "link set lo up")?;
                ip(self, role, &format!("address add {}/24 dev {device}", self.addresses[side]))?;
            }
            ip(self, role, &format!("link set {device} mtu 1500 multicast on up"))?;
            ip(self, role, &format!("route add 224.0.0.0/4 dev {device}"))?;
        }
        if split { ip(self, Role::Publisher, &format!("link set {} gso_max_segs 1", devices[0])) } else { Ok(()) }
    }

    pub(super) fn interface(&self, role: Role) -> Ipv4Addr {
        self.addresses[usize::from(role != Role::Publisher)]
    }

    pub(super) fn trigger(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.addresses[1], self.group.port() ^ 1)
    }

    /// Makes a command run on one side, and out of reach of the terminal's signals, which are for the parent.
    pub(super) fn place(&self, role: Role, command: &mut Command) {
        command.process_group(0);
        if let Some(namespace) = if role == Role::Publisher { self.namespaces.first() } else { self.namespaces.last() }
        {
            namespace.enter(command);
        }
    }

    /// Starts to drop packets. Systems connect first, since a lost handshake would measure only TCP's patience.
    pub(super) fn start_loss(&self) -> Result<()> {
        let Some(loss) = self.loss else { return Ok(()) };
        let (group, server, trigger) = (self.group.ip(), self.server.ip(), self.trigger().port());
        let pick = match loss {
            Loss::Percent(percent) => format!("numgen random mod 1000000 < {}", (percent * 1e4).round()),
            Loss::Burst { length, every } => format!("numgen inc mod {every} >= {}", every - length),
            Loss::Triggered => format!("ip daddr {group} ip protocol @armed delete @armed {{ ip protocol }}"),
        };
        // Over veth the first rule takes everything. On loopback, multicast has the same source as the subscriber.
        let mut entry = format!("ip saddr {server} goto lossy; ip daddr {group} goto lossy;");
        let mut set = "";
        if loss == Loss::Triggered {
            entry = format!("udp dport {trigger} add @armed {{ ip protocol }} drop; {entry}");
            set = "set armed { type inet_proto; flags dynamic; size 1024; };";
        }
        let table = format!(
            "table ip bench {{ {set} counter passing {{}}; counter dropped {{}}; \
             chain lossy {{ counter name passing {pick} counter name dropped drop; }}; \
             chain entry {{ type filter hook prerouting priority 0; {entry} }}; }}"
        );
        self.tool(Role::Subscriber, "nft", [table.as_str()]).map(drop)
    }

    pub(super) fn end_loss(&self) -> Result<Option<Drops>> {
        if self.loss.is_none() {
            return Ok(None);
        }
        let listing: Value = serde_json::from_slice(&self.tool(Role::Subscriber, "nft", ["-j", "list counters"])?)?;
        self.tool(Role::Subscriber, "nft", ["delete table ip bench"])?;
        let (packets, dropped) = (counter(&listing, "passing", "packets")?, counter(&listing, "dropped", "packets")?);
        Ok(Some(Drops { packets, dropped }))
    }

    fn tool<'a>(&self, role: Role, name: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<Vec<u8>> {
        ensure!(!self.namespaces.is_empty(), "{name} would change the host's own network");
        let mut command = tool(name);
        self.place(role, command.args(arguments));
        output_of(command, "")
    }
}

/// A program of the system's. An ordinary user's path often lacks their folders.
pub(super) fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default()));
    command
}

/// Runs `ip` or `nft`, which has been placed in a namespace.
pub(super) fn output_of(mut command: Command, input: &str) -> Result<Vec<u8>> {
    let name = command.get_program().to_string_lossy().into_owned();
    let mut child = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let package = if name == "nft" { "nftables" } else { "iproute2" };
            bail!("this benchmark needs the program `{name}`, which was not found; install {package}")
        }
        child => child.with_context(|| format!("cannot run {name} in a private network namespace"))?,
    };
    // If it stops reading, its status says why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

/// One field, `packets` or `bytes`, of a counter in the output of `nft -j list counters`.
pub(super) fn counter(listing: &Value, name: &str, field: &str) -> Result<u64> {
    let mut counters = listing["nftables"].as_array().into_iter().flatten().map(|item| &item["counter"]);
    let count = counters.find(|counter| counter["name"] == name).and_then(|counter| counter[field].as_u64());
    count.context("nft did not list its counters")
}
