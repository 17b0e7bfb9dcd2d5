//! One side's process: takes a job, runs its loop, and prints its tally.

use std::io::{self, Write};
use std::{thread, time::Duration};

use anyhow::{Context, Result};

use super::control_page::{ControlPage, Signal};
use super::tally::{Tally, peak_rss_bytes};
use super::{Job, Receiver, Sender, parent, receive, send};

/// One side of one run. Call [`pin`](Self::pin), open the system, and then [`send`](Self::send) or
/// [`receive`](Self::receive).
pub struct Worker {
    /// What it is to do.
    pub job: Job,
    pub(crate) control: ControlPage,
}

impl Worker {
    /// Reads the job in the argument that the benchmark passed.
    pub fn start(argument: &str) -> Result<Self> {
        let job: Job = serde_json::from_str(argument).context(
            "cannot read the job; only `tickcast bench` runs this, and a peer must be built from the same sources",
        )?;
        let control = ControlPage::inherit(job.control_descriptor)?;
        parent::watch(job.scratch.clone())?;
        Ok(Self { job, control })
    }

    /// Pins this thread, and those that it starts later, to its side's CPU.
    pub fn pin(&self) -> Result<()> {
        Ok(tickcast_host::pin_to_core(self.job.cpu)?)
    }

    /// Waits until the other side has come to [`send`](Self::send).
    pub fn await_publisher(&self) -> Result<()> {
        while !self.control.is_set(Signal::Opened) {
            self.check()?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Runs the publisher's side to the end.
    pub fn send(&self, sender: &mut impl Sender) -> Result<()> {
        self.control.set(Signal::Opened, 1);
        self.report(send::run(&self.job, self.control, sender)?)
    }

    /// Runs the subscriber's side to the end.
    pub fn receive(&self, receiver: &mut impl Receiver) -> Result<()> {
        self.report(receive::run(&self.job, self.control, receiver)?)
    }

    /// Fails once the benchmark has stopped. A loop that waits must call it.
    #[inline]
    pub fn check(&self) -> Result<()> {
        parent::check()
    }

    pub(crate) fn report(&self, tally: Tally) -> Result<()> {
        let text = serde_json::to_string(&Tally { peak_rss_bytes: peak_rss_bytes(), ..tally })?;
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        parent::remove_scratch(&self.job.scratch);
    }
}
