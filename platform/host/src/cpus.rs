//! Pins a thread to a CPU, and keeps a helper thread off the CPUs that are pinned to.

use std::fs;
use std::sync::{Mutex, PoisonError};

use crate::{HostError, system};

/// Once a thread is pinned: the CPUs that the process had before, less those that are pinned to.
static SPARE_CPUS: Mutex<Option<Vec<usize>>> = Mutex::new(None);

/// Pins the calling thread to a CPU by its real number, which may be an isolated one. Threads that it starts later
/// inherit this, so start those first.
pub fn pin_to_core(number: usize) -> Result<(), HostError> {
    let allowed = || core_affinity::get_core_ids().into_iter().flatten().map(|core| core.id).collect::<Vec<_>>();
    let before = allowed();
    if number >= libc::CPU_SETSIZE as usize || !system::set_affinity(&[number]) || allowed() != [number] {
        let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_else(|_| "unknown".into());
        return Err(HostError(format!(
            "cannot pin to CPU {number}; choose one that is online ({}) and in this process's cpuset",
            online.trim()
        )));
    }
    let mut spare = SPARE_CPUS.lock().unwrap_or_else(PoisonError::into_inner);
    let spare = spare.get_or_insert(before);
    if *spare != [number] {
        spare.retain(|&cpu| cpu != number);
    }
    Ok(())
}

/// Fails if [`pin_to_core`] would. It pins a thread of its own, so the caller's threads are not affected.
pub fn check_core(number: usize) -> Result<(), HostError> {
    std::thread::spawn(move || pin_to_core(number)).join().unwrap_or(Ok(()))
}

/// Moves the calling thread to the spare CPUs, whichever thread started it.
pub(crate) fn leave_pinned_cores() {
    let spare = SPARE_CPUS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    if let Some(spare) = spare {
        system::set_affinity(&spare);
    }
}
