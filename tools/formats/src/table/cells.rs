//! The cells of one row, as slices of one buffer.

/// The cells of one row. Cell `n` lies from `starts[n]` to one byte before `starts[n + 1]`.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub(super) text: &'a [u8],
    pub(super) starts: &'a [u32],
}

impl<'a> Cells<'a> {
    #[inline]
    pub(super) fn len(self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    /// With its padding. A column that is not there is empty.
    #[inline(always)]
    pub(super) fn raw(self, column: usize) -> &'a [u8] {
        match self.starts.get(column + 1) {
            Some(&next) => &self.text[self.starts[column] as usize..next as usize - 1],
            None => &[],
        }
    }

    /// Eight bytes from the start of a cell, if there are as many, and its length.
    #[inline(always)]
    pub(super) fn word(self, column: usize) -> Option<([u8; 8], usize)> {
        let (&next, &start) = (self.starts.get(column + 1)?, self.starts.get(column)?);
        Some((*self.text.get(start as usize..)?.first_chunk()?, (next - 1 - start) as usize))
    }

    /// Without its padding, or the single quotes that kdb+, SQL and Python put around text.
    #[inline(always)]
    pub(super) fn get(self, column: usize) -> &'a [u8] {
        match self.raw(column) {
            // In ASCII, every space comes before the quote.
            cell @ ([..=b'\'', ..] | [.., ..=b'\'']) => unpadded(cell),
            cell => cell,
        }
    }

    pub(super) fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(move |column| self.get(column))
    }

    pub(super) fn to_names(self) -> Vec<String> {
        self.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect()
    }
}

#[inline(never)]
fn unpadded(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'\'', text @ .., b'\''] | [b'b', b'\'', text @ .., b'\''] => text.trim_ascii(),
        cell => cell,
    }
}

/// Cells that are built by copying.
#[derive(Default)]
pub(super) struct CellBuffer {
    pub(super) text: Vec<u8>,
    pub(super) starts: Vec<u32>,
}

impl CellBuffer {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.starts.clear();
        self.starts.push(0);
    }

    #[inline]
    pub(super) fn end_cell(&mut self) {
        self.text.push(0);
        self.starts.push(self.text.len() as u32);
    }

    pub(super) fn cells(&self) -> Cells<'_> {
        Cells { text: &self.text, starts: &self.starts }
    }
}
