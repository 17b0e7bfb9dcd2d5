//! What a [`Subscriber`] and a [`Receiver`] have in common, so that one loop serves both.

use std::time::Duration;

use tickcast_wire::{Event, Pattern, Session, Source};

use crate::{Error, Monitor, Receiver, Stats, Subscriber};

/// Defines the trait, and implements each method by the inherent one of the same name. Those stay inherent so that a
/// program which uses only one of the types need not import the trait.
macro_rules! shared_methods {
    ($(fn $name:ident($this:ty $(, $argument:ident: $type:ty)?) $(-> $output:ty)?;)*) => {
        /// A live subscription, whether it receives on this thread or on another.
        ///
        /// ```
        /// use tickcast_subscriber::{Error, Subscription};
        ///
        /// fn print_all(mut subscription: impl Subscription) -> Result<(), Error> {
        ///     while let Some(event) = subscription.next_event()? {
        ///         println!("{event:?}");
        ///     }
        ///     subscription.commit_and_wait(std::time::Duration::from_secs(10))
        /// }
        /// ```
        pub trait Subscription: Source<Error = Error> {$(
            #[doc = concat!("See [`Subscriber::", stringify!($name), "`] and [`Receiver::", stringify!($name), "`].")]
            fn $name(self: $this $(, $argument: $type)?) $(-> $output)?;
        )*
            /// The error that stopped its receiving thread, if it has one that failed, without waiting for the queue.
            fn take_failure(&self) -> Option<Error> {
                None
            }
        }

        impl Subscription for Subscriber {$(
            #[inline]
            fn $name(self: $this $(, $argument: $type)?) $(-> $output)? {
                Subscriber::$name(self $(, $argument)?)
            }
        )*}

        impl Subscription for Receiver {$(
            #[inline]
            fn $name(self: $this $(, $argument: $type)?) $(-> $output)? {
                Receiver::$name(self $(, $argument)?)
            }
        )*
            fn take_failure(&self) -> Option<Error> {
                self.monitor().has_failed().then(|| self.failure())
            }
        }
    };
}

shared_methods! {
    fn try_next(&mut Self) -> Result<Option<Event<'_>>, Error>;
    fn next_timeout(&mut Self, timeout: Duration) -> Result<Option<Event<'_>>, Error>;
    fn is_finished(&Self) -> bool;
    fn add_pattern(&mut Self, pattern: Pattern) -> Result<bool, Error>;
    fn remove_pattern(&mut Self, pattern: &Pattern) -> Result<bool, Error>;
    fn commit_is_due(&Self) -> bool;
    fn commit(&mut Self);
    fn keep_lease(&mut Self) -> Result<(), Error>;
    fn commit_and_wait(&mut Self, timeout: Duration) -> Result<(), Error>;
    fn session(&Self) -> Option<Session>;
    fn stats(&Self) -> Stats;
    fn monitor(&mut Self) -> Monitor;
}
