//! A view of a subscriber from other threads. The subscriber posts to a board now and then, and never waits for it.
//!
//! A subscriber whose application is stuck posts nothing. So a monitor asks the kernel itself about the sockets, and
//! says how old the rest is.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tickcast_host::{QueueGauge, monotonic_ns};

use crate::engine::Engine;
use crate::handoff::{Shared, lock};
use crate::transport::Live;
use crate::{Health, Stats};

/// While the application works through a backlog, the counters are posted once for this many events.
const EVENTS_A_POST: u32 = 64;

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
    board: Arc<Mutex<Board>>,
    queue: Option<Arc<Shared>>,
}

#[derive(Default)]
struct Board {
    stats: Stats,
    health: Health,
    attended_ns: u64,
    queues: QueueGauge,
}

impl Monitor {
    pub(crate) fn with_queue(self, shared: Arc<Shared>) -> Self {
        Self { queue: Some(shared), ..self }
    }

    /// The counters. `delivered` counts what the application has taken. `kernel_drops` is as of now, and the others
    /// leave out at most the last 100 ms in which the subscriber ran.
    pub fn stats(&self) -> Stats {
        let queued = self.queue.as_ref().map(|shared| shared.stats());
        let board = lock(&self.board);
        Stats { kernel_drops: board.queues.drops(), ..queued.unwrap_or(board.stats) }
    }

    /// How its channels, lines and servers stand.
    pub fn health(&self) -> Health {
        let board = lock(&self.board);
        Health {
            unattended: Duration::from_nanos(monotonic_ns().saturating_sub(board.attended_ns)),
            socket_backlog_bytes: board.queues.queued_bytes(),
            ..board.health.clone()
        }
    }

    /// How many events wait in a receiver's queue.
    pub fn queued(&self) -> usize {
        self.queue.as_ref().map_or(0, |shared| shared.queued())
    }

    /// How many messages wait for a repair or a replay.
    pub fn lag(&self) -> u64 {
        lock(&self.board).health.channels.iter().map(|channel| channel.lag).sum()
    }

    /// Whether a receiver's thread has failed. The application gets the error after what is in the queue.
    pub fn has_failed(&self) -> bool {
        self.queue.as_ref().is_some_and(|shared| shared.failed.load(SeqCst))
    }
}

/// The subscriber's end.
pub(crate) struct Poster {
    board: Arc<Mutex<Board>>,
    events: u32,
    /// Channels may have been joined or left since the descriptors were copied.
    pub(crate) is_outdated: bool,
}

impl Poster {
    pub(crate) fn new() -> Self {
        Self { board: Arc::default(), events: 0, is_outdated: true }
    }

    pub(crate) fn monitor(&self) -> Monitor {
        Monitor { board: self.board.clone(), queue: None }
    }

    #[inline]
    pub(crate) fn count_event(&mut self, engine: &Engine) {
        self.events = (self.events + 1) % EVENTS_A_POST;
        if self.events == 0
            && let Ok(mut board) = self.board.try_lock()
        {
            board.stats = Stats { rejected: board.stats.rejected, ..engine.stats() };
        }
    }

    #[cold]
    pub(crate) fn post(&mut self, engine: &Engine, live: &Live) {
        let Ok(mut board) = self.board.try_lock() else { return };
        (board.stats, board.attended_ns) = (Stats { rejected: live.rejected(), ..engine.stats() }, engine.time_ns());
        engine.view().describe(&mut board.health);
        if self.is_outdated
            && let Ok(queues) = live.gauge()
        {
            board.queues = queues;
            self.is_outdated = false;
        }
    }
}

impl Drop for Poster {
    fn drop(&mut self) {
        lock(&self.board).queues.close();
    }
}
