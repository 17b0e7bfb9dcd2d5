//! One publisher and many subscribers, each on a host of its own: what it sends, and how soon a loss that all share is
//! repaired.

use std::net::SocketAddrV4;
use std::os::fd::AsRawFd;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::bridge::{Bridge, GROUP, PUBLISHER, TRIGGER, address};
use super::namespace::tie_to_this_thread;
use super::tools::tool;
use super::workers::{Observer, Workers};
use crate::harness::control_page::Signal;
use crate::harness::{Job, Pace, Role, Workload};
use crate::report::{FanoutReport, FanoutRun, grouped};
use crate::systems::{NATS, TICKCAST};

const SERVER_PORT: u16 = 7710;
/// Three for its namespace and three for its pipes.
const DESCRIPTORS_PER_SUBSCRIBER: u64 = 6;
const OTHER_DESCRIPTORS: u64 = 64;
const LONGEST_RUN: Duration = Duration::from_secs(60);
/// Every copy is made and read by this one machine.
const MAX_DELIVERIES_PER_SECOND: u64 = 50_000_000;

/// A fan-out benchmark to run. The caller checks that no number is 0, except `dropped_datagrams`.
#[derive(Clone, Debug)]
pub struct Fanout {
    /// Each number of subscribers to run with, up to [`MAX_SUBSCRIBERS`](Self::MAX_SUBSCRIBERS).
    pub subscribers: Vec<u32>,
    /// Messages a second, at least 100.
    pub rate: u64,
    /// How long each run publishes.
    pub duration: Duration,
    /// How many full datagrams in a row every subscriber loses.
    pub dropped_datagrams: u32,
    /// How many times each case is run.
    pub rounds: u32,
}

impl Fanout {
    /// A bridge takes 1,023 ports, and by default a CPU queues 1,000 packets, which one datagram's copies must fit.
    pub const MAX_SUBSCRIBERS: u32 = 500;

    /// Says why its choices cannot work together, if they cannot.
    pub fn check(&self) -> Result<()> {
        ensure!(self.duration <= LONGEST_RUN, "a fan-out runs for at most {} seconds", LONGEST_RUN.as_secs());
        ensure!(
            self.most_subscribers() * self.rate <= MAX_DELIVERIES_PER_SECOND,
            "one machine plays every subscriber, for at most {MAX_DELIVERIES_PER_SECOND} messages a second in all; \
             lower --rate or --subscribers"
        );
        Ok(())
    }

    /// Runs it. If the observer stops it, the report has the runs that were finished.
    pub fn run(&self, observer: Observer) -> Result<FanoutReport> {
        self.check()?;
        let needed = self.most_subscribers() * DESCRIPTORS_PER_SUBSCRIBER + OTHER_DESCRIPTORS;
        // Raises this process's limit on open files as far as it may.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        if let Some(limit) = maximum.filter(|&limit| limit < needed) {
            bail!("so many subscribers need {needed} open files, but the hard limit is {limit}; raise it");
        }
        let (mut bridge, mut runs, nats_version) = (Bridge::new()?, Vec::new(), nats_version());
        let systems = if nats_version.is_some() { &[TICKCAST, NATS][..] } else { &[TICKCAST] };
        if nats_version.is_none() {
            (observer.note)("warning: nats-server is not installed, so its rows are left out");
        }
        let mut workers = Workers::new(observer)?;
        // The bridge only grows, so that it never copies to a host that is not in the run.
        let mut counts = self.subscribers.clone();
        counts.sort_unstable();
        counts.dedup();
        let outcome = counts.into_iter().try_for_each(|count| {
            while bridge.hosts.len() <= count as usize {
                observer.check()?;
                bridge.add_host()?;
            }
            for round in 0..self.rounds as usize {
                (observer.note)(&format!("{count} subscribed, round {} of {}", round + 1, self.rounds));
                for turn in 0..systems.len() {
                    runs.push(self.run_one(systems[(turn + round) % systems.len()], &mut bridge, &mut workers)?);
                }
            }
            Ok(())
        });
        observer.unless_stopped(outcome)?;
        let Self { rate, duration, dropped_datagrams, rounds, .. } = self;
        let title = format!(
            "Fan-out over a bridge, {} 64-byte quotes a second and a spike of {dropped_datagrams} lost datagrams, \
             {rounds} × {duration:?}",
            grouped(*rate)
        );
        let settings = json!({
            "rate": rate, "seconds": duration.as_secs_f64(), "drop": dropped_datagrams, "rounds": rounds,
            "nats_server": nats_version,
        });
        Ok(FanoutReport::new(title, settings, &runs))
    }

    fn most_subscribers(&self) -> u64 {
        self.subscribers.iter().max().map_or(0, |&most| most.into())
    }

    fn run_one(&self, system: &'static str, bridge: &mut Bridge, workers: &mut Workers) -> Result<FanoutRun> {
        let (subscribers, server) = (bridge.hosts.len() as u32 - 1, SocketAddrV4::new(address(PUBLISHER), SERVER_PORT));
        // The copies of a whole offloaded batch would overflow the kernel's queue, which no real switch shares.
        let workload = Workload { duration: self.duration, offload: false, ..Workload::default() };
        let _nats = (system == NATS).then(|| NatsServer::start(bridge, server)).transpose()?;
        workers.control.clear();
        for host in 0..bridge.hosts.len() {
            let role = if host == PUBLISHER { Role::Publisher } else { Role::Subscriber };
            let job = Job {
                system: system.into(),
                role,
                pace: Pace::Fanout { rate: self.rate, spike: self.dropped_datagrams, subscribers },
                workload: workload.clone(),
                group: GROUP,
                server,
                interface: address(host),
                scratch: workers.scratch(role),
                shares_cpu: false,
                cpu: 0,
                trigger: TRIGGER,
                control_descriptor: workers.control_file.as_raw_fd(),
            };
            // The publisher's side works for them all, and with only an equal share of the CPUs it would starve.
            let copies = if host == PUBLISHER { 1 } else { subscribers };
            workers.start(None, &job, Some(&bridge.hosts[host]), copies)?;
            if host == PUBLISHER {
                workers.await_signal(Signal::Opened, 1, &format!("the publisher of {system} did not start"))?;
            }
        }
        workers.control.set(Signal::Started, 1);
        let failure = format!("not every subscriber of {system} heard its publisher");
        workers.await_signal(Signal::Connected, subscribers.into(), &failure)?;
        bridge.start_counting(self.dropped_datagrams)?;
        workers.control.set(Signal::Go, 1);
        let mut received = workers.finish(system, &workload)?;
        Ok(FanoutRun { system, sent: received.remove(PUBLISHER), received, traffic: bridge.end_counting()? })
    }
}

fn nats_version() -> Option<String> {
    let output = tool("nats-server").arg("--version").output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).split_whitespace().last()?.into())
}

/// A server with its default settings, on the publisher's host, so that only its copies cross the interface.
struct NatsServer(Child);

impl NatsServer {
    fn start(bridge: &Bridge, address: SocketAddrV4) -> Result<Self> {
        let mut command = tool("nats-server");
        command.args(["--addr", &address.ip().to_string(), "--port", &address.port().to_string()]);
        bridge.hosts[PUBLISHER].enter(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
        tie_to_this_thread(&mut command);
        command.spawn().map(Self).context("cannot run nats-server")
    }
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
