//! A station's options.

use std::{path::PathBuf, time::Duration};

use tickcast_gapfill::{ArchiveOptions, Limits};

/// What a [`Builder`](crate::Builder) has set, as a plain value that can be kept and used again. Each field is described
/// at the builder's method of the same name, and `core` at `pin_to_core`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Options {
    pub directory: Option<PathBuf>,
    pub ring_bytes: Option<u64>,
    pub gapfill: bool,
    pub archive: ArchiveOptions,
    pub limits: Limits,
    #[cfg(feature = "etcd")]
    pub etcd: Option<tickcast_etcd::Etcd>,
    pub wait_for_archive: bool,
    pub echo: bool,
    pub udp_offload: bool,
    pub multicast: bool,
    pub history: bool,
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
