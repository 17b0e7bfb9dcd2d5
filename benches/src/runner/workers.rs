//! Starts the worker processes of a run and waits for them. Dropping it ends them, and removes their files.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tickcast_host::random;

use super::namespace::{Namespace, lower_priority};
use crate::harness::control_page::{ControlPage, Signal};
use crate::harness::parent::remove_scratch;
use crate::harness::tally::Tally;
use crate::harness::{Job, Role, Workload};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const FINISH_TIMEOUT: Duration = Duration::from_secs(60);
/// The parent has no CPU of its own, so while a run is measured it seldom wakes.
const SHORT_SLEEP: Duration = Duration::from_millis(2);
pub(super) const LONG_SLEEP: Duration = Duration::from_millis(100);
/// Longer than a worker's own grace, so that it can clean up.
const GRACE: Duration = Duration::from_millis(1300);
const OUTPUT_LIMIT_BYTES: u64 = 16 << 20;

/// Whoever watches a benchmark.
#[derive(Clone, Copy)]
pub struct Observer {
    /// Whether to stop now.
    pub is_stopping: fn() -> bool,
    /// Takes a line of progress, or a warning.
    pub note: fn(&str),
}

impl Observer {
    /// Fails once the benchmark is to stop.
    pub(crate) fn check(self) -> Result<()> {
        ensure!(!(self.is_stopping)(), "stopped by a signal");
        Ok(())
    }

    /// A benchmark that was stopped has not failed: it reports what it has.
    pub(super) fn unless_stopped(self, outcome: Result<()>) -> Result<()> {
        if outcome.is_ok() || !(self.is_stopping)() {
            return outcome;
        }
        (self.note)("stopped early; the figures are of the runs that had finished");
        Ok(())
    }
}

pub(super) struct Workers {
    observer: Observer,
    pub(super) control: ControlPage,
    pub(super) processes: Vec<Process>,
    pub(super) control_file: File,
    scratch_name: String,
    warnings: Vec<String>,
}

impl Workers {
    pub(super) fn new(observer: Observer) -> Result<Self> {
        let (control, control_file) = ControlPage::create()?;
        let scratch_name = format!("tickcast-bench-{:016x}", random());
        Ok(Self { observer, control, processes: vec![], control_file, scratch_name, warnings: vec![] })
    }

    pub(super) fn scratch(&self, role: Role) -> [PathBuf; 2] {
        let mut scratch = [Path::new("/dev/shm"), &std::env::temp_dir()].map(|parent| parent.join(&self.scratch_name));
        if role != Role::Publisher {
            // Each side removes these as it ends, and the archive may still be closing.
            scratch[1].set_extension("subscriber");
        }
        scratch
    }

    /// Runs a peer's program, or else this one as `tickcast bench worker`. `copies` processes like it get as much CPU
    /// time between them as one ordinary process.
    pub(super) fn start(
        &mut self,
        peer: Option<&Path>,
        job: &Job,
        host: Option<&Namespace>,
        copies: u32,
    ) -> Result<()> {
        // By this name it is found even if its file has been replaced meanwhile.
        let path = peer.unwrap_or(Path::new("/proc/self/exe"));
        let mut command = Command::new(path);
        command.args(peer.is_none().then_some("bench")).arg("worker").arg(serde_json::to_string(job)?);
        // In its own process group, since the terminal's signals are for the parent.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        lower_priority(&mut command, copies);
        host.inspect(|namespace| namespace.enter(&mut command));
        let mut child = command.spawn().with_context(|| format!("cannot run {}", path.display()))?;
        let outputs = Some([collect(child.stdout.take()), collect(child.stderr.take())]);
        let name = format!("the {} of {}", format!("{:?}", job.role).to_lowercase(), job.system);
        self.processes.push(Process { name, child, outputs, killed: false });
        Ok(())
    }

    /// Sleeps once, and returns whether all processes have ended.
    fn sleep(&mut self, length: Duration) -> Result<bool> {
        thread::sleep(length);
        self.observer.check()?;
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
    pub(super) fn await_signal(&mut self, signal: Signal, least: u64, failure: &str) -> Result<()> {
        let began = Instant::now();
        while self.control.get(signal) < least {
            ensure!(began.elapsed() < CONNECT_TIMEOUT, "{failure} in {CONNECT_TIMEOUT:?}");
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
            let [report, stderr] = process.take_outputs();
            let tally = serde_json::from_str(report.lines().last().unwrap_or_default());
            tallies.push(tally.with_context(|| format!("{} gave no result", process.name))?);
            for line in stderr.lines() {
                if self.warnings.len() < 20 && !self.warnings.iter().any(|known| known == line) {
                    (self.observer.note)(&format!("{system}: {line}"));
                    self.warnings.push(line.into());
                }
            }
        }
        Ok(tallies)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // Closing its stdin asks a process to end. All are asked before any is waited for.
        self.processes.iter_mut().for_each(|process| process.child.stdin = None);
        self.processes.clear();
        remove_scratch(&self.scratch(Role::Publisher));
    }
}

/// One side's process, seen from the parent. Dropping it ends it.
pub(super) struct Process {
    name: String,
    child: Child,
    /// Readers of its stdout and stderr, so that neither pipe can fill.
    outputs: Option<[JoinHandle<String>; 2]>,
    killed: bool,
}

impl Process {
    pub(super) fn kill(&mut self) -> Result<()> {
        self.killed = true;
        Ok(self.child.kill()?)
    }

    /// Whether it has ended. If it failed, the error quotes its stderr.
    fn has_ended(&mut self) -> Result<bool> {
        match self.child.try_wait()? {
            Some(status) if !status.success() && !self.killed => {
                let [_, stderr] = self.take_outputs();
                bail!("{} failed ({status}): {}", self.name, stderr.trim().trim_start_matches("error: "))
            }
            status => Ok(status.is_some()),
        }
    }

    fn take_outputs(&mut self) -> [String; 2] {
        self.outputs.take().map(|readers| readers.map(|reader| reader.join().unwrap_or_default())).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.stdin = None;
        let began = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && began.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.map(|pipe| pipe.take(OUTPUT_LIMIT_BYTES).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into()
    })
}
