//! A TCP connection: bytes in order, late or cut short, but never changed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::MS;
use crate::network::Network;

pub(crate) const TO_SERVER: usize = 0;
pub(crate) const TO_CLIENT: usize = 1;
const WINDOW_BYTES: usize = 256 << 10;

pub(crate) type Socket = Rc<RefCell<Connection>>;

pub(crate) struct Connection {
    pub(crate) client: usize,
    /// Nothing arrives before this: the handshake, or a partition.
    pub(crate) blocked_until_ns: u64,
    /// When both ends find it closed.
    reset_ns: u64,
    /// Each way's segments, with their times of arrival.
    segments: [VecDeque<(u64, Vec<u8>)>; 2],
}

impl Connection {
    pub(crate) fn open(client: usize, blocked_until_ns: u64) -> Socket {
        Rc::new(RefCell::new(Self { client, blocked_until_ns, reset_ns: u64::MAX, segments: Default::default() }))
    }

    /// How much more the server may send.
    pub(crate) fn window(&self) -> usize {
        WINDOW_BYTES.saturating_sub(self.segments[TO_CLIENT].iter().map(|(_, bytes)| bytes.len()).sum())
    }

    pub(crate) fn send(&mut self, way: usize, mut bytes: &[u8], network: &mut Network, now_ns: u64) {
        while !bytes.is_empty() && self.reset_ns == u64::MAX {
            let (segment, rest) = bytes.split_at(bytes.len().min(network.rng.usize(1..8000)));
            let stall_ns = if network.happens("stall", network.rates.stalls) { 200 * MS } else { 0 };
            let arrival_ns = self.in_turn_ns(way, now_ns + network.delay_ns + stall_ns);
            let mut length = segment.len();
            if network.happens("cut", network.rates.cuts) {
                length = network.rng.usize(..length);
                self.reset_ns = arrival_ns;
            }
            self.segments[way].push_back((arrival_ns, segment[..length].into()));
            bytes = rest;
        }
    }

    pub(crate) fn receive(&mut self, way: usize, now_ns: u64) -> Option<Vec<u8>> {
        self.segments[way].front().filter(|(at_ns, _)| *at_ns <= now_ns.min(self.reset_ns))?;
        self.segments[way].pop_front().map(|(_, bytes)| bytes)
    }

    /// Closes it, after what has been sent this way.
    pub(crate) fn close(&mut self, way: usize, now_ns: u64) {
        self.reset(self.in_turn_ns(way, now_ns));
    }

    pub(crate) fn reset(&mut self, at_ns: u64) {
        self.reset_ns = self.reset_ns.min(at_ns);
    }

    pub(crate) fn is_reset(&self, now_ns: u64) -> bool {
        now_ns >= self.reset_ns
    }

    /// When the receiver of this way next has news.
    pub(crate) fn due_ns(&self, way: usize) -> u64 {
        self.segments[way].front().map_or(u64::MAX, |(at_ns, _)| *at_ns).min(self.reset_ns)
    }

    fn in_turn_ns(&self, way: usize, at_ns: u64) -> u64 {
        self.segments[way].back().map_or(0, |(last_ns, _)| *last_ns).max(at_ns).max(self.blocked_until_ns)
    }
}
