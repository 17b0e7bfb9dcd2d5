//! The driver: gives the core real sockets and a real clock, on the caller's thread.

use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use tickcast_trust::{Keys, Tls};
use tickcast_wire::{Event, Feed, Pattern, Session, Source};

use crate::connections::Connections;
use crate::engine::{CommitState, Engine};
use crate::hints::Hints;
use crate::monitor::Poster;
use crate::transport::Live;
use crate::{Builder, Error, Monitor, Stats, Wait};

/// How often a spinning subscriber looks at its connections when it expects nothing from them.
const IDLE_POLL_EVERY_NS: u64 = 2_000_000;
const MAINTAIN_EVERY_NS: u64 = 20_000_000;
/// How often a member attends to its lease while the application works through a batch.
const BUSY_MEMBER_EVERY_NS: u64 = 10_000_000;
/// Any other subscriber must only show a publisher that it is getting on, and reads the clock once in so many events.
const BUSY_EVERY_NS: u64 = 250_000_000;
const EVENTS_BETWEEN_CLOCK_READS: u8 = 16;
/// A ring cannot wake a sleeper.
const SHARED_MEMORY_NAP: Duration = Duration::from_millis(1);
/// A call returns after this many turns, even if the feed is busy with topics that are not wanted.
const TURNS_A_CALL: usize = 64;

/// Receives one feed, on the caller's thread.
///
/// Take events with [`next_event`](Source::next_event), [`next_timeout`](Self::next_timeout) or
/// [`try_next`](Self::try_next). Repairs and timers run inside those calls, and nothing runs between them.
pub struct Subscriber {
    pub(crate) engine: Engine,
    pub(crate) live: Live,
    connections: Connections,
    hints: Hints,
    poster: Option<Poster>,
    wait: Wait,
    until_end: bool,
    is_member: bool,
    /// The last turn found something, so the poller may not tell of what is left.
    busy: bool,
    failed: bool,
    /// Events since the last turn, or the last look at the clock.
    untimed_events: u8,
    polled_ns: u64,
    maintained_ns: u64,
}

impl Subscriber {
    /// Starts on the options of a subscriber to `feed`.
    pub fn builder(feed: Feed) -> Builder {
        Builder::new(feed)
    }

    pub(crate) fn open(Builder { mut settings, sockets, wait, cpu, until_end }: Builder) -> Result<Self, Error> {
        cpu.map(tickcast_host::pin_to_core).transpose()?;
        let wait = wait.unwrap_or(if cpu.is_some() { Wait::Spin } else { Wait::Block });
        let (feed, transport, is_member) = (settings.feed.clone(), settings.transport, settings.group.is_some());
        feed.validate()?;
        let (keys, tls) = (Keys::load(&feed)?, Tls::load(&feed)?);
        let servers = tickcast_host::gapfill_servers(&feed)?;
        (settings.servers, settings.client, settings.name) = (servers.len(), tickcast_host::random(), process_name());
        settings.until_end = until_end;
        let now_ns = tickcast_host::monotonic_ns();
        let engine = Engine::new(settings, now_ns)?;
        let hints = Hints::new(&feed, &engine, transport, &servers);
        let connections = Connections::new(servers, tls, engine.connections().len()).map_err(Error::Poll)?;
        let mut live = Live::new(transport, feed, &keys, sockets, wait);
        live.maintain(&engine, connections.poll.registry(), now_ns)?;
        let (busy, failed, polled_ns, maintained_ns) = (true, false, 0, now_ns);
        Ok(Self {
            engine,
            live,
            connections,
            hints,
            poster: None,
            wait,
            until_end,
            is_member,
            busy,
            failed,
            untimed_events: 0,
            polled_ns,
            maintained_ns,
        })
    }

