//! Writes books one after another, as JSON Lines, CSV or ladders. A row of an invalid book always says so.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use tickcast_formats::text::{push_csv, push_json};
use tickcast_formats::{Format, Output};
use tickcast_subscriber::{Book, Books, Event, Invalid, Notice, PriceLevel, Side};

use crate::log::say;
use crate::signals::stopping;
use crate::stdout::Stdout;
use crate::terminal::ladder::Ladder;

const FLUSH_BYTES: usize = 64 << 10;
const READER_POLL: Duration = Duration::from_millis(1);
const CSV_HEADER: &str = "topic,seq,time,valid,reason,level,bid,bid_size,bid_orders,ask,ask_size,ask_orders\n";

/// All that is printed of a book but its time.
#[derive(Clone, Default, PartialEq)]
struct Top {
    invalid: Option<Invalid>,
    /// Bids and asks.
    sides: [Vec<PriceLevel>; 2],
}

pub(super) struct Printer {
    format: Format,
    depth: usize,
    stdout: Stdout,
    unwritten: Vec<u8>,
    notices: Output<Vec<u8>>,
    /// Of the book at hand.
    top: Top,
    printed: HashMap<Box<str>, Top>,
}

impl Printer {
    pub(super) fn new(format: Format, depth: usize, stdout: Stdout) -> Self {
        let unwritten = if format == Format::Csv { CSV_HEADER.into() } else { Vec::new() };
        let notices = Output::new(Format::Jsonl, Vec::new());
        Self { format, depth, stdout, unwritten, notices, top: Top::default(), printed: HashMap::new() }
    }

    pub(super) fn book(&mut self, book: &Book, books: &Books) -> io::Result<()> {
        self.read_top(book);
        self.write(book, books)
    }

    /// Passes over a change that is deeper than what is printed.
    pub(super) fn book_if_changed(&mut self, book: &Book, books: &Books) -> io::Result<()> {
        if self.format == Format::None {
            return Ok(());
        }
        self.read_top(book);
        match self.printed.get_mut(book.topic()) {
            Some(printed) if *printed == self.top => return Ok(()),
            Some(printed) => {
                printed.invalid = self.top.invalid;
                printed.sides.clone_from(&self.top.sides);
            }
            None => drop(self.printed.insert(book.topic().into(), self.top.clone())),
        }
        self.write(book, books)
    }

    /// Only JSON Lines has a place for one. Otherwise those that a reader must know of go to stderr.
    pub(super) fn notice(&mut self, notice: Notice) -> io::Result<()> {
        self.notices.write(&Event::Notice(notice))?;
        self.notices.flush()?;
        let line = std::mem::take(self.notices.sink_mut());
        if self.format == Format::Jsonl {
            self.unwritten.extend(line);
        } else if !matches!(notice, Notice::CaughtUp { .. } | Notice::End { .. }) {
            say(String::from_utf8_lossy(&line));
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let written = self.stdout.write_all(&self.unwritten);
        self.unwritten.clear();
        written
    }

    /// Until the reader of a pipe has taken all that was flushed.
    pub(super) fn await_reader(&self) -> io::Result<()> {
        while self.stdout.unread_bytes()? > 0 {
            self.stdout.check_reader()?;
            if stopping() || self.stdout.has_given_up() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            std::thread::sleep(READER_POLL);
        }
        Ok(())
    }

    fn read_top(&mut self, book: &Book) {
        self.top.invalid = book.why_invalid();
        for (levels, side) in self.top.sides.iter_mut().zip([Side::Bid, Side::Ask]) {
            levels.clear();
            levels.extend(book.levels(side).take(self.depth));
        }
    }

    fn write(&mut self, book: &Book, books: &Books) -> io::Result<()> {
        let out = &mut self.unwritten;
        match self.format {
            Format::Jsonl => write_json(out, book, books, &self.top)?,
            Format::Csv => write_csv(out, book, &self.top)?,
            Format::Table => {
                Ladder::of(book, self.depth).alone().iter().try_for_each(|line| writeln!(out, "{line}"))?
            }
            _ => {}
        }
        if out.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }
}

fn write_json(out: &mut Vec<u8>, book: &Book, books: &Books, top: &Top) -> io::Result<()> {
    out.extend(br#"{"kind":"book","topic":"#);
    push_json(out, book.topic());
    write!(out, r#","time":"{}","valid":{}"#, book.time(), book.is_valid())?;
    for (name, levels) in ["bids", "asks"].into_iter().zip(&top.sides) {
        write!(out, r#","{name}":["#)?;
        for (at, level) in levels.iter().enumerate() {
            out.extend(&br#",{"price":"#[usize::from(at == 0)..]);
            out.extend(&*level.price.to_ascii());
            out.extend(br#","size":"#);
            out.extend(&*level.size.to_ascii());
            match level.orders {
                Some(orders) => write!(out, r#","orders":{orders}}}"#)?,
                None => out.extend(br#","orders":null}"#),
            }
        }
        out.push(b']');
    }
    write!(out, r#","channel":{},"seq":{}"#, books.channel_of(book.topic()).unwrap_or_default(), book.seq())?;
    if let Some(why) = top.invalid {
        write!(out, r#","reason":"{}""#, why.name())?;
    }
    out.write_all(b"}\n")
}

/// A row for each depth. An empty book has one too.
fn write_csv(out: &mut Vec<u8>, book: &Book, top: &Top) -> io::Result<()> {
    for at in 0..top.sides.iter().map(Vec::len).fold(1, usize::max) {
        push_csv(out, book.topic());
        let reason = top.invalid.map_or("", Invalid::name);
        write!(out, ",{},{},{},{reason},{}", book.seq(), book.time(), book.is_valid(), at + 1)?;
        for level in top.sides.iter().map(|levels| levels.get(at)) {
            match level {
                Some(PriceLevel { price, size, orders: Some(orders) }) => write!(out, ",{price},{size},{orders}")?,
                Some(PriceLevel { price, size, orders: None }) => write!(out, ",{price},{size},")?,
                None => out.extend(b",,,"),
            }
        }
        out.push(b'\n');
    }
    Ok(())
}
