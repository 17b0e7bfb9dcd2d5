//! JSON objects as rows: one a line, or in arrays, on one line or on many. An array is held whole only in a reply whose
//! symbol may come after it.

use std::collections::VecDeque;

use super::columns::Columns;
use super::json_object::{Object, SYMBOL, Stop};
use super::layout::{TRAILERS, Times};
use super::row::Row;
use super::row_reader::RowReader;
use super::split::{BYTE_ORDER_MARK, Lines, line_ends, line_length};
use crate::InputOptions;
use crate::batch::Batch;
use crate::error::{Fault, quoted};
use crate::fields::Field;
use crate::parser::{Context, Parser, Silence, state_of};

/// How many sets of names keep their columns. A stream has a few.
const KEPT_NAME_SETS: usize = 32;
/// How much of a reply is held while its symbol may still follow. Alpaca's largest page has about 2 MiB.
const MAX_HELD_REPLY_BYTES: usize = 8 << 20;

pub(super) struct Json {
    options: InputOptions,
    lines: Lines,
    rows: RowReader,
    object: Object,
    bound: VecDeque<(Vec<u8>, Columns)>,
    open_arrays: u64,
    /// In a reply such as Polygon's, how many arrays are open around it.
    reply: Option<u64>,
    /// The bytes that are left start a reply that waits for its end.
    holds_reply: bool,
}

/// Whether a line starts JSON, and not a title like `[Quotes]`.
pub(super) fn begins(text: &[u8]) -> bool {
    let mut marks = text.iter().filter(|byte| !b" \t".contains(byte));
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"' | b'\r' | b'\n')) | (Some(b'['), Some(b'{' | b']' | b'\r' | b'\n'))
    )
}

impl Json {
    pub(super) fn new(context: &Context, lines: Lines) -> Self {
        let (options, rows) = (context.options.clone(), RowReader::new(context));
        let (object, bound) = (Object::default(), VecDeque::new());
        Self { options, lines, rows, object, bound, open_arrays: 0, reply: None, holds_reply: false }
    }

    fn read_object(&mut self, out: &mut Batch) -> Result<(), Fault> {
        let names = &self.object.names;
        let index = match self.bound.iter().position(|(known, _)| *known == names.text) {
            Some(index) => index,
            None => {
                let mut columns = Columns::new(names.cells().to_names(), &self.options);
                columns.is_json = true;
                if let Err(problem) = self.rows.adopt(&columns, out) {
                    return out.bad_row(self.options.skip_bad_rows, problem).map(|()| self.rows.skipped(None, out));
                }
                self.bound.truncate(KEPT_NAME_SETS - 1);
                self.bound.push_front((names.text.clone(), columns));
                0
            }
        };
        let (columns, cells) = (&self.bound[index].1, self.object.values.cells());
        match self.rows.read(columns, cells, out) {
            Ok(()) => Ok(()),
            Err(_) if columns.layout.times == Times::NewYork && (Row { columns, cells }).get(Field::Time) == b"END" => {
                out.count(TRAILERS);
                Ok(())
            }
            Err(problem) if problem.needs_option => Err(out.fault(problem.describe(columns, cells))),
            Err(problem) => (out.bad_row(self.options.skip_bad_rows, problem.describe(columns, cells)))
                .map(|()| self.rows.skipped(Some(Row { columns, cells }), out)),
        }
    }

    /// Takes what is at the start of `rest`, and returns its length, unless it is incomplete.
    fn step(&mut self, rest: &[u8], last: bool, out: &mut Batch) -> Result<Option<usize>, Fault> {
        match rest[0] {
            _ if self.reply == Some(self.open_arrays) => return self.end_of_reply(rest, last, out),
            b'[' => self.open_arrays += 1,
            b']' => self.open_arrays = self.open_arrays.saturating_sub(1),
            b' ' | b'\t' | b',' => {}
            _ if rest.starts_with(BYTE_ORDER_MARK) => return Ok(Some(BYTE_ORDER_MARK.len())),
            _ => return self.object_or_line(rest, last, out),
        }
        Ok(Some(1))
    }

