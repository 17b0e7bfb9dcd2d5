//! The processes of a run, the board that they share, and the waiting for them. Dropping it leaves nothing behind.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tickcast_host::random;

use super::Observer;
use super::process::Process;
use crate::harness::{Board, Role, Slot, Tally, Workload};

pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(20);
const FINISH_PATIENCE: Duration = Duration::from_secs(60);
/// The parent has no CPU of its own, so while a run is measured it seldom wakes.
const SHORT_NAP: Duration = Duration::from_millis(2);
pub(super) const LONG_NAP: Duration = Duration::from_millis(100);

pub(super) struct Crew<'a> {
    pub(super) observer: &'a mut dyn Observer,
    pub(super) board: Board,
    pub(super) processes: Vec<Process>,
    board_file: File,
    scratch_name: String,
    warnings: Vec<String>,
}

impl<'a> Crew<'a> {
    pub(super) fn new(observer: &'a mut dyn Observer) -> Result<Self> {
        let (board, board_file) = Board::create()?;
        let scratch_name = format!("tickcast-bench-{:016x}", random());
        Ok(Self { observer, board, processes: vec![], board_file, scratch_name, warnings: vec![] })
    }

    pub(super) fn board_descriptor(&self) -> RawFd {
        self.board_file.as_raw_fd()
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
    fn nap(&mut self, length: Duration) -> Result<bool> {
        std::thread::sleep(length);
        ensure!(!self.observer.stopping(), "stopped by a signal");
        self.processes.iter_mut().try_fold(true, |all, process| Ok(process.has_ended()? && all))
    }

    pub(super) fn idle(&mut self, length: Duration) -> Result<()> {
        let began = Instant::now();
        while let Some(left) = length.checked_sub(began.elapsed()) {
            self.nap(left.min(LONG_NAP))?;
        }
        Ok(())
    }

    /// Waits until a slot is at least `least`.
    pub(super) fn await_slot(&mut self, slot: Slot, least: u64, failure: impl Fn() -> String) -> Result<()> {
        let began = Instant::now();
        while self.board.get(slot) < least {
            ensure!(began.elapsed() < CONNECT_PATIENCE, "{} in {CONNECT_PATIENCE:?}", failure());
            self.nap(SHORT_NAP)?;
        }
        Ok(())
    }

    /// Waits for all to end, and gives the tallies of those that were not killed, in the order that they started.
    pub(super) fn finish(&mut self, system: &str, workload: &Workload) -> Result<Vec<Tally>> {
        let (began, patience) = (Instant::now(), FINISH_PATIENCE + workload.duration + 2 * workload.pause);
        while !self.nap(if self.board.is_set(Slot::End) { SHORT_NAP } else { LONG_NAP })? {
            ensure!(began.elapsed() < patience, "{system} did not finish its run in {patience:?}");
        }
        let mut tallies = Vec::new();
        for mut process in std::mem::take(&mut self.processes).into_iter().filter(|process| !process.killed) {
            let (tally, said) = process.result()?;
            tallies.push(tally);
            for line in said.lines() {
                if self.warnings.len() < 20 && !self.warnings.iter().any(|known| known == line) {
                    self.observer.note(&format!("{system}: {line}"));
                    self.warnings.push(line.into());
                }
            }
        }
        Ok(tallies)
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        self.processes.iter_mut().for_each(Process::dismiss);
        self.processes.clear();
        for directory in self.scratch(Role::Publisher) {
            let _ = std::fs::remove_dir_all(directory);
        }
    }
}
