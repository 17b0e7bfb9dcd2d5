//! One side's process, seen from the parent. Dropping it ends it.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::namespace::{Namespace, lower_priority};
use crate::harness::Job;
use crate::harness::tally::Tally;

/// Longer than a worker's own grace, so that it can clean up.
const GRACE: Duration = Duration::from_millis(1300);
const OUTPUT_LIMIT_BYTES: u64 = 16 << 20;

/// A program that runs one side when given a job after these arguments.
#[derive(Clone, Debug)]
pub struct Program {
    /// Its file.
    pub path: PathBuf,
    /// What comes before the job.
    pub arguments: Vec<OsString>,
}

pub(super) struct Process {
    name: String,
    child: Child,
    /// Readers of its stdout and stderr, so that neither pipe can fill.
    outputs: Option<[JoinHandle<String>; 2]>,
    pub(super) killed: bool,
}

impl Process {
    /// `copies` processes like it get as much CPU time between them as one ordinary process.
    pub(super) fn start(program: &Program, job: &Job, namespace: Option<&Namespace>, copies: u32) -> Result<Self> {
        let mut command = Command::new(&program.path);
        command.args(&program.arguments).arg(serde_json::to_string(job)?);
        // In its own process group, since the terminal's signals are for the parent.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        lower_priority(&mut command, copies);
        namespace.inspect(|namespace| namespace.enter(&mut command));
        let mut child = command.spawn().with_context(|| format!("cannot run {}", program.path.display()))?;
        let outputs = Some([collect(child.stdout.take()), collect(child.stderr.take())]);
        let name = format!("the {} of {}", format!("{:?}", job.role).to_lowercase(), job.system);
        Ok(Self { name, child, outputs, killed: false })
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        self.killed = true;
        Ok(self.child.kill()?)
    }

    /// Whether it has ended. If it failed, the error quotes its stderr.
    pub(super) fn has_ended(&mut self) -> Result<bool> {
        match self.child.try_wait()? {
            Some(status) if !status.success() && !self.killed => {
                let [_, stderr] = self.take_outputs();
                bail!("{} failed ({status}): {}", self.name, stderr.trim().trim_start_matches("error: "))
            }
            status => Ok(status.is_some()),
        }
    }

    /// What it reported and what it warned of, once it has ended.
    pub(super) fn result(&mut self) -> Result<(Tally, String)> {
        let [report, warnings] = self.take_outputs();
        let tally = serde_json::from_str(report.lines().last().unwrap_or_default());
        Ok((tally.with_context(|| format!("{} gave no result", self.name))?, warnings))
    }

    /// Asks it to end.
    pub(super) fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    fn take_outputs(&mut self) -> [String; 2] {
        self.outputs.take().map(|readers| readers.map(|reader| reader.join().unwrap_or_default())).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.close_stdin();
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
