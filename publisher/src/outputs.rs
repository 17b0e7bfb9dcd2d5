//! The real [`Outlet`]: each channel's ring and sockets.

use std::time::{Duration, Instant};

use tickcast_ring::{ArchiveGate, Position, RingWriter};
use tickcast_wire::{Channel, Timestamp};

use crate::framer::Outlet;
use crate::lease::LeaseGuard;
use crate::line::Line;

/// An archiver that has not moved for this long is taken to be stuck, and is not waited for until it moves again.
const ARCHIVER_PATIENCE: Duration = Duration::from_millis(250);

/// What a publisher has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Events that were given a number.
    pub published: u64,
    /// Bytes handed to the kernel, on all lines.
    pub sent_bytes: u64,
    /// Datagrams that the kernel refused, or dropped at a full transmit queue. Their frames are logged all the same.
    pub send_errors: u64,
    /// Times that a full ring waited for the archiver.
    pub archive_waits: u64,
}

pub(crate) struct Output {
    pub(crate) ring: RingWriter,
    pub(crate) lines: Vec<Line>,
    /// Where the archiver was when the publisher gave up on it.
    pub(crate) stuck_at: Option<Position>,
}

pub(crate) struct Outputs {
    pub(crate) channels: Box<[Output]>,
    pub(crate) gate: ArchiveGate,
    pub(crate) lease: LeaseGuard,
    pub(crate) stats: Stats,
    /// The count of published events at which the publisher must look up: to reserve numbers, or to refuse the event.
    pub(crate) reserved_until: u64,
    /// Frames logged since the last send.
    pub(crate) batch_frames: u32,
}

impl Outputs {
    pub(crate) fn check_lease(&mut self) {
        self.lease.check();
        if self.lease.is_deposed {
            self.reserved_until = 0;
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
                (held, moved) = (now_held, Instant::now());
            } else if moved.elapsed() > ARCHIVER_PATIENCE {
                output.stuck_at = Some(held);
            }
        }
        self.check_lease();
    }
}

impl Outlet for Outputs {
    #[inline]
    fn wall_clock(&mut self) -> Timestamp {
        let now = Timestamp::now();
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
        if self.lease.is_deposed {
            return;
        }
        for line in &mut self.channels[channel.index()].lines {
            line.send(datagrams, &mut self.stats);
        }
    }

    fn pulse(&mut self, channel: Channel) {
        if !self.lease.is_deposed {
            self.channels[channel.index()].ring.pulse();
        }
    }
}
