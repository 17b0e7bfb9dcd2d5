//! Takes packets from one queue's socket, one at a time, and gives each buffer back before it takes the next.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::card::HEADROOM_BYTES;
use super::gauge::QueueView;
use super::socket::{Layout, Socket};

/// Enough for a lone quote with its echo.
const PREFETCHED_BYTES: usize = 256;

pub(super) struct ReceiveQueue {
    pub(super) socket: Socket,
    /// How many packets have been taken. Each is given back in its turn, so this gives the fill ring's index too.
    taken: u32,
    buffers: u32,
    buffer_bytes: usize,
    /// The buffer of the packet that was taken last.
    last_buffer: u64,
    pub(super) is_active: bool,
}

impl ReceiveQueue {
    pub(super) fn new(socket: Socket, layout: Layout) -> Self {
        let (buffers, buffer_bytes) = (layout.buffers(), layout.buffer_bytes);
        Self { socket, taken: 0, buffers, buffer_bytes, last_buffer: 0, is_active: false }
    }

    /// The next packet, which the kernel leaves alone until it is [given back](Self::give_back).
    #[inline]
    pub(super) fn take(&mut self) -> Option<NonNull<[u8]>> {
        let Socket { packets, fill, buffers, .. } = &self.socket;
        let is_empty = packets.producer().load(Acquire) == self.taken;
        // Another CPU writes both the descriptor and the packet. Buffers are filled in the order that they were given, so
        // both can be fetched together with the index that announces them.
        let expected = fill.entry(self.taken).load(Relaxed) as usize + HEADROOM_BYTES;
        (0..PREFETCHED_BYTES).step_by(64).for_each(|at| buffers.prefetch(expected + at));
        let descriptor = packets.entry(self.taken);
        let (offset, bytes) = std::hint::black_box((descriptor.offset.load(Relaxed), descriptor.bytes.load(Relaxed)));
        if is_empty {
            return None;
        }
        self.last_buffer = offset & !(self.buffer_bytes as u64 - 1);
        self.is_active = true;
        Some(buffers.part(offset as usize, bytes as usize))
    }

    /// Called once for each packet that was taken.
    #[inline]
    pub(super) fn give_back(&mut self) {
        let Socket { packets, fill, .. } = &self.socket;
        fill.entry(self.taken.wrapping_add(self.buffers)).store(self.last_buffer, Relaxed);
        self.taken = self.taken.wrapping_add(1);
        packets.consumer().store(self.taken, Release);
        fill.producer().store(self.taken.wrapping_add(self.buffers), Release);
    }

    pub(super) fn view(&self) -> QueueView {
        let Socket { descriptor, packets, .. } = &self.socket;
        QueueView { descriptor: descriptor.clone(), packets: packets.clone(), buffer_bytes: self.buffer_bytes }
    }
}