    /// The next event, if one is ready. It never waits.
    #[inline]
    pub fn try_next(&mut self) -> Result<Option<Event<'_>>, Error> {
        Ok(if self.advance()? { self.engine.current(self.live.buffer()) } else { None })
    }

    /// The next event, waiting at most `timeout`. It returns `None` at once when [`is_finished`](Self::is_finished).
    #[inline]
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Event<'_>>, Error> {
        Ok(if self.advance()? || self.wait_for_event(timeout)? {
            self.engine.current(self.live.buffer())
        } else {
            None
        })
    }

    /// Whether it was told to stop at the end, and has reached it.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.until_end && self.engine.is_finished()
    }

    /// For an event loop of the caller's own, with [`Wait::Block`]: once [`try_next`](Self::try_next) has returned
    /// `None`, call it again when the descriptor is readable or after this long.
    pub fn timeout(&self) -> Duration {
        match self.live {
            _ if self.busy => Duration::ZERO,
            Live::SharedMemory(_) => self.engine.time_to_tick().min(SHARED_MEMORY_NAP),
            _ => self.engine.time_to_tick(),
        }
    }

    /// Wants a pattern from the next event on. A channel that this joins starts live. Returns whether it is new.
    pub fn add_pattern(&mut self, pattern: Pattern) -> Result<bool, Error> {
        self.change_pattern(pattern, true)
    }

    /// Stops wanting a pattern, and leaves any channel that is no longer needed. Returns whether it was there.
    pub fn remove_pattern(&mut self, pattern: &Pattern) -> Result<bool, Error> {
        self.change_pattern(pattern.clone(), false)
    }

    /// Whether a member should [`commit`](Self::commit) now: time has passed, or others wait for its slots.
    #[inline]
    pub fn commit_is_due(&self) -> bool {
        self.engine.commit_is_due()
    }

    /// Starts to commit every event that has been taken, without waiting. It does nothing outside a group.
    pub fn commit(&mut self) {
        self.engine.commit();
    }

    /// Keeps a member's lease, and makes hand-overs wait, without taking an event or counting any as processed. Call it
    /// several times a second during work that takes longer than that, for as long as the work is getting on.
    pub fn keep_lease(&mut self) -> Result<(), Error> {
        self.engine.set_working(true);
        let now_ns = tickcast_host::monotonic_ns();
        self.engine.skip_to(now_ns);
        let attended = self.attend(now_ns, true);
        self.engine.set_working(false);
        if self.engine.can_receive() {
            self.busy |= self.live.receive(&mut self.engine);
        }
        attended.map(drop)
    }

    /// Commits, and waits until gap-fill says that the offsets would survive power loss.
    pub fn commit_and_wait(&mut self, timeout: Duration) -> Result<(), Error> {
        self.commit();
        self.await_commit(timeout)
    }

    /// The session that it is on, once there has been contact. Store it with any offsets that you keep yourself.
    pub fn session(&self) -> Option<Session> {
        self.engine.session()
    }

    /// How many messages are known to exist and wait for a repair or a replay.
    pub fn lag(&self) -> u64 {
        self.engine.view().lag()
    }

    /// Its counters. This makes a system call for each socket.
    pub fn stats(&self) -> Stats {
        Stats { kernel_drops: self.live.kernel_drops(), rejected: self.live.rejected(), ..self.engine.stats() }
    }

    /// A handle by which other threads can watch it, even while this one is stuck. From then on it posts its state
    /// every 25 ms, and its counters every 64 events as well.
    pub fn monitor(&mut self) -> Monitor {
        let poster = self.poster.get_or_insert_with(Poster::new);
        poster.post(&self.engine, &self.live);
        poster.monitor()
    }

    pub(crate) fn post(&mut self) {
        self.poster.iter_mut().for_each(|poster| poster.post(&self.engine, &self.live));
    }

    pub(crate) fn await_commit(&mut self, timeout: Duration) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            self.attend(tickcast_host::monotonic_ns(), true)?;
            let why = match self.engine.commit_state() {
                CommitState::Stored => return Ok(()),
                CommitState::Replaced => "another member has taken this one's place".into(),
                CommitState::Pending(why) if began.elapsed() >= timeout => {
                    why.unwrap_or_else(|| "gap-fill did not answer in time".into())
                }
                CommitState::Pending(_) => {
                    self.connections.wait(Duration::from_millis(1), &mut self.engine).map_err(Error::Poll)?;
                    continue;
                }
            };
            return Err(Error::NotCommitted(why));
        }
    }

    pub(crate) fn change_pattern(&mut self, pattern: Pattern, wanted: bool) -> Result<bool, Error> {
        let now_ns = tickcast_host::monotonic_ns();
        self.engine.set_time(now_ns);
        let changed = self.engine.change_pattern(pattern, wanted)?;
        self.poster.iter_mut().for_each(|poster| poster.is_outdated = true);
        self.live.maintain(&self.engine, self.connections.poll.registry(), now_ns).map(|()| changed)
    }

    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        self.untimed_events += 1;
        if self.is_member || self.untimed_events == EVENTS_BETWEEN_CLOCK_READS {
            self.attend_if_long_busy()?;
        }
        if let Some(poster) = &mut self.poster
            && !self.engine.is_drained()
        {
            poster.count_event(&self.engine);
        }
        if self.engine.advance(self.live.buffer()) { Ok(true) } else { self.fetch() }
    }

    /// A member pays for a clock read at each event: a slow application must not cost it its lease, nor be given events
    /// after it has lapsed.
    fn attend_if_long_busy(&mut self) -> Result<(), Error> {
        self.untimed_events = 0;
        if self.engine.is_drained() {
            return Ok(());
        }
        let now_ns = tickcast_host::monotonic_ns();
        let every_ns = if self.is_member { BUSY_MEMBER_EVERY_NS } else { BUSY_EVERY_NS };
        if now_ns - self.polled_ns < every_ns {
            return Ok(());
        }
        self.engine.skip_to(now_ns);
        self.attend(now_ns, true).map(drop)
    }

    /// Takes turns until there is an event, or nothing more to read.
    fn fetch(&mut self) -> Result<bool, Error> {
        self.untimed_events = 0;
        for _ in 0..TURNS_A_CALL {
            if self.is_finished() {
                break;
            }
            let now_ns = tickcast_host::monotonic_ns();
            let eager =
                self.wait == Wait::Block || matches!(self.live, Live::Tcp { .. }) || self.engine.awaits_answer();
            self.busy = self.attend(now_ns, eager || now_ns - self.polled_ns >= IDLE_POLL_EVERY_NS)?;
            // Live frames are read in every turn, so that a long replay does not starve them; but not over frames that
            // are still to be taken from the same buffer.
            if self.engine.can_receive() {
                self.busy |= self.live.receive(&mut self.engine);
            }
            if self.engine.advance(self.live.buffer()) {
                self.busy = true;
                return Ok(true);
            } else if !self.busy {
                break;
            }
        }
        Ok(false)
    }

    /// Everything but the live feed: the clock, the connections and the timers. Returns whether anything was read.
    #[inline]
    fn attend(&mut self, now_ns: u64, poll: bool) -> Result<bool, Error> {
        if self.failed {
            return Err(Error::Stopped);
        }
        self.engine.set_time(now_ns);
        if poll {
            self.polled_ns = now_ns;
            self.connections.wait(Duration::ZERO, &mut self.engine).map_err(Error::Poll)?;
        }
        let session = self.engine.session();
        let read = self.connections.read(&mut self.engine);
        if self.engine.tick() || read {
            self.connections.write(&mut self.engine);
            if let Some(error) = self.engine.take_error() {
                self.failed = true;
                return Err(error);
            }
            // A new session's rings are opened at once, or what is logged meanwhile would depend on gap-fill.
            if now_ns - self.maintained_ns >= MAINTAIN_EVERY_NS || self.engine.session() != session {
                self.maintained_ns = now_ns;
                self.live.maintain(&self.engine, self.connections.poll.registry(), now_ns)?;
                self.hints.check(&self.engine, self.live.rejected() > 0, self.connections.has_tls_fault(), now_ns);
                self.post();
            }
        }
        Ok(read)
    }

    pub(crate) fn wait_for_event(&mut self, timeout: Duration) -> Result<bool, Error> {
        let deadline_ns = self.engine.time_ns().saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        while self.engine.time_ns() < deadline_ns && !self.is_finished() {
            if self.wait == Wait::Block && !self.busy {
                let left = Duration::from_nanos(deadline_ns - self.engine.time_ns());
                self.connections.wait(self.timeout().min(left), &mut self.engine).map_err(Error::Poll)?;
            }
            if self.fetch()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Such as `pricer[4242]@host7`.
fn process_name() -> String {
    let [program, host] =
        ["/proc/self/comm", "/proc/sys/kernel/hostname"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
    format!("{}[{}]@{}", program.trim(), std::process::id(), host.trim())
}

impl Source for Subscriber {
    type Error = Error;

    #[inline]
    fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        self.next_timeout(Duration::MAX)
    }
}

/// An epoll descriptor, readable when the subscriber has work. See [`Subscriber::timeout`].
impl AsRawFd for Subscriber {
    fn as_raw_fd(&self) -> RawFd {
        self.connections.poll.as_raw_fd()
    }
}
