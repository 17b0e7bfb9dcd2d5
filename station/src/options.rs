//! A station's options.

use std::{path::PathBuf, time::Duration};

use tickcast_gapfill::{ArchiveOptions, Limits};

/// How a [`Station`](crate::Station) is set up. [`tickcast_publisher::Builder`] says more of the publisher's part.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where the session and the archive are kept. With none, each run is a new session, with only its ring.
    pub directory: Option<PathBuf>,
    /// The size of each channel's ring.
    pub ring_bytes: Option<u64>,
    /// Whether to run gap-fill, and with a directory the archive, in this process. On by default.
    pub gapfill: bool,
    /// What the archive keeps.
    pub archive: ArchiveOptions,
    /// How much of gap-fill its clients may take.
    pub limits: Limits,
    /// Where gap-fill keeps consumer groups, in place of the directory. A standby's are always in its own etcd.
    #[cfg(feature = "etcd")]
    pub etcd: Option<tickcast_etcd::Etcd>,
    /// Whether a full ring waits for the archive while that makes progress. On by default.
    pub wait_for_archive: bool,
    /// Whether spare room in a datagram repeats the previous frame. On by default.
    pub echo: bool,
    /// Whether a backlog is sent with segmentation offload. On by default.
    pub udp_offload: bool,
    /// Whether to multicast at all. On by default.
    pub multicast: bool,
    /// Whether the frames are marked as history sent again.
    pub history: bool,
    /// Pins the opening thread to this CPU. It then spins while it waits, and answers gap-fill's requests itself.
    /// With no directory it starts no thread to keep last values until a snapshot is first asked for; what has left the
    /// ring by then is reported as lost in every snapshot.
    pub core: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            directory: None,
            ring_bytes: None,
            gapfill: true,
            archive: ArchiveOptions::default(),
            limits: Limits::default(),
            #[cfg(feature = "etcd")]
            etcd: None,
            wait_for_archive: true,
            echo: true,
            udp_offload: true,
            multicast: true,
            history: false,
            core: None,
        }
    }
}

/// How long a station stays after its last message, to repair what was lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linger {
    /// Until its subscribers have all that they asked for, and for at least a second. Those that make no progress
    /// are given up after at most 30 seconds in all.
    #[default]
    UntilSettled,
    /// This long. `Duration::MAX` is for ever.
    For(Duration),
}
