//! Segments in object storage. `docs/reference/storage.md` specifies the objects.
//!
//! An object's name holds a hash of its content, so any number of archivers may share a prefix, and every step can be
//! repeated after a crash. A local segment is removed only just after its copy has been read back.

mod client;
mod layout;
mod remote;

use std::io::{self, Read};
use std::ops::Range;

pub(super) use client::{MAX_FETCH_BYTES, read_exactly};
pub(crate) use client::{ObjectClient, Opener, no_opener};
pub(super) use layout::{
    CONTINUED, Description, FEED, INDEX, Label, RECEIPT, SEGMENT, channel_folder, checkpoint_object, parse_checkpoint,
};
pub(crate) use remote::{Remote, check_location, client_of, record_location};

/// Somewhere to keep whole objects. The crate `tickcast-objects` has it for S3, and for a directory.
///
/// Names are ASCII, with `/` between folders. Every call may block, but should give up on a store that is silent.
pub trait ObjectStore: Send + Sync {
    /// Where it is, like `s3://bucket/prefix`. It is logged and stored, so it must hold no secret.
    fn location(&self) -> &str;

    /// The last part of the name of each object and folder in `folder`, which is empty for the top.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// An object's length; `None` if there is no such object.
    fn length(&self, name: &str) -> io::Result<Option<u64>>;

    /// Some of an object's bytes. The range is not empty, and lies within it.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Vec<u8>>;

    /// Stores all of `content` durably, or else leaves the name as it was: also if reading `content` fails.
    fn write(&self, name: &str, content: &mut dyn Read) -> io::Result<()>;

    /// What is mounted at the location now, such as a mount point; empty if that cannot change. An empty store is taken
    /// to have lost its objects only if this is what it was when they were written; otherwise it counts as unmounted.
    /// With `None` it always does.
    fn mount(&self) -> Option<String> {
        None
    }

    /// Closes an object or a folder, and the folders that lead to it, to this host's other users.
    fn make_private(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }
}
