//! A publisher's options, and how it is put together.

use std::{path::PathBuf, sync::Arc};

use tickcast_host::Interface;
use tickcast_ring::{ArchiveGate, Log};
use tickcast_trust::{Keys, Tags};
use tickcast_wire::Feed;
use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::Sender;

use crate::framer::{Framer, Settings};
use crate::lease::{LeaderLease, LeaseGuard};
use crate::line::{self, Line};
use crate::outputs::{Output, Outputs};
use crate::{Error, Publisher, Stats};

/// The options of a [`Publisher`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    feed: Feed,
    directory: Option<PathBuf>,
    ring_bytes: Option<u64>,
    gate: ArchiveGate,
    echo: bool,
    udp_offload: bool,
    multicast: bool,
    history: bool,
    lease: Option<Arc<dyn LeaderLease>>,
}

/// Opens a publisher that takes its session and era from an election, and stops when its lease ends.
pub fn open_with_lease(builder: Builder, lease: Option<Arc<dyn LeaderLease>>) -> Result<Publisher, Error> {
    Builder { lease, ..builder }.open()
}

impl Builder {
    pub(crate) fn new(feed: Feed) -> Self {
        let gate = ArchiveGate::default();
        Self {
            feed,
            directory: None,
            ring_bytes: None,
            gate,
            echo: true,
            udp_offload: true,
            multicast: true,
            history: false,
            lease: None,
        }
    }

    /// Keeps the session in a directory, so that a restart continues it. With none, each run is a new session.
    pub fn directory(self, path: impl Into<PathBuf>) -> Self {
        Self { directory: Some(path.into()), ..self }
    }

    /// The size of each channel's ring, from 64 KiB to 1 TiB. The default is 64 MiB, or less if `/dev/shm` is small.
    pub fn ring_bytes(self, bytes: u64) -> Self {
        Self { ring_bytes: Some(bytes), ..self }
    }

    /// When a ring is full of frames that the archiver behind `gate` has not read, waits while that makes progress.
    /// By default the publisher overwrites them, and the archive records a hole.
    pub fn wait_for_archive(self, gate: ArchiveGate) -> Self {
        Self { gate, ..self }
    }

    /// Whether spare room in a datagram repeats the previous frame, so that a single loss needs no request. On by
    /// default; at low rates it doubles the bytes sent.
    pub fn echo(self, echo: bool) -> Self {
        Self { echo, ..self }
    }

    /// Whether a backlog is sent with segmentation offload. On by default, where the kernel allows it.
    pub fn udp_offload(self, udp_offload: bool) -> Self {
        Self { udp_offload, ..self }
    }

    /// Whether to multicast at all. Without it, subscribers use shared memory or TCP.
    pub fn multicast(self, multicast: bool) -> Self {
        Self { multicast, ..self }
    }

    /// Marks every frame as history sent again, which subscribers refuse unless told otherwise.
    pub fn history(self, history: bool) -> Self {
        Self { history, ..self }
    }

    /// Opens the sockets, then the log. Nothing is sent yet.
    pub fn open(self) -> Result<Publisher, Error> {
        let Self { feed, echo, history, .. } = &self;
        feed.validate()?;
        let keys = Keys::load(feed)?;
        let groups = || {
            let lines = if self.multicast { 2 } else { 0 };
            feed.channels.iter().map(move |channel| channel.multicast.iter().take(lines).enumerate())
        };
        let mut datagram_bytes = (usize::from(feed.mtu) - 28).min(Frame::MAX_BYTES) / 8 * 8;
        let mut sender = Sender { ttl: feed.ttl, addresses: Vec::new() };
        for (number, &group) in groups().flatten() {
            let interface = Interface::find(feed.interface(number), group.is_ipv6())?;
            sender.addresses.extend((number == sender.addresses.len()).then_some(interface.address));
            datagram_bytes = datagram_bytes.min(line::datagram_limit(&interface, group, feed.mtu));
        }
        let open = |(number, &group)| {
            let line = Line::open(group, feed.interface(number), feed.ttl, datagram_bytes, self.udp_offload);
            line.iter().for_each(|line| line.warn_unless_among(&feed.sources_of(group, &[])));
            line.map(|line| line.tagging(keys.for_group(group)))
        };
        let lines = groups().map(|groups| groups.map(open).collect()).collect::<Result<Vec<Vec<_>>, _>>()?;
        datagram_bytes -= if keys.is_empty() { 0 } else { Tags::TRAILER_BYTES };

        let elected = self.lease.as_ref().map(|lease| lease.session_and_era());
        let (log, mut rings) = Log::open_with(self.directory.as_deref(), feed, *history, self.ring_bytes, elected)?;
        rings.iter_mut().for_each(|ring| ring.set_sender(&sender));
        let next: Vec<_> = rings.iter().map(|ring| ring.reader().state().available.end).collect();
        let settings = Settings { session: log.info().session, datagram_bytes, echo: *echo, history: *history };
        let channels =
            rings.into_iter().zip(lines).map(|(ring, lines)| Output { ring, lines, stuck_at: None }).collect();
        let (gate, lease, stats) = (self.gate, LeaseGuard::new(self.lease), Stats::default());
        let outputs = Outputs { channels, gate, lease, stats, reserved_until: 0, batch_frames: 0 };
        Ok(Publisher::new(Framer::new(self.feed, settings, &next), outputs, log))
    }
}
