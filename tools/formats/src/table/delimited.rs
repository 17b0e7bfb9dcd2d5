//! The rows of a delimited table. A row is first read as data; only if that fails is it asked whether it is one of the
//! things that people put among data: an empty row, another header, a row of units, a total or a trailer.

use super::cells::Cells;
use super::columns::Columns;
use super::header::{self, Header};
use super::layout::{TRAILERS, Times};
use super::names::{TIME_UNITS, is_among};
use super::row::{Problem, Row};
use super::row_reader::RowReader;
use super::split::{BYTE_ORDER_MARK, Lines, Split, Splitter};
use crate::batch::Batch;
use crate::digits::integer;
use crate::error::{Fault, quoted};
use crate::fields::Field;
use crate::parser::{Context, Parser, Silence, state_of};

/// The first words of total rows and trailers.
const TRAILER_WORDS: &str = "end eof total totals subtotal grand sum count average mean rows row records record trailer \
                             source note notes generated exported downloaded copyright disclaimer";

pub(super) struct Delimited {
    context: Context,
    lines: Lines,
    splitter: Splitter,
    columns: Columns,
    rows: RowReader,
    /// How many cells the first row had, which may differ from the header by empty ones at the end.
    width: usize,
    /// Rows since the header, good and bad.
    count: u64,
    /// The line after the last row of data.
    next_line: u64,
    /// The last line that was ambiguous until the rows after it were read.
    surveyed_line: u64,
}

impl Delimited {
    pub(super) fn new(context: &Context, lines: Lines, header: Header, out: &mut Batch) -> Result<Self, Fault> {
        let (context, rows, Header { separator, columns, .. }) = (context.clone(), RowReader::new(context), header);
        let splitter = Splitter::new(separator);
        let mut table =
            Self { context, lines, splitter, columns, rows, width: 0, count: 0, next_line: 0, surveyed_line: 0 };
        table.start(out).map(|()| table)
    }

    /// Prepares for the rows under a header.
    fn start(&mut self, out: &mut Batch) -> Result<(), Fault> {
        (self.width, self.count, self.next_line) = (self.columns.names.len(), 0, 0);
        self.rows.values.numbers.points_may_group = self.splitter.separator != b',';
        self.rows.adopt(&self.columns, out).map_err(|problem| out.fault(problem))
    }

    /// Deals with the row at the start of `rest`, which is `length` long and was not read as data. Returns whether to
    /// read it again.
    #[cold]
    fn recover(&mut self, problem: &Problem, rest: &[u8], length: usize, out: &mut Batch) -> Result<bool, Fault> {
        let mut splitter = Splitter::new(self.splitter.separator);
        let Split::Whole { cells, .. } = splitter.split(&rest[..length], true) else { return Ok(false) };
        let line = rest[..length].strip_prefix(BYTE_ORDER_MARK).unwrap_or(&rest[..length]);
        // Old editors end a file with Ctrl-Z.
        if cells.iter().all(|cell| matches!(cell, b"" | b"\x1a")) {
            return Ok(false);
        }
        let time = cells.get(self.columns.column(Field::Time));
        // As in `Total rows,4`, a count may fall in the column of times.
        let is_count =
            time.len() < 10 && integer(time).is_some() && cells.iter().filter(|it| !it.is_empty()).count() == 2;
        if is_count || !is_like_time(time) {
            if self.is_trailer(cells, out) {
                out.count(TRAILERS);
                return Ok(false);
            }
            let has_digits = |field| cells.get(self.columns.column(field)).iter().any(u8::is_ascii_digit);
            if ![Field::Time, Field::Bid, Field::Ask, Field::Price].into_iter().all(has_digits)
                && let Some(header) = header::recognise(line, &self.context.options)
            {
                self.splitter = Splitter::new(header.separator);
                self.columns = header.columns;
                self.rows.restart();
                return self.start(out).map(|()| false);
            }
            if self.count == 0 && !line.iter().any(u8::is_ascii_digit) && self.is_under_header(cells) {
                out.count("rows of units or rules under the header, passed over");
                return Ok(false);
            }
        }
        if self.count == 0 && self.fit_first_row(cells) {
            return Ok(true);
        }
        let text = problem.describe(&self.columns, cells);
        if !problem.needs_option {
            self.count += 1;
            out.bad_row(self.context.options.skip_bad_rows, text)?;
            let fits = cells.len() == self.width || cells.len() == self.columns.names.len();
            self.rows.skipped(fits.then_some(Row { columns: &self.columns, cells }), out);
            return Ok(false);
        }
        if std::mem::replace(&mut self.surveyed_line, self.lines.number) == self.lines.number {
            return Err(out.fault(text));
        }
        self.survey(rest);
        // Many markets have prices of three places, and only semicolons are a sign of another custom.
        if self.splitter.separator != b';' && !problem.is_about_a_size() {
            self.rows.values.numbers.points_may_group = false;
        }
        Ok(true)
    }

    /// Whether the time column has a rule, a unit or a type where a time should be.
    fn is_under_header(&self, cells: Cells<'_>) -> bool {
        let cell = cells.get(self.columns.column(Field::Time));
        matches!(cell, [b'(' | b'[' | b'<', ..])
            || cell.iter().all(|byte| b"-=+: ".contains(byte))
            || is_among(TIME_UNITS, cell.split(|byte| !byte.is_ascii_alphabetic()).next().unwrap_or_default())
    }

