//! The reorder buffer: frames that arrived beyond a gap, in fixed memory.
//!
//! Bytes are used and freed in order of arrival, which is nearly the order of delivery. A frame that does not fit is
//! simply not kept; it becomes a gap, and gap-fill has it.

use std::collections::VecDeque;

use tickcast_wire::internal::Frame;
use tickcast_wire::{Seq, Via};

use crate::engine::delivery::{Arrival, Delivery};

/// Touched in advance. The buffer starts over whenever it empties, so ordinary repairs stay within this.
const WARM_BYTES: usize = 256 << 10;
/// The least that a frame is charged, which bounds the index.
const SMALLEST_CHARGE_BYTES: usize = 96;
/// How many frames are looked at again, after a repair, for messages that it has freed. The rest wait their turn.
const RESCAN_FRAMES: usize = 256;

struct Entry {
    /// Where it starts, which is `skipped` before its first message.
    start: Seq,
    skipped: u32,
    offset: u32,
    count: u8,
    via: Via,
    /// A bit for each message that was delivered ahead of its turn.
    early: [u64; 4],
}

impl Entry {
    fn first(&self) -> Seq {
        self.start + self.skipped.into()
    }

    fn end(&self) -> Seq {
        self.first() + self.count.into()
    }

    fn was_early(&self, seq: Seq) -> bool {
        let index = (seq - self.first()) as usize;
        seq >= self.first() && self.early.get(index / 64).is_some_and(|bits| bits >> (index % 64) & 1 == 1)
    }
}

#[derive(Default)]
pub(super) struct ReorderBuffer {
    bytes: Box<[u8]>,
    /// Bytes ever used and ever freed.
    used: usize,
    freed: usize,
    /// Sorted by sequence number.
    entries: VecDeque<Entry>,
    /// In order of arrival: each frame's end, and `used` after it.
    arrivals: VecDeque<(Seq, usize)>,
    /// Two frames have had a sequence number in common, which a publisher's own never do.
    has_overlap: bool,
}

impl ReorderBuffer {
    pub(super) fn new(capacity_bytes: usize) -> Self {
        let mut bytes = vec![0; capacity_bytes].into_boxed_slice();
        bytes[..WARM_BYTES.min(capacity_bytes)].fill(1);
        let frames = capacity_bytes / SMALLEST_CHARGE_BYTES;
        let (entries, arrivals) = (VecDeque::with_capacity(frames), VecDeque::with_capacity(frames));
        Self { bytes, entries, arrivals, ..Self::default() }
    }

    /// Whether repairs that cannot be delivered at once are worth asking for.
    pub(super) fn has_room_for_repairs(&self) -> bool {
        self.used - self.freed < self.bytes.len() / 16 * 15
    }

    /// Keeps a frame, if there is room. Live frames leave some for repairs.
    pub(super) fn insert(&mut self, Arrival { frame, via, .. }: Arrival<'_>) -> bool {
        let (capacity, charge) = (self.bytes.len(), frame.length().max(SMALLEST_CHARGE_BYTES));
        let start =
            if self.used % capacity + charge > capacity { self.used.next_multiple_of(capacity) } else { self.used };
        if start + charge - self.freed > if via == Via::Live { capacity / 8 * 7 } else { capacity } {
            return false;
        }
        let at = start % capacity;
        self.bytes[at..at + frame.length()].copy_from_slice(frame.as_bytes());
        self.used = start + charge;
        self.arrivals.push_back((frame.end(), self.used));
        let index = self.entries.partition_point(|entry| entry.start < frame.start());
        self.has_overlap |= self.entries.get(index).is_some_and(|after| after.start < frame.end())
            || index > 0 && self.entries[index - 1].end() > frame.start();
        let (start, skipped) = (frame.start(), frame.skip().map_or(0, |skip| skip.count));
        let entry = Entry { start, skipped, offset: at as u32, count: frame.count(), via, early: [0; 4] };
        self.entries.insert(index, entry);
        true
    }

    /// Whether a frame here has the message `next`, or lies before it.
    pub(super) fn reaches(&self, next: Seq) -> bool {
        self.entries.front().is_some_and(|entry| entry.start <= next)
    }

    /// Delivers the first frame from `next` on, and returns the sequence number after it.
    pub(super) fn deliver_first(&mut self, next: Seq, delivery: &mut Delivery) -> Seq {
        let Some(entry) = self.entries.front() else { return next };
        let frame = frame_of(&self.bytes, entry);
        if frame.start() == next && entry.early == [0; 4] && !self.has_overlap {
            delivery.push_frame(Arrival { frame, via: entry.via, buffer_offset: None });
        } else {
            delivery.push_skipped(frame.channel(), next..frame.first());
            let due =
                frame.messages(entry.via).filter(|message| message.seq() >= next && !self.was_early(message.seq()));
            due.for_each(|message| delivery.push_message(&message, true));
        }
        let next = next.max(entry.end());
        self.forget_before(next);
        next
    }

    /// Delivers each message whose topic's previous one is neither missing nor waiting, from the frame at `from` on.
    pub(super) fn deliver_early(&mut self, from: Seq, next: Seq, delivery: &mut Delivery) {
        if self.has_overlap {
            return;
        }
        let from = self.entries.partition_point(|entry| entry.start < from);
        for index in from..self.entries.len().min(from + RESCAN_FRAMES) {
            for message in frame_of(&self.bytes, &self.entries[index]).messages(self.entries[index].via) {
                let waiting = message.seq() >= next && !self.entries[index].was_early(message.seq());
                if waiting
                    && !delivery.is_full()
                    && message.predecessor().is_some_and(|seq| seq < next || self.was_early(seq))
                {
                    let bit = (message.seq() - self.entries[index].first()) as usize;
                    self.entries[index].early[bit / 64] |= 1 << (bit % 64);
                    delivery.push_message(&message, false);
                }
            }
        }
    }

    fn was_early(&self, seq: Seq) -> bool {
        let after = self.entries.partition_point(|entry| entry.start <= seq);
        let from = if self.has_overlap { 0 } else { after.saturating_sub(1) };
        self.entries.range(from..after).any(|entry| entry.was_early(seq))
    }

    /// The end of the last frame with a message that was delivered ahead of its turn, and so must not come again.
    pub(super) fn early_end(&self) -> Option<Seq> {
        self.entries.iter().rfind(|entry| entry.early != [0; 4]).map(Entry::end)
    }

    /// Whether a frame here stands for messages that a server left out.
    pub(super) fn has_skipped(&self) -> bool {
        self.entries.iter().any(|entry| entry.skipped > 0)
    }

    /// Lets what was delivered ahead of its turn come again.
    pub(super) fn forget_early(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.early = [0; 4]);
    }

    pub(super) fn forget_before(&mut self, next: Seq) {
        while self.entries.front().is_some_and(|entry| entry.end() <= next) {
            self.entries.pop_front();
        }
        if self.entries.is_empty() {
            return self.clear();
        }
        while let Some(&(_, used)) = self.arrivals.front().filter(|(end, _)| *end <= next) {
            self.freed = used;
            self.arrivals.pop_front();
        }
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.arrivals.clear();
        self.used = 0;
        self.freed = 0;
        self.has_overlap = false;
    }
}

fn frame_of<'a>(bytes: &'a [u8], entry: &Entry) -> Frame<'a> {
    Frame::already_checked(&bytes[entry.offset as usize..]).expect("the frame was checked when it arrived")
}
