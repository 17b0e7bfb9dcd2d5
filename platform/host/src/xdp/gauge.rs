//! The kernel's counters for a receiver's AF_XDP sockets, which any thread may read.

use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::net::sockopt::xdp_statistics;

use super::fork::CloseOnFork;
use super::memory::{Descriptor, Ring};
use crate::datagram::QueueCounters;

/// One socket, which this keeps open.
pub(super) struct QueueView {
    pub(super) descriptor: Arc<CloseOnFork>,
    pub(super) packets: Ring<Descriptor>,
    pub(super) buffer_bytes: usize,
}

/// The receiver keeps it up to date, so it follows sockets that are opened later, and keeps none from closing.
#[derive(Default)]
pub(super) struct XdpGauge(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    open: Vec<QueueView>,
    /// The drops on sockets that are closed.
    earlier_drops: u64,
}

impl QueueCounters for XdpGauge {
    fn drops(&self) -> u64 {
        let queues = self.lock();
        queues.earlier_drops + queues.open.iter().map(QueueView::drops).sum::<u64>()
    }

    fn queued_bytes(&self) -> u64 {
        self.lock().open.iter().map(QueueView::queued_bytes).sum()
    }
}

impl XdpGauge {
    /// Tells it which sockets are open.
    pub(super) fn set(&self, open: Vec<QueueView>) {
        let mut queues = self.lock();
        let is_closed = |old: &&QueueView| open.iter().all(|new| !Arc::ptr_eq(&new.descriptor, &old.descriptor));
        queues.earlier_drops += queues.open.iter().filter(is_closed).map(QueueView::drops).sum::<u64>();
        queues.open = open;
    }

    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl QueueView {
    /// A packet is dropped for want of a buffer, or of room in the receive ring.
    fn drops(&self) -> u64 {
        xdp_statistics(&self.descriptor).map_or(0, |counts| counts.rx_dropped + counts.rx_ring_full.unwrap_or(0))
    }

    fn queued_bytes(&self) -> u64 {
        let taken = self.packets.consumer().load(Acquire);
        u64::from(self.packets.producer().load(Acquire).wrapping_sub(taken)) * self.buffer_bytes as u64
    }
}
