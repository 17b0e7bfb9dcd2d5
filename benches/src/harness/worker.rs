//! The life of one side's process. It ends, and clears up, when its parent closes its stdin, as even kill -9 does.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::board::{Board, Slot};
use super::{Job, Receiver, Sender, receive, send};

/// How long a process that is told to stop may take to close its system properly.
const GRACE: Duration = Duration::from_secs(1);
const LONGEST_LATENCY_NS: u64 = 1 << 40;

static DISMISSED: AtomicBool = AtomicBool::new(false);

/// What one side did, which it prints as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) messages: u64,
    pub(crate) digest: u64,
    /// For a publisher, when the first measured message was due; for a subscriber, when the last arrived.
    pub(crate) time_ns: u64,
    pub(crate) out_of_order: u64,
    /// Messages that were scheduled, and given up since the publisher had fallen too far behind.
    pub(crate) unsent: u64,
    /// Each latency in nanoseconds, and how many messages had it.
    pub(crate) latencies: Vec<(u64, u64)>,
    pub(crate) counters: BTreeMap<String, u64>,
    pub(crate) peak_rss_bytes: u64,
}

impl Tally {
    /// Whether every message that was sent came once, unchanged and in order.
    pub(crate) fn is_all_of(&self, sent: &Self) -> bool {
        (sent.messages, sent.digest, 0) == (self.messages, self.digest, self.out_of_order)
    }
}

/// Nanoseconds, to three digits. Its memory is touched already.
pub(crate) fn histogram() -> Histogram<u64> {
    let mut histogram = Histogram::new_with_max(LONGEST_LATENCY_NS, 3).expect("the bounds are valid");
    histogram.clear();
    histogram
}

pub(crate) fn recorded(histogram: &Histogram<u64>) -> Vec<(u64, u64)> {
    histogram.iter_recorded().map(|step| (step.value_iterated_to(), step.count_at_value())).collect()
}

pub(crate) fn peak_rss_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.and_then(|text| text.parse::<u64>().ok()).unwrap_or(0) << 10
}

/// One side of one run. Call [`pin`](Self::pin), open the system, and then [`send`](Self::send) or
/// [`receive`](Self::receive).
pub struct Worker {
    /// What it is to do.
    pub job: Job,
    pub(crate) board: Board,
}

impl Worker {
    /// Takes up the job in the argument that the benchmark passed.
    pub fn start(argument: &str) -> Result<Self> {
        let job: Job = serde_json::from_str(argument).context(
            "cannot read the job; only `tickcast bench` runs this, and a peer must be built from the same sources",
        )?;
        let (board, scratch) = (Board::inherit(job.board_descriptor)?, job.scratch.clone());
        thread::Builder::new().name("parent".into()).spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            DISMISSED.store(true, Relaxed);
            thread::sleep(GRACE);
            remove(&scratch);
            std::process::exit(1);
        })?;
        Ok(Self { job, board })
    }

    /// Pins this thread, and those that it starts later, to its side's CPU.
    pub fn pin(&self) -> Result<()> {
        Ok(tickcast_host::pin_to_core(self.job.cpu)?)
    }

    /// Waits until the other side has come to [`send`](Self::send).
    pub fn await_publisher(&self) -> Result<()> {
        while !self.board.is_set(Slot::Opened) {
            self.check()?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Plays the publisher's side to the end.
    pub fn send(&self, sender: &mut impl Sender) -> Result<()> {
        self.board.set(Slot::Opened, 1);
        self.report(send::run(self, sender)?)
    }

    /// Plays the subscriber's side to the end.
    pub fn receive(&self, receiver: &mut impl Receiver) -> Result<()> {
        self.report(receive::run(self, receiver)?)
    }

    /// Fails once the benchmark has stopped. A loop that waits must call it.
    #[inline]
    pub fn check(&self) -> Result<()> {
        ensure!(!DISMISSED.load(Relaxed), "the benchmark has stopped");
        Ok(())
    }

    pub(crate) fn report(&self, tally: Tally) -> Result<()> {
        let text = serde_json::to_string(&Tally { peak_rss_bytes: peak_rss_bytes(), ..tally })?;
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        remove(&self.job.scratch);
    }
}

fn remove(directories: &[PathBuf]) {
    for directory in directories {
        let _ = fs::remove_dir_all(directory);
    }
}
