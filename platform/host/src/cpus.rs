//! Pins a thread to a CPU, and keeps a helper thread off the CPUs that are pinned to.

use std::fs;
use std::sync::{Mutex, PoisonError};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::HostError;

/// Once a thread is pinned: the CPUs that the process had before, less those that are pinned to.
static SPARE_CPUS: Mutex<Option<Vec<usize>>> = Mutex::new(None);

/// The CPUs that the calling thread may run on, in order.
pub fn allowed_cpus() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// Returns whether the kernel agreed.
fn set_affinity(cpus: &[usize]) -> bool {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    sched_setaffinity(None, &set).is_ok()
}

/// Pins the calling thread to a CPU by its real number, which may be an isolated one. Threads that it starts later
/// inherit this, so start those first.
pub fn pin_to_core(number: usize) -> Result<(), HostError> {
    let before = allowed_cpus();
    if number >= CpuSet::MAX_CPU || !set_affinity(&[number]) || allowed_cpus() != [number] {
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
        set_affinity(&spare);
    }
}
