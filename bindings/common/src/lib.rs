//! What the C and Python bindings share, so that the two cannot drift apart: options by name, the kinds of error, and
//! the libraries' warnings. This crate is internal to them: any of it may change in any release.
#![forbid(unsafe_code)]

mod error;
mod open;
mod options;
mod publishing;
mod warnings;

pub use error::{Error, ErrorKind, describe};
pub use options::Options;
pub use publishing::status;
pub use warnings::send_warnings_to;
