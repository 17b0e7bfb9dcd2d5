//! Receives a tickcast feed: in order, repaired and filtered.
//!
//! On each channel a [`Subscriber`] gives every matching message once and in order, or a
//! [`Notice`](tickcast_wire::Notice), in the same order, that names what it will not give. It runs on the caller's
//! thread, and lends each message from its receive buffer.
//!
//! ```no_run
//! use tickcast_subscriber::Subscriber;
//! use tickcast_wire::{Event, Feed, Source};
//!
//! let mut subscriber = Subscriber::builder(Feed::default()).pattern("EQ/US/NYSE/".parse()?).open()?;
//! while let Some(event) = subscriber.next_event()? {
//!     match event {
//!         Event::Message(message) => println!("{} {:?}", message.topic(), message.body()),
//!         Event::Notice(notice) => println!("{notice:?}"),
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod connections;
mod engine;
mod error;
mod handoff;
mod hints;
mod monitor;
mod options;
mod relay;
mod stats;
mod subscriber;
mod transport;

pub use builder::Builder;
pub use error::Error;
pub use handoff::{DEFAULT_QUEUE_EVENTS, Receiver, Slow};
pub use monitor::{ChannelHealth, Health, Monitor};
pub use options::{Group, Order, Start, Transport, Wait};
pub use stats::{LineStats, Stats};
pub use subscriber::Subscriber;
#[doc(hidden)]
pub use {engine::Standing, relay::Relay};

/// The pure core, for a simulator to drive.
#[doc(hidden)]
pub mod sim {
    pub use crate::engine::{CommitState, Engine, LinkCommand, Settings};
}
