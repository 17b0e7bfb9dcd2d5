//! Sets a station's options one by one, and opens it.

use std::path::PathBuf;

use tickcast_gapfill::{ArchiveOptions, Limits};
use tickcast_wire::Feed;

use crate::{Error, Options};

/// The options of a [`Station`](crate::Station), or of a standby that will become one. `T` is what it opens.
#[must_use]
pub struct Builder<T> {
    feed: Feed,
    options: Options,
    open: fn(Feed, &Options) -> Result<T, Error>,
}

impl<T> Builder<T> {
    pub(crate) fn new(feed: Feed, open: fn(Feed, &Options) -> Result<T, Error>) -> Self {
        Self { feed, options: Options::default(), open }
    }

    /// Keeps the session, the archive and groups' offsets in a directory, so that a restart continues them. With none,
    /// each run is a new session, with only its rings.
    pub fn directory(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.directory = Some(path.into());
        self
    }

    /// The size of each channel's ring, from 64 KiB to 1 TiB. The default is 64 MiB, or less if `/dev/shm` is small.
    pub fn ring_bytes(mut self, bytes: u64) -> Self {
        self.options.ring_bytes = Some(bytes);
        self
    }

    /// Whether to run gap-fill, and with a directory the archive, in this process. On by default.
    pub fn gapfill(mut self, gapfill: bool) -> Self {
        self.options.gapfill = gapfill;
        self
    }

    /// What the archive keeps.
    pub fn archive(mut self, archive: ArchiveOptions) -> Self {
        self.options.archive = archive;
        self
    }

    /// How much of gap-fill its clients may take.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = limits;
        self
    }

    /// Keeps consumer groups in etcd, in place of the directory.
    #[cfg(feature = "etcd")]
    pub fn etcd(mut self, etcd: &tickcast_etcd::Etcd) -> Self {
        self.options.etcd = Some(etcd.clone());
        self
    }

    /// Whether a full ring waits for the archive while that makes progress. On by default. Otherwise the ring is
    /// overwritten, and the archive records a hole.
    pub fn wait_for_archive(mut self, wait: bool) -> Self {
        self.options.wait_for_archive = wait;
        self
    }

    /// Whether spare room in a datagram repeats the previous frame, so that a single loss needs no request. On by
    /// default; at low rates it doubles the bytes sent.
    pub fn echo(mut self, echo: bool) -> Self {
        self.options.echo = echo;
        self
    }

    /// Whether a backlog is sent with segmentation offload. On by default, where the kernel allows it.
    pub fn udp_offload(mut self, udp_offload: bool) -> Self {
        self.options.udp_offload = udp_offload;
        self
    }

    /// Whether to multicast at all. On by default. Without it, subscribers use shared memory or TCP.
    pub fn multicast(mut self, multicast: bool) -> Self {
        self.options.multicast = multicast;
        self
    }

    /// Marks every frame as history sent again, which subscribers refuse unless told otherwise.
    pub fn history(mut self, history: bool) -> Self {
        self.options.history = history;
        self
    }

    /// Pins the thread that opens the station to a CPU, by its real number. It then spins while it waits, and answers
    /// gap-fill's requests itself. With no directory it starts no thread to keep last values until a snapshot is first
    /// asked for; what has left the ring by then is reported as lost in every snapshot.
    pub fn pin_to_core(mut self, number: usize) -> Self {
        self.options.core = Some(number);
        self
    }

    /// Opens it. Gap-fill listens on the first of the feed's addresses that is this host's.
    pub fn open(self) -> Result<T, Error> {
        (self.open)(self.feed, &self.options)
    }
}
