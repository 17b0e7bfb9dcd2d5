//! Passes on what the libraries warn of, such as why nothing arrives. A binding has a `tracing` of its own, which no
//! other code in the process can listen to.

use std::fmt::{self, Write};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata};

/// Gives `sink` each warning, with control characters escaped, on the thread that had it. The first call wins.
pub fn send_warnings_to(sink: fn(String)) {
    let _ = tracing::subscriber::set_global_default(Warnings(sink));
}

struct Warnings(fn(String));

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let (mut raw, mut line) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ =
                if field.name() == "message" { write!(raw, "{value:?}") } else { write!(raw, " {field}={value:?}") };
        });
        for character in raw.chars() {
            if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
        }
        self.0(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
