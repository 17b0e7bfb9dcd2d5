//! Warnings and signals, which wait until a call from Python reaches a point where they can be handled.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use pyo3::prelude::*;

use crate::shared::lock;

/// The longest that Ctrl-C, or another thread's call, has to wait.
pub(crate) const WAIT_SLICE: Duration = Duration::from_millis(50);
/// Past this many, warnings are dropped until Python next calls.
const MAX_WARNINGS: usize = 256;

/// Warnings wait here for `logging`, since the thread that logs one may hold a lock that Python is waiting for.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static HAS_WARNINGS: AtomicBool = AtomicBool::new(false);

pub(crate) fn keep_warning(text: String) {
    let mut warnings = lock(&WARNINGS);
    if warnings.len() < MAX_WARNINGS {
        warnings.push(text);
    }
    HAS_WARNINGS.store(true, Relaxed);
}

/// Logs the warnings that wait, and runs signal handlers. Call it with no lock held and no event in hand.
pub(crate) fn handle_pending(py: Python<'_>) -> PyResult<()> {
    if HAS_WARNINGS.load(Relaxed) && HAS_WARNINGS.swap(false, Relaxed) {
        let (warnings, logging) = (std::mem::take(&mut *lock(&WARNINGS)), py.import("logging")?);
        for text in warnings {
            logging.call_method1("getLogger", ("tickcast",))?.call_method1("warning", (text,))?;
        }
    }
    py.check_signals()
}
