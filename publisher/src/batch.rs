//! One channel's private buffer: frames are built here, logged from here, and sent from here.
//!
//! ```text
//! | room for the echo | datagram 0 | datagram 1 | ...
//!        previous frame^frame, zeros  frame, zeros
//! ```
//!
//! Datagrams lie one stride apart, since segmentation offload cuts a batch at equal sizes. The previous frame is kept
//! just before the first, so that a datagram with an echo is still one slice.

use std::ops::Range;

use tickcast_wire::internal::{Content, FrameBuilder, FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

/// Where the framer's frames go.
pub trait Outlet {
    /// The time to stamp frames with.
    fn wall_clock(&mut self) -> Timestamp;
    /// Logs one frame.
    fn log(&mut self, channel: Channel, frame: &[u8]);
    /// Sends datagrams, each but the last of [`Settings::datagram_bytes`].
    fn send(&mut self, channel: Channel, datagrams: &[u8]);
    /// Tells the log's readers that a heartbeat was sent.
    fn pulse(&mut self, channel: Channel);
}

/// How frames are made.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The session of every frame.
    pub session: Session,
    /// The longest datagram, a multiple of 8.
    pub datagram_bytes: usize,
    /// Whether spare room in a datagram repeats the previous frame.
    pub echo: bool,
    /// Whether frames are marked as history.
    pub history: bool,
}

pub(crate) struct Batch {
    channel: Channel,
    builder: FrameBuilder,
    bytes: Box<[u8]>,
    stride: usize,
    echo: bool,
    /// Where the open frame starts.
    open: usize,
    /// The last sealed frame that is not yet sent.
    sealed: Option<Range<usize>>,
    /// The length of the previous frame, which ends at `stride`; 0 if there is none to repeat.
    echo_bytes: usize,
    /// The clock is read once a batch.
    send_time: Timestamp,
}

impl Batch {
    pub(crate) fn new(settings: &Settings, channel: Channel, next: Seq) -> Self {
        let stride = settings.datagram_bytes;
        let datagrams = tickcast_host::datagrams_per_send(stride);
        Self {
            channel,
            builder: FrameBuilder::new(settings.session, channel, next).with_history(settings.history),
            // Not zeros, so that every page is touched now.
            bytes: vec![1; stride * (1 + datagrams)].into(),
            stride,
            echo: settings.echo,
            open: stride,
            sealed: None,
            echo_bytes: 0,
            send_time: Timestamp(0),
        }
    }

    #[inline]
    pub(crate) fn next_seq(&self) -> Seq {
        self.builder.next_seq()
    }

    /// The message must fit an empty frame. Its topic's previous message is `back` earlier.
    #[inline(always)]
    pub(crate) fn push(&mut self, topic: &[u8], content: &Content<'_>, back: u32, outlet: &mut impl Outlet) {
        while !self.builder.push_parts(&mut self.bytes[self.open..self.open + self.stride], topic, content, back) {
            self.next_frame(outlet);
        }
    }

    /// Seals a full frame, and sends the batch if that fills it.
    #[inline(never)]
    fn next_frame(&mut self, outlet: &mut impl Outlet) {
        let end = self.seal(outlet);
        self.open += self.stride;
        if self.open == self.bytes.len() {
            self.send(outlet);
        } else {
            self.bytes[end..self.open].fill(0);
        }
    }

    /// Logs and sends whatever has been pushed.
    #[inline]
    pub(crate) fn flush(&mut self, outlet: &mut impl Outlet) {
        if !self.builder.is_empty() {
            self.seal(outlet);
            self.send(outlet);
        }
    }

    /// Sends a heartbeat or an end mark after a flush, with the echo if it is the first since the last data.
    pub(crate) fn send_mark(&mut self, kind: FrameKind, logged: bool, outlet: &mut impl Outlet) {
        let mark = self.builder.mark(kind, outlet.wall_clock());
        if logged {
            outlet.log(self.channel, &mark);
        }
        self.bytes[self.stride..][..FrameHeader::BYTES].copy_from_slice(&mark);
        outlet.send(self.channel, self.with_echo(self.stride + FrameHeader::BYTES));
        self.echo_bytes = 0;
    }

    /// Returns where the frame ends.
    #[inline]
    fn seal(&mut self, outlet: &mut impl Outlet) -> usize {
        if self.sealed.is_none() {
            self.send_time = outlet.wall_clock();
        }
        let end = self.open + self.builder.seal(&mut self.bytes[self.open..], self.send_time);
        outlet.log(self.channel, &self.bytes[self.open..end]);
        self.sealed = Some(self.open..end);
        end
    }

    #[inline]
    fn send(&mut self, outlet: &mut impl Outlet) {
        let Some(last) = self.sealed.take() else { return };
        outlet.send(self.channel, self.with_echo(last.end));
        if self.echo {
            self.echo_bytes = last.len();
            self.bytes.copy_within(last, self.stride - self.echo_bytes);
        }
        self.open = self.stride;
    }

    /// The datagrams up to `end`, after the previous frame if all that fits in one.
    #[inline]
    fn with_echo(&self, end: usize) -> &[u8] {
        let start = self.stride - self.echo_bytes;
        &self.bytes[if end - start <= self.stride { start } else { self.stride }..end]
    }
}
