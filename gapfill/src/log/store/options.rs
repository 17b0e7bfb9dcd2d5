//! How much an archive keeps, and how soon it is durable.

use std::ops::RangeInclusive;
use std::time::Duration;

use tickcast_ring::Directory;

use super::offload::Offload;
use crate::log::archive::objects::{Remote, record_location};
use crate::log::archive::{Retention, RollPolicy};
use crate::log::{StoreError, snapshot};

/// The settings of an archive. By default it keeps everything, and syncs every second.
///
/// ```
/// let mut options = tickcast_gapfill::ArchiveOptions::default();
/// options.retain_bytes = Some(100 << 30);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArchiveOptions {
    /// The oldest segments are removed while all channels together hold more than this.
    pub retain_bytes: Option<u64>,
    /// A segment is removed this long after it was last written.
    pub retain_age: Option<Duration>,
    /// How long an archived frame may wait for a sync to begin: about what a power loss can take.
    pub sync_interval: Duration,
    /// The size at which a segment ends. It is brought within the limits, and lowered to suit `retain_bytes`.
    pub segment_bytes: u64,
    /// Where complete segments are copied. Retention then limits only what stays on the disk: it removes no segment
    /// without a verified copy, and what it removes is still served.
    pub object_store: Option<Offload>,
    /// How many last values, one for each topic and kind, a channel keeps in memory. Past it the oldest expire. It is
    /// brought within the limits. Books do not count.
    pub snapshot_values: usize,
}

impl Default for ArchiveOptions {
    fn default() -> Self {
        Self {
            retain_bytes: None,
            retain_age: None,
            sync_interval: Duration::from_secs(1),
            segment_bytes: 128 << 20,
            object_store: None,
            snapshot_values: snapshot::DEFAULT_LIMIT,
        }
    }
}

impl ArchiveOptions {
    /// The smallest `segment_bytes`.
    pub const MIN_SEGMENT_BYTES: u64 = 64 << 10;
    /// The largest `segment_bytes`.
    pub const MAX_SEGMENT_BYTES: u64 = 4 << 30;
    /// The limits of `snapshot_values`.
    pub const SNAPSHOT_VALUES: RangeInclusive<usize> = snapshot::LIMITS;

    /// Tells the readers of an archive that has been set aside where its offloaded segments are.
    pub(crate) fn record_location(&self, directory: &Directory) -> Result<(), StoreError> {
        self.object_store.iter().try_for_each(|offload| record_location(directory, offload.location()))
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote::new(self.object_store.as_ref().map(|offload| offload.0.client.clone()))
    }

    pub(super) fn retention(&self) -> Retention {
        Retention { bytes: self.retain_bytes, age: self.retain_age }
    }

    /// Only whole segments are removed, so each is kept to a small part of what is retained.
    pub(crate) fn roll(&self, channels: usize) -> RollPolicy {
        let share = self.retain_bytes.map_or(u64::MAX, |bytes| bytes / 8 / channels.max(1) as u64);
        RollPolicy {
            bytes: self.segment_bytes.min(share).clamp(Self::MIN_SEGMENT_BYTES, Self::MAX_SEGMENT_BYTES),
            age: self.retain_age.map_or(Duration::MAX, |age| (age / 8).max(Duration::from_millis(100))),
            at_breaks: self.object_store.is_some(),
        }
    }
}
