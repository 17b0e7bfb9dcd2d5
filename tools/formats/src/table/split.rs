//! Cuts delimited text into lines, rows and cells. A row without quotes is not copied, and none is longer than the limit.

use memchr::{memchr2, memchr3};
use wide::u8x64;

use super::cells::{CellBuffer, Cells};
use crate::error::{Fault, Place};

/// The longest row. The widest real layouts have about 2 KiB.
const MAX_LINE_BYTES: usize = 1 << 20;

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

    /// Passes these bytes, and returns how many line ends they have.
    pub(super) fn pass(&mut self, bytes: &[u8]) -> u64 {
        let count = |byte| memchr::memchr_iter(byte, bytes).count();
        let (feeds, returns) = (count(b'\n'), count(b'\r'));
        let mut pairs = usize::from(self.after_return && bytes.starts_with(b"\n"));
        if feeds > 0 && returns > 0 {
            // In blocks whose counts fit a byte, so that this is vectorised.
            for (firsts, seconds) in bytes.chunks(128).zip(bytes[1..].chunks(128)) {
                let is_pair = |(&first, &second): (&u8, &u8)| u8::from(first == b'\r') & u8::from(second == b'\n');
                pairs += usize::from(firsts.iter().zip(seconds).map(is_pair).sum::<u8>());
            }
        }
        self.after_return = bytes.last().map_or(self.after_return, |&byte| byte == b'\r');
        let ends = (feeds + returns - pairs) as u64;
        self.number += ends;
        ends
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

/// The row at the start of some bytes. `length` leaves out its line end. If its quotes do not pair up, only its first
/// line is taken, so that the rows after it are not swallowed.
pub(super) enum Split<'a> {
    Whole { cells: Cells<'a>, length: usize, inner_lines: u64 },
    Misquoted { length: usize },
    Incomplete,
}

/// How many lines end within a quoted cell or a JSON object.
#[inline]
pub(super) fn line_ends(bytes: &[u8]) -> u64 {
    memchr2(b'\n', b'\r', bytes).map_or(0, |at| { Lines::FIRST }.pass(&bytes[at..]))
}

/// The length of the first line, once it is complete.
#[inline]
pub(super) fn line_length(bytes: &[u8], last: bool) -> Option<usize> {
    memchr2(b'\n', b'\r', bytes).or(last.then_some(bytes.len()))
}

pub(super) struct Splitter {
    /// A space stands for any run of spaces.
    pub(super) separator: u8,
    /// Room for the starts of a row that is not copied. The first is always 0.
    starts: Vec<u32>,
    buffer: CellBuffer,
}

impl Splitter {
    pub(super) fn new(separator: u8) -> Self {
        Self { separator, starts: Vec::new(), buffer: CellBuffer::default() }
    }

    #[inline(always)]
    pub(super) fn split<'a>(&'a mut self, bytes: &'a [u8], last: bool) -> Split<'a> {
        let Some((cells, length)) = self.find_starts(bytes) else { return self.split_quoted(bytes, last) };
        Split::Whole { cells: Cells { text: bytes, starts: &self.starts[..=cells] }, length, inner_lines: 0 }
    }

    /// How many cells and how many bytes a whole line has, if it needs no copying.
    #[inline(always)]
    fn find_starts(&mut self, bytes: &[u8]) -> Option<(usize, usize)> {
        let (mut cells, mut at) = (1, 0);
        while at < bytes.len() && self.separator != b' ' {
            let block = u8x64::new(bytes[at..].first_chunk().copied().unwrap_or_else(|| padded(&bytes[at..])));
            let is = |byte| block.simd_eq(u8x64::splat(byte));
            let stops = (is(b'\n') | is(b'\r') | is(b'"')).to_bitmask();
            let mut separators = is(self.separator).to_bitmask() & (stops ^ stops.wrapping_sub(1));
            if self.starts.len() <= cells + 64 {
                self.starts.resize(cells + 128, 0);
            }
            let starts = &mut self.starts[..];
            while separators != 0 {
                starts[cells] = at as u32 + separators.trailing_zeros() + 1;
                cells += 1;
                separators &= separators - 1;
            }
            at += stops.trailing_zeros() as usize;
            if stops != 0 {
                starts[cells] = at as u32 + 1;
                return (bytes[at] != b'"').then_some((cells, at));
            }
        }
        None
    }

    fn split_quoted(&mut self, bytes: &[u8], last: bool) -> Split<'_> {
        let Some(first_line) = line_length(bytes, last) else { return Split::Incomplete };
        let separator = self.separator;
        let skip_spaces = |at: usize| at + bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
        let (mut at, mut inner_lines) = (0, 0);
        self.buffer.clear();
        loop {
            let start = skip_spaces(at);
            if bytes.get(start) == Some(&b'"') {
                let Some(end) = unquote(bytes, start + 1, &mut self.buffer.text) else {
                    let never_closes = last || bytes.len() > MAX_LINE_BYTES;
                    return if never_closes { Split::Misquoted { length: first_line } } else { Split::Incomplete };
                };
                inner_lines += line_ends(&bytes[start..end]);
                at = if separator == b' ' { end } else { skip_spaces(end) };
            } else {
                let length = memchr3(separator, b'\n', b'\r', &bytes[start..]).unwrap_or(bytes.len() - start);
                self.buffer.text.extend_from_slice(&bytes[start..start + length]);
                at = start + length;
            }
            self.buffer.end_cell();
            let next = if separator == b' ' { skip_spaces(at) } else { at };
            match bytes.get(next) {
                None if !last => return Split::Incomplete,
                None | Some(b'\n' | b'\r') => {
                    return Split::Whole { cells: self.buffer.cells(), length: next, inner_lines };
                }
                Some(_) if bytes[at] == separator => at += 1,
                Some(_) => return Split::Misquoted { length: first_line },
            }
        }
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 64] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
}

/// Copies a quoted cell's text, which starts at `at`, and returns the place after its closing quote.
fn unquote(bytes: &[u8], mut at: usize, text: &mut Vec<u8>) -> Option<usize> {
    loop {
        let quote = at + memchr::memchr(b'"', &bytes[at..])?;
        text.extend_from_slice(&bytes[at..quote]);
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote + 1);
        }
        text.push(b'"');
        at = quote + 2;
    }
}
