//! Excerpts: what a server that filters sends in place of a data frame, on TCP only.
//!
//! An excerpt is a run of consecutive messages, perhaps empty, and then a trailer that says how many messages just before
//! the run exist and match no pattern. So a sequence number is skipped only on a server's word, never by its absence.

use std::ops::Range;

use crate::{Frame, FrameHeader, FrameKind, Seq};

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

    /// Appends an excerpt of the frame whose header is `of`. `messages` are those numbered `run`, with their padding.
    ///
    /// # Panics
    /// In a debug build, if that is longer than a frame.
    pub fn write_excerpt(self, of: &FrameHeader, run: Range<Seq>, messages: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + FrameHeader::BYTES, 0);
        out.extend_from_slice(messages);
        out.extend_from_slice(&(u64::from(self.count) | u64::from(self.revision) << 32).to_le_bytes());
        let header = FrameHeader::new(FrameKind::Excerpt, of.session(), of.channel(), run.start);
        header.with_history(of.is_history()).seal(&mut out[start..], (run.end - run.start) as u8, of.send_time());
    }
}

impl Frame<'_> {
    /// What it leaves out, if it is an excerpt.
    #[inline]
    pub fn skip(&self) -> Option<Skip> {
        if self.kind() != FrameKind::Excerpt {
            return None;
        }
        Skip::split_from(&self.as_bytes()[FrameHeader::BYTES..]).map(|(_, skip)| skip)
    }

    /// The first sequence number that it accounts for: its `first`, less what an excerpt leaves out.
    #[inline]
    pub fn start(&self) -> Seq {
        Seq(self.first().0.saturating_sub(self.skip().map_or(0, |skip| skip.count.into())))
    }
}
