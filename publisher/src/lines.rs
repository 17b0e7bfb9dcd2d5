//! A feed's multicast lines, over a datagram transport: encrypts what is sent, and recovers a line that fails.
//!
//! A failed send is only counted. Its frames are logged, so subscribers can have them repaired.

use std::net::{IpAddr, SocketAddr};

use tickcast_host::{DatagramSender, HostError, Interface, SendError, XdpStatus};
use tickcast_trust::{ENCRYPTION_BYTES, Encryptor, Keys};
use tickcast_wire::internal::Frame;
use tickcast_wire::{Channel, Feed, Timestamp};

use crate::transport::{Transport, TransportOptions};
use crate::{Error, Stats};

const WARNING_INTERVAL_NS: u64 = 5_000_000_000;
const IPV4_AND_UDP_BYTES: usize = 28;
const IPV6_AND_UDP_BYTES: usize = 48;

pub(crate) struct Lines {
    transport: Transport,
    /// Each channel's line A, and its line B if it has one.
    channels: Box<[Vec<Line>]>,
    /// The room for frames in a datagram, which leaves out what encryption adds.
    pub(crate) datagram_bytes: usize,
    /// The address of each line's interface.
    pub(crate) addresses: Vec<IpAddr>,
}

/// One multicast group on one interface.
struct Line {
    /// Its number in the transport.
    id: usize,
    group: SocketAddr,
    /// As the user named it, since its index and address may change.
    interface: Option<String>,
    encryptor: Option<Encryptor>,
    /// The last failure, until maintenance has dealt with it.
    failure: Option<SendError>,
    next_warning_ns: u64,
}

impl Lines {
    /// Without `multicast` there are no lines, and nothing is sent.
    pub(crate) fn open(feed: &Feed, keys: &Keys, multicast: bool, options: TransportOptions) -> Result<Self, Error> {
        if options.xdp && !multicast {
            return Err(Error::XdpWithoutMulticast);
        }
        let mut channels: Box<[_]> = feed.channels.iter().map(|_| Vec::new()).collect();
        let mut datagram_bytes = (usize::from(feed.mtu) - IPV4_AND_UDP_BYTES).min(Frame::MAX_BYTES) / 8 * 8;
        let mut addresses = Vec::new();
        for (channel, spec) in feed.channels.iter().enumerate().filter(|_| multicast) {
            for (index, &group) in spec.multicast.iter().enumerate() {
                let interface = Interface::find(feed.interface(index), group.is_ipv6())?;
                addresses.extend((index == addresses.len()).then_some(interface.address));
                datagram_bytes = datagram_bytes.min(datagram_limit(&interface, group, feed.mtu));
                channels[channel].push(Line {
                    id: 2 * channel + index,
                    group,
                    interface: feed.interface(index).map(Into::into),
                    encryptor: Encryptor::new(keys, group)?,
                    failure: None,
                    next_warning_ns: 0,
                });
            }
        }
        let mut transport = Transport::new(feed, datagram_bytes, options);
        for line in channels.iter().flatten() {
            let (own, sources) = (line.open(&mut transport)?, feed.sources_of(line.group, &[]));
            // It is no error, since a router may translate the address.
            if !sources.is_empty() && !sources.contains(&own) {
                tracing::warn!(
                    "{} is sent from {own}, which is not among the feed's sources, so subscribers will not hear it; add it",
                    line.group
                );
            }
        }
        datagram_bytes -= if keys.is_empty() { 0 } else { ENCRYPTION_BYTES };
        Ok(Self { transport, channels, datagram_bytes, addresses })
    }

    pub(crate) fn xdp(&self) -> Vec<XdpStatus> {
        self.transport.xdp()
    }

    /// Sends the same datagrams on each of a channel's lines.
    #[inline]
    pub(crate) fn send(&mut self, channel: Channel, datagrams: &[u8], stats: &mut Stats) {
        for line in &mut self.channels[channel.index()] {
            stats.sent_bytes += datagrams.len() as u64;
            let sent = match &mut line.encryptor {
                None => self.transport.send(line.id, datagrams),
                Some(encryptor) => {
                    let datagrams = datagrams.chunks(self.datagram_bytes);
                    send_encrypted(&mut self.transport, line.id, encryptor, datagrams, stats)
                }
            };
            if let Err(failure) = sent {
                stats.send_errors += failure.datagrams as u64;
                line.failure = Some(failure);
            }
        }
    }

    /// Called a few times a second. It opens a line again after a failure, in case its interface was made again.
    #[cold]
    pub(crate) fn maintain(&mut self, now_ns: u64) {
        for line in self.channels.iter_mut().flatten() {
            let Some(failure) = line.failure.take() else { continue };
            // With a full queue, a new socket would only add its empty buffer to it.
            let reopened = (!failure.is_queue_full()).then(|| line.open(&mut self.transport));
            if now_ns >= line.next_warning_ns {
                line.next_warning_ns = now_ns + WARNING_INTERVAL_NS;
                let why = if failure.is_queue_full() {
                    "datagrams are dropped, as when the transmit queue is full; check the rate, the link and `tc -s qdisc`"
                        .into()
                } else if let Some(Err(Error::Host(error))) = reopened {
                    error.to_string()
                } else {
                    format!("{}; check the link and the firewall", failure.cause)
                };
                tracing::warn!("cannot send to {}: {why}. Messages are still logged, for repair", line.group);
            }
        }
    }
}

impl Line {
    /// Returns the address that it sends from.
    fn open(&self, transport: &mut impl DatagramSender) -> Result<IpAddr, Error> {
        let interface = Interface::find(self.interface.as_deref(), self.group.is_ipv6())?;
        transport.open(self.id, self.group, &interface).map_err(|cause| {
            let cause = match cause.downcast::<HostError>() {
                Ok(explained) => return explained.into(),
                Err(cause) => cause,
            };
            let cure = if self.group.is_ipv6() && interface.address.is_loopback() {
                "IPv6 multicast on loopback needs `ip -6 route add local ff00::/8 dev lo table local`"
            } else {
                "check that the interface is up, and has an address of the group's family"
            };
            Error::Socket { group: self.group, interface: interface.name, cause, cure }
        })
    }
}

/// Each line has its own key, so each datagram is encrypted in the transport's buffer.
#[inline(never)]
fn send_encrypted(
    transport: &mut impl DatagramSender,
    line: usize,
    encryptor: &mut Encryptor,
    datagrams: std::slice::Chunks<'_, u8>,
    stats: &mut Stats,
) -> Result<(), SendError> {
    let count = datagrams.len();
    stats.sent_bytes += (count * ENCRYPTION_BYTES) as u64;
    let batch = encryptor.batch(Timestamp::now());
    let mut batch = batch.map_err(|cause| SendError { datagrams: count, cause: cause.into() })?;
    transport.send_with(line, datagrams, |frames, buffer| batch.encrypt(frames, buffer))
}

/// The longest datagram that crosses this interface unfragmented.
fn datagram_limit(interface: &Interface, group: SocketAddr, mtu: u16) -> usize {
    let headers = if group.is_ipv6() { IPV6_AND_UDP_BYTES } else { IPV4_AND_UDP_BYTES };
    (interface.mtu().unwrap_or(usize::MAX).clamp(576, mtu.into()) - headers) / 8 * 8
}
