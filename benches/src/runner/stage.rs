//! One run of one system: fresh processes connect, loss is switched on, and the two tallies are gathered.

use anyhow::{Result, ensure};
use tickcast_host::monotonic_ns;

use super::crew::{CONNECT_PATIENCE, Crew, LONG_NAP};
use super::network::Network;
use super::process::{Process, Program};
use super::{Observer, Plan};
use crate::harness::{Job, Pace, Role, Slot};
use crate::report::Run;

const FAILOVER_RATE: u64 = 10_000;

pub(super) struct Stage<'a> {
    plan: &'a Plan,
    cpus: [usize; 2],
    pub(super) crew: Crew<'a>,
    network: Network,
}

impl<'a> Stage<'a> {
    pub(super) fn new(plan: &'a Plan, cpus: [usize; 2], observer: &'a mut dyn Observer) -> Result<Self> {
        let network = Network::new(plan.link, plan.loss(), plan.split)?;
        Ok(Self { plan, cpus, network, crew: Crew::new(observer)? })
    }

    pub(super) fn run(&mut self, program: &Program, system: &str, pace: Pace) -> Result<Run> {
        self.crew.board.clear();
        for role in [Role::Publisher, Role::Subscriber] {
            self.start(program, self.job(system, role, pace))?;
        }
        self.crew.await_slot(Slot::Connected, 1, || {
            format!("the subscriber of {system} heard nothing from its publisher")
        })?;
        self.go()?;
        self.crew.idle(self.plan.workload.duration)?;
        self.finish(system)
    }

    /// The one latency is the time from killing the active member until the standby has a message.
    pub(super) fn fail_over(&mut self, program: &Program, system: &str) -> Result<Run> {
        self.crew.board.clear();
        let [mut publisher, active, standby] = [Role::Publisher, Role::Active, Role::Standby]
            .map(|role| self.job(system, role, Pace::Timed(FAILOVER_RATE)));
        // It stops as soon as the standby has taken over.
        publisher.workload.duration += CONNECT_PATIENCE;
        self.start(program, publisher)?;
        self.start(program, active)?;
        self.crew.await_slot(Slot::Connected, 1, || "the active member got no message".into())?;
        self.start(program, standby)?;
        self.crew.await_slot(Slot::Standing, 1, || "the standby did not reach gap-fill".into())?;
        self.go()?;
        self.crew.idle(self.plan.workload.duration + LONG_NAP)?;
        ensure!(!self.crew.board.is_set(Slot::TakeoverNs), "the standby took over before the active member was killed");
        let killed_ns = monotonic_ns();
        self.crew.processes[1].kill()?;
        self.crew.await_slot(Slot::TakeoverNs, 1, || "the standby did not take over".into())?;
        let mut run = self.finish(system)?;
        run.received.latencies = vec![(self.crew.board.get(Slot::TakeoverNs).saturating_sub(killed_ns), 1)];
        // The killed member took its digest with it.
        run.received.digest = run.sent.digest;
        Ok(run)
    }

    fn job(&self, system: &str, role: Role, pace: Pace) -> Job {
        Job {
            system: system.into(),
            role,
            pace,
            workload: self.plan.workload.clone(),
            group: self.network.group,
            server: self.network.server,
            interface: self.network.interface(role),
            scratch: self.crew.scratch(role),
            crowded: self.cpus[0] == self.cpus[1],
            cpu: self.cpus[usize::from(role != Role::Publisher)],
            trigger: self.network.trigger(),
            board_descriptor: self.crew.board_descriptor(),
        }
    }

    fn start(&mut self, program: &Program, job: Job) -> Result<()> {
        self.crew.processes.push(Process::start(program, &job, |command| self.network.place(job.role, command))?);
        Ok(())
    }

    fn go(&mut self) -> Result<()> {
        self.network.start_loss()?;
        self.crew.board.set(Slot::Go, 1);
        Ok(())
    }

    fn finish(&mut self, system: &str) -> Result<Run> {
        let mut tallies = self.crew.finish(system, &self.plan.workload)?;
        let (sent, received) = (tallies.remove(0), tallies.remove(0));
        Ok(Run { sent, received, drops: self.network.end_loss()? })
    }
}
