//! The options of a subscriber, a publisher and a replay, defined once for the command, C and Python. This crate is
//! internal to those three: any of it may change in any release.
//!
//! To add an option, add an entry to its set's `options!` table, and pass the field on in the method below that table.
//! The command gets `--some-name`, and C and Python get `some_name`, with the same parser, limits and default.
//!
//! | Module | Job |
//! |---|---|
//! | `feed`, `subscriber`, `publisher`, `replay` | The tables, and the libraries' builders that they fill in |
//! | [`units`], [`position`] | Parsers for durations and sizes, and for places in a stream |
//! | `spec`, `table` | What is known of one option, and the macro that declares a set |
//! | `command`, `named` | The two ways in: flags, and the names and texts of C and Python |
//! | [`log`] | The way back: what the libraries log, as lines for the user |
#![forbid(unsafe_code)]

#[cfg(feature = "command")]
pub mod command;
mod feed;
pub mod log;
mod named;
pub mod position;
mod publisher;
mod replay;
mod spec;
mod subscriber;
mod table;
pub mod units;

pub use feed::FeedArgs;
pub use named::{NamedOptions, Role};
pub use publisher::{ArchiveArgs, LimitArgs, PublisherArgs};
pub use replay::ReplayArgs;
pub use spec::{Language, OptionSet, Spec, TimeParser, Usage, Value, all_of, choose};
pub use subscriber::{SubscriberArgs, TRANSPORTS, WAITS};
