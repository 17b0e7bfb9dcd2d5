//! Starts the worker processes of a run and waits for them. Dropping it ends them, and removes their files.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tickcast_host::random;

use super::process::Process;
use crate::harness::control_page::{ControlPage, Signal};
use crate::harness::parent::remove_scratch;
use crate::harness::tally::Tally;
use crate::harness::{Role, Workload};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const FINISH_TIMEOUT: Duration = Duration::from_secs(60);
/// The parent has no CPU of its own, so while a run is measured it seldom wakes.
const SHORT_SLEEP: Duration = Duration::from_millis(2);
pub(super) const LONG_SLEEP: Duration = Duration::from_millis(100);

/// Whoever watches a benchmark.
pub trait Observer {
    /// Whether to stop now.
    fn stopping(&self) -> bool;
    /// A line of progress, or a warning.
    fn note(&mut self, line: &str);
}

pub(super) struct Workers<'a> {
    pub(super) observer: &'a mut dyn Observer,
    pub(super) control: ControlPage,
    pub(super) processes: Vec<Process>,
    control_file: File,
    scratch_name: String,
    warnings: Vec<String>,
}

impl<'a> Workers<'a> {
    pub(super) fn new(observer: &'a mut dyn Observer) -> Result<Self> {
        let (control, control_file) = ControlPage::create()?;
        let scratch_name = format!("tickcast-bench-{:016x}", random());
        Ok(Self { observer, control, processes: vec![], control_file, scratch_name, warnings: vec![] })
    }

    pub(super) fn control_descriptor(&self) -> RawFd {
        self.control_file.as_raw_fd()
    }

    pub(super) fn scratch(&self, role: Role) -> [PathBuf; 2] {
        let mut scratch = [Path::new("/dev/shm"), &std::env::temp_dir()].map(|parent| parent.join(&self.scratch_name));
        if role != Role::Publisher {
            // Each side removes these as it ends, and the archive may still be closing.
            scratch[1].set_extension("subscriber");
        }
        scratch
    }

    /// Sleeps once, and returns whether all processes have ended.
    fn sleep(&mut self, length: Duration) -> Result<bool> {
        std::thread::sleep(length);
        ensure!(!self.observer.stopping(), "stopped by a signal");
        self.processes.iter_mut().try_fold(true, |all, process| Ok(process.has_ended()? && all))
    }

    pub(super) fn idle(&mut self, length: Duration) -> Result<()> {
        let began = Instant::now();
        while let Some(left) = length.checked_sub(began.elapsed()) {
            self.sleep(left.min(LONG_SLEEP))?;
        }
        Ok(())
    }

    /// Waits until a signal is at least `least`.
    pub(super) fn await_signal(&mut self, signal: Signal, least: u64, failure: impl Fn() -> String) -> Result<()> {
        let began = Instant::now();
        while self.control.get(signal) < least {
            ensure!(began.elapsed() < CONNECT_TIMEOUT, "{} in {CONNECT_TIMEOUT:?}", failure());
            self.sleep(SHORT_SLEEP)?;
        }
        Ok(())
    }

    /// Waits for all to end, and gives the tallies of those that were not killed, in the order that they started.
    pub(super) fn finish(&mut self, system: &str, workload: &Workload) -> Result<Vec<Tally>> {
        let (began, timeout) = (Instant::now(), FINISH_TIMEOUT + workload.duration + 2 * workload.pause);
        while !self.sleep(if self.control.is_set(Signal::End) { SHORT_SLEEP } else { LONG_SLEEP })? {
            ensure!(began.elapsed() < timeout, "{system} did not finish its run in {timeout:?}");
        }
        let mut tallies = Vec::new();
        for mut process in std::mem::take(&mut self.processes).into_iter().filter(|process| !process.killed) {
            let (tally, stderr) = process.result()?;
            tallies.push(tally);
            for line in stderr.lines() {
                if self.warnings.len() < 20 && !self.warnings.iter().any(|known| known == line) {
                    self.observer.note(&format!("{system}: {line}"));
                    self.warnings.push(line.into());
                }
            }
        }
        Ok(tallies)
    }
}

impl Drop for Workers<'_> {
    fn drop(&mut self) {
        self.processes.iter_mut().for_each(Process::close_stdin);
        self.processes.clear();
        remove_scratch(&self.scratch(Role::Publisher));
    }
}
