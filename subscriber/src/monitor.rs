//! A view of a subscriber from other threads. The subscriber publishes its state now and then, and never waits to do so.
//!
//! A subscriber whose application is stuck publishes nothing. So a monitor asks the kernel itself about the sockets, and
//! says how old the rest is.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tickcast_host::{QueueGauge, monotonic_ns};

use crate::engine::Engine;
use crate::queue::{SharedQueue, lock};
use crate::transport::Live;
use crate::{Health, Stats};

/// While the application works through a backlog, the counters are updated once for this many events.
const EVENTS_PER_UPDATE: u32 = 64;

/// Watches a [`Subscriber`](crate::Subscriber) or a [`Receiver`](crate::Receiver) from any thread.
///
/// ```no_run
/// # use tickcast_subscriber::{Feed, Subscriber};
/// let mut subscriber = Subscriber::builder(Feed::default()).open()?;
/// let monitor = subscriber.monitor();
/// std::thread::spawn(move || println!("{:?} {:?}", monitor.stats(), monitor.health()));
/// # Ok::<(), tickcast_subscriber::Error>(())
/// ```
#[derive(Clone)]
pub struct Monitor {
    published: Arc<Mutex<Published>>,
    /// A receiver's queue, which adds to its subscriber's state.
    pub(crate) shared: Option<Arc<SharedQueue>>,
}

#[derive(Default)]
struct Published {
    stats: Stats,
    health: Health,
    updated_ns: u64,
    queues: QueueGauge,
    xdp_passed: u64,
}

impl Monitor {
    /// The counters. `delivered` counts what the application has taken. `kernel_drops` is as of now, and the others
    /// leave out at most the last 100 ms in which the subscriber ran.
    pub fn stats(&self) -> Stats {
        let queued =
            self.shared.as_ref().map(|it| Stats { delivered: it.delivered.load(Relaxed), ..lock(&it.status).stats });
        let published = lock(&self.published);
        Stats {
            kernel_drops: published.queues.drops(),
            xdp_passed: published.xdp_passed,
            ..queued.unwrap_or(published.stats)
        }
    }

    /// The state of its channels, lines and servers.
    pub fn health(&self) -> Health {
        let published = lock(&self.published);
        Health {
            unattended: Duration::from_nanos(monotonic_ns().saturating_sub(published.updated_ns)),
            socket_backlog_bytes: published.queues.queued_bytes(),
            ..published.health.clone()
        }
    }

    /// How many events wait in a receiver's queue.
    pub fn queued(&self) -> usize {
        self.shared.as_ref().map_or(0, |shared| shared.queue.len())
    }

    /// How many messages wait for a repair or a replay.
    pub fn lag(&self) -> u64 {
        lock(&self.published).health.channels.iter().map(|channel| channel.lag).sum()
    }

    /// Whether a receiver's thread has failed. The application gets the error after what is in the queue.
    pub fn has_failed(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.failed.load(SeqCst))
    }
}

/// The subscriber's end.
#[derive(Default)]
pub(crate) struct MonitorUpdater {
    published: Arc<Mutex<Published>>,
    events: u32,
    /// No channel has been joined or left since the descriptors were copied.
    pub(crate) has_gauge: bool,
}

impl MonitorUpdater {
    pub(crate) fn monitor(&self) -> Monitor {
        Monitor { published: self.published.clone(), shared: None }
    }

    #[inline]
    pub(crate) fn count_event(&mut self, engine: &Engine) {
        self.events = (self.events + 1) % EVENTS_PER_UPDATE;
        if self.events == 0
            && let Ok(mut published) = self.published.try_lock()
        {
            published.stats = engine.stats();
        }
    }

    #[cold]
    pub(crate) fn update(&mut self, engine: &Engine, live: &Live) {
        let Ok(mut published) = self.published.try_lock() else { return };
        published.stats = engine.stats();
        published.updated_ns = engine.time_ns();
        engine.view().describe(&mut published.health);
        published.health.xdp = live.xdp();
        published.xdp_passed = live.xdp_passed();
        if !self.has_gauge
            && let Ok(queues) = live.gauge()
        {
            published.queues = queues;
            self.has_gauge = true;
        }
    }
}

impl Drop for MonitorUpdater {
    fn drop(&mut self) {
        lock(&self.published).queues.close();
    }
}
