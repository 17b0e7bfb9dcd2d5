//! The real [`Outlet`]: each channel's ring and lines.

use std::time::{Duration, Instant};

use tickcast_ring::{ArchiveGate, Position, RingReader, RingWriter};
use tickcast_wire::{Channel, Timestamp};

use crate::Stats;
use crate::batch::Outlet;
use crate::lease::LeaseGuard;
use crate::lines::Lines;

/// An archiver that has not moved for this long is taken to be stuck, and is not waited for until it moves again.
const ARCHIVER_TIMEOUT: Duration = Duration::from_millis(250);

struct ChannelLog {
    ring: RingWriter,
    /// Where the archiver was when the publisher gave up on it.
    stuck_at: Option<Position>,
}

pub(crate) struct Outputs {
    channels: Box<[ChannelLog]>,
    gate: ArchiveGate,
    /// Frames logged since the last send.
    batch_frames: u32,
    pub(crate) lines: Lines,
    pub(crate) lease: LeaseGuard,
    pub(crate) stats: Stats,
    /// The count of published events at which the publisher must reserve more sequence numbers, or refuse the event.
    pub(crate) reserved_until: u64,
}

impl Outputs {
    pub(crate) fn new(rings: Vec<RingWriter>, gate: ArchiveGate, lines: Lines, lease: LeaseGuard) -> Self {
        let channels = rings.into_iter().map(|ring| ChannelLog { ring, stuck_at: None }).collect();
        Self { channels, gate, batch_frames: 0, lines, lease, stats: Stats::default(), reserved_until: 0 }
    }

    pub(crate) fn rings(&self) -> Vec<RingReader> {
        self.channels.iter().map(|channel| channel.ring.reader()).collect()
    }

    pub(crate) fn check_sleepers(&mut self) {
        self.channels.iter_mut().for_each(|channel| channel.ring.check_sleepers());
    }

    pub(crate) fn check_lease(&mut self) {
        self.lease.check();
        if self.lease.is_deposed {
            self.reserved_until = 0;
            self.channels.iter_mut().for_each(|channel| channel.ring.set_repair_route(None));
        }
    }

    #[cold]
    fn wait_for_archive(&mut self, channel: Channel, bytes: usize) {
        let output = &mut self.channels[channel.index()];
        let (mut held, mut moved) = (self.gate.held(channel), Instant::now());
        self.stats.archive_waits += u64::from(output.stuck_at != Some(held));
        while output.stuck_at != Some(held) && !output.ring.can_append(bytes, held) {
            std::thread::sleep(Duration::from_micros(50));
            self.lease.check();
            let now_held = self.gate.held(channel);
            if now_held != held {
                held = now_held;
                moved = Instant::now();
            } else if moved.elapsed() > ARCHIVER_TIMEOUT {
                output.stuck_at = Some(held);
            }
        }
        self.check_lease();
    }
}

impl Outlet for Outputs {
    #[inline]
    fn wall_clock(&mut self) -> Timestamp {
        let now = Timestamp(tickcast_host::wall_clock_ns());
        if self.lease.is_due(now) {
            self.check_lease();
        }
        now
    }

    #[inline]
    fn log(&mut self, channel: Channel, frame: &[u8]) {
        if self.lease.is_deposed {
            return;
        }
        self.batch_frames += 1;
        if !self.channels[channel.index()].ring.can_append(frame.len(), self.gate.held(channel)) {
            self.wait_for_archive(channel, frame.len());
            if self.lease.is_deposed {
                return;
            }
        }
        self.channels[channel.index()].ring.append(frame);
    }

    #[inline]
    fn send(&mut self, channel: Channel, datagrams: &[u8]) {
        // The clock was read for the first frame, which may be long ago.
        if std::mem::take(&mut self.batch_frames) > 1 {
            self.check_lease();
        }
        if !self.lease.is_deposed {
            self.lines.send(channel, datagrams, &mut self.stats);
        }
        if self.channels[channel.index()].ring.wake() {
            self.stats.wake_calls += 1;
        }
    }

    fn pulse(&mut self, channel: Channel) {
        if !self.lease.is_deposed {
            self.channels[channel.index()].ring.pulse();
        }
    }
}
