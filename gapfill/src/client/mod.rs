//! What asks a server, or reads a directory as a server would. Every call blocks.
//!
//! | Module | Job |
//! |---|---|
//! | `blocking` | The connection to a server, which all of them use |
//! | `replay` | Reads and verifies history |
//! | `admin` | Lists, resets and deletes groups |
//! | `inspect` | Asks a server how it is doing |
//! | `watch` | Tells a publisher whether another process is archiving its feed |

pub(crate) mod admin;
mod blocking;
pub(crate) mod inspect;
pub(crate) mod replay;
pub(crate) mod watch;
