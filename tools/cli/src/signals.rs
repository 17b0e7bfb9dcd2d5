//! SIGINT and SIGTERM ask a command to stop. One that cannot, because its output is blocked for example, is ended
//! after a grace period.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, thread, time::Duration};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

const GRACE: Duration = Duration::from_secs(2);

static STOPPING: AtomicBool = AtomicBool::new(false);

pub(crate) fn watch() -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    tickcast_host::spawn_background("signals", move || {
        signals.forever().next();
        STOPPING.store(true, Relaxed);
        thread::sleep(GRACE);
        crate::log::say("error: could not finish within 2 s of the signal, since an input, output or disk is blocked");
        signal_hook::low_level::exit(1);
    })?;
    Ok(())
}

/// Whether a signal has asked the command to stop. Cheap enough to ask for every message.
#[inline]
pub(crate) fn stopping() -> bool {
    STOPPING.load(Relaxed)
}
