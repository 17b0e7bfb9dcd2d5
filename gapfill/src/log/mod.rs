//! A feed's log: the rings, the archive behind them, and the last values folded from both.

pub(crate) mod archive;
pub(crate) mod snapshot;
pub(crate) mod store;
#[cfg(test)]
mod tests;
