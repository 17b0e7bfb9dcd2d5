//! Ends a worker, and removes its files, when its parent closes its stdin, as even kill -9 does.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io, path::PathBuf, thread, time::Duration};

use anyhow::{Result, ensure};

/// How long a process that is told to stop may take to close its system properly.
const GRACE: Duration = Duration::from_secs(1);

static HAS_GONE: AtomicBool = AtomicBool::new(false);

pub(super) fn watch(scratch: [PathBuf; 2]) -> io::Result<()> {
    let watch = move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        HAS_GONE.store(true, Relaxed);
        thread::sleep(GRACE);
        remove_scratch(&scratch);
        std::process::exit(1);
    };
    thread::Builder::new().name("parent".into()).spawn(watch).map(drop)
}

/// Fails once the parent has closed stdin.
#[inline]
pub(super) fn check() -> Result<()> {
    ensure!(!HAS_GONE.load(Relaxed), "the benchmark has stopped");
    Ok(())
}

pub(crate) fn remove_scratch(directories: &[PathBuf]) {
    for directory in directories {
        let _ = fs::remove_dir_all(directory);
    }
}
