//! What the C and Python bindings share, so that the two cannot drift apart: opening from options, and the kinds of
//! error. This crate is internal to them: any of it may change in any release.
#![forbid(unsafe_code)]

mod error;
mod open;
mod publishing;

pub use error::{Error, ErrorKind, describe};
pub use open::{open_station, open_subscriber, prepare_replay};
pub use publishing::status;
