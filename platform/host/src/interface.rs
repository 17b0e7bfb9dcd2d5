//! Finds the interface that a user means. It is always named to the kernel, so multicast needs no route.

use std::net::IpAddr;

use crate::{HostError, system};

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
        let all = if_addrs::get_if_addrs().map_err(|cause| HostError(format!("cannot list interfaces: {cause}")))?;
        let matching = all.iter().filter(|found| match wanted {
            None => found.is_loopback(),
            Some(wanted) => found.name == wanted || is_within(found.ip(), wanted),
        });
        let best = matching.min_by_key(|found| (found.ip().is_ipv6() != ipv6, found.is_link_local()));
        let found =
            best.and_then(|best| Some(Self { name: best.name.clone(), index: best.index?, address: best.ip() }));
        found.ok_or_else(|| {
            let known: Vec<_> = all.iter().take(20).map(|found| format!("{} ({})", found.name, found.ip())).collect();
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
        system::mtu_of(&self.name)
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
