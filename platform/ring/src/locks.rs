//! Locks on a range of a file that belong to one opening of it, which `rustix` does not have. They do not meet `flock`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Takes a shared lock, for which reading the file is enough. It lasts until this opening is closed.
pub(crate) fn share(file: &File, range: Range<u64>) -> io::Result<()> {
    ask(file, libc::F_OFD_SETLK, libc::F_RDLCK, range).map(drop)
}

/// Whether another opening of the file has a lock on this byte. It takes none, and never waits.
pub(crate) fn is_held(file: &File, byte: u64) -> bool {
    ask(file, libc::F_OFD_GETLK, libc::F_WRLCK, byte..byte + 1).is_ok_and(|found| found != libc::F_UNLCK)
}

/// Returns the kind of lock that the kernel answers with.
fn ask(file: &File, command: libc::c_int, kind: libc::c_int, range: Range<u64>) -> io::Result<libc::c_int> {
    // SAFETY: it has only integers, so zeros are valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as _;
    lock.l_whence = libc::SEEK_SET as _;
    lock.l_start = range.start as _;
    lock.l_len = (range.end - range.start) as _;
    // SAFETY: both commands take a pointer to one `flock`, which outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock.l_type.into()),
        _ => Err(io::Error::last_os_error()),
    }
}
