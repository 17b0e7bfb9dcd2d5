//! A server as other threads see it. The loop does nothing for it until it is asked, and never waits for it.

use std::net::SocketAddr;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use mio::Waker;

use super::{Demand, ServerError, ServerStats};
use crate::Store;

pub(super) const MAX_QUESTIONS: usize = 8;

/// What another thread asks the loop, with where the answer goes. An answer is never older than its question.
pub(super) enum Question {
    Stats(SyncSender<ServerStats>),
    IsSettled(SyncSender<bool>),
    Demand(Vec<u64>, SyncSender<Demand>),
    Stop,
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
    pub(super) questions: SyncSender<Question>,
    pub(super) waker: Arc<Waker>,
    pub(super) store: Weak<Store>,
}

impl ServerMonitor {
    /// Asks the loop for [`Server::stats`](crate::Server::stats). `None` if it has gone, or does not answer in time.
    pub fn stats(&self, timeout: Duration) -> Option<ServerStats> {
        let (question, answer) = mpsc::sync_channel(1);
        self.questions.try_send(Question::Stats(question)).ok()?;
        self.waker.wake().ok()?;
        answer.recv_timeout(timeout).ok()
    }

    /// Waits for the answer for as long as the server lasts.
    fn ask<T>(&self, question: impl FnOnce(SyncSender<T>) -> Question) -> Option<T> {
        let (sender, answer) = mpsc::sync_channel(1);
        self.questions.send(question(sender)).ok()?;
        let _ = self.waker.wake();
        answer.recv().ok()
    }

    /// The server's store, which can be read without the loop. `None` once the server has gone.
    pub fn store(&self) -> Option<Arc<Store>> {
        self.store.upgrade()
    }
}

/// A running [`Server`](crate::Server), from [`Server::spawn`](crate::Server::spawn). Dropping it does what
/// [`finish`](Self::finish) does, but for telling how that went.
pub struct Service {
    pub(super) address: SocketAddr,
    pub(super) monitor: ServerMonitor,
    pub(super) thread: Option<Result<JoinHandle<Result<(), ServerError>>, ServerError>>,
}

impl Service {
    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// See [`Server::is_settled`](crate::Server::is_settled). A server that has failed is settled, since waiting for it
    /// helps nobody.
    pub fn is_settled(&self) -> bool {
        self.monitor.ask(Question::IsSettled).unwrap_or(true)
    }

    /// See [`Server::demand`](crate::Server::demand).
    pub fn demand(&self, prompt: &[u64]) -> Demand {
        self.monitor.ask(|answer| Question::Demand(prompt.to_vec(), answer)).unwrap_or_default()
    }

    /// See [`Server::stats`](crate::Server::stats).
    pub fn stats(&self) -> ServerStats {
        self.monitor.ask(Question::Stats).unwrap_or_default()
    }

    /// See [`Server::monitor`](crate::Server::monitor).
    pub fn monitor(&self) -> ServerMonitor {
        self.monitor.clone()
    }

    /// See [`Server::finish`](crate::Server::finish). If the server had already failed, this says why.
    pub fn finish(mut self) -> Result<(), ServerError> {
        self.stop()
    }

    fn stop(&mut self) -> Result<(), ServerError> {
        self.monitor.ask::<()>(|_| Question::Stop);
        self.thread.take().map_or(Ok(()), |thread| thread?.join().map_err(|_| ServerError::Panicked)?)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::error!("{error}");
        }
    }
}
