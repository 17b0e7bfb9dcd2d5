//! The thread that sends bulk for a loop that is a pinned publisher's.
//!
//! The loop lends it each connection that has bulk, with its socket, and has that back once it has caught up or has
//! a request. The thread also stands between the loop and the workers, so a replay goes on with no help from the loop.
//!
//! The two share only a mailbox, and the loop never waits for that: if it is in use, the loop tries at its next poll.

mod mailbox;
mod sender;

use std::sync::{Arc, Mutex, TryLockError};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem};

use mailbox::Mailbox;
pub(super) use mailbox::{FromBulk, ToBulk};
use mio::Waker;
use sender::BulkSender;

use super::ServerError;
use super::core::TICK;
use super::stats::ServerCounters;
use super::workers::Workers;
use crate::Store;
use crate::log::lock;

/// The loop's end. Dropping it closes the connections that are lent, and stops the workers.
pub(super) struct BulkThread {
    mailbox: Arc<Mutex<Mailbox>>,
    waker: Arc<Waker>,
    thread: Option<JoinHandle<io::Result<()>>>,
    unposted: Vec<ToBulk>,
    /// Counters bring no wake-up, so they are collected by this time.
    exchange_at: Duration,
}

impl BulkThread {
    /// `server` is woken for each message.
    pub(super) fn start(store: Arc<Store>, workers: Workers, server: Arc<Waker>) -> io::Result<Self> {
        let mailbox = Arc::<Mutex<Mailbox>>::default();
        let (sender, waker) = BulkSender::new(store, workers, mailbox.clone(), server)?;
        let thread = Some(tickcast_host::spawn_background("gapfill-bulk", move || sender.run())?);
        Ok(Self { mailbox, waker, thread, unposted: Vec::new(), exchange_at: Duration::ZERO })
    }

    /// It goes with the next exchange.
    pub(super) fn send(&mut self, message: ToBulk) {
        self.unposted.push(message);
        self.expect_mail();
    }

    pub(super) fn expect_mail(&mut self) {
        self.exchange_at = Duration::ZERO;
    }

    pub(super) fn is_due(&self, now: Duration) -> bool {
        now >= self.exchange_at
    }

    /// Posts what was sent. Returns what has come, and what the thread has counted since the last exchange.
    /// `now` is the core's clock.
    pub(super) fn exchange(&mut self, now: Duration) -> Result<(Vec<FromBulk>, ServerCounters), ServerError> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            thread.join().map_err(|_| ServerError::Panicked)?.map_err(ServerError::io("wait for its sockets"))?;
        }
        let mut mailbox = match self.mailbox.try_lock() {
            Ok(mailbox) if self.thread.is_some() => mailbox,
            Err(TryLockError::WouldBlock) => return Ok(Default::default()),
            _ => return Err(ServerError::Panicked),
        };
        mailbox.now = now;
        let has_posted = !self.unposted.is_empty();
        mailbox.to_bulk.append(&mut self.unposted);
        let collected = (mem::take(&mut mailbox.from_bulk), mem::take(&mut mailbox.counters));
        drop(mailbox);
        if has_posted {
            self.waker.wake().map_err(ServerError::io("wake its thread for bulk"))?;
        }
        self.exchange_at = now + TICK;
        Ok(collected)
    }
}

impl Drop for BulkThread {
    fn drop(&mut self) {
        self.unposted.push(ToBulk::Stop);
        lock(&self.mailbox).to_bulk.append(&mut self.unposted);
        if self.waker.wake().is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
