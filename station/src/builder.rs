//! A station's options, and the builder that sets them and opens it.

use std::path::PathBuf;

use tickcast_gapfill::{ArchiveOptions, Limits};
use tickcast_wire::Feed;

use crate::Error;

/// Makes a field of [`Options`], its default and a method of [`Builder`] from each row. The options that may be absent
/// have their methods written out below.
macro_rules! options {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr,)*) => {
        /// What a [`Builder`] has set, as a plain value that can be kept and used again. Each field is described at the
        /// builder's method of the same name, and `core` at `pin_to_core`.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub struct Options {
            pub directory: Option<PathBuf>,
            pub ring_bytes: Option<u64>,
            #[cfg(feature = "etcd")]
            pub etcd: Option<tickcast_etcd::Etcd>,
            pub core: Option<usize>,
            $(pub $name: $type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self {
                    directory: None,
                    ring_bytes: None,
                    #[cfg(feature = "etcd")]
                    etcd: None,
                    core: None,
                    $($name: $default,)*
                }
            }
        }

        impl<T> Builder<T> {
            $($(#[$doc])*
            pub fn $name(mut self, $name: $type) -> Self {
                self.options.$name = $name;
                self
            })*
        }
    };
}

options! {
    /// Whether to run gap-fill, and with a directory the archive, in this process. On by default.
    gapfill: bool = true,
    /// What the archive keeps.
    archive: ArchiveOptions = ArchiveOptions::default(),
    /// How much of gap-fill its clients may take.
    limits: Limits = Limits::default(),
    /// Whether a full ring waits for the archive while that makes progress. On by default. Otherwise the ring is
    /// overwritten, and the archive records a hole.
    wait_for_archive: bool = true,
    /// Whether spare room in a datagram repeats the previous frame, so that a single loss needs no request. On by
    /// default; at low rates it doubles the bytes sent.
    echo: bool = true,
    /// Whether a backlog is sent with segmentation offload. On by default, where the kernel allows it.
    udp_offload: bool = true,
    /// Whether to send by AF_XDP, in place of the kernel's UDP. It takes a queue of each interface and needs
    /// capabilities, and subscribers on this host do not hear it. Opening fails if it cannot be had.
    xdp: bool = false,
    /// Whether to multicast at all. On by default. Without it, subscribers use shared memory or TCP.
    multicast: bool = true,
    /// Marks every frame as history sent again, which subscribers refuse unless told otherwise.
    history: bool = false,
}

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

    /// Keeps consumer groups in etcd, in place of the directory.
    #[cfg(feature = "etcd")]
    pub fn etcd(mut self, etcd: &tickcast_etcd::Etcd) -> Self {
        self.options.etcd = Some(etcd.clone());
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
