//! Where each number is to be found: in the ring, in the archive, or nowhere. Nothing here touches the disk.

use std::ops::Range;
use std::sync::Arc;

use tickcast_ring::{FeedInfo, RingReader};
use tickcast_wire::internal::control::{ChannelStatus, FeedStatus, Refusal, RingStatus};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use super::Refused;
use crate::View;

/// All that the core knows of the world outside its connections.
pub(crate) trait Holdings {
    fn info(&self) -> &FeedInfo;
    fn ring(&self, channel: Channel) -> Option<&RingReader>;
    /// `None` if nothing is ever archived.
    fn archived(&self, channel: Channel) -> Option<Extent>;
    /// Whether the archiver is at work, so that what has left the ring before being archived may yet be.
    fn is_archiving(&self, channel: Channel) -> bool;
}

impl Holdings for View {
    fn info(&self) -> &FeedInfo {
        self.info()
    }

    fn ring(&self, channel: Channel) -> Option<&RingReader> {
        self.ring(channel)
    }

    fn archived(&self, channel: Channel) -> Option<Extent> {
        self.archive(channel).map(|it| Extent { available: it.earliest..it.next, ended: it.ended })
    }

    fn is_archiving(&self, channel: Channel) -> bool {
        self.archive(channel).is_some_and(|it| it.archiving)
    }
}

/// The earliest number kept and the next to come, and whether an end mark is the last thing logged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) available: Range<Seq>,
    pub(crate) ended: bool,
}

/// One channel at one moment.
#[derive(Clone, Debug)]
pub(super) struct Shelf {
    /// Read first, so that a heartbeat never names a number older than its pulse.
    pub(super) pulse: Option<u64>,
    pub(super) ring: Option<Extent>,
    pub(super) archive: Option<Extent>,
    pub(super) is_archiving: bool,
}

impl Shelf {
    pub(super) fn extent(&self) -> Extent {
        match (&self.ring, &self.archive) {
            (Some(ring), Some(archive)) => {
                // The ring has the last word, even on an end mark that the archive has not seen superseded.
                let latest = if archive.available.end > ring.available.end { archive } else { ring };
                let earliest = ring.available.start.min(archive.available.start);
                Extent { available: earliest..latest.available.end, ended: latest.ended }
            }
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => Extent { available: Seq::FIRST..Seq::FIRST, ended: false },
        }
    }
}

/// The holdings for the length of one piece of work. Make it after reading the requests that it is to answer.
pub(crate) struct Shelves<'a> {
    /// `None` until a publisher has started.
    holdings: Option<&'a dyn Holdings>,
    last: Option<(Channel, Shelf)>,
}

impl<'a> Shelves<'a> {
    pub(crate) fn new(holdings: Option<&'a dyn Holdings>) -> Self {
        Self { holdings, last: None }
    }

    pub(crate) fn of(view: Option<&'a Arc<View>>) -> Self {
        Self::new(view.map(|view| &**view as _))
    }

    pub(super) fn holdings(&self) -> Option<&'a dyn Holdings> {
        self.holdings
    }

    pub(crate) fn session(&self) -> Option<Session> {
        self.holdings.map(|holdings| holdings.info().session)
    }

    pub(crate) fn channels(&self) -> usize {
        self.holdings.map_or(0, |holdings| holdings.info().multicast.len())
    }

    pub(super) fn ring(&self, channel: Channel) -> Option<&'a RingReader> {
        self.holdings.filter(|_| channel.index() < self.channels())?.ring(channel)
    }

    pub(super) fn archived(&self, channel: Channel) -> Option<Extent> {
        self.holdings.filter(|_| channel.index() < self.channels())?.archived(channel)
    }

    pub(crate) fn check(&self, session: Session, channel: Channel) -> Result<(), Refused> {
        Err(match self.session() {
            None => (Refusal::Busy, "no publisher has started on this server's directory yet".into()),
            Some(own) if own != session => {
                (Refusal::WrongSession, format!("this server has session {own}, not session {session}"))
            }
            Some(_) if channel.index() >= self.channels() => {
                let last = self.channels().saturating_sub(1);
                (Refusal::BadRequest, format!("there is no channel {channel}; this feed has channels 0 to {last}"))
            }
            Some(_) => return Ok(()),
        })
    }

    pub(super) fn shelf(&mut self, channel: Channel) -> Shelf {
        match &self.last {
            Some((last, shelf)) if *last == channel => shelf.clone(),
            _ => self.fresh_shelf(channel),
        }
    }

    pub(super) fn fresh_shelf(&mut self, channel: Channel) -> Shelf {
        let pulse = self.ring(channel).map(RingReader::pulse);
        let state = self.ring(channel).map(RingReader::state).filter(|state| state.available.end >= Seq::FIRST);
        let ring = state.map(|state| Extent { available: state.available, ended: state.ended });
        let is_archiving = self.holdings.is_some_and(|holdings| holdings.is_archiving(channel));
        let shelf = Shelf { pulse, ring, archive: self.archived(channel), is_archiving };
        self.last = Some((channel, shelf.clone()));
        shelf
    }

    pub(crate) fn extent(&mut self, channel: Channel) -> Extent {
        self.shelf(channel).extent()
    }

    /// Whether these are the rings that a publisher writes, or would write if it started now.
    pub(crate) fn is_origin(&self) -> bool {
        Channel::all(self.channels())
            .all(|channel| self.ring(channel).is_some_and(|ring| !ring.is_copy() && !ring.is_removed()))
    }

    pub(super) fn rings(&self, now: Timestamp) -> Vec<RingStatus> {
        let describe = |channel| {
            let ring = self.ring(channel)?;
            // A full ring's oldest frame is the next to be overwritten, so one look may come too late.
            let oldest = (0..8).find_map(|_| ring.header_at(ring.tail()).ok());
            let (tail, head, capacity_bytes) = (ring.tail().0, ring.head().0, ring.capacity_bytes());
            Some(RingStatus {
                channel,
                span_ns: oldest.map_or(0, |oldest| now.0.saturating_sub(oldest.send_time().0)),
                used_bytes: head.saturating_sub(tail).min(capacity_bytes),
                capacity_bytes,
                activity: head.wrapping_add(ring.pulse()),
            })
        };
        Channel::all(self.channels()).filter_map(describe).collect()
    }

    pub(crate) fn status(&mut self) -> Option<FeedStatus> {
        let FeedInfo { session, routing_digest, history, ref multicast, .. } = *self.holdings?.info();
        // A publisher starts on one ring after another. With the greatest age, no start seems later than it was.
        let mut run_age_ns = Some(0);
        let channels = Channel::all(multicast.len()).zip(multicast).map(|(channel, multicast)| {
            let Extent { available, ended } = self.extent(channel);
            let run = self.ring(channel).map(RingReader::run).filter(|&(first, _)| first >= Seq::FIRST);
            run_age_ns = run_age_ns.zip(run).map(|(greatest, (_, age_ns))| age_ns.max(greatest));
            let run_first = run.map_or(available.start, |(first, _)| first);
            ChannelStatus { run_first, available, ended, multicast: multicast.clone() }
        });
        let channels = channels.collect();
        // Asked last: rings that are still in place now were the publisher's when they were read.
        let origin = self.is_origin();
        Some(FeedStatus { session, routing_digest, history, origin, run_age_ns, channels })
    }
}
