//! Text files: delimited tables and JSON. No row with a time in it is ever dropped without being counted.
//!
//! `layouts` has the known layouts, as values of the type in `layout`. `header` finds a table's names, `columns` binds
//! them to a layout, and `delimited` and `json` cut rows into cells. `row_reader` gives each row to its layout's step:
//! `ticks`, after `plain` for a table of no known layout, or else `own`, `databento` or `crypto`.

mod cells;
mod codes;
mod columns;
mod crypto;
mod databento;
mod delimited;
mod doubts;
mod header;
mod json;
mod json_object;
mod layout;
mod layouts;
mod names;
mod own;
mod own_books;
mod own_snapshots;
mod plain;
mod rivals;
mod row;
mod row_reader;
mod split;
mod ticks;
mod topics;
mod trade_times;
mod values;

use crate::batch::Batch;
use crate::error::{Fault, quoted};
use crate::parser::{Context, Parser, Silence};
use delimited::Delimited;
use header::Search;
use json::Json;
use split::{BYTE_ORDER_MARK, Lines};

/// The parser of text that is known to be JSON.
pub(crate) fn json_parser(context: &Context) -> Box<dyn Parser> {
    Box::new(Json::new(context, Lines::FIRST))
}

/// All that the known layouts take from a file's name.
pub(crate) fn symbols_in(file_name: &str) -> Vec<Option<&str>> {
    layouts::KNOWN.iter().map(|layout| layout.symbol_in(file_name)).collect()
}

/// Text whose kind is not yet known, and then the parser of its kind.
pub(crate) struct Text {
    context: Context,
    lines: Lines,
    search: Search,
    body: Option<Box<dyn Parser>>,
}

impl Text {
    pub(crate) fn new(context: &Context) -> Self {
        Self { context: context.clone(), lines: Lines::FIRST, search: Search::default(), body: None }
    }

    /// Passes the lines above the data, and sets the parser of the rest once it is known.
    fn find_body(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        let mut at = 0;
        while self.body.is_none() {
            at = self.lines.skip_ends(bytes, at);
            out.place = self.lines.place();
            let rest = &bytes[at..];
            if rest.starts_with(BYTE_ORDER_MARK) {
                at += BYTE_ORDER_MARK.len();
                continue;
            }
            if json::begins(rest) {
                self.body = Some(Box::new(Json::new(&self.context, self.lines)));
                break;
            }
            let length = split::line_length(rest, last);
            self.lines.check_length(length.unwrap_or(rest.len()))?;
            let Some(line) = length.filter(|_| !rest.is_empty()).map(|length| &rest[..length]) else { break };
            let is_blank = line.trim_ascii().is_empty();
            let header = if is_blank { None } else { self.search.offer(line, self.lines.place(), &self.context)? };
            let is_first_row = header.as_ref().is_some_and(|header| header.is_first_row);
            at += if is_first_row { 0 } else { line.len() };
            if let Some(header) = header {
                if self.search.lines > 1 {
                    out.remarks.count("lines above the table, passed over", self.search.lines - 1);
                }
                self.body = Some(Box::new(Delimited::new(&self.context, self.lines, header, out)?));
            }
        }
        Ok(at)
    }

    fn parse_lines(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        let at = self.find_body(bytes, last, out)?;
        match &mut self.body {
            Some(body) => Ok(at + body.parse(&bytes[at..], last, out)?),
            // Data with no header is refused at once, so that a slow pipe's writer need not wait for the error.
            None if !last && self.search.data_lines == 0 => Ok(at),
            None if self.search.lines > 0 => Err(self.search.failure()),
            // An empty pipe is no failure, but an empty file is what a failed export leaves.
            None if self.context.file_name.is_empty() => Ok(at),
            None => Err(Fault::in_file("the file is empty")),
        }
    }
}

impl Parser for Text {
    /// A pipe's last line is whole only if it shows its own end. Any other may have lost digits: 1500 cut to 15.
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        if !(last && self.context.is_pipe) {
            return self.parse_lines(bytes, last, out);
        }
        let at = self.parse_lines(bytes, false, out)?;
        let rest = &bytes[at..];
        let (lines, cut) = rest.split_at(memchr::memrchr2(b'\n', b'\r', rest).map_or(0, |end| end + 1));
        // Old editors end a file with Ctrl-Z.
        if matches!(cut.trim_ascii(), b"" | b"\x1a") {
            return Ok(at + self.parse_lines(rest, true, out)?);
        } else if !lines.is_empty() {
            // They were waiting for a closing quote or brace.
            self.parse_lines(lines, true, out)?;
            self.parse_lines(cut, false, out)?;
        }
        Err(out.fault(format!(
            "{}: the input stops in the middle of this line, so it is held back; if it is whole, end it with a newline, \
             or name the file instead of piping it",
            quoted(cut)
        )))
    }

    fn state(&self) -> Option<u32> {
        self.body.as_ref()?.state()
    }

    fn skip(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        self.body.as_mut().map_or(Ok(0), |body| body.skip(bytes, last, out))
    }

    fn awaits_quiet(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.awaits_quiet())
    }

    fn end_events(&mut self, silence: Silence, out: &mut Batch) {
        self.body.iter_mut().for_each(|body| body.end_events(silence, out));
    }

    fn finish(&self) -> Result<(), Fault> {
        self.body.as_ref().map_or(Ok(()), |body| body.finish())
    }
}
