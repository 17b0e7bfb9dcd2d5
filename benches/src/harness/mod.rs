//! The workload that every system carries, and the loops that time it.
//!
//! A system supplies a [`Sender`] and a [`Receiver`]. The loops are generic over them, so they cost every system the
//! same, and no system sees a clock or a histogram. A peer's program hands its one argument to [`Worker::start`].

pub(crate) mod control_page;
mod job;
pub(crate) mod market;
pub(crate) mod parent;
mod receive;
mod send;
pub(crate) mod tally;
mod worker;

pub use job::{Job, Pace, Role, Transport, Workload};
pub use market::{Record, Seen};
pub use receive::Receiver;
pub use send::Sender;
pub use worker::Worker;
