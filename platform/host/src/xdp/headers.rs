//! The Ethernet, IP and UDP headers of a multicast datagram: written as the kernel would, and read after the program
//! has checked them.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

pub(super) const ETHERNET_BYTES: usize = 14;
pub(super) const ETHER_TYPE_AT: usize = 12;
pub(super) const ETHER_TYPE_IPV4: u16 = 0x0800;
pub(super) const ETHER_TYPE_IPV6: u16 = 0x86dd;
pub(super) const PROTOCOL_UDP: u8 = 17;
/// The program writes a packet's line here, over the sender's Ethernet address, which nothing needs.
pub(super) const LINE_AT: usize = 6;
const UDP_BYTES: usize = 8;
const DO_NOT_FRAGMENT: u8 = 0x40;

/// Where things lie in a packet of one family.
pub(super) struct Offsets {
    pub(super) ip: usize,
    pub(super) protocol: usize,
    /// The destination follows it.
    pub(super) source: usize,
    pub(super) address_bytes: usize,
    pub(super) udp: usize,
    pub(super) payload: usize,
}

pub(super) const IPV4: Offsets = Offsets { ip: 14, protocol: 23, source: 26, address_bytes: 4, udp: 34, payload: 42 };
pub(super) const IPV6: Offsets = Offsets { ip: 14, protocol: 20, source: 22, address_bytes: 16, udp: 54, payload: 62 };

/// A redirected packet's line, and where its datagram lies. Ethernet pads a short packet, so the length is UDP's. If that
/// is false, the datagram is what there is, for its reader to refuse and count.
#[inline]
pub(super) fn parse(packet: &[u8]) -> Option<(usize, Range<usize>)> {
    let field = |at: usize| packet.get(at..)?.first_chunk::<2>().copied();
    let offsets = if field(ETHER_TYPE_AT)? == ETHER_TYPE_IPV4.to_be_bytes() { &IPV4 } else { &IPV6 };
    let end = offsets.udp + usize::from(u16::from_be_bytes(field(offsets.udp + 4)?));
    let line = u16::from_ne_bytes(field(LINE_AT)?).into();
    (offsets.payload <= packet.len()).then(|| (line, offsets.payload..end.clamp(offsets.payload, packet.len())))
}

pub(super) fn packet_bytes(group: SocketAddr, datagram_bytes: usize) -> usize {
    datagram_bytes + if group.is_ipv6() { IPV6.payload } else { IPV4.payload }
}

/// One line's headers, complete but for their lengths and checksum.
pub(super) struct Headers {
    bytes: [u8; IPV6.payload],
    is_ipv6: bool,
    /// The checksum's sum over all that is the same in every packet.
    fixed_sum: u64,
}

impl Headers {
    /// The two addresses are of one family.
    pub(super) fn new(own_ethernet: [u8; 6], source: SocketAddr, group: SocketAddr, ttl: u8) -> Self {
        let octets = |address: SocketAddr| match address.ip() {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let (is_ipv6, to) = (group.is_ipv6(), octets(group));
        let (group_ethernet, ether_type, ip): (_, _, &[u8]) = match is_ipv6 {
            false => (
                [0x01, 0x00, 0x5e, to[1] & 0x7f, to[2], to[3]],
                ETHER_TYPE_IPV4,
                &[0x45, 0, 0, 0, 0, 0, DO_NOT_FRAGMENT, 0, ttl, PROTOCOL_UDP, 0, 0],
            ),
            true => (
                [0x33, 0x33, to[12], to[13], to[14], to[15]],
                ETHER_TYPE_IPV6,
                &[0x60, 0, 0, 0, 0, 0, PROTOCOL_UDP, ttl],
            ),
        };
        let [from_port, to_port] = [source, group].map(|address| address.port().to_be_bytes());
        let ether_type = ether_type.to_be_bytes();
        let start = [&group_ethernet[..], &own_ethernet, &ether_type, ip, &octets(source), &to, &from_port, &to_port];
        let mut bytes = [0; IPV6.payload];
        bytes.iter_mut().zip(start.concat()).for_each(|(byte, value)| *byte = value);
        let fixed_sum = match is_ipv6 {
            false => sum(&bytes[IPV4.ip..IPV4.udp]),
            true => sum(&bytes[IPV6.source..]) + u64::from(PROTOCOL_UDP),
        };
        Self { bytes, is_ipv6, fixed_sum }
    }

    /// Makes a packet of the datagram that `write` makes. Both return their length.
    #[inline]
    pub(super) fn write_packet(&self, buffer: &mut [u8], write: impl FnOnce(&mut [u8]) -> usize) -> usize {
        buffer[..IPV6.payload].copy_from_slice(&self.bytes);
        let offsets = if self.is_ipv6 { &IPV6 } else { &IPV4 };
        let udp_bytes = UDP_BYTES + write(&mut buffer[offsets.payload..]);
        let end = offsets.udp + udp_bytes;
        set(buffer, offsets.udp + 4, udp_bytes as u16);
        if self.is_ipv6 {
            set(buffer, IPV6.ip + 4, udp_bytes as u16);
            // The length counts once in the pseudo-header and once in UDP's. A checksum of 0 would mean none.
            let checksum = checksum(self.fixed_sum + 2 * udp_bytes as u64 + sum(&buffer[IPV6.payload..end]));
            set(buffer, IPV6.udp + 6, if checksum == 0 { u16::MAX } else { checksum });
        } else {
            // IPv4 lets UDP go without a checksum, and every frame has its own.
            set(buffer, IPV4.ip + 2, (end - IPV4.ip) as u16);
            set(buffer, IPV4.ip + 10, checksum(self.fixed_sum + (end - IPV4.ip) as u64));
        }
        end
    }
}

#[inline]
fn set(buffer: &mut [u8], at: usize, value: u16) {
    buffer[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// The Internet checksum's sum, before it is folded to 16 bits.
fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<4>();
    let mut last = [0; 4];
    last[..rest.len()].copy_from_slice(rest);
    words.iter().chain([&last]).map(|word| u64::from(u32::from_be_bytes(*word))).sum()
}

#[inline]
fn checksum(mut sum: u64) -> u16 {
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    !(sum as u16)
}

#[cfg(test)]
mod tests;