    fn end_of_reply(&mut self, rest: &[u8], last: bool, out: &mut Batch) -> Result<Option<usize>, Fault> {
        let length = match self.object.read_end_of_reply(rest) {
            Ok(length) => length,
            Err(Stop::Reply(length)) => {
                self.open_arrays += 1;
                return Ok(Some(self.pass_reply(&rest[..length], out)));
            }
            Err(Stop::Incomplete) if !last => return Ok(None),
            Err(_) => return Err(out.fault(format!("{}: not the end of a reply; save it again", quoted(rest)))),
        };
        if self.object.get(SYMBOL).is_some_and(|symbol| symbol != self.rows.reply_symbol()) {
            let cure = "put it before them, or ask for smaller pages";
            return Err(out.fault(format!("the reply names its symbol too late for the rows above; {cure}")));
        }
        self.reply = None;
        self.rows.set_reply_symbol(b"");
        Ok(Some(self.pass_reply(&rest[..length], out)))
    }

    /// Passes what a reply has before or after its rows.
    fn pass_reply(&mut self, text: &[u8], out: &mut Batch) -> usize {
        if self.object.get(["next_url", "next_page_token"]).is_some() {
            out.count("replies that are only one page of a result, which goes on at their next_url or next_page_token");
        }
        if !self.object.is_only_a_reply() {
            out.count("replies with members after their rows that are not read");
        }
        self.lines.number += line_ends(text);
        text.len()
    }

    fn object_or_line(&mut self, rest: &[u8], last: bool, out: &mut Batch) -> Result<Option<usize>, Fault> {
        match self.object.read(rest) {
            Ok(length) => {
                self.lines.check_length(length)?;
                self.read_object(out)?;
                self.lines.number += line_ends(&rest[..length]);
                return Ok(Some(length));
            }
            Err(Stop::Reply(length)) if self.reply.is_none() => {
                let mut end = Object::default();
                let symbol = self.object.get(SYMBOL).or_else(|| {
                    self.holds_reply =
                        !end.find_end_of_reply(&rest[length..]) && !last && rest.len() < MAX_HELD_REPLY_BYTES;
                    end.get(SYMBOL)
                });
                if self.holds_reply {
                    return Ok(None);
                }
                self.rows.set_reply_symbol(symbol.unwrap_or_default());
                self.reply = Some(self.open_arrays);
                self.open_arrays += 1;
                return Ok(Some(self.pass_reply(&rest[..length], out)));
            }
            Err(Stop::Incomplete) if !last => return Ok(None),
            Err(_) => {}
        }
        let Some(length) = line_length(rest, last) else { return Ok(None) };
        if ["#", "//", "```"].iter().any(|mark| rest.starts_with(mark.as_bytes())) {
            out.count("comments, passed over");
        } else {
            out.bad_row(self.options.skip_bad_rows, format!("{}: not a whole JSON object", quoted(&rest[..length])))?;
            self.rows.skipped(None, out);
            // The end of any array was on that line too, as likely as not.
            self.open_arrays = 0;
            self.reply = None;
        }
        Ok(Some(length))
    }
}

impl Parser for Json {
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault> {
        let mut at = self.lines.skip_ends(bytes, 0);
        while at < bytes.len() {
            out.place = self.lines.place();
            match self.step(&bytes[at..], last, out)? {
                Some(length) => at = self.lines.skip_ends(bytes, at + length),
                None if std::mem::take(&mut self.holds_reply) => return Ok(at),
                None => return self.lines.check_length(bytes.len() - at).map(|()| at),
            }
        }
        if last && self.open_arrays > 0 {
            out.gap("the file is cut short: its array is never closed".into(), None);
            self.rows.cut_short(out);
        }
        Ok(at)
    }

    fn state(&self) -> Option<u32> {
        Some(state_of((self.rows.state()?, self.open_arrays, self.reply)))
    }

    fn skip(&mut self, bytes: &[u8], _: bool, _: &mut Batch) -> Result<usize, Fault> {
        self.lines.pass(bytes);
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
