//! Where in a text file the parser is.

use super::split::MAX_LINE_BYTES;
use crate::error::{Fault, Place};

/// Files that were joined have one at the start of each.
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Counts lines, which end in LF, CR or both, wherever the reads are cut.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub(super) number: u64,
    after_return: bool,
}

impl Lines {
    pub(super) const FIRST: Self = Self { number: 1, after_return: false };

    /// Passes the line ends at `at`, and returns the place after them.
    #[inline]
    pub(super) fn skip_ends(&mut self, bytes: &[u8], mut at: usize) -> usize {
        while let Some(&byte) = bytes.get(at) {
            let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
            match byte {
                b'\n' if after_return => {}
                b'\n' | b'\r' => self.number += 1,
                _ => break,
            }
            at += 1;
        }
        at
    }

    #[inline]
    pub(super) fn place(self) -> Place {
        Place::Line(self.number)
    }

    /// Refuses a row, whole or not, that is longer than the limit.
    #[inline]
    pub(super) fn check_length(self, bytes: usize) -> Result<(), Fault> {
        if bytes <= MAX_LINE_BYTES {
            return Ok(());
        }
        let limit = MAX_LINE_BYTES >> 20;
        Err(Fault::at(self.place(), format!("the row is longer than the limit of {limit} MiB; is the file damaged?")))
    }
}
