//! Passes on what the libraries log, such as why nothing arrives, as one line for each event.
//!
//! A binding links its own copy of `tracing`, which no other code in the process can listen to.

use std::fmt::{self, Write};

pub use tracing::Level;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};

/// Gives `sink` each event of `level` or a more serious one, on the thread that logged it. The first call wins.
pub fn send_to(level: Level, sink: fn(Level, String)) {
    let _ = tracing::subscriber::set_global_default(Forwarder { level, sink });
}

/// Text from outside with its control characters escaped, so that it cannot steer a terminal or forge a line.
pub fn escape_controls(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

struct Forwarder {
    level: Level,
    sink: fn(Level, String),
}

impl tracing::Subscriber for Forwarder {
    /// Leaves out what dependencies log, such as each retry of a request.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.level && metadata.target().starts_with("tickcast")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ =
                if field.name() == "message" { write!(text, "{value:?}") } else { write!(text, " {field}={value:?}") };
        });
        (self.sink)(*event.metadata().level(), text);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
