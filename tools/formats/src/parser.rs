//! The one interface of all input formats.

use crate::InputOptions;
use crate::batch::Batch;
use crate::error::Fault;

/// Bytes in, ticks out. A parser does no I/O, so it never holds a tick back while its input is idle.
pub(crate) trait Parser: Send {
    /// Parses the whole records at the start of `bytes`, and returns their length. The rest is offered again with more
    /// after it. `last` says that there is no more: whatever is left over must then be reported.
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault>;
}

/// What is known about a file besides its bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub(crate) options: InputOptions,
    /// Without its directory. Empty for stdin.
    pub(crate) file_name: String,
    /// It is a pipe, a socket or a terminal, whose writer may have died in the middle of a line.
    pub(crate) is_pipe: bool,
}
