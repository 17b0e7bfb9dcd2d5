//! Everything for people goes to stderr through here, where control characters are escaped.

use std::fmt;
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use tickcast_options::log::{self, Level};

use crate::lock::lock;

static IS_MUTED: AtomicBool = AtomicBool::new(false);
static LAST_MUTED: Mutex<Option<(String, Instant)>> = Mutex::new(None);

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub(crate) fn say(text: impl fmt::Display) {
    write_lines(&text.to_string());
}

fn write_lines(text: &str) {
    let lines: String = text.trim_end().split('\n').map(|line| log::escape_controls(line) + "\n").collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// Shows what the libraries log.
pub(crate) fn to_stderr() {
    log::send_to(Level::INFO, |level, text| {
        let line = match level {
            Level::ERROR => format!("error: {text}"),
            Level::WARN => format!("warning: {text}"),
            _ => text,
        };
        if IS_MUTED.load(Relaxed) {
            *lock(&LAST_MUTED) = Some((line, Instant::now()));
        } else {
            write_lines(&line);
        }
    });
}

/// Stops writing what the libraries log. Only the latest line is kept, for [`last_muted`].
pub(crate) fn mute() {
    IS_MUTED.store(true, Relaxed);
}

pub(crate) fn last_muted() -> Option<(String, Instant)> {
    lock(&LAST_MUTED).clone()
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Outside text as one line that cannot steer a terminal.
pub(crate) fn harmless(text: &str) -> String {
    escaped(text, tickcast_formats::text::push_terminal)
}

/// `text` as one of the output formats writes it.
pub(crate) fn escaped(text: &str, push: fn(&mut Vec<u8>, &str)) -> String {
    let mut bytes = Vec::new();
    push(&mut bytes, text);
    String::from_utf8_lossy(&bytes).into_owned()
}
