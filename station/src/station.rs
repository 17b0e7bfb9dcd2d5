//! The loop of the sending side: publish what is due, and between events send heartbeats and answer repairs.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tickcast_gapfill::{ArchiveWatch, Demand, Server, ServerError, ServerMonitor, Service, Store};
use tickcast_host::monotonic_ns;
use tickcast_publisher::{Mandate, Publisher};
use tickcast_ring::{ArchiveGate, Directory};
use tickcast_trust::{Keys, Tls};
use tickcast_wire::internal::FrameHeader;
use tickcast_wire::{Body, Feed, Seq, Tick, Timestamp};

use crate::waiting::Waiting;
use crate::{Error, Linger, Options};

const SHORTEST_LINGER: Duration = Duration::from_secs(1);
/// Once told to stop, it stays only as long as a lost last datagram needs.
const HURRIED_LINGER: Duration = Duration::from_millis(300);
const LINGER_STEP: Duration = Duration::from_millis(10);
/// While a file is held back, subscribers are looked at soon, and then less and less often up to the linger's step.
const FIRST_HOLD_STEP: Duration = Duration::from_micros(100);

/// A station that is never idle looks up from publishing after this many events.
const EVENTS_BETWEEN_CHORES: u32 = 1024;
/// Then it flushes if it has not for this long, so that a quiet channel does not wait for a full batch.
const BUSY_POLL_EVERY_NS: u64 = 1_000_000;
/// Gap-fill is not polled this close to an event's time, since that would delay it; unless it has waited too long.
const POLL_COSTS_NS: u64 = 1_500;
const REPAIRS_WAIT_AT_MOST_NS: u64 = 100_000;
/// Requests come in runs, so for a while after one the next is looked for more often.
const ALERT_FOR_NS: u64 = 100_000_000;
const ALERT_REPAIRS_WAIT_AT_MOST_NS: u64 = 15_000;

enum Gapfill {
    /// With a directory, it must be able to find the rings.
    Elsewhere(Option<ArchiveWatch>),
    OnThread(Service),
    /// With two CPUs, one for each end of the feed, a thread of its own would wait for the scheduler.
    InIdleLoop(Box<Server>),
}

/// A publisher with its gap-fill server. The crate's page has an example.
pub struct Station {
    /// Dropped first: a clean stop is recorded only once no publisher holds the directory.
    publisher: Publisher,
    gapfill: Gapfill,
    waiting: Waiting,
    /// How much more may be published before [`hold_back`](Self::hold_back) looks at the subscribers.
    credit_bytes: i64,
    spins: bool,
    until_chores: u32,
    polled_ns: u64,
    serve_by_ns: u64,
    alert_until_ns: u64,
    /// Dropped last, so that a standby can fetch the last frames before it is elected.
    _mandate: Option<Arc<dyn Mandate>>,
}

impl Station {
    /// Opens the log, starts gap-fill on the first of the feed's addresses that is this host's, and pins.
    pub fn open(feed: Feed, options: &Options) -> Result<Self, Error> {
        Self::open_with(feed, options, None)
    }

    pub(crate) fn open_with(feed: Feed, options: &Options, mandate: Option<Arc<dyn Mandate>>) -> Result<Self, Error> {
        // First of all, so that a standby does not learn of a bad key only when it is needed.
        Keys::load(&feed)?;
        let tls = if options.gapfill { Tls::load(&feed)? } else { Tls::default() };
        // What can be refused is tried before the log is opened, which takes back the last run's end mark.
        let directory = options.directory.as_ref().map(Directory::new);
        directory.as_ref().map(Directory::check_no_publisher).transpose()?;
        check_cpu(options)?;
        let address = options.gapfill.then(|| free_address(&feed)).transpose()?;
        directory.as_ref().filter(|_| options.gapfill).map(Directory::lock_archiver).transpose()?;
        directory.as_ref().filter(|_| options.gapfill).map(|it| options.archive.check(it)).transpose()?;
        directory.as_ref().map(|it| options.archive.admit(it, &feed)).transpose()?;

        let gate = ArchiveGate::default();
        let mut builder = Publisher::builder(feed).echo(options.echo).udp_offload(options.udp_offload);
        builder = builder.multicast(options.multicast).history(options.history).mandate(mandate.clone());
        if let Some(path) = &options.directory {
            builder = builder.directory(path);
        }
        if let Some(bytes) = options.ring_bytes {
            builder = builder.ring_bytes(bytes);
        }
        if options.wait_for_archive {
            builder = builder.wait_for_archive(gate.clone());
        }
        let publisher = builder.open()?;

        let gapfill = match address {
            None => {
                let watch = |directory| ArchiveWatch::start(directory, publisher.info().session, publisher.rings());
                Gapfill::Elsewhere(directory.map(watch).transpose()?)
            }
            Some(address) => {
                let store = match directory {
                    Some(directory) => {
                        Store::of_directory(directory.with_rings(publisher.rings()), options.archive.clone(), gate)?
                    }
                    None if options.core.is_none() => Store::of_rings(publisher.info().clone(), publisher.rings()),
                    None => Store::of_rings_lazily(publisher.info().clone(), publisher.rings()),
                };
                let server = bind(address, store.with_snapshot_values(options.archive.snapshot_values), tls, options)?;
                if options.core.is_some() {
                    Gapfill::InIdleLoop(server.into())
                } else {
                    Gapfill::OnThread(server.spawn())
                }
            }
        };
        options.core.map(tickcast_host::pin_to_core).transpose()?;
        Ok(Self {
            waiting: Waiting::new(publisher.rings()),
            credit_bytes: 0,
            publisher,
            gapfill,
            spins: options.core.is_some(),
            until_chores: 0,
            polled_ns: 0,
            serve_by_ns: 0,
            alert_until_ns: 0,
            _mandate: mandate,
        })
    }

