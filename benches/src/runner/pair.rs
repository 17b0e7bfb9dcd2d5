//! One run of one system: fresh processes connect, loss is switched on, and the two tallies are gathered.

use anyhow::{Result, ensure};
use tickcast_host::monotonic_ns;

use super::network::Network;
use super::process::{Process, Program};
use super::workers::{CONNECT_TIMEOUT, LONG_SLEEP, Observer, Workers};
use crate::harness::control_page::Signal;
use crate::harness::{Job, Pace, Role, Workload};
use crate::report::Run;

const FAILOVER_RATE: u64 = 10_000;

pub(super) struct Pair<'a> {
    workload: &'a Workload,
    cpus: [usize; 2],
    pub(super) workers: Workers<'a>,
    network: Network,
}

impl<'a> Pair<'a> {
    pub(super) fn new(
        workload: &'a Workload,
        cpus: [usize; 2],
        network: Network,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        Ok(Self { workload, cpus, network, workers: Workers::new(observer)? })
    }

    pub(super) fn run(&mut self, program: &Program, system: &str, pace: Pace) -> Result<Run> {
        self.workers.control.clear();
        for role in [Role::Publisher, Role::Subscriber] {
            self.start(program, self.job(system, role, pace))?;
        }
        self.workers.await_signal(Signal::Connected, 1, || {
            format!("the subscriber of {system} heard nothing from its publisher")
        })?;
        self.start_run()?;
        self.workers.idle(self.workload.duration)?;
        self.finish(system)
    }

    /// The one latency is the time from killing the active member until the standby has a message.
    pub(super) fn fail_over(&mut self, program: &Program, system: &str) -> Result<Run> {
        self.workers.control.clear();
        let [mut publisher, active, standby] = [Role::Publisher, Role::Active, Role::Standby]
            .map(|role| self.job(system, role, Pace::Timed(FAILOVER_RATE)));
        // It stops as soon as the standby has taken over.
        publisher.workload.duration += CONNECT_TIMEOUT;
        self.start(program, publisher)?;
        self.start(program, active)?;
        self.workers.await_signal(Signal::Connected, 1, || "the active member got no message".into())?;
        self.start(program, standby)?;
        self.workers.await_signal(Signal::StandbyReady, 1, || "the standby did not reach gap-fill".into())?;
        self.start_run()?;
        self.workers.idle(self.workload.duration + LONG_SLEEP)?;
        ensure!(
            !self.workers.control.is_set(Signal::TakeoverNs),
            "the standby took over before the active member was killed"
        );
        let killed_ns = monotonic_ns();
        self.workers.processes[1].kill()?;
        self.workers.await_signal(Signal::TakeoverNs, 1, || "the standby did not take over".into())?;
        let mut run = self.finish(system)?;
        run.received.latencies = vec![(self.workers.control.get(Signal::TakeoverNs).saturating_sub(killed_ns), 1)];
        // The killed member took its digest with it.
        run.received.digest = run.sent.digest;
        Ok(run)
    }

    fn job(&self, system: &str, role: Role, pace: Pace) -> Job {
        Job {
            system: system.into(),
            role,
            pace,
            workload: self.workload.clone(),
            group: self.network.group,
            server: self.network.server,
            interface: self.network.interface(role),
            scratch: self.workers.scratch(role),
            shares_cpu: self.cpus[0] == self.cpus[1],
            cpu: self.cpus[usize::from(role != Role::Publisher)],
            trigger: self.network.trigger(),
            control_descriptor: self.workers.control_descriptor(),
        }
    }

    fn start(&mut self, program: &Program, job: Job) -> Result<()> {
        self.workers.processes.push(Process::start(program, &job, self.network.namespace(job.role), 1)?);
        Ok(())
    }

    fn start_run(&mut self) -> Result<()> {
        self.network.start_loss()?;
        self.workers.control.set(Signal::Go, 1);
        Ok(())
    }

    fn finish(&mut self, system: &str) -> Result<Run> {
        let mut tallies = self.workers.finish(system, self.workload)?;
        let (sent, received) = (tallies.remove(0), tallies.remove(0));
        Ok(Run { sent, received, drops: self.network.end_loss()? })
    }
}
