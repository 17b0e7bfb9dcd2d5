//! The connections that wait for a channel to change. A ring cannot wake its readers, so the server looks.

use std::collections::BTreeSet;

use tickcast_wire::Channel;

use crate::log::LogState;
use crate::log::archive::ArchiveStatus;
use crate::request::ConnectionId;

/// Changes whenever a channel has something new: the ring's head and pulse, and the archive's extent.
type Version = (Option<(u64, u64)>, Option<ArchiveStatus>);

/// Sets of channels are a bit for each.
pub(super) struct Watchers {
    connections: BTreeSet<ConnectionId>,
    /// The channels that any of them may be waiting on.
    channels: u64,
    versions: [Version; Channel::LIMIT],
}

impl Watchers {
    pub(super) fn new() -> Self {
        Self { connections: BTreeSet::new(), channels: 0, versions: [(None, None); Channel::LIMIT] }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    pub(super) fn add(&mut self, connection: ConnectionId, channels: u64, log: &LogState<'_>) {
        // A version from when nobody watched says nothing of what this client has seen.
        for channel in Channel::all(log.channels()).filter(|it| (channels & !self.channels) >> it.0 & 1 == 1) {
            self.versions[channel.index()] = (None, None);
        }
        self.channels |= channels;
        self.connections.insert(connection);
    }

    pub(super) fn remove(&mut self, connection: ConnectionId) {
        self.connections.remove(&connection);
    }

    /// The watched channels that have changed since the last call.
    pub(super) fn changed(&mut self, log: &LogState<'_>) -> u64 {
        let mut changed = 0;
        for channel in Channel::all(log.channels()).filter(|channel| self.channels >> channel.0 & 1 == 1) {
            let version = (log.ring(channel).map(|ring| (ring.head().0, ring.pulse())), log.archive(channel));
            changed |= u64::from(self.versions[channel.index()] != version) << channel.0;
            self.versions[channel.index()] = version;
        }
        changed
    }

    /// Adds to `woken` those that wait on one of `channels`, and forgets those that no longer wait at all.
    pub(super) fn wake(
        &mut self,
        channels: u64,
        watching: impl Fn(&ConnectionId) -> u64,
        woken: &mut Vec<ConnectionId>,
    ) {
        self.channels = 0;
        self.connections.retain(|connection| {
            let watching = watching(connection);
            woken.extend((watching & channels != 0).then_some(connection));
            self.channels |= watching;
            watching != 0
        });
    }
}
