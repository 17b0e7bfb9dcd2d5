//! How many connections this process can afford. Clients must not take the descriptors that the archive needs.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Left for the archive, the offsets and the rest of the program; half of what is free, if that is less.
const RESERVE: usize = 256;

/// Raises the soft limit on open files until `wanted` connections fit, as far as the hard limit allows, and gives how
/// many then do.
pub(super) fn room_for(wanted: usize) -> usize {
    let open = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let limit = getrlimit(Resource::Nofile);
    let Some(mut current) = limit.current else { return wanted };
    let raised = limit.maximum.unwrap_or(u64::MAX).min((open + wanted + RESERVE) as u64);
    if raised > current && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit }).is_ok() {
        current = raised;
    }
    let free = usize::try_from(current).unwrap_or(usize::MAX).saturating_sub(open);
    (free - RESERVE.min(free / 2)).clamp(1, wanted)
}
