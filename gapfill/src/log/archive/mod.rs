//! The archive: each channel's frames, back to back in segment files. `docs/reference/storage.md` specifies the files.
//!
//! Nothing here starts a thread, and all file I/O goes through [`disk::Folder`], so the simulation runs this very code.
//!
//! ```text
//! ring ─▶ copier ─▶ writer ─▶ segments ─▶ scanner ─▶ cursors
//!                     │          └─▶ upload ─▶ objects ─▶ listing, for a reader with no directory
//!                     └─▶ channel ◀── sync, retention
//! ```

mod channel;
pub(crate) mod checkpoints;
mod contents;
mod copier;
pub(crate) mod disk;
mod files;
pub(crate) mod format;
mod index;
pub(crate) mod listing;
pub(crate) mod objects;
mod resync;
mod retention;
mod rewrite;
mod scanner;
mod sync;
pub(crate) mod upload;
mod writer;

pub use channel::ArchiveStatus;
pub(crate) use channel::ChannelArchive;
pub(crate) use copier::{BATCH_BYTES, Copier};
pub(crate) use files::Files;
pub(crate) use format::{StreamId, Times, frames_in};
pub(crate) use retention::{Retention, expiries, surplus};
pub(crate) use rewrite::{begin_at, fill_hole, move_tail};
pub(crate) use scanner::{Scanner, Step};
pub(crate) use sync::{repair_catalog, sync};
pub(crate) use writer::RollPolicy;
