//! A publisher's counters.

/// What a publisher has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Events that were given a sequence number.
    pub published: u64,
    /// Bytes handed to the kernel, on all lines.
    pub sent_bytes: u64,
    /// Datagrams that the kernel refused, or dropped at a full transmit queue. Their frames are logged all the same.
    pub send_errors: u64,
    /// Times that a full ring waited for the archiver.
    pub archive_waits: u64,
}
