//! The ring-buffer log in shared memory: one writer, any number of readers, and nobody waits for anybody.
//!
//! An application needs little of this crate, and only that is documented and kept stable: the [`Directory`],
//! [`ArchiveGate`], [`FeedInfo`] and [`RingReader`] that join a publisher to gap-fill.
//!
//! ```
//! let directory = tickcast_ring::Directory::new("state");
//! assert!(directory.path().ends_with("state"));
//! ```

mod copies;
mod directory;
#[doc(hidden)]
pub mod disk;
mod error;
mod file;
mod gate;
mod layout;
mod log;
mod mapping;
mod mirror;
mod reader;
mod state;
mod words;
mod writer;

pub use directory::Directory;
pub use error::RingError;
pub use gate::ArchiveGate;
pub use layout::{MAX_RING_BYTES, MIN_RING_BYTES};
pub use log::Recovery;
pub use reader::RingReader;
pub use state::FeedInfo;

#[doc(hidden)]
pub use {
    directory::DirectoryLock,
    layout::Position,
    log::Log,
    mirror::MirrorLog,
    reader::{Lapped, RingState},
    state::{ArchiveEnd, State},
    writer::RingWriter,
};
