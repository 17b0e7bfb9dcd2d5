//! The server's side of offsets and consumer groups.
//!
//! | File | Job |
//! |---|---|
//! | `coordinator` | Answers requests, for all groups |
//! | `table` | The groups in memory, and an operator's view of them |
//! | `group` | One group's members, and who owns each slot |
//! | `balance` | Moves a shared group's slots to whoever is free |
//! | `record` | What is stored for one group, and its text |
//! | `journal` | Which replies wait for which sync |
//! | `folder` | The files |
//! | `shared`, `claims` | A store that several servers use instead, and which of its groups are this server's |

mod balance;
mod claims;
mod coordinator;
mod folder;
mod group;
mod journal;
mod record;
pub(crate) mod shared;
mod table;

pub(crate) use coordinator::Coordinator;
pub(crate) use folder::OffsetFolder;
pub(crate) use journal::OffsetBatch;
pub(crate) use record::{Record, Stored};
