//! Finds the interface that a user means. It is always named to the kernel, so multicast needs no route.

pub(crate) mod calls;

use std::net::IpAddr;
use std::os::unix::net::UnixDatagram;

pub use calls::InterfaceEntry;
use rustix::net::netdevice::name_to_index;

use crate::HostError;

/// A network interface, with one of its addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// Such as `eth0`.
    pub name: String,
    /// The kernel's number for it, which changes if it is deleted and made again.
    pub index: u32,
    /// An address that it has.
    pub address: IpAddr,
}

impl Interface {
    /// Finds an interface by name, address or subnet; with `None`, loopback. Its address is of the family that
    /// `ipv6` says, if it has one.
    pub fn find(wanted: Option<&str>, ipv6: bool) -> Result<Self, HostError> {
        let all = Self::addresses().map_err(|cause| HostError(format!("cannot list interfaces: {cause}")))?;
        let matching = all.iter().filter(|(name, address)| match wanted {
            None => address.is_loopback(),
            Some(wanted) => name == wanted || is_within(*address, wanted),
        });
        let best = matching.min_by_key(|(_, address)| (address.is_ipv6() != ipv6, is_link_local(*address)));
        let found = best.cloned().and_then(|(name, address)| {
            Some(Self { index: name_to_index(UnixDatagram::unbound().ok()?, &name).ok()?, name, address })
        });
        found.ok_or_else(|| {
            let known: Vec<_> = all.iter().take(20).map(|(name, address)| format!("{name} ({address})")).collect();
            HostError(match wanted {
                None => "the loopback interface is down; run `ip link set lo up`, or name another interface".into(),
                Some(wanted) => format!(
                    "no interface with an address has the name, address or subnet {wanted:?}; this host has: {}",
                    if known.is_empty() { "none".into() } else { known.join(", ") }
                ),
            })
        })
    }

    /// The largest IP packet that it sends whole.
    pub fn mtu(&self) -> Option<usize> {
        calls::mtu(UnixDatagram::unbound().ok()?, &self.name)
    }

    /// Each IP address of this host, with its interface's name.
    pub fn addresses() -> std::io::Result<Vec<(String, IpAddr)>> {
        Ok(InterfaceEntry::all()?.into_iter().filter_map(|entry| Some((entry.name, entry.address?))).collect())
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Whether `subnet` is this address, or a subnet such as `10.1.0.0/16` that holds it.
fn is_within(address: IpAddr, subnet: &str) -> bool {
    let (base, prefix) = subnet.split_once('/').map_or((subnet, Ok(128)), |(base, bits)| (base, bits.parse::<u32>()));
    let (differing, width) = match (address, base.parse()) {
        (IpAddr::V4(own), Ok(IpAddr::V4(base))) => (u128::from(own.to_bits() ^ base.to_bits()) << 96, 32),
        (IpAddr::V6(own), Ok(IpAddr::V6(base))) => (own.to_bits() ^ base.to_bits(), 128),
        _ => return false,
    };
    prefix.is_ok_and(|prefix| differing.leading_zeros() >= prefix.min(width))
}
