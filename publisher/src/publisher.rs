//! The driver: joins the [`Framer`] to real rings, sockets and clocks.

use std::time::Duration;

use tickcast_ring::{FeedInfo, Log, Recovery, RingReader};
use tickcast_wire::{Body, Channel, Feed, Seq, Tick, Timestamp};

use crate::framer::Framer;
use crate::outputs::Outputs;
use crate::{Builder, Error, Monitor, Stats};

const MAINTENANCE_INTERVAL_NS: u64 = 100_000_000;
/// The log is asked to reserve numbers this far ahead, so that it need not be asked for each.
const RESERVATION: u64 = 1 << 20;

/// Publishes one feed, on the caller's thread.
///
/// [`publish`](Self::publish) appends and [`flush`](Self::flush) sends, so a lone quote leaves at once and batches grow
/// only under backlog. Call [`poll`](Self::poll) whenever there is nothing to publish: heartbeats come from it, so that
/// a hung publisher falls silent and its subscribers are told.
pub struct Publisher {
    framer: Framer,
    outputs: Outputs,
    log: Log,
    maintenance_due_ns: u64,
    monitor: Monitor,
}

impl Publisher {
    /// Starts on the options of a publisher for `feed`.
    pub fn builder(feed: Feed) -> Builder {
        Builder::new(feed)
    }

    pub(crate) fn new(framer: Framer, outputs: Outputs, log: Log) -> Self {
        Self { framer, outputs, log, maintenance_due_ns: 0, monitor: Monitor::new() }
    }

    /// Numbers an event, and appends it to its channel's batch.
    #[inline]
    pub fn publish<'a>(&mut self, topic: &'a str, time: Timestamp, body: impl Into<Body<'a>>) -> Result<Seq, Error> {
        self.publish_tick(&Tick::new(topic, time, body)?)
    }

    /// As [`publish`](Self::publish), for an event that is already checked. A watermark goes on every channel, and the
    /// number returned is the first channel's.
    #[inline(always)]
    pub fn publish_tick(&mut self, tick: &Tick<'_>) -> Result<Seq, Error> {
        if self.outputs.stats.published >= self.outputs.reserved_until {
            self.reserve()?;
        }
        let seq = self.framer.append(tick, &mut self.outputs)?;
        self.outputs.stats.published += 1;
        Ok(seq)
    }

    #[cold]
    fn reserve(&mut self) -> Result<(), Error> {
        let highest = Channel::all(Channel::LIMIT).map_while(|channel| self.next_seq(channel)).max();
        let reserved = highest.unwrap_or(Seq::FIRST) + RESERVATION;
        self.outputs.lease.reserve_era(reserved.era());
        if self.is_deposed() {
            return Err(Error::Deposed);
        }
        self.log.reserve(reserved)?;
        self.outputs.reserved_until += RESERVATION;
        Ok(())
    }

    /// Logs and sends all that has been published.
    #[inline]
    pub fn flush(&mut self) {
        self.framer.flush(&mut self.outputs);
    }

    /// Flushes, and sends any heartbeat that is due. Returns how soon to call it again, at most 100 ms. A publisher
    /// that is never idle should still call it that often: it also keeps the sockets in repair.
    #[inline]
    pub fn poll(&mut self) -> Duration {
        self.flush();
        let now_ns = tickcast_host::monotonic_ns();
        if now_ns >= self.maintenance_due_ns {
            self.maintenance_due_ns = now_ns + MAINTENANCE_INTERVAL_NS;
            self.outputs.check_lease();
            self.monitor.post(self.outputs.stats, now_ns);
            self.outputs
                .channels
                .iter_mut()
                .flat_map(|output| &mut output.lines)
                .for_each(|line| line.maintain(now_ns));
        }
        self.framer.poll(now_ns, &mut self.outputs).min(Duration::from_nanos(self.maintenance_due_ns - now_ns))
    }

    /// Marks a clean end of the stream. Keep polling for a while afterwards, so that subscribers who lost the last
    /// datagrams find out. Publishing more, now or after a restart, supersedes the mark.
    pub fn end(&mut self) {
        self.framer.end(&mut self.outputs);
    }

    /// Whether it was elected and has lost its place. It then logs and sends nothing more, not even an end mark.
    #[inline]
    pub fn is_deposed(&self) -> bool {
        self.outputs.lease.is_deposed
    }

    /// The number that a channel's next message will get.
    pub fn next_seq(&self, channel: Channel) -> Option<Seq> {
        self.framer.next_seq(channel)
    }

    /// The session, and the rest of what a gap-fill server needs to know.
    pub fn info(&self) -> &FeedInfo {
        self.log.info()
    }

    /// A reader of each channel's ring, for a gap-fill server in this process.
    pub fn rings(&self) -> Vec<RingReader> {
        self.outputs.channels.iter().map(|output| output.ring.reader()).collect()
    }

    /// Whether it began a session, continued one, or had to start a new era.
    pub fn recovery(&self) -> Recovery {
        self.log.recovery()
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        self.outputs.stats
    }

    /// A handle by which other threads can read its counters, which [`poll`](Self::poll) posts every 100 ms.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }
}

/// Flushes, since every event that was given a number must be logged. It does not mark the end.
impl Drop for Publisher {
    fn drop(&mut self) {
        self.flush();
        self.monitor.close(self.outputs.stats);
    }
}
