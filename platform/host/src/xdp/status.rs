//! Which of its modes AF_XDP runs in, for logs and metrics.

use std::fmt;

/// What AF_XDP got on one interface.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct XdpStatus {
    /// Such as `eth0`.
    pub interface: String,
    /// How datagrams get to or from the card.
    pub mode: XdpMode,
    /// How many of the interface's queues it holds.
    pub queues: usize,
    /// How many of those have carried a datagram.
    pub active_queues: usize,
    /// The size of its buffers, which are locked in memory.
    pub locked_bytes: usize,
}

/// AF_XDP's modes, from the slowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum XdpMode {
    /// The kernel copies each datagram, with no help from the driver.
    Generic,
    /// The driver picks out each datagram, and copies it.
    Native,
    /// The card itself reads or writes this process's memory.
    ZeroCopy,
}

impl XdpMode {
    /// The slowest on any interface.
    pub fn slowest(statuses: &[XdpStatus]) -> Option<Self> {
        statuses.iter().map(|status| status.mode).min()
    }

    /// `generic`, `native` or `zero-copy`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Native => "native",
            Self::ZeroCopy => "zero-copy",
        }
    }
}

impl fmt::Display for XdpStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { interface, queues, .. } = self;
        let mode = match self.mode {
            XdpMode::Generic => "generic mode, copying",
            XdpMode::Native => "native mode, copying",
            XdpMode::ZeroCopy => "native mode, zero-copy",
        };
        let (plural, kib) = (if *queues == 1 { "" } else { "s" }, self.locked_bytes >> 10);
        write!(f, "AF_XDP on {interface}: {mode}, {queues} queue{plural}, {kib} KiB locked")
    }
}
