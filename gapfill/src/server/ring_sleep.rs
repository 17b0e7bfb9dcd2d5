//! Has the rings that connections wait on wake the server's loop. Until a connection waits, it uses nothing.

use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use tickcast_ring::Sleeper;
use tickcast_wire::Channel;

use crate::log::LogState;

/// Its events only end the wait.
const RINGS: Token = Token(usize::MAX / 2);

#[derive(Default)]
pub(super) struct RingSleep {
    sleeper: Option<Sleeper>,
}

impl RingSleep {
    /// Returns how long the loop may sleep, if the rings have no news after this. `channels` has a bit for each that is
    /// waited on. Their archives, and rings that replace theirs, wake nobody, so the time is limited for those too.
    pub(super) fn prepare(&mut self, channels: u64, log: &LogState<'_>, poller: &Registry, now: Duration) -> Duration {
        if channels != 0 && self.sleeper.is_none() {
            let sleeper = Sleeper::new(|fd| poller.register(&mut SourceFd(&fd.as_raw_fd()), RINGS, Interest::READABLE));
            self.sleeper = Some(sleeper);
        }
        let Some(sleeper) = &mut self.sleeper else { return Duration::MAX };
        let watched = Channel::all(log.channels()).filter(|channel| channels >> channel.0 & 1 == 1);
        let rings = watched.filter_map(|channel| Some((channel, log.ring(channel)?)));
        let longest = sleeper.prepare(rings, now.as_nanos() as u64);
        if channels == 0 { Duration::MAX } else { longest }
    }
}
