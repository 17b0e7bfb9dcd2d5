//! Everything for people goes to stderr through here, where control characters are made harmless.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::LevelFilter, layer::Context, prelude::*};

static IS_HOLDING: AtomicBool = AtomicBool::new(false);
static HELD: Mutex<Option<(String, Instant)>> = Mutex::new(None);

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

/// From now on, what the libraries log is not written. Only the last line is kept, for [`held`].
pub(crate) fn hold() {
    IS_HOLDING.store(true, Relaxed);
}

pub(crate) fn held() -> Option<(String, Instant)> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Outside text as one line that cannot steer a terminal.
pub(crate) fn harmless(text: &str) -> String {
    let mut bytes = Vec::new();
    tickcast_formats::text::push_terminal(&mut bytes, text);
    String::from_utf8_lossy(&bytes).into_owned()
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
        if IS_HOLDING.load(Relaxed) {
            *HELD.lock().unwrap_or_else(PoisonError::into_inner) = Some((line, Instant::now()));
        } else {
            say(line);
        }
    }
}
