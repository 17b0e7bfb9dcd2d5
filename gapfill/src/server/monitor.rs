//! A view of a server from other threads. The loop does nothing for it until it is asked, and never waits for it.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mio::Waker;

use super::demand::Demand;
use super::stats::ServerStats;
use crate::Store;

pub(super) const MAX_QUESTIONS: usize = 8;

/// What another thread asks the loop, with where the answer goes. An answer is never older than its question.
pub(super) enum Question {
    Stats(SyncSender<ServerStats>),
    IsSettled(SyncSender<bool>),
    Demand(Vec<u64>, SyncSender<Demand>),
}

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
    pub fn stats(&self, timeout: Duration) -> Option<ServerStats> {
        let (question, answer) = mpsc::sync_channel(1);
        self.questions.try_send(Question::Stats(question)).ok()?;
        self.waker.wake().ok()?;
        answer.recv_timeout(timeout).ok()
    }

    /// Waits for the answer for as long as the server lasts.
    pub(super) fn ask<T>(&self, question: impl FnOnce(SyncSender<T>) -> Question) -> Option<T> {
        let (sender, answer) = mpsc::sync_channel(1);
        self.questions.send(question(sender)).ok()?;
        self.wake();
        answer.recv().ok()
    }

    pub(super) fn wake(&self) {
        let _ = self.waker.wake();
    }

    /// The server's store, which can be read without the loop. `None` once the server has gone.
    pub fn store(&self) -> Option<Arc<Store>> {
        self.store.upgrade()
    }
}
