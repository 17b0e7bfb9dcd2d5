//! One side's process, seen from the parent. Dropping it ends it.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::harness::{Job, Tally};

/// Longer than a worker's own grace, so that it can clear up.
const GRACE: Duration = Duration::from_millis(1300);
const OUTPUT_LIMIT_BYTES: u64 = 16 << 20;

/// A program that plays one side when given a job after these arguments.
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
    pub(super) fn start(program: &Program, job: &Job, place: impl FnOnce(&mut Command)) -> Result<Self> {
        let mut command = Command::new(&program.path);
        command.args(&program.arguments).arg(serde_json::to_string(job)?);
        place(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut child = command.spawn().with_context(|| format!("cannot run {}", program.path.display()))?;
        let outputs = Some([collect(child.stdout.take()), collect(child.stderr.take())]);
        let name = format!("the {} of {}", format!("{:?}", job.role).to_lowercase(), job.system);
        Ok(Self { name, child, outputs, killed: false })
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        self.killed = true;
        Ok(self.child.kill()?)
    }

    /// Whether it has ended. If it failed, the error has its own words.
    pub(super) fn has_ended(&mut self) -> Result<bool> {
        match self.child.try_wait()? {
            Some(status) if !status.success() && !self.killed => {
                let [_, complaint] = self.take_outputs();
                bail!("{} failed ({status}): {}", self.name, complaint.trim().trim_start_matches("error: "))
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
    pub(super) fn dismiss(&mut self) {
        self.child.stdin = None;
    }

    fn take_outputs(&mut self) -> [String; 2] {
        self.outputs.take().map(|readers| readers.map(|reader| reader.join().unwrap_or_default())).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.dismiss();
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
