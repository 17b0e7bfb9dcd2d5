//! One run of one system: fresh processes connect, loss is switched on, and the two tallies are gathered.

use std::{os::fd::AsRawFd, path::Path, time::Duration};

use anyhow::{Result, ensure};
use tickcast_host::monotonic_ns;

use super::network::Network;
use super::workers::{CONNECT_TIMEOUT, LONG_SLEEP, Workers};
use crate::harness::control_page::Signal;
use crate::harness::{Job, Pace, Role, Workload};
use crate::report::Run;
use crate::systems::{Variant, is_built_in};

const FAILOVER_PACE: Pace = Pace::Timed(10_000);
/// Both sides spin for this long first, or for a run's length if that is less. Meanwhile the kernel clears up after the
/// last run, and a hypervisor sees that both CPUs are busy.
const SETTLE: Duration = Duration::from_millis(700);

pub(super) struct Pair<'a> {
    pub(super) workload: &'a Workload,
    pub(super) peer: Option<&'a Path>,
    pub(super) cpus: [usize; 2],
    pub(super) workers: Workers,
    pub(super) network: Network,
}

impl Pair<'_> {
    pub(super) fn run(&mut self, system: &str, pace: Pace) -> Result<Run> {
        self.workers.control.clear();
        let variant = Variant::parse(system);
        let workload = &variant.map_or_else(|| self.workload.clone(), |variant| variant.workload(self.workload));
        self.start(system, Role::Publisher, pace, workload)?;
        self.start(system, Role::Subscriber, pace, workload)?;
        let failure = format!("the subscriber of {system} heard nothing from its publisher");
        self.workers.await_signal(Signal::Connected, 1, &failure)?;
        if variant.is_some_and(|variant| variant.neighbour.is_some()) {
            self.start(system, Role::Neighbour, pace, workload)?;
            self.workers.await_signal(Signal::ThirdReady, 1, "the third process did not start")?;
        }
        self.workers.idle(SETTLE.min(workload.duration))?;
        self.start_run()?;
        self.workers.idle(workload.duration)?;
        self.finish(system)
    }

    /// The one latency is the time from killing the active member until the standby has a message.
    pub(super) fn fail_over(&mut self, system: &str) -> Result<Run> {
        self.workers.control.clear();
        // The publisher stops as soon as the standby has taken over.
        let longer = Workload { duration: self.workload.duration + CONNECT_TIMEOUT, ..*self.workload };
        self.start(system, Role::Publisher, FAILOVER_PACE, &longer)?;
        self.start(system, Role::Active, FAILOVER_PACE, self.workload)?;
        self.workers.await_signal(Signal::Connected, 1, "the active member got no message")?;
        self.start(system, Role::Standby, FAILOVER_PACE, self.workload)?;
        self.workers.await_signal(Signal::ThirdReady, 1, "the standby did not reach gap-fill")?;
        self.start_run()?;
        self.workers.idle(self.workload.duration + LONG_SLEEP)?;
        let has_taken_over = self.workers.control.is_set(Signal::TakeoverNs);
        ensure!(!has_taken_over, "the standby took over before the active member was killed");
        let killed_ns = monotonic_ns();
        self.workers.processes[1].kill()?;
        self.workers.await_signal(Signal::TakeoverNs, 1, "the standby did not take over")?;
        let mut run = self.finish(system)?;
        run.received.latencies = vec![(self.workers.control.get(Signal::TakeoverNs).saturating_sub(killed_ns), 1)];
        // The killed member took its digest with it.
        run.received.digest = run.sent.digest;
        Ok(run)
    }

    fn start(&mut self, system: &str, role: Role, pace: Pace, workload: &Workload) -> Result<()> {
        let side = usize::from(role != Role::Publisher);
        let job = Job {
            system: system.into(),
            role,
            pace,
            workload: workload.clone(),
            group: self.network.group,
            server: self.network.server,
            interface: self.network.addresses[side],
            scratch: self.workers.scratch(role),
            shares_cpu: self.cpus[0] == self.cpus[1],
            cpu: self.cpus[side],
            trigger: self.network.trigger(),
            control_descriptor: self.workers.control_file.as_raw_fd(),
        };
        let peer = self.peer.filter(|_| !is_built_in(system));
        self.workers.start(peer, &job, self.network.namespace(role), 1)
    }

    fn start_run(&mut self) -> Result<()> {
        self.network.start_loss()?;
        self.workers.control.set(Signal::Go, 1);
        Ok(())
    }

    fn finish(&mut self, system: &str) -> Result<Run> {
        let mut tallies = self.workers.finish(system, self.workload)?;
        let (sent, mut received) = (tallies.remove(0), tallies.remove(0));
        received.counters.extend(tallies.into_iter().flat_map(|neighbour| neighbour.counters));
        Ok(Run { sent, received, drops: self.network.end_loss()? })
    }
}
