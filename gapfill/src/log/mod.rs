//! A feed's log: its rings, the archive behind them, and the last values taken from both.
//!
//! Each module uses only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `archive` | One channel's segment files, on the disk and in an object store |
//! | `channel` | One channel's ring and archive together: where a sequence number is, and reading from there |
//! | `snapshot` | A channel's last values and books, now and in the past |
//! | `store` | All channels of a session, and the threads that archive them |
//! | `state` | What a server may ask of a store without waiting for the disk |

mod alarm;
pub(crate) mod archive;
pub(crate) mod channel;
mod counters;
mod error;
pub(crate) mod snapshot;
pub(crate) mod state;
pub(crate) mod store;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

pub(crate) use alarm::Alarm;
pub(crate) use counters::Counters;
pub use counters::StoreCounters;
pub use error::StoreError;
pub(crate) use state::LogState;

/// Ignores poisoning: no lock in this crate guards anything that a panic could leave in a state that serves wrong data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, StoreError> {
    tickcast_host::spawn_background(name, job).map_err(StoreError::Thread)
}
