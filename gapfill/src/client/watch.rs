//! Tells a publisher whose archiver is another process whether that can still get what it logs.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tickcast_ring::{Directory, RingReader};
use tickcast_wire::{Channel, Seq, Session};

use crate::log::archive::{ChannelArchive, Files};
use crate::log::{Alarm, StoreError, spawn};
use crate::{Demand, Need};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long an archiver that has a deleted ring mapped may take to reach its end.
const ARCHIVER_TIMEOUT: Duration = Duration::from_secs(1);

/// Watches a publisher's rings and directory from a thread of its own, and logs an error while frames reach neither.
pub struct ArchiveWatch {
    log: WatchedLog,
    /// A ring has overwritten what a running archiver had not got.
    is_overrun: bool,
    /// Dropping it stops the thread.
    _running: Sender<()>,
}

#[derive(Clone)]
struct WatchedLog {
    directory: Directory,
    session: Session,
    rings: Vec<RingReader>,
}

impl ArchiveWatch {
    /// Starts to watch.
    pub fn start(directory: Directory, session: Session, rings: Vec<RingReader>) -> Result<Self, StoreError> {
        let (log, (_running, stopped)) = (WatchedLog { directory, session, rings }, mpsc::channel());
        let (watched, mut alarm) = (log.clone(), Alarm::default());
        spawn("archive-watch", move || {
            while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watched.check().unwrap_or_else(|why| alarm.raise(Instant::now(), why));
            }
        })?;
        Ok(Self { log, is_overrun: false, _running })
    }

    /// The archiver as a subscriber that a file is held back for, if one is running.
    pub fn demand(&mut self) -> Demand {
        let WatchedLog { directory, session, rings } = &self.log;
        let Some(archived) = directory.archived(*session) else { return Demand::default() };
        let next = |(channel, ring): (Channel, &RingReader)| {
            (channel, archived.get(channel.index()).copied().unwrap_or(Seq::FIRST).max(ring.run().0))
        };
        let positions: Vec<_> = Channel::all(rings.len()).zip(rings).map(next).collect();
        self.is_overrun |= positions.iter().zip(rings).any(|((_, next), ring)| *next < ring.state().available.start);
        let name = format!("gap-fill of {}", directory.path().display());
        Demand { needs: vec![Need { client: 1, name, positions, ..Need::default() }], ..Demand::default() }
    }

    /// Whether all that was logged is archived, or in a ring that an archiver will find. If not, it has logged why.
    pub fn finish(self) -> bool {
        if self.is_overrun {
            tracing::error!("part of the file left the ring before gap-fill had archived it");
        }
        self.log.check().inspect_err(|why| tracing::error!("{why}")).is_ok() && !self.is_overrun
    }
}

impl WatchedLog {
    fn check(&self) -> Result<(), String> {
        let (state, path) =
            (self.directory.state().map_err(|error| error.to_string())?, self.directory.path().display());
        if state.is_none_or(|state| state.info.session != self.session) {
            return Err(format!(
                "{path} has been deleted or moved, so the feed is not archived; start the publisher again"
            ));
        }
        for (channel, ring) in Channel::all(self.rings.len()).zip(&self.rings).filter(|(_, ring)| ring.is_removed()) {
            let (next, began) = (ring.state().available.end, Instant::now());
            let archive = || ChannelArchive::open(Files::in_directory(&self.directory, self.session, channel), false);
            while !archive().is_ok_and(|archive| archive.status().next >= next) {
                if began.elapsed() >= ARCHIVER_TIMEOUT {
                    return Err(format!(
                        "the ring of channel {channel} has been deleted, so {path} lacks what it holds; start the \
                         publisher again"
                    ));
                }
                std::thread::sleep(ARCHIVER_TIMEOUT / 20);
            }
        }
        Ok(())
    }
}
