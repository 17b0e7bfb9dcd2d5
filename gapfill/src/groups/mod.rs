//! The server's side of offsets and consumer groups.
//!
//! | File | Job |
//! |---|---|
//! | `coordinator` | Answers requests, for all groups |
//! | `roster` | One group's members, and who owns each slot |
//! | `balance` | Moves a shared group's slots to whoever is free |
//! | `record` | What is stored for one group, and its text |
//! | `journal` | Which replies wait for which sync |
//! | `folder` | The files |
//! | `shared` | A store that several servers use instead |

mod balance;
mod coordinator;
mod folder;
mod journal;
mod record;
mod roster;
pub mod shared;

pub(crate) use coordinator::Coordinator;
pub(crate) use folder::Folder;
pub(crate) use journal::Batch;
pub(crate) use record::{Record, Stored};
use shared::MAX_GROUPS;

/// The most members of one group. Beyond 64 they can only stand by.
const MAX_MEMBERS: usize = 256;
