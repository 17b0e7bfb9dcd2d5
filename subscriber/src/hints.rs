//! Says why nothing arrives. Each hint is logged once, a few seconds in, and never from the path of a message.

use std::mem::{Discriminant, discriminant};

use tickcast_host::Resolver;
use tickcast_wire::Feed;

use crate::Transport;
use crate::engine::{Engine, Symptom};

/// How long a symptom must last before it is logged.
const WARN_AFTER_NS: u64 = 2_000_000_000;

pub(crate) struct Hints {
    transport: Transport,
    /// Such as "239.255.77.1:7701 on eth0".
    place: String,
    servers: String,
    /// The kind of symptom that is present, and since when.
    lasting: Option<(Discriminant<Symptom>, u64)>,
    logged: Vec<Discriminant<Symptom>>,
}

impl Hints {
    pub(crate) fn new(feed: &Feed, engine: &Engine, transport: Transport, servers: &[Resolver]) -> Self {
        let group = feed.channels[engine.channels().iter().next().unwrap_or_default().index()].multicast[0];
        let place = format!("{group} on {}", feed.interface(0).unwrap_or("the loopback interface"));
        let servers = servers.iter().map(Resolver::name).collect::<Vec<_>>().join(" or ");
        Self { transport, place, servers, lasting: None, logged: Vec::new() }
    }

    pub(crate) fn check(&mut self, engine: &Engine, has_rejected: bool, has_tls_fault: bool, now_ns: u64) {
        let Some(symptom) = engine.view().symptom(has_rejected, has_tls_fault) else { return self.lasting = None };
        let kind = discriminant(&symptom);
        self.lasting.take_if(|(lasting, _)| *lasting != kind);
        let (_, since_ns) = *self.lasting.get_or_insert((kind, now_ns));
        if now_ns - since_ns < WARN_AFTER_NS || self.logged.contains(&kind) {
            return;
        }
        self.logged.push(kind);
        let Self { place, servers, .. } = self;
        let hint = match (symptom, self.transport) {
            (Symptom::History, _) => "the feed is history sent again by a replay, and is refused; to take it, accept history (--accept-history)".into(),
            (Symptom::OtherVersion, _) => format!("the datagrams at {place} are of another protocol version; use one release on both sides"),
            (Symptom::OtherFeed(group), _) => format!(
                "gap-fill at {servers} serves the feed at {group}, not the one at {place}; check the multicast group and the gap-fill address"
            ),
            (Symptom::NoPublisher, Transport::Multicast) => format!(
                "nothing heard from a publisher at {place}, nor from gap-fill at {servers}; still waiting. Check that a \
                 publisher runs, with the same interface and multicast group"
            ),
            (Symptom::NoPublisher, _) => format!("nothing heard of a publisher from gap-fill at {servers}; still waiting. Check that one runs, and the address"),
            (Symptom::NoLiveFeed, Transport::Multicast) => format!(
                "gap-fill answers, but nothing is heard at {place}: the publisher is down, or multicast is blocked. Check \
                 the interface, the firewall and rp_filter, or use the TCP transport"
            ),
            (Symptom::NoLiveFeed, Transport::SharedMemory) => "gap-fill answers, but no live ring is in /dev/shm: the publisher is down, or on another host".into(),
            (Symptom::NoLiveFeed, _) => "gap-fill answers, but its publisher is silent: it is down, or hung".into(),
            (Symptom::Unwanted, _) => format!(
                "the feed is heard, but no topic matches the patterns: {} messages so far, such as {:?}. Case matters, and a prefix ends in /",
                engine.stats().filtered,
                engine.view().unwanted_topic().unwrap_or_default()
            ),
            (Symptom::NoServer, _) => format!("gap-fill at {servers} does not answer, so losses cannot be repaired; check its address and the firewall"),
        };
        tracing::warn!("{hint}");
    }
}
