//! The ring-buffer log in shared memory: one writer, any number of readers, and nobody waits for anybody.
//!
//! Also what the roles share of one host: the [`Directory`] that ties a session to its rings across restarts, and
//! the [`host`]'s interfaces, CPUs and clock.
//!
//! ```
//! use tickcast_ring::RingWriter;
//! use tickcast_wire::{Channel, FrameHeader, FrameKind, Seq, Session, Timestamp};
//!
//! let mut writer = RingWriter::in_memory(1 << 20);
//! writer.append(&FrameHeader::new(FrameKind::End, Session(1), Channel(0), Seq(5)).mark(Timestamp(0)));
//! let state = writer.reader().state();
//! assert!(state.ended && state.available.end == Seq(5));
//! ```

mod directory;
mod error;
mod file;
mod gate;
pub mod host;
mod layout;
mod log;
mod mapping;
mod mirror;
mod reader;
mod state;
mod words;
mod writer;

pub use directory::{Directory, DirectoryLock};
pub use error::RingError;
pub use gate::ArchiveGate;
pub use layout::{MAX_RING_BYTES, MIN_RING_BYTES, Position};
pub use log::{Log, Recovery};
#[doc(hidden)]
pub use mirror::MirrorLog;
pub use reader::{Lapped, RingReader, RingState};
pub use state::{ArchiveEnd, FeedInfo, State};
pub use writer::RingWriter;
