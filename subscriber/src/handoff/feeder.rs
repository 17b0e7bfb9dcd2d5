//! The receiving thread: runs a subscriber, and moves its events into the queue as the policy allows.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use tickcast_host::monotonic_ns;
use tickcast_wire::{Channel, Event, OwnedMessage, Session, Via};

use super::conflation::ConflationBuffer;
use super::known_orders::KnownOrders;
use crate::driver::Driver;
use crate::engine::Progress;
use crate::queue::{Entry, MAX_BUFFERS, SharedQueue, lock};
use crate::{Error, Slow, Stats};

/// The longest that a command, or room in the queue, goes unnoticed.
const IDLE_WAIT: Duration = Duration::from_millis(10);
const FULL_WAIT: Duration = Duration::from_micros(200);
const REPORT_EVERY_NS: u64 = 100_000_000;
/// An application that has taken nothing for this long, with events waiting, is stuck.
const STUCK_AFTER_NS: u64 = 250_000_000;
/// While conflating, the queue is kept this short, so that what the application takes is fresh.
const SHORT_QUEUE_EVENTS: usize = 64;

pub(super) type Command = Box<dyn FnOnce(&mut Feeder) + Send>;

pub(super) struct Feeder {
    pub(super) driver: Driver,
    shared: Arc<SharedQueue>,
    slow: Slow,
    ordinal: u64,
    buffers: usize,
    /// An entry that found no room. Nothing more is received until it has.
    blocked: Option<Entry>,
    /// Present from when the queue fills under conflation, until the application has caught up.
    conflation: Option<ConflationBuffer>,
    known_orders: Option<KnownOrders>,
    keeps_books: bool,
    /// The latest message came by replay.
    replaying: bool,
    session: Option<Session>,
    conflated: u64,
    dropped: u64,
    /// The application's count of messages, and when it last changed or had nothing to take.
    last_delivered: u64,
    last_active_ns: u64,
    reported_ns: u64,
    reported_epoch: Option<u64>,
    /// The application knows of that epoch once it has taken this many entries.
    epoch_ordinal: u64,
    /// The application has asked for its lease to be kept.
    pub(super) is_working: bool,
}

impl Feeder {
    pub(super) fn new(
        driver: Driver,
        shared: Arc<SharedQueue>,
        slow: Slow,
        known_orders: Option<KnownOrders>,
        keeps_books: bool,
    ) -> Self {
        Self {
            driver,
            shared,
            slow,
            ordinal: 0,
            buffers: 0,
            blocked: None,
            conflation: None,
            known_orders,
            keeps_books,
            replaying: false,
            session: None,
            conflated: 0,
            dropped: 0,
            last_delivered: 0,
            last_active_ns: monotonic_ns(),
            reported_ns: 0,
            reported_epoch: None,
            epoch_ordinal: 0,
            is_working: false,
        }
    }

    pub(super) fn run(mut self, commands: &mpsc::Receiver<Command>) {
        let error = self.feed(commands).err();
        self.publish_status();
        // The error first, so that whoever sees the flag finds it.
        let failed = error.is_some();
        lock(&self.shared.status).error = error;
        self.shared.finish(failed);
        // The application has the queue still to take, and may commit it.
        commands.iter().for_each(|command| command(&mut self));
    }

