//! A live subscription, whether it is read on this thread or handed over from another.

use std::time::Duration;

use tickcast_subscriber::{Error, Monitor, Receiver, Stats, Subscriber};
use tickcast_wire::{Event, Session};

pub(crate) enum Subscription {
    Direct(Box<Subscriber>),
    Queued(Box<Receiver>),
}

/// Calls the method of the same name on whichever it is.
macro_rules! either {
    ($self:ident . $($call:tt)*) => {
        match $self {
            Self::Direct(subscriber) => subscriber.$($call)*,
            Self::Queued(receiver) => receiver.$($call)*,
        }
    };
}

impl Subscription {
    #[inline]
    pub(crate) fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Event<'_>>, Error> {
        either!(self.next_timeout(timeout))
    }

    pub(crate) fn is_finished(&self) -> bool {
        either!(self.is_finished())
    }

    #[inline]
    pub(crate) fn commit_is_due(&self) -> bool {
        either!(self.commit_is_due())
    }

    pub(crate) fn keep_lease(&mut self) -> Result<(), Error> {
        either!(self.keep_lease())
    }

    pub(crate) fn commit(&mut self) {
        either!(self.commit());
    }

    pub(crate) fn commit_and_wait(&mut self, timeout: Duration) -> Result<(), Error> {
        either!(self.commit_and_wait(timeout))
    }

    pub(crate) fn session(&self) -> Option<Session> {
        either!(self.session())
    }

    pub(crate) fn stats(&self) -> Stats {
        either!(self.stats())
    }

    pub(crate) fn monitor(&mut self) -> Monitor {
        either!(self.monitor())
    }

    /// A monitor of the receiving thread, if there is one.
    pub(crate) fn thread_monitor(&self) -> Option<Monitor> {
        if let Self::Queued(receiver) = self { Some(receiver.monitor()) } else { None }
    }

    /// The receiving thread's error, if it has failed while this thread was busy.
    pub(crate) fn failure(&self) -> Option<Error> {
        if let Self::Queued(receiver) = self {
            receiver.monitor().has_failed().then(|| receiver.failure())
        } else {
            None
        }
    }
}
