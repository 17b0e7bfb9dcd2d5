//! A server on a thread of its own.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use super::monitor::{Question, ServerMonitor};
use super::{Demand, ServerError, ServerStats};

/// A running [`Server`](crate::Server), from [`Server::spawn`](crate::Server::spawn). Dropping it does what
/// [`finish`](Self::finish) does, but for telling how that went.
pub struct Service {
    address: SocketAddr,
    monitor: ServerMonitor,
    is_stopping: Arc<AtomicBool>,
    thread: Option<Result<JoinHandle<Result<(), ServerError>>, ServerError>>,
}

impl Service {
    /// `serve` must return once its flag is set and the monitor has woken it.
    pub(super) fn start(
        address: SocketAddr,
        monitor: ServerMonitor,
        serve: impl FnOnce(&AtomicBool) -> Result<(), ServerError> + Send + 'static,
    ) -> Self {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let flag = is_stopping.clone();
        let thread = thread::Builder::new().name("gapfill".into()).spawn(move || serve(&flag));
        let thread =
            thread.map_err(ServerError::io("start its thread")).inspect_err(|error| tracing::error!("{error}"));
        Self { address, monitor, is_stopping, thread: Some(thread) }
    }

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
        self.is_stopping.store(true, SeqCst);
        self.monitor.wake();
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
