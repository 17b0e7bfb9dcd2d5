//! The connections that wait for a channel to change. The server looks for changes whenever it wakes.

use std::collections::BTreeMap;
use std::mem;

use tickcast_wire::Channel;

use crate::log::LogState;
use crate::log::archive::ArchiveStatus;
use crate::request::ConnectionId;

/// Changes whenever a channel has something new: the ring's head and pulse, and the archive's extent.
type Version = (Option<(u64, u64)>, Option<ArchiveStatus>);

#[derive(Default)]
pub(super) struct Watchers {
    /// With a bit for each channel that it waits on.
    connections: BTreeMap<ConnectionId, u64>,
    /// Only of channels that are watched: a version from when nobody watched says nothing of what a client has seen.
    versions: BTreeMap<Channel, Version>,
}

impl Watchers {
    pub(super) fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    /// A bit for each channel that anyone waits on.
    pub(super) fn channels(&self) -> u64 {
        self.connections.values().fold(0, |all, channels| all | channels)
    }

    /// Replaces the channels that a connection waits on.
    pub(super) fn set(&mut self, connection: ConnectionId, channels: u64) {
        if channels == 0 {
            self.connections.remove(&connection);
        } else if self.connections.insert(connection, channels) != Some(channels) {
            for channel in Channel::all(Channel::LIMIT).filter(|channel| channels >> channel.0 & 1 == 1) {
                self.versions.entry(channel).or_default();
            }
        }
    }

    /// Adds to `woken` those whose channels have changed since the last call; with `all`, every one.
    pub(super) fn wake(&mut self, all: bool, log: &LogState<'_>, woken: &mut Vec<ConnectionId>) {
        let (mut changed, mut watched) = (0, 0);
        for (&channel, seen) in &mut self.versions {
            let version = (log.ring(channel).map(|ring| (ring.head().0, ring.pulse())), log.archive(channel));
            changed |= u64::from(mem::replace(seen, version) != version || all) << channel.0;
        }
        if changed != 0 {
            for (connection, channels) in &self.connections {
                woken.extend((channels & changed != 0).then_some(connection));
                watched |= channels;
            }
            self.versions.retain(|channel, _| watched >> channel.0 & 1 == 1);
        }
    }
}
