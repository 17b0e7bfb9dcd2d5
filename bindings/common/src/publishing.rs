//! Checks that the Rust library leaves to its caller, and that a binding must make.

use tickcast_wire::{Status, TradingState};

use crate::Error;

/// A status, unless its reason would have to be cut.
pub fn status(state: TradingState, reason: &str) -> Result<Status, Error> {
    Some(Status::new(state, reason.as_bytes())).filter(|status| status.reason() == reason).ok_or_else(|| {
        Error::invalid(format_args!("the reason {reason:?} is not a code of up to four visible ASCII characters"))
    })
}
