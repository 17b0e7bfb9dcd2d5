//! A view of a server from other threads. The loop does nothing for it until it is asked, and never waits for it.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mio::Waker;

use crate::{ServerStats, Store};

const MAX_QUESTIONS: usize = 8;

/// Where the answer goes.
pub(super) type Question = SyncSender<ServerStats>;

/// Watches a [`Server`](crate::Server) from any thread, wherever its loop runs.
///
/// ```no_run
/// # fn example(server: tickcast_gapfill::Server) {
/// let monitor = server.monitor();
/// std::thread::spawn(move || println!("{:?}", monitor.stats(std::time::Duration::from_secs(1))));
/// # }
/// ```
#[derive(Clone)]
pub struct ServerMonitor {
    questions: SyncSender<Question>,
    waker: Arc<Waker>,
    store: Weak<Store>,
}

impl ServerMonitor {
    pub(super) fn new(waker: &Arc<Waker>, store: &Arc<Store>) -> (Self, Receiver<Question>) {
        let (questions, asked) = mpsc::sync_channel(MAX_QUESTIONS);
        (Self { questions, waker: waker.clone(), store: Arc::downgrade(store) }, asked)
    }

    /// Asks the loop for [`Server::stats`](crate::Server::stats). `None` if it has gone, or does not answer in time.
    pub fn stats(&self, patience: Duration) -> Option<ServerStats> {
        let (question, answer) = mpsc::sync_channel(1);
        self.questions.try_send(question).ok()?;
        self.waker.wake().ok()?;
        answer.recv_timeout(patience).ok()
    }

    /// The server's store, which can be read without the loop. `None` once the server has gone.
    pub fn store(&self) -> Option<Arc<Store>> {
        self.store.upgrade()
    }
}
