//! Pins threads to CPUs, and keeps tickcast's background threads off those CPUs.
//!
//! While any thread is pinned, each background thread has the CPUs of the process less the pinned ones, whether it
//! started before the pinning or after. If that leaves none, it has them all. A program's own threads are never moved.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

use crate::HostError;

static THREADS: Mutex<Threads> = Mutex::new(Threads::NONE);

thread_local!(static LISTING: Listing = const { Listing });

/// The threads that are pinned or in the background. Each is alive, so its id is not another's.
struct Threads {
    process: Option<Pid>,
    /// The CPUs that the process had before it first pinned a thread.
    cpus: Vec<usize>,
    /// Each with the CPU that it is pinned to, if any.
    list: Vec<(Pid, Option<usize>)>,
}

/// Takes its thread off the list when that ends.
struct Listing;

impl Drop for Listing {
    fn drop(&mut self) {
        Threads::lock().remove_caller();
    }
}

impl Threads {
    const NONE: Self = Self { process: None, cpus: Vec::new(), list: Vec::new() };

    fn lock() -> MutexGuard<'static, Self> {
        let mut threads = THREADS.lock().unwrap_or_else(PoisonError::into_inner);
        // After a fork, the list is of the parent's threads.
        if threads.process != Some(getpid()) {
            *threads = Self { process: Some(getpid()), ..Self::NONE };
        }
        threads
    }

    fn add_caller(&mut self, pinned_to: Option<usize>) {
        self.remove_caller();
        if LISTING.try_with(|_| ()).is_ok() {
            self.list.push((gettid(), pinned_to));
        }
    }

    fn remove_caller(&mut self) {
        let caller = gettid();
        self.list.retain(|&(thread, _)| thread != caller);
    }

    /// Where background threads belong. It is empty until a thread has been pinned.
    fn spare_cpus(&self) -> Vec<usize> {
        let is_spare = |&cpu: &usize| self.list.iter().all(|&(_, pinned_to)| pinned_to != Some(cpu));
        let spare: Vec<_> = self.cpus.iter().copied().filter(is_spare).collect();
        if spare.is_empty() { self.cpus.clone() } else { spare }
    }
}

/// The CPUs that the calling thread may run on, in order.
pub fn allowed_cpus() -> Vec<usize> {
    cpus_of(None)
}

fn cpus_of(thread: Option<Pid>) -> Vec<usize> {
    let set = sched_getaffinity(thread).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// Returns whether the kernel agreed.
fn set_affinity(thread: Option<Pid>, cpus: &[usize]) -> bool {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    !cpus.is_empty() && sched_setaffinity(thread, &set).is_ok()
}

fn move_to_core(number: usize) -> Result<(), HostError> {
    if number < CpuSet::MAX_CPU && set_affinity(None, &[number]) && allowed_cpus() == [number] {
        return Ok(());
    }
    let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_else(|_| "unknown".into());
    Err(HostError(format!(
        "cannot pin to CPU {number}; choose one that is online ({}) and in this process's cpuset",
        online.trim()
    )))
}

/// Pins the calling thread to a CPU by its real number, which may be an isolated one, and moves tickcast's background
/// threads off it. Threads of your own that it starts later inherit the CPU, so start those first.
pub fn pin_to_core(number: usize) -> Result<(), HostError> {
    // The main thread's too, since the caller may have been confined to this CPU already.
    let before = BTreeSet::from_iter([None, Some(getpid())].into_iter().flat_map(cpus_of));
    move_to_core(number)?;
    let mut threads = Threads::lock();
    if threads.cpus.is_empty() {
        threads.cpus.extend(before);
    }
    threads.add_caller(Some(number));
    let spare = threads.spare_cpus();
    for &(thread, _) in threads.list.iter().filter(|(_, pinned_to)| pinned_to.is_none()) {
        set_affinity(Some(thread), &spare);
    }
    Ok(())
}

/// Whether background threads have to run on a pinned CPU, since the process has no other.
pub fn background_shares_core() -> bool {
    let threads = Threads::lock();
    threads.spare_cpus().iter().any(|&cpu| threads.list.iter().any(|&(_, pinned_to)| pinned_to == Some(cpu)))
}

/// Fails if [`pin_to_core`] would. It tries with a thread of its own, so no other is affected.
pub fn check_core(number: usize) -> Result<(), HostError> {
    thread::spawn(move || move_to_core(number)).join().unwrap_or(Ok(()))
}

/// Starts a thread that stays off the CPUs that are pinned to, now or later, if the process has any other.
pub fn spawn_background<T: Send + 'static>(
    name: &str,
    job: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.into()).spawn(move || {
        enter_background();
        job()
    })
}

/// Makes the calling thread like one from [`spawn_background`]. It is for threads that a library starts.
pub fn enter_background() {
    let mut threads = Threads::lock();
    threads.add_caller(None);
    set_affinity(None, &threads.spare_cpus());
}
