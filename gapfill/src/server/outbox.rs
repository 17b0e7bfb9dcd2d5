//! The whole frames that wait for one connection's socket. Its memory is kept while it is busy, and only then.

use std::mem;
use std::ops::Range;

use tickcast_wire::Seq;
use tickcast_wire::internal::control::Reply;
use tickcast_wire::internal::{FrameHeader, Skip};

/// What an idle outbox keeps, so that a repair allocates nothing.
const IDLE_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
    /// Data has been added since its client last cleared this.
    pub(super) has_new_data: bool,
}

impl Outbox {
    pub(super) fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    pub(super) fn len(&self) -> usize {
        self.unsent().len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn reply(&mut self, reply: &Reply) {
        reply.encode(&mut self.bytes);
    }

    pub(super) fn mark(&mut self, frame: &[u8]) {
        self.bytes.extend_from_slice(frame);
    }

    pub(super) fn data(&mut self, frames: &[u8]) {
        self.bytes.extend_from_slice(frames);
        self.has_new_data = true;
    }

    pub(super) fn excerpt(&mut self, skip: Skip, of: &FrameHeader, run: Range<Seq>, messages: &[u8]) {
        of.write_excerpt(skip, run, messages, &mut self.bytes);
        self.has_new_data = true;
    }

    /// As `data`, with no copy if it can.
    pub(super) fn adopt(&mut self, frames: Vec<u8>) {
        if self.is_empty() {
            self.bytes = frames;
            self.sent = 0;
            self.has_new_data = true;
        } else {
            self.data(&frames);
        }
    }

    pub(super) fn advance(&mut self, count: usize) {
        self.sent += count.min(self.len());
        // Moving no more than was sent keeps the cost linear.
        if self.sent >= self.len() {
            self.bytes.drain(..mem::take(&mut self.sent));
        }
    }

    pub(super) fn shrink(&mut self) {
        self.bytes.shrink_to(IDLE_BYTES);
    }
}
