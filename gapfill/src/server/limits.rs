//! How much of a server its clients may take, and whether there is room for another.

use std::collections::BTreeMap;
use std::net::IpAddr;

pub(super) const MAX_CONNECTIONS: usize = 8192;
pub(super) const MIN_FETCH_BYTES: usize = 16 << 10;
/// Divided among the connections, this is how much each is given at a time, within the limits of one fetch.
const SHARED_BYTES: usize = 8 << 20;

/// How much of a [`Server`](super::Server) its clients may take. A value out of range is taken as the nearest in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections: at most [`MAX_CONNECTIONS`](Self::MAX_CONNECTIONS), which is the default, and no more than
    /// the limit on open files leaves room for. A subscriber uses two to four.
    pub connections: usize,
    /// Open connections from one IP address. The default is three quarters of `connections`.
    pub connections_per_address: Option<usize>,
    /// Unsent bytes at which a connection is given no more, and its requests are not read. Half of it is the largest
    /// share that one gets at a time. The default is the most.
    pub buffer_bytes: usize,
}

impl Limits {
    /// The most that `connections` can be.
    pub const MAX_CONNECTIONS: usize = MAX_CONNECTIONS;
    /// The least that `buffer_bytes` can be.
    pub const MIN_BUFFER_BYTES: usize = 2 * MIN_FETCH_BYTES;
    /// The most that `buffer_bytes` can be.
    pub const MAX_BUFFER_BYTES: usize = 512 << 10;
}

impl Default for Limits {
    fn default() -> Self {
        Self { connections: MAX_CONNECTIONS, connections_per_address: None, buffer_bytes: Self::MAX_BUFFER_BYTES }
    }
}

#[derive(Default)]
pub(super) struct ConnectionQuota {
    pub(super) limits: Limits,
    /// How many connections the limit on open files leaves room for, if that is known.
    pub(super) descriptor_limit: Option<usize>,
    taken: usize,
    by_address: BTreeMap<IpAddr, usize>,
}

impl ConnectionQuota {
    /// The most connections, and how to allow more.
    fn most(&self) -> (usize, &'static str) {
        let wanted = self.limits.connections.clamp(1, MAX_CONNECTIONS);
        match self.descriptor_limit.filter(|&descriptor_limit| descriptor_limit < wanted) {
            Some(descriptor_limit) => (descriptor_limit, "its limit on open files (ulimit -n)"),
            None => (wanted, "--max-connections"),
        }
    }

    /// The same for one address.
    fn most_per_address(&self) -> (usize, &'static str) {
        let (most, cure) = self.most();
        let (each, cure) = match self.limits.connections_per_address {
            None if most < self.limits.connections.min(MAX_CONNECTIONS) => (most * 3 / 4, cure),
            chosen => (chosen.unwrap_or(most * 3 / 4), "--max-connections-per-address"),
        };
        (each.max(1), cure)
    }

    pub(super) fn has_room_at(&self, address: IpAddr) -> bool {
        self.by_address.get(&address).is_none_or(|&held| held < self.most_per_address().0)
    }

    /// Says why there is no place for a connection, if there is none.
    pub(super) fn check(&self, address: IpAddr) -> Result<(), String> {
        let (most, cure) = self.most();
        if self.taken >= most {
            return Err(format!("gap-fill has its limit of {most} connections; use another server, or raise {cure}"));
        } else if !self.has_room_at(address) {
            let (each, cure) = self.most_per_address();
            return Err(format!(
                "gap-fill has its limit of {each} connections from {address}; close some, or raise {cure}"
            ));
        }
        Ok(())
    }

    pub(super) fn take(&mut self, address: IpAddr) {
        self.taken += 1;
        *self.by_address.entry(address).or_default() += 1;
    }

    pub(super) fn give_back(&mut self, address: IpAddr) {
        let Some(held) = self.by_address.get_mut(&address) else { return };
        *held -= 1;
        self.taken -= 1;
        if *held == 0 {
            self.by_address.remove(&address);
        }
    }

    pub(super) fn share_bytes(&self) -> usize {
        let most = self.limits.buffer_bytes.min(Limits::MAX_BUFFER_BYTES) / 2;
        (SHARED_BYTES / self.taken.max(1)).min(most).max(MIN_FETCH_BYTES)
    }
}

#[cfg(test)]
mod tests;
