//! A table for people. Rows are written as they come, so a column widens when it must and never cuts a value.

use std::io::Write as _;

use tickcast_wire::{Body, Decimal, Notice};

use super::record::{Numbered, Value, aggressor_name, notice_kind, state_name};
use crate::text::push_terminal;

const TITLES: [&str; 8] = ["TIME (UTC)", "SEQ", "KIND", "TOPIC", "BID/PRICE", "SIZE", "ASK", "SIZE"];
const SEQ: usize = 1;
const KIND: usize = 2;
const TOPIC: usize = 3;
const FIRST_NUMBER: usize = 4;

pub(super) struct Aligned {
    widths: [usize; TITLES.len()],
    titled: bool,
}

impl Aligned {
    pub(super) fn new() -> Self {
        Self { widths: [29, 7, 6, 18, 9, 6, 9, 6], titled: false }
    }

    pub(super) fn push_message(&mut self, out: &mut Vec<u8>, message: &Numbered<'_>) {
        if !std::mem::replace(&mut self.titled, true) {
            // The first row is the best guide to the widths of the rest.
            let start = out.len();
            self.push_message(out, message);
            out.truncate(start);
            TITLES
                .iter()
                .enumerate()
                .for_each(|(column, title)| self.cell(out, column, |out| out.extend(title.bytes())));
            end_line(out);
        }
        let mut time = message.time.to_ascii();
        time[10] = b' ';
        self.cell(out, 0, |out| out.extend_from_slice(&time[..29]));
        self.cell(out, SEQ, |out| {
            if message.channel.0 != 0 {
                Value::Count(message.channel.0.into()).push_to(out);
                out.push(b':');
            }
            Value::Count(message.seq.0).push_to(out);
        });
        self.cell(out, KIND, |out| out.extend(message.kind().bytes()));
        self.cell(out, TOPIC, |out| push_terminal(out, message.topic));
        self.push_body(out, message.body);
        if let Some(via) = message.via() {
            let _ = write!(out, "({via})");
        }
        end_line(out);
    }

    fn push_body(&mut self, out: &mut Vec<u8>, body: Body<'_>) {
        match body {
            Body::Quote(quote) => self.numbers(out, &[quote.bid(), quote.bid_size(), quote.ask(), quote.ask_size()]),
            Body::Trade(trade) => {
                self.numbers(out, &[trade.price(), trade.size()]);
                if let Some(side) = trade.aggressor() {
                    let _ = write!(out, "{} ", aggressor_name(side));
                }
                Value::Flags(trade.flags()).push_to(out);
                out.extend((trade.flags().0 != 0).then_some(b' '));
            }
            Body::Status(status) => drop(write!(out, "{} {} ", state_name(status.state()), status.reason())),
            Body::Watermark => {}
            other => drop(write!(out, "\"{}\" ", other.encoded().1.escape_ascii())),
        }
    }

    /// Prices and sizes, in turn. A price gets at least two decimals, so that the points of most line up.
    fn numbers(&mut self, out: &mut Vec<u8>, numbers: &[Option<Decimal>]) {
        for (index, number) in numbers.iter().enumerate() {
            self.cell(out, FIRST_NUMBER + index, |out| {
                let Some(text) = number.map(Decimal::to_ascii) else { return out.push(b'-') };
                out.extend_from_slice(&text);
                match text.iter().rev().position(|&byte| byte == b'.') {
                    None if index % 2 == 0 => out.extend_from_slice(b".00"),
                    Some(1) if index % 2 == 0 => out.push(b'0'),
                    _ => {}
                }
            });
        }
    }

    fn cell(&mut self, out: &mut Vec<u8>, column: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        write(out);
        let characters = out[start..].iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        self.widths[column] = self.widths[column].max(characters);
        let padding = self.widths[column] - characters;
        out.resize(out.len() + padding, b' ');
        if column == SEQ || column >= FIRST_NUMBER {
            out[start..].rotate_right(padding);
        }
        out.extend_from_slice(b"  ");
    }
}

fn end_line(out: &mut Vec<u8>) {
    out.truncate(out.trim_ascii_end().len());
    out.push(b'\n');
}

pub(super) fn push_notice(out: &mut Vec<u8>, notice: &Notice) {
    let _ = write!(out, "{} {}", if notice.is_loss() { "!!" } else { "--" }, notice_kind(notice));
    if let Some(channel) = notice.channel() {
        let _ = write!(out, " on channel {channel}");
    }
    let _ = match *notice {
        Notice::Lost { first, last, .. } => writeln!(out, ": messages {first} to {last} will not be delivered"),
        Notice::Break { after, next, .. } => writeln!(out, ": messages may be missing after {after}; next is {next}"),
        Notice::Stale { .. } => writeln!(out, ": the feed is silent, so prices may be out of date"),
        Notice::Live { .. } => writeln!(out, ": the feed is heard again"),
        Notice::CaughtUp { .. } => writeln!(out, ": what follows is current"),
        Notice::End { next, .. } => writeln!(out, ": the publisher has stopped, and would continue at {next}"),
        Notice::Session { previous, current } => {
            writeln!(out, ": {current} replaces {previous}, with numbers of its own")
        }
        Notice::Conflict { session, .. } => writeln!(out, ": a second publisher, of session {session}, is ignored"),
        _ => writeln!(out, ": {notice:?}"),
    };
}
