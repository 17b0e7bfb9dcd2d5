//! The trailer of an excerpt, which a server that filters sends in place of a data frame, on TCP only.
//!
//! An excerpt is a run of consecutive messages, perhaps empty, and then a trailer that says how many messages just before
//! the run exist and match no pattern. So a sequence number is skipped only on a server's word, never by its absence.

/// What an excerpt says of the messages before its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skip {
    /// How many were left out.
    pub count: u32,
    /// The revision of the patterns that none of them matched.
    pub revision: u32,
}

impl Skip {
    /// The trailer's size.
    pub const BYTES: usize = 8;

    /// Splits what follows an excerpt's header into its messages and its trailer.
    #[inline]
    pub(crate) fn split_from(body: &[u8]) -> Option<(&[u8], Self)> {
        let (messages, trailer) = body.split_last_chunk()?;
        let trailer = u64::from_le_bytes(*trailer);
        Some((messages, Self { count: trailer as u32, revision: (trailer >> 32) as u32 }))
    }

    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        (u64::from(self.count) | u64::from(self.revision) << 32).to_le_bytes()
    }
}
