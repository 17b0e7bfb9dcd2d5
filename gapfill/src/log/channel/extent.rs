//! Decides where a sequence number is: in the ring, in the archive, or in a hole. The server's jobs and every cursor
//! ask here, so that they cannot disagree. Nothing here touches the disk.
//!
//! A sequence number is in a hole only when the ring no longer has it, and the archive has passed it by or is not
//! going to reach it.

use std::ops::Range;

use tickcast_ring::RingReader;
use tickcast_wire::Seq;

use crate::log::archive::ArchiveStatus;

/// What can be asked for on one channel, from the ring and the archive together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The earliest sequence number that has not been discarded, and the next to be published.
    pub available: Range<Seq>,
    /// The last thing logged is an end mark.
    pub ended: bool,
}

/// Where to look for one sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Ring,
    /// The archive accounts for everything below `end`, though reading it may find a hole.
    Archive {
        end: Seq,
    },
    /// It has left the ring, which now starts at `end`, and is not archived. With `is_pending` the archiver is at work,
    /// and will soon either write it or pass it by; otherwise it is in a hole.
    Overwritten {
        end: Seq,
        is_pending: bool,
    },
    /// Retention has removed it. Look again at `end`.
    Expired {
        end: Seq,
    },
    Unpublished,
}

/// One channel's ring and archive at one moment.
#[derive(Clone, Debug)]
pub(crate) struct ChannelExtent {
    pub(crate) ring: Option<Extent>,
    archive: Option<ArchiveStatus>,
}

impl ChannelExtent {
    /// The ring is read first, so that whatever was archived before it left the ring is seen in one or the other.
    pub(crate) fn read(ring: Option<&RingReader>, archive: impl FnOnce() -> Option<ArchiveStatus>) -> Self {
        let state = ring.map(RingReader::state).filter(|state| state.available.end >= Seq::FIRST);
        let ring = state.map(|state| Extent { available: state.available, ended: state.ended });
        Self { ring, archive: archive() }
    }

    /// The ring and the archive together.
    pub(crate) fn whole(&self) -> Extent {
        let archive = self.archive.map(|it| Extent { available: it.earliest..it.next, ended: it.ended });
        match (&self.ring, &archive) {
            (Some(ring), Some(archive)) => {
                // On a tie the ring decides, since the archive may not yet know that an end mark was superseded.
                let latest = if archive.available.end > ring.available.end { archive } else { ring };
                let earliest = ring.available.start.min(archive.available.start);
                Extent { available: earliest..latest.available.end, ended: latest.ended }
            }
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => Extent { available: Seq::FIRST..Seq::FIRST, ended: false },
        }
    }

    #[inline]
    pub(crate) fn find(&self, seq: Seq) -> Location {
        match (self.ring_from(seq), self.archive) {
            (Some(start), _) if start <= seq => Location::Ring,
            (_, Some(archive)) if seq < archive.earliest => {
                Location::Expired { end: self.hole_end(seq, archive.earliest) }
            }
            (_, Some(archive)) if seq < archive.next => Location::Archive { end: archive.next },
            (Some(end), archive) => Location::Overwritten { end, is_pending: archive.is_some_and(|it| it.archiving) },
            (None, _) => Location::Unpublished,
        }
    }

    /// Where a hole at `seq` ends, given that the archive has nothing from there to `next_archived`. It ends sooner if
    /// the ring starts sooner, and at `seq` itself if the ring has that.
    pub(crate) fn hole_end(&self, seq: Seq, next_archived: Seq) -> Seq {
        self.ring_from(seq).map_or(next_archived, |start| start.min(next_archived)).max(seq)
    }

    /// Where the ring starts, if it has `seq` or anything later.
    fn ring_from(&self, seq: Seq) -> Option<Seq> {
        self.ring.as_ref().filter(|ring| ring.available.end > seq).map(|ring| ring.available.start)
    }
}

#[cfg(test)]
mod tests;
