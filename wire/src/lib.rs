//! What tickcast's bytes mean. No I/O, and no input can cause a panic.
//!
//! A [`Tick`] is what a publisher is given. A subscriber gets it, with a sequence number, as a [`Message`]: a view into
//! the receive buffer. Both sides name the same [`Feed`]. `docs/reference/wire.md` specifies the bytes.
//!
//! The sizes of the types here, and their `zerocopy` traits, may change in any release.
//!
//! ```
//! use tickcast_wire::{Body, Decimal, Quote, Tick, Timestamp};
//!
//! let quote = Quote::new().with_bid("181.52".parse::<Decimal>()?, None);
//! let tick = Tick::new("EQ/US/NYSE/IBM", Timestamp(1), quote)?;
//! assert_eq!((tick.topic(), *tick.body()), ("EQ/US/NYSE/IBM", Body::Quote(quote)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod builder;
mod control;
mod decimal;
#[cfg(feature = "serde")]
mod decimal_serde;
mod describe;
mod digest;
mod event;
mod feed;
#[cfg(feature = "toml")]
mod feed_file;
mod filter;
mod frame;
mod ids;
mod kinds;
mod message;
mod message_header;
mod owned;
mod pattern;
mod positions;
mod skip;
mod stamp;
mod state_key;
mod tick;
mod time;
mod topic;

pub use control::{GroupName, GroupNameError, Mode, SourceState};
pub use decimal::{Decimal, DecimalError, DecimalText};
pub use digest::Digest;
pub use event::{Coverage, Event, Notice, Source};
pub use feed::{ChannelSpec, Feed, FeedError};
pub use ids::{Channel, Seq, Session};
pub use kinds::depth::{Clear, Level, Order, Side};
pub use kinds::instrument::{Auction, Definition, Imbalance, Measure, Right, Statistic};
pub use kinds::layouts::*;
pub use kinds::set::{Kinds, KindsError};
pub use kinds::source::{SourceGap, SourceName};
pub use kinds::table::Body;
pub use kinds::trade::{Aggressor, Cancel, Trade, TradeFlags};
pub use message::{Message, Via};
pub use owned::OwnedMessage;
pub use pattern::{Pattern, PatternError};
pub use stamp::SourceStamp;
pub use tick::{Tick, TickError};
pub use time::Timestamp;
pub use topic::{Topic, TopicError};

use internal::{Frame, FrameError, FrameHeader, FrameKind};

/// What the other tickcast crates need, and an application does not. Any of it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::builder::FrameBuilder;
    pub use crate::describe::{MessageFields, NOTICE_NAMES};
    pub use crate::filter::Filter;
    pub use crate::frame::{Frame, FrameError, FrameHeader, FrameKind, Sourcing};
    pub use crate::kinds::columns::{Column, Describe, FlagSet, Unit, Value, ValueType};
    pub use crate::kinds::define::{BodyField, StateRule};
    pub use crate::kinds::table::Kind;
    pub use crate::kinds::trade::Fit;
    pub use crate::positions::*;
    pub use crate::skip::Skip;
    pub use crate::state_key::StateKey;
    pub use crate::tick::Content;

    /// The requests and replies between a client and a gap-fill server.
    pub mod control {
        pub use crate::control::*;
    }
}