    fn is_trailer(&self, cells: Cells<'_>, out: &mut Batch) -> bool {
        let cell = |field| cells.get(self.columns.column(field));
        if cell(Field::Time) == b"END" {
            // TAQ's count stands in the column of symbols, wherever a program has moved that.
            let promised = integer(cell(Field::Symbol)).filter(|_| self.columns.layout.times == Times::NewYork);
            if let Some(promised) = promised.filter(|&promised| promised > self.count) {
                out.gap(format!("the trailer counts {promised} rows, but the file has {}", self.count), None);
            }
            return true;
        }
        let mut filled = cells.iter().filter(|cell| !cell.is_empty());
        let (first, alone) = (filled.next().unwrap_or_default(), filled.next().is_none());
        let mut words = first.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let word = words.find(|word| integer(word).is_none()).unwrap_or_default();
        let is_note = alone && words.count() >= 2 && self.count > 0 && self.lines.number > self.next_line;
        // Not `#VALUE!` or `####`, which a spreadsheet leaves in place of a time.
        let starts = |marks: &[&str]| marks.iter().any(|mark| first.starts_with(mark.as_bytes()));
        starts(&["# ", "//", "```", "©"])
            || (alone && starts(&["#", "--", "+--"]))
            || is_among(TRAILER_WORDS, word)
            || (is_note && !first[0].is_ascii_digit())
    }

    /// Lets the first row set how wide rows are, where that cannot shift a value into another column.
    fn fit_first_row(&mut self, cells: Cells<'_>) -> bool {
        let names = &self.columns.names;
        if cells.len() == names.len() || self.width != names.len() {
            return false;
        }
        let ends_empty = cells.iter().skip(names.len()).all(<[u8]>::is_empty);
        if ends_empty && names.iter().skip(cells.len()).all(String::is_empty) {
            self.width = cells.len();
        } else if cells.len() == names.len() + 1 && cells.get(0).len() < 8 && integer(cells.get(0)).is_some() {
            // R writes row numbers, and no name for them.
            let names = ["row".into()].into_iter().chain(names.iter().cloned()).collect();
            self.columns = Columns::new(names, &self.context.options);
            // No second shift: the widths now differ.
            self.width = 0;
        } else {
            return false;
        }
        true
    }

    /// Lets the rows that have already arrived show the decimal mark and the order of day and month.
    fn survey(&mut self, mut rest: &[u8]) {
        while let Split::Whole { cells, length, .. } = self.splitter.split(rest, false) {
            if cells.len() == self.width || cells.len() == self.columns.names.len() {
                self.rows.learn(&self.columns, cells);
            }
            let Some(next) = rest.get(length + 1..) else { break };
            rest = next;
        }
    }
}

/// Whether a cell is meant as a time, right or wrong, which makes its row data. `3 rows` is not.
fn is_like_time(cell: &[u8]) -> bool {
    let count = |wanted: fn(&u8) -> bool| cell.iter().filter(|byte| wanted(byte)).count();
    let (digits, letters) = (count(u8::is_ascii_digit), count(u8::is_ascii_alphabetic));
    cell.first().is_some_and(u8::is_ascii_digit) && (letters < 3 || cell.contains(&b':'))
        || (digits >= 8 && letters <= 6 && cell.contains(&b':'))
}

impl Parser for Delimited {
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        let mut at = 0;
        loop {
            at = self.lines.skip_ends(bytes, at);
            let rest = &bytes[at..];
            if rest.is_empty() {
                return Ok(at);
            }
            out.place = self.lines.place();
            let (cells, length, inner_lines) = match self.splitter.split(rest, last) {
                Split::Whole { cells, length, inner_lines } => (cells, length, inner_lines),
                Split::Incomplete => return self.lines.check_length(rest.len()).map(|()| at),
                Split::Misquoted { length } => {
                    let problem = format!("{}: its quotes do not pair up", quoted(&rest[..length]));
                    out.bad_row(self.context.options.skip_bad_rows, problem)?;
                    self.rows.skipped(None, out);
                    self.count += 1;
                    at += length;
                    continue;
                }
            };
            self.lines.check_length(length)?;
            let fits = cells.len() == self.width || cells.len() == self.columns.names.len();
            match if fits { self.rows.read(&self.columns, cells, out) } else { Err(Problem::width()) } {
                Ok(()) => {
                    self.count += 1;
                    self.next_line = self.lines.number + inner_lines + 1;
                }
                Err(problem) => {
                    if self.recover(&problem, rest, length, out)? {
                        continue;
                    }
                }
            }
            self.lines.number += inner_lines;
            at += length;
        }
    }

    fn state(&self) -> Option<u32> {
        // TAQ's trailer counts the rows, so no line that is not one may be skipped.
        let other_lines = (self.columns.layout.times == Times::NewYork).then(|| self.lines.number - self.count);
        let place = (self.count > 0, self.lines.number.checked_sub(self.next_line).map(|lines| lines.min(1)));
        Some(state_of((
            self.rows.state()?,
            &self.columns.names,
            self.splitter.separator,
            self.width,
            other_lines,
            place,
        )))
    }

    fn skip(&mut self, bytes: &[u8], _: bool, _: &mut Batch) -> Result<usize, Fault> {
        let lines = self.lines.pass(bytes);
        if self.count > 0 {
            self.count += lines;
        }
        self.next_line += lines;
        Ok(bytes.len())
    }

    fn awaits_quiet(&self) -> bool {
        self.rows.awaits_quiet()
    }

    fn end_events(&mut self, silence: Silence, out: &mut Batch) {
        self.rows.end_events(silence, out);
    }

    fn finish(&self) -> Result<(), Fault> {
        self.rows.finish()
    }
}
