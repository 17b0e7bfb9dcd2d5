//! The publisher's pure core: ticks and time in; frames to log and datagrams to send out.
//!
//! A frame is always logged before it is sent, so the log is never behind the wire. Batching has no timer: a batch is
//! whatever was appended since the last flush.

use std::time::Duration;

use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Feed, Seq, Tick};

use crate::Error;
use crate::batch::{Batch, Outlet, Settings};

/// Heartbeats start soon after the last data, so that a lost last datagram is found quickly, and then slow down.
const FIRST_HEARTBEAT_NS: u64 = 250_000;
const SLOWEST_HEARTBEAT_NS: u64 = 250_000_000;

/// Gives ticks their sequence numbers, and makes frames of them.
pub struct Framer {
    feed: Feed,
    channels: Box<[ChannelFramer]>,
    largest_message_bytes: usize,
    /// A bit for each channel that has something to flush.
    unflushed: u64,
}

struct ChannelFramer {
    batch: Batch,
    /// The next sequence number as of the last poll. A change shows that data was sent, with no clock read per send.
    polled_at: Seq,
    ended_at: Option<Seq>,
    heartbeat_due_ns: u64,
    heartbeat_interval_ns: u64,
}

impl Framer {
    /// A framer whose channels continue at `next`.
    pub fn new(feed: Feed, settings: Settings, next: &[Seq]) -> Self {
        let state = |(channel, &next)| ChannelFramer {
            batch: Batch::new(&settings, channel, next),
            polled_at: next,
            ended_at: None,
            heartbeat_due_ns: 0,
            heartbeat_interval_ns: FIRST_HEARTBEAT_NS,
        };
        Self {
            channels: Channel::all(feed.channels.len()).zip(next).map(state).collect(),
            feed,
            largest_message_bytes: settings.datagram_bytes - FrameHeader::BYTES,
            unflushed: 0,
        }
    }

    /// The sequence number that a channel's next message will get.
    pub fn next_seq(&self, channel: Channel) -> Option<Seq> {
        self.channels.get(channel.index()).map(|state| state.batch.next_seq())
    }

    /// Appends a tick to its channel's batch, which is sent if that fills it, and returns its sequence number. A
    /// watermark goes on every channel, and the first channel's sequence number is returned.
    #[inline(always)]
    pub fn append(&mut self, tick: &Tick<'_>, outlet: &mut impl Outlet) -> Result<Seq, Error> {
        if tick.topic().is_empty() {
            return Ok(self.append_everywhere(tick, outlet));
        }
        let (Some(channel), true) = (self.feed.route(tick.topic()), tick.encoded_len() <= self.largest_message_bytes)
        else {
            return Err(self.refusal(tick.topic(), tick.encoded_len()));
        };
        let batch = &mut self.channels[channel.index()].batch;
        let seq = batch.next_seq();
        batch.push(tick, outlet);
        self.unflushed |= 1 << channel.0;
        Ok(seq)
    }

    #[cold]
    fn append_everywhere(&mut self, tick: &Tick<'_>, outlet: &mut impl Outlet) -> Seq {
        let seq = self.channels[0].batch.next_seq();
        for (index, state) in self.channels.iter_mut().enumerate() {
            state.batch.push(tick, outlet);
            self.unflushed |= 1 << index;
        }
        seq
    }

    #[cold]
    fn refusal(&self, topic: &str, bytes: usize) -> Error {
        match self.feed.route(topic) {
            None => Error::NoChannel(topic.into()),
            Some(_) => Error::TooLarge { bytes, limit: self.largest_message_bytes },
        }
    }

    /// Logs and sends all that has been appended.
    #[inline]
    pub fn flush(&mut self, outlet: &mut impl Outlet) {
        while self.unflushed != 0 {
            self.channels[self.unflushed.trailing_zeros() as usize].batch.flush(outlet);
            self.unflushed &= self.unflushed - 1;
        }
    }

    /// Flushes, sends the heartbeats that are due, and says how long it is until the next.
    #[inline]
    pub fn poll(&mut self, now_ns: u64, outlet: &mut impl Outlet) -> Duration {
        self.flush(outlet);
        let mut due_ns = u64::MAX;
        for (channel, state) in Channel::all(self.channels.len()).zip(&mut self.channels) {
            let next = state.batch.next_seq();
            if std::mem::replace(&mut state.polled_at, next) != next {
                state.heartbeat_interval_ns = FIRST_HEARTBEAT_NS;
                state.heartbeat_due_ns = now_ns + FIRST_HEARTBEAT_NS;
            } else if now_ns >= state.heartbeat_due_ns {
                let kind = if state.ended_at == Some(next) { FrameKind::End } else { FrameKind::Heartbeat };
                outlet.pulse(channel);
                state.batch.send_mark(kind, false, outlet);
                state.heartbeat_interval_ns = (state.heartbeat_interval_ns * 2).min(SLOWEST_HEARTBEAT_NS);
                state.heartbeat_due_ns = now_ns + state.heartbeat_interval_ns;
            }
            due_ns = due_ns.min(state.heartbeat_due_ns);
        }
        Duration::from_nanos(due_ns - now_ns)
    }

    /// Flushes, then logs and sends an end mark on every channel. Heartbeats repeat it until more is appended.
    pub fn end(&mut self, outlet: &mut impl Outlet) {
        self.flush(outlet);
        for state in &mut self.channels {
            let next = state.batch.next_seq();
            if state.ended_at.replace(next) != Some(next) {
                state.batch.send_mark(FrameKind::End, true, outlet);
                state.heartbeat_due_ns = 0;
                state.heartbeat_interval_ns = FIRST_HEARTBEAT_NS;
            }
        }
    }
}
