//! Everything for people goes to stderr through here, where control characters are made harmless.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::LevelFilter, layer::Context, prelude::*};

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub(crate) fn say(text: impl fmt::Display) {
    let mut line = String::new();
    for character in text.to_string().trim_end().chars() {
        if character.is_control() && character != '\n' {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Shows what the libraries log.
pub(crate) fn to_stderr() {
    tracing_subscriber::registry().with(Plain.with_filter(LevelFilter::INFO)).init();
}

struct Plain;

impl<S: Subscriber> Layer<S> for Plain {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // Not what their dependencies do, such as each retry of a request.
        if !event.metadata().target().starts_with("tickcast") {
            return;
        }
        let mut line = String::from(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        });
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ =
                if field.name() == "message" { write!(line, "{value:?}") } else { write!(line, " {field}={value:?}") };
        });
        say(line);
    }
}
