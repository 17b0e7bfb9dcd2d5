//! A server on a thread of its own. Questions are run on that thread, so an answer is never older than its question.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::Waker;

use crate::{Demand, Server, ServerError, ServerMonitor, ServerStats};

type Question = Box<dyn FnOnce(&mut Server) + Send>;

/// A running [`Server`], from [`Server::spawn`]. Dropping it does what [`finish`](Self::finish) does, but for
/// telling how that went.
pub struct Service {
    address: SocketAddr,
    waker: Arc<Waker>,
    monitor: ServerMonitor,
    /// Dropping it stops the thread.
    questions: Option<Sender<Question>>,
    thread: Option<Result<JoinHandle<Result<(), ServerError>>, ServerError>>,
}

impl Service {
    pub(crate) fn start(server: Server) -> Self {
        let (address, waker, monitor) = (server.local_addr(), server.waker.clone(), server.monitor());
        let (questions, asked) = mpsc::channel();
        let thread = thread::Builder::new().name("gapfill".into()).spawn(move || serve(server, &asked));
        let thread =
            thread.map_err(ServerError::io("start its thread")).inspect_err(|error| tracing::error!("{error}"));
        Self { address, waker, monitor, questions: Some(questions), thread: Some(thread) }
    }

    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// See [`Server::is_settled`]. A server that has failed is settled, since waiting for it helps nobody.
    pub fn is_settled(&self) -> bool {
        self.ask(|server| server.is_settled()).unwrap_or(true)
    }

    /// See [`Server::demand`].
    #[doc(hidden)]
    pub fn demand(&self, prompt: &[u64]) -> Demand {
        let prompt = prompt.to_vec();
        self.ask(move |server| server.demand(&prompt)).unwrap_or_default()
    }

    /// See [`Server::stats`].
    pub fn stats(&self) -> ServerStats {
        self.ask(|server| server.stats()).unwrap_or_default()
    }

    /// See [`Server::monitor`].
    pub fn monitor(&self) -> ServerMonitor {
        self.monitor.clone()
    }

    /// See [`Server::finish`]. If the server had already failed, this says why.
    pub fn finish(mut self) -> Result<(), ServerError> {
        self.stop()
    }

    fn ask<T: Send + 'static>(&self, question: impl FnOnce(&mut Server) -> T + Send + 'static) -> Option<T> {
        let (answer, answered) = mpsc::sync_channel(1);
        self.questions.as_ref()?.send(Box::new(move |server| drop(answer.send(question(server))))).ok()?;
        let _ = self.waker.wake();
        answered.recv().ok()
    }

    fn stop(&mut self) -> Result<(), ServerError> {
        self.questions = None;
        let _ = self.waker.wake();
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

fn serve(mut server: Server, questions: &Receiver<Question>) -> Result<(), ServerError> {
    loop {
        // It polls after a question too, so that a caller who asks in a loop does not starve the clients.
        let timeout = match questions.try_recv().map(|question| question(&mut server)) {
            Ok(()) => Duration::ZERO,
            Err(TryRecvError::Empty) => Duration::MAX,
            Err(TryRecvError::Disconnected) => return server.finish(),
        };
        server.poll(timeout).inspect_err(|error| tracing::error!("{error}"))?;
    }
}
