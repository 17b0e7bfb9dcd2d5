//! Reads the publisher's rings, or a mirror's, as a live feed. Being lapped is an ordinary gap.

use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use tickcast_ring::{Lapped, NoRing, Position, RingChoice, RingReader, Sleeper};
use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Session, Timestamp};

use crate::engine::{ChannelSet, Engine};

/// Small enough to stay in the processor's nearest caches between the copy and the application.
const READ_BYTES: usize = 16 << 10;
const CHECK_EVERY_NS: u64 = 50_000_000;
/// Its events only end a sleep.
const RINGS: Token = Token(usize::MAX / 2);

struct Ring {
    reader: RingReader,
    session: Session,
    channel: Channel,
    position: Position,
    pulse: u64,
}

/// See [`Live`](super::Live) for the layout.
#[repr(C)]
pub(crate) struct SharedMemory {
    pub(super) buffer: Box<[u8]>,
    spins: bool,
    rings: Vec<Ring>,
    /// One for each channel that is followed.
    choices: Vec<(Channel, RingChoice)>,
    turn: usize,
    checked: Option<(Session, ChannelSet, u64)>,
    /// `None` for a subscriber that spins, which thus costs the writer nothing.
    sleeper: Option<Sleeper>,
    longest_sleep: Duration,
    /// As of the last check, unless there was simply none.
    pub(super) no_ring: Option<NoRing>,
}

impl SharedMemory {
    pub(super) fn new(spins: bool) -> Self {
        let buffer = vec![1; READ_BYTES].into();
        Self {
            buffer,
            spins,
            rings: Vec::new(),
            choices: Vec::new(),
            turn: 0,
            checked: None,
            sleeper: None,
            longest_sleep: Duration::ZERO,
            no_ring: None,
        }
    }

    /// Once this has returned `false`, the poller wakes for whatever comes next.
    #[inline]
    pub(super) fn receive(&mut self, engine: &mut Engine) -> bool {
        self.read(engine) || !self.spins && self.prepare_to_sleep(engine.time_ns())
    }

    /// As of the last [`receive`](Self::receive) that found nothing.
    pub(crate) fn longest_sleep(&self) -> Duration {
        self.longest_sleep
    }

    /// Returns whether there is news after all.
    fn prepare_to_sleep(&mut self, now_ns: u64) -> bool {
        let Some(sleeper) = &mut self.sleeper else { return false };
        self.longest_sleep = sleeper.prepare(self.rings.iter().map(|ring| (ring.channel, &ring.reader)), now_ns);
        self.has_unread()
    }

    pub(super) fn has_unread(&self) -> bool {
        self.rings.iter().any(|ring| ring.reader.head() != ring.position || ring.reader.pulse() != ring.pulse)
    }

    #[inline]
    fn read(&mut self, engine: &mut Engine) -> bool {
        for _ in 0..self.rings.len() {
            self.turn = if self.turn + 1 < self.rings.len() { self.turn + 1 } else { 0 };
            let ring = &mut self.rings[self.turn];
            if !ring.reader.has_news(ring.position) && ring.reader.pulse() == ring.pulse {
                continue;
            }
            let length = match ring.reader.read(&mut ring.position, &mut self.buffer) {
                Ok(0) if ring.reader.pulse() == ring.pulse => continue,
                Ok(0) | Err(Lapped) => ring.heartbeat(&mut self.buffer),
                Ok(length) => length,
            };
            if length > 0 {
                engine.frames(ring.channel, 0, &self.buffer[..length], 0, false);
            }
            return true;
        }
        false
    }

    pub(super) fn maintain(&mut self, engine: &Engine, registry: &Registry, now_ns: u64) {
        if !self.spins && self.sleeper.is_none() {
            let sleeper =
                Sleeper::new(|fd| registry.register(&mut SourceFd(&fd.as_raw_fd()), RINGS, Interest::READABLE));
            self.sleeper = Some(sleeper);
        }
        let Some(session) = engine.session() else { return };
        let (channels, round) = (engine.channels(), now_ns / CHECK_EVERY_NS);
        let before = self.checked.replace((session, channels, round));
        if before == Some((session, channels, round)) {
            return;
        } else if before.is_none_or(|before| (before.0, before.1) != (session, channels)) {
            self.choices = channels.iter().map(|channel| (channel, RingChoice::new(session, channel))).collect();
        }
        self.rings.retain(|ring| ring.session == session && channels.contains(ring.channel) && !ring.is_finished());
        self.no_ring = None;
        for (channel, choice) in &mut self.choices {
            let at_head = |reader| Ring::at_head(reader, session, *channel);
            match self.rings.iter_mut().find(|ring| ring.channel == *channel) {
                None => match choice.first() {
                    Ok(reader) => self.rings.push(at_head(reader)),
                    Err(NoRing::Absent) => {}
                    Err(why) => self.no_ring = Some(why),
                },
                Some(ring) => {
                    if let Some(reader) = choice.better_than(&ring.reader, Duration::from_nanos(now_ns)) {
                        *ring = at_head(reader);
                    }
                }
            }
        }
    }
}

impl Ring {
    fn at_head(reader: RingReader, session: Session, channel: Channel) -> Self {
        Self { position: reader.head(), pulse: reader.pulse(), reader, session, channel }
    }

    /// Whether it has been read to its end, and nothing live will follow there.
    fn is_finished(&self) -> bool {
        self.position == self.reader.head() && (self.reader.is_removed() || !RingChoice::is_usable(&self.reader))
    }

    /// Makes the heartbeat that the publisher would have multicast, for the position that reading goes on from.
    #[cold]
    fn heartbeat(&mut self, buffer: &mut [u8]) -> usize {
        let (pulse, state) = (self.reader.pulse(), self.reader.state());
        if self.position < state.head && self.reader.header_at(self.position).is_ok() {
            // More has been logged meanwhile, and comes first.
            return self.reader.read(&mut self.position, buffer).unwrap_or(0);
        }
        self.pulse = pulse;
        self.position = state.head;
        let kind = if state.ended { FrameKind::End } else { FrameKind::Heartbeat };
        let mark = FrameHeader::new(kind, self.session, self.channel, state.available.end).mark(Timestamp::now());
        buffer[..mark.len()].copy_from_slice(&mark);
        mark.len()
    }
}
