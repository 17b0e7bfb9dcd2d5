//! Numbers market data, logs it to a ring, and sends it over IP multicast. It never waits for a subscriber.
//!
//! A [`Publisher`] runs on the caller's thread and has none of its own. To have losses repaired, serve its rings with
//! `tickcast-gapfill`; `tickcast-station` puts the two together.
//!
//! ```no_run
//! use tickcast_publisher::Publisher;
//! use tickcast_wire::{Decimal, Feed, Quote, Timestamp};
//!
//! let mut publisher = Publisher::builder(Feed::default()).open()?;
//! let quote = Quote::new().with_bid(Decimal::new(18152, 2)?, Decimal::from(100));
//! publisher.publish("EQ/US/NYSE/IBM", Timestamp::now(), quote)?;
//! publisher.flush();
//! publisher.end();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod batch;
mod builder;
mod error;
mod fence;
mod framer;
mod line;
mod monitor;
mod outputs;
mod pacer;
mod predecessors;
mod publisher;

pub use builder::Builder;
pub use error::Error;
#[doc(hidden)]
pub use fence::Mandate;
pub use monitor::Monitor;
pub use outputs::Stats;
pub use pacer::Pacer;
pub use publisher::Publisher;

/// The pure core, for a simulator or another transport to drive.
#[doc(hidden)]
pub mod sim {
    pub use crate::framer::{Framer, Outlet, Settings};
}
