//! What every role needs of the host: its network interfaces, its CPUs, its clock and its randomness.

#[cfg(feature = "toml")]
mod feed_file;
mod interface;
mod system;

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;

#[cfg(feature = "toml")]
pub use feed_file::read_feed;
pub use interface::gapfill_addresses;
pub use system::monotonic_ns;

#[doc(hidden)]
pub use {
    interface::Interface,
    system::{send_datagrams, set_socket_option, shorten_retransmission},
};

/// Why the host cannot do what was asked, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HostError(String);

/// Pins the calling thread to a CPU by its real number, which may be an isolated one. Threads that it starts later
/// inherit this, so start those first.
pub fn pin_to_core(number: usize) -> Result<(), HostError> {
    let wanted = core_affinity::CoreId { id: number };
    let pinned = number < libc::CPU_SETSIZE as usize
        && core_affinity::set_for_current(wanted)
        && core_affinity::get_core_ids().is_some_and(|now| now == [wanted]);
    pinned.then_some(()).ok_or_else(|| {
        let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_else(|_| "unknown".into());
        HostError(format!(
            "cannot pin to CPU {number}; choose one that is online ({}) and in this process's cpuset",
            online.trim()
        ))
    })
}

/// A number that differs from call to call and from process to process. Not for secrets.
#[doc(hidden)]
pub fn random() -> u64 {
    RandomState::new().hash_one(monotonic_ns())
}

/// Replaces a file by a synced `draft` beside it, so that a crash leaves the old content or the new. The new is sure
/// to last only once the caller has synced the folder.
#[doc(hidden)]
pub fn replace_file(path: &Path, draft: &Path, content: &str) -> io::Result<()> {
    let mut file = fs::File::create(draft)?;
    file.write_all(content.as_bytes())?;
    file.sync_data()?;
    fs::rename(draft, path)
}