    /// Numbers an event and appends it. It is sent by the next [`flush`](Self::flush) or wait, or with a full batch.
    #[inline]
    pub fn publish<'a>(&mut self, topic: &'a str, time: Timestamp, body: impl Into<Body<'a>>) -> Result<Seq, Error> {
        self.publish_tick(&Tick::new(topic, time, body).map_err(tickcast_publisher::Error::from)?)
    }

    /// As [`publish`](Self::publish), for an event that is already checked.
    #[inline(always)]
    pub fn publish_tick(&mut self, tick: &Tick<'_>) -> Result<Seq, Error> {
        if self.until_chores == 0 {
            self.busy_chores()?;
        }
        self.until_chores -= 1;
        Ok(self.publisher.publish_tick(tick)?)
    }

    #[inline(never)]
    fn busy_chores(&mut self) -> Result<(), Error> {
        let now_ns = monotonic_ns();
        if now_ns - self.polled_ns >= BUSY_POLL_EVERY_NS {
            self.polled_ns = now_ns;
            self.publisher.poll();
        }
        self.until_chores = EVENTS_BETWEEN_CHORES;
        self.serve(now_ns)
    }

    /// For a file, and never for live data: call it before publishing each event, and the ring keeps all that advancing
    /// subscribers need. Those that stall are waited for for at most 30 seconds in all, and nobody once `hurry` says so.
    #[inline]
    pub fn hold_back(&mut self, tick: &Tick<'_>, hurry: impl FnMut() -> bool) -> Result<(), Error> {
        self.credit_bytes -= (tick.encoded_len() + FrameHeader::BYTES) as i64;
        if self.credit_bytes < 0 { self.await_subscribers(hurry) } else { Ok(()) }
    }

    #[cold]
    fn await_subscribers(&mut self, mut hurry: impl FnMut() -> bool) -> Result<(), Error> {
        let began = Instant::now();
        while let Some(demand) = self.demand()
            && self.waiting.holds_back(&demand)
            && !hurry()
        {
            self.wait((began.elapsed() / 4).clamp(FIRST_HOLD_STEP, LINGER_STEP))?;
        }
        self.credit_bytes = self.waiting.stride_bytes() as i64;
        Ok(())
    }

    /// Logs and sends all that has been published.
    #[inline]
    pub fn flush(&mut self) {
        self.publisher.flush();
    }

    /// Flushes, and sends heartbeats and answers repairs until `deadline_ns` on [`tickcast_host::monotonic_ns`]. Returns the time
    /// then. Publish everything that is due by that time before waiting again, and batches grow only under backlog.
    #[inline]
    pub fn wait_until(&mut self, deadline_ns: u64) -> Result<u64, Error> {
        self.until_chores = EVENTS_BETWEEN_CHORES;
        self.publisher.flush();
        loop {
            let now_ns = monotonic_ns();
            let has_time = now_ns + POLL_COSTS_NS < deadline_ns;
            if has_time || now_ns >= self.serve_by_ns {
                self.polled_ns = now_ns;
                let pause = self.publisher.poll();
                self.serve(now_ns)?;
                if has_time && !self.spins {
                    std::thread::sleep(pause.min(Duration::from_nanos(deadline_ns - now_ns)));
                }
            }
            if now_ns >= deadline_ns {
                return Ok(now_ns);
            }
        }
    }

    /// As [`wait_until`](Self::wait_until), for a while.
    pub fn wait(&mut self, duration: Duration) -> Result<(), Error> {
        self.wait_until(monotonic_ns().saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))).map(drop)
    }

    /// One turn of the idle loop, for a caller that waits for its own input. Returns how long it may then block: not at
    /// all, if the station is pinned.
    pub fn poll(&mut self) -> Result<Duration, Error> {
        let pause = self.publisher.poll();
        self.serve(monotonic_ns())?;
        Ok(if self.spins { Duration::ZERO } else { pause })
    }

    #[inline]
    fn serve(&mut self, now_ns: u64) -> Result<(), Error> {
        if let Gapfill::InIdleLoop(server) = &mut self.gapfill
            && server.poll(Duration::ZERO)?
        {
            self.alert_until_ns = now_ns + ALERT_FOR_NS;
        }
        let is_alert = now_ns < self.alert_until_ns;
        self.serve_by_ns = now_ns + if is_alert { ALERT_REPAIRS_WAIT_AT_MOST_NS } else { REPAIRS_WAIT_AT_MOST_NS };
        self.check_mandate()
    }

    #[inline]
    fn check_mandate(&self) -> Result<(), Error> {
        if self.publisher.is_deposed() { Err(tickcast_publisher::Error::Deposed.into()) } else { Ok(()) }
    }

    /// The publisher, for its session, numbers and counters.
    pub fn publisher(&self) -> &Publisher {
        &self.publisher
    }

    /// Where its gap-fill listens, if it has one.
    pub fn gapfill_address(&self) -> Option<SocketAddr> {
        match &self.gapfill {
            Gapfill::Elsewhere(_) => None,
            Gapfill::OnThread(service) => Some(service.local_addr()),
            Gapfill::InIdleLoop(server) => Some(server.local_addr()),
        }
    }

    /// A handle by which other threads can watch its gap-fill, if it has one.
    pub fn gapfill_monitor(&self) -> Option<ServerMonitor> {
        match &self.gapfill {
            Gapfill::Elsewhere(_) => None,
            Gapfill::OnThread(service) => Some(service.monitor()),
            Gapfill::InIdleLoop(server) => Some(server.monitor()),
        }
    }

    fn demand(&mut self) -> Option<Demand> {
        match &mut self.gapfill {
            Gapfill::Elsewhere(watch) => watch.as_mut().map(ArchiveWatch::demand),
            Gapfill::OnThread(service) => Some(service.demand(&self.waiting.to_prompt)),
            Gapfill::InIdleLoop(server) => Some(server.demand(&self.waiting.to_prompt)),
        }
    }

    fn is_needed(&mut self) -> bool {
        // The ring outlives the publisher, so an archiver elsewhere need not be waited for.
        !matches!(self.gapfill, Gapfill::Elsewhere(_)) && self.demand().is_some_and(|it| self.waiting.lingers(&it))
    }

    /// Marks the end of the stream, lingers, and [closes](Self::close).
    pub fn finish(mut self, linger: Linger) -> Result<(), Error> {
        self.end();
        self.linger(linger, |_| false)?;
        self.close()
    }

    /// Marks the end of the stream.
    pub fn end(&mut self) {
        self.publisher.end();
    }

    /// Goes on with heartbeats and repairs. It cuts that short once `hurry`, which is asked every 10 ms, says so. A
    /// station that is deposed stays only long enough for its last repairs, and then fails.
    pub fn linger(&mut self, linger: Linger, mut hurry: impl FnMut(&Self) -> bool) -> Result<(), Error> {
        let (mut shortest, mut longest) = match linger {
            Linger::UntilSettled => (SHORTEST_LINGER, Duration::MAX),
            Linger::For(duration) => (duration, duration),
        };
        let began = Instant::now();
        while began.elapsed() < longest && (began.elapsed() < shortest || self.is_needed()) {
            match self.wait(LINGER_STEP) {
                Err(_) if self.publisher.is_deposed() => std::thread::sleep(LINGER_STEP / 10),
                waited => waited?,
            }
            if hurry(self) || self.publisher.is_deposed() {
                (shortest, longest) =
                    (shortest.min(HURRIED_LINGER / 10), longest.min(began.elapsed() + HURRIED_LINGER));
            }
        }
        self.check_mandate()
    }

    /// Stops at once, archiving what is left. An archive that is not whole is [`ServerError::NotWhole`].
    pub fn close(self) -> Result<(), Error> {
        drop(self.publisher);
        match self.gapfill {
            Gapfill::Elsewhere(watch) => {
                watch.is_none_or(ArchiveWatch::finish).then_some(()).ok_or(ServerError::NotWhole.into())
            }
            Gapfill::OnThread(service) => Ok(service.finish()?),
            Gapfill::InIdleLoop(server) => Ok(server.finish()?),
        }
    }
}

/// Tries it on a thread of its own, since threads that are started later must not inherit it.
pub(crate) fn check_cpu(options: &Options) -> Result<(), Error> {
    let pin = |cpu| std::thread::spawn(move || tickcast_host::pin_to_core(cpu)).join().unwrap_or(Ok(()));
    Ok(options.core.map_or(Ok(()), pin)?)
}

pub(crate) fn bind(address: SocketAddr, store: Store, tls: Tls, options: &Options) -> Result<Server, ServerError> {
    #[cfg_attr(not(feature = "etcd"), expect(unused_mut))]
    let mut server = Server::bind_with(address, store, tls, options.limits)?;
    #[cfg(feature = "etcd")]
    options.etcd.iter().try_for_each(|etcd| etcd.keep_groups_of(&mut server))?;
    Ok(server)
}

/// A feed file may list every host's server; this host's is the one whose address it has.
pub(crate) fn free_address(feed: &Feed) -> Result<SocketAddr, Error> {
    let address = tickcast_host::own_gapfill_address(feed)?;
    TcpListener::bind(address).map(|_| address).map_err(|cause| Error::Listen { address, cause })
}
