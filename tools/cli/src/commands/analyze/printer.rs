//! Writes records and notices as a table, JSON Lines or CSV. Stdout is only ever given whole lines.

use std::io::{self, Write};

use tickcast_analytics::Record;
use tickcast_formats::text::{push_csv, push_json, push_terminal};
use tickcast_formats::{Format, Output};
use tickcast_wire::{Event, Notice};

use super::fields::{COLUMNS, Value, describe};
use crate::stdout::Stdout;

const FLUSH_AT_BYTES: usize = 60 << 10;

/// The fields of a window that the table has columns for, each with its first width.
#[rustfmt::skip]
const TABLE: [(&str, usize); 13] = [
    ("topic", 18), ("start", 20), ("end", 20), ("trades", 6), ("open", 8), ("high", 8), ("low", 8), ("close", 8),
    ("volume", 8), ("vwap", 13), ("quotes", 6), ("mid", 13), ("spread", 11),
];

pub(super) struct RecordWriter {
    format: Format,
    stdout: Stdout,
    buffer: Vec<u8>,
    /// Nothing is written after a failure, and every flush reports it.
    written: io::Result<()>,
    /// Once the table's titles are written. A column widens when it must, and never cuts a value.
    widths: Option<[usize; TABLE.len()]>,
}

impl RecordWriter {
    pub(super) fn open(format: Format) -> io::Result<Self> {
        crate::metrics::watch_output();
        let buffer = if format == Format::Csv { (COLUMNS.join(",") + "\n").into() } else { Vec::new() };
        Ok(Self { format, stdout: Stdout::open(|| false)?, buffer, written: Ok(()), widths: None })
    }

    pub(super) fn record(&mut self, record: &Record<'_>) {
        match (self.format, record) {
            (Format::Jsonl, _) => push_object(&mut self.buffer, record),
            (Format::Csv, _) => push_row(&mut self.buffer, record),
            (Format::Table, Record::Window(_)) => self.push_columns(record),
            (Format::Table, _) => push_remark(&mut self.buffer, record),
            _ => return,
        }
        self.buffer.push(b'\n');
        self.flush_if_full();
    }

    /// A notice reads as it does from `subscribe`; in CSV, its fields go under this header.
    pub(super) fn notice(&mut self, notice: Notice) -> io::Result<()> {
        let mut output = Output::new(if self.format == Format::Csv { Format::Jsonl } else { self.format }, Vec::new());
        output.write(&Event::Notice(notice))?;
        let mut line = output.finish()?;
        if self.format == Format::Csv {
            let fields: serde_json::Value = serde_json::from_slice(&line)?;
            let cells = COLUMNS.map(|name| fields.get(name).map(|value| value.to_string().replace('"', "")));
            line = (cells.map(Option::unwrap_or_default).join(",") + "\n").into();
        }
        self.buffer.extend(line);
        self.flush_if_full();
        Ok(())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        if self.written.is_ok() {
            self.written = self.stdout.write_all(&self.buffer);
        }
        self.buffer.clear();
        self.written.as_ref().copied().map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }

    fn flush_if_full(&mut self) {
        if self.buffer.len() >= FLUSH_AT_BYTES {
            let _ = self.flush();
        }
    }

    fn push_columns(&mut self, record: &Record<'_>) {
        let (mut cells, mut remarks) = (TABLE.map(|_| Vec::new()), Vec::new());
        describe(record, |name, value| match (TABLE.iter().position(|column| column.0 == name), value) {
            (Some(column), _) => push_for_people(&mut cells[column], value),
            (None, Value::Flag(true)) => drop(write!(remarks, "  {name}")),
            (None, Value::Count(count @ 1..)) if matches!(name, "sizeless" | "broken") => {
                let _ = write!(remarks, "  {count} {name}");
            }
            _ => {}
        });
        let (titled, cells) = (self.widths.is_some(), cells.each_ref().map(|cell| String::from_utf8_lossy(cell)));
        let widths = self.widths.get_or_insert(TABLE.map(|column| column.1));
        widths.iter_mut().zip(&cells).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        if !titled {
            push_cells(&mut self.buffer, &TABLE.map(|column| column.0.to_uppercase()), widths);
            self.buffer.push(b'\n');
        }
        push_cells(&mut self.buffer, &cells, widths);
        self.buffer.extend(remarks);
    }
}

fn push_cells(out: &mut Vec<u8>, cells: &[impl std::fmt::Display], widths: &[usize]) {
    for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
        let _ = if column == 0 { write!(out, "{cell:width$}") } else { write!(out, "  {cell:>width$}") };
    }
}

fn push_for_people(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Number(None) => out.push(b'-'),
        Value::Time(time) => out.extend(time.to_string().replace(".000000000", "").bytes()),
        _ => value.push(out, push_terminal),
    }
}

fn push_remark(out: &mut Vec<u8>, record: &Record<'_>) {
    out.extend(if matches!(record, Record::Market(_)) { b"--" } else { b"!!" });
    describe(record, |name, value| match (name, value) {
        ("key", _) | (_, Value::Flag(false)) => {}
        (_, Value::Flag(true)) => drop(write!(out, " {name}")),
        _ => {
            let _ = if matches!(name, "kind" | "topic") { write!(out, " ") } else { write!(out, " {name}=") };
            push_for_people(out, value);
        }
    });
}

fn push_row(out: &mut Vec<u8>, record: &Record<'_>) {
    let mut column = 0;
    describe(record, |name, value| {
        while COLUMNS[column] != name {
            out.push(b',');
            column += 1;
        }
        value.push(out, push_csv);
    });
    out.extend(std::iter::repeat_n(b',', COLUMNS.len() - 1 - column));
}

pub(super) fn push_object(out: &mut Vec<u8>, record: &Record<'_>) {
    describe(record, |name, value| {
        out.extend_from_slice(if name == "kind" { b"{\"" } else { b",\"" });
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b"\":");
        match value {
            Value::Number(None) => out.extend_from_slice(b"null"),
            Value::Time(time) => drop(write!(out, "\"{time}\"")),
            Value::Ranking(ranking) => {
                out.push(b'[');
                for (rank, one) in ranking.iter().enumerate() {
                    out.extend((rank > 0).then_some(b','));
                    out.extend_from_slice(b"{\"symbol\":");
                    push_json(out, &one.symbol);
                    let _ = write!(out, ",\"messages\":{}}}", one.messages);
                }
                out.push(b']');
            }
            _ => value.push(out, push_json),
        }
    });
    out.push(b'}');
}
