//! The archive: each channel's frames, back to back in segment files. `docs/reference/storage.md` specifies the files.
//!
//! Nothing here starts a thread, and all file I/O goes through [`disk::Folder`], so the simulation runs this very code.
//!
//! ```text
//! ring ─▶ copier ─▶ writer ─▶ segments ─▶ scanner ─▶ cursors
//!                     └─▶ shelf ◀── sync, retention
//! ```

mod aside;
mod catalog;
mod copier;
pub(crate) mod disk;
mod fill;
mod index;
mod load;
pub(crate) mod objects;
pub(crate) mod record;
mod resync;
mod retention;
mod scanner;
mod shelf;
mod sync;
mod writer;

pub(crate) use aside::{begin_at, move_tail};
pub(crate) use copier::{BATCH_BYTES, Copier};
pub(crate) use fill::fill_hole;
pub(crate) use index::Times;
pub(crate) use retention::{expire, surplus};
pub(crate) use scanner::{Scanner, Step};
pub use shelf::ArchiveStatus;
pub(crate) use shelf::Shelf;
pub(crate) use writer::frames_in;
