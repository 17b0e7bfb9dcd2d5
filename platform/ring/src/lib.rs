//! The ring-buffer log in shared memory: one writer, any number of readers, and nobody waits for anybody.
//!
//! This crate is internal: a program takes what it needs of it from `tickcast-station` or `tickcast-gapfill`.
//!
//! | File | Job |
//! |---|---|
//! | `words` | The concurrency argument |
//! | `mapping`, `layout`, `file` | A ring's memory, and its file |
//! | `reader`, `writer`, `gate` | Frames in and out, and how an archiver holds the writer back |
//! | `waker`, `sleeper`, `locks` | How the writer wakes readers that sleep |
//! | `choice` | Whose ring a subscriber reads: the publisher's, or a mirror's |
//! | `state`, `copies`, `directory`, `disk` | What a directory durably knows, and its locks and permissions |
//! | `log`, `mirror` | Where a publisher's or a mirror's sequence numbers continue |

mod choice;
mod copies;
mod directory;
pub mod disk;
mod error;
mod file;
mod gate;
mod layout;
mod locks;
mod log;
mod mapping;
mod mirror;
mod reader;
mod sleeper;
mod state;
mod waker;
mod words;
mod writer;

pub use choice::{NoRing, RingChoice};
pub use copies::mark_era;
pub use directory::{Directory, DirectoryLock};
pub use error::RingError;
pub use gate::ArchiveGate;
pub use layout::{MAX_RING_BYTES, MIN_RING_BYTES, Position, RepairRoute};
pub use log::{Log, Recovery};
pub use mirror::MirrorLog;
pub use reader::{Lapped, RingReader, RingState};
pub use sleeper::Sleeper;
pub use state::{ArchiveEnd, FeedInfo, State};
pub use writer::RingWriter;
