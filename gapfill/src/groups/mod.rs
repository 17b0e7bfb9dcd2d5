//! The server's side of offsets and consumer groups.
//!
//! | File | Job |
//! |---|---|
//! | `coordinator` | Answers requests, for all groups |
//! | `roster` | One group's members, and who owns each slot |
//! | `record` | What is stored for one group, and its text |
//! | `journal` | Which replies wait for which sync |
//! | `folder` | The files |
//! | `admin` | Lists, resets and deletes, for an operator |

mod admin;
mod coordinator;
mod folder;
mod journal;
mod record;
mod roster;

pub(crate) use admin::link::Link;
pub use admin::{GroupOffset, GroupReport, Groups, GroupsError, ResetTo};
pub(crate) use coordinator::Coordinator;
pub(crate) use folder::Folder;
pub(crate) use journal::Batch;
pub(crate) use record::{Record, Stored};

/// The most groups that a server keeps.
const MAX_GROUPS: usize = 4096;
/// The most members of one group. Beyond 64 they can only stand by.
const MAX_MEMBERS: usize = 256;
