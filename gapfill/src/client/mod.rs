//! Programs that ask a server, or read a directory as a server would.

pub(crate) mod admin;
pub(crate) mod inspect;
pub(crate) mod replay;
