//! `tickcast._native`, the compiled half of the Python package. `tickcast/__init__.py` has the entry points, and
//! `tickcast/_native.pyi` the types.
#![forbid(unsafe_code)]

mod arrow;
mod event;
mod publisher;
mod replay;
mod shared;
mod subscription;
mod values;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use tickcast_bindings::{Error, ErrorKind};

mod exceptions {
    pyo3::import_exception!(tickcast._types, Error);
    pyo3::import_exception!(tickcast._types, InvalidError);
    pyo3::import_exception!(tickcast._types, UnavailableError);
    pyo3::import_exception!(tickcast._types, LossError);
}

/// Past this many, warnings are dropped until Python next calls.
const MAX_WARNINGS: usize = 256;

/// Warnings wait here for `logging`, since a thread that has one may hold a lock that Python is waiting for.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static HAS_WARNINGS: AtomicBool = AtomicBool::new(false);

fn keep_warning(text: String) {
    let mut warnings = shared::lock(&WARNINGS);
    if warnings.len() < MAX_WARNINGS {
        warnings.push(text);
    }
    HAS_WARNINGS.store(true, Relaxed);
}

/// Logs the warnings that wait, and runs signal handlers. Call it with no lock held and no event in hand.
fn attend(py: Python<'_>) -> PyResult<()> {
    if HAS_WARNINGS.load(Relaxed) && HAS_WARNINGS.swap(false, Relaxed) {
        let (warnings, logging) = (std::mem::take(&mut *shared::lock(&WARNINGS)), py.import("logging")?);
        for text in warnings {
            logging.call_method1("getLogger", ("tickcast",))?.call_method1("warning", (text,))?;
        }
    }
    py.check_signals()
}

fn raise(error: impl Into<Error>) -> PyErr {
    let Error { kind, message } = error.into();
    match kind {
        ErrorKind::Invalid => exceptions::InvalidError::new_err(message),
        ErrorKind::Unavailable => exceptions::UnavailableError::new_err(message),
        ErrorKind::Failed => exceptions::Error::new_err(message),
    }
}

fn invalid(message: impl std::fmt::Display) -> PyErr {
    raise(Error::invalid(message))
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;
    use tickcast_options::log::{self, Level};

    #[pymodule_export]
    use crate::{
        arrow::{Batch, Batches},
        event::{Events, Message},
        publisher::{Publisher, open_publisher},
        replay::{Replay, open_replay},
        subscription::{Subscription, open_subscription},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        log::send_to(Level::WARN, |_, text| crate::keep_warning(log::escape_controls(&text)));
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
