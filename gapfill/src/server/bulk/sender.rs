//! The bulk thread's loop: gives the connections that it has borrowed turns in rotation, and never reads them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mio::{Events, Poll, Token, Waker};
use tickcast_wire::Timestamp;

use super::mailbox::{FromBulk, Mailbox, ToBulk};
use crate::Store;
use crate::log::{LogState, lock};
use crate::request::ConnectionId;
use crate::server::core::TICK;
use crate::server::job::JobContext;
use crate::server::loan::Loan;
use crate::server::sockets::{FULL_TURN_BYTES, Priority, Socket, Sockets};
use crate::server::task::{Outcome, Query};
use crate::server::watchers::Watchers;
use crate::server::workers::Workers;

const WAKER: Token = Token(usize::MAX);
/// How often the log is looked at while a job waits for it, as for frames that the archiver is still writing.
const WATCH: Duration = Duration::from_millis(1);

pub(super) struct BulkSender {
    store: Arc<Store>,
    workers: Workers,
    mailbox: Arc<Mutex<Mailbox>>,
    server: Arc<Waker>,
    poll: Poll,
    sockets: Sockets,
    loans: BTreeMap<ConnectionId, Loan>,
    context: JobContext,
    watchers: Watchers,
    /// When all that wait are next woken, since some wait only for a permit.
    next_tick: Instant,
}

impl BulkSender {
    /// It comes with its waker.
    pub(super) fn new(
        store: Arc<Store>,
        workers: Workers,
        mailbox: Arc<Mutex<Mailbox>>,
        server: Arc<Waker>,
    ) -> io::Result<(Self, Arc<Waker>)> {
        let poll = Poll::new()?;
        let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
        workers.wake_instead(waker.clone());
        let sender = Self {
            store,
            workers,
            mailbox,
            server,
            poll,
            sockets: Sockets::default(),
            loans: BTreeMap::new(),
            context: JobContext::new(Some(Timestamp::now)),
            watchers: Watchers::default(),
            next_tick: Instant::now(),
        };
        Ok((sender, waker))
    }

    pub(super) fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        while self.read_mail() {
            while let Ok(outcome) = self.workers.outcomes.try_recv() {
                self.complete(outcome);
            }
            self.wake_watchers();
            if let Some((connection, _)) = self.sockets.next_turn() {
                self.take_turn(connection);
            }
            let nap = (!self.watchers.is_empty()).then_some(WATCH);
            match self.poll.poll(&mut events, if self.sockets.has_turns() { Some(Duration::ZERO) } else { nap }) {
                Err(error) if error.kind() == ErrorKind::Interrupted => events.clear(),
                other => other?,
            }
            events.iter().for_each(|event| self.sockets.note(event));
        }
        drop(self.sockets);
        self.workers.stop();
        Ok(())
    }

    /// Returns whether to go on.
    fn read_mail(&mut self) -> bool {
        let mut mailbox = lock(&self.mailbox);
        let mail = mem::take(&mut mailbox.to_bulk);
        self.context.now = mailbox.now;
        drop(mailbox);
        for message in mail {
            match message {
                ToBulk::Lend(loan, socket) => self.borrow(loan, socket),
                ToBulk::Recall(connection) => self.give_back(connection),
                ToBulk::Task(task) => self.workers.give(task),
                ToBulk::Outcome(outcome) => self.complete(outcome),
                ToBulk::Stop => return false,
            }
        }
        true
    }

    fn borrow(&mut self, loan: Loan, socket: Socket) {
        let connection = loan.connection();
        self.loans.insert(connection, loan);
        match self.sockets.insert(connection, socket, self.poll.registry()) {
            // It may bring a repair.
            Ok(()) => self.sockets.enqueue(connection, Priority::Urgent),
            Err(_) => self.give_back(connection),
        }
    }

    fn give_back(&mut self, connection: ConnectionId) {
        let Some(mut loan) = self.loans.remove(&connection) else { return };
        self.watchers.set(connection, 0);
        loan.shed_memory();
        let socket = self.sockets.remove(connection, self.poll.registry());
        self.post(FromBulk::Return(loan, socket));
    }

    fn post(&self, message: FromBulk) {
        lock(&self.mailbox).from_bulk.push(message);
        let _ = self.server.wake();
    }

    fn complete(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Fetched(fetch, Ok(found)) if self.loans.contains_key(&fetch.connection) => {
                let is_repair = matches!(fetch.query, Query::Read { is_repair: true, .. });
                self.sockets.enqueue(fetch.connection, if is_repair { Priority::Urgent } else { Priority::Bulk });
                self.loans.get_mut(&fetch.connection).expect("it is there").fetched(fetch, found);
            }
            // The core logs a failure, and must have the job to give it to.
            Outcome::Fetched(ref fetch, _) => {
                self.give_back(fetch.connection);
                self.post(FromBulk::Outcome(outcome));
            }
            _ => self.post(FromBulk::Outcome(outcome)),
        }
    }

    fn wake_watchers(&mut self) {
        if self.watchers.is_empty() {
            return;
        }
        let (now, mut woken) = (Instant::now(), Vec::new());
        let is_tick = now >= self.next_tick;
        if is_tick {
            self.next_tick = now + TICK;
        }
        self.watchers.wake(is_tick, &LogState::of(self.store.view().as_ref()), &mut woken);
        woken.into_iter().for_each(|connection| self.sockets.enqueue(connection, Priority::Bulk));
    }

    fn take_turn(&mut self, connection: ConnectionId) {
        let Some((loan, socket)) = self.loans.get_mut(&connection).zip(self.sockets.get_mut(connection)) else {
            return;
        };
        let view = self.store.view();
        let mut log = LogState::of(view.as_ref());
        let backlog = loan.produce(FULL_TURN_BYTES, &mut log, &mut self.context);
        // Before the write, so that the archive is read meanwhile, and nothing is received before it is counted.
        self.context.tasks.drain(..).for_each(|task| self.workers.give(task));
        lock(&self.mailbox).counters.add(&mem::take(&mut self.context.counters));
        let Ok(count) = socket.write(loan.output(), 2 * FULL_TURN_BYTES) else {
            self.sockets.remove(connection, self.poll.registry());
            return self.give_back(connection);
        };
        loan.sent(count);
        if socket.is_readable() && loan.wants_input() || loan.has_caught_up(backlog, &mut log) {
            return self.give_back(connection);
        }
        self.watchers.set(connection, backlog.watching);
        self.sockets.enqueue_rest(connection, backlog, !loan.output().is_empty());
    }
}
