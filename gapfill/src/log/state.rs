//! What a server may ask of the log on its own thread. Nothing here touches the disk.

use std::sync::Arc;

use tickcast_ring::{FeedInfo, RingReader};
use tickcast_wire::internal::control::{ChannelStatus, FeedStatus, Refusal, RingStatus};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use super::archive::ArchiveStatus;
use super::channel::{ChannelExtent, Extent};
use super::store::View;
use crate::request::Refused;

/// A [`View`], as far as a server's core sees it. Simulations put a model in its place.
pub(crate) trait FeedLog {
    fn info(&self) -> &FeedInfo;
    fn ring(&self, channel: Channel) -> Option<&RingReader>;
    /// `None` if nothing is ever archived.
    fn archive(&self, channel: Channel) -> Option<ArchiveStatus>;
}

impl FeedLog for View {
    fn info(&self) -> &FeedInfo {
        self.info()
    }

    fn ring(&self, channel: Channel) -> Option<&RingReader> {
        self.ring(channel)
    }

    fn archive(&self, channel: Channel) -> Option<ArchiveStatus> {
        self.archive(channel)
    }
}

/// One channel at one moment.
#[derive(Clone, Debug)]
pub(crate) struct ChannelReading {
    /// Read first, so that a heartbeat never names a sequence number older than its pulse.
    pub(crate) pulse: Option<u64>,
    pub(crate) extent: ChannelExtent,
}

/// The log for the length of one piece of work. Make it after reading the requests that it is to answer.
pub(crate) struct LogState<'a> {
    /// `None` until a publisher has started.
    log: Option<&'a dyn FeedLog>,
    last: Option<(Channel, ChannelReading)>,
}

impl<'a> LogState<'a> {
    pub(crate) fn new(log: Option<&'a dyn FeedLog>) -> Self {
        Self { log, last: None }
    }

    pub(crate) fn of(view: Option<&'a Arc<View>>) -> Self {
        Self::new(view.map(|view| &**view as _))
    }

    pub(crate) fn is_history(&self) -> bool {
        self.log.is_some_and(|log| log.info().history)
    }

    pub(crate) fn session(&self) -> Option<Session> {
        self.log.map(|log| log.info().session)
    }

    pub(crate) fn channels(&self) -> usize {
        self.log.map_or(0, |log| log.info().multicast.len())
    }

    pub(crate) fn ring(&self, channel: Channel) -> Option<&'a RingReader> {
        self.log.filter(|_| channel.index() < self.channels())?.ring(channel)
    }

    pub(crate) fn archive(&self, channel: Channel) -> Option<ArchiveStatus> {
        self.log.filter(|_| channel.index() < self.channels())?.archive(channel)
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

    fn is_behind(&self, channel: Channel) -> bool {
        self.ring(channel).is_some_and(RingReader::is_behind)
    }

    /// Whether the end of a channel's log may be followed as the present.
    pub(crate) fn check_current(&self, channel: Channel) -> Result<(), Refused> {
        if !self.is_behind(channel) {
            return Ok(());
        }
        let why =
            format!("this mirror is behind the feed on channel {channel}; let it catch up, or use another server");
        Err((Refusal::Busy, why))
    }

    /// The last reading, if that was of this channel.
    pub(crate) fn reading(&mut self, channel: Channel) -> ChannelReading {
        match &self.last {
            Some((last, reading)) if *last == channel => reading.clone(),
            _ => self.read_again(channel),
        }
    }

    pub(crate) fn read_again(&mut self, channel: Channel) -> ChannelReading {
        let pulse = self.ring(channel).map(RingReader::pulse);
        let reading =
            ChannelReading { pulse, extent: ChannelExtent::read(self.ring(channel), || self.archive(channel)) };
        self.last = Some((channel, reading.clone()));
        reading
    }

    pub(crate) fn extent(&mut self, channel: Channel) -> Extent {
        self.reading(channel).extent.whole()
    }

    /// The sequence number that the channel will publish next.
    pub(crate) fn next_seq(&mut self, channel: Channel) -> Seq {
        self.extent(channel).available.end
    }

    /// Whether these are the rings that a publisher writes, or would write if it started now.
    pub(crate) fn is_origin(&self) -> bool {
        Channel::all(self.channels())
            .all(|channel| self.ring(channel).is_some_and(|ring| !ring.is_copy() && !ring.is_removed()))
    }

    pub(crate) fn rings(&self, now: Timestamp) -> Vec<RingStatus> {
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
                activity: ring.activity(),
            })
        };
        Channel::all(self.channels()).filter_map(describe).collect()
    }

    pub(crate) fn status(&mut self) -> Option<FeedStatus> {
        let FeedInfo { session, routing_digest, history, ref multicast, .. } = *self.log?.info();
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
        let behind = Channel::all(multicast.len()).filter(|&channel| self.is_behind(channel)).collect();
        Some(FeedStatus { session, routing_digest, history, origin, run_age_ns, channels, behind })
    }
}
