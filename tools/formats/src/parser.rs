//! The one interface of all formats, and the choice among them, which goes by content alone.

use crate::InputOptions;
use crate::batch::Batch;
use crate::capture::{Capture, Coverage};
use crate::databento::Dbn;
use crate::error::Fault;
use crate::itch::ItchFile;
use crate::table::Text;

/// Bytes in, ticks out. A parser does no I/O, so it never holds a tick back while its input is idle.
pub(crate) trait Parser: Send {
    /// Parses the whole records at the start of `bytes`, and returns their length. The rest is offered again with more
    /// after it. `last` says that there is no more: whatever is left over must then be reported.
    fn parse(&mut self, bytes: &[u8], last: bool, out: &mut Batch) -> Result<usize, Fault>;
}

/// What is known about a file besides its bytes.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) options: InputOptions,
    /// Without its directory. Empty for stdin.
    pub(crate) file_name: String,
    pub(crate) coverage: Coverage,
    /// It is a pipe, a socket or a terminal, whose writer may have died in the middle of a line.
    pub(crate) is_pipe: bool,
}

/// How many bytes [`choose`] needs: fewer than any header and row.
pub(crate) const SNIFF_BYTES: usize = 8;

pub(crate) fn choose(start: &[u8], context: &Context) -> Result<Box<dyn Parser>, Fault> {
    let refuse = |what: &str, cure: &str| Err(Fault::in_file(format!("this is {what}, which is not read; {cure}")));
    match start {
        _ if Capture::recognises(start) => Ok(Box::new(Capture::new(context))),
        _ if ItchFile::recognises(start) => Ok(Box::new(ItchFile::new(context))),
        [b'D', b'B', b'N', ..b'\t', ..] => Ok(Box::new(Dbn::new(context)?)),
        [b'P', b'A', b'R', b'1', ..] => refuse("Parquet", "export it as CSV"),
        [b'P', b'K', 3, 4, ..] => refuse("a zip archive or a workbook", "pipe it in with unzip -p, or save it as CSV"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => refuse("a workbook", "save it as CSV"),
        [b'B', b'Z', b'h', _, 0x31, ..] => refuse("bzip2", "pipe it in with bzcat"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => refuse("xz", "pipe it in with xzcat"),
        _ => Ok(Box::new(Text::new(context))),
    }
}