    fn feed(&mut self, commands: &mpsc::Receiver<Command>) -> Result<(), Error> {
        let mut now_ns = monotonic_ns();
        while self.run_commands(commands) && (self.has_waiting() || !self.driver.is_finished()) {
            self.move_waiting();
            if let Some(entry) = self.blocked.take() {
                self.offer(entry)?;
            }
            if self.driver.engine.progress().is_some() {
                if std::mem::take(&mut self.is_working) {
                    self.driver.keep_lease()?;
                }
                // A hand-over waits for what was queued before it.
                let taken = self.ordinal - self.shared.queue.len() as u64;
                self.driver.engine.set_working(taken < self.epoch_ordinal);
            }
            // A member whose application is stuck must let its lease run out, so that another takes over.
            let must_pause = self.blocked.is_some()
                || self.conflation.as_ref().is_some_and(ConflationBuffer::is_full)
                || self.driver.is_finished()
                || self.driver.engine.progress().is_some() && self.is_stuck(now_ns);
            now_ns = if must_pause || !self.ensure_buffer()? {
                std::thread::sleep(FULL_WAIT);
                monotonic_ns()
            } else {
                self.receive()?;
                self.driver.engine.time_ns()
            };
            self.report(now_ns)?;
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<(), Error> {
        let wait = if self.has_waiting() { FULL_WAIT } else { IDLE_WAIT };
        if !self.driver.advance_within(wait)? {
            return Ok(());
        }
        let mut entry = match self.driver.current() {
            Some(Event::Message(message)) => {
                self.replaying = matches!(message.via(), Via::Replay | Via::Snapshot);
                let is_just_past = |it: &&Progress| it.positions[message.channel().index()] == message.seq() + 1;
                let progress = self.driver.engine.progress().filter(is_just_past);
                let message =
                    OwnedMessage::with_buffer(&message, || self.shared.spare_buffers.pop().unwrap_or_default());
                let epoch = progress.map_or(0, |progress| progress.epoch.number as u32);
                Entry::Message { message, epoch, is_fleeting: false }
            }
            Some(Event::Notice(notice)) => Entry::Notice(notice),
            None => match self.driver.engine.take_signal() {
                Some(signal) => Entry::Signal(signal),
                None => return Ok(()),
            },
        };
        self.known_orders.iter_mut().for_each(|known| known.note(&mut entry));
        if std::mem::replace(&mut self.session, self.driver.engine.session()) != self.session {
            self.publish_status();
        }
        self.offer(entry)
    }

    pub(super) fn want_snapshot(&mut self, channel: Channel) {
        self.known_orders.iter_mut().for_each(|known| known.want_snapshot(channel));
        self.driver.engine.want_snapshot(channel);
    }

    /// Makes sure that the next message, if it is long, will have a buffer. An empty pool counts as a full queue.
    fn ensure_buffer(&mut self) -> Result<bool, Error> {
        // Conflation starts while there are still buffers for what it holds.
        let limit = if self.slow == Slow::Conflate { MAX_BUFFERS / 2 } else { MAX_BUFFERS };
        if self.buffers >= limit && self.conflation.is_none() && self.buffers - self.shared.spare_buffers.len() >= limit
        {
            if self.waits_for_application() {
                return Ok(false);
            }
            self.conflation = (self.slow == Slow::Conflate).then(ConflationBuffer::default);
        }
        if self.shared.spare_buffers.is_empty() && self.buffers < MAX_BUFFERS {
            self.buffers += 1;
            let _ = self.shared.spare_buffers.push(Vec::new());
        }
        while self.shared.spare_buffers.is_empty() && self.make_room()? && !self.shared.queue.is_empty() {}
        Ok(!self.shared.spare_buffers.is_empty())
    }

    fn offer(&mut self, mut entry: Entry) -> Result<(), Error> {
        loop {
            if let Some(conflation) = &mut self.conflation {
                conflation.push(entry, |superseded| {
                    self.conflated += u64::from(matches!(superseded, Entry::Message { .. }));
                    superseded.recycle(&self.shared.spare_buffers);
                });
                return Ok(());
            }
            let Some(refused) = self.push(entry) else { return Ok(()) };
            entry = refused;
            let waits = self.waits_for_application();
            if !waits && self.slow == Slow::Conflate {
                self.conflation = Some(ConflationBuffer::default());
            } else if waits || !self.make_room()? {
                self.blocked = Some(entry);
                return Ok(());
            }
        }
    }

    /// Returns the entry if the queue is full.
    #[inline]
    fn push(&mut self, entry: Entry) -> Option<Entry> {
        if let Err((_, entry)) = self.shared.queue.push((self.ordinal, entry)) {
            return Some(entry);
        }
        self.ordinal += 1;
        self.shared.wake();
        None
    }

    /// Drops or fails, if that is the policy. Returns whether there is now room.
    fn make_room(&mut self) -> Result<bool, Error> {
        let SharedQueue { queue, dropped, .. } = &*self.shared;
        if matches!(self.slow, Slow::CatchUp | Slow::Conflate) {
            return Ok(false);
        }
        // Held across the pops, so that a receiver who finds ordinals missing also finds their record.
        let mut dropped = lock(dropped);
        if self.slow == Slow::Fail || dropped.is_full() {
            return Err(Error::TooSlow(queue.len()));
        }
        for (ordinal, entry) in std::iter::from_fn(|| queue.pop()).take(queue.len().div_ceil(16)) {
            if let Some(message) = dropped.record(ordinal, entry) {
                self.dropped += 1;
                message.recycle(&self.shared.spare_buffers);
            }
        }
        Ok(true)
    }

    fn has_waiting(&self) -> bool {
        self.blocked.is_some() || self.conflation.as_ref().is_some_and(|conflation| !conflation.is_empty())
    }

    fn move_waiting(&mut self) {
        let Some(mut conflation) = self.conflation.take() else { return };
        if conflation.is_empty() && self.shared.queue.is_empty() {
            return;
        }
        while self.shared.queue.len() < SHORT_QUEUE_EVENTS.min(self.shared.queue.capacity())
            && let Some(entry) = conflation.pop()
        {
            // Only this thread pushes, so there is room.
            self.push(entry);
        }
        self.conflation = Some(conflation);
    }

    fn waits_for_application(&mut self) -> bool {
        self.replaying && !self.is_stuck(monotonic_ns())
    }

    fn is_stuck(&mut self, now_ns: u64) -> bool {
        let delivered = self.shared.delivered.load(Relaxed);
        if delivered != self.last_delivered || self.shared.queue.is_empty() {
            self.last_delivered = delivered;
            self.last_active_ns = now_ns;
        }
        now_ns.saturating_sub(self.last_active_ns) >= STUCK_AFTER_NS
    }

    /// Publishes the counters, and tells a member's application how far it will have got.
    fn report(&mut self, now_ns: u64) -> Result<(), Error> {
        let is_time = now_ns.saturating_sub(self.reported_ns) >= REPORT_EVERY_NS;
        if is_time {
            self.reported_ns = now_ns;
            // Time with nothing to take must not count against the application.
            self.is_stuck(now_ns);
            self.publish_status();
        }
        let Some(progress) = self.driver.engine.progress().filter(|_| self.blocked.is_none()) else {
            return Ok(());
        };
        // Messages move the position too, so a busy queue needs only the changes of epoch.
        let is_new = self.reported_epoch.replace(progress.epoch.number) != Some(progress.epoch.number);
        if is_new {
            self.epoch_ordinal = self.ordinal + self.conflation.as_ref().map_or(0, ConflationBuffer::len) as u64 + 1;
        }
        if is_new || is_time && self.shared.queue.len() < SHORT_QUEUE_EVENTS {
            return self.offer(Entry::Progress(progress.clone().into()));
        }
        Ok(())
    }

    pub(super) fn publish_status(&mut self) {
        self.driver.update_monitors();
        let stats = Stats { conflated: self.conflated, dropped: self.dropped, ..self.driver.stats() };
        let mut status = lock(&self.shared.status);
        status.stats = Stats { lost: stats.lost + stats.dropped, ..stats };
        status.first_session = status.first_session.or(self.driver.engine.session());
    }

    /// Runs waiting commands. Returns `false` once the receiver has gone.
    fn run_commands(&mut self, commands: &mpsc::Receiver<Command>) -> bool {
        // Read first, so that any snapshot that the application wanted before it caught up is among the commands.
        if self.keeps_books {
            let is_behind = self.has_waiting() || self.shared.awaited_ordinal.load(SeqCst) != self.ordinal;
            self.driver.engine.set_reader_behind(is_behind);
        }
        loop {
            match commands.try_recv() {
                Ok(command) => command(self),
                Err(why) => return why == TryRecvError::Empty,
            }
        }
    }
}

/// Also after a panic, so that the receiver does not wait for ever.
impl Drop for Feeder {
    fn drop(&mut self) {
        self.shared.finish(std::thread::panicking());
    }
}
